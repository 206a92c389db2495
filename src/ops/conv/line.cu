// Short 1D filters, which memory limits. A block copies a stretch of the signal to shared memory,
// convolves it there, and writes only the maximum of each window.
#include <algorithm>
#include <cmath>
#include <cuda/cmath>

#include "ops/common/ptx.cuh"
#include "ops/common/sliding.cuh"
#include "ops/conv/stretch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::conv {
namespace {

constexpr int kThreads = 128;
/// Neighbouring sums of one thread. An odd number of quads keeps a warp's reads in distinct banks.
constexpr int kRun = 12;
constexpr int kTile = kThreads * kRun;
constexpr int kLongestFilter = 127;
/// Windows that a thread looks through together.
constexpr int kBatch = 4;

__device__ void copy_stretch(float* stretch, const Convolution& job, std::int64_t first) {
  const std::int64_t length = job.size.width;
  const int count = kTile + job.taps.width - 1;
  if (first >= 0 && first + count + 3 <= length) {
    const float* from = job.x + first;
#pragma unroll
    for (int i = 0; i <= kRun / 4; ++i) {
      const int at = 4 * (i * kThreads + threadIdx.x);
      if (i < kRun / 4 || at < count) copy_or_zero<4>(stretch + at, from + at, true);
    }
  } else {
#pragma unroll 1
    for (int at = threadIdx.x; at < count + 3; at += kThreads) {
      copy_or_zero<1>(stretch + at, job.x + first + at, inside(first + at, length));
    }
  }
}

__device__ void convolve_run(float (&sums)[kRun], const float* stretch, const float* filter,
                             int taps) {
  float x[kRun + kLongestFilter + 1];
  float weights[kLongestFilter + 1];
#pragma unroll
  for (int i = 0; i < kRun; i += 4) read_quad(x + i, stretch + i);
#pragma unroll
  for (int tap = 0; tap < kLongestFilter; ++tap) {
    if (tap % 2 == 1 && tap == taps) break;
    if (tap % 4 == 0) read_quad(weights + tap, filter + tap);
    if (tap % 4 == 1) read_quad(x + kRun + tap - 1, stretch + kRun + tap - 1);
#pragma unroll
    for (int i = 0; i < kRun; ++i) sums[i] = fmaf(x[i + tap], weights[tap], sums[i]);
  }
}

__global__ void __launch_bounds__(kThreads)
    line_kernel(const Convolution job, const Windows windows, const int windows_per_block) {
  alignas(16) __shared__ float stretch[kTile + kLongestFilter + 5];
  alignas(16) __shared__ float filter[kLongestFilter + 1];
  alignas(16) __shared__ float results[kTile];

  const Stretch place(job, windows, windows_per_block);
  const std::int64_t first = place.first();
  copy_stretch(stretch, job, first - job.taps.width / 2);
  static_assert(kLongestFilter + 1 == kThreads);
  copy_or_zero<1>(filter + threadIdx.x, job.filter + threadIdx.x, threadIdx.x < job.taps.width);
  finish_copies();

  const int run = threadIdx.x * kRun;
  float sums[kRun] = {};
  convolve_run(sums, stretch + run, filter, job.taps.width);
  if (first < 0 || first + kTile > job.size.width) {
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (!inside(first + run + i, job.size.width)) sums[i] = -INFINITY;
    }
  }
#pragma unroll
  for (int i = 0; i < kRun; i += 4) {
    *reinterpret_cast<float4*>(results + run + i) = {sums[i], sums[i + 1], sums[i + 2],
                                                     sums[i + 3]};
  }
  __syncthreads();

  place.pool<kThreads>(job.y, windows, [](int i) { return results[i]; });
}

__global__ void __launch_bounds__(kThreads)
    maxima_kernel(const float* __restrict__ x, const std::int64_t length, const Windows windows,
                  float* __restrict__ y) {
  const std::int64_t window = std::int64_t{blockIdx.x} * kBatch * kThreads + threadIdx.x;
  std::int64_t at = window * windows.stride - windows.padding;
  float best[kBatch] = {-INFINITY, -INFINITY, -INFINITY, -INFINITY};
#pragma unroll 1
  for (int tap = 0; tap < windows.size; ++tap, at += windows.dilation) {
#pragma unroll
    for (int i = 0; i < kBatch; ++i) {
      const std::int64_t index = at + std::int64_t{windows.stride} * (i * kThreads);
      best[i] = max_or_nan(best[i], inside(index, length) ? x[index] : -INFINITY);
    }
  }
#pragma unroll
  for (int i = 0; i < kBatch; ++i) {
    if (window + i * kThreads < windows.count) y[window + i * kThreads] = best[i];
  }
}

struct Maximum {
  static constexpr float kPadding = -INFINITY;
  __device__ static float combine(float a, float b) { return max_or_nan(a, b); }
};

}  // namespace

bool try_line(const Call& call, const Convolution& job, const Windows& windows) {
  if (!job.size.is_line() || !job.taps.is_line() || job.taps.width > kLongestFilter ||
      job.activation != Activation::none || !fits_tile(kTile, windows)) {
    return false;
  }
  const int per_block = windows_in_tile(kTile, windows);
  KernelQueue(call.op, call.stream)
      .launch(line_kernel, {cuda::ceil_div(windows.count, per_block), kThreads}, job, windows,
              per_block);
  return true;
}

void run_maxima(const Call& call, const float* x, std::int64_t length, const Windows& windows,
                float* y) {
  if (windows.size > kMostPooledTaps) {
    return sliding::slide<Maximum>({call.op, call.stream}, x, y,
                                   {1, length, 1, windows.count, -windows.padding, windows.size,
                                    windows.stride, windows.dilation},
                                   sliding::Unfinished{});
  }
  KernelQueue(call.op, call.stream)
      .launch(maxima_kernel, {cuda::ceil_div(windows.count, kBatch * kThreads), kThreads}, x,
              length, windows, y);
}

}  // namespace warpsmith::detail::conv
