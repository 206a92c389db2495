// Attention in ordinary FP32 arithmetic, for any width, alignment and range of values.
//
// A block takes 64 queries and up to 256 columns of their output, and passes over the keys 64 at a
// time. A thread holds 4 x 4 of each 64 x 64 product, and the 16 threads of a row are half a warp.
#include <algorithm>

#include "ops/attention/call.hpp"
#include "ops/attention/softmax.cuh"
#include "ops/common/instantiate.hpp"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {
namespace {

constexpr int kSide = 64;
constexpr int kThreads = 256;
constexpr int kSlabs = 4;

/// The padding puts the same columns of eight neighbouring rows in different banks.
using Square = float[kSide][kSide + 4];
using Patch = float[4][4];

struct Shared {
  alignas(16) Square left;
  alignas(16) Square right;
};

__device__ int thread_row() { return static_cast<int>(threadIdx.x / 16 * 4); }
__device__ int thread_column() { return static_cast<int>(threadIdx.x % 16); }

/// Copies the corner of a matrix that has `rows` and `columns` left, and pads it with zeros.
template <class T>
__device__ void fetch(Square& to, const T* from, int rows, int columns, std::int64_t pitch) {
  const int column = threadIdx.x % kSide;
  const int first = threadIdx.x / kSide;
  from += first * pitch + column;
#pragma unroll
  for (int i = 0; i < kSide; i += kThreads / kSide, from += kThreads / kSide * pitch) {
    to[first + i][column] = first + i < rows && column < columns ? static_cast<float>(*from) : 0;
  }
}

__device__ void read_four(float (&to)[4], const float& from) {
  const float4 four = reinterpret_cast<const float4&>(from);
  to[0] = four.x, to[1] = four.y, to[2] = four.z, to[3] = four.w;
}

/// left * right, over the first `depth` columns of left. A thread's columns of the product are
/// neighbours, or 16 apart if `kTransposed`, which transposes right.
template <bool kTransposed>
__device__ void multiply(Patch& product, const Shared& shared, int depth) {
#pragma unroll 2
  for (int k = 0; k < depth; k += 4) {
    Patch a, b;
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      read_four(a[i], shared.left[thread_row() + i][k]);
      read_four(b[i], kTransposed ? shared.right[thread_column() + 16 * i][k]
                                  : shared.right[k + i][4 * thread_column()]);
    }
#pragma unroll
    for (int n = 0; n < 64; ++n) {
      const int step = n / 16, i = n / 4 % 4, j = n % 4;
      product[i][j] = fmaf(a[i][step], kTransposed ? b[j][step] : b[step][j], product[i][j]);
    }
  }
}

/// One query's running softmax.
struct Row {
  /// Turns scores into weights, and returns what earlier sums must be multiplied by.
  __device__ float weigh(float (&scores)[4], float scale) {
    float next = fmaxf(fmaxf(fmaxf(scores[0], scores[1]), fmaxf(scores[2], scores[3])), peak);
    for (int lane = 1; lane < 16; lane *= 2) {
      next = fmaxf(next, __shfl_xor_sync(kWholeWarp, next, lane));
    }
    const float base = next == -INFINITY ? 0 : next;
    const float decay = exp2f((peak - base) * scale);
    for (float& score : scores) score = exp2f((score - base) * scale);
    peak = next;
    total = fmaf(total, decay, (scores[0] + scores[1]) + (scores[2] + scores[3]));
    return decay;
  }

  __device__ float divisor() const {
    float sum = total;
    for (int lane = 1; lane < 16; lane *= 2) sum += __shfl_xor_sync(kWholeWarp, sum, lane);
    return sum == 0 ? 1 : sum;
  }

  float peak = -INFINITY;
  float total = 0;  ///< Of this thread's keys only.
};

/// Where a block works.
struct Job {
  std::int64_t row;  ///< Counted over all heads.
  std::int64_t head;
  int query;
  int column;
};

template <class T>
__device__ void attend(const Call<T>& call, const Job& job, float scale, Shared& shared) {
  const std::int64_t width = call.width;
  const int queries = call.queries - job.query;
  const int keys = call.causal ? min(call.keys, job.query + min(queries, kSide)) : call.keys;
  Row rows[4];
  Patch sums[kSlabs] = {};

  for (int key = 0; key < keys; key += kSide) {
    const std::int64_t first = (job.head * call.keys + key) * width;
    Patch scores = {};
    for (int column = 0; column < call.width; column += kSide) {
      const int columns = call.width - column;
      __syncthreads();
      fetch(shared.left, call.q + job.row * width + column, queries, columns, width);
      fetch(shared.right, call.k + first + column, keys - key, columns, width);
      __syncthreads();
      multiply<true>(scores, shared, min(columns, kSide));
    }

    __syncthreads();
    float decay[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int end = call.causal ? min(keys, job.query + thread_row() + i + 1) : keys;
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (key + thread_column() + 16 * j >= end) scores[i][j] = -INFINITY;
      }
      decay[i] = rows[i].weigh(scores[i], scale);
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        shared.left[thread_row() + i][thread_column() + 16 * j] = scores[i][j];
      }
    }

#pragma unroll
    for (int slab = 0; slab < kSlabs; ++slab) {
      const int column = job.column + slab * kSide;
      if (column >= call.width) break;
      if (slab > 0) __syncthreads();
      fetch(shared.right, call.v + first + column, keys - key, call.width - column, width);
      __syncthreads();
      // Summing each 64 keys apart keeps the error of a long sum low.
      Patch product = {};
      multiply<false>(product, shared, min(keys - key, kSide));
#pragma unroll
      for (int n = 0; n < 16; ++n) {
        float& sum = sums[slab][n / 4][n % 4];
        sum = fmaf(sum, decay[n / 4], product[n / 4][n % 4]);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float normalizer = 1 / rows[i].divisor();
    if (thread_row() + i >= queries) continue;
    T* const target = call.output + (job.row + thread_row() + i) * width;
#pragma unroll
    for (int n = 0; n < 4 * kSlabs; ++n) {
      const int column = job.column + n / 4 * kSide + 4 * thread_column() + n % 4;
      if (column < call.width) target[column] = static_cast<T>(sums[n / 4][i][n % 4] * normalizer);
    }
  }
}

struct Jobs {
  template <class T>
  explicit Jobs(const Call<T>& call)
      : queries(call.queries),
        down((call.queries + kSide - 1) / kSide),
        across((call.width + kSlabs * kSide - 1) / (kSlabs * kSide)),
        count(call.heads * down * across) {}

  /// Late queries go first, as under the causal mask they take longest.
  __device__ Job operator[](std::int64_t index) const {
    const std::int64_t tile = index / across;
    const std::int64_t head = tile / down;
    const int query = (down - 1 - static_cast<int>(tile - head * down)) * kSide;
    return {head * queries + query, head, query,
            static_cast<int>(index - tile * across) * kSlabs * kSide};
  }

  int queries;
  int down;
  int across;
  std::int64_t count;
};

template <class T>
__device__ bool is_marked(const Call<T>& call, const Job& job) {
  bool marked = false;
#pragma unroll
  for (int row = 0; row < kSide; row += kRowsPerMark) {
    const int inside = job.query + row < call.queries ? row : 0;
    marked |= isnan(static_cast<float>(call.output[(job.row + inside) * call.width]));
  }
  return marked;
}

template <class T>
__global__ __launch_bounds__(kThreads, 2) void plain_kernel(const Call<T> call, const Jobs jobs,
                                                            const Rows rows, const float scale) {
  __shared__ Shared shared;
  __shared__ bool wanted[kThreads];
  if (rows == Rows::marked) pdl_wait();
  // Each thread looks at one of the block's next jobs, so that finding no mark takes one load.
  const std::int64_t stride = gridDim.x;
  for (std::int64_t first = blockIdx.x; first < jobs.count; first += kThreads * stride) {
    const std::int64_t mine = first + threadIdx.x * stride;
    const bool want = mine < jobs.count && (rows == Rows::all || is_marked(call, jobs[mine]));
    if (__syncthreads_or(want) == 0) continue;
    wanted[threadIdx.x] = want;
    __syncthreads();
    for (int i = 0; i < kThreads && first + i * stride < jobs.count; ++i) {
      if (wanted[i]) attend(call, jobs[first + i * stride], scale, shared);
    }
  }
}

}  // namespace

template <class T>
void run_plain(const Call<T>& call, Rows rows, int multiprocessors, cudaStream_t stream) {
  static_assert(kSlabs * kSide >= kMaxTensorWidth, "one job must cover the whole of a marked row");
  const Jobs jobs(call);
  const bool marked = rows == Rows::marked;
  const KernelQueue queue(kName, stream);
  const Grid grid{std::min<std::int64_t>(jobs.count, marked ? 2 * multiprocessors : 1 << 30),
                  kThreads};
  if (marked)
    return queue.launch_dependent(plain_kernel<T>, grid, call, jobs, rows, call.log2_scale());
  queue.launch(plain_kernel<T>, grid, call, jobs, rows, call.log2_scale());
}
WARPSMITH_INSTANTIATE(run_plain);

}  // namespace warpsmith::detail::attention
