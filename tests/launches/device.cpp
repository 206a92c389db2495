#include "launches/device.hpp"

#include <cuda_occupancy.h>

#include <algorithm>
#include <climits>
#include <span>

#include "warpsmith/error.hpp"

namespace warpsmith::stand_in {
namespace {

using detail::fail;

constexpr int kDefaultShared = 48 << 10;
/// The multiprocessors among which a cluster is placed. Real groups vary from 10 to 18.
constexpr int kGroup = 16;

std::int64_t volume(const dim3& extents) { return std::int64_t{extents.x} * extents.y * extents.z; }

const cudaLaunchAttributeValue* find(const cudaLaunchConfig_t& config, cudaLaunchAttributeID id) {
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == id) return &attribute.val;
  }
  return nullptr;
}

dim3 cluster_of(const cudaLaunchConfig_t& config) {
  const auto* value = find(config, cudaLaunchAttributeClusterDimension);
  return value ? dim3(value->clusterDim.x, value->clusterDim.y, value->clusterDim.z) : dim3();
}

}  // namespace

void* Device::allocate(std::size_t bytes) {
  std::uintptr_t start = std::uintptr_t{1} << 48;  // Past all that the host has mapped.
  if (!m_allocations.empty()) {
    const auto& [last, size] = *m_allocations.rbegin();
    start = (last + size) / 512 * 512 + 1024;
  }
  m_allocations[start] = bytes;
  return reinterpret_cast<void*>(start);  // NOLINT(performance-no-int-to-ptr)
}

std::size_t Device::release(const void* allocation) {
  const auto node = m_allocations.extract(reinterpret_cast<std::uintptr_t>(allocation));
  if (!node) fail(allocation, " is not an allocation");
  return node.mapped();
}

void Device::check_within_allocation(const void* start, std::size_t bytes) const {
  const auto address = reinterpret_cast<std::uintptr_t>(start);
  const auto holds = [&](const auto& allocation) {
    return address >= allocation.first && address + bytes <= allocation.first + allocation.second;
  };
  if (bytes > 0 && std::ranges::none_of(m_allocations, holds))
    fail(bytes, " bytes at ", start, " are not within an allocation");
}

// Kernels for Hopper alone are in every build.
int Device::code_of(const Kernel& kernel) const {
  return kernel.builds.contains(80) ? m_gpu.code : 90;
}

const Needs& Device::needs_of(const Kernel& kernel) const {
  if (m_gpu.capability != 90 && !kernel.builds.contains(80)) fail(kernel.name, " is for Hopper");
  return kernel.builds.at(code_of(kernel));
}

Device::Options Device::options_of(const Kernel& kernel) const {
  const auto found = m_options.find(&kernel);
  return found == m_options.end() ? Options{} : found->second;
}

cudaFuncAttributes Device::attributes(const Kernel& kernel) const {
  const Needs& needs = needs_of(kernel);
  const int most_shared = options_of(kernel).most_shared;
  cudaFuncAttributes attributes{};
  attributes.sharedSizeBytes = needs.shared_bytes;
  attributes.maxThreadsPerBlock = needs.most_threads;
  attributes.numRegs = needs.registers;
  attributes.ptxVersion = code_of(kernel);
  attributes.binaryVersion = m_gpu.capability;
  attributes.maxDynamicSharedSizeBytes =
      most_shared < 0 ? kDefaultShared - needs.shared_bytes : most_shared;
  return attributes;
}

void Device::set_attribute(const Kernel& kernel, cudaFuncAttribute attribute, int value) {
  const std::size_t fixed = needs_of(kernel).shared_bytes;
  if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize) {
    if (fixed + value > m_gpu.shared_per_block())
      fail(kernel.name, " asks for ", fixed + value, " bytes of shared memory");
    m_options[&kernel].most_shared = value;
  } else if (attribute == cudaFuncAttributeNonPortableClusterSizeAllowed) {
    if (m_gpu.capability < 90) fail(kernel.name, " asks for clusters");
    m_options[&kernel].large_clusters = value != 0;
  } else if (attribute != cudaFuncAttributePreferredSharedMemoryCarveout) {
    fail("the stand-in does not know function attribute ", static_cast<int>(attribute));
  }
}

int Device::resident_blocks(const Kernel& kernel, int threads, std::size_t shared_bytes) const {
  cudaOccDeviceProp properties;
  properties.computeMajor = m_gpu.capability / 10;
  properties.computeMinor = m_gpu.capability % 10;
  properties.maxThreadsPerBlock = 1024;
  properties.maxThreadsPerMultiprocessor = m_gpu.threads;
  properties.regsPerBlock = properties.regsPerMultiprocessor = 1 << 16;
  properties.warpSize = 32;
  properties.sharedMemPerBlock = kDefaultShared;
  properties.sharedMemPerMultiprocessor = m_gpu.shared_kib << 10;
  properties.numSms = m_gpu.multiprocessors;
  properties.sharedMemPerBlockOptin = m_gpu.shared_per_block();
  properties.reservedSharedMemPerBlock = 1024;
  const cudaOccFuncAttributes function = attributes(kernel);
  if (threads > function.maxThreadsPerBlock || shared_bytes > function.maxDynamicSharedSizeBytes)
    return 0;
  const cudaOccDeviceState state;
  cudaOccResult result{};
  if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &properties, &function, &state, threads,
                                              shared_bytes) != CUDA_OCC_SUCCESS) {
    fail(kernel.name, " has no occupancy with ", threads, " threads");
  }
  return result.activeBlocksPerMultiprocessor;
}

int Device::largest_cluster(const Kernel& kernel, const cudaLaunchConfig_t& config) const {
  if (code_of(kernel) < 90) fail(kernel.name, " asks for clusters");
  if (resident_blocks(kernel, volume(config.blockDim), config.dynamicSmemBytes) == 0) return 0;
  return options_of(kernel).large_clusters && m_gpu.capability < 120 ? 16 : 8;
}

int Device::resident_clusters(const Kernel& kernel, const cudaLaunchConfig_t& config) const {
  const auto size = static_cast<int>(volume(cluster_of(config)));
  if (size > largest_cluster(kernel, config)) return 0;
  const int blocks = resident_blocks(kernel, volume(config.blockDim), config.dynamicSmemBytes);
  return m_gpu.multiprocessors / kGroup * (kGroup * blocks / size) +
         m_gpu.multiprocessors % kGroup * blocks / size;
}

void Device::launch(const Kernel& kernel, const cudaLaunchConfig_t& config) {
  const dim3 grid = config.gridDim;
  const auto threads = static_cast<int>(volume(config.blockDim));
  const auto refuse = [&](const auto&... reason) {
    fail(kernel.name, " on ", grid.x, " x ", grid.y, " x ", grid.z, " blocks of ", threads,
         " threads and ", config.dynamicSmemBytes, " bytes: ", reason...);
  };
  if (volume(grid) == 0 || threads == 0) refuse("the launch is empty");
  if (grid.x > INT_MAX || std::max(grid.y, grid.z) > 65535) refuse("the grid is too large");
  const int resident = resident_blocks(kernel, threads, config.dynamicSmemBytes);
  if (resident == 0 || config.blockDim.z > 64) refuse("a block does not fit");

  int at_once = resident * m_gpu.multiprocessors;
  if (const dim3 cluster = cluster_of(config); volume(cluster) != 1) {
    at_once = resident_clusters(kernel, config) * volume(cluster);
    if (at_once == 0) refuse("a cluster of ", volume(cluster), " does not fit");
    if (grid.x % cluster.x + grid.y % cluster.y + grid.z % cluster.z != 0)
      refuse("the grid is not made of whole clusters");
  }
  const auto* cooperative = find(config, cudaLaunchAttributeCooperative);
  if (cooperative && cooperative->cooperative && volume(grid) > at_once)
    refuse("only ", at_once, " blocks can cooperate");
  // Code for sm_80 has no instruction to wait with.
  const auto* early = find(config, cudaLaunchAttributeProgrammaticStreamSerialization);
  if (early && early->programmaticStreamSerializationAllowed && code_of(kernel) < 90 &&
      m_gpu.capability >= 90) {
    refuse("it would start before the last kernel has ended");
  }
  ++m_log.operations;
}

}  // namespace warpsmith::stand_in
