// The first of BEVPoolV2's two kernels. It zeroes the output, and starts the indices on their way
// to L2, so that the second kernel's chain of dependent loads waits less for memory.
#pragma once

#include "ops/common/ptx.cuh"
#include "ops/perception/claims.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"

namespace warpsmith::detail::bev {

template <class Rank>
__device__ void prefetch(const Rank* vector, std::uint32_t count) {
  constexpr std::size_t kFetched = 64;
  const void* const data = vector;
  const std::size_t stride = kFetched * gridDim.x * blockDim.x;
#pragma unroll 1
  for (std::size_t at = kFetched * (blockIdx.x * blockDim.x + threadIdx.x);
       at < sizeof(Rank) * count; at += stride)
    prefetch_to_l2(static_cast<const char*>(data) + at);
}

/// `out` and `bytes` are even. Ranks are prefetched for the first `early_points`.
template <class Rank>
__global__ void __maxnreg__(32) clear(char* out, std::size_t bytes, const Indices<Rank> indices,
                                      std::uint32_t early_points, const Claims claims) {
  pdl_wait_then_trigger();
  prefetch(indices.starts, indices.intervals);
  prefetch(indices.lengths, indices.intervals);
  prefetch(indices.ranks_depth, early_points);
  prefetch(indices.ranks_feat, early_points);
  prefetch(indices.ranks_bev, early_points);

  constexpr std::size_t kWide = sizeof(uint4);
  const std::size_t head = min(-reinterpret_cast<std::uintptr_t>(out) % kWide, bytes);
  const std::size_t tail = bytes - (bytes - head) % kWide;
  const std::size_t thread = blockIdx.x * blockDim.x + threadIdx.x;
  const std::size_t stride = kWide * gridDim.x * blockDim.x;
#pragma unroll 1
  for (std::size_t at = head + kWide * thread; at < tail; at += stride)
    *reinterpret_cast<uint4*>(out + at) = {};
  if (2 * thread < head) *reinterpret_cast<std::uint16_t*>(out + 2 * thread) = 0;
  if (tail + 2 * thread < bytes) *reinterpret_cast<std::uint16_t*>(out + tail + 2 * thread) = 0;
  if (indices.intervals > 0) prepare_claims(indices, claims);
}

}  // namespace warpsmith::detail::bev
