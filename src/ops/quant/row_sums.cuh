// What the two matrix-vector kernels share. A team of whole warps, the threads with one
// threadIdx.y, walks along a few rows together, so that each piece of the vector is read and
// decoded once for all of them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/quant/indices.cuh"

namespace warpsmith::detail {

inline constexpr int kTeamRows = 4;
inline constexpr int kMostTeamThreads = 256;

/// A block whose teams cover rows of `steps` loads in equally full rounds.
inline dim3 team_block(std::int64_t steps, int most_threads) {
  const std::int64_t warps = std::max<std::int64_t>(cuda::ceil_div(steps, 32), 1);
  const int team =
      32 * static_cast<int>(cuda::ceil_div(warps, cuda::ceil_div(warps, most_threads / 32)));
  return dim3(team, std::max(128 / team, 1));
}

/// Zero, but not as far as the compiler knows, and only once `loaded` is there. To save registers
/// it would put off some of a step's loads until others are used, and as they all miss the cache,
/// each would add a trip to memory. A constant that all the arithmetic needs takes this in.
__device__ inline std::uint32_t zero_after(std::uint32_t loaded) { return loaded & threadIdx.z; }

/// Adds up the team's `sums[r]`, and calls `store(r, total)` in one thread for each r. The whole
/// block must call it.
template <int kMostThreads = kMostTeamThreads, class Store>
__device__ void store_totals(const float (&sums)[kTeamRows], Store store) {
  __shared__ alignas(16) float all[kMostThreads / 32][kTeamRows][32];
  const unsigned warps = blockDim.x / 32;
  const auto team = all + threadIdx.y * warps;
#pragma unroll
  for (int r = 0; r < kTeamRows; ++r) team[threadIdx.x / 32][r][threadIdx.x % 32] = sums[r];
  __syncthreads();
  if (threadIdx.x >= 32) return;

  constexpr int kLanesInRow = 32 / kTeamRows;
  float total = 0;
#pragma unroll
  for (unsigned warp = 0; warp < kMostThreads / 32; ++warp) {
    if (warp >= warps) continue;
    const float4 four = reinterpret_cast<const float4*>(team[warp])[threadIdx.x];
    total += (four.x + four.y) + (four.z + four.w);
  }
#pragma unroll
  for (int other = kLanesInRow / 2; other > 0; other /= 2)
    total += __shfl_xor_sync(~0U, total, other);
  if (threadIdx.x % kLanesInRow == 0) store(threadIdx.x / kLanesInRow, total);
}

}  // namespace warpsmith::detail
