// The Hopper product of 16-bit operands that has too few tiles for resident blocks to pay, as in a
// layer of a language model with up to a few hundred tokens. It is one launch with no scratch: the
// blocks of a cluster share a tile's range of k, and the tile's width is chosen to fill the GPU.
#include "ops/matmul/cluster_sum.cuh"
#include "ops/matmul/wgmma.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

constexpr int kRows = 128, kWarps = kRows / kStripRows, kThreads = 32 * (kWarps + 1);

template <int kWidth>
struct Storage {
  static constexpr int kStageBytes = (kRows + kWidth) * kLineBytes;
  static constexpr int kStages = (224 << 10) / kStageBytes;

  unsigned char stages[kStages][kStageBytes];  ///< Each has a and then b.
  typename Ring<kStages>::Barriers barriers;
  std::uint64_t delivered;
};

/// Only `rows` of a are loaded. Those below hold whatever was there, and their sums are dropped.
template <class T, int kWidth>
__global__ __launch_bounds__(kThreads,
                             1) void clustered_product(const __grid_constant__ TileMap<2, kRows> a,
                                                       const __grid_constant__ TileMap<2, kWidth> b,
                                                       const __grid_constant__ Panel panel,
                                                       const Shares shares, int rows) {
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage<kWidth>*>(bytes);
  const int warp = cutlass::canonical_warp_idx_sync();
  const ClusterSum<kWarps, kWidth> sum(panel, shares, shared.delivered, ceil_div(rows, kStripRows));
  if (threadIdx.x == 0) sum.prepare();
  if (threadIdx.x == 32 * kWarps) a.prefetch(), b.prefetch(), shared.barriers.prepare();
  __syncthreads();
  const Corner tile = shares.tile(panel, kWidth);
  const Steps steps = shares.steps();
  Ring<Storage<kWidth>::kStages> ring(shared.barriers);

  if (warp == kWarps) {
    if (!cute::elect_one_sync()) return;
    const int2 of_a = a.find(tile.matrix), of_b = b.find(tile.matrix);
    pdl_trigger_then_wait();
#pragma unroll 1
    for (int step = steps.first; step < steps.last; ++step) {
      ring.push((rows + kWidth) * kLineBytes, [&](int stage, std::uint64_t* full) {
        b.load(shared.stages[stage] + a.kTileBytes, full, of_b, tile.column, step);
        a.load(shared.stages[stage], full, of_a, tile.row, step);
      });
    }
    return;
  }
  pdl_trigger_then_wait();
  prefetch_strips(panel, tile.moved(warp * kStripRows, 0), kWidth);
  float sums[kWidth / 2];  // An initializer would become a loop, in local memory.
#pragma unroll
  for (int i = 0; i < kWidth / 2; ++i) sums[i] = 0;
  const int count = steps.last - steps.first;
  if (warp / 4 * 64 >= rows) {
    for (int step = 0; step < count; ++step) ring.wait(), ring.release();
  } else if (b.k_major()) {
    multiply_steps<T, true, true>(ring, shared.stages[0], warp / 4, count, sums);
  } else {
    multiply_steps<T, true, false>(ring, shared.stages[0], warp / 4, count, sums);
  }
  auto* const inbox = reinterpret_cast<float*>(shared.stages);
  sum.free_inbox();
  sum.wait_for_inboxes();
  constexpr int kStrips = kWidth / kStripColumns;
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
    sum.send(sums + 16 * strip, warp * kStrips + strip, inbox);
  }
  sum.template finish<T>(panel, tile, warp, inbox);
}

template <int kWidth>
void multiply_with(const Panel& panel, cudaStream_t stream) {
  const int rows = std::min<std::int64_t>(panel.m, kRows);
  const TileMap<2, kRows> a(panel.op, panel.a, panel.m, panel.k, panel.batch, panel.first_matrix,
                            rows);
  const TileMap<2, kWidth> b(panel.op, panel.b, panel.n, panel.k, panel.batch, panel.first_matrix);
  const Shares shares(panel);
  const Grid grid{shares.grid(panel, kWidth), kThreads, sizeof(Storage<kWidth>), panel.splits};
  if (panel.input == Format::f16) {
    return KernelQueue(panel.op, stream)
        .launch_dependent(clustered_product<__half, kWidth>, grid, a, b, panel, shares, rows);
  }
  KernelQueue(panel.op, stream)
      .launch_dependent(clustered_product<__nv_bfloat16, kWidth>, grid, a, b, panel, shares, rows);
}

}  // namespace

void multiply_clustered(const Panel& panel, int width, cudaStream_t stream) {
  if (width == 64) return multiply_with<64>(panel, stream);
  if (width == 128) return multiply_with<128>(panel, stream);
  if (width == 192) return multiply_with<192>(panel, stream);
  multiply_with<256>(panel, stream);
}

}  // namespace warpsmith::detail::products
