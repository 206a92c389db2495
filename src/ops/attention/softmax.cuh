// A running softmax on tensor-core accumulators, which mma.sync and wgmma lay out alike: a warp
// holds 16 rows, and element i of a thread is at row lane / 4 + 8 * half_of(i) and at column
// 2 * (lane % 4) + column_of(i).
#pragma once

#include <cmath>
#include <cstdint>

#include "ops/common/split.cuh"

namespace warpsmith::detail::attention {

inline constexpr unsigned kWholeWarp = 0xffffffffU;

__device__ constexpr int half_of(int i) { return i / 2 % 2; }
__device__ constexpr int column_of(int i) { return i / 4 * 8 + i % 2; }

/// Good to two units in the last place, and exact at 0.
__device__ inline float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Each four words of the result are operand A of one step of 16 keys.
template <class T, int N>
__device__ void round_weights(const float (&weights)[N], std::uint32_t (&pairs)[N / 2]) {
#pragma unroll
  for (int i = 0; i < N / 2; ++i) pairs[i] = round_pair<T>(weights[2 * i], weights[2 * i + 1]);
}

template <int N>
__device__ void scale_rows(float (&values)[N], const float (&factors)[2]) {
#pragma unroll
  for (int i = 0; i < N; ++i) values[i] *= factors[half_of(i)];
}

/// For a whole warp.
template <int N>
__device__ bool all_finite(const float (&values)[N]) {
  float zeros[2] = {};  // Or else NaN.
#pragma unroll
  for (int i = 0; i < N; ++i) zeros[i % 2] = fmaf(values[i], 0, zeros[i % 2]);
  return __all_sync(kWholeWarp, zeros[0] == zeros[1]);
}

/// The sum over the four lanes that share a row.
__device__ inline float across_quad(float value) {
  value += __shfl_xor_sync(kWholeWarp, value, 1);
  return value + __shfl_xor_sync(kWholeWarp, value, 2);
}

/// What is taken from a row's scores. Its peak is minus infinity while all of them are hidden.
__device__ inline float base_of(float peak) { return peak == -INFINITY ? 0 : peak; }

/// Zero for a row without weight.
__device__ inline float normalizer_of(float total) { return total == 0 ? 0 : __fdividef(1, total); }

/// What sums under one peak must be multiplied by, to stand under a higher one.
__device__ inline float gain_of(float peak, float higher) {
  return power_of_two(peak - base_of(higher));
}

/// A row's peak and total, from those of its parts.
__device__ inline float2 join_statistics(const float2* parts, int count) {
  float peak = -INFINITY, total = 0;
  for (int i = 0; i < count; ++i) peak = fmaxf(peak, parts[i].x);
  for (int i = 0; i < count; ++i) total = fmaf(parts[i].y, gain_of(parts[i].x, peak), total);
  return {peak, total};
}

/// The largest score and the sum of the weights so far, for a thread's two rows.
class Softmax {
 public:
  /// Replaces scores by weights 2^(scale * (score - peak)), and sets `decay` to what earlier sums
  /// must be multiplied by. `kFused` saves an instruction a score, at an error of up to 2^-13.
  template <bool kFused, int N>
  __device__ void weigh(float (&scores)[N], float scale, float (&decay)[2]) {
    float base[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float peak = fmaxf(m_peak[half], peak_of(scores, half));
      base[half] = base_of(peak);
      decay[half] = power_of_two((m_peak[half] - base[half]) * scale);
      m_peak[half] = peak;
    }
    // The fused form rounds base * scale, which for a huge base would overflow the weights.
    if (!kFused || __any_sync(kWholeWarp, fmaxf(fabsf(base[0]), fabsf(base[1])) * scale > 4096)) {
#pragma unroll
      for (int i = 0; i < N; ++i) scores[i] -= base[half_of(i)];
      base[0] = base[1] = 0;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) {
      scores[i] = power_of_two(kFused ? fmaf(scores[i], scale, -base[half_of(i)] * scale)
                                      : scores[i] * scale);
    }
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      m_total[half] = fmaf(m_total[half], decay[half], sum_of(scores, half));
    }
  }

  struct Step {
    /// What earlier sums, and those of this step, must be multiplied by.
    float decay[2], gain[2];
    float total[2];  ///< Of this thread's weights.
  };

  /// Replaces scores by weights 2^(score - the step's own peak), which keeps them in FP16's range
  /// however small the step's share is.
  template <int N>
  __device__ Step weigh_apart(float (&scores)[N]) {
    Step step;
    float bases[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float own = peak_of(scores, half), peak = fmaxf(m_peak[half], own);
      bases[half] = base_of(own);
      step.decay[half] = gain_of(m_peak[half], peak);
      step.gain[half] = gain_of(own, peak);
      m_peak[half] = peak;
    }
#pragma unroll
    for (int i = 0; i < N; ++i) scores[i] = power_of_two(scores[i] - bases[half_of(i)]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      step.total[half] = sum_of(scores, half);
      m_total[half] = fmaf(step.total[half], step.gain[half], m_total[half] * step.decay[half]);
    }
    return step;
  }

  /// For a whole warp: a row's peak and its total.
  __device__ float2 statistics(int half) const {
    return {m_peak[half], across_quad(m_total[half])};
  }

 private:
  template <int N>
  __device__ static float peak_of(const float (&scores)[N], int half) {
    float peak = across_row(scores, half, [](float a, float b) { return fmaxf(a, b); });
    peak = fmaxf(peak, __shfl_xor_sync(kWholeWarp, peak, 1));
    return fmaxf(peak, __shfl_xor_sync(kWholeWarp, peak, 2));
  }

  template <int N>
  __device__ static float sum_of(const float (&weights)[N], int half) {
    return across_row(weights, half, [](float a, float b) { return a + b; });
  }

  /// Combines a thread's values of one row in two chains, which halves the latency.
  template <int N, class Combine>
  __device__ static float across_row(const float (&values)[N], int half, Combine combine) {
    float even = values[2 * half];
    float odd = values[2 * half + 1];
#pragma unroll
    for (int i = 4; i < N; i += 4) {
      even = combine(even, values[i + 2 * half]);
      odd = combine(odd, values[i + 2 * half + 1]);
    }
    return combine(even, odd);
  }

  float m_peak[2] = {-INFINITY, -INFINITY};
  float m_total[2] = {0, 0};  ///< Of this thread's columns only.
};

}  // namespace warpsmith::detail::attention
