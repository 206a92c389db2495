// Splits FP32 lines whose largest element is known, so that the tensor cores can multiply them.
//
// A line is scaled so that its largest element lies in [2^14, 2^15), and each element x becomes two
// FP16 values: hi = round(x) and lo = round(x - hi). A step of the main loop is 32 his and then
// their 32 los. The pair is within 2^-23 of x while |x| >= 2^-2. Below that lo is subnormal, so the
// error stays at up to 2^-25, and such elements are counted.
#pragma once

#include <cuda_fp16.h>

#include "ops/matmul/panel.hpp"

namespace warpsmith::detail::products {

/// The elements that fill 16 bytes with their his, and 16 with their los.
inline constexpr int kSplitRun = 8;

/// As bits, NaN is larger than every number.
__device__ inline unsigned magnitude_bits(float value) {
  return __float_as_uint(value) & 0x7fffffffU;
}

class LineSplit {
 public:
  /// `peak` is the largest of the line's `magnitude_bits`.
  __device__ explicit LineSplit(unsigned peak) : m_peak(peak) {}

  /// Returns how many of the values are too small to be held exactly.
  __device__ int write(const float (&values)[kSplitRun], void* his, void* los) const {
    constexpr float kLeastExact = 0x1p-2F;
    const float factor = __uint_as_float((254 - exponent()) << 23);
    alignas(16) __half2 high[kSplitRun / 2], low[kSplitRun / 2];
    float least = INFINITY;
#pragma unroll
    for (int j = 0; j < kSplitRun; j += 2) {
      const float x = values[j] * factor, y = values[j + 1] * factor;
      high[j / 2] = __floats2half2_rn(x, y);
      low[j / 2] = __floats2half2_rn(x - __low2float(high[j / 2]), y - __high2float(high[j / 2]));
      least = fminf(least, fminf(fabsf(x), fabsf(y)));
    }
    *static_cast<uint4*>(his) = *reinterpret_cast<const uint4*>(high);
    *static_cast<uint4*>(los) = *reinterpret_cast<const uint4*>(low);
    if (least >= kLeastExact) return 0;
    int small = 0;
#pragma unroll
    for (const float value : values) small += fabsf(value * factor) < kLeastExact && value != 0;
    return small;
  }

  /// `small` is the sum of what `write` returned for the line.
  __device__ LineFacts facts(unsigned small) const {
    // A small element's error, times a partner under 2^15, is under 2^-22 of this.
    constexpr float kNeededForEach = 0x1p12F;
    const float needed = m_peak == 0 ? -INFINITY : kNeededForEach * small;
    return {__uint_as_float(exponent() << 23), m_peak >= 0x7f800000U ? NAN : needed};
  }

 private:
  /// The exponent field of the line's scale.
  __device__ unsigned exponent() const { return m_peak == 0 ? 127 : max(m_peak >> 23, 15U) - 14; }

  unsigned m_peak;
};

}  // namespace warpsmith::detail::products
