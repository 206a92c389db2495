// Splits an FP32 line to pairs of FP16 values as it streams past, with no pass to find its scale.
//
// The first values that are not zero set the scale, so that the largest lies in [2^11, 2^12). It
// stays until a value reaches 2^15, and is then set again from that value, much as an online
// softmax follows its maximum. split.cuh has the split itself and what small elements lose.
#pragma once

#include "ops/matmul/elements.cuh"
#include "ops/matmul/epilogue.cuh"
#include "ops/matmul/split.cuh"

namespace warpsmith::detail::products {

/// Two neighbouring values in each word.
template <int kCount>
struct SplitValues {
  __half2 high[kCount / 2], low[kCount / 2];
};

/// A lane's part of kLines lines, kCount values of each at a time. Lanes that differ only in the
/// bits of kLaneBits hold the same lines. Whole warps make every call.
template <int kLines, int kCount, int kLaneBits>
class LineSplitter {
 public:
  using Values = float[kLines][kCount];
  using Halves = SplitValues<kCount>[kLines];

  /// `load()` reads the values again, which saves registers, and value j is at `depth_of(j)`. The
  /// result is true if some of the warp's lines changed scale. What has been summed of each line so
  /// far must then be multiplied by its entry in `ratios`.
  template <class Load, class DepthOf>
  __device__ bool split(const Values& values, Load load, DepthOf depth_of, bool first,
                        Halves& halves, float (&ratios)[kLines]) {
    bool changed = false;
    unsigned least[kLines];
    for (bool survey = first;; survey = true) {
      if (survey) {
#pragma unroll
        for (int i = 0; i < kLines; ++i) {
          ratios[i] = m_lines[i].follow(values[i], depth_of);
          changed |= ratios[i] != 1;
        }
        changed = __any_sync(kAllLanes, changed);
      }
      bool counted = true;
#pragma unroll
      for (int i = 0; i < kLines; ++i) {
        m_lines[i].convert(values[i], halves[i]);
        counted &= m_lines[i].nonzeros > 1;
      }
      const Extremes extremes = extremes_of(halves);
      const unsigned fit = ~__hgt2_mask(extremes.most, __float2half2_rn(kLimit));
      const unsigned exact = __hgt2_mask(extremes.least, __float2half2_rn(kLeastExact));
      if (__all_sync(kAllLanes, counted && (fit & exact) == ~0U)) [[likely]] {
        return changed;
      }
      // The halves cannot tell a zero from a small value.
      load();
      bool followed = fit == ~0U;
#pragma unroll
      for (int i = 0; i < kLines; ++i) {
        least[i] = least_rank(values[i]);
        followed &= m_lines[i].nonzeros > 1 || least[i] == ~0U;
      }
      if (survey || __all_sync(kAllLanes, followed)) break;
    }
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      // This is just under the least magnitude that is not zero, or else NaN.
      if (__uint_as_float(least[i] >> 1) * m_lines[i].factor < kLeastExact) {
        m_lines[i].needed += kCount * kNeededForEach;
      }
    }
    return changed;
  }

  __device__ LineScale facts(int i) const {
    const Line& line = m_lines[i];
    // This hides whatever changes of scale pushed out of FP32's range.
    const float shrunk = line.shrinkage < 0x1p-30F ? 0x1p-60F : 0;
    const float needed = across_lanes(line.needed, [](float x, float y) { return x + y; });
    if (isnan(needed)) return {0x1p112F, NAN};  // Its finite values may be of any size.
    return facts_of(inverse_of(line.factor), line.nonzeros, needed + shrunk);
  }

  /// The depth of the value that last set the line's scale.
  __device__ int peak(int i) const { return m_lines[i].peak; }

 private:
  static constexpr float kLimit = 0x1p15F;

  template <class T, class F>
  __device__ static T across_lanes(T value, F combine) {
#pragma unroll
    for (int bit = 1; bit < 32; bit *= 2) {
      if ((kLaneBits & bit) != 0) value = combine(value, __shfl_xor_sync(kAllLanes, value, bit));
    }
    return value;
  }

  struct Extremes {
    __half2 least, most;
  };

  /// Of the magnitudes of the his, other than NaN.
  __device__ static Extremes extremes_of(const Halves& halves) {
    constexpr int kPairs = kCount / 2;
    Extremes extremes{__habs2(halves[0].high[0]), __habs2(halves[0].high[0])};
#pragma unroll
    for (int i = 1; i < kLines * kPairs; ++i) {
      const __half2 pair = __habs2(halves[i / kPairs].high[i % kPairs]);
      extremes = {__hmin2(extremes.least, pair), __hmax2(extremes.most, pair)};
    }
    return extremes;
  }

  struct Line {
    /// Makes room for the values. Returns the ratio for earlier sums.
    template <class DepthOf>
    __device__ float follow(const float (&values)[kCount], DepthOf depth_of) {
      float most = 0;  // NaN is passed over, as its sums come out right by themselves.
      int place = 0, count = 0;
#pragma unroll
      for (int j = 0; j < kCount; ++j) {
        if (fabsf(values[j]) > most) most = fabsf(values[j]), place = j;
        count += values[j] != 0;
      }
      place = depth_of(place);
#pragma unroll
      for (int bit = 1; bit < 32; bit *= 2) {
        if ((kLaneBits & bit) == 0) continue;
        const float other = __shfl_xor_sync(kAllLanes, most, bit);
        const int there = __shfl_xor_sync(kAllLanes, place, bit);
        count += __shfl_xor_sync(kAllLanes, count, bit);
        if (other > most) most = other, place = there;
      }

      float ratio = 1;
      if (isinf(most)) {
        needed = NAN;
      } else if (nonzeros == 0 ? most > 0 : most * factor >= kLimit) {
        const float next = inverse_of(LineSurvey::scale_for<11>(LineSurvey::order_of(most)));
        if (nonzeros > 0) ratio = next * inverse_of(factor);
        needed *= ratio, shrinkage *= ratio;
        factor = next, peak = place;
      }
      nonzeros += count;
      return ratio;
    }

    __device__ void convert(const float (&values)[kCount], SplitValues<kCount>& halves) const {
#pragma unroll
      for (int j = 0; j < kCount; j += 2) {
        const float x = values[j] * factor, y = values[j + 1] * factor;
        halves.high[j / 2] = __floats2half2_rn(x, y);
        halves.low[j / 2] = low_halves(x, y, halves.high[j / 2]);
      }
    }

    float factor = 1;
    float needed = 0;       ///< For this lane's values. NaN after an infinity.
    float shrinkage = 1;    ///< The product of the ratios.
    unsigned nonzeros = 0;  ///< Exact up to 2.
    int peak = 0;
  };

  Line m_lines[kLines];
};

}  // namespace warpsmith::detail::products
