// The gradients of FP32 attention. The weights are worked out again from the statistics.
//
// A block owns 64 queries and sums q's gradient over the keys, or owns 64 keys and sums k's and v's
// over the queries of all their heads. No sum is shared, so every run gives the same bits.
#include <numbers>
#include <utility>

#include "ops/attention/squares.cuh"
#include "ops/attention/staging.hpp"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {
namespace {

/// What a score's gradient needs to know of its query.
struct alignas(16) Query {
  float base, normalizer;
  float dot;  ///< Of its output and that one's gradient.
};

/// A block takes kSide queries, and eight lanes share each.
__global__ __launch_bounds__(8 * kSide) void describe_queries(
    const __grid_constant__ Call<float> call, const Rows<const float> gradient, Query* queries) {
  const int flat = blockIdx.x / call.query_tiles(), batch = flat / call.heads,
            head = flat % call.heads;
  const int query = blockIdx.x % call.query_tiles() * kSide + threadIdx.x / 8;
  float dot = 0;
  for (int i = threadIdx.x % 8; query < call.queries && 4 * i < call.value_width; i += 8) {
    const float4 x = reinterpret_cast<const float4*>(call.output.at(batch, head, query))[i];
    const float4 y = reinterpret_cast<const float4*>(gradient.at(batch, head, query))[i];
    dot += fmaf(x.x, y.x, x.y * y.y) + fmaf(x.z, y.z, x.w * y.w);
  }
  for (int bit = 1; bit < 8; bit *= 2) dot += __shfl_xor_sync(kWholeWarp, dot, bit);
  if (query >= call.queries || threadIdx.x % 8 != 0) return;
  const std::int64_t index = call.row_index(batch, head, query);
  queries[index] = {base_of(call.statistics[index].x), normalizer_of(call.statistics[index].y),
                    dot};
}

/// A block that sums kScored squares of the gradient of q or, with kByKey, of k, and kValued of v.
template <bool kByKey, int kScored, int kValued>
struct Pass {
  static constexpr int kSlab = std::max(kScored, kValued) * kSide;

  __host__ __device__ static int rows(const Task& task) {
    return kByKey ? task.keys : task.queries;
  }
  __host__ __device__ static int heads(const Task& task) {
    return kByKey ? task.heads / task.group : task.heads;
  }
  __host__ __device__ static int slabs(const Task& task) {
    return ((kScored > 0 ? task.width : task.value_width) + kSlab - 1) / kSlab;
  }

  /// Adds what one head of queries gives.
  __device__ void add_head(const Call<float>& call, const Gradients& gradients,
                           const Query* queries, int head, Square<float>* ring) {
    const int key_head = head / call.group;
    const bool active = first_row + threadIdx.x / 32 * 16 < rows(call);
    const int own[] = {min(row(0), rows(call) - 1), min(row(1), rows(call) - 1)};
    const Span span = span_of<kByKey>(call, batch, head, first_row, kSide);
    const Line lines[] = {line_of<kByKey>(call, span, batch, head, own[0]),
                          line_of<kByKey>(call, span, batch, head, own[1])};
    const auto source = [&](const Rows<const float>& array, int which, int width) {
      return Source<float>{array.at(batch, which), array.strides.row, width};
    };
    const Source<float> q = source(call.q, head, call.width),
                        k = source(call.k, key_head, call.width),
                        v = source(call.v, key_head, call.value_width),
                        gradient = source(gradients.output, head, call.value_width);
    const Source<float> scored = kByKey ? q : k, valued = kByKey ? gradient : v;
    const auto own_row = [&](const Source<float>& array, int half) {
      return array.data + own[half] * array.pitch;
    };
    const float* const scoring[] = {own_row(kByKey ? k : q, 0), own_row(kByKey ? k : q, 1)};
    const float* const valuing[] = {own_row(kByKey ? v : gradient, 0),
                                    own_row(kByKey ? v : gradient, 1)};
    queries += call.row_index(batch, head, 0);

    // A step reads whole rows for the scores and for their gradients, and then the slabs of each.
    const int first_end = squares_in(call.width);
    const int second_end = first_end + (kScored > 0 ? squares_in(call.value_width) : 0);
    const int third_end =
        second_end + (kScored > 0 ? min(kScored, squares_in(call.width - column)) : 0);
    const int slots =
        third_end + (kValued > 0 ? min(kValued, squares_in(call.value_width - column)) : 0);
    const int start = span.first & ~7, slab = column / kSide;
    SquareStream stream(ring, span, start, span.last, slots, [=](int slot) {
      if (slot < first_end) return scored.from_square(slot);
      if (slot < second_end) return valued.from_square(slot - first_end);
      if (slot < third_end) return scored.from_square(slab + slot - second_end);
      return valued.from_square(slab + slot - third_end);
    });

#pragma unroll 1
    for (int other = start; other < span.last; other += kSide) {
      float weights[kOwn], slopes[kOwn] = {};
      take_dots(weights, scoring, call.width, stream, active);
      if constexpr (kScored > 0) take_dots(slopes, valuing, call.value_width, stream, active);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) weights[i] *= call.log2_scale;
      const bool hides =
          hide<float>(weights, call.mask, span, lines, other, std::numbers::log2e_v<float>);
      const int near = other + 2 * (threadIdx.x % 4);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const Query query =
            queries[kByKey ? min(near + column_of(i), call.queries - 1) : own[half_of(i)]];
        // The forward pass rounded its scores otherwise, so one may lie just over the base.
        const float exponent = weights[i] - query.base;
        const float weight = power_of_two(exponent > 0 ? 0 : exponent) * query.normalizer;
        const bool hidden = weights[i] == -INFINITY;
        weights[i] = hidden ? 0 : weight;
        slopes[i] = hidden ? 0 : weight * (slopes[i] - query.dot);
      }
      if (!kByKey && gradients.scores != nullptr && column == 0) {
#pragma unroll
        for (int i = 0; i < kOwn; ++i) {
          const int query = row(half_of(i)), key = near + column_of(i);
          if (query < call.queries && key < call.keys)
            gradients.scores[call.row_index(batch, head, query) * call.keys + key] = slopes[i];
        }
      }

      const auto sees = [&](int half, int j) {
        return hide_one<float>(0, call.mask, lines[half], other + j, 1) != -INFINITY;
      };
#pragma unroll
      for (int i = 0; i < kScored + kValued; ++i) {
        const int left = columns_of(call, i);
        if (left <= 0) continue;
        const Square<float>& square = stream.next();
        if (active) sums[i].add(i < kScored ? slopes : weights, {1, 1}, square, left, hides, sees);
      }
    }
  }

  __device__ void store(const Task& task, const Gradients& gradients, int head) const {
#pragma unroll
    for (int i = 0; i < kScored + kValued; ++i) {
      const Rows<float>& target = i >= kScored ? gradients.v : kByKey ? gradients.k : gradients.q;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (row(half) >= rows(task)) continue;
        sums[i].store(half, target.at(batch, head, row(half)) + column_of_square(i),
                      columns_of(task, i), i < kScored ? task.scale : 1);
      }
    }
  }

  __device__ int row(int half) const {
    return first_row + threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * half;
  }
  __device__ int column_of_square(int i) const {
    return column + (i < kScored ? i : i - kScored) * kSide;
  }
  __device__ int columns_of(const Task& task, int i) const {
    return (i < kScored ? task.width : task.value_width) - column_of_square(i);
  }

  int batch, first_row, column;
  RowSums<float> sums[kScored + kValued];
};

template <bool kByKey, int kScored, int kValued>
__global__ __launch_bounds__(kSquareThreads,
                             2) void backward_kernel(const __grid_constant__ Call<float> call,
                                                     const __grid_constant__ Gradients gradients,
                                                     const Query* queries) {
  extern __shared__ uint4 shared_pieces[];
  using This = Pass<kByKey, kScored, kValued>;
  const int tiles = squares_in(This::rows(call)), order = blockIdx.x / This::slabs(call);
  const int flat = order / tiles, head = flat % This::heads(call);
  // Under the causal mask, early keys and late queries take longest.
  const int tile = kByKey ? order % tiles : tiles - 1 - order % tiles;
  This pass{flat / This::heads(call), tile * kSide,
            static_cast<int>(blockIdx.x % This::slabs(call)) * This::kSlab};
  const int heads = kByKey ? call.group : 1;
#pragma unroll 1
  for (int i = 0; i < heads; ++i) {
    pass.add_head(call, gradients, queries, head * heads + i,
                  reinterpret_cast<Square<float>*>(shared_pieces));
  }
  pass.store(call, gradients, head);
}

template <bool kByKey, int kScored, int kValued>
void run_pass(const KernelQueue& queue, const Call<float>& call, const Gradients& gradients,
              const Query* queries) {
  using This = Pass<kByKey, kScored, kValued>;
  const std::int64_t blocks = std::int64_t{call.batch} * This::heads(call) *
                              squares_in(This::rows(call)) * This::slabs(call);
  queue.launch(backward_kernel<kByKey, kScored, kValued>,
               {blocks, kSquareThreads, kRingBytes<float>}, call, gradients, queries);
}

}  // namespace

void run_backward(const Call<float>& given, const Gradients& gradients, cudaStream_t stream) {
  Call<float> call = given;
  const KernelQueue queue(kName, stream);
  const std::int64_t rows = call.row_index(call.batch, 0, 0);
  const Scratch scratch = queue.scratch(rows * sizeof(Query));
  auto* const queries = static_cast<Query*>(scratch.data());
  queue.launch(describe_queries,
               {std::int64_t{call.batch} * call.heads * call.query_tiles(), 8 * kSide}, call,
               gradients.output, queries);
  if (gradients.scores != nullptr) {  // Hidden tiles are skipped.
    check_cuda(kName,
               cudaMemsetAsync(gradients.scores, 0, rows * call.keys * sizeof(float), stream));
  }
  const Survey<float> by_query(call, call.queries, call.keys, stream);
  run_pass<false, 2, 0>(queue, call, gradients, queries);

  std::swap(call.mask.strides.row, call.mask.strides.column);
  const Survey<float> by_key(call, call.keys, call.queries, stream);
  if (std::max(call.width, call.value_width) <= kSide)
    return run_pass<true, 1, 1>(queue, call, gradients, queries);
  run_pass<true, 2, 0>(queue, call, gradients, queries);
  run_pass<true, 0, 2>(queue, call, gradients, queries);
}

}  // namespace warpsmith::detail::attention
