// FP32 attention on Hopper's FP16 tensor cores, as low * high + high * low + high * high.
//
// Two warpgroups load blocks and split them in shared memory, and two with 64 queries each
// multiply. Tensor cores truncate as they add, so each product of two blocks starts from zero and
// joins its total in ordinary FP32. Rows whose range the split may not have held are marked, for
// the plain kernel to redo.
#pragma once

#include "ops/attention/schedule.cuh"
#include "ops/attention/split_ring.cuh"
#include "ops/common/ptx.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {

inline constexpr int kSplitGroups = 2;
inline constexpr int kSplitThreads = (kSplitGroups + kSplitters) * kGroupThreads;
using SplitTile = Tile<kSplitGroups * kGroupRows, kSide>;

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
  constexpr unsigned kPresent = 1 << kNoteBits;
  constexpr int kEntryBits = kNoteBits + 1;
  Splitter splitter(ring, index, 2 * kSplitGroups + index);
  SplitTile tile(schedule);
  unsigned place = index;
  unsigned queue = 0;  // The notes of the blocks in flight, the newest lowest.
  do {
    if (tile.exists(schedule)) {
      const int column = place % kBlocks;
      const int second = place / kBlocks % 2;
      const int step = static_cast<int>(place / (2 * kBlocks)) - 1;
      const bool last = step + 1 == tile.steps(schedule);
      if (loads) {
        splitter.load(step < 0      ? q
                      : second == 0 ? k
                                    : v,
                      step < 0 ? 2 * tile.index + second : step, column, tile.head);
      }
      queue |= kPresent | (step >= 0 && second == 1 ? kIsValues : 0) | (last ? kIsLast : 0) |
               (column >= kSplitters ? kIsRight : 0);
      place += kSplitters;
      if (last && place % (2 * kBlocks) == index) {
        place = index;
        tile.advance(schedule);
      }
    }
    const unsigned oldest = queue >> kAhead * kEntryBits;
    if (oldest != 0) splitter.split(oldest);
    queue = (queue ^ oldest << kAhead * kEntryBits) << kEntryBits;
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
template <cute::GMMA::Major kOrder>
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
template <cute::GMMA::Major kOrder, int kSteps, int N, class A, int kStages>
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
  pin(product);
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

/// Weights are at most 1, and are split at this multiple.
inline constexpr float kWeightScale = 0x1p15F;

/// The split's error in a score is under 2^-8 of the product of its blocks' units and the scale, so
/// up to this product no weight is off by more than its rounding.
inline constexpr float kMaxScoreUnit = 0x1p-15F;

/// Writes a warp's rows, or marks them. A row is trusted if it is finite and reaches `floor`.
template <int kBlocks, int N>
__device__ void store_or_mark(const Call<float>& call, int head, int first_row,
                              float (&sums)[kBlocks][N], const Softmax& softmax, float floor) {
  const int lane = threadIdx.x % 32;
  float factors[2];
  softmax.normalizers(factors);
  factors[0] *= 1 / kWeightScale;
  factors[1] *= 1 / kWeightScale;
  float peaks[2] = {};
  CUTE_UNROLL
  for (auto& part : sums) {
    scale_rows(part, factors);
    CUTE_UNROLL
    for (int i = 0; i < N; ++i) {
      peaks[half_of(i)] = max_or_nan(peaks[half_of(i)], fabsf(part[i]));
    }
  }
  bool doubtful = false;
  CUTE_UNROLL
  for (int half = 0; half < 2; ++half) {
    const unsigned reached = __ballot_sync(kWholeWarp, peaks[half] >= floor) >> (lane & ~3) & 15;
    doubtful |= first_row + lane / 4 + 8 * half < call.queries &&
                (reached == 0 || !(peaks[half] < INFINITY));
  }
  if (__any_sync(kWholeWarp, doubtful) && lane == 0) sums[0][0] = NAN;

  CUTE_UNROLL
  for (int half = 0; half < 2; ++half) {
    const int row = first_row + lane / 4 + 8 * half;
    if (row >= call.queries) continue;
    float* const target =
        call.output + (std::int64_t{head} * call.queries + row) * call.width + 2 * (lane % 4);
    CUTE_UNROLL
    for (int i = 2 * half; i < kBlocks * N; i += 4) {
      if (column_of(i) + 2 * (lane % 4) >= call.width) continue;
      *reinterpret_cast<float2*>(target + column_of(i)) = {sums[i / N][i % N],
                                                           sums[i / N][i % N + 1]};
    }
  }
}

template <class Config>
__device__ void attend_split(const Call<float>& call, const Schedule& schedule, float scale,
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
    query_units[i] = ring.unit() * scale;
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
  // An output under 2^-14 of the largest value may have lost bits to that value's scale.
  float floor = 0;
  CUTE_NO_UNROLL
  for (int step = 0, steps = tile.steps(schedule); step < steps; ++step) {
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
      if (unit > kMaxScoreUnit) floor = INFINITY;
      CUTE_UNROLL
      for (int j = 0; j < kSide / 2; ++j) {
        scores[j] = i == 0 ? product[j] * unit : fmaf(product[j], unit, scores[j]);
      }
    }

    float decay[2];
    mask_scores(scores, first_row, step * kSide, schedule.keys, schedule.causal);
    softmax.weigh<false>(scores, 1, decay);
    HeldOperand<kSide / 16> weights;
    CUTE_UNROLL
    for (int j = 0; j < kSide / 4; ++j) {
      split_pair(scores[2 * j] * kWeightScale, scores[2 * j + 1] * kWeightScale, weights.highs[j],
                 weights.lows[j]);
    }
    pin(weights.highs);
    pin(weights.lows);

    CUTE_UNROLL
    for (auto& part : sums) {
      float product[Config::kColumns / 2];
      const float unit = multiply_next<kOverRows, kSide / 16>(product, weights, ring, turns);
      floor = fmaxf(floor, unit);
      CUTE_UNROLL
      for (int j = 0; j < Config::kColumns / 2; ++j) {
        part[j] = fmaf(product[j], unit, part[j] * decay[half_of(j)]);
      }
    }
  }
  store_or_mark(call, tile.head, first_row, sums, softmax, floor);
}

template <class Config, class Load>
__global__ __launch_bounds__(kSplitThreads, 1) void split_kernel(
    const __grid_constant__ Load q, const __grid_constant__ Load k, const __grid_constant__ Load v,
    const Call<float> call, const Schedule schedule, const float scale) {
  auto& smem = shared_storage<typename Config::Storage>();
  const int warp = cutlass::canonical_warp_idx_sync();
  const int group = warp / 4;
  smem.ring.initialize(warp, 4 * kSplitGroups);
  pdl_trigger();

  if (group < kSplitGroups) {
    claim_registers<Config::kRegisters>();
    Reader reader(smem.ring);
    const Turns<kSplitGroups> turns(group);
    Block* const parked = smem.parked.data() + group * Config::kParked;
    for (SplitTile tile(schedule); tile.exists(schedule); tile.advance(schedule)) {
      attend_split<Config>(call, schedule, scale, tile, warp, reader, parked, turns);
    }
  } else {
    keep_registers<256 - Config::kRegisters>();
    const int index = group - kSplitGroups;
    // The two loading warps sit on different schedulers.
    feed<Config>(smem.ring, index, warp % 4 == index, q, k, v, schedule);
  }
}

template <class Config>
void run_split(const Call<float>& call, int multiprocessors, cudaStream_t stream) {
  const auto describe = [&](const float* data, int rows) {
    return block::make_tiled_tma_atom(cute::SM90_TMA_LOAD{}, as_tensor<float>(call, data, rows),
                                      BlockLayout{}, BlockShape{});
  };
  auto q = describe(call.q, call.queries);
  const Schedule schedule(call, kSplitGroups * kGroupRows);
  const Grid grid =
      grid_with<typename Config::Storage>(schedule.grid(multiprocessors), kSplitThreads);
  KernelQueue(kName, stream)
      .launch(split_kernel<Config, decltype(q)>, grid, q, describe(call.k, call.keys),
              describe(call.v, call.keys), call, schedule, call.log2_scale());
}

}  // namespace warpsmith::detail::attention
