// Totals of windows along one axis, at a cost that does not depend on their length. A thread takes
// 8 neighbouring windows: they share their middle, and differ by a suffix of what lies before it
// and a prefix of what lies after. A long middle is itself a window, over the totals of blocks
// of 8. Nothing is subtracted, so a huge value, NaN or infinity touches only the windows that hold
// it.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cuda/cmath>

#include "warpsmith/detail/pack.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::sliding {

inline constexpr int kRun = 8;
/// Up to this many taps, a thread reads the whole middle.
inline constexpr int kMostDirectTaps = 32;
inline constexpr int kThreads = 256;

/// Windows along the middle axis of an array of outer x length x inner. Window i starts at
/// `first + i * stride`, and leaves out what lies beyond the axis.
struct Pass {
  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
  std::int64_t outputs;
  std::int64_t first;
  int taps;  ///< At least kRun.
  int stride = 1;
  int dilation = 1;
};

/// The last two axes as rows of `pitch` elements, so that taps are one row apart, and the rows as
/// blocks of kRun. A thread has one column of one block.
struct Blocks {
  Blocks(const Pass& pass, std::int64_t first, std::int64_t count)
      : pitch(pass.dilation * pass.inner),
        first(first),
        count(count),
        by_pitch(pitch),
        by_count(count) {}

  std::int64_t pitch;
  std::int64_t first;
  std::int64_t count;
  IndexDivisor by_pitch;
  IndexDivisor by_count;
};

struct Place {
  __device__ explicit Place(const Blocks& blocks)
      : index(std::int64_t{blockIdx.x} * kThreads + threadIdx.x) {
    const std::int64_t line = blocks.by_pitch.quotient(index);
    outer = blocks.by_count.quotient(line);
    column = index - line * blocks.pitch;
    row = (blocks.first + line - outer * blocks.count) * kRun;
  }

  std::int64_t index;
  std::int64_t outer;
  std::int64_t column;
  std::int64_t row;
};

/// A thread's column of the input.
template <class Op>
struct Column {
  /// The kRun elements from `row` on, of which only the first `count` are wanted.
  __device__ void read(float (&values)[kRun], std::int64_t row, int count = kRun) const {
    const std::int64_t at = row * pitch + column;
    const bool whole = at >= 0 && at + (kRun - 1) * pitch < size;
#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      const bool exists = whole || static_cast<std::uint64_t>(at + i * pitch) < size;
      values[i] = i < count && exists ? __ldg(data + at + i * pitch) : Op::kPadding;
    }
  }

  __device__ float total(std::int64_t row, int count = kRun) const {
    float values[kRun];
    read(values, row, count);
#pragma unroll
    for (int i = 1; i < kRun; ++i) values[0] = Op::combine(values[0], values[i]);
    return values[0];
  }

  const float* data;
  std::int64_t size;
  std::int64_t pitch;
  std::int64_t column;
};

template <class Op>
__global__ void __launch_bounds__(kThreads)
    block_totals_kernel(const float* input, float* totals, const Pass pass, const Blocks blocks) {
  const Place place(blocks);
  if (place.outer >= pass.outer) return;
  const std::int64_t size = pass.length * pass.inner;
  const Column<Op> column{input + place.outer * size, size, blocks.pitch, place.column};
  totals[place.index] = column.total(place.row);
}

/// Where each lane has kRun neighbouring outputs, this makes the warp's stores whole sectors.
__device__ inline void store_together(float* output, const float (&values)[kRun], unsigned wanted) {
  __shared__ float staged[kThreads][kRun + 1];
#pragma unroll
  for (int i = 0; i < kRun; ++i) staged[threadIdx.x][i] = values[i];
  __syncwarp();
  const int i = threadIdx.x % kRun;
#pragma unroll
  for (int turn = 0; turn < kRun; ++turn) {
    const int lane = turn * (32 / kRun) + threadIdx.x % 32 / kRun;
    const std::ptrdiff_t offset = __shfl_sync(~0U, reinterpret_cast<std::ptrdiff_t>(output), lane);
    if (__shfl_sync(~0U, wanted, lane) >> i & 1) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): a shuffle carries only numbers.
      reinterpret_cast<float*>(offset)[i] = staged[threadIdx.x / 32 * 32 + lane][i];
    }
  }
}

/// What a thread needs of the whole blocks in its middle: kRun totals at most, which follow its own
/// block's, or else one total of them all.
struct Middles {
  const float* totals = nullptr;
  std::int64_t blocks = 0;  ///< In a column of `totals`.
  const float* whole = nullptr;
};

template <class Op, class Finish>
__global__ void __launch_bounds__(kThreads)
    windows_kernel(const float* input, const Middles middles, float* output, const Pass pass,
                   const Blocks blocks, const IndexDivisor by_inner, const IndexDivisor by_stride,
                   const Finish finish) {
  const Place place(blocks);
  const std::int64_t phase = by_inner.quotient(place.column);
  const std::int64_t start = place.row * pass.dilation + phase - pass.first;
  std::int64_t windows[kRun];
  unsigned wanted = 0;
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    const std::int64_t at = start + std::int64_t{i} * pass.dilation;
    windows[i] = pass.stride == 1 ? at : by_stride.quotient(max(at, std::int64_t{0}));
    const bool exists = at >= 0 && windows[i] * pass.stride == at && windows[i] < pass.outputs;
    if (exists && place.outer < pass.outer) wanted |= 1U << i;
  }

  float totals[kRun] = {};
  if (wanted != 0) {
    const std::int64_t size = pass.length * pass.inner;
    const Column<Op> column{input + place.outer * size, size, blocks.pitch, place.column};
    float after[kRun];
    column.read(totals, place.row);
    column.read(after, place.row + pass.taps, kRun - 1);
    float middle = Op::kPadding;
    int left = pass.taps % kRun;
    if (middles.whole != nullptr) {
      middle = middles.whole[place.index];
    } else if (middles.totals != nullptr) {
      const std::int64_t count = middles.blocks * blocks.pitch;
      const Column<Op> coarse{middles.totals + place.outer * count, count, blocks.pitch,
                              place.column};
      middle = coarse.total(place.row / kRun + 1, pass.taps / kRun - 1);
    } else {
      left = pass.taps - kRun;
    }
#pragma unroll 1
    for (; left > 0; left -= kRun) {
      middle = Op::combine(middle, column.total(place.row + pass.taps - left, left));
    }
#pragma unroll
    for (int i = kRun - 1; i >= 0; --i) middle = totals[i] = Op::combine(totals[i], middle);
#pragma unroll
    for (int i = 1; i < kRun; ++i) {
      totals[i] = Op::combine(totals[i], after[i - 1]);
      after[i] = Op::combine(after[i], after[i - 1]);
    }
#pragma unroll
    for (int i = 0; i < kRun; ++i) totals[i] = finish(totals[i], windows[i]);
  }

  output += place.outer * pass.outputs * pass.inner + place.column - phase * pass.inner;
  if (blocks.pitch == 1 && pass.stride == 1) return store_together(output + start, totals, wanted);
#pragma unroll
  for (int i = 0; i < kRun; ++i) {
    if (wanted >> i & 1) output[windows[i] * pass.inner] = totals[i];
  }
}

struct Unfinished {
  __device__ float operator()(float total, std::int64_t /*window*/) const { return total; }
};

/// Writes `finish(total, i)` for window i. Op has `combine`, and `kPadding`, which that ignores.
template <class Op, class Finish>
// NOLINTNEXTLINE(misc-no-recursion): each level has an eighth of the taps.
void slide(const KernelQueue& queue, const float* input, float* output, const Pass& pass,
           const Finish& finish) {
  const std::int64_t span = std::int64_t{kRun} * pass.dilation;
  const auto block_of = [span](std::int64_t at) { return at / span - (at % span < 0 ? 1 : 0); };
  const std::int64_t first = block_of(pass.first);
  const Blocks runs(pass, first,
                    block_of(pass.first + (pass.outputs - 1) * pass.stride) - first + 1);
  const Blocks whole(pass, 0, cuda::ceil_div(pass.length, span));
  const auto threads = [&](const Blocks& blocks) {
    return pass.outer * blocks.count * blocks.pitch;
  };
  const auto grid = [&](const Blocks& blocks) {
    return Grid{cuda::ceil_div(threads(blocks), kThreads), kThreads};
  };

  const int middle_blocks = pass.taps / kRun - 1;
  const std::int64_t total_count = pass.taps > kMostDirectTaps ? threads(whole) : 0;
  const std::int64_t middle_count = middle_blocks > kRun ? threads(runs) : 0;
  const Scratch scratch = queue.scratch(sizeof(float) * (total_count + middle_count));
  auto* const totals = static_cast<float*>(scratch.data());
  Middles middles{totals, whole.count};
  if (total_count > 0)
    queue.launch(block_totals_kernel<Op>, grid(whole), input, totals, pass, whole);
  if (middle_count > 0) {
    middles.whole = totals + total_count;
    slide<Op>(queue, totals, totals + total_count,
              {pass.outer, whole.count, whole.pitch, runs.count, first + 1, middle_blocks},
              Unfinished{});
  }
  queue.launch(windows_kernel<Op, Finish>, grid(runs), input, middles, output, pass, runs,
               IndexDivisor(pass.inner), IndexDivisor(pass.stride), finish);
}

}  // namespace warpsmith::detail::sliding
