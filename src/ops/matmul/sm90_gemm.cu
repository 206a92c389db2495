// The Hopper product. Blocks stay resident and work through tiles of 128 rows. One warp feeds a
// ring of stages by TMA, and two warpgroups each multiply 64 of the rows with wgmma.
//
// A stage holds 128 bytes of each line: 64 16-bit elements, or the two halves of 32 split ones.
#include <warpsmith/block.cuh>

#include <cutlass/arch/reg_reconfig.h>

#include "ops/matmul/launch.cuh"
#include "ops/matmul/schedule.cuh"
#include "ops/matmul/wgmma.cuh"

namespace warpsmith::detail::products {
namespace {

constexpr int kConsumerWarps = 8;
constexpr int kThreads = 384;
constexpr int kRows = 128;

enum class Operands { split, k_major, n_major };

/// kWidth columns for each block, and kCluster blocks above one another that share b.
template <Operands kKind, int kTileWidth, int kBlocks>
struct Config {
  static constexpr int kWidth = kTileWidth, kCluster = kBlocks;
  static constexpr bool kSplit = kKind == Operands::split;
  static constexpr bool kKMajor = kKind != Operands::n_major;
  /// The consumers need all the registers that they can get.
  static constexpr bool kFull = kSplit && kWidth == 256;
  static constexpr int kStages = (192 << 10) / ((kRows + kWidth) * 128);

  using LayoutB = std::conditional_t<kKMajor, Swizzled<kWidth, 64, kStages>,
                                     decltype(cute::tile_to_shape(
                                         gmma::Layout_MN_SW128_Atom<half_t>{},
                                         Extents<kWidth, 64, kStages>{}, Extents<2, 1, 3>{}))>;
  template <class T>
  using Mma =
      TwoGroups<decltype(gmma::ss_op_selector<T, T, float, Extents<64, kWidth, 64>, gmma::Major::K,
                                              kKMajor ? gmma::Major::K : gmma::Major::MN>())>;
  using Consumer = FencelessConsumer<kWidth>;
  using Tiles = Schedule<kRows * kCluster, kWidth>;
};

template <class Mma, class Pipeline, class A, class B, int kCount>
__device__ void multiply(Pipeline& pipeline, const A& a, const B& b, int steps,
                         float (&sums)[kCount]) {
  auto sum = as_fragment(sums);
  cute::warpgroup_fence_operand(sum);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const int stage = pipeline.wait();
    cute::warpgroup_arrive();
#pragma unroll
    for (int k = 0; k < 4; ++k) Mma{}.call(a(_, 0, k, stage), b(_, 0, k, stage), sum);
    cute::warpgroup_commit_batch();
    cute::warpgroup_wait<1>();
    if (step > 0) pipeline.release();
  }
  cute::warpgroup_wait<0>();
  cute::warpgroup_fence_operand(sum);
  if (steps > 0) pipeline.release();
}

/// One warpgroup adds a step to its totals while the other multiplies.
template <class C, class Pipeline, int kCount>
__device__ void multiply_split(Pipeline& pipeline, int group, int steps, float (&sums)[kCount]) {
  // A step's sums need registers beside the totals, so a wide tile takes two turns.
  constexpr int kTurns = C::kWidth == 256 ? 2 : 1;
  SplitMma<C::kWidth / kTurns> mma;
  const auto b = mma.get_slice(128 * group).partition_fragment_B(cute::get<1>(pipeline.buffers()));
  const int lane = lane_id();
  const std::uint32_t source =
      address_of(cute::raw_pointer_cast(cute::get<0>(pipeline.buffers()).data()),
                 threadIdx.x / 32 * kStripRows + lane % 16, lane / 16);

#pragma unroll 1
  for (; steps > 0; --steps) {
    const int stage = pipeline.wait();
    // Each half of a is used two to four times, so it is read into registers once.
    std::uint32_t words[16];
    read_fragments(source + stage * kRows * kLineBytes, words);
#pragma unroll
    for (int turn = 0; turn < kTurns; ++turn) {
      float recent[kCount / kTurns];
      multiply_step(mma, words, b(_, turn, _, stage), recent);
      if (turn == kTurns - 1) pipeline.release();
#pragma unroll
      for (int i = 0; i < kCount / kTurns; ++i) sums[turn * kCount / kTurns + i] += recent[i];
    }
  }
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

template <class Pipeline>
struct Storage {
  Staging staging[kConsumerWarps];
  typename Pipeline::Storage pipeline;
};

template <class C, class A, class B, class Store>
__global__ __launch_bounds__(kThreads, 1) void hopper_product(
    const __grid_constant__ A a, const __grid_constant__ B b, const __grid_constant__ Store store,
    const __grid_constant__ Panel panel, const typename C::Tiles tiles, const Exit exit) {
  using Pipeline = block::TmaPipeline<typename C::Consumer, A, B>;
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage<Pipeline>*>(bytes);
  Pipeline pipeline(shared.pipeline, a, b);
  const int warp = cutlass::canonical_warp_idx_sync();
  const int below = blockIdx.x % C::kCluster * kRows;
  const auto for_each_tile = [&](auto f) {
    tiles.for_each(panel, blockIdx.x / C::kCluster, gridDim.x / C::kCluster, f);
  };

  if (warp >= kConsumerWarps) {
    cutlass::arch::warpgroup_reg_dealloc<C::kFull ? 24 : 40>();
    if (warp == kConsumerWarps + 1 && panel.triangle != Triangle::none) {
      follow_previous_kernel();
      for_each_tile([&](const Work& work) {
        if (!is_outside_triangle(panel, work)) return;
        clear_tile<C::kWidth>(panel, work.row + below, work.column);
      });
    }
    if (warp != kConsumerWarps) return;
    const auto tiles_a = cute::flat_divide(a.tma_tensor, Extents<kRows, 64>{});
    const auto tiles_b = cute::flat_divide(b.tma_tensor, Extents<C::kWidth, 64>{});
    for_each_tile([&](const Work& work) {
      follow_previous_kernel();
#pragma unroll 1
      for (int step = work.first; step < work.last; ++step) {
        pipeline.push(tiles_a(_, _, (work.row + below) / kRows, step),
                      tiles_b(_, _, work.column / C::kWidth, step));
      }
    });
  } else {
    cutlass::arch::warpgroup_reg_alloc<C::kFull ? 240 : 232>();
    Staging& staging = shared.staging[warp];
    follow_previous_kernel();
    for_each_tile([&](const Work& work) {
      if (is_outside_triangle(panel, work)) return;
      Slab<C::kWidth> slab{work.row + below + warp * kStripRows, work.column, {}};
      slab.prefetch(panel);
      const int steps = work.last - work.first;
      if constexpr (C::kSplit) {
        multiply_split<C>(pipeline, warp / 4, steps, slab.sums);
      } else {
        using Half = typename C::template Mma<half_t>;
        using Brain = typename C::template Mma<cute::bfloat16_t>;
        const auto slice = Half{}.get_slice(warp / 4 * 128);
        const auto from_a = slice.partition_fragment_A(cute::get<0>(pipeline.buffers()));
        const auto from_b = slice.partition_fragment_B(cute::get<1>(pipeline.buffers()));
        if (panel.input == Format::f16) {
          multiply<Half>(pipeline, from_a, from_b, steps, slab.sums);
        } else {
          multiply<Brain>(pipeline, from_a, from_b, steps, slab.sums);
        }
      }
      if (!slab.lies_in(panel)) return;
      if constexpr (C::kCluster == 1) {
        if (panel.splits > 1 && !slab.merge(panel, work.split)) return;
      }
      if constexpr (C::kSplit) {
        if (!slab.unscale(panel)) {
          cute::tma_store_wait<0>();
          return slab.redo(panel, staging);
        }
      }
      if (exit == Exit::tma) return store_slab<C::kSplit>(panel, store, slab, staging);
      constexpr bool kInPairs = C::kSplit && !C::kFull;
      if constexpr (kInPairs) {
        if (exit == Exit::pairs) return slab.finish_in_pairs(panel);
      }
      slab.template finish<kInPairs>(panel, staging);
    });
    cute::tma_store_wait<0>();
  }
}

template <class C>
void multiply_with(const Panel& panel, cudaStream_t stream) {
  const Operand &from_a = panel.packed_a, &from_b = panel.packed_b;
  const auto a = block::make_tiled_tma_atom(
      cute::SM90_TMA_LOAD{},
      as_tensor<half_t, true>(from_a.data, panel.m, panel.depth, from_a.pitch),
      Swizzled<kRows, 64, C::kStages>{}, Extents<kRows, 64>{});
  const auto b = block::make_tiled_tma_atom(
      cute::SM90_TMA_LOAD{},
      as_tensor<half_t, C::kKMajor>(from_b.data, panel.n, panel.depth, from_b.pitch),
      typename C::LayoutB{}, Extents<C::kWidth, 64>{},
      block::Multicast<Extents<C::kCluster, 1>, block::Dim::N>{});
  const auto store = store_of(panel, from_a.data);

  using A = std::remove_const_t<decltype(a)>;
  using B = std::remove_const_t<decltype(b)>;
  const typename C::Tiles tiles(panel);
  const Launch shape{dim3(tiles.count() * C::kCluster), kThreads,
                     sizeof(Storage<block::TmaPipeline<typename C::Consumer, A, B>>), C::kCluster,
                     /*persistent=*/true};
  launch<hopper_product<C, A, B, std::remove_const_t<decltype(store)>>>(
      panel.op, shape, stream, a, b, store, panel, tiles, exit_for(panel));
}

template <Operands kKind>
void multiply_as(const Panel& panel, Kernel kernel, cudaStream_t stream) {
  if (kernel == Kernel::wide) return multiply_with<Config<kKind, 256, 2>>(panel, stream);
  if constexpr (kKind == Operands::split) {
    if (kernel == Kernel::square) return multiply_with<Config<kKind, 128, 1>>(panel, stream);
  }
  multiply_with<Config<kKind, 64, 1>>(panel, stream);
}

}  // namespace

void multiply_hopper(const Panel& panel, Kernel kernel, cudaStream_t stream) {
  if (panel.input == Format::f32) return multiply_as<Operands::split>(panel, kernel, stream);
  if (panel.packed_b.k_major) return multiply_as<Operands::k_major>(panel, kernel, stream);
  multiply_as<Operands::n_major>(panel, kernel, stream);
}

}  // namespace warpsmith::detail::products
