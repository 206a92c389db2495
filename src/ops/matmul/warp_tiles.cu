// Products that read their FP32 operands in place. One launch with no scratch makes this the
// quickest way for small ones. Each warp takes a tile, or a part of a tile's range of k.
#include "ops/common/ptx.cuh"
#include "ops/matmul/direct.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

/// The 128-byte lines that an operand spans, or 0 if it is too large to fetch ahead.
int lines_to_prefetch(const Panel& panel, const Operand& operand, std::int64_t count) {
  const std::int64_t bytes = count * panel.k * sizeof(float);
  const bool dense = operand.pitch == (operand.k_major ? panel.k : count);
  return dense && panel.matrices() == 1 && bytes <= 8 << 20 ? bytes / 128 : 0;
}

/// The whole grid brings an operand to L2, so that only a warp's first step waits for memory.
__device__ void prefetch_operand(const Operand& operand, int lines) {
  const std::int64_t blocks = std::int64_t{gridDim.x} * gridDim.y;
#pragma unroll 1
  for (std::int64_t i =
           (blockIdx.y * gridDim.x + blockIdx.x) * 32 + lane_id() + threadIdx.x / 32 * blocks * 32;
       i < lines; i += blocks * blockDim.x) {
    prefetch_to_l2(static_cast<const char*>(operand.data) + i * 128);
  }
}

/// The tiles of a block lie above one another, and share b through L1.
template <class Tile>
__global__ __launch_bounds__(kTileWarps * 32,
                             1) void warp_tiles(const __grid_constant__ Panel panel, int a_lines,
                                                int b_lines) {
  extern __shared__ __align__(16) float floats[];
  const int warp = threadIdx.x / 32, part = warp & (panel.splits - 1);
  const int row = ((blockIdx.x * kTileWarps + warp) >> (__ffs(panel.splits) - 1)) * Tile::kRows;
  const Corner at{static_cast<int>(blockIdx.z), row, static_cast<int>(blockIdx.y) * Tile::kColumns};
  const bool busy = row < panel.m;
  pdl_trigger_then_wait();
  prefetch_operand(panel.a, a_lines);
  prefetch_operand(panel.b, b_lines);
  if (busy) {
    if (part == panel.splits - 1) prefetch_strips(panel, at, Tile::kColumns);
    Tile::multiply(panel, at, floats + warp * Tile::kFloats, part, panel.splits);
  }
  if (panel.splits > 1) __syncthreads();

  constexpr int kAcross = Tile::kColumns / kStripColumns;
#pragma unroll 1
  for (int strip = part; busy && strip < Tile::kStrips; strip += panel.splits) {
    const Corner corner = at.moved(strip / kAcross * kStripRows, strip % kAcross * kStripColumns);
    if (corner.row >= panel.m || corner.column >= panel.n) continue;
    finish_parts(panel, corner, panel.splits, [&](int other) {
      return floats + (warp - part + other) * Tile::kFloats + strip * kStripSize;
    });
  }
}

template <class Tile>
void multiply_with(const Panel& panel, cudaStream_t stream) {
  const int rows = kTileWarps / panel.splits * Tile::kRows;
  const Grid grid{
      dim3(ceil_div(panel.m, rows), ceil_div(panel.n, Tile::kColumns), panel.matrix_count),
      kTileWarps * 32, kTileWarps * Tile::kFloats * sizeof(float)};
  KernelQueue(panel.op, stream)
      .launch_dependent(warp_tiles<Tile>, grid, panel, lines_to_prefetch(panel, panel.a, panel.m),
                        lines_to_prefetch(panel, panel.b, panel.n));
}

template <bool kKMajor>
void multiply_directly(const Panel& panel, bool large, cudaStream_t stream) {
  if (large) return multiply_with<DirectTile<2, 2, 1, kKMajor>>(panel, stream);
  multiply_with<DirectTile<1, 1, 2, kKMajor>>(panel, stream);
}

}  // namespace

void multiply_in_place(const Panel& panel, Kernel kernel, cudaStream_t stream) {
  if (kernel == Kernel::plain_small) return multiply_with<PlainTile<1, 1, 32>>(panel, stream);
  if (kernel == Kernel::plain_large) return multiply_with<PlainTile<2, 2, 8>>(panel, stream);
  const bool large = kernel == Kernel::direct_large;
  if (panel.b.k_major) return multiply_directly<true>(panel, large, stream);
  multiply_directly<false>(panel, large, stream);
}

}  // namespace warpsmith::detail::products
