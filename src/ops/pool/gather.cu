// Pools with any window and of any shape. Each output gathers its own taps from global memory, so
// large windows are pooled one axis at a time, and by sliding.cuh where they overlap much.
#include <algorithm>
#include <cuda/cmath>
#include <cuda/std/utility>

#include "ops/common/sliding.cuh"
#include "ops/pool/kernels.cuh"
#include "warpsmith/detail/pack.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::pool {
namespace {

constexpr int kThreads = 256;
constexpr int kMostTapsInOnePass = 64;
/// From so many taps along a row, a warp shares each window.
constexpr int kLeastSharedTaps = 64;

/// The taps of one window that lie inside an axis, whose positions are `pitch` elements apart.
struct Taps {
  __device__ Taps(const Axis& axis, std::int64_t output, std::int64_t pitch)
      : step(axis.window.dilation * pitch), count(axis.window.taps) {
    // Neither end of a window lies further out than the padding, which fits 32 bits.
    const auto taps_within = [&](unsigned distance) -> int {
      return (distance - 1) / axis.window.dilation + 1;
    };
    const std::int64_t begin = output * axis.window.stride - axis.window.padding;
    const std::int64_t end = begin + std::int64_t{count - 1} * axis.window.dilation + 1;
    const int skipped = begin < 0 ? taps_within(-begin) : 0;
    count -= skipped + (end > axis.length ? taps_within(end - axis.length) : 0);
    first = begin * pitch + skipped * step;
  }

  std::int64_t first;
  std::int64_t step;
  int count;
};

template <class Op, int kLanes>
__global__ void __launch_bounds__(kThreads)
    gather_kernel(const float* __restrict__ input, float* __restrict__ output,
                  const Geometry geometry, const IndexDivisor by_rows,
                  const IndexDivisor by_columns, const float taps) {
  constexpr int kPerBlock = kThreads / kLanes;
  const Op op(taps);
  const int lane = threadIdx.x % kLanes;
  const std::int64_t count =
      geometry.planes.outputs * geometry.rows.outputs * geometry.columns.outputs;
  for (std::int64_t i = std::int64_t{blockIdx.x} * kPerBlock + threadIdx.x / kLanes; i < count;
       i += std::int64_t{gridDim.x} * kPerBlock) {
    const std::int64_t line = by_columns.quotient(i);
    const std::int64_t sheet = by_rows.quotient(line);
    const std::int64_t width = geometry.columns.length;
    Taps outer(geometry.planes, sheet, geometry.rows.length * width);
    Taps middle(geometry.rows, line - sheet * geometry.rows.outputs, width);
    Taps inner(geometry.columns, i - line * geometry.columns.outputs, 1);
    const float* const corner = input + outer.first + middle.first + inner.first;
    // A pass along one axis has its taps in the innermost loop, whose loads overlap.
    if (geometry.columns.window.taps == 1) cuda::std::swap(inner, middle);
    if (geometry.columns.window.taps == 1 && geometry.rows.window.taps == 1) {
      cuda::std::swap(inner, outer);
    }
    float total = Op::kPadding;
#pragma unroll 1
    for (int a = 0; a < outer.count; ++a) {
#pragma unroll 1
      for (int b = 0; b < middle.count; ++b) {
        const float* const source = corner + a * outer.step + b * middle.step;
#pragma unroll 4
        for (unsigned c = lane; c < inner.count; c += kLanes) {
          total = Op::combine(total, source[c * inner.step]);
        }
      }
    }
#pragma unroll
    for (int distance = kLanes / 2; distance > 0; distance /= 2) {
      total = Op::combine(total, __shfl_xor_sync(~0U, total, distance));
    }
    if (lane == 0) output[i] = op.finish(total);
  }
}

std::int64_t outputs_of(const Geometry& geometry) {
  return geometry.planes.outputs * geometry.rows.outputs * geometry.columns.outputs;
}

template <class Op>
void gather(const Job& job) {
  constexpr std::int64_t kMostBlocks = 1 << 20;
  const Geometry& geometry = job.geometry;
  const bool shared = geometry.columns.window.taps >= kLeastSharedTaps;
  const std::int64_t blocks =
      cuda::ceil_div(outputs_of(geometry), shared ? kThreads / 32 : kThreads);
  KernelQueue(job.name, job.stream)
      .launch(shared ? gather_kernel<Op, 32> : gather_kernel<Op, 1>,
              {std::min(blocks, kMostBlocks), kThreads}, job.input, job.output, geometry,
              IndexDivisor(geometry.rows.outputs), IndexDivisor(geometry.columns.outputs),
              job.taps);
}

/// Sliding reads the whole axis a few times. Gathering reads every tap, and gives a window to one
/// warp at most.
bool suits_sliding(const Axis& axis) {
  constexpr int kMostOverlap = 4;
  constexpr int kMostGatheredTaps = 4096;
  const Window& window = axis.window;
  return window.taps >= sliding::kRun &&
         (window.taps > kMostOverlap * std::int64_t{window.stride} ||
          (window.taps > kMostGatheredTaps && window.stride / 16 < window.taps));
}

template <class Op>
struct Finish {
  __device__ float operator()(float total, std::int64_t /*window*/) const {
    return Op(taps).finish(total);
  }

  float taps;
};

/// For a job that pools only `axis`, whose positions are `inner` elements apart.
template <class Op>
void pool_axis(const Job& job, const Axis& axis, std::int64_t inner) {
  if (!suits_sliding(axis)) return gather<Op>(job);
  const Window& window = axis.window;
  const std::int64_t outer = outputs_of(job.geometry) / (axis.outputs * inner);
  sliding::slide<Op>({job.name, job.stream}, job.input, job.output,
                     {outer, axis.length, inner, axis.outputs, -window.padding, window.taps,
                      window.stride, window.dilation},
                     Finish<Op>{job.taps});
}

Axis before_pooling(const Axis& axis) { return {axis.length, axis.length}; }
Axis after_pooling(const Axis& axis) { return {axis.outputs, axis.outputs}; }

}  // namespace

template <class Op>
void pool_gather(const Job& job) {
  const auto& [rank, planes, rows, columns] = job.geometry;
  if (rank == 1) return pool_axis<Op>(job, columns, 1);
  if (job.taps <= kMostTapsInOnePass) return gather<Op>(job);

  // The columns come last: their loads are the least coalesced, and by then the fewest.
  const Geometry first{rank, planes, before_pooling(rows), before_pooling(columns)};
  const Geometry second{rank, after_pooling(planes), rows, before_pooling(columns)};
  const Geometry last{rank, after_pooling(planes), after_pooling(rows), columns};
  const std::int64_t floats = outputs_of(first) + (rank == 3 ? outputs_of(second) : 0);
  const Scratch scratch(job.name, floats * sizeof(float), job.stream);
  auto* partial = static_cast<float*>(scratch.data());
  pool_axis<Op>({job.name, job.input, partial, first, 1, job.stream}, planes,
                rows.length * columns.length);
  if (rank == 3) {
    pool_axis<Op>({job.name, partial, partial + outputs_of(first), second, 1, job.stream}, rows,
                  columns.length);
    partial += outputs_of(first);
  }
  pool_axis<Op>({job.name, partial, job.output, last, job.taps, job.stream}, columns, 1);
}
template void pool_gather<Average>(const Job&);
template void pool_gather<Maximum>(const Job&);

}  // namespace warpsmith::detail::pool
