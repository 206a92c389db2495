// The wgmma instructions of the Hopper products, on tiles as tma.cuh lays them out.
#pragma once

#include <cute/arch/copy_sm75.hpp>

#include "ops/common/ptx.cuh"
#include "ops/common/wgmma.cuh"
#include "ops/matmul/epilogue.cuh"
#include "ops/matmul/split.cuh"
#include "ops/matmul/tma.cuh"

namespace warpsmith::detail::products {

/// How wgmma finds a tile of 16-bit elements.
template <bool kKMajor = true>
class Tile {
 public:
  __device__ explicit Tile(const void* start) {
    m_descriptor.bitfield.start_address_ = cute::cast_smem_ptr_to_uint(start) / 16;
    m_descriptor.bitfield.leading_byte_offset_ = kKMajor ? 1 : 64 * kLineBytes / 16;
    m_descriptor.bitfield.stride_byte_offset_ = 8 * kLineBytes / 16;
    m_descriptor.bitfield.layout_type_ = static_cast<std::uint8_t>(gmma::LayoutType::B128);
  }

  /// The tile that lies `bytes` further on.
  __device__ Tile operator+(unsigned bytes) const {
    Tile later = *this;
    later.m_descriptor.reg32_[0] += bytes / 16;
    return later;
  }

  /// Block `i` of 16 along k.
  __device__ std::uint64_t block(int i) const {
    return (*this + i * (kKMajor ? 32 : 16 * kLineBytes)).m_descriptor;
  }

 private:
  cute::GmmaDescriptor m_descriptor;
};

/// Runs the wgmmas that `issue` starts on `sums`. Work that came before the wait could be given the
/// registers of the first operands, though the tensor cores may still be reading them.
template <class Issue, class... Sums>
__device__ void run_wgmmas(Issue issue, Sums&... sums) {
  (fence_operands(sums), ...);
  cute::warpgroup_arrive();
  issue();
  cute::warpgroup_commit_batch();
  cute::warpgroup_wait<0>();
  (fence_operands(sums), ...);
}

/// Waits for all but kPending batches of wgmmas, and adds `sums` times `factor` to `totals` while
/// those run. That is safe, as it takes no new register.
template <int kPending, int kCount>
__device__ void add_when_done(float (&totals)[kCount], float (&sums)[kCount], float factor = 1) {
  cute::warpgroup_wait<kPending>();
  fence_operands(sums);
#pragma unroll
  for (int i = 0; i < kCount; ++i) totals[i] = fmaf(sums[i], factor, totals[i]);
  fence_operands(totals);
}

/// Adds `steps` of 16-bit operands to the sums of a warpgroup's 64 rows. Each of the ring's stages
/// has 128 rows of a, and then b.
template <class T, bool kAKMajor, bool kBKMajor, class Stages, int kCount>
__device__ void multiply_steps(Stages& ring, const unsigned char* stages, int group, int steps,
                               float (&sums)[kCount]) {
  constexpr Major kOfA = kAKMajor ? Major::K : Major::MN, kOfB = kBKMajor ? Major::K : Major::MN;
  const Tile<kAKMajor> a(stages + group * 64 * kLineBytes);
  const Tile<kBKMajor> b(stages + 128 * kLineBytes);
  fence_operands(sums);
#pragma unroll 1
  for (int step = 0; step < steps; ++step) {
    const unsigned offset = ring.wait() * (128 + 2 * kCount) * kLineBytes;
    cute::warpgroup_arrive();
#pragma unroll
    for (int k = 0; k < 4; ++k)
      wgmma<T, kOfB, kOfA>(sums, (a + offset).block(k), (b + offset).block(k), true);
    cute::warpgroup_commit_batch();
    cute::warpgroup_wait<1>();
    if (step > 0) ring.release();
  }
  cute::warpgroup_wait<0>();
  fence_operands(sums);
  if (steps > 0) ring.release();
}

/// The shared address of a 16-byte piece of a swizzled tile. Other pieces of its row differ in bits
/// 4 to 6.
__device__ inline std::uint32_t address_of(const void* tile, int row, int piece) {
  std::uint32_t address =
      cute::cast_smem_ptr_to_uint(tile) + row * kLineBytes + (piece ^ row % 8) * 16;
  keep_in_register(address);
  return address;
}

/// The sums of a warpgroup's 64 split rows. Along k, blocks 0 and 1 of a step are hi, and blocks 2
/// and 3 are lo.
///
/// The tensor cores truncate what they add. So hi * hi starts from zero at each step and is added
/// to the totals with rounding. The small terms can bear truncation, and stay on the tensor cores.
template <int kCount>
class SplitSums {
 public:
  /// A lane passes the address of piece `lane / 16` of its warp's row `lane % 16` of a.
  /// `release()` is called once the step has been read.
  template <class Release>
  __device__ void add(std::uint32_t address, Tile<> a, Tile<> b, float (&totals)[kCount],
                      Release release) {
    // The his of a are used twice, so they are read into registers.
    std::uint32_t high[2][4];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      ldmatrix(high[i], address ^ i * 32);
    }
    fence_operands(recent), fence_operands(m_low);
    cute::warpgroup_arrive();
#pragma unroll
    for (int i = 0; i < 2; ++i) wgmma<__half>(recent, high[i], b.block(i), i > 0);
    cute::warpgroup_commit_batch();
#pragma unroll
    for (int i = 0; i < 2; ++i) wgmma<__half>(m_low, a.block(i + 2), b.block(i), true);
#pragma unroll
    for (int i = 0; i < 2; ++i) wgmma<__half>(m_low, high[i], b.block(i + 2), true);
    cute::warpgroup_commit_batch();
    add_when_done<1>(totals, recent);
    cute::warpgroup_wait<0>();
    fence_operands(m_low);
    release();
  }

  __device__ void close(float (&totals)[kCount]) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) totals[i] = fmaf(m_low[i], kLowUnit, totals[i]);
  }

  /// The last step's. Left unset, it would hold its registers through the whole kernel.
  float recent[kCount] = {};

 private:
  float m_low[kCount] = {};
};

/// Whether it holds in all kThreads that meet at the named barrier. It also orders their accesses.
template <int kThreads>
__device__ bool holds_in_all(bool holds, int barrier) {
  int all;
  asm volatile(
      "{ .reg .pred p; setp.ne.b32 p, %1, 0; barrier.red.and.pred p, %2, %3, p;\n"
      "  selp.b32 %0, 1, 0, p; }"
      : "=r"(all)
      : "r"(static_cast<int>(holds)), "r"(barrier), "n"(kThreads)
      : "memory");
  return !__any_sync(kAllLanes, all == 0);  // Now ptxas knows that the lanes agree.
}

}  // namespace warpsmith::detail::products
