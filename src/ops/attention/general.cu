// Attention by mma.sync: for GPUs before Hopper, wide rows, few queries, and what the Hopper
// kernels have marked.
//
// A block takes 64 rows and a slab of their output's columns. With few queries, the heads that
// share their keys are folded into one tile, and the keys are split among blocks.
#include <algorithm>
#include <cuda/cmath>
#include <numbers>

#include "ops/attention/shared_keys.hpp"
#include "ops/attention/squares.cuh"
#include "ops/common/instantiate.hpp"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {
namespace {

struct Job {
  int batch, head;  ///< The first of the folded heads.
  int row, column, split;
  std::int64_t tile;  ///< Counted over all heads.
};

struct Jobs {
  Jobs(const Task& task, int slab_width, int multiprocessors)
      : tiles(task.query_tiles()),
        slab(slab_width),
        slabs(cuda::ceil_div(task.value_width, slab_width)) {
    if (task.marks == nullptr) fold = task.fold(kSide);
    across = task.heads / fold;
    count = std::int64_t{task.batch} * across * tiles * slabs;
    if (task.marks != nullptr) return;
    constexpr int kResident = 3, kLeastKeys = 4 * kSide;
    const int keys = task.most_seen();
    const auto filling = static_cast<int>(kResident * multiprocessors / count);
    splits = std::clamp(std::min(filling, keys / kLeastKeys), 1, kMostSplits);
    count *= splits;
  }

  /// Late queries go first, as under the causal mask they take longest.
  __device__ Job operator[](std::int64_t index) const {
    const int each = slabs * splits;
    const auto order = static_cast<unsigned>(index / each);
    const auto part = static_cast<int>(index - std::int64_t{order} * each);
    const int flat = order / tiles, tile = tiles - 1 - order % tiles;
    return {flat / across,        flat % across * fold, tile * kSide,
            part / splits * slab, part % splits,        std::int64_t{flat} * tiles + tile};
  }

  int tiles, slab, slabs, fold = 1, across, splits = 1;
  std::int64_t count;
  Parts parts{};
};

template <class T, int kSquares>
__device__ void attend(const Call<T>& call, const Jobs& jobs, const Job& job, Square<T>* ring) {
  // A block with few rows has one busy warp, so blocks differ in which that is.
  const int warp = (threadIdx.x / 32 + (blockIdx.x * 0x9e3779b1U >> 30)) % 4;
  const int rows = jobs.fold * call.queries, first_row = job.row + 16 * warp;
  const bool active = first_row < rows;
  const auto row_of = [&](int half) { return first_row + threadIdx.x % 32 / 4 + 8 * half; };
  const auto place_of = [&](int half) {  // The head and the query.
    const int row = min(static_cast<int>(row_of(half)), rows - 1);
    return int2{job.head + row / call.queries, row % call.queries};
  };
  const Span span = span_of(call, job.batch, job.head, job.row, kSide);
  const int2 upper = place_of(0), lower = place_of(1);
  const Line lines[] = {line_of(call, span, job.batch, upper.x, upper.y),
                        line_of(call, span, job.batch, lower.x, lower.y)};
  const T* const queries[] = {call.q.at(job.batch, upper.x, upper.y),
                              call.q.at(job.batch, lower.x, lower.y)};

  const int origin = span.first & ~7;
  const int share = (squares_in(span.last - origin) + jobs.splits - 1) / jobs.splits * kSide;
  const int start = origin + job.split * share, end = min(span.last, start + share);
  const int key_head = job.head / call.group, key_squares = squares_in(call.width);
  const int columns = min(call.value_width - job.column, kSquares * kSide);
  const Source<T> keys{call.k.at(job.batch, key_head), call.k.strides.row, call.width};
  const Source<T> values{call.v.at(job.batch, key_head) + job.column, call.v.strides.row, columns};
  SquareStream stream(ring, span, start, end, key_squares + squares_in(columns), [=](int slot) {
    return slot < key_squares ? keys.from_square(slot) : values.from_square(slot - key_squares);
  });

  RowSums<T> sums[kSquares];
  Softmax softmax;
#pragma unroll 1
  for (int key = start; key < end; key += kSide) {
    float scores[kOwn], decay[2] = {};
    take_dots(scores, queries, call.width, stream, active);
    bool hides = false;
    if (active) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i) scores[i] *= call.log2_scale;
      hides = hide<T>(scores, call.mask, span, lines, key, std::numbers::log2e_v<float>);
      softmax.weigh<false>(scores, 1, decay);
    }
    const auto sees = [&](int half, int j) {
      return hide_one<T>(0, call.mask, lines[half], key + j, 1) != -INFINITY;
    };
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      if (i * kSide >= columns) break;
      const Square<T>& square = stream.next();
      if (active) sums[i].add(scores, decay, square, columns - i * kSide, hides, sees);
    }
  }

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float2 statistics = softmax.statistics(half);
    if (row_of(half) >= rows) continue;
    const auto [head, query] = place_of(half);
    const std::int64_t index = call.row_index(job.batch, head, query) * jobs.splits + job.split;
    float2* const kept = jobs.splits > 1 ? jobs.parts.statistics : call.statistics;
    if (kept != nullptr && job.column == 0 && threadIdx.x % 4 == 0) kept[index] = statistics;
#pragma unroll
    for (int i = 0; i < kSquares; ++i) {
      const int first = job.column + i * kSide, left = columns - i * kSide;
      if (jobs.splits == 1) {
        T* const target = call.output.at(job.batch, head, query) + first;
        sums[i].store(half, target, left, normalizer_of(statistics.y));
        continue;
      }
#pragma unroll
      for (int j = 0; j < kOwn; ++j) {
        const int column = RowSums<T>::column(j);
        if (half_of(j) == half && column < left)
          jobs.parts.sums[index * call.value_width + first + column] = sums[i].values[j];
      }
    }
  }
}

template <class T, int kSquares>
__global__ __launch_bounds__(kSquareThreads, sizeof(T) * kSquares > 4 ? 2 : 3) void general_kernel(
    const __grid_constant__ Call<T> call, const __grid_constant__ Jobs jobs) {
  extern __shared__ uint4 shared_pieces[];
  __shared__ bool wanted[kSquareThreads];
  pdl_wait_then_trigger();
  // Each thread looks at one of the block's next jobs, so that finding no mark takes one load.
  const std::int64_t stride = gridDim.x;
  for (std::int64_t first = blockIdx.x; first < jobs.count; first += kSquareThreads * stride) {
    const std::int64_t mine = first + threadIdx.x * stride;
    const bool want =
        mine < jobs.count && (call.marks == nullptr || call.is_marked(jobs[mine].tile));
    if (__syncthreads_or(want) == 0) continue;
    wanted[threadIdx.x] = want;
    __syncthreads();
    for (int i = 0; i < kSquareThreads && first + i * stride < jobs.count; ++i) {
      if (!wanted[i]) continue;
      attend<T, kSquares>(call, jobs, jobs[first + i * stride],
                          reinterpret_cast<Square<T>*>(shared_pieces));
    }
  }
}

template <int kSquares, class T>
void run_with(const Call<T>& call, int multiprocessors, cudaStream_t stream) {
  Jobs jobs(call, kSquares * kSide, multiprocessors);
  const SharedKeys shared(call, jobs.splits, stream);
  jobs.parts = shared.parts();
  const std::int64_t most = call.marks != nullptr ? 2 * multiprocessors : 1 << 30;
  KernelQueue(kName, stream)
      .launch_dependent(general_kernel<T, kSquares>,
                        {std::min(jobs.count, most), kSquareThreads, kRingBytes<T>}, call, jobs);
  shared.join(call);
}

}  // namespace

template <class T>
void run_general(const Call<T>& call, int multiprocessors, cudaStream_t stream) {
  if constexpr (sizeof(T) == 2) {
    if (call.value_width > 2 * kSide) return run_with<4>(call, multiprocessors, stream);
  }
  run_with<2>(call, multiprocessors, stream);
}
WARPSMITH_INSTANTIATE(run_general);

}  // namespace warpsmith::detail::attention
