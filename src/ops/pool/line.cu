// Pools of vectors. A block copies a stretch of the input to shared memory, and each thread pools
// up to four windows from there, tap by tap. The shortest windows are read straight through L1.
#include <array>
#include <cuda/cmath>
#include <limits>

#include "ops/pool/kernels.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::pool {
namespace {

constexpr int kThreads = 256;
constexpr int kStretch = 2048;
constexpr int kTogether = 4;
/// A stretch starts at a multiple of this, so that loads take whole sectors.
constexpr int kSector = 8;

template <class Op>
__global__ void __launch_bounds__(kThreads)
    line_kernel(const float* __restrict__ input, float* __restrict__ output, const Axis axis,
                const int tile) {
  constexpr int kLoads = kStretch / kThreads;
  __shared__ float stretch[kStretch + kStretch / 32];
  const Window& window = axis.window;
  const std::int64_t first = std::int64_t{blockIdx.x} * tile;
  const int count = min(std::int64_t{tile}, axis.outputs - first);
  const std::int64_t begin = first * window.stride - window.padding;
  const int lead = begin & (kSector - 1);
  const std::int64_t origin = begin - lead;
  const int reach = lead + (count - 1) * window.stride + (window.taps - 1) * window.dilation + 1;
  const int low = max(-origin, std::int64_t{0});
  const int high = min(axis.length - origin, std::int64_t{reach});

  float values[kLoads];
#pragma unroll
  for (int n = 0; n < kLoads; ++n) {
    const int i = n * kThreads + threadIdx.x;
    values[n] = i >= low && i < high ? (input + origin)[i] : Op::kPadding;
  }
  // An even stride would use only some of the banks, unless a word is skipped after every 32.
  const int skips = window.stride % 2 == 0 ? 1 : 0;
  const auto place = [skips](int i) { return i + (i >> 5) * skips; };
#pragma unroll
  for (int n = 0; n < kLoads; ++n) stretch[place(threadIdx.x) + n * place(kThreads)] = values[n];
  __syncthreads();

  const Op op(window.taps);
  const int apart = place(kThreads * window.stride);
  output += first;
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += kTogether * kThreads) {
    float totals[kTogether];
#pragma unroll
    for (float& total : totals) total = Op::kPadding;
    int position = lead + i * window.stride;
#pragma unroll 1
    for (int j = 0; j < window.taps; ++j, position += window.dilation) {
      const float* const tap = stretch + place(position);
#pragma unroll
      for (int n = 0; n < kTogether; ++n) {
        if (i + n * kThreads < count) totals[n] = Op::combine(totals[n], tap[n * apart]);
      }
    }
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      if (i + n * kThreads < count) output[i + n * kThreads] = op.finish(totals[n]);
    }
  }
}

/// For windows so short that L1 serves their overlap.
template <class Op, int kTaps>
__global__ void __launch_bounds__(kThreads)
    short_kernel(const float* __restrict__ input, float* __restrict__ output, const Axis axis) {
  constexpr int kTile = kTogether * kThreads;
  const Window& window = axis.window;
  const std::int64_t first = std::int64_t{blockIdx.x} * kTile;
  const std::int64_t begin = first * window.stride - window.padding;
  const int reach = (kTile - 1) * window.stride + (kTaps - 1) * window.dilation + 1;
  input += begin;
  output += first;
  const Op op(kTaps);
  const auto pool = [&](int count, auto at) {
    float totals[kTogether];
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      const int position = (n * kThreads + threadIdx.x) * window.stride;
      totals[n] = at(position);
#pragma unroll
      for (int j = 1; j < kTaps; ++j) {
        totals[n] = Op::combine(totals[n], at(position + j * window.dilation));
      }
    }
#pragma unroll
    for (int n = 0; n < kTogether; ++n) {
      if (n * kThreads + threadIdx.x < count)
        output[n * kThreads + threadIdx.x] = op.finish(totals[n]);
    }
  };
  if (begin >= 0 && begin + reach <= axis.length)
    return pool(kTile, [&](int i) { return input[i]; });
  const int low = max(-begin, std::int64_t{0});
  const int high = min(axis.length - begin, std::int64_t{reach});
  pool(min(axis.outputs - first, std::int64_t{kTile}),
       [&](int i) { return i >= low && i < high ? input[i] : Op::kPadding; });
}

/// The windows that a stretch holds, in whole sectors of the output.
int tile_for(const Window& window) {
  const int windows = (kStretch - (kSector - 1) - window.span()) / window.stride + 1;
  return windows / kSector * kSector;
}

}  // namespace

bool suits_line(const Geometry& geometry) {
  constexpr int kMostTaps = 40;    // From here, sliding is faster.
  constexpr int kMostStride = 32;  // Leaves a warp's worth of windows in a stretch.
  const Window& window = geometry.columns.window;
  return geometry.rank == 1 && window.span() <= kStretch / 2 && window.stride <= kMostStride &&
         window.taps <= kMostTaps &&
         geometry.columns.outputs / tile_for(window) < std::numeric_limits<int>::max();
}

template <class Op>
void pool_line(const Job& job) {
  const Axis& axis = job.geometry.columns;
  constexpr std::array kShort = {short_kernel<Op, 2>, short_kernel<Op, 3>, short_kernel<Op, 4>,
                                 short_kernel<Op, 5>, short_kernel<Op, 6>, short_kernel<Op, 7>,
                                 short_kernel<Op, 8>};
  const KernelQueue queue(job.name, job.stream);
  // At other strides, shared memory is faster.
  const unsigned index = axis.window.taps - 2;
  if (index < kShort.size() && axis.window.stride >= 2 && axis.window.stride <= 8) {
    return queue.launch(kShort[index],
                        {cuda::ceil_div(axis.outputs, kTogether * kThreads), kThreads}, job.input,
                        job.output, axis);
  }
  const int tile = tile_for(axis.window);
  queue.launch(line_kernel<Op>, {cuda::ceil_div(axis.outputs, tile), kThreads}, job.input,
               job.output, axis, tile);
}
template void pool_line<Average>(const Job&);
template void pool_line<Maximum>(const Job&);

}  // namespace warpsmith::detail::pool
