// Adds up a tile over the blocks of a cluster, in a fixed order, and finishes it. Strip i goes to
// the inbox of block i % splits, by stores that count on an mbarrier there. Unlike a cluster
// barrier that orders memory, that takes no fence, and no block has to stay for the others.
#pragma once

#include <warpsmith/block.cuh>

#include "ops/matmul/epilogue.cuh"

namespace warpsmith::detail::products {

/// For kWarps warps of 16 x kWidth sums each, which make every call but `prepare`, in this order.
/// The cluster lies along x. An inbox holds the tile's strips and up to 7 more.
template <int kWarps, int kWidth>
class ClusterSum {
  using Barrier = cutlass::arch::ClusterTransactionBarrier;

 public:
  /// `reciprocal` is 2^16 / splits, rounded up, and `delivered` is in shared memory.
  __device__ ClusterSum(const Panel& panel, unsigned reciprocal, std::uint64_t& delivered)
      : m_splits(panel.splits), m_reciprocal(reciprocal), m_delivered(&delivered) {}

  /// For one thread, before the block synchronises.
  __device__ void prepare() const {
    const unsigned mine = quotient(kStrips + m_splits - 1 - blockIdx.x);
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
    const unsigned slot = quotient(index), owner = index - slot * m_splits;
    auto* const place =
        reinterpret_cast<float4*>(inbox + (slot * m_splits + blockIdx.x) * kStripSize) + lane_id();
    if (owner == blockIdx.x) {
#pragma unroll
      for (int i = 0; i < 4; ++i, sums += 4) place[32 * i] = {sums[0], sums[1], sums[2], sums[3]};
      return;
    }
    const std::uint32_t to = cute::set_block_rank(cute::cast_smem_ptr_to_uint(place), owner);
    const std::uint32_t barrier =
        cute::set_block_rank(cute::cast_smem_ptr_to_uint(m_delivered), owner);
#pragma unroll
    for (int i = 0; i < 4; ++i, sums += 4) {
      asm volatile(
          "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 "
          "[%0], {%1, %2, %3, %4}, [%5];" ::"r"(to + 512 * i),
          "f"(sums[0]), "f"(sums[1]), "f"(sums[2]), "f"(sums[3]), "r"(barrier)
          : "memory");
    }
  }

  /// `row` and `column` are the tile's.
  __device__ void finish(const Panel& panel, int row, int column, int warp,
                         const float* inbox) const {
    const auto finisher_for = [&](unsigned index) {
      return FragmentFinisher(panel, row + index / kAcross * kStripRows,
                              column + index % kAcross * kStripColumns);
    };
    unsigned index = warp * m_splits + blockIdx.x;
    FragmentFinisher next = finisher_for(index);
    sync_warps();
    Barrier::wait(m_delivered, 0);
#pragma unroll 1
    while (index < kStrips) {
      const auto* parts =
          reinterpret_cast<const float4*>(inbox + (index - blockIdx.x) * kStripSize) + lane_id();
      const FragmentFinisher finisher = next;
      index += kWarps * m_splits;
      if (index < kStrips) next = finisher_for(index);
      float z[kStripRows] = {};
#pragma unroll 1
      for (unsigned part = 0; part < m_splits; ++part, parts += kStripSize / 4) {
#pragma unroll
        for (int i = 0; i < 16; i += 4) {
          const float4 four = parts[8 * i];
          z[i] += four.x, z[i + 1] += four.y, z[i + 2] += four.z, z[i + 3] += four.w;
        }
      }
      finisher.finish(panel, z);
    }
  }

 private:
  static constexpr unsigned kAcross = kWidth / kStripColumns;
  static constexpr unsigned kStrips = kWarps * kAcross;

  __device__ static void sync_warps() {
    constexpr int kLastNamedBarrier = 7;
    cutlass::arch::NamedBarrier::sync(32 * kWarps, kLastNamedBarrier);
  }

  __device__ unsigned quotient(unsigned small) const { return small * m_reciprocal >> 16; }

  unsigned m_splits, m_reciprocal;
  std::uint64_t* m_delivered;
};

}  // namespace warpsmith::detail::products
