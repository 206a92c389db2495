// The gradients of FP32 attention by mma.sync: for GPUs before Hopper, wide rows, and what the
// Hopper kernel has marked. A block owns 64 rows and a slab of their gradients' columns.
#include <utility>

#include "ops/attention/backward.cuh"
#include "ops/attention/staging.hpp"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {
namespace {

/// A block takes kSide queries, and eight lanes share each.
__global__ __launch_bounds__(8 * kSide) void describe_queries(const __grid_constant__ Backward call,
                                                              Query* queries) {
  const int flat = blockIdx.x / call.query_tiles(), batch = flat / call.heads,
            head = flat % call.heads;
  const int query = blockIdx.x % call.query_tiles() * kSide + threadIdx.x / 8;
  float dot = 0;
  for (int i = threadIdx.x % 8; query < call.queries && 4 * i < call.value_width; i += 8) {
    const float4 x = reinterpret_cast<const float4*>(call.output.at(batch, head, query))[i];
    const float4 y =
        reinterpret_cast<const float4*>(call.gradients.output.at(batch, head, query))[i];
    dot += fmaf(x.x, y.x, x.y * y.y) + fmaf(x.z, y.z, x.w * y.w);
  }
  for (int bit = 1; bit < 8; bit *= 2) dot += __shfl_xor_sync(kWholeWarp, dot, bit);
  if (query >= call.queries || threadIdx.x % 8 != 0) return;
  const std::int64_t index = call.row_index(batch, head, query);
  queries[index] = {base_of(call.statistics[index].x), normalizer_of(call.statistics[index].y),
                    dot};
}

/// A block's two squares of sums: kScored of the gradient of q or k, and kValued of v's.
template <class P>
struct Slab {
  static constexpr int kScored = P::kScored ? 2 - P::kValued : 0, kValued = 2 - kScored;
  static constexpr int kColumns = std::max(kScored, kValued) * kSide;

  __host__ __device__ static int count(const Task& task) {
    return ((P::kScored ? task.width : task.value_width) + kColumns - 1) / kColumns;
  }

  /// Adds what one head of queries gives.
  __device__ void add_head(const Backward& call, int head, Square<float>* ring) {
    const bool active = first_row + threadIdx.x / 32 * 16 < P::rows(call);
    const Span span = span_of<P::kByKey>(call, batch, head, first_row, kSide);
    const ScoreRows<P> rows(call, span, batch, head, row(0));
    const Factors own = Factors::of(P::kByKey, call, batch, head),
                  others = Factors::of(!P::kByKey, call, batch, head);
    const auto own_row = [&](const Source<float>& array, int half) {
      return array.data + rows.own(half) * array.pitch;
    };
    const float* const scoring[] = {own_row(own.scoring, 0), own_row(own.scoring, 1)};
    const float* const valuing[] = {own_row(own.valuing, 0), own_row(own.valuing, 1)};

    // A step reads whole rows for the scores and for their gradients, and then the slabs of each.
    const int first_end = squares_in(call.width);
    const int second_end = first_end + (P::kScored ? squares_in(call.value_width) : 0);
    const int third_end =
        second_end + (P::kScored ? min(kScored, squares_in(call.width - column)) : 0);
    const int slots =
        third_end + (P::kValued ? min(kValued, squares_in(call.value_width - column)) : 0);
    const int start = span.first & ~7, slab = column / kSide;
    SquareStream stream(ring, span, start, span.last, slots, [=](int slot) {
      if (slot < first_end) return others.scoring.from_square(slot);
      if (slot < second_end) return others.valuing.from_square(slot - first_end);
      if (slot < third_end) return others.scoring.from_square(slab + slot - second_end);
      return others.valuing.from_square(slab + slot - third_end);
    });

#pragma unroll 1
    for (int other = start; other < span.last; other += kSide) {
      float weights[kOwn], slopes[kOwn] = {};
      take_dots(weights, scoring, call.width, stream, active);
      if constexpr (P::kScored) take_dots(slopes, valuing, call.value_width, stream, active);
      const bool hides = rows.to_scores(weights, other);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) {
        const Query query = rows.query(i, other);
        const float weight = query.weight(weights[i]);
        const bool hidden = weights[i] == -INFINITY;
        weights[i] = hidden ? 0 : weight;
        slopes[i] = hidden ? 0 : weight * (slopes[i] - query.dot);
      }
      if (!P::kByKey && column == 0) rows.keep(slopes, other);

      const auto sees = [&](int half, int j) { return rows.sees(half, other + j); };
#pragma unroll
      for (int i = 0; i < kScored + kValued; ++i) {
        const int left = columns_of(call, i);
        if (left <= 0) continue;
        const Square<float>& square = stream.next();
        if (active) sums[i].add(i < kScored ? slopes : weights, {1, 1}, square, left, hides, sees);
      }
    }
  }

  __device__ void store(const Backward& call, int head) const {
    const Gradients& gradients = call.gradients;
#pragma unroll
    for (int i = 0; i < kScored + kValued; ++i) {
      const Rows<float>& target = i >= kScored ? gradients.v
                                  : P::kByKey  ? gradients.k
                                               : gradients.q;
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        if (row(half) >= P::rows(call)) continue;
        sums[i].store(half, target.at(batch, head, row(half)) + column_of_square(i),
                      columns_of(call, i), i < kScored ? call.scale : 1);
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

template <class P>
__global__ __launch_bounds__(kSquareThreads,
                             2) void backward_kernel(const __grid_constant__ Backward call) {
  extern __shared__ uint4 shared_pieces[];
  const int tiles = squares_in(P::rows(call)), slabs = Slab<P>::count(call);
  const int order = blockIdx.x / slabs, flat = order / tiles, head = flat % P::heads(call);
  // Under the causal mask, early keys and late queries take longest.
  const int tile = P::kByKey ? order % tiles : tiles - 1 - order % tiles;
  if (call.marks != nullptr && !call.is_marked(flat * tiles + tile)) return;
  Slab<P> slab{flat / P::heads(call), tile * kSide,
               static_cast<int>(blockIdx.x % slabs) * Slab<P>::kColumns};
#pragma unroll 1
  for (int i = 0; i < P::group(call); ++i) {
    slab.add_head(call, head * P::group(call) + i, reinterpret_cast<Square<float>*>(shared_pieces));
  }
  slab.store(call, head);
}

template <class P>
void run_pass(Backward call, cudaStream_t stream) {
  const KernelQueue queue(kName, stream);
  const bool hopper = device_info(kName).hopper && call.widest() <= kMaxHopperBackwardWidth;
  const std::int64_t tiles = std::int64_t{call.batch} * P::heads(call) * squares_in(P::rows(call));
  const Scratch marks = queue.scratch(hopper ? tiles * kSide / kRowsPerMark : 0);
  call.marks = static_cast<std::uint8_t*>(marks.data());
  if (call.marks != nullptr) run_sm90_pass<P>(call, stream);
  queue.launch(backward_kernel<P>,
               {tiles * Slab<P>::count(call), kSquareThreads, kRingBytes<float>}, call);
}

}  // namespace

void run_backward(const Call<float>& given, const Gradients& gradients, cudaStream_t stream) {
  const KernelQueue queue(kName, stream);
  const std::int64_t rows = given.row_index(given.batch, 0, 0);
  const Scratch scratch = queue.scratch(rows * sizeof(Query));
  auto* const queries = static_cast<Query*>(scratch.data());
  Backward call{given, gradients, queries};
  queue.launch(describe_queries,
               {std::int64_t{call.batch} * call.heads * call.query_tiles(), 8 * kSide}, call,
               queries);
  if (gradients.scores != nullptr) {  // Hidden tiles are skipped.
    check_cuda(kName,
               cudaMemsetAsync(gradients.scores, 0, rows * call.keys * sizeof(float), stream));
  }
  const Survey<float> by_query(call, call.queries, call.keys, stream);
  run_pass<OfQueries>(call, stream);

  std::swap(call.mask.strides.row, call.mask.strides.column);
  const Survey<float> by_key(call, call.keys, call.queries, stream);
  if (call.widest() <= kSide) return run_pass<OfKeysAndValues>(call, stream);
  run_pass<OfKeys>(call, stream);
  run_pass<OfValues>(call, stream);
}

}  // namespace warpsmith::detail::attention
