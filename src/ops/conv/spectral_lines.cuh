// The lines of spectral_plan.hpp.
#pragma once

#include "ops/conv/elements.cuh"
#include "ops/conv/fourier.cuh"

namespace warpsmith::detail::conv {

/// Part of a row. Elements outside [begin, end) do not exist, and read as zero.
template <class Float>
struct Line {
  __device__ bool has(int i) const { return i >= begin && i < end; }
  __device__ float operator[](int i) const { return has(i) ? __ldg(data + i) : 0; }

  Float* data;
  int begin;
  int end;
};

struct Lines {
  __device__ Line<const float> input(int line) const {
    return cut(job.x, line, job.taps.height / 2, job.taps.width / 2, kPoints);
  }
  __device__ Line<float> output(int line) const { return cut(job.y, line, 0, 0, plan.hop); }
  __device__ Line<const float> filter(int line) const {
    const int first = line * plan.filter_pitch;
    return {job.filter + first, 0,
            min(plan.filter_pitch, job.taps.height * job.taps.width - first)};
  }

  /// Where a line of output lies in the image.
  __device__ int row(int line) const { return line % plan.period; }
  __device__ std::int64_t left(int line) const {
    return std::int64_t{line / plan.period} * plan.hop;
  }
  /// From one input line to the next, among those under a line of output.
  __device__ std::int64_t input_pitch() const {
    return plan.period == 1 ? plan.hop : job.size.width;
  }

  Convolution job;
  SpectralPlan plan;

 private:
  template <class Float>
  __device__ Line<Float> cut(Float* image, unsigned line, int above, int before, int length) const {
    const unsigned strip = line / plan.period;
    const int row = static_cast<int>(line - strip * plan.period) - above;
    const std::int64_t left = std::int64_t{strip} * plan.hop - before;
    const std::int64_t ahead = inside(row, job.size.height) ? job.size.width - left : 0;
    return {image + row * job.size.width + left, static_cast<int>(max(-left, std::int64_t{0})),
            static_cast<int>(max(min(ahead, std::int64_t{length}), std::int64_t{0}))};
  }
};

template <class Number>
__device__ Number warp_sum(Number value) {
#pragma unroll
  for (int distance = 16; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(~0U, value, distance);
  }
  return value;
}

/// As bits, magnitudes order like unsigned numbers, with NaN above them all.
__device__ inline float warp_max(float magnitude) {
  return __uint_as_float(__reduce_max_sync(~0U, __float_as_uint(magnitude)));
}

/// True in the first lane that has the warp's largest magnitude, which must not be NaN.
__device__ inline bool has_largest(float magnitude) {
  return __ffs(__ballot_sync(~0U, magnitude == warp_max(magnitude))) - 1 == threadIdx.x % 32;
}

}  // namespace warpsmith::detail::conv
