// FP32 attention on Hopper's FP16 tensor cores, as low * high + high * low + high * high.
//
// Two warpgroups load blocks and split them in shared memory, and two with 64 queries each
// multiply. Tensor cores truncate as they add, so each product of two blocks starts from zero and
// joins its total in ordinary FP32. split_guard.cuh finds the rows whose range the split did not
// hold.
#pragma once

#include "ops/attention/split_guard.cuh"
#include "ops/attention/split_ring.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {

inline constexpr int kSplitGroups = 2;
inline constexpr int kSplitThreads = (kSplitGroups + kSplitters) * kGroupThreads;
static_assert(kSplitGroups * kGroupRows == kRowsPerSpan);

template <int Width, int Held, int Registers>
struct SplitConfig {
  static constexpr int kWidth = Width;  ///< Narrower rows are padded with zeros.
  /// The blocks of a warpgroup's queries that stay in registers. The rest park in shared memory.
  static constexpr int kHeld = Held;
  /// For each thread that multiplies. The splitters get the rest.
  static constexpr int kRegisters = Registers;

  /// The blocks across a row, and the columns of each that are multiplied.
  static constexpr int kBlocks = (Width + kSide - 1) / kSide;
  static constexpr int kColumns = Width / kBlocks;
  static constexpr int kParked = kBlocks - Held;
  static constexpr int kStages = 14 - kSplitGroups * kParked;

  struct Storage {
    Ring<kStages> ring;
    cute::array<Block, kSplitGroups * kParked> parked;
  };
};

/// The work of splitter `index`. A tile's blocks are read in this order: the rows of each
/// warpgroup's queries, then for each step the rows of its keys and of its values.
template <class Config, class Load>
__device__ void feed(Ring<Config::kStages>& ring, int index, bool loads, const Load& q,
                     const Load& k, const Load& v, const Schedule& schedule) {
  constexpr int kBlocks = Config::kBlocks;
  // About half of a splitter's stages are in flight, and the rest wait for the readers.
  constexpr int kAhead = Config::kStages / kSplitters / 2;
  Splitter splitter(ring, index, 2 * kSplitGroups + index);
  SplitTile tile(schedule);
  unsigned place = index;
  unsigned queue = 0;  // A bit for each block in flight, the newest lowest.
  do {
    if (tile.exists(schedule)) {
      const int column = place % kBlocks * kSide;
      const int second = place / kBlocks % 2;
      const int step = static_cast<int>(place / (2 * kBlocks)) - 1;
      if (loads && step < 0) {
        splitter.load(q, tile.batch, tile.head, (2 * tile.index + second) * kSide, column);
      } else if (loads) {
        splitter.load(second == 0 ? k : v, tile.batch, tile.key_head(schedule),
                      tile.key(tile.steps() - step), column);
      }
      queue |= 1;
      place += kSplitters;
      if (step + 1 == tile.steps() && place % (2 * kBlocks) == index) {
        place = index;
        tile.advance(schedule);
      }
    }
    if (queue >> kAhead != 0) splitter.split();
    queue = queue % (1U << kAhead) << 1;
  } while (queue != 0);
}

/// Operand A of a product, in registers.
template <int kSteps>
struct HeldOperand {
  __device__ const std::uint32_t* high(int step) const { return &highs[4 * step]; }
  __device__ const std::uint32_t* low(int step) const { return &lows[4 * step]; }

  /// Reads a warp's 16 rows.
  __device__ void read(const Block& block) {
    const int lane = threadIdx.x % 32;
    const int row = threadIdx.x % kGroupThreads / 32 * 16 + lane % 16;
    CUTE_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      const auto read_plane = [&](int offset, std::uint32_t* to) {
        const auto* from = block.bytes + offset + swizzled(row, 2 * step + lane / 16);
        cute::SM75_U32x4_LDSM_N::copy(*reinterpret_cast<const cute::uint128_t*>(from), to[0], to[1],
                                      to[2], to[3]);
      };
      read_plane(0, &highs[4 * step]);
      read_plane(kPlaneBytes, &lows[4 * step]);
    }
  }

  std::uint32_t highs[4 * kSteps];
  std::uint32_t lows[4 * kSteps];
};

/// A block as an operand in shared memory.
template <Major kOrder>
struct SharedOperand {
  __device__ explicit SharedOperand(const Block& block)
      : panels(cute::cast_smem_ptr_to_uint(block.bytes)) {}

  __device__ std::uint64_t high(int step) const {
    return kOrder == kOverColumns ? panels.columns(step) : panels.rows(step);
  }
  __device__ std::uint64_t low(int step) const { return high(step + 4); }

  Panels<kSide> panels;
};

/// Multiplies `a` by the ring's next block, and returns that block's unit.
template <Major kOrder, int kSteps, int N, class A, int kStages>
__device__ float multiply_next(float (&product)[N], const A& a, Reader<kStages>& ring,
                               const Turns<kSplitGroups>& turns) {
  ring.wait();
  const SharedOperand<kOrder> b(ring.current());
  turns.take();
  cute::warpgroup_arrive();
  // The small terms go first, while the sum is too small for truncation to matter.
  CUTE_UNROLL
  for (int i = 0; i < kSteps; ++i) {
    wgmma<__half, kOrder>(product, a.low(i), b.high(i), i > 0);
    wgmma<__half, kOrder>(product, a.high(i), b.low(i), true);
  }
  CUTE_UNROLL
  for (int i = 0; i < kSteps; ++i) wgmma<__half, kOrder>(product, a.high(i), b.high(i), true);
  cute::warpgroup_commit_batch();
  turns.pass();
  const float unit = ring.unit();
  cute::warpgroup_wait<0>();
  fence_operands(product);
  ring.release();
  return unit;
}

/// Copies a block with the whole warpgroup, for its wgmmas to read.
__device__ inline void park(const Block& from, Block& to, int barrier) {
  // Each warp copies the rows that it multiplies, as another may still be reading the old ones.
  const int first = threadIdx.x % kGroupThreads / 32 * 16 * kPanelRowBytes + threadIdx.x % 32 * 16;
  CUTE_UNROLL
  for (int i = 0; i < 8; ++i) {
    const int offset = first + i % 4 * 512 + i / 4 * kPlaneBytes;
    *reinterpret_cast<uint4*>(to.bytes + offset) =
        *reinterpret_cast<const uint4*>(from.bytes + offset);
  }
  cutlass::arch::fence_view_async_shared();
  cutlass::arch::NamedBarrier::sync(kGroupThreads, barrier);
}

template <class Config>
__device__ void attend_split(const Call<float>& call, const Schedule& schedule,
                             const SplitTile& tile, int warp, Reader<Config::kStages>& ring,
                             Block* parked, const Turns<kSplitGroups>& turns) {
  constexpr int kBlocks = Config::kBlocks;
  constexpr int kSteps = Config::kColumns / 16;
  const int group = warp / 4;
  const int first_row = tile.index * kSplitGroups * kGroupRows + 16 * warp;

  HeldOperand<kSteps> queries[kBlocks];
  float query_units[kBlocks];
  const auto skip_other_queries = [&] {
    for (int i = 0; i < kBlocks; ++i) {
      ring.wait();
      ring.release();
    }
  };
  if (group == 1) skip_other_queries();
  CUTE_UNROLL
  for (int i = 0; i < kBlocks; ++i) {
    ring.wait();
    query_units[i] = ring.unit() * schedule.log2_scale;
    if (i < Config::kHeld) {
      queries[i].read(ring.current());
      cutlass::arch::fence_view_async_shared();
    } else {
      park(ring.current(), parked[i - Config::kHeld], kSplitGroups + group);
    }
    ring.release();
  }
  if (group == 0) skip_other_queries();

  float sums[kBlocks][Config::kColumns / 2] = {};
  Softmax softmax;
  Losses losses;
  unsigned doubts[kBlocks] = {};
  CUTE_NO_UNROLL
  for (int key = tile.key(tile.steps()); key < tile.span.last; key += kSide) {
    float scores[kSide / 2];
    CUTE_UNROLL
    for (int i = 0; i < kBlocks; ++i) {
      float product[kSide / 2];
      float unit = query_units[i];
      if (i < Config::kHeld) {
        unit *= multiply_next<kOverColumns, kSteps>(product, queries[i], ring, turns);
      } else {
        const SharedOperand<kOverColumns> a(parked[i - Config::kHeld]);
        unit *= multiply_next<kOverColumns, kSteps>(product, a, ring, turns);
      }
      losses.score_unit = fmaxf(losses.score_unit, fabsf(unit));
      CUTE_UNROLL
      for (int j = 0; j < kSide / 2; ++j) {
        scores[j] = i == 0 ? product[j] * unit : fmaf(product[j], unit, scores[j]);
      }
    }

    tile.hide_scores<float>(schedule, scores, first_row, key, std::numbers::log2e_v<float>);
    const Softmax::Step step = softmax.weigh_apart(scores);
    HeldOperand<kSide / 16> weights;
    CUTE_UNROLL
    for (int j = 0; j < kSide / 4; ++j) {
      split_pair(scores[2 * j] * kWeightScale, scores[2 * j + 1] * kWeightScale, weights.highs[j],
                 weights.lows[j]);
    }
    fence_operands(weights.highs);
    fence_operands(weights.lows);

    float largest_unit = 0;
    CUTE_UNROLL
    for (int i = 0; i < kBlocks; ++i) {
      auto& part = sums[i];
      float product[Config::kColumns / 2];
      const float unit = multiply_next<kOverRows, kSide / 16>(product, weights, ring, turns);
      largest_unit = fmaxf(largest_unit, unit);
      if (key + kSide >= tile.span.last) doubts[i] = losses.doubts(step, unit, part, product);
      const float units[] = {unit * step.gain[0], unit * step.gain[1]};
      CUTE_UNROLL
      for (int j = 0; j < Config::kColumns / 2; ++j) {
        part[j] = fmaf(product[j], units[half_of(j)], part[j] * step.decay[half_of(j)]);
      }
    }
    losses.add(step, largest_unit, key);
  }
  store_and_mark(call, schedule, tile, first_row, sums, softmax, losses, doubts);
}

template <class Config, class Load>
__global__ __launch_bounds__(kSplitThreads, 1) void split_kernel(
    const __grid_constant__ Load q, const __grid_constant__ Load k, const __grid_constant__ Load v,
    const __grid_constant__ Call<float> call, const __grid_constant__ Schedule schedule) {
  auto& smem = shared_storage<typename Config::Storage>();
  const int warp = cutlass::canonical_warp_idx_sync();
  const int group = warp / 4;
  smem.ring.initialize(warp, 4 * kSplitGroups);
  pdl_trigger();

  if (group < kSplitGroups) {
    cutlass::arch::warpgroup_reg_alloc<Config::kRegisters>();
    Reader reader(smem.ring);
    const Turns<kSplitGroups> turns(group);
    Block* const parked = smem.parked.data() + group * Config::kParked;
    for (SplitTile tile(schedule); tile.exists(schedule); tile.advance(schedule)) {
      attend_split<Config>(call, schedule, tile, warp, reader, parked, turns);
    }
  } else {
    cutlass::arch::warpgroup_reg_dealloc<256 - Config::kRegisters>();
    const int index = group - kSplitGroups;
    // The two loading warps sit on different schedulers.
    feed<Config>(smem.ring, index, warp % 4 == index, q, k, v, schedule);
  }
}

template <class Config>
void run_split(const Call<float>& call, int multiprocessors, cudaStream_t stream) {
  const auto describe = [](const Rows<const float>& array, const Extents& extents) {
    return block::make_tiled_tma_atom(cute::SM90_TMA_LOAD{}, as_tensor<float>(array, extents),
                                      BlockLayout{}, BlockShape{});
  };
  auto q = describe(call.q, call.of_q());
  const Schedule schedule(call, kRowsPerSpan, multiprocessors);
  KernelQueue(kName, stream)
      .launch(split_kernel<Config, decltype(q)>,
              grid_with<typename Config::Storage>(schedule.blocks, kSplitThreads), q,
              describe(call.k, call.of_k()), describe(call.v, call.of_v()), call, schedule);
}

}  // namespace warpsmith::detail::attention
