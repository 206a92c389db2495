// int8_weight_gemm: the checks, the choice of kernel, and the paths for many rows. The FP32
// product takes the weights as they are if it can, and else they are decoded for it.
#include "ops/matmul/gemm.hpp"
#include "ops/quant/codec.cuh"
#include "ops/quant/int8.cuh"
#include "ops/quant/panels.hpp"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith {
namespace detail {
namespace {

/// Up to here, reading the weights again for each row, or each 16 rows, beats decoding them.
constexpr std::int64_t kMostSingleRows = 4;
constexpr std::int64_t kMostSkinnyRows = 64;

constexpr int kPacks = 4;

/// Decodes `packs` runs of kWidth weights.
template <int kWidth>
__global__ void __launch_bounds__(kCodecThreads)
    decode_weights_kernel(const std::int8_t* const weights, const float* const scales,
                          const IndexDivisor per_group, const std::int64_t packs,
                          float* const values) {
  const auto start = [&](int r) {
    const std::int64_t pack = (std::int64_t{blockIdx.x} * kPacks + r) * kCodecThreads + threadIdx.x;
    return min(pack, packs - 1) * kWidth;
  };
  std::uint32_t words[kPacks] = {};
  float factors[kPacks];
#pragma unroll
  for (int r = 0; r < kPacks; ++r) {
    read_bytes<kWidth, kWidth == 4>(&words[r], weights + start(r));
    factors[r] = __ldg(scales + per_group.quotient(start(r)));
  }
#pragma unroll
  for (int r = 0; r < kPacks; ++r) {
    store_pack<kWidth>(values + start(r),
                       [&](int e) { return signed_byte(words[r], e) * factors[r]; });
  }
}

void decode_and_multiply(const Int8Product& p, cudaStream_t stream) {
  const std::int64_t a_rows = panel_rows(p.m, 4 * p.k), b_rows = panel_rows(p.n, 4 * p.k);
  const Scratch scratch(kInt8Name, b_rows * p.k * sizeof(float), stream);
  auto* const values = static_cast<float*>(scratch.data());
  const bool wide = p.in_runs_of(4);
  for (std::int64_t j = 0; j < p.n; j += b_rows) {
    const std::int64_t n = std::min(b_rows, p.n - j);
    const std::int64_t packs = n * p.k / (wide ? 4 : 1);
    KernelQueue(kInt8Name, stream)
        .launch(wide ? decode_weights_kernel<4> : decode_weights_kernel<1>,
                {cuda::ceil_div(packs, kCodecThreads * kPacks), kCodecThreads}, p.weights + j * p.k,
                p.scales + j * p.groups, IndexDivisor(p.group_size), packs, values);
    for (std::int64_t i = 0; i < p.m; i += a_rows) {
      gemm({.op = kInt8Name,
            .m = std::min(a_rows, p.m - i),
            .n = n,
            .k = p.k,
            .a = {p.a + i * p.k, p.k},
            .b = {values, p.k},
            .c = p.c + i * p.n + j,
            .c_pitch = p.n},
           stream);
    }
  }
}

void check_matrix(const char* role, const Shape& shape) {
  if (shape.rank() != 2)
    fail(kInt8Name, ": ", role, " has shape ", shape, ", but must be a matrix");
}

}  // namespace
}  // namespace detail

void int8_weight_gemm(View<const float> a, View<const std::int8_t> weights,
                      View<const float> scales, int group_size, View<float> c,
                      cudaStream_t stream) {
  using namespace detail;
  check_matrix("a", a.shape);
  check_matrix("weights", weights.shape);
  const std::int64_t m = a.shape[0], k = a.shape[1], n = weights.shape[0];
  const std::int64_t groups = int8_groups(k, group_size);
  check_shape(kInt8Name, "weights", weights.shape, {n, k});
  check_shape(kInt8Name, "scales", scales.shape, {n, groups});
  check_shape(kInt8Name, "c", c.shape, {m, n});
  check_pointer(kInt8Name, "c", c);
  check_apart(kInt8Name, "a", a, c);
  check_apart(kInt8Name, "weights", weights, c);
  check_apart(kInt8Name, "scales", scales, c);
  if (c.size() == 0) return;
  check_product_size(kInt8Name, m, n, k);

  const auto small = [](std::int64_t size) { return static_cast<std::uint32_t>(size); };
  const Int8Product product{
      a.data,   weights.data, scales.data,   c.data,     small(m),
      small(n), small(k),     small(groups), group_size, SmallDivisor(group_size)};
  if (m > 1 && m <= kMostSkinnyRows && suits_int8_skinny(product)) {
    multiply_int8_skinny(product, stream);
  } else if (m <= kMostSingleRows) {
    multiply_int8_by_rows(product, stream);
  } else if (takes_int8(k) && group_size % 8 == 0 && is_aligned(weights.data, 8)) {
    gemm({.op = kInt8Name,
          .m = m,
          .n = n,
          .k = k,
          .a = {a.data, k},
          .b = {.data = weights.data, .pitch = k, .group_size = group_size, .scales = scales.data},
          .c = c.data,
          .c_pitch = n},
         stream);
  } else {
    decode_and_multiply(product, stream);
  }
}

}  // namespace warpsmith
