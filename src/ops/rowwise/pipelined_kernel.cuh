// Norms over many lines that each need several blocks.
//
// The blocks stay resident, in teams that take line after line. A block has the same positions in
// every line, so its weights stay in registers. Its parts of three lines are in shared memory: one
// is being written, one's totals are under way, and one is being loaded. So memory never waits
// for the team.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "ops/rowwise/team_exchange.cuh"

namespace warpsmith::detail {

inline constexpr int kPipelineThreads = 512;
inline constexpr int kPipelinePacks = 8;
inline constexpr int kPipelineStages = 3;

template <class Op>
struct PipelineMemory {
  TeamTotals<Op> totals[2];
  uint4 stages[kPipelineStages][kPipelinePacks][kPipelineThreads];
};

template <class Op, class Arrays, class Layout>
__global__ void __launch_bounds__(kPipelineThreads, 1)
    pipelined_kernel(const Op op, const Arrays arrays, const Layout layout, const TeamDeal deal,
                     const TaggedFlags flags) {
  using Packed = Pack<typename Arrays::Element, Layout::kWidth>;
  auto& shared = *reinterpret_cast<PipelineMemory<Op>*>(shared_memory());
  const int thread_rank = blockIdx.x * kPipelineThreads + threadIdx.x;
  const int turns = (static_cast<int>(layout.lines) - blockIdx.y + gridDim.y - 1) / gridDim.y;
  Tile<Arrays, Layout, kPipelinePacks, TeamDeal> tile{layout, deal};
  tile.move_to(thread_rank, deal.packs_of(thread_rank));
  int offsets[kPipelinePacks] = {};
  tile.for_each_slot([&](int slot) { offsets[slot] = layout.offset(tile.step(slot)); });

  const auto start_of = [&](int turn) { return layout.start(blockIdx.y + turn * gridDim.y); };
  const auto output_of = [&](int turn) { return arrays.output + start_of(turn); };
  const auto staged = [&](int turn, int slot) {
    return reinterpret_cast<Packed*>(&shared.stages[turn % kPipelineStages][slot][threadIdx.x]);
  };
  const auto fetch = [&](int turn) {
    if (turn < turns) {
      const auto* const line = arrays.inputs.at[0] + start_of(turn);
      tile.for_each_slot([&](int slot) {
        start_copy(staged(turn, slot), line + offsets[slot], CachePolicy::last_use());
      });
    }
    __pipeline_commit();
  };

  fetch(0);
  // The last warps post, as the first are busy collecting.
  const TeamExchange team(op, layout, flags, kPipelineThreads - 1 - threadIdx.x);
  team.expect(output_of(0));
  Packed operands[kPipelinePacks][1 + Arrays::kWeights];
#pragma unroll
  for (int slot = 0; slot < kPipelinePacks; ++slot) {
#pragma unroll
    for (std::size_t w = 0; w != Arrays::kWeights; ++w) {
      operands[slot][1 + w] =
          load_pack<Layout::kWidth>(arrays.weights.at[w] + offsets[slot], CachePolicy::reused());
    }
  }
#pragma unroll
  for (int turn = 1; turn < kPipelineStages; ++turn) fetch(turn);
  __pipeline_wait_prior(kPipelineStages - 1);

  // A turn writes its own line, and totals the next.
#pragma unroll 1
  for (int turn = -1; turn < turns; ++turn) {
    TeamTotals<Op>& totals = shared.totals[turn & 1];
    if (turn + 2 < turns) team.expect(output_of(turn + 2));
    if (turn + 1 < turns) {
      if (turn >= 0) __pipeline_wait_prior(kPipelineStages - 2);
      tile.for_each_slot([&](int slot) { tile.packs[slot][0] = *staged(turn + 1, slot); });
      team.offer(fold(op, Elements<Arrays, Layout, kPipelinePacks, TeamDeal>{tile, 0}), totals);
    }
    if (turn >= 0) team.collect(output_of(turn), totals);
    __syncthreads();
    if (turn + 1 < turns) team.post(output_of(turn + 1), totals);
    if (turn < 0) continue;

    const auto result = op.finalise(team.total(totals), deal.length);
    auto* const line = output_of(turn);
    tile.for_each_slot([&](int slot) {
      operands[slot][0] = *staged(turn, slot);
      // Opaque, or the compiler unpacks 16-bit weights before the loop, and runs out of registers.
      for (Packed& pack : operands[slot]) {
        for (std::uint32_t& word : pack.words) asm volatile("" : "+r"(word));
      }
      write_pack(op, result, operands[slot], line + offsets[slot], /*streaming=*/true);
    });
    fetch(turn + kPipelineStages);
  }
}

}  // namespace warpsmith::detail
