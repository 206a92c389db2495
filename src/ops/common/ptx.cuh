// Instructions from sm_80 on that CUDA C++ has no function for. Shared memory goes by its 32-bit
// address.
#pragma once

#include <cstdint>

namespace warpsmith::detail {

/// Unlike fmaxf, it keeps a NaN, and gives it a clear sign bit.
__device__ inline float max_or_nan(float a, float b) {
  float larger;
  asm("max.NaN.f32 %0, %1, %2;" : "=f"(larger) : "f"(a), "f"(b));
  return larger;
}

/// Keeps a value in a register, where the compiler would work it out again at each use.
__device__ inline void keep_in_register(std::uint32_t& value) {
  asm volatile("mov.u32 %0, %0;" : "+r"(value));
}

/// Starts a load from memory that no fence or barrier waits for.
__device__ inline void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

__device__ inline void prefetch_to_l1(const void* address) {
  asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
}

/// Starts to copy `bytes`, and fills the rest of 16 with zeros.
__device__ inline void cp_async_16(unsigned to, const void* from, int bytes) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from), "r"(bytes));
}

__device__ inline void cp_async_commit() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits until at most that many of the thread's groups are left.
template <int kPending>
__device__ void cp_async_wait() {
  asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

__device__ inline void cp_async_wait_all() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Four 8 x 8 matrices of 16-bit elements. Each lane gives the address of one of their 32 rows.
template <bool kTransposed = false>
__device__ void ldmatrix(std::uint32_t (&to)[4], unsigned address) {
  if constexpr (kTransposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
                 : "r"(address)
                 : "memory");
  }
}

/// Adds a (16 x 16) times b (16 x 8), in BF16 or else FP16, to a lane's four sums.
template <bool kBf16>
__device__ void mma_16x8x16(float* sums, const std::uint32_t* a, std::uint32_t b0,
                            std::uint32_t b1) {
#define WARPSMITH_MMA(type)                                                  \
  asm("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
      ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kBf16) {
    WARPSMITH_MMA("bf16");
  } else {
    WARPSMITH_MMA("f16");
  }
#undef WARPSMITH_MMA
}

/// The same for a (16 x 8) times b (8 x 8) in TF32.
__device__ inline void mma_16x8x8_tf32(float* sums, const std::uint32_t* a, std::uint32_t b0,
                                       std::uint32_t b1) {
  asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

}  // namespace warpsmith::detail
