// Adds up a tile over the blocks of a cluster, in a fixed order, and finishes it. Strip i goes to
// the inbox of block i % splits, by stores that count on an mbarrier there. Unlike a cluster
// barrier that orders memory, that takes no fence, and no block has to stay for the others.
#pragma once

#include <cutlass/arch/barrier.h>

#include "ops/matmul/epilogue.cuh"

namespace warpsmith::detail::products {

/// Deals out the tiles, of 128 rows, and their steps. The grid is splits x tiles across x tiles
/// down all the matrices.
struct Shares {
  explicit Shares(const Panel& panel)
      : reciprocal(ceil_div(1U << 16, panel.splits)),
        each(ceil_div(panel.k, step_depth(panel.input)) / panel.splits),
        longer(ceil_div(panel.k, step_depth(panel.input)) % panel.splits),
        down(ceil_div(panel.m, 128)) {}

  dim3 grid(const Panel& panel, int width) const {
    return dim3(panel.splits, ceil_div(panel.n, width), down * panel.matrix_count);
  }

  __device__ Corner tile(const Panel& panel, int width) const {
    const int matrix = panel.matrix_count > 1 ? blockIdx.z / down : 0;
    return {matrix, (static_cast<int>(blockIdx.z) - matrix * down) * 128,
            static_cast<int>(blockIdx.y) * width};
  }

  __device__ Steps steps() const {
    const int split = blockIdx.x, first = split * each + min(split, longer);
    return {first, first + each + (split < longer)};
  }

  unsigned reciprocal;  ///< 2^16 / splits, rounded up.
  int each, longer;     ///< Steps for a block, and the blocks that take one more.
  int down;             ///< Tiles, in each matrix.
};

/// For kWarps warps of 16 x kWidth sums each, which make every call but `prepare`, in this order.
/// The cluster lies along x. An inbox holds the tile's strips and up to 7 more.
template <int kWarps, int kWidth>
class ClusterSum {
  using Barrier = cutlass::arch::ClusterTransactionBarrier;

 public:
  /// `delivered` is in shared memory. Only the first `warps` have rows that count.
  __device__ ClusterSum(const Panel& panel, const Shares& shares, std::uint64_t& delivered,
                        unsigned warps = kWarps)
      : m_splits(panel.splits),
        m_reciprocal(shares.reciprocal),
        m_strips(warps * kAcross),
        m_delivered(&delivered) {}

  /// For one thread, before the block synchronises.
  __device__ void prepare() const {
    const unsigned mine = quotient(m_strips + m_splits - 1 - blockIdx.x);
    Barrier::init(m_delivered, 1);
    Barrier::arrive_and_expect_tx(m_delivered, mine * (m_splits - 1) * kStripSize * sizeof(float));
    cutlass::arch::fence_barrier_init();
  }

  /// This warp has no other use for the inbox's memory any more.
  __device__ static void free_inbox() { cute::cluster_arrive_relaxed(); }

  __device__ void wait_for_inboxes() const {
    cute::cluster_wait();
    sync_warps();  // The cluster's barrier was relaxed.
  }

  /// `sums` are this lane's 16 of strip `index`, counted across and then down.
  __device__ void send(const float* sums, unsigned index, float* inbox) const {
    if (index >= m_strips) return;
    const unsigned slot = quotient(index), owner = index - slot * m_splits;
    auto* const strip =
        reinterpret_cast<float4*>(inbox + (slot * m_splits + blockIdx.x) * kStripSize);
    if (owner == blockIdx.x) {
#pragma unroll
      for (int i = 0; i < 4; ++i, sums += 4) {
        strip[place_of(i, lane_id())] = {sums[0], sums[1], sums[2], sums[3]};
      }
      return;
    }
    const std::uint32_t to = cute::set_block_rank(cute::cast_smem_ptr_to_uint(strip), owner);
    const std::uint32_t barrier =
        cute::set_block_rank(cute::cast_smem_ptr_to_uint(m_delivered), owner);
#pragma unroll
    for (int i = 0; i < 4; ++i, sums += 4) {
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
          "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(to + 16 * place_of(i, lane_id())),
          "f"(sums[0]), "f"(sums[1]), "f"(sums[2]), "f"(sums[3]), "r"(barrier)
          : "memory");
    }
  }

  template <class T = float>
  __device__ void finish(const Panel& panel, Corner tile, int warp, const float* inbox) const {
    const auto finisher_for = [&](unsigned index) {
      return RunFinisher<4, T>(
          panel, tile.moved(index / kAcross * kStripRows, index % kAcross * kStripColumns));
    };
    // A lane sent its rows g and g + 8 side by side. A run of four columns came from two lanes.
    const int piece = lane_id() % 8 / 2, sender = lane_id() / 8 * 4 + lane_id() % 2 * 2;
    unsigned index = warp * m_splits + blockIdx.x;
    RunFinisher<4, T> next = finisher_for(index);
    sync_warps();
    Barrier::wait(m_delivered, 0);
#pragma unroll 1
    while (index < m_strips) {
      const auto* part = reinterpret_cast<const float4*>(inbox + (index - blockIdx.x) * kStripSize);
      const RunFinisher<4, T> finisher = next;
      index += kWarps * m_splits;
      if (index < m_strips) next = finisher_for(index);
      float z[kStripRows] = {};
#pragma unroll 1
      for (unsigned count = 0; count < m_splits; ++count, part += kStripSize / 4) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const float4 four = part[place_of(piece, sender + i % 2) + i / 2 * 16];
          float* const upper = z + i / 2 * 4 + i % 2 * 2;
          upper[0] += four.x, upper[1] += four.y, upper[8] += four.z, upper[9] += four.w;
        }
      }
      finisher.finish(panel, z);
    }
  }

 private:
  static constexpr unsigned kAcross = kWidth / kStripColumns;

  /// Of a lane's four sums for 8 columns of a strip. The swizzle spreads `finish` over the banks.
  __device__ static int place_of(int piece, int lane) {
    return 32 * piece + (lane ^ (piece % 2 + piece / 2 * 4));
  }

  __device__ static void sync_warps() {
    constexpr int kLastNamedBarrier = 7;
    cutlass::arch::NamedBarrier::sync(32 * kWarps, kLastNamedBarrier);
  }

  __device__ unsigned quotient(unsigned small) const { return small * m_reciprocal >> 16; }

  unsigned m_splits, m_reciprocal, m_strips;
  std::uint64_t* m_delivered;
};

}  // namespace warpsmith::detail::products
