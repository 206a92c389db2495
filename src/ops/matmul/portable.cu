// The product for sm_80 and later, with cp.async and mma.sync. A block takes one tile of 128 x 128,
// and each of its warps two slabs of 16 x 64. Stages are laid out as on Hopper.
#include "ops/common/ptx.cuh"
#include "ops/matmul/guard.cuh"
#include "ops/matmul/schedule.cuh"
#include "ops/matmul/split.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

constexpr int kSide = 128, kThreads = 256, kStages = 3;
constexpr int kTileBytes = kSide * 128, kStageBytes = 2 * kTileBytes;
using Tiles = Schedule<kSide, kSide>;
using Fragment = std::uint32_t[4];

/// Where a line's 16-byte piece lies in a tile.
__device__ unsigned swizzled(int line, int piece) { return line * 128 + (piece ^ line % 8) * 16; }

/// Where one of the panel's matrices starts, whether the operand was packed or is read in place.
__device__ Operand packed_matrix(const Panel& panel, Operand packed, const Operand& source,
                                 int matrix) {
  packed.data = static_cast<const std::uint16_t*>(packed.data) +
                (packed.data == source.data ? panel.offset(source.batch, matrix)
                                            : matrix * packed.batch.inner);
  return packed;
}

__device__ void fetch_tile(unsigned tile, const Operand& operand, int first, int lines, int depth,
                           int step) {
  const int piece = threadIdx.x % 8, k = step * 64 + piece * 8;
#pragma unroll
  for (int i = 0; i < kSide; i += kThreads / 8) {
    const int line = i + threadIdx.x / 8;
    const int bytes = first + line < lines ? 2 * min(max(depth - k, 0), 8) : 0;
    const auto* const source = static_cast<const std::uint16_t*>(operand.data) +
                               (bytes > 0 ? (first + line) * operand.pitch + k : 0);
    cp_async_16(tile + swizzled(line, piece), source, bytes);
  }
}

/// 16 lines, and block `k` of 16 along them.
__device__ void load_fragment(Fragment& to, unsigned tile, int line, int k) {
  ldmatrix(to, tile + swizzled(line + lane_id() % 16, 2 * k + lane_id() / 16));
}

/// Adds the product of `a` and half `half` of the lines of `b` to four sums.
template <Format kInput>
__device__ void mma(float* sums, const Fragment& a, const Fragment& b, int half) {
  mma_16x8x16<kInput == Format::bf16>(sums, a, b[half], b[half + 2]);
}

template <Format kInput>
__device__ void add_step(float* sums, const Fragment (&a)[4], const Fragment (&b)[4], int half) {
  if constexpr (kInput == Format::f32) {
    // The tensor cores truncate what they add: start from zero, and take the small terms first.
    float recent[4] = {};
#pragma unroll
    for (int k = 0; k < 2; ++k) {
      mma<kInput>(recent, a[k + 2], b[k], half);
      mma<kInput>(recent, a[k], b[k + 2], half);
    }
#pragma unroll
    for (float& sum : recent) sum *= kLowUnit;
#pragma unroll
    for (int k = 0; k < 2; ++k) mma<kInput>(recent, a[k], b[k], half);
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[i] += recent[i];
  } else {
#pragma unroll
    for (int k = 0; k < 4; ++k) mma<kInput>(sums, a[k], b[k], half);
  }
}

template <Format kInput>
__global__ __launch_bounds__(kThreads) void portable_product(const __grid_constant__ Panel panel,
                                                             const Tiles tiles) {
  extern __shared__ __align__(128) unsigned char ring[];
  const auto stages = static_cast<unsigned>(__cvta_generic_to_shared(ring));
  const Work work = tiles.at(panel, blockIdx.x);
  const int warp = threadIdx.x / 32, top = warp / 2 * 32, left = warp % 2 * 64;
  const Operand from_a = packed_matrix(panel, panel.packed_a, panel.a, work.at.matrix);
  const Operand from_b = packed_matrix(panel, panel.packed_b, panel.b, work.at.matrix);
  const auto fetch = [&](int step) {
    if (step < work.last) {
      const unsigned stage = stages + step % kStages * kStageBytes;
      fetch_tile(stage, from_a, work.at.row, panel.m, panel.depth, step);
      fetch_tile(stage + kTileBytes, from_b, work.at.column, panel.n, panel.depth, step);
    }
    cp_async_commit();
  };

  pdl_trigger_then_wait();
  Slab<64> slabs[] = {{work.at.moved(top, left), {}}, {work.at.moved(top + kStripRows, left), {}}};
  for (int ahead = 0; ahead < kStages - 1; ++ahead) fetch(work.first + ahead);
#pragma unroll 1
  for (int step = work.first; step < work.last; ++step) {
    cp_async_wait<kStages - 2>();
    __syncthreads();
    fetch(step + kStages - 1);
    const unsigned stage = stages + step % kStages * kStageBytes;
    Fragment a[2][4];
#pragma unroll
    for (int i = 0; i < 8; ++i) load_fragment(a[i / 4][i % 4], stage, top + i / 4 * 16, i % 4);
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      Fragment b[4];
#pragma unroll
      for (int k = 0; k < 4; ++k) load_fragment(b[k], stage + kTileBytes, left + 16 * j, k);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        add_step<kInput>(slabs[i / 2].sums + 8 * j + i % 2 * 4, a[i / 2], b, i % 2);
      }
    }
  }
  __syncthreads();

  Staging& staging = reinterpret_cast<Staging*>(ring)[warp];
  Slab<64>& slab = slabs[0];
#pragma unroll 1
  for (int turn = 0; turn < 2 && slab.lies_in(panel); ++turn, slab = slabs[1]) {
    if (kInput == Format::f32 && work.last > work.first) {
      const SlabFacts facts = packed_facts(panel, slab.at, work.depths(kInput));
      if (const Doubts doubts = unscale<false>(facts, slab.sums, slab.sums); doubts.any()) {
        seldom(slab, [&panel, &staging, facts, doubts](Slab<64>& copy) {
          if (!resolve(panel, facts, copy, doubts)) copy.redo_plainly(panel, facts.depths, staging);
          return true;
        });
      }
    }
    if (panel.splits == 1 || slab.merge(panel, work.split)) slab.finish(panel, staging);
  }
}

template <Format kInput>
void multiply_as(const Panel& panel, cudaStream_t stream) {
  const Tiles tiles(panel);
  KernelQueue(panel.op, stream)
      .launch_dependent(portable_product<kInput>,
                        {dim3(tiles.count()), kThreads, kStages * kStageBytes}, panel, tiles);
}

}  // namespace

void multiply_portable(const Panel& panel, cudaStream_t stream) {
  if (panel.input == Format::f32) return multiply_as<Format::f32>(panel, stream);
  if (panel.input == Format::f16) return multiply_as<Format::f16>(panel, stream);
  multiply_as<Format::bf16>(panel, stream);
}

}  // namespace warpsmith::detail::products
