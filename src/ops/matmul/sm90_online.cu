// The Hopper products of FP32 operands in place: one launch, and no scratch. With few tiles, the
// blocks of a cluster share a tile's range of k, and add up their sums in shared memory. With many,
// blocks stay resident, and the next tile is loaded and split while the last is stored.
#include "ops/matmul/cluster_sum.cuh"
#include "ops/matmul/online_stages.cuh"
#include "ops/matmul/resident.cuh"
#include "ops/matmul/schedule.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

using namespace online;

template <class Load, class Split, class Multiply>
__device__ void by_role(int warp, Load load, Split split, Multiply multiply) {
  if (warp < kMultiplyingWarps) {
    cutlass::arch::warpgroup_reg_alloc<192>();
    pdl_trigger_then_wait();
    multiply();
  } else if (warp < kMultiplyingWarps + kSplittingWarps) {
    cutlass::arch::warpgroup_reg_dealloc<104>();
    split(warp - kMultiplyingWarps);
  } else {
    cutlass::arch::warpgroup_reg_dealloc<24>();
    if (warp == kMultiplyingWarps + kSplittingWarps && cute::elect_one_sync()) load();
  }
}

template <class C>
__global__ __launch_bounds__(kThreads,
                             1) void online_product(const __grid_constant__ TileMap<4, kRows> a,
                                                    const __grid_constant__ TileMap<4, C::kWidth> b,
                                                    const __grid_constant__ Panel panel,
                                                    const Shares shares) {
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage<C>*>(bytes);
  const int warp = cutlass::canonical_warp_idx_sync();
  const ClusterSum<kMultiplyingWarps, C::kWidth> sum(panel, shares, shared.delivered);
  if (threadIdx.x == 0) a.prefetch(), b.prefetch();
  if (warp == 2 && lane_id() == 0) sum.prepare();
  shared.prepare(warp);
  __syncthreads();
  const Corner tile = shares.tile(panel, C::kWidth);
  const Steps steps = shares.steps();
  Stages<C> stages(shared);

  const auto multiply = [&] {
    Slab<C::kWidth> slab{tile.moved(warp * kStripRows, 0), {}};
    prefetch_strips(panel, slab.at, C::kWidth);
    float recent[C::kWidth / 2] = {};
    const SlabFacts facts = stages.multiply(panel, steps, warp, slab, recent);
    sum.free_inbox();  // It is the ring.
    const auto finish = [&panel, sum, tile, warp,
                         inbox = reinterpret_cast<float*>(shared.stages)](Slab<C::kWidth>& own) {
      sum.wait_for_inboxes();
#pragma unroll
      for (int strip = 0; strip < own.kStrips; ++strip) {
        sum.send(own.sums + 16 * strip, warp * own.kStrips + strip, inbox);
      }
      sum.finish(panel, tile, warp, inbox);
      return true;
    };
    // Doubts get an ending of their own, so that the usual one does not lie behind their code.
    const Doubts doubts = unscale<true>(facts, slab.sums, recent);
    if (holds_in_group(!doubts.any())) {
      finish(slab);
    } else {
      settle_doubts(panel, facts, slab, doubts, shared.staging);
      seldom(slab, finish);
    }
  };
  by_role(
      warp, [&] { stages.load(a, b, tile, steps); }, [&](int own) { stages.split_b(steps, own); },
      multiply);
}

using Tiles = Schedule<kRows, 128>;

template <class C>
__global__ __launch_bounds__(kThreads, 1) void resident_online_product(
    const __grid_constant__ TileMap<4, kRows> a, const __grid_constant__ TileMap<4, C::kWidth> b,
    const __grid_constant__ SlabStore store, const __grid_constant__ Panel panel,
    const Tiles tiles) {
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage<C>*>(bytes);
  const int warp = cutlass::canonical_warp_idx_sync();
  if (threadIdx.x == 0) a.prefetch(), b.prefetch();
  shared.prepare(warp);
  __syncthreads();
  const Steps steps{0, ceil_div(static_cast<int>(panel.k), kStep)};
  Stages<C> stages(shared);
  const auto for_each_tile = [&](auto f) {
#pragma unroll 1
    for (int i = blockIdx.x; i < tiles.count(); i += gridDim.x) f(tiles.corner(panel, i));
  };

  const auto multiply = [&] {
    int index = static_cast<int>(blockIdx.x - gridDim.x);
    const auto advance = [&] { return (index += gridDim.x) < tiles.count(); };
    multiply_tiles<C::kWidth>(panel, store, shared.staging, advance, [&](Slab<C::kWidth>& slab) {
      Stages<C> own(shared);
      if (index != blockIdx.x) own.follow(index / gridDim.x * steps.last);
      slab = {tiles.corner(panel, index).moved(warp * kStripRows, 0), {}};
      prefetch_strips(panel, slab.at, C::kWidth);
      float recent[C::kWidth / 2] = {};
      const SlabFacts facts = own.multiply(panel, steps, warp, slab, recent);
      return Unsettled::of(facts, slab.sums, recent);
    });
  };
  by_role(
      warp, [&] { for_each_tile([&](Corner tile) { stages.load(a, b, tile, steps); }); },
      [&](int own) { for_each_tile([&](Corner) { stages.split_b(steps, own); }); }, multiply);
}

template <class C>
void multiply_with(const Panel& panel, cudaStream_t stream) {
  const TileMap<4, kRows> a(panel.op, panel.a, panel.m, panel.k, panel.batch, panel.first_matrix);
  const TileMap<4, C::kWidth> b(panel.op, panel.b, panel.n, panel.k, panel.batch,
                                panel.first_matrix);
  KernelQueue queue(panel.op, stream);
  if constexpr (C::kWidth == 128) {
    if (panel.splits == 1) {
      const Tiles tiles(panel);
      const Grid grid{std::min(tiles.count(), multiprocessors_of(panel.op, stream)), kThreads,
                      sizeof(Storage<C>)};
      return queue.launch_dependent(resident_online_product<C>, grid, a, b,
                                    SlabStore(panel, panel.a.data), panel, tiles);
    }
  }
  const Shares shares(panel);
  const Grid grid{shares.grid(panel, C::kWidth), kThreads, sizeof(Storage<C>), panel.splits};
  queue.launch_dependent(online_product<C>, grid, a, b, panel, shares);
}

template <bool kKMajor>
void multiply_as(const Panel& panel, Kernel kernel, cudaStream_t stream) {
  if (kernel == Kernel::online_narrow) return multiply_with<Config<64, kKMajor>>(panel, stream);
  multiply_with<Config<128, kKMajor>>(panel, stream);
}

/// Takes the place of any kernel that has a multiprocessor to itself, in a query.
__global__ void stand_in() {}

}  // namespace

int resident_clusters(const char* op, int size) {
  constexpr int kOverHalf = 160 << 10;  // Of a multiprocessor's shared memory.
  return KernelQueue(op, nullptr).resident_clusters(stand_in, {size, 32, kOverHalf, size});
}

void multiply_online(const Panel& panel, Kernel kernel, cudaStream_t stream) {
  (panel.b.k_major ? multiply_as<true> : multiply_as<false>)(panel, kernel, stream);
}

}  // namespace warpsmith::detail::products
