// Combines the states of the threads that share a line: by shuffles within a warp, through shared
// memory within a block and a cluster, and through global memory within a cooperative grid. The
// order is fixed by the plan, so the result has the same bits on every run.
#pragma once

#include <cooperative_groups.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <utility>

#include "warpsmith/detail/axis_plan.hpp"

namespace warpsmith::detail {

__device__ inline unsigned char* shared_memory() {
  extern __shared__ __align__(16) unsigned char warpsmith_shared_memory[];
  return warpsmith_shared_memory;
}

/// One state for each column of a pack, or a single one for a row.
template <class Op, int kLanes>
struct States {
  __device__ static States identity(const Op& op) {
    States states;
#pragma unroll
    for (auto& state : states.lane) state = op.identity();
    return states;
  }

  __device__ void absorb(const Op& op, const States& other) {
#pragma unroll
    for (int i = 0; i < kLanes; ++i) lane[i] = op.combine(lane[i], other.lane[i]);
  }

  __device__ States shuffled(int lane_mask) const {
    std::uint32_t words[(sizeof(States) + 3) / 4] = {};
    memcpy(words, this, sizeof(States));
#pragma unroll
    for (auto& word : words) word = __shfl_xor_sync(0xffffffffU, word, lane_mask);
    States other;
    memcpy(&other, words, sizeof(States));
    return other;
  }

  decltype(std::declval<Op>().identity()) lane[kLanes];
};

/// A thread's place in an AxisPlan. The grid is teams x blocks.
class Team {
 public:
  Team(const AxisPlan& plan, void* totals)
      : m_across_bits(std::countr_zero<unsigned>(plan.across)),
        m_along_bits(std::countr_zero<unsigned>(plan.along)),
        m_exchange(plan.exchange),
        m_totals(totals) {}

  __device__ int along() const { return 1 << m_along_bits; }
  /// Which of its block's `along` threads on the line this is.
  __device__ int thread_rank() const { return (threadIdx.x >> m_across_bits) & (along() - 1); }
  /// Which of its team's blocks this is.
  __device__ static int rank() { return blockIdx.y; }
  __device__ std::int64_t line() const {
    return std::uint64_t{blockIdx.x} * (blockDim.x >> m_along_bits) +
           ((group() << m_across_bits) + column());
  }

  /// Gives every thread the total of its block's share of its line.
  template <class Op, class S>
  __device__ S within_block(const Op& op, S states) const {
    const int threads = across() << m_along_bits;
    states = within_warp(op, states, min(threads, 32));
    if (threads <= 32) return states;
    S* const slots = reinterpret_cast<S*>(shared_memory()) + column();
    if (threadIdx.x % 32 < across()) slots[threadIdx.x / 32 << m_across_bits] = states;
    __syncthreads();
    const int warps = threads / 32;
    const S* const first = slots + (group() * warps << m_across_bits);
    return gather(op, warps, [&](int warp) { return first[warp << m_across_bits]; });
  }

  /// Gives every thread the total of its line. All threads call it, and `leave` before they exit.
  template <class Op, class S>
  __device__ S all_reduce(const Op& op, S states) const {
    // A loop, so that the two rounds of a grid share their code.
#pragma unroll 1
    for (bool last = m_exchange != Exchange::grid;; last = true) {
      states = within_block(op, states);
      if (last) break;
      states = share_with_grid(op, states);
    }
#if __CUDA_ARCH__ >= 900
    if (m_exchange == Exchange::cluster) {
      S* const total =
          reinterpret_cast<S*>(shared_memory()) + blockDim.x / 32 * across() + column();
      if (thread_rank() == 0) *total = states;
      const auto cluster = cooperative_groups::this_cluster();
      cluster.sync();
      states =
          gather(op, gridDim.y, [&](int rank) { return *cluster.map_shared_rank(total, rank); });
      __cluster_barrier_arrive_relaxed();
    }
#endif
    return states;
  }

  /// A block's shared memory must outlive the other blocks' reads of it.
  __device__ void leave() const {
#if __CUDA_ARCH__ >= 900
    if (m_exchange == Exchange::cluster) __cluster_barrier_wait();
#endif
  }

 private:
  __device__ int across() const { return 1 << m_across_bits; }
  __device__ int column() const { return threadIdx.x & (across() - 1); }
  __device__ int group() const { return threadIdx.x >> (m_across_bits + m_along_bits); }

  /// Combines the threads of each run of `threads` in a warp that have the same column.
  template <class Op, class S>
  __device__ S within_warp(const Op& op, S states, int threads) const {
#pragma unroll 1
    for (int mask = across(); mask < threads; mask *= 2) states.absorb(op, states.shuffled(mask));
    return states;
  }

  /// Every warp combines `slot(0)` to `slot(count - 1)` for itself. `count` is a power of two.
  template <class Op, class Slot>
  __device__ auto gather(const Op& op, int count, Slot slot) const {
    const int readers = min(count, 32 >> m_across_bits);
    const int reader = (threadIdx.x >> m_across_bits) & (readers - 1);
    auto states = slot(reader);
#pragma unroll 1
    for (int i = reader + readers; i < count; i += readers) states.absorb(op, slot(i));
    return within_warp(op, states, readers << m_across_bits);
  }

  /// Publishes the block's total, and deals the team's totals out among the block's threads.
  template <class Op, class S>
  __device__ S share_with_grid(const Op& op, const S& total) const {
    S* const totals =
        static_cast<S*>(m_totals) + (blockIdx.x * gridDim.y << m_across_bits) + column();
    if (thread_rank() == 0) totals[rank() << m_across_bits] = total;
    cooperative_groups::this_grid().sync();
    S states = S::identity(op);
#pragma unroll 1
    for (int block = thread_rank(); block < gridDim.y; block += along()) {
      states.absorb(op, totals[block << m_across_bits]);
    }
    return states;
  }

  int m_across_bits;
  int m_along_bits;
  Exchange m_exchange;
  void* m_totals;
};

}  // namespace warpsmith::detail
