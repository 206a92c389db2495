// Kernels for the commonest reductions: those in which a block has whole lines, and a thread one
// tile of them.
//
// A small call takes as long as one thread's chain of instructions. So these have 32-bit indices,
// few parameters and unrolled shuffles, and columns are combined with a quarter of the work.
#pragma once

#include <cstdint>

#include "warpsmith/detail/axis_kernel.cuh"

namespace warpsmith::detail {

/// A Deal of at most one tile a thread, and the layout of its packs: `stride` elements apart.
template <class Layout>
struct OneTile {
  static constexpr int kWidth = Layout::kWidth;
  static constexpr int kLanes = Layout::kLanes;
  static constexpr bool kStrided = true;

  /// `threads` is a power of two.
  __device__ OneTile(int steps, int stride, int threads)
      : jump(threads * stride), span(threads), m_steps(steps), m_stride(stride) {}

  __device__ int packs_of(int thread_rank) const {
    return (m_steps - thread_rank + span - 1) >> __popc(span - 1);
  }
  __device__ int offset(int step) const { return step * m_stride; }

  int jump;
  int span;

 private:
  int m_steps;
  int m_stride;
};

template <class Arrays>
__device__ CachePolicy one_tile_policy() {
  // A line that is written back is 2% faster without the hint, on an H100.
  return Arrays::kWritesBack ? CachePolicy::reused() : CachePolicy::last_use();
}

/// Combines each run of `lanes` lanes, a power of two up to kMost.
template <int kMost, class Op, class S>
__device__ S within_lanes(const Op& op, S states, int lanes) {
#pragma unroll
  for (int mask = 1; mask < kMost; mask *= 2) {
    if (mask < lanes) states.absorb(op, states.shuffled(mask));
  }
  return states;
}

/// A block is x threads on each of y rows, and x is a power of two. Shared memory has a state for
/// each warp.
template <class Op, class Arrays, class Layout, int kSize>
__global__ void __launch_bounds__(kAxisWideThreads, 2)
    rows_kernel(const Arrays arrays, const unsigned rows, const int steps, const Op op) {
  using Dealt = OneTile<Layout>;
  auto* const by_warp = reinterpret_cast<States<Op, 1>*>(shared_memory());
  const int along = blockDim.x;
  const int thread_rank = threadIdx.x;
  const unsigned row = blockIdx.x * blockDim.y + threadIdx.y;
  const int length = steps * Layout::kWidth;
  const auto start = static_cast<std::int64_t>(std::uint64_t{row} * static_cast<unsigned>(length));
  const Dealt deal(steps, Layout::kWidth, along);
  const int count = row < rows ? deal.packs_of(thread_rank) : 0;
  link_kernels<Op>();

  Tile<Arrays, Dealt, kSize, Dealt> tile{deal, deal};
  tile.move_to(thread_rank, count);
  auto state = States<Op, 1>::identity(op);
  if (count > 0) {
    tile.load(arrays, start, one_tile_policy<Arrays>());
    state.lane[0] = fold(op, Elements<Arrays, Dealt, kSize, Dealt>{tile, 0});
  }
  if (along <= 32) {
    state = within_lanes<32>(op, state, along);
  } else {
    const int warps = along / 32;
    States<Op, 1>* const slots = by_warp + threadIdx.y * warps;
    state = within_lanes<32>(op, state, 32);
    if (thread_rank % 32 == 0) slots[thread_rank / 32] = state;
    __syncthreads();
    if (!Arrays::kWritesBack && thread_rank >= 32) return;
    state = within_lanes<kAxisWideThreads / 32>(op, slots[thread_rank & (warps - 1)], warps);
  }

  const auto result = op.finalise(state.lane[0], static_cast<float>(length));
  if constexpr (Arrays::kWritesBack) {
    if (count > 0) write_tile(op, &result, arrays, start, tile, false);
  } else if (thread_rank == 0 && row < rows) {
    store_pack<1>(arrays.output + row, [&](int /*lane*/) { return result; });
  }
}

/// Lanes `mask` apart each take half of the states, and combine those. The upper lane takes the
/// upper half.
template <class Op, int kLanes>
__device__ States<Op, kLanes / 2> halved(const Op& op, const States<Op, kLanes>& states, int mask) {
  const bool upper = (threadIdx.x & mask) != 0;
  States<Op, kLanes / 2> kept;
  States<Op, kLanes / 2> given;
#pragma unroll
  for (int i = 0; i < kLanes / 2; ++i) {
    kept.lane[i] = upper ? states.lane[i + kLanes / 2] : states.lane[i];
    given.lane[i] = upper ? states.lane[i] : states.lane[i + kLanes / 2];
  }
  kept.absorb(op, given.shuffled(mask));
  return kept;
}

/// The columns that fill a cache line.
template <class T>
inline constexpr int kStripColumns = 128 / sizeof(T);

/// A block takes a strip of one (length, inner) slab. Its threads are a power of two from 64,
/// and each has at least one pack. Shared memory has a state for each warp and a result, by column.
template <class Op, class Arrays, class Layout, int kSize>
__global__ void __launch_bounds__(kAxisWideThreads, 2)
    strip_kernel(const Arrays arrays, const int length, const int inner, const Op op) {
  static_assert(Layout::kLanes == 4);
  using Dealt = OneTile<Layout>;
  using State = decltype(op.identity());
  using Result = decltype(op.finalise(op.identity(), 0.0F));
  constexpr int kColumns = kStripColumns<typename Arrays::Element>;
  constexpr int kAcross = kColumns / 4;
  auto* const by_warp = reinterpret_cast<States<Op, 1>(*)[kColumns]>(shared_memory());
  const int t = threadIdx.x;
  const int first = blockIdx.x * kColumns;
  const int own = t % kAcross * 4;
  const int slab = blockIdx.y;
  // Past the last column, a thread repeats that.
  const std::int64_t start = std::int64_t{slab} * (length * inner) + min(first + own, inner - 4);
  const Dealt deal(length, inner, blockDim.x / kAcross);

  Tile<Arrays, Dealt, kSize, Dealt> tile{deal, deal};
  tile.move_to(t / kAcross, deal.packs_of(t / kAcross));
  tile.load(arrays, start, one_tile_policy<Arrays>());
  States<Op, 4> states;
#pragma unroll
  for (int lane = 0; lane < 4; ++lane)
    states.lane[lane] = fold(op, Elements<Arrays, Dealt, kSize, Dealt>{tile, lane});
  const States<Op, 2> pair = halved(op, states, 16);
  States<Op, 1>* const slots = by_warp[t / 32] + own + t % 32 / 16 * 2;
  if constexpr (kAcross == 8) {
    slots[t % 16 / 8] = halved(op, pair, 8);
  } else {
    slots[0] = {pair.lane[0]};
    slots[1] = {pair.lane[1]};
  }
  __syncthreads();

  auto* const results = reinterpret_cast<Result*>(by_warp + blockDim.x / 32);
  if (t < kColumns) {
    const auto of_pair = [&](int warp) {
      return op.combine(by_warp[warp][t].lane[0], by_warp[warp + 1][t].lane[0]);
    };
    const auto of_four = [&](int warp) { return op.combine(of_pair(warp), of_pair(warp + 2)); };
    State total = blockDim.x == 64 ? of_pair(0) : of_four(0);
#pragma unroll 1
    for (int warp = 4; warp < blockDim.x / 32; warp += 4) total = op.combine(total, of_four(warp));
    const Result result = op.finalise(total, static_cast<float>(length));
    if constexpr (Arrays::kWritesBack) {
      results[t] = result;
    } else if (first + t < inner) {
      store_pack<1>(arrays.output + std::int64_t{slab} * inner + first + t,
                    [&](int /*lane*/) { return result; });
    }
  }
  if constexpr (Arrays::kWritesBack) {
    __syncthreads();
    const Result own_results[] = {results[own], results[own + 1], results[own + 2],
                                  results[own + 3]};
    if (first + own < inner) write_tile(op, own_results, arrays, start, tile, false);
  }
}

}  // namespace warpsmith::detail
