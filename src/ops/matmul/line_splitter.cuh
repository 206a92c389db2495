// Splits an FP32 line to pairs of FP16 values as it streams past, with no pass to find its scale.
//
// The first values that are not zero set the scale, so that the largest lies in [2^13, 2^14). It
// stays until a value would overflow FP16, and is then set again from that value, much as an online
// softmax follows its maximum. split.cuh has the split itself and what small elements lose.
#pragma once

#include "ops/matmul/epilogue.cuh"

namespace warpsmith::detail::products {

/// Two neighbouring values in each word.
template <int kCount>
struct SplitValues {
  __half2 high[kCount / 2], low[kCount / 2];
};

__device__ inline std::uint32_t word_of(__half2 pair) {
  return reinterpret_cast<const std::uint32_t&>(pair);
}

/// A lane's part of kLines lines, kCount values of each at a time. Lanes that differ only in the
/// bits of kLaneBits hold the same lines. Whole warps make every call.
template <int kLines, int kCount, int kLaneBits>
class LineSplitter {
 public:
  using Values = float[kLines][kCount];
  using Halves = SplitValues<kCount>[kLines];

  /// Line i lies outside the matrix. Its zeros are kept from looking small, which would be slow.
  __device__ void ignore(int i) { m_lines[i].factor = m_lines[i].filler = 1; }

  /// `load()` reads the values again, which saves registers. The result is true if some of the
  /// warp's lines changed scale. What has been summed of each line so far must then be multiplied
  /// by its entry in `ratios`.
  template <class Load>
  __device__ bool split(const Values& values, Load load, bool first, Halves& halves,
                        float (&ratios)[kLines]) {
    bool changed = false;
    for (bool settle = first;; settle = true) {
      if (settle) {
#pragma unroll
        for (int i = 0; i < kLines; ++i) {
          ratios[i] = m_lines[i].follow(values[i]);
          changed |= ratios[i] != 1;
        }
        changed = __any_sync(kAllLanes, changed);
      }
      convert(values, halves);
      const Extremes extremes = extremes_of(halves);
      const unsigned exact = __hgt2_mask(extremes.least, __float2half2_rn(kLeastExact));
      const unsigned finite = __hlt2_mask(extremes.most, __float2half2_rn(INFINITY));
      if (__all_sync(kAllLanes, (exact & finite) == ~0U && !m_blank)) [[likely]] {
        return changed;
      }
      load();
      if (settle || !__any_sync(kAllLanes, finite != ~0U || m_blank)) break;
    }
    m_blank = false;
#pragma unroll
    for (int i = 0; i < kLines; ++i) {
      m_lines[i].count_small(values[i]);
      m_blank |= m_lines[i].factor == kBlank;
    }
    return changed;
  }

  __device__ LineFacts facts(int i) const {
    const float needed =
        across_lanes(m_lines[i].needed, [](float mine, float other) { return mine + other; });
    if (m_lines[i].factor == kBlank || m_lines[i].filler != 0) return {1, -INFINITY};
    return {inverse_of(m_lines[i].factor), needed};
  }

 private:
  static constexpr float kLeastExact = 0x1p-2F;
  static constexpr float kOverflow = 65520;
  /// A small element's error, times a partner under 2^16, is under 2^-22 of this.
  static constexpr float kNeededForEach = 0x1p13F;
  /// Hides whatever a change of scale pushed out of FP32's range.
  static constexpr float kNeededAfterChange = 0x1p-60F;
  /// The factor of a line that has had only zeros. No other line's is as large.
  static constexpr float kBlank = 0x1p127F;

  __device__ static float inverse_of(float power) {
    return __uint_as_float((254U << 23) - __float_as_uint(power));
  }

  template <class T, class F>
  __device__ static T across_lanes(T value, F combine) {
#pragma unroll
    for (int bit = 1; bit < 32; bit *= 2) {
      if ((kLaneBits & bit) != 0) value = combine(value, __shfl_xor_sync(kAllLanes, value, bit));
    }
    return value;
  }

  struct Line {
    /// Makes room for the values. Returns the ratio for earlier sums.
    __device__ float follow(const float (&values)[kCount]) {
      const auto larger = [](float x, float y) {
        asm("max.NaN.f32 %0, %0, %1;" : "+f"(x) : "f"(y));
        return x;
      };
      float peaks[4] = {};
#pragma unroll
      for (int i = 0; i < kCount; ++i)
        peaks[i % 4] = i < 4 ? fabsf(values[i]) : larger(peaks[i % 4], fabsf(values[i]));
      const float peak =
          across_lanes(larger(larger(peaks[0], peaks[1]), larger(peaks[2], peaks[3])), larger);

      float ratio = 1;
      if (factor == kBlank ? peak != 0 : !(peak * factor < kOverflow)) {
        const float next =
            inverse_of(__uint_as_float((max(__float_as_uint(peak) >> 23, 14U) - 13) << 23));
        if (factor != kBlank) {
          ratio = next * inverse_of(factor);
          needed = fmaf(needed, ratio, kNeededAfterChange);
        }
        factor = next;
        if (!isfinite(peak)) needed = NAN;
      }
      return ratio;
    }

    __device__ void count_small(const float (&values)[kCount]) {
      const float least = kLeastExact * inverse_of(factor);
      float small[2] = {};
#pragma unroll
      for (int i = 0; i < kCount; ++i) small[i % 2] += fabsf(values[i]) < least && values[i] != 0;
      needed = fmaf(small[0] + small[1], kNeededForEach, needed);
    }

    float factor = kBlank;
    float needed = 0;  ///< For this lane's values.
    float filler = 0;
  };

  __device__ void convert(const Values& values, Halves& halves) const {
#pragma unroll
    for (int i = 0; i < kLines * kCount / 2; ++i) {
      const int line = i / (kCount / 2), pair = i % (kCount / 2);
      const float factor = m_lines[line].factor, filler = m_lines[line].filler;
      const float x = fmaf(values[line][2 * pair], factor, filler),
                  y = fmaf(values[line][2 * pair + 1], factor, filler);
      const __half2 high = __floats2half2_rn(x, y);
      halves[line].high[pair] = high;
      halves[line].low[pair] = __floats2half2_rn(x - __low2float(high), y - __high2float(high));
    }
  }

  struct Extremes {
    __half2 least, most;
  };

  __device__ static Extremes extremes_of(const Halves& halves) {
    const auto magnitudes = [&](int i) {
      return __habs2(halves[i / (kCount / 2)].high[i % (kCount / 2)]);
    };
    __half2 least = magnitudes(0), most = least;
#pragma unroll
    for (int i = 1; i < kLines * kCount / 2; ++i) {
      least = __hmin2(least, magnitudes(i));
      most = __hmax2_nan(most, magnitudes(i));
    }
    return {least, most};
  }

  Line m_lines[kLines];
  bool m_blank = false;  ///< Whether any is, once the first values have been split.
};

}  // namespace warpsmith::detail::products
