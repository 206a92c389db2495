// Follows a large Hopper product, and multiplies the tiles that it marked in BF16 thirds. The tier
// inside that kernel has no memory to prefetch into, and waits for every step's loads.
//
// TMA brings steps of 32 FP32 elements into a ring. One warpgroup rewrites b as his and mids in
// place, and as los beside them. Two more split their rows of a in registers, and multiply.
#include "ops/matmul/fp32_stages.cuh"
#include "ops/matmul/full_range.cuh"
#include "ops/matmul/leading_bits.cuh"
#include "ops/matmul/schedule.cuh"
#include "ops/matmul/store.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

using Barrier = cutlass::arch::ClusterBarrier;
using Map = TileMap<4, kMarkedSide>;
using Tiles = Schedule<kMarkedSide, kMarkedSide>;

constexpr int kMultiplyingWarps = 8, kSplittingWarps = 4, kThreads = 512;
constexpr int kStages = 4;
constexpr int kTileBytes = Map::kTileBytes, kStageBytes = 3 * kTileBytes;

struct Storage {
  Staging staging[kMultiplyingWarps];
  unsigned char stages[kStages][kStageBytes];  ///< Each has a, b and b's los.
  Ring<kStages>::Barriers barriers;
  std::uint64_t split[kStages];  ///< mbarriers that every splitting lane arrives on.
};
static_assert(sizeof(Storage) <= 227 << 10);

/// For a whole warp: calls `f(work, marks)` for each of the block's marked tiles. A lane looks at
/// each of the next 32, so that finding no mark takes one load.
template <class F>
__device__ void for_each_marked(const Panel& panel, const Tiles& tiles, F f) {
#pragma unroll 1
  for (int first = blockIdx.x; first < tiles.count(); first += 32 * gridDim.x) {
    const int own = first + lane_id() * gridDim.x;
    const unsigned marks =
        own < tiles.count() ? __ldcg(panel.marks_of(tiles.at(panel, own).at)) : 0;
#pragma unroll 1
    for (unsigned lanes = __ballot_sync(kAllLanes, marks != 0); lanes != 0; lanes &= lanes - 1) {
      const int lane = __ffs(lanes) - 1;
      f(tiles.at(panel, first + lane * gridDim.x), __shfl_sync(kAllLanes, marks, lane));
    }
  }
}

__device__ float factor_for(unsigned marks) { return (marks & kUnscaled) != 0 ? 1 : kThirdsFactor; }

/// Pair j of the values goes to word j of each third.
template <int kCount>
__device__ void split(const float (&values)[kCount], float factor,
                      std::uint32_t (&thirds)[3][kCount / 2]) {
#pragma unroll
  for (int j = 0; j < kCount / 2; ++j) {
    float x = values[2 * j] * factor, y = values[2 * j + 1] * factor;
#pragma unroll
    for (auto& third : thirds) third[j] = take_bf16_parts(x, y);
  }
}

/// A warp's view of the ring.
class Stages {
 public:
  __device__ explicit Stages(Storage& shared) : m_ring(shared.barriers), m_shared(shared) {}

  /// For a splitting warp, which has 32 lines. Lanes l and l + 16 take a line's even and odd
  /// pieces.
  __device__ void split_b(bool k_major, int steps, float factor, int warp) {
    const int first = warp * 32 + lane_id() % 16, half = lane_id() / 16;
    const std::uint32_t source = source_of(b(), k_major, first, half),
                        target = address_of(b(), first, 2 * half);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const int stage = m_ring.wait();
      const std::uint32_t from = source + stage * kStageBytes, to = target + stage * kStageBytes;
      float values[2][16];
      k_major ? load_columns<true>(from, values) : load_columns<false>(from, values);
      __syncwarp();
#pragma unroll
      for (int line = 0; line < 2; ++line) {
        std::uint32_t thirds[3][8];
        split(values[line], factor, thirds);
#pragma unroll
        for (int i = 0; i < 6; ++i) {
          const int third = i / 2, offset = third / 2 * kTileBytes + line * 16 * kLineBytes;
          store_piece((to ^ (third % 2 * 64 + i % 2 * 16)) + offset, thirds[third] + i % 2);
        }
      }
      cutlass::arch::fence_view_async_shared();
      Barrier::arrive(m_shared.split + stage);
    }
  }

  /// For a multiplying warp.
  __device__ void multiply(bool k_major, int steps, float factor, int warp,
                           Slab<kMarkedSide>& slab) {
    using Aside = LeadingBits<kMarkedSide / 2, /*kOverflows=*/true>;
    const Aside aside(m_shared.staging[warp]);
    const std::uint32_t source = source_of(m_shared.stages[0], k_major,
                                           warp * kStripRows + lane_id() / 4, lane_id() % 4 * 2);
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      if (step > 0 && step % Aside::kSteps == 0) aside.take_from(slab.sums, step == Aside::kSteps);
      add_step(source, k_major, factor, slab.sums);
    }
    if (steps > Aside::kSteps) aside.give_back(slab.sums);
#pragma unroll
    for (int i = 0; i < slab.kCount; ++i) slab.sums[i] *= inverse_of(factor * factor);
  }

 private:
  __device__ unsigned char* b() const { return m_shared.stages[0] + kTileBytes; }

  __device__ void add_step(std::uint32_t source, bool k_major, float factor,
                           float (&sums)[kMarkedSide / 2]) {
    const unsigned offset = m_ring.wait() * kStageBytes;
    float values[2][8];
    load_rows(source + offset, k_major, values);
    std::uint32_t upper[3][4], lower[3][4], a[3][8];
    split(values[0], factor, upper), split(values[1], factor, lower);
#pragma unroll
    for (int i = 0; i < 24; ++i) a[i / 8][i % 8] = (i % 2 == 0 ? upper : lower)[i / 8][i % 8 / 2];
    fence_operands(a);
    Barrier::wait(m_shared.split + m_split.stage, m_split.phase);
    m_split.advance();
    const Tile<> tile = Tile<>(b()) + offset;
    float recent[kMarkedSide / 2] = {};
    run_wgmmas(
        [&] {
#pragma unroll
          for (int i = 0; i < 12; ++i) {
            const auto [of_a, of_b] = thirds_of_term(i / 2);
            wgmma<__nv_bfloat16>(recent, a[of_a] + i % 2 * 4,
                                 (tile + of_b / 2 * kTileBytes).block(of_b % 2 * 2 + i % 2), i > 0);
          }
        },
        recent);
    m_ring.release();
#pragma unroll
    for (int i = 0; i < kMarkedSide / 2; ++i) sums[i] += recent[i];
  }

  Ring<kStages> m_ring;
  Storage& m_shared;
  block::detail::Cursor<kStages> m_split;
};

__global__ __launch_bounds__(kThreads,
                             1) void thirds_product(const __grid_constant__ Map a,
                                                    const __grid_constant__ Map b,
                                                    const __grid_constant__ SlabStore store,
                                                    const __grid_constant__ Panel panel,
                                                    const Tiles tiles) {
  extern __shared__ __align__(1024) unsigned char bytes[];
  auto& shared = *reinterpret_cast<Storage*>(bytes);
  if (threadIdx.x < kStages) Barrier::init(shared.split + threadIdx.x, 32 * kSplittingWarps);
  if (threadIdx.x == 32) shared.barriers.prepare();
  __syncthreads();
  const int warp = cutlass::canonical_warp_idx_sync();
  pdl_trigger_then_wait();

  if (warp >= kMultiplyingWarps + kSplittingWarps) {
    cutlass::arch::warpgroup_reg_dealloc<40>();
    if (warp != kMultiplyingWarps + kSplittingWarps) return;
    Ring<kStages> ring(shared.barriers);
    for_each_marked(panel, tiles, [&](const Work& work, unsigned) {
      if (lane_id() == 0) {
        const int2 of_a = a.find(work.at.matrix), of_b = b.find(work.at.matrix);
#pragma unroll 1
        for (int step = 0; step < work.last; ++step) {
          ring.push(2 * kTileBytes, [&](int stage, std::uint64_t* full) {
            b.load(shared.stages[stage] + kTileBytes, full, of_b, work.at.column, step);
            a.load(shared.stages[stage], full, of_a, work.at.row, step);
          });
        }
      }
      __syncwarp();
    });
  } else if (warp >= kMultiplyingWarps) {
    cutlass::arch::warpgroup_reg_dealloc<88>();
    Stages stages(shared);
    for_each_marked(panel, tiles, [&](const Work& work, unsigned marks) {
      stages.split_b(b.k_major(), work.last, factor_for(marks), warp - kMultiplyingWarps);
    });
  } else {
    cutlass::arch::warpgroup_reg_alloc<192>();
    Stages stages(shared);
    for_each_marked(panel, tiles, [&](const Work& work, unsigned marks) {
      Slab<kMarkedSide> slab{work.at.moved(warp * kStripRows, 0), {}};
      stages.multiply(a.k_major(), work.last, factor_for(marks), warp, slab);
      // An unmarked half is finished, and may have added to its own output.
      if ((marks >> warp / 4 & 1) != 0 && slab.lies_in(panel)) {
        store.finish<true>(panel, slab, shared.staging[warp]);
      }
    });
    cute::tma_store_wait<0>();
  }
}

}  // namespace

void multiply_marked(const Panel& panel, cudaStream_t stream) {
  const Tiles tiles(panel);
  const Grid grid{std::min(tiles.count(), multiprocessors_of(panel.op, stream)), kThreads,
                  sizeof(Storage)};
  KernelQueue(panel.op, stream)
      .launch_dependent(thirds_product, grid,
                        Map(panel.op, panel.a, panel.m, panel.k, panel.batch, panel.first_matrix),
                        Map(panel.op, panel.b, panel.n, panel.k, panel.batch, panel.first_matrix),
                        SlabStore(panel, panel.packed_a.data), panel, tiles);
}

}  // namespace warpsmith::detail::products
