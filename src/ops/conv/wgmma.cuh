// Hopper's products of 64 x 16 parts in registers with 16 x 8n parts in shared memory.
#pragma once

#define CUTE_SM90_EXTENDED_MMA_SHAPES_ENABLED  // Those of 56, 72, 88 and 104 columns.

#include <cstdint>

#include "ops/common/wgmma.cuh"
#include "ops/conv/elements.cuh"

namespace warpsmith::detail::conv {

/// Describes 8 x 8 matrices of 128 bytes each. The distances, in bytes, are to the matrix with the
/// next 8 terms and to the one with the next 8 results. Adding 1 moves the start by 16 bytes.
__device__ inline std::uint64_t describe(const void* start, int to_terms, int to_results) {
  return shared_address(start) % (1 << 18) / 16 | std::uint64_t(to_terms / 16) << 16 |
         std::uint64_t(to_results / 16) << 32;
}

/// Ends the last two commits: adds the first, `main`, to the sums while `cross` is still running.
template <int kQuads>
__device__ void finish_products(float (&sums)[kQuads][4], float (&main)[kQuads][4],
                                float (&cross)[kQuads][4], float unscale) {
  cute::warpgroup_wait<1>();
  fence_operands(main);
  add_scaled(sums, main, unscale);
  fence_operands(sums);
  cute::warpgroup_wait<0>();
  fence_operands(cross);
}

/// Starts `sums = a * b`, or `sums += a * b` if `add`.
template <class T = __half, int kQuads>
__device__ void start_product(float (&sums)[kQuads][4], const std::uint32_t (&a)[4],
                              std::uint64_t b, bool add) {
  wgmma<T>(reinterpret_cast<float(&)[4 * kQuads]>(sums), a, b, add);
}

/// The high and low parts of a matrix in registers.
struct Operand {
  std::uint32_t high[4];
  std::uint32_t low[4];
};

/// Does the products that a pass of this Kind needs, for kSteps steps. `high(step)` and `low(step)`
/// describe the parts in shared memory. High times high goes to `sums`, and the rest to `cross`.
template <class Kind, int kSteps, class High, class Low>
__device__ void multiply_chain(float (&sums)[8][4], float (&main)[8][4], float (&cross)[8][4],
                               const Operand (&a)[kSteps], High high, Low low, float unscale) {
  const auto start = [](auto& to, const auto& part, std::uint64_t b, bool add) {
    start_product<std::conditional_t<Kind::kBf16, __nv_bfloat16, __half>>(to, part, b, add);
  };
  fence_operands(cross);
  cute::warpgroup_arrive();
  if constexpr (Kind::kHighHigh) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) start(main, a[step].high, high(step), step > 0);
    cute::warpgroup_commit_batch();
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    start(cross, a[step].low, high(step), true);
    start(cross, a[step].high, low(step), true);
    if (Kind::kLowLow) start(cross, a[step].low, low(step), true);
  }
  cute::warpgroup_commit_batch();
  if constexpr (Kind::kHighHigh) {
    finish_products(sums, main, cross, unscale);
  } else {
    cute::warpgroup_wait<0>();
    fence_operands(cross);
  }
}

}  // namespace warpsmith::detail::conv
