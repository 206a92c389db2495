// The Hopper product. Blocks stay resident and work through tiles of 128 rows. One thread feeds a
// ring of stages by TMA, and two warpgroups each multiply 64 of the rows with wgmma.
//
// A stage holds 128 bytes of each line: 64 16-bit elements, or the two halves of 32 split ones.
#include "ops/matmul/leading_bits.cuh"
#include "ops/matmul/resident.cuh"
#include "ops/matmul/schedule.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

constexpr int kConsumerWarps = 8;
constexpr int kThreads = 384;
constexpr int kRows = 128;

/// kWidth columns for each block, and kCluster blocks above one another that share b.
template <bool kSplitOperands, int kTileWidth, int kBlocks>
struct Config {
  static constexpr int kWidth = kTileWidth, kCluster = kBlocks;
  static constexpr bool kSplit = kSplitOperands;
  /// The consumers need all the registers that they can get.
  static constexpr bool kFull = kSplit && kWidth == 128;
  /// Whether blocks may share a tile's range of k.
  static constexpr bool kMerges = kCluster == 1 && kWidth <= 128;
  static constexpr int kStageBytes = (kRows + kWidth) * kLineBytes;
  static constexpr int kStages = (192 << 10) / kStageBytes;

  using MapA = TileMap<2, kRows>;
  using MapB = TileMap<2, kWidth / kCluster>;
  using Stages = Ring<kStages, kCluster>;
  using Tiles = Schedule<kRows * kCluster, kWidth>;

  struct Storage {
    Staging staging[kConsumerWarps];
    unsigned char stages[kStages][kStageBytes];  ///< Each has a and then b.
    typename Stages::Barriers barriers;
  };
};

/// Calls `f` with each flag as a std::bool_constant.
template <bool... kKnown, class F, class... Flags>
__device__ void with_constants(F f, bool flag, Flags... rest) {
  if constexpr (sizeof...(rest) > 0) {
    flag ? with_constants<kKnown..., true>(f, rest...)
         : with_constants<kKnown..., false>(f, rest...);
  } else {
    flag ? f(std::bool_constant<kKnown>{}..., std::true_type{})
         : f(std::bool_constant<kKnown>{}..., std::false_type{});
  }
}

/// One warpgroup adds a step to its totals while the other multiplies.
template <class C>
__device__ Unsettled multiply_split(const Panel& panel, typename C::Stages& ring,
                                    typename C::Storage& shared, const Work& work, int group,
                                    Slab<C::kWidth>& slab) {
  const Depths depths = work.depths(Format::f32);
  prefetch_facts<C::kWidth>(packed_facts(panel, slab.at, depths));
  const Tile<> a(shared.stages[0] + group * 64 * kLineBytes),
      b(shared.stages[0] + kRows * kLineBytes);
  const std::uint32_t source =
      address_of(shared.stages, threadIdx.x / 32 * kStripRows + lane_id() % 16, lane_id() / 16);
  SplitSums<C::kWidth / 2> sums;
  using Aside = LeadingBits<C::kWidth / 2>;
  const auto aside = [&] { return Aside(shared.staging[threadIdx.x / 32]); };
  const int steps = work.last - work.first;
  __builtin_assume(steps > 0);
#pragma unroll 1
  for (int done = 0; done < steps;) {
    if (done > 0) {
      aside().take_from(slab.sums, done == Aside::kSteps);
#pragma unroll
      for (int i = 0; i < slab.kCount; ++i) sums.recent[i] = 0;  // Frees its registers for that.
    }
#pragma unroll 1
    for (const int end = min(done + Aside::kSteps, steps); done < end; ++done) {
      const int stage = ring.wait();
      const unsigned offset = stage * C::kStageBytes;
      sums.add(source + offset, a + offset, b + offset, slab.sums, [&] { ring.release(stage); });
    }
  }
  sums.close(slab.sums);
  if (steps > Aside::kSteps) aside().give_back(slab.sums);
  return Unsettled::of(packed_facts(panel, slab.at, depths), slab.sums, sums.recent, work.split);
}

__device__ bool is_outside_triangle(const Panel& panel, const Work& work) {
  return panel.triangle != Triangle::none && work.last <= work.first;
}

/// One warp writes a tile's zeros, while the others are busy with tiles that have terms.
template <int kWidth>
__device__ void clear_tile(const Panel& panel, int row, int column) {
  const int rows = min(kRows, static_cast<int>(panel.m) - row);
  const int columns = min(kWidth, static_cast<int>(panel.n) - column) - lane_id();
  as_format(panel.output, panel.c, [&]<class T>(T* c) {
    c += row * panel.c_pitch + column + lane_id();
#pragma unroll 1
    for (int i = 0; i < rows; ++i, c += panel.c_pitch) {
#pragma unroll
      for (int j = 0; j < kWidth; j += 32) {
        if (j < columns) __stcs(c + j, T{0.0F});
      }
    }
  });
}

template <class C>
__global__ __launch_bounds__(kThreads,
                             1) void hopper_product(const __grid_constant__ typename C::MapA a,
                                                    const __grid_constant__ typename C::MapB b,
                                                    const __grid_constant__ SlabStore store,
                                                    const __grid_constant__ Panel panel,
                                                    const typename C::Tiles tiles) {
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<typename C::Storage*>(bytes);
  if (threadIdx.x == 0) a.prefetch(), b.prefetch(), shared.barriers.prepare();
  __syncthreads();
  if constexpr (C::kCluster > 1) cute::cluster_arrive_relaxed(), cute::cluster_wait();

  typename C::Stages ring(shared.barriers);
  const int warp = cutlass::canonical_warp_idx_sync();
  const int rank = blockIdx.x % C::kCluster, below = rank * kRows;
  typename C::Tiles::Share share{blockIdx.x / C::kCluster, gridDim.x / C::kCluster};

  // ptxas lays out the second branch first, and the kernel starts with its loads.
  if (warp < kConsumerWarps) {
    cutlass::arch::warpgroup_reg_alloc<C::kFull ? 240 : 232>();
    pdl_trigger_then_wait();
    Work work;
    const auto advance = [&] {
      while (tiles.take(panel, share, work)) {
        if (!is_outside_triangle(panel, work)) return true;
      }
      return false;
    };
    const auto start = [&](Slab<C::kWidth>& slab) {
      slab = {work.at.moved(below + warp * kStripRows, 0), {}};
      prefetch_strips(panel, slab.at, C::kWidth);
    };
    if constexpr (C::kSplit) {
      multiply_tiles<C::kWidth, (C::kCluster > 1), C::kMerges>(
          panel, store, shared.staging, advance, [&](Slab<C::kWidth>& slab) {
            start(slab);
            return multiply_split<C>(panel, ring, shared, work, warp / 4, slab);
          });
    } else {
      while (advance()) {
        Slab<C::kWidth> slab;
        start(slab);
        with_constants(
            [&](auto is_half, auto a_k_major, auto b_k_major) {
              multiply_steps<std::conditional_t<is_half, __half, __nv_bfloat16>, a_k_major,
                             b_k_major>(ring, shared.stages[0], warp / 4, work.last - work.first,
                                        slab.sums);
            },
            panel.input == Format::f16, a.k_major(), b.k_major());
        if (!slab.lies_in(panel)) continue;
        if (C::kMerges && panel.splits > 1 && !slab.merge(panel, work.split)) continue;
        store.finish<false>(panel, slab, shared.staging[warp]);
      }
      cute::tma_store_wait<0>();
    }
  } else {
    cutlass::arch::warpgroup_reg_dealloc<C::kFull ? 24 : 40>();
    if (warp == kConsumerWarps + 1 && panel.triangle != Triangle::none) {
      pdl_trigger_then_wait();
      tiles.for_each(panel, share, [&](const Work& work) {
        if (!is_outside_triangle(panel, work)) return;
        clear_tile<C::kWidth>(panel, work.at.row + below, work.at.column);
      });
    }
    if (warp != kConsumerWarps || !cute::elect_one_sync()) return;
    const int part = rank * (C::kWidth / C::kCluster);
    tiles.for_each(panel, share, [&](const Work& work) {
      const int2 of_a = a.find(work.at.matrix), of_b = b.find(work.at.matrix);
      pdl_trigger_then_wait();
#pragma unroll 1
      for (int step = work.first; step < work.last; ++step) {
        ring.push(C::kStageBytes, [&](int stage, std::uint64_t* full) {
          unsigned char* const to = shared.stages[stage];
          a.load(to, full, of_a, work.at.row + below, step);
          b.template load<C::kCluster>(to + (kRows + part) * kLineBytes, full, of_b,
                                       work.at.column + part, step);
        });
      }
    });
    if constexpr (C::kCluster > 1) ring.drain();
  }
}

template <class C>
void multiply_with(const Panel& panel, cudaStream_t stream) {
  const typename C::Tiles tiles(panel);
  const std::int64_t clusters =
      std::min<std::int64_t>(tiles.count(), current_gpu(panel.op).clusters[C::kCluster]);
  const Grid grid{clusters * C::kCluster, kThreads, sizeof(typename C::Storage), C::kCluster};
  KernelQueue(panel.op, stream)
      .launch_dependent(hopper_product<C>, grid,
                        C::MapA::of_packed(panel, panel.packed_a, panel.a, panel.m),
                        C::MapB::of_packed(panel, panel.packed_b, panel.b, panel.n),
                        SlabStore(panel, panel.packed_a.data), panel, tiles);
}

}  // namespace

void multiply_hopper(const Panel& panel, Kernel kernel, cudaStream_t stream) {
  if (kernel == Kernel::wide) return multiply_with<Config<false, 256, 2>>(panel, stream);
  if (kernel == Kernel::broad) return multiply_with<Config<false, 192, 1>>(panel, stream);
  if (panel.input != Format::f32) {
    if (kernel == Kernel::square) return multiply_with<Config<false, 128, 1>>(panel, stream);
    return multiply_with<Config<false, 64, 1>>(panel, stream);
  }
  if (kernel == Kernel::paired) {
    multiply_with<Config<true, kMarkedSide, 2>>(panel, stream);
    if (panel.marks != nullptr) multiply_marked(panel, stream);
    return;
  }
  if (kernel == Kernel::square) return multiply_with<Config<true, 128, 1>>(panel, stream);
  multiply_with<Config<true, 64, 1>>(panel, stream);
}

}  // namespace warpsmith::detail::products
