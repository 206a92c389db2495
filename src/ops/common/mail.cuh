// Messages between the blocks of one launch, through memory that nobody has cleared.
//
// A flag that says "written" must first be cleared, which takes another kernel or a grid barrier.
// Instead, a letter carries 64 random bits that belong to its launch, and lands in one access. So
// the receiver's own part of the output can be its mailbox. What lay there before passes for a
// letter with a chance of 2^-64.
//
// A graph replays its launch with the same bits. So each letter must have one receiver, who must
// overwrite it before the kernel ends.
#pragma once

#include <cuda_runtime.h>

#include <atomic>
#include <cstdint>
#include <random>

#include "ops/common/ptx.cuh"

namespace warpsmith::detail {

struct alignas(16) Letter {
  std::uint64_t contents;
  std::uint64_t stamp;
};

class Mail {
 public:
  /// For one launch.
  Mail() : m_stamp(next_stamp()) {}

  /// Starts to fetch a mailbox, so that the first look into it does not wait for memory.
  __device__ static void expect(const Letter* box) { prefetch_to_l2(box); }

  /// Before `post`, if the receiver is to see what this block wrote before its last barrier.
  __device__ static void publish_writes() { asm volatile("fence.acq_rel.gpu;" ::: "memory"); }

  /// The receiver's half of `publish_writes`, once the letter has come.
  __device__ static void see_senders_writes() {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.acquire.gpu;" ::: "memory");
#else
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
  }

  __device__ void post(Letter* box, std::uint64_t contents) const {
    asm volatile(
        "{ .reg .b128 letter; mov.b128 letter, {%1, %2}; st.relaxed.gpu.global.b128 [%0], letter; }"
        :
        : "l"(box), "l"(contents), "l"(m_stamp)
        : "memory");
  }

  /// False if the letter has not come yet.
  __device__ bool look(const Letter* box, std::uint64_t& contents) const {
    std::uint64_t stamp = 0;
    asm volatile(
        "{ .reg .b128 letter; ld.relaxed.gpu.global.b128 letter, [%2]; mov.b128 {%0, %1}, letter; }"
        : "=l"(contents), "=l"(stamp)
        : "l"(box)
        : "memory");
    return stamp == m_stamp;
  }

  __device__ std::uint64_t await(const Letter* box) const {
    std::uint64_t contents = 0;
    while (!look(box, contents)) {
    }
    return contents;
  }

 private:
  static std::uint64_t next_stamp() {
    static std::atomic<std::uint64_t> stamp = [] {
      std::random_device entropy;
      return std::uint64_t{entropy()} << 32 | entropy();
    }();
    return stamp.fetch_add(0x9e3779b97f4a7c15, std::memory_order_relaxed);
  }

  std::uint64_t m_stamp;
};

}  // namespace warpsmith::detail
