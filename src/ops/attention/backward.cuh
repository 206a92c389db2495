// What the backward kernels share. The weights are worked out again from the statistics.
//
// A block owns some queries and sums q's gradient over the keys, or with kByKey owns some keys and
// sums k's and v's over the queries of all their heads. No sum is shared, so every run gives the
// same bits.
#pragma once

#include <numbers>

#include "ops/attention/squares.cuh"

namespace warpsmith::detail::attention {

/// What a score's gradient needs to know of its query.
struct alignas(16) Query {
  __device__ float weight(float score) const {
    // The forward pass rounded its scores otherwise, so one may lie just over the base.
    const float exponent = score - base;
    return power_of_two(exponent > 0 ? 0 : exponent) * normalizer;
  }

  float base, normalizer;
  float dot;  ///< Of its output and that one's gradient.
};

struct Backward : Call<float> {
  Gradients gradients;
  const Query* described;
};

/// One sweep over all scores. It sums the gradient of q or k if kScored, and of v if kValued.
template <bool ByKey, bool Scored, bool Valued>
struct Pass {
  static constexpr bool kByKey = ByKey, kScored = Scored, kValued = Valued;

  __host__ __device__ static int rows(const Task& task) { return ByKey ? task.keys : task.queries; }
  __host__ __device__ static int heads(const Task& task) {
    return ByKey ? task.heads / task.group : task.heads;
  }
  /// The heads of queries that each of those meets.
  __device__ static int group(const Task& task) { return ByKey ? task.group : 1; }
};

using OfQueries = Pass<false, true, false>;
using OfKeys = Pass<true, true, false>;
using OfValues = Pass<true, false, true>;
using OfKeysAndValues = Pass<true, true, true>;

/// For one head of queries: the arrays whose rows' products are the scores, and those whose rows'
/// products are the weights' gradients.
struct Factors {
  __device__ static Factors of(bool keys, const Backward& call, int batch, int head) {
    if (keys) head /= call.group;
    const auto source = [=](const Rows<const float>& array, int width) {
      return Source<float>{array.at(batch, head), array.strides.row, width};
    };
    return {source(keys ? call.k : call.q, call.width),
            source(keys ? call.v : call.gradients.output, call.value_width)};
  }

  Source<float> scoring, valuing;
};

/// A thread's two rows of one head's scores, `row` and `row + 8`, kSide columns at a time.
template <class P>
class ScoreRows {
 public:
  __device__ ScoreRows(const Backward& call, const Span& span, int batch, int head, int row)
      : m_call(call),
        m_span(span),
        m_row(row),
        m_lines{line_of<P::kByKey>(call, span, batch, head, own(0)),
                line_of<P::kByKey>(call, span, batch, head, own(1))},
        m_first_query(call.row_index(batch, head, 0)) {}

  /// A row past the last stands in for the last.
  __device__ int own(int half) const { return min(m_row + 8 * half, P::rows(m_call) - 1); }

  /// For a whole warp: turns products into exponents of 2. False if none can be hidden.
  __device__ bool to_scores(float (&products)[kOwn], int column) const {
#pragma unroll
    for (int i = 0; i < kOwn; ++i) products[i] *= m_call.log2_scale;
    return hide<float>(products, m_call.mask, m_span, m_lines, column,
                       std::numbers::log2e_v<float>);
  }

  __device__ bool sees(int half, int column) const {
    return hide_one<float>(0, m_call.mask, m_lines[half], column, 1) != -INFINITY;
  }

  /// That of score i.
  __device__ const Query& query(int i, int column) const {
    const int other = min(column + near(i), m_call.queries - 1);
    return (m_call.described + m_first_query)[P::kByKey ? other : own(half_of(i))];
  }

  /// In the pass by query: writes the scores' gradients, if they are wanted.
  __device__ void keep(const float (&slopes)[kOwn], int column) const {
    if (m_call.gradients.scores == nullptr) return;
#pragma unroll
    for (int i = 0; i < kOwn; ++i) {
      const int query = m_row + 8 * half_of(i), key = column + near(i);
      if (query < m_call.queries && m_lines[half_of(i)].covers(key))
        m_call.gradients.scores[(m_first_query + query) * m_call.keys + key] = slopes[i];
    }
  }

 private:
  __device__ static int near(int i) { return 2 * (threadIdx.x % 4) + column_of(i); }

  const Backward& m_call;
  Span m_span;
  int m_row;
  Line m_lines[2];
  std::int64_t m_first_query;
};

/// The widest rows for wgmma. A pass of both gradients takes half of that.
inline constexpr int kMaxHopperBackwardWidth = 2 * kSide;

/// It marks the rows whose sums are not finite.
template <class P>
void run_sm90_pass(const Backward& call, cudaStream_t stream);

}  // namespace warpsmith::detail::attention
