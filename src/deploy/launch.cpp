#include "deploy/launch.hpp"

#include <algorithm>
#include <array>

#include "deploy/arguments.hpp"

namespace warpsmith::deploy::detail {
namespace {

std::int64_t times(std::int64_t a, std::int64_t b) {
  return as_whole(Numbers::apply(Op::multiply, a, b));
}

std::int64_t bytes_for(const Parameter& parameter, const Image& image, Grid grid) {
  return times(times(times(parameter.scratch_size * image.ctas, grid.x), grid.y), grid.z);
}

/// The formals and the arguments start at the descriptor's address. The driver lists the axes
/// from the innermost, and has no stride for that one.
CUtensorMap encode_map(const TensorMap& map, std::span<const Formal> formals,
                       std::span<const Argument> arguments) {
  const std::size_t rank = map.tile.size();
  const auto bits = [&](std::size_t index) { return encode(formals[index], arguments[index]); };
  if (bits(2 * rank) != 1) fail(formals[2 * rank].name, " must be 1");
  std::array<cuuint64_t, 5> extents{};
  std::array<cuuint64_t, 5> strides{};
  std::array<cuuint32_t, 5> tile{};
  const std::array<cuuint32_t, 5> steps = {1, 1, 1, 1, 1};
  if (bits(0) % 16 != 0) fail(formals[0].name, " must be a multiple of 16");
  for (std::size_t axis = 0; axis < rank; ++axis) {
    extents[axis] = bits(rank - axis);
    tile[axis] = map.tile[rank - 1 - axis];
    if (axis == 0) continue;
    strides[axis - 1] = bits(2 * rank - axis) * formals[0].type->size;
    if (strides[axis - 1] % 16 != 0)
      fail(formals[2 * rank - axis].name, " must be a multiple of 16 bytes");
  }
  CUtensorMap encoded{};
  check(driver().cuTensorMapEncodeTiled(
            &encoded, static_cast<CUtensorMapDataType>(map.type), rank,
            const_cast<void*>(std::get<const void*>(arguments[0].value)), extents.data(),
            strides.data(), tile.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
            static_cast<CUtensorMapSwizzle>(map.swizzle), CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            map.pads_with_nan ? CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA
                              : CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "encode a tensor descriptor");
  return encoded;
}

void check_grid(const Image& image, Grid grid) {
  const std::int64_t widest = INT32_MAX / image.ctas;
  if (std::min({grid.x, grid.y, grid.z}) < 0 || grid.x > widest ||
      std::max(grid.y, grid.z) > UINT16_MAX) {
    fail("the grid is ", grid.x, " x ", grid.y, " x ", grid.z, ", but must be from 0 up to ",
         widest, " x 65535 x 65535");
  }
}

void launch_kernel(const Image& image, CUfunction function, Grid grid, void** values,
                   CUstream stream) {
  std::array<CUlaunchAttribute, 4> attributes{};
  unsigned count = 0;
  const auto add = [&](CUlaunchAttributeID id) -> CUlaunchAttributeValue& {
    attributes[count].id = id;
    return attributes[count++].value;
  };
  if (image.cooperative) add(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative = 1;
  if (image.dependent_launch) {
    add(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
        .programmaticStreamSerializationAllowed = 1;
  }
  if (image.ctas > 1) {
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim = {static_cast<unsigned>(image.ctas), 1,
                                                             1};
    add(CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE)
        .clusterSchedulingPolicyPreference = CU_CLUSTER_SCHEDULING_POLICY_SPREAD;
  }
  const CUlaunchConfig config{.gridDimX = static_cast<unsigned>(grid.x * image.ctas),
                              .gridDimY = static_cast<unsigned>(grid.y),
                              .gridDimZ = static_cast<unsigned>(grid.z),
                              .blockDimX = static_cast<unsigned>(kWarp * image.warps),
                              .blockDimY = 1,
                              .blockDimZ = 1,
                              .sharedMemBytes = static_cast<unsigned>(image.shared),
                              .hStream = stream,
                              .attrs = attributes.data(),
                              .numAttrs = count};
  check(driver().cuLaunchKernelEx(&config, function, values, nullptr), "launch the kernel");
}

}  // namespace

std::int64_t scratch_bytes(const Image& image, Grid grid) {
  Number total = 0;
  for (const Parameter& parameter : image.parameters) {
    if (parameter.scratch_size == 0) continue;
    total = Numbers::apply(Op::add, total, bytes_for(parameter, image, grid));
    total = Numbers::apply(Op::add, total, parameter.scratch_alignment - 1);
  }
  return as_whole(total);
}

Launch::Launch(const Program& program, const Image& image, std::span<const Argument> arguments,
               Grid grid)
    : m_image(&image), m_grid(grid) {
  m_values.reserve(image.parameters.size());
  for (const Parameter& parameter : image.parameters) {
    const std::optional<int> index = parameter.argument;
    m_values.push_back(index ? encode(image.arguments[*index], arguments[*index])
                             : parameter.constant);
    if (index && parameter.map && !is_empty()) {
      m_maps.push_back(encode_map(*parameter.map, std::span(image.arguments).subspan(*index),
                                  arguments.subspan(*index)));
    }
  }
  check_grid(image, grid);
  m_function = program.function(image);
}

std::int64_t Launch::scratch_bytes() const {
  return is_empty() ? 0 : detail::scratch_bytes(*m_image, m_grid);
}

void Launch::enqueue(CUdeviceptr scratch, CUstream stream) {
  if (is_empty()) return;
  std::vector<void*> addresses(m_values.size());
  CUtensorMap* map = m_maps.data();
  for (std::size_t i = 0; i < m_values.size(); ++i) {
    const Parameter& parameter = m_image->parameters[i];
    addresses[i] = parameter.map ? static_cast<void*>(map++) : &m_values[i];
    if (parameter.scratch_size == 0) continue;
    m_values[i] = aligned(scratch, parameter.scratch_alignment);
    scratch = m_values[i] + bytes_for(parameter, *m_image, m_grid);
  }
  launch_kernel(*m_image, m_function, m_grid, addresses.data(), stream);
}

}  // namespace warpsmith::deploy::detail
