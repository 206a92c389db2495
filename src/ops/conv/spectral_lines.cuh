// The lines of spectral_plan.hpp, and direct sums over them for the outputs that a transform cannot
// vouch for.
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

/// The sum of a value from each of a block's kFourierThreads threads.
template <class Number>
__device__ Number block_sum(Number value) {
  static_assert(kFourierThreads == 64);
  __shared__ Number of_warps[2];
  value = warp_sum(value);
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = value;
  __syncthreads();
  return of_warps[0] + of_warps[1];
}

/// The block shares the taps of one output.
__device__ inline void sum_one(const Lines& lines, int line, int column) {
  constexpr int kTogether = 16;
  const Convolution& job = lines.job;
  const int strip = line / lines.plan.period;
  const int top = line % lines.plan.period - job.taps.height / 2;
  const std::int64_t left = std::int64_t{strip} * lines.plan.hop + column - job.taps.width / 2;
  const unsigned count = job.taps.height * job.taps.width;
  float sum = 0;
#pragma unroll 1
  for (unsigned first = threadIdx.x; first < count; first += kTogether * kFourierThreads) {
    float x[kTogether], taps[kTogether];
#pragma unroll
    for (int i = 0; i < kTogether; ++i) {
      const unsigned tap = first + i * kFourierThreads;
      const int row = top + static_cast<int>(tap / job.taps.width);
      const std::int64_t at = left + tap % job.taps.width;
      const bool exists = tap < count && inside(row, job.size.height) && inside(at, job.size.width);
      x[i] = exists ? __ldg(job.x + row * job.size.width + at) : 0;
      taps[i] = tap < count ? __ldg(job.filter + tap) : 0;
    }
#pragma unroll
    for (int i = 0; i < kTogether; ++i) sum = fmaf(x[i], taps[i], sum);
  }
  sum = block_sum(sum);
  if (threadIdx.x == 0) lines.output(line).data[column] = activate(lines.job.activation, sum);
}

/// Each thread sums kRadix neighbouring outputs. Unless `peaks` is null, the taps are finite, and
/// peaks[2 * u] is zero if input line `line + u` is. `room` has space for 3 * kPoints floats.
__device__ inline void sum_all(const Lines& lines, int line, const float* peaks, float* room) {
  float* const weights = room + 2 * kPoints;
  const int first = threadIdx.x * kRadix;
  const Line y = lines.output(line);
  float sums[kRadix] = {};
#pragma unroll 1
  for (int u = 0; u < lines.plan.filter_lines; ++u) {
    if (peaks != nullptr && peaks[2 * u] == 0) continue;
    const Line input = lines.input(line + u), taps = lines.filter(u);
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kRadix; ++i) {
      const int at = i * kFourierThreads + threadIdx.x;
      copy_or_zero<1>(room + at, input.data + at, input.has(at));
      copy_or_zero<1>(weights + at, taps.data + at, taps.has(at));
    }
    finish_copies();
    if (first >= y.end) continue;

    float part[kRadix] = {};
    int t = 0;
#pragma unroll 1
    for (; t + kRadix <= taps.end; t += kRadix) {
      float x[2 * kRadix], w[kRadix];
#pragma unroll
      for (int i = 0; i < 2 * kRadix; i += 4) read_quad(x + i, room + first + t + i);
#pragma unroll
      for (int i = 0; i < kRadix; i += 4) read_quad(w + i, weights + t + i);
#pragma unroll
      for (int i = 0; i < kRadix * kRadix; ++i) {
        part[i % kRadix] = fmaf(x[i % kRadix + i / kRadix], w[i / kRadix], part[i % kRadix]);
      }
    }
#pragma unroll 1
    for (; t < taps.end; ++t) {
#pragma unroll
      for (int i = 0; i < kRadix; ++i) part[i] = fmaf(room[first + t + i], weights[t], part[i]);
    }
#pragma unroll
    for (int i = 0; i < kRadix; ++i) sums[i] += part[i];
  }
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
    if (y.has(first + i)) y.data[first + i] = activate(lines.job.activation, sums[i]);
  }
}

/// Sums directly the outputs of a line that are in doubt. Bit i of `doubts` stands for the thread's
/// point i. The whole block calls this.
__device__ inline void settle(const Lines& lines, int line, unsigned doubts, const float* peaks,
                              float* room) {
  constexpr int kMostApart = 8;
  __shared__ unsigned of_warps[kRadix * kFourierThreads / 32];
  const int count = block_sum(__popc(doubts));
  if (count == 0) return;
  if (count > kMostApart) return sum_all(lines, line, peaks, room);
#pragma unroll
  for (int i = 0; i < kRadix; ++i) {
    const unsigned lanes = __ballot_sync(~0U, doubts >> i & 1);
    if (threadIdx.x % 32 == 0) of_warps[(i * kFourierThreads + threadIdx.x) / 32] = lanes;
  }
  __syncthreads();
#pragma unroll 1
  for (int first = 0; first < kPoints; first += 32) {
    for (unsigned left = of_warps[first / 32]; left != 0; left &= left - 1) {
      sum_one(lines, line, first + __ffs(left) - 1);
    }
  }
}

}  // namespace warpsmith::detail::conv
