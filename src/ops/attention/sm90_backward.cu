// The gradients of FP32 attention by wgmma, in thirds.
//
// One warpgroup splits the other side's rows into a ring. Two more own 64 rows each, and take turns
// at the tensor cores. They keep those rows in FP32 and split them for each product, as the thirds
// would fit neither in registers nor in shared memory.
#include "ops/attention/backward.cuh"
#include "ops/attention/thirds.cuh"

namespace warpsmith::detail::attention {
namespace {

constexpr int kGroups = 2, kOwners = kGroups * kGroupThreads;
static_assert(kGroups * kGroupRows == kRowsPerSpan);

/// Narrower rows are padded with zeros.
template <class P, int Width>
struct Config : P {
  static constexpr int kSquares = squares_in(Width), kColumns = Width / kSquares;
  /// The columns of its own rows that a warpgroup splits at a time.
  static constexpr int kRun = kSquares > 1 && P::kScored ? 32 : kColumns;
  static constexpr int kStages = kSquares > 1 && P::kScored ? 4 : 6;

  /// Four values of each thread for each eight columns, as operand A has them.
  using OwnRows = float4[Width / 8][kOwners];
  using Sums = float[kSquares][kColumns / 2];

  struct Storage {
    OwnRows own[P::kScored ? 2 : 1];
    ThirdsRing<kStages> ring;
  };
};

/// A block's kRowsPerSpan rows.
struct Place {
  /// Under the causal mask, early keys and late queries take longest, and go first. They do so
  /// within a band of heads, whose rows stay in L2.
  template <class C>
  __device__ static Place of_block(const Task& task) {
    constexpr int kBand = 16;
    const int tiles = (C::rows(task) + kRowsPerSpan - 1) / kRowsPerSpan, block = blockIdx.x;
    const int top = block / tiles / kBand * kBand, within = block - top * tiles;
    const int height = min(kBand, task.batch * C::heads(task) - top);
    const int flat = top + within % height, order = within / height;
    return {flat / C::heads(task), flat % C::heads(task),
            (C::kByKey ? order : tiles - 1 - order) * kRowsPerSpan};
  }

  /// Calls `f(head of queries, span)` for each that the rows meet.
  template <class C, class F>
  __device__ void for_each_head(const Task& task, F f) const {
#pragma unroll 1
    for (int i = head * C::group(task); i < (head + 1) * C::group(task); ++i) {
      f(i, span_of<C::kByKey>(task, batch, i, first_row, kRowsPerSpan));
    }
  }

  int batch, head, first_row;
};

/// A step has the squares of both factors. Those that are done with sooner come first.
template <class C>
__device__ void fill(const Backward& call, const Place& place, ThirdsRing<C::kStages>& ring) {
  RingPlace<C::kStages, 1> next{0};
  place.for_each_head<C>(call, [&](int head, const Span& span) {
    const Factors others = Factors::of(!C::kByKey, call, place.batch, head);
#pragma unroll 1
    for (int row = span.first & ~7; row < span.last; row += kSide) {
#pragma unroll 1
      for (int slot = 0; slot < 2 * C::kSquares; ++slot) {
        const Source<float> source =
            (slot < C::kSquares) == C::kValued ? others.scoring : others.valuing;
        ring.template push<C::kColumns>(next, source.from_square(slot % C::kSquares), row, span);
      }
    }
  });
}

/// The work of a thread that multiplies.
template <class C>
class Owner {
 public:
  __device__ Owner(const Backward& call, const Place& place, typename C::Storage& shared, int warp)
      : m_call(call),
        m_place(place),
        m_shared(shared),
        m_turns(warp / 4),
        m_row(place.first_row + 16 * warp + threadIdx.x % 32 / 4) {}

  __device__ void run() {
    const Factors own =
        Factors::of(C::kByKey, m_call, m_place.batch, m_place.head * C::group(m_call));
    park(own.scoring, m_shared.own[0]);
    if constexpr (C::kScored) park(own.valuing, m_shared.own[1]);

    typename C::Sums scored = {}, valued = {};
    m_place.for_each_head<C>(m_call, [&](int head, const Span& span) {
      const ScoreRows<C> rows(m_call, span, m_place.batch, head, m_row);
#pragma unroll 1
      for (int column = span.first & ~7; column < span.last; column += kSide) {
        add_step(rows, column, scored, valued);
      }
    });

    const Gradients& gradients = m_call.gradients;
    bool finite = true;
    if constexpr (C::kScored) {
      finite &= store(scored, C::kByKey ? gradients.k : gradients.q, m_call.width, m_call.scale);
    }
    if constexpr (C::kValued) finite &= store(valued, gradients.v, m_call.value_width, 1);
    const int rows = squares_in(C::rows(m_call)) * kSide;
    const std::int64_t flat = m_place.batch * C::heads(m_call) + m_place.head;
    if (threadIdx.x % 32 == 0 && m_row < rows)
      m_call.marks[(flat * rows + m_row) / kRowsPerMark] = !finite;
  }

 private:
  using Stages = RingPlace<C::kStages, 1>[C::kSquares];

  /// A hidden score has a weight of 0. If that meets NaN, the sums say so.
  __device__ void add_step(const ScoreRows<C>& rows, int column, typename C::Sums& scored,
                           typename C::Sums& valued) {
    Stages scoring, valuing;
    float weights[kOwn], slopes[kOwn];
    if constexpr (C::kByKey) prefetch_to_l1(&rows.query(threadIdx.x % 32 / 4 * 4, column));
    if constexpr (!C::kValued) {
      pop(valuing);
      take_dots(slopes, m_shared.own[1], valuing);
      release(valuing);
    }
    pop(scoring);
    take_dots(weights, m_shared.own[0], scoring);
    if constexpr (!C::kScored) release(scoring);
    rows.to_scores(weights, column);
#pragma unroll
    for (int i = 0; i < kOwn; ++i) weights[i] = rows.query(i, column).weight(weights[i]);

    if constexpr (C::kValued) {
      pop(valuing);
      add_rows(valued, weights, valuing);
      if constexpr (C::kScored) take_dots(slopes, m_shared.own[1], valuing);
      release(valuing);
    }
    if constexpr (C::kScored) {
#pragma unroll
      for (int i = 0; i < kOwn; ++i)
        slopes[i] = weights[i] * (slopes[i] - rows.query(i, column).dot);
      if constexpr (!C::kByKey) rows.keep(slopes, column);
      add_rows(scored, slopes, scoring);
      release(scoring);
    }
  }

  __device__ void pop(Stages& stages) {
#pragma unroll
    for (int i = 0; i < C::kSquares; ++i) stages[i] = m_next, m_next.advance();
  }

  __device__ void release(const Stages& stages) {
#pragma unroll
    for (int i = 0; i < C::kSquares; ++i) m_shared.ring.release(stages[i]);
  }

  /// Only this thread reads them again.
  __device__ void park(const Source<float>& source, typename C::OwnRows& own) const {
    const int first = 2 * (threadIdx.x % 4);
#pragma unroll
    for (int i = 0; i < C::kSquares * C::kColumns / 8; ++i) {
      const auto pair = [&](int row) {
        const float* const from =
            source.data + min(row, C::rows(m_call) - 1) * source.pitch + first;
        return first + 8 * i < source.columns ? __ldg(reinterpret_cast<const float2*>(from + 8 * i))
                                              : float2{};
      };
      const float2 upper = pair(m_row), lower = pair(m_row + 8);
      own[i][threadIdx.x] = {upper.x, upper.y, lower.x, lower.y};
    }
  }

  __device__ void take_dots(float (&dots)[kOwn], const typename C::OwnRows& own,
                            const Stages& stages) const {
#pragma unroll
    for (int column = 0; column < C::kSquares * C::kColumns; column += C::kRun) {
      float values[C::kRun / 2], product[kOwn];
#pragma unroll
      for (int i = 0; i < C::kRun / 2; i += 4) {
        const float4 four = own[column / 8 + i / 4][threadIdx.x];
        values[i] = four.x, values[i + 1] = four.y, values[i + 2] = four.z, values[i + 3] = four.w;
      }
      HeldThirds<C::kRun / 16>(values).template multiply<kOverColumns>(
          product, m_shared.ring, stages[column / kSide], column % kSide / 16, m_turns);
#pragma unroll
      for (int i = 0; i < kOwn; ++i) dots[i] = column == 0 ? product[i] : dots[i] + product[i];
    }
  }

  __device__ void add_rows(typename C::Sums& sums, const float (&weights)[kOwn],
                           const Stages& stages) const {
    const HeldThirds<kSide / 16> held(weights);
#pragma unroll
    for (int square = 0; square < C::kSquares; ++square) {
      float product[C::kColumns / 2];
      held.template multiply<kOverRows>(product, m_shared.ring, stages[square], 0, m_turns);
#pragma unroll
      for (int i = 0; i < C::kColumns / 2; ++i) sums[square][i] += product[i];
    }
  }

  /// For a whole warp. False if a sum is not finite.
  __device__ bool store(const typename C::Sums& sums, const Rows<float>& target, int width,
                        float factor) const {
    const int first = 2 * (threadIdx.x % 4);
    bool finite = true;
#pragma unroll
    for (int square = 0; square < C::kSquares; ++square) {
      finite &= all_finite(sums[square]);
#pragma unroll
      for (int i = 0; i < C::kColumns / 2; i += 2) {
        const int row = m_row + 8 * half_of(i), column = square * kSide + first + column_of(i);
        if (row >= C::rows(m_call) || column >= width) continue;
        *reinterpret_cast<float2*>(target.at(m_place.batch, m_place.head, row) + column) = {
            sums[square][i] * factor, sums[square][i + 1] * factor};
      }
    }
    return finite;
  }

  const Backward& m_call;
  const Place& m_place;
  typename C::Storage& m_shared;
  const Turns<kGroups> m_turns;
  RingPlace<C::kStages, 1> m_next{0};
  int m_row;  ///< The thread also has the row 8 further down.
};

template <class C>
__global__ __launch_bounds__(kOwners + kGroupThreads,
                             1) void hopper_backward(const __grid_constant__ Backward call) {
  auto& shared = shared_storage<typename C::Storage>();
  const int warp = cutlass::canonical_warp_idx_sync();
  shared.ring.initialize(kOwners / 32);
  const Place place = Place::of_block<C>(call);
  if (warp < kOwners / 32) {
    cutlass::arch::warpgroup_reg_alloc<224>();
    Owner<C>(call, place, shared, warp).run();
  } else {
    cutlass::arch::warpgroup_reg_dealloc<56>();
    fill<C>(call, place, shared.ring);
  }
}

template <class C>
void run_with(const Backward& call, cudaStream_t stream) {
  const int blocks = call.batch * C::heads(call) * cuda::ceil_div(C::rows(call), kRowsPerSpan);
  KernelQueue(kName, stream)
      .launch(hopper_backward<C>, grid_with<typename C::Storage>(blocks, kOwners + kGroupThreads),
              call);
}

}  // namespace

template <class P>
void run_sm90_pass(const Backward& call, cudaStream_t stream) {
  const int width = call.widest();
  if constexpr (!P::kByKey || P::kScored == P::kValued) {
    if (width <= 32) return run_with<Config<P, 32>>(call, stream);
    if (width <= 64) return run_with<Config<P, 64>>(call, stream);
  }
  if constexpr (P::kScored != P::kValued)
    run_with<Config<P, kMaxHopperBackwardWidth>>(call, stream);
}
template void run_sm90_pass<OfQueries>(const Backward&, cudaStream_t);
template void run_sm90_pass<OfKeys>(const Backward&, cudaStream_t);
template void run_sm90_pass<OfValues>(const Backward&, cudaStream_t);
template void run_sm90_pass<OfKeysAndValues>(const Backward&, cudaStream_t);

}  // namespace warpsmith::detail::attention
