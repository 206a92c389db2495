// Pools of matrices and volumes, one axis after another. A block marches through the planes of a
// volume, or the rows of a matrix. Each thread stays on four columns and pools along the march in
// registers, so it loads each element once. Only what that leaves, one plane in `stride`, goes
// through shared memory to be pooled along the rows and then the columns.
#include <algorithm>
#include <utility>

#include "ops/pool/kernels.cuh"
#include "warpsmith/detail/arguments.hpp"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::pool {
namespace {

template <int kFresh>
constexpr int kMarchBatch = march_batch(kFresh);

template <class Op>
__device__ float4 combine_quads(float4 a, float4 b) {
  return {Op::combine(a.x, b.x), Op::combine(a.y, b.y), Op::combine(a.z, b.z),
          Op::combine(a.w, b.w)};
}

/// Pools a stream of planes that arrive kFresh at a time. A window is kCarried whole arrivals and
/// the first kHead planes of the next, so nothing is ever subtracted or loaded twice.
template <class Op, int kTaps, int kFresh>
class SlidingWindow {
 public:
  static constexpr int kCarried = (kTaps - 1) / kFresh;
  static constexpr int kHead = kTaps - kCarried * kFresh;

  /// The total of the window that ends in `fresh`, from call kCarried + 1 on.
  __device__ float4 take(const float4 (&fresh)[kFresh]) {
    float4 arrival = fresh[0];
#pragma unroll
    for (int j = 1; j < kHead; ++j) arrival = combine_quads<Op>(arrival, fresh[j]);
    if constexpr (kCarried == 0) {
      return arrival;
    } else {
      const float4 total = combine_quads<Op>(m_last[kCarried - 1], arrival);
#pragma unroll
      for (int j = kHead; j < kFresh; ++j) arrival = combine_quads<Op>(arrival, fresh[j]);
#pragma unroll
      for (int j = kCarried - 1; j > 0; --j) m_last[j] = combine_quads<Op>(m_last[j - 1], arrival);
      m_last[0] = arrival;
      return total;
    }
  }

 private:
  float4 m_last[kCarried == 0 ? 1 : kCarried] = {};  ///< Entry j totals the last j + 1 arrivals.
};

/// The outputs that a block has on one axis.
struct Share {
  __device__ Share(const TiledAxis& axis, int block)
      : first(block * axis.tile), count(min(axis.tile, axis.outputs - first)) {}

  /// The first position under a tap, which may be padding.
  __device__ int begin(const Window& window) const {
    return first * window.stride - window.padding;
  }
  /// One past the last position that is under a tap and inside the array.
  __device__ int end(const Window& window, const TiledAxis& axis) const {
    const int last = (count - 1) * window.stride + (window.taps - 1) * window.dilation;
    return max(min(begin(window) + last + 1, axis.length), 0);
  }

  int first;
  int count;
};

__device__ bool is_below(int position, int end) {
  return static_cast<unsigned>(position) < static_cast<unsigned>(end);
}

template <class Op, int kTaps, int kFresh>
__global__ void __launch_bounds__(kMostMarchThreads, 2)
    march_kernel(const float* __restrict__ input, float* __restrict__ output, const MarchPlan plan,
                 const float taps, const bool aligned) {
  constexpr int kBatch = kMarchBatch<kFresh>;
  extern __shared__ float4 buffers[];
  const Window& window = plan.window;
  const Share columns(plan.columns, blockIdx.x);
  const Share rows(plan.rows, blockIdx.y);
  const Share planes(plan.planes, blockIdx.z);
  const int lead = columns.begin(window) & 3;
  const int column = columns.begin(window) - lead + 4 * threadIdx.x;
  const int row = plan.pools_rows ? rows.begin(window) + threadIdx.y * plan.row_gap : 0;
  const bool inside = is_below(column, columns.end(window, plan.columns)) &&
                      (!plan.pools_rows || is_below(row, rows.end(window, plan.rows)));
  const int plane_end = inside ? planes.end(window, plan.planes) : 0;
  const int columns_left = plan.columns.length - column;

  const std::int64_t plane_size = std::int64_t{plan.rows.length} * plan.columns.length;
  int plane = planes.begin(window);
  input += plane * plane_size + std::int64_t{row} * plan.columns.length + column;
  float4 fresh[kBatch][kFresh];
  const auto for_each_fresh = [&](auto load) {
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
#pragma unroll
      for (int j = 0; j < kFresh; ++j) {
        const int offset = b * window.stride + j * window.dilation;
        fresh[b][j] = {Op::kPadding, Op::kPadding, Op::kPadding, Op::kPadding};
        load(fresh[b][j], input + offset * plane_size, is_below(plane + offset, plane_end));
      }
    }
  };
  const auto load_batch = [&] {
    if (aligned) {
      for_each_fresh([](float4& quad, const float* source, bool exists) {
        if (exists) quad = *reinterpret_cast<const float4*>(source);
      });
    } else {
      for_each_fresh([&](float4& quad, const float* source, bool exists) {
        const int valid = exists ? columns_left : 0;
        if (valid > 0) quad.x = source[0];
        if (valid > 1) quad.y = source[1];
        if (valid > 2) quad.z = source[2];
        if (valid > 3) quad.w = source[3];
      });
    }
    plane += kBatch * window.stride;
    input += kBatch * window.stride * plane_size;
  };

  SlidingWindow<Op, kTaps, kFresh> sliding;
  const std::int64_t output_plane = std::int64_t{plan.rows.outputs} * plan.columns.outputs;
  output += (planes.first - sliding.kCarried) * output_plane +
            std::int64_t{rows.first + threadIdx.y} * plan.columns.outputs + columns.first;
  const Op op(taps);
  const int threads = blockDim.x * blockDim.y;
  const int row_start = threadIdx.y * blockDim.x;
  const bool has_outputs = threadIdx.y < rows.count;

  // The two halves of `buffers` take turns, so one barrier after each write is enough.
  int turn = 0;
  const auto publish = [&](const float4(&totals)[kBatch], bool writes) {
    float4* const buffer = buffers + turn;
    turn ^= kBatch * threads;
#pragma unroll
    for (int b = 0; b < kBatch; ++b) {
      if (writes) buffer[b * threads + row_start + threadIdx.x] = totals[b];
    }
    __syncthreads();
    return buffer;
  };

  load_batch();
#pragma unroll 1
  for (int step = -sliding.kCarried; step < planes.count;
       step += kBatch, output += kBatch * output_plane) {
    float4 totals[kBatch];
#pragma unroll
    for (int b = 0; b < kBatch; ++b) totals[b] = sliding.take(fresh[b]);
    if (step + kBatch < planes.count) load_batch();  // In flight during the rest of the step.
    if (step + kBatch <= 0) continue;

    if (plan.pools_rows) {
      const float4* const top = publish(totals, true) + row_start * plan.row_stride + threadIdx.x;
      if (has_outputs) {
#pragma unroll
        for (int b = 0; b < kBatch; ++b) {
          totals[b] = top[b * threads];
#pragma unroll
          for (int j = 1; j < kTaps; ++j) {
            totals[b] =
                combine_quads<Op>(totals[b], top[b * threads + j * plan.row_dilation * blockDim.x]);
          }
        }
      }
    }
    const float* const line =
        reinterpret_cast<const float*>(publish(totals, has_outputs) + row_start) + lead;
    if (!has_outputs) continue;
#pragma unroll 1
    for (int i = threadIdx.x; i < columns.count; i += blockDim.x) {
#pragma unroll
      for (int b = 0; b < kBatch; ++b) {
        const float* const left = line + 4 * b * threads + i * window.stride;
        float total = left[0];
#pragma unroll
        for (int j = 1; j < kTaps; ++j) total = Op::combine(total, left[j * window.dilation]);
        if (is_below(step + b, planes.count)) output[b * output_plane + i] = op.finish(total);
      }
    }
  }
}

using Kernel = void (*)(const float*, float*, MarchPlan, float, bool);

/// The table has a row for each number of taps. Entry n of a row is for windows that slide by n
/// taps, and entry 0 for those that are read afresh.
template <class Op, int... kIndex>
Kernel kernel_for(int taps, int fresh, std::integer_sequence<int, kIndex...> /*entries*/) {
  constexpr int kRow = kMostSlide + 1;
  const Kernel table[] = {
      march_kernel < Op, kIndex / kRow + 1,
      kIndex % kRow == 0 ? kIndex / kRow + 1 : std::min(kIndex % kRow, kIndex / kRow + 1) > ...};
  return table[(taps - 1) * kRow + (fresh == taps ? 0 : fresh)];
}

}  // namespace

template <class Op>
void pool_march(const Job& job, MarchPlan plan) {
  const Kernel kernel =
      kernel_for<Op>(plan.window.taps, plan.fresh,
                     std::make_integer_sequence<int, kMostMarchTaps*(kMostSlide + 1)>{});
  const int threads = plan.block_quads * plan.block_rows;
  const std::size_t shared_bytes = 2 * sizeof(float4) * march_batch(plan.fresh) * threads;
  const KernelQueue queue(job.name, job.stream);
  choose_march_length(
      plan, queue.resident_blocks(kernel, threads, shared_bytes) * queue.multiprocessors());
  const Grid grid{{plan.columns.tiles(), plan.rows.tiles(), plan.planes.tiles()},
                  dim3(plan.block_quads, plan.block_rows),
                  shared_bytes};
  const bool aligned = is_aligned(job.input, sizeof(float4)) && plan.columns.length % 4 == 0;
  queue.launch(kernel, grid, job.input, job.output, plan, job.taps, aligned);
}
template void pool_march<Average>(const Job&, MarchPlan);
template void pool_march<Maximum>(const Job&, MarchPlan);

}  // namespace warpsmith::detail::pool
