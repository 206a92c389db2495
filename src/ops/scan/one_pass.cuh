// A scan of one tile a block, for inputs that the GPU holds at once.
//
// Its time is the latency of one chain: load, total, tell the later blocks, store. So a block sends
// its total first, and works out the prefixes within its tile while the totals travel.
#pragma once

#include <cooperative_groups.h>

#include "ops/common/tagged_flags.cuh"
#include "ops/scan/tile_scan.cuh"

namespace warpsmith::detail {

inline constexpr int kLargestCluster = 16;
inline constexpr int kClusterThreads = 512;
inline constexpr int kClusterQuads = 4;
inline constexpr int kOnePassBlocks = 128;
inline constexpr int kOnePassThreads = 1024;

/// Tiles of equal length, but that the first begins `skip` elements before the input. The last
/// then lacks fewer than 32, and so has room for the flags.
struct OnePass {
  const float* x;
  float* y;
  int n;
  int skip;
};

/// A warp's part of a tile: kQuads rows, in each of which a lane has one quad.
template <class Op, int kQuads>
class WarpSpan {
 public:
  using Local = Op::Local;
  using Total = Op::Total;

  __device__ explicit WarpSpan(const OnePass& pass) {
    const int begin = (blockIdx.x * blockDim.x + threadIdx.x / 32 * 32) * kQuads * 4 - pass.skip;
    m_first = begin + threadIdx.x % 32 * 4;
    m_plain = begin >= 0 && begin + kQuads * 128 <= pass.n &&
              (FloatQuad::phase(pass.x) | FloatQuad::phase(pass.y)) == 0;
    if (m_plain) {
#pragma unroll
      for (int q = 0; q < kQuads; ++q) m_quads[q] = FloatQuad::load_aligned(pass.x + index(q));
    } else {
#pragma unroll
      for (int i = 0; i < 4 * kQuads; ++i) {
        const int at = index(i / 4) + i % 4;
        m_quads[i / 4].at[i % 4] = at >= 0 && at < pass.n ? pass.x[at] : Op::kIdentity;
      }
    }
#pragma unroll
    for (int q = 0; q < kQuads; ++q) m_totals[q] = total_of<Op>(m_quads[q]);
  }

  __device__ Total total() const {
    Local total = m_totals[0];
#pragma unroll
    for (int q = 1; q < kQuads; ++q) total = Op::combine(total, m_totals[q]);
    return Total(combine_warp<Op>(total));
  }

  __device__ void scan() {
    Local total{Op::kIdentity};
#pragma unroll
    for (int q = 0; q < kQuads; ++q) {
      const Scanned<Local> row = scan_warp<Op>(m_totals[q]);
      m_before[q] = Op::combine(total, row.before);
      total = Op::combine(total, row.total);
    }
  }

  /// After `scan`. `start` combines all that comes before the span.
  __device__ void store(const OnePass& pass, Total start) const {
    FloatQuad quads[kQuads];
#pragma unroll
    for (int q = 0; q < kQuads; ++q) quads[q] = prefixes_of<Op>(m_quads[q], start, m_before[q]);
    if (m_plain) {
#pragma unroll
      for (int q = 0; q < kQuads; ++q) quads[q].store_aligned(pass.y + index(q));
    } else {
#pragma unroll
      for (int i = 0; i < 4 * kQuads; ++i) {
        const int at = index(i / 4) + i % 4;
        if (at >= 0 && at < pass.n) pass.y[at] = quads[i / 4].at[i % 4];
      }
    }
  }

 private:
  __device__ int index(int quad) const { return m_first + quad * 128; }

  int m_first;
  bool m_plain;  ///< The span is whole and aligned.
  FloatQuad m_quads[kQuads];
  Local m_totals[kQuads];
  Local m_before[kQuads];
};

/// For a grid of one block or one cluster. Each warp writes its total to the blocks that need it.
template <class Op>
__global__ void __launch_bounds__(kClusterThreads, 1) cluster_kernel(const OnePass pass) {
  constexpr int kMostWarps = kLargestCluster * kClusterThreads / 32;
  using Total = Op::Total;
  __shared__ Total totals[kMostWarps];
  const int lane = threadIdx.x % 32;
  const int rank = (blockIdx.x * blockDim.x + threadIdx.x) / 32;
#if __CUDA_ARCH__ >= 900
  // A block's memory may be written only once the block has started.
  if (gridDim.x > 1) __cluster_barrier_arrive_relaxed();
#endif
  WarpSpan<Op, kClusterQuads> span(pass);
  const Total total = span.total();
  if (gridDim.x == 1) {
    if (lane == 0) totals[rank] = total;
    span.scan();
    __syncthreads();
  } else {
#if __CUDA_ARCH__ >= 900
    __cluster_barrier_wait();
    if (lane >= blockIdx.x && lane < gridDim.x)
      *cooperative_groups::this_cluster().map_shared_rank(totals + rank, lane) = total;
    __cluster_barrier_arrive();
    span.scan();
    __cluster_barrier_wait();
#endif
  }
  Total before{Op::kIdentity};
#pragma unroll
  for (int i = 0; i < kMostWarps; i += 32) {
    if (i + lane < rank) before = Op::combine(before, totals[i + lane]);
  }
  span.store(pass, combine_warp<Op>(before));
}

/// Until a block writes its tile of the output, that holds the flags with the earlier blocks'
/// totals. Thread t writes to block t and reads what block t wrote.
template <class Op, int kQuads>
__global__ void __launch_bounds__(kOnePassThreads, 1)
    flag_kernel(const OnePass pass, const TaggedFlags flags) {
  using Total = Op::Total;
  __shared__ Total by_warp[32];
  __shared__ Total by_senders[kOnePassBlocks / 32];
  const int t = threadIdx.x;
  const int lane = t % 32;
  const auto box = [&](int receiver, int sender) {
    const int first = receiver * blockDim.x * kQuads * 4 - pass.skip;
    return reinterpret_cast<TaggedFlag*>(pass.y + (first + (-FloatQuad::phase(pass.y) & 3))) +
           sender;
  };
  if (t < blockIdx.x) TaggedFlags::expect(box(blockIdx.x, t));
  WarpSpan<Op, kQuads> span(pass);
  const Total total = span.total();
  if (lane == 0) by_warp[t / 32] = total;
  __syncthreads();

  const Total of_warp = lane < blockDim.x / 32 ? by_warp[lane] : Total{Op::kIdentity};
  if (t - lane < gridDim.x) {
    const Total of_tile = combine_warp<Op>(of_warp);
    if (t > blockIdx.x && t < gridDim.x) flags.post(box(t, blockIdx.x), Op::to_payload(of_tile));
  }
  span.scan();
  Total start = combine_warp<Op>(lane < t / 32 ? of_warp : Total{Op::kIdentity});
  if (t < kOnePassBlocks) {
    Total earlier{Op::kIdentity};
    if (t < blockIdx.x) earlier = Op::from_payload(flags.await(box(blockIdx.x, t)));
    earlier = combine_warp<Op>(earlier);
    if (lane == 0) by_senders[t / 32] = earlier;
  }
  __syncthreads();
  Total before = by_senders[0];
#pragma unroll
  for (int i = 1; i < kOnePassBlocks / 32; ++i) before = Op::combine(before, by_senders[i]);
  span.store(pass, Op::combine(before, start));
}

}  // namespace warpsmith::detail
