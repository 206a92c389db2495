// FP32 products on FP16 tensor cores. A number, scaled by a power of two, is high + low / 2^11 for
// two halves, to within its last bit. A product is then high * high, and the two cross terms.
#pragma once

#include <cuda_fp16.h>

#include <cstdint>

#include "ops/common/ptx.cuh"
#include "ops/common/split.cuh"
#include "ops/conv/elements.cuh"

namespace warpsmith::detail::conv {

/// The largest and the smallest magnitude among some numbers, zeros aside.
class Range {
 public:
  Range() = default;
  __device__ static Range empty() { return {0, ~0U}; }

  __device__ void add(float value) {
    m_largest = max_or_nan(m_largest, fabsf(value));
    // Doubling drops the sign, and the subtraction wraps zero round to the top.
    m_below_smallest = min(m_below_smallest, 2 * __float_as_uint(value) - 1);
  }

  __device__ Range over_warp() const {
    return {__uint_as_float(__reduce_max_sync(~0U, __float_as_uint(m_largest))),
            __reduce_min_sync(~0U, m_below_smallest)};
  }

  __device__ bool all_zero() const { return m_largest == 0; }
  __device__ bool finite() const { return isfinite(m_largest); }

  /// Whether two halves keep the precision of every number. With the largest at 2^14, the low half
  /// of anything under 2^-13 would lose bits as a subnormal.
  __device__ bool splits() const {
    const int smallest = static_cast<int>((m_below_smallest + 1) >> 24) - kBias;
    return finite() && exponent() >= -96 && exponent() - smallest <= kTop + 13;
  }

  /// Of the largest.
  __device__ int exponent() const {
    return static_cast<int>(__float_as_uint(m_largest) >> 23) - kBias;
  }

  /// The exponent of the power of two that undoes `scale()`.
  __device__ int excess() const { return exponent() - kTop; }
  __device__ float scale() const { return power_of_two(-excess()); }

  __device__ static float power_of_two(int exponent) {
    return __uint_as_float(static_cast<std::uint32_t>(exponent + kBias) << 23);
  }

 private:
  static constexpr int kBias = 127;
  static constexpr int kTop = 14;

  __device__ Range(float largest, std::uint32_t below_smallest)
      : m_largest(largest), m_below_smallest(below_smallest) {}

  float m_largest;
  std::uint32_t m_below_smallest;
};

template <int kCount>
__device__ Range range_of(const float4 (&quads)[kCount]) {
  Range range = Range::empty();
#pragma unroll
  for (const float4& quad : quads) {
    for (const float value : {quad.x, quad.y, quad.z, quad.w}) range.add(value);
  }
  return range;
}

/// Whether halves can stand in for both ranges, with no sum of products near overflow or underflow.
__device__ inline bool splittable(const Range& a, const Range& b) {
  const int excess = a.excess() + b.excess();
  return a.splits() && b.splits() && excess >= -110 && excess <= 72;
}

/// The halves of two numbers.
struct SplitPair {
  __device__ SplitPair(std::uint32_t high, std::uint32_t low) : high(high), low(low) {}
  __device__ SplitPair(float first, float second, float scale) {
    const __half2 highs = __floats2half2_rn(first * scale, second * scale);
    high = word_of(highs), low = word_of(low_halves(first * scale, second * scale, highs));
  }

  std::uint32_t high;
  std::uint32_t low;
};

/// Stores the parts that `split` makes of four numbers.
template <class Split>
__device__ void store_split(std::uint16_t* highs, std::uint16_t* lows, float4 quad, Split split) {
  const SplitPair first = split(quad.x, quad.y), second = split(quad.z, quad.w);
  *reinterpret_cast<uint2*>(highs) = {first.high, second.high};
  *reinterpret_cast<uint2*>(lows) = {first.low, second.low};
}

}  // namespace warpsmith::detail::conv
