// cumsum and cumprod. Each block scans a tile in registers, publishes its total, and combines the
// totals of all the tiles before it. So the order of operations depends only on the length and the
// GPU, unlike that of a look-back scan.
#include <cooperative_groups.h>

#include <algorithm>
#include <cuda/cmath>

#include "ops/common/ptx.cuh"
#include "ops/common/vectors.hpp"
#include "ops/scan/one_pass.cuh"
#include "ops/scan/tile_scan.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/ops/scan.hpp"

namespace warpsmith {
namespace detail {
namespace {

constexpr int kMostBlocks = 160;
constexpr int kTotalsPerLane = kMostBlocks / 32;
constexpr int kLeastTile = 2048;
constexpr int kMostThreads = 512;
constexpr int kRoundQuads = 8;

/// A warp's combination of the first `count` totals. `totals[i]` is number 32 i + lane.
template <class Op, class Total>
__device__ Total combine_totals(const Total (&totals)[kTotalsPerLane], int count) {
  Total value{Op::kIdentity};
#pragma unroll
  for (int i = 0; i < kTotalsPerLane; ++i) {
    if (i * 32 + threadIdx.x < count) value = Op::combine(value, totals[i]);
  }
  return combine_warp<Op>(value);
}

/// For any input. Block b takes tile b of each round. `board` has room for two rounds' totals.
template <class Op>
__global__ void __launch_bounds__(kMostThreads, 1)
    rounds_kernel(const float* x, float* y, const ScanTiles tiles, typename Op::Total* board) {
  using Total = Op::Total;
  __shared__ Total span_totals[32];
  __shared__ Total span_starts[32];
  const int span = threadIdx.x / 32;
  Total carry{Op::kIdentity};
  Span<Op, kRoundQuads> next(x, tiles, blockIdx.x, span);
  for (std::int64_t tile = blockIdx.x, turn = 0; tile < tiles.count; tile += gridDim.x, turn ^= 1) {
    const SpanScan own(next);
    if (threadIdx.x % 32 == 0) span_totals[span] = own.total();
    // These keep memory busy during the barrier. Warp 0 loads after it, or its fence would wait.
    if (span > 0) next = {x, tiles, tile + gridDim.x, span};
    for (int i = threadIdx.x * 16; i < tiles.length(tile + 2 * gridDim.x); i += blockDim.x * 16)
      prefetch_to_l2(x + tiles.begin(tile + 2 * gridDim.x) + i);
    __syncthreads();

    Total* const posted = board + turn * gridDim.x;
    Total within_tile{Op::kIdentity};
    if (span == 0) {
      const auto block = scan_warp<Op>(threadIdx.x < blockDim.x / 32 ? span_totals[threadIdx.x]
                                                                     : Total{Op::kIdentity});
      within_tile = block.before;
      if (threadIdx.x == 0) posted[blockIdx.x] = block.total;
    }
    cooperative_groups::this_grid().sync();
    if (span == 0) {
      Total totals[kTotalsPerLane];
#pragma unroll
      for (int i = 0; i < kTotalsPerLane; ++i)
        totals[i] = posted[min(i * 32 + threadIdx.x, gridDim.x - 1)];
      const Total before = Op::combine(carry, combine_totals<Op>(totals, blockIdx.x));
      span_starts[threadIdx.x] = Op::combine(before, within_tile);
      carry = Op::combine(carry, combine_totals<Op>(totals, gridDim.x));
    }
    __syncthreads();
    if (span == 0) next = {x, tiles, tile + gridDim.x, span};
    own.store(y, span_starts[span]);
  }
}

ScanTiles cut(std::int64_t n, std::int64_t count) {
  const std::int64_t quads = cuda::ceil_div(n, 4);
  return {n, count, quads % count, static_cast<int>(quads / count)};
}

int threads_for(const ScanTiles& tiles, int quads_each) {
  return static_cast<int>(32 * cuda::ceil_div(tiles.quads + (tiles.longer > 0), 32 * quads_each));
}

/// At most `most_blocks` tiles, of as few threads as can hold the input.
struct Tiling {
  Tiling(std::int64_t n, int quads, int most_blocks, int least_threads)
      : threads(std::max<int>(32 * cuda::ceil_div(n, most_blocks * 32 * quads * 4), least_threads)),
        blocks(cuda::ceil_div(n, threads * quads * 4)),
        skip((blocks * threads * quads * 4 - n) / 32 * 32) {}

  int threads;
  int blocks;
  int skip;
};

/// False if the GPU does not hold the input at once.
template <class Op>
bool scan_in_one_pass(const char* op, const KernelQueue& queue, const float* x, float* y,
                      std::int64_t n) {
  constexpr int kClusterTile = kClusterThreads * kClusterQuads * 4;
  const auto pass_of = [&](const Tiling& tiles) {
    return OnePass{x, y, static_cast<int>(n), tiles.skip};
  };
  if (n <= kClusterTile) {
    const Tiling tile(n, kClusterQuads, 1, 32);
    queue.launch(cluster_kernel<Op>, {1, tile.threads}, pass_of(tile));
    return true;
  }
  static PerDevice<int> clusters;
  const int largest = clusters.get(op, [&](int) {
    return std::min(queue.largest_cluster(cluster_kernel<Op>, kClusterThreads), kLargestCluster);
  });
  const int cluster = std::min(largest, queue.cluster_limit());
  // Flags are faster than a cluster of large tiles, but need an output that holds no input.
  if (n <= cluster * kClusterTile / (x == y ? 1 : 2)) {
    const Tiling tiles(n, kClusterQuads, cluster, 32);
    queue.launch(cluster_kernel<Op>, {tiles.blocks, tiles.threads, 0, tiles.blocks},
                 pass_of(tiles));
    return true;
  }
  const int blocks = std::min(queue.multiprocessors(), kOnePassBlocks);
  if (x == y || n > blocks * kOnePassThreads * 16) return false;
  static_assert(kOnePassBlocks <= 256, "each needs a thread, and a quad of every tile");
  const int quads = n <= blocks * 4096 ? 2 : 4;
  const Tiling tiles(n, quads, blocks, 256);
  queue.launch_cooperative(quads == 2 ? flag_kernel<Op, 2> : flag_kernel<Op, 4>,
                           {tiles.blocks, tiles.threads}, pass_of(tiles), TaggedFlags());
  return true;
}

template <class Op>
void scan(const char* op, In<float> x, View<float> y, cudaStream_t stream) {
  const std::int64_t n = check_vectors(op, {x}, y, x.shape, InPlace::allowed);
  if (n == 0) return;
  const KernelQueue queue(op, stream);
  if (scan_in_one_pass<Op>(op, queue, x.data, y.data, n)) return;
  const auto blocks =
      std::min<std::int64_t>({n / kLeastTile, queue.multiprocessors(), kMostBlocks});
  const ScanTiles tiles =
      cut(n, blocks * cuda::ceil_div(n, blocks * kMostThreads * kRoundQuads * 4));
  const Scratch board = queue.scratch(2 * blocks * sizeof(typename Op::Total));
  queue.launch_cooperative(rounds_kernel<Op>, {blocks, threads_for(tiles, kRoundQuads)}, x.data,
                           y.data, tiles, static_cast<Op::Total*>(board.data()));
}

}  // namespace
}  // namespace detail

void cumsum(In<float> x, View<float> y, cudaStream_t stream) {
  detail::scan<detail::RunningSum>("cumsum", x, y, stream);
}

void cumprod(In<float> x, View<float> y, cudaStream_t stream) {
  detail::scan<detail::RunningProduct>("cumprod", x, y, stream);
}

}  // namespace warpsmith
