// Splits FP32 lines to pairs of FP16 values, so that the tensor cores can multiply them.
//
// A line is scaled so that its finite elements lie under 2^15, and each element x becomes
// hi = round(x) and lo = round((x - hi) * 2^11). A step of the main loop is 32 his and then their
// 32 los. The pair is within 2^-23 of x while |x| >= 2^-13. Smaller elements are subnormal in FP16
// and may be out by a little over 2^-34, so they are counted, for guard.cuh.
#pragma once

#include "ops/common/split.cuh"
#include "ops/matmul/elements.cuh"
#include "ops/matmul/panel.hpp"

namespace warpsmith::detail::products {

/// What a lo is worth.
inline constexpr float kLowUnit = 1 / kLowScale;
inline constexpr float kLeastExact = 0x1p-13F;
/// A small element's error, times a partner under 2^15, is under 2^-22 of this.
inline constexpr float kNeededForEach = 12;

/// The elements that fill 16 bytes with their his, and 16 with their los.
inline constexpr int kSplitRun = 8;

__device__ inline float inverse_of(float power_of_two) {
  return __uint_as_float((254U << 23) - __float_as_uint(power_of_two));
}

/// `needed` is what the line's small elements add up to.
__device__ inline LineScale facts_of(float scale, unsigned nonzeros, float needed) {
  return {scale, nonzeros == 0 ? -INFINITY : nonzeros == 1 ? INFINITY : needed};
}

/// Of the values that are not zero.
template <int kCount>
__device__ unsigned least_rank(const float (&values)[kCount]) {
  unsigned least = ~0U;
#pragma unroll
  for (int j = 0; j < kCount; j += 2) {
    least = __vimin3_u32(least, rank_of(values[j]), rank_of(values[j + 1]));
  }
  return least;
}

/// What must be known of a line before it is split.
struct LineSurvey {
  /// Orders finite values by magnitude, from `kZero` up. NaN and infinity come before them.
  __device__ static unsigned order_of(float x) { return __float_as_uint(x) * 2 + kZero; }
  static constexpr unsigned kZero = 1 << 24;

  template <int kCount>
  __device__ void add(const float (&values)[kCount]) {
#pragma unroll
    for (int j = 0; j < kCount; j += 2) {
      peak = __vimax3_u32(peak, order_of(values[j]), order_of(values[j + 1]));
    }
    if (values[0] != 0 && values[1] != 0) {
      nonzeros += 2;
      return;
    }
#pragma unroll
    for (const float value : values) nonzeros += value != 0;
  }

  /// For a whole warp: adds what the lane whose index differs in `bit` has seen.
  __device__ void add_lane(int bit) {
    peak = max(peak, __shfl_xor_sync(~0U, peak, bit));
    nonzeros += __shfl_xor_sync(~0U, nonzeros, bit);
  }

  /// The power of two that brings `peak` to [2^kTop, 2^(kTop + 1)), or as near as FP32 allows.
  template <unsigned kTop>
  __device__ static float scale_for(unsigned peak) {
    return __uint_as_float((max(peak >> 24, kTop + 2) - kTop - 1) << 23);
  }

  unsigned peak = 0;
  unsigned nonzeros = 0;  ///< Exact up to 2.
};

/// For a line whose LineSurvey::peak is known.
class LineSplit {
 public:
  __device__ explicit LineSplit(unsigned peak) : m_peak(peak) {}

  /// Returns how many of the values are too small to be held exactly.
  ///
  /// Infinity goes to the lo, which meets only the partner's hi, and a hi is zero only if its
  /// element is. So infinity gives NaN exactly where it would in FP32.
  __device__ int write(const float (&values)[kSplitRun], void* his, void* los) const {
    const float factor = inverse_of(scale());
    alignas(16) __half2 high[kSplitRun / 2], low[kSplitRun / 2];
    float x[kSplitRun], kept[kSplitRun];
    int small = 0;
#pragma unroll
    for (int j = 0; j < kSplitRun; ++j) kept[j] = x[j] = values[j] * factor;
    const auto round = [&] {
#pragma unroll
      for (int j = 0; j < kSplitRun; j += 2) {
        asm volatile("cvt.rn.satfinite.f16x2.f32 %0, %2, %1;"
                     : "=r"(reinterpret_cast<unsigned&>(high[j / 2]))
                     : "f"(kept[j]), "f"(kept[j + 1]));
      }
    };
    round();
    if (least_rank(values) < rank_of(kLeastExact * scale())) {
#pragma unroll
      for (int j = 0; j < kSplitRun; ++j) {
        const bool is_small = fabsf(x[j]) < kLeastExact && values[j] != 0;
        if (is_small) kept[j] = copysignf(fmaxf(fabsf(x[j]), 0x1p-24F), x[j]);
        small += is_small;
      }
      round();
    }
#pragma unroll
    for (int j = 0; j < kSplitRun; j += 2) low[j / 2] = low_halves(x[j], x[j + 1], high[j / 2]);
    *static_cast<uint4*>(his) = *reinterpret_cast<const uint4*>(high);
    *static_cast<uint4*>(los) = *reinterpret_cast<const uint4*>(low);
    return small;
  }

  /// The first of the values that is the line's peak, or -1. A line of zeros has none.
  __device__ int find_peak(const float (&values)[kSplitRun]) const {
    const float peak = __uint_as_float((m_peak - LineSurvey::kZero) >> 1);
    int place = -1;
#pragma unroll
    for (int j = kSplitRun - 1; j >= 0; --j) place = fabsf(values[j]) == peak ? j : place;
    return m_peak > LineSurvey::kZero ? place : -1;
  }

  /// `small` is the sum of what `write` returned for the line.
  __device__ LineScale facts(unsigned nonzeros, unsigned small) const {
    return facts_of(scale(), nonzeros, kNeededForEach * small);
  }

 private:
  __device__ float scale() const {
    return m_peak <= LineSurvey::kZero ? 1 : LineSurvey::scale_for<14>(m_peak);
  }

  unsigned m_peak;
};

}  // namespace warpsmith::detail::products
