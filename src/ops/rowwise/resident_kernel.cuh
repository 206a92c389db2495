// Norms over a few long rows, with a team of blocks for each.
//
// A block holds as much as its multiprocessor can: a thread's last packs are in registers, and
// those before them in shared memory. The first ones are read again. That comes before any other
// store, newest first, so that L2 still has many of them. If the registers hold all, shared memory
// takes the weights instead, which then load while the totals travel.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "ops/rowwise/team_exchange.cuh"

namespace warpsmith::detail {

inline constexpr int kResidentThreads = 1024;

/// The packs that a thread keeps in registers.
template <class Arrays>
inline constexpr int kHeldPacks =
    Arrays::kWeights == 0 && sizeof(typename Arrays::Element) == 4 ? 8 : 4;

struct ResidentPlan {
  TeamDeal deal;
  int most_stashed;  ///< Packs of a thread.
  bool streaming;
};

/// kFits says that the registers hold all.
template <class Op, class Arrays, class Layout, bool kFits>
__global__ void __launch_bounds__(kResidentThreads, 1)
    resident_kernel(const Op op, const Arrays arrays, const Layout layout, const ResidentPlan plan,
                    const TaggedFlags flags) {
  constexpr int kWidth = Layout::kWidth;
  constexpr int kHeld = kHeldPacks<Arrays>;
  constexpr int kPassing = 4;
  using Packed = Pack<typename Arrays::Element, kWidth>;
  auto& totals = *reinterpret_cast<TeamTotals<Op>*>(shared_memory());
  Packed* const stash = reinterpret_cast<Packed*>(&totals + 1) + threadIdx.x;
  const TeamDeal& deal = plan.deal;
  const int thread_rank = blockIdx.x * kResidentThreads + threadIdx.x;
  const std::int64_t start = layout.start(blockIdx.y);
  const int count = deal.packs_of(thread_rank);
  // Packs before `reread` are read twice, and those from there to `unheld` are stashed.
  const int unheld = kFits ? 0 : max(count - kHeld, 0);
  const int reread = kFits ? 0 : max(unheld - plan.most_stashed, 0);
  const auto stashed = [&](int index) { return stash + index * kResidentThreads; };

  Tile<Arrays, Layout, kPassing, TeamDeal> passing{layout, deal};
  auto state = op.identity();
  const auto absorb_passing = [&] {
    state = op.combine(state, fold(op, Elements<Arrays, Layout, kPassing, TeamDeal>{passing, 0}));
  };
#pragma unroll 1
  for (int end = ((reread - 1) & (kPassing - 1)) + 1; end <= reread; end += kPassing) {
    passing.move_to(thread_rank, end);
    passing.load(arrays, start, CachePolicy::reused());
    absorb_passing();
  }
  const auto* const input = arrays.inputs.at[0] + start + thread_rank * kWidth;
#pragma unroll 1
  for (int i = reread; i < unheld; ++i)
    start_copy(stashed(i - reread), input + i * deal.jump, CachePolicy::last_use());
  Tile<Arrays, Layout, kHeld, TeamDeal> held{layout, deal};
  held.move_to(thread_rank, count);
  held.load(arrays, start, CachePolicy::last_use());
  const TeamExchange team(op, layout, flags, threadIdx.x);
  auto* const output = arrays.output + start;
  team.expect(output);
  const auto stashed_weight = [&](int slot, std::size_t w) {
    return stashed((kHeld - 1 - slot) * Arrays::kWeights + w);
  };
#pragma unroll
  for (std::size_t w = 0; kFits && w != Arrays::kWeights; ++w) {
    const auto at = held.addresses(arrays.weights.at[w]);
    held.for_each_slot(
        [&](int slot) { start_copy(stashed_weight(slot, w), at(slot), CachePolicy::reused()); });
  }
  __pipeline_commit();

  // Makes `passing` the stashed packs up to `end`.
  const auto unstash = [&](int end) {
    passing.move_to(thread_rank, end);
    passing.skipped += reread;
    passing.for_each_slot(
        [&](int slot) { passing.packs[slot][0] = *stashed(end - reread - kPassing + slot); });
  };
  if (unheld > reread) __pipeline_wait_prior(0);
#pragma unroll 1
  for (int end = unheld; end > reread; end -= kPassing) {
    unstash(end);
    absorb_passing();
  }
  team.offer(op.combine(state, fold(op, Elements<Arrays, Layout, kHeld, TeamDeal>{held, 0})),
             totals);
  __syncthreads();
  team.post(output, totals);
  team.collect(output, totals);
  __syncthreads();
  const auto result = op.finalise(team.total(totals), deal.length);

#pragma unroll 1
  for (int end = reread; end > 0; end -= kPassing) {
    passing.move_to(thread_rank, end);
    passing.load(arrays, start, CachePolicy::last_use());
    write_tile(op, &result, arrays, start, passing, true);
  }
#pragma unroll 1
  for (int end = unheld; end > reread; end -= kPassing) {
    unstash(end);
    write_tile(op, &result, arrays, start, passing, plan.streaming);
  }
  if (Arrays::kWeights == 0 || !kFits)
    return write_tile(op, &result, arrays, start, held, !kFits && plan.streaming);
  __pipeline_wait_prior(0);
  const auto output_at = held.addresses(output);
  held.for_each_slot([&](int slot) {
    Packed operands[1 + Arrays::kWeights] = {held.packs[slot][0]};
#pragma unroll
    for (std::size_t w = 0; w != Arrays::kWeights; ++w) operands[1 + w] = *stashed_weight(slot, w);
    write_pack(op, result, operands, output_at(slot), false);
  });
}

}  // namespace warpsmith::detail
