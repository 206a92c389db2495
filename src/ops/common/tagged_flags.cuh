// Flags between the blocks of one launch, in memory that nobody has cleared.
//
// A plain flag that says "written" must first be cleared, which takes another kernel or a grid
// barrier. A tagged flag has 64 random bits that belong to its launch, and lands with its payload
// in one access. So it can lie in the receiver's own part of the output. What lay there before
// passes for it with a chance of 2^-64.
//
// A graph replays its launch with the same tag. So each flag must have one receiver, who must
// overwrite it before the kernel ends.
#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <cstdint>
#include <random>

#include "ops/common/ptx.cuh"

namespace warpsmith::detail {

struct alignas(16) TaggedFlag {
  std::uint64_t payload;
  std::uint64_t tag;
};

class TaggedFlags {
 public:
  /// For one launch.
  TaggedFlags() : m_tag(next_tag()) {}

  /// Starts to fetch a flag, so that the first look at it does not wait for memory.
  __device__ static void expect(const TaggedFlag* place) { prefetch_to_l2(place); }

  /// Before `post`, if the receiver is to see what this block wrote before its last barrier.
  __device__ static void publish_writes() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

  /// The receiver's half of `publish_writes`, once the flag has come.
  __device__ static void see_senders_writes() {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.acquire.gpu;" ::: "memory");
#else
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
  }

  __device__ void post(TaggedFlag* place, std::uint64_t payload) const {
    asm volatile(
        "{ .reg .b128 flag; mov.b128 flag, {%1, %2}; st.relaxed.gpu.global.b128 [%0], flag; }"
        :
        : "l"(place), "l"(payload), "l"(m_tag)
        : "memory");
  }

  /// False if the flag has not come yet.
  __device__ bool look(const TaggedFlag* place, std::uint64_t& payload) const {
    std::uint64_t tag = 0;
    asm volatile(
        "{ .reg .b128 flag; ld.relaxed.gpu.global.b128 flag, [%2]; mov.b128 {%0, %1}, flag; }"
        : "=l"(payload), "=l"(tag)
        : "l"(place)
        : "memory");
    return tag == m_tag;
  }

  __device__ std::uint64_t await(const TaggedFlag* place) const {
    std::uint64_t payload = 0;
    while (!look(place, payload)) {
    }
    return payload;
  }

 private:
  static std::uint64_t next_tag() {
    static std::atomic<std::uint64_t> tag = [] {
      std::random_device entropy;
      return std::uint64_t{entropy()} << 32 | entropy();
    }();
    return tag.fetch_add(0x9e3779b97f4a7c15, std::memory_order_relaxed);
  }

  std::uint64_t m_tag;
};

}  // namespace warpsmith::detail
