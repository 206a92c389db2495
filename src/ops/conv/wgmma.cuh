// Hopper's products of 64 x 16 parts in registers with 16 x 8n parts in shared memory.
#pragma once

#include <cstdint>

#include "ops/conv/elements.cuh"

namespace warpsmith::detail::conv {

/// Describes 8 x 8 matrices of 128 bytes each. The distances, in bytes, are to the matrix with the
/// next 8 terms and to the one with the next 8 results. Adding 1 moves the start by 16 bytes.
__device__ inline std::uint64_t describe(const void* start, int to_terms, int to_results) {
  return shared_address(start) % (1 << 18) / 16 | std::uint64_t(to_terms / 16) << 16 |
         std::uint64_t(to_results / 16) << 32;
}

/// Keeps the compiler from moving work on these registers past a fence or a wait.
template <int kQuads>
__device__ void pin(float (&sums)[kQuads][4]) {
#pragma unroll
  for (int i = 0; i < 4 * kQuads; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4]));
}

__device__ inline void pin(std::uint32_t (&a)[4]) {
  asm volatile("" : "+r"(a[0]), "+r"(a[1]), "+r"(a[2]), "+r"(a[3]));
}

/// Lets wgmma see what the thread has stored to shared memory.
__device__ inline void fence_async_proxy() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

__device__ inline void fence_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

__device__ inline void commit_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits for all but the last kPending commits.
template <int kPending>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(kPending) : "memory");
}

/// Ends the last two commits: adds the first, `main`, to the sums while `cross` is still running.
template <int kQuads>
__device__ void finish_products(float (&sums)[kQuads][4], float (&main)[kQuads][4],
                                float (&cross)[kQuads][4], float unscale) {
  await_products<1>();
  pin(main);
  add_scaled(sums, main, unscale);
  pin(sums);
  await_products<0>();
  pin(cross);
}

// clang-format off
#define WARPSMITH_QUAD(i) "+f"(sums[i][0]), "+f"(sums[i][1]), "+f"(sums[i][2]), "+f"(sums[i][3])
#define WARPSMITH_QUADS_5 WARPSMITH_QUAD(0), WARPSMITH_QUAD(1), WARPSMITH_QUAD(2), WARPSMITH_QUAD(3), WARPSMITH_QUAD(4)
#define WARPSMITH_QUADS_7 WARPSMITH_QUADS_5, WARPSMITH_QUAD(5), WARPSMITH_QUAD(6)
#define WARPSMITH_QUADS_8 WARPSMITH_QUADS_7, WARPSMITH_QUAD(7)
#define WARPSMITH_QUADS_9 WARPSMITH_QUADS_8, WARPSMITH_QUAD(8)
#define WARPSMITH_QUADS_11 WARPSMITH_QUADS_9, WARPSMITH_QUAD(9), WARPSMITH_QUAD(10)
#define WARPSMITH_QUADS_13 WARPSMITH_QUADS_11, WARPSMITH_QUAD(11), WARPSMITH_QUAD(12)
#define WARPSMITH_NAMES_5 "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19"
#define WARPSMITH_NAMES_7 WARPSMITH_NAMES_5 ",%20,%21,%22,%23,%24,%25,%26,%27"
#define WARPSMITH_NAMES_8 WARPSMITH_NAMES_7 ",%28,%29,%30,%31"
#define WARPSMITH_NAMES_9 WARPSMITH_NAMES_8 ",%32,%33,%34,%35"
#define WARPSMITH_NAMES_11 WARPSMITH_NAMES_9 ",%36,%37,%38,%39,%40,%41,%42,%43"
#define WARPSMITH_NAMES_13 WARPSMITH_NAMES_11 ",%44,%45,%46,%47,%48,%49,%50,%51"

/// Defines `name`, which starts `sums = a * b`, or `sums += a * b` if `add`.
#define WARPSMITH_PRODUCT(name, type, quads, columns, operands, flag)                          \
  __device__ inline void name(float (&sums)[quads][4], const std::uint32_t (&a)[4],            \
                              std::uint64_t b, bool add) {                                     \
    asm volatile("{.reg .pred add; setp.ne.b32 add, " flag ", 0;"                              \
                 "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32." #type "." #type " "   \
                 "{" WARPSMITH_NAMES_##quads "}, " operands ", add, 1, 1, 0;}"                 \
                 : WARPSMITH_QUADS_##quads                                                     \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(int{add}));         \
  }
// clang-format on

WARPSMITH_PRODUCT(start_product, f16, 7, 56, "{%28,%29,%30,%31}, %32", "%33")
WARPSMITH_PRODUCT(start_product, f16, 8, 64, "{%32,%33,%34,%35}, %36", "%37")
WARPSMITH_PRODUCT(start_product, f16, 9, 72, "{%36,%37,%38,%39}, %40", "%41")
WARPSMITH_PRODUCT(start_product, f16, 11, 88, "{%44,%45,%46,%47}, %48", "%49")
WARPSMITH_PRODUCT(start_product, f16, 13, 104, "{%52,%53,%54,%55}, %56", "%57")
WARPSMITH_PRODUCT(start_bf16_product, bf16, 8, 64, "{%32,%33,%34,%35}, %36", "%37")

#undef WARPSMITH_PRODUCT

/// The high and low parts of a matrix in registers.
struct Operand {
  std::uint32_t high[4];
  std::uint32_t low[4];
};

/// Does the products that a pass of this Kind needs, for kSteps steps. `high(step)` and `low(step)`
/// describe the parts in shared memory. High times high goes to `sums`, and the rest to `cross`.
template <class Kind, int kSteps, class High, class Low>
__device__ void multiply_chain(float (&sums)[8][4], float (&main)[8][4], float (&cross)[8][4],
                               const Operand (&a)[kSteps], High high, Low low, float unscale) {
  const auto start = [](auto& to, const auto& part, std::uint64_t b, bool add) {
    Kind::kBf16 ? start_bf16_product(to, part, b, add) : start_product(to, part, b, add);
  };
  pin(cross);
  fence_products();
  if constexpr (Kind::kHighHigh) {
#pragma unroll
    for (int step = 0; step < kSteps; ++step) start(main, a[step].high, high(step), step > 0);
    commit_products();
  }
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    start(cross, a[step].low, high(step), true);
    start(cross, a[step].high, low(step), true);
    if (Kind::kLowLow) start(cross, a[step].low, low(step), true);
  }
  commit_products();
  if constexpr (Kind::kHighHigh) {
    finish_products(sums, main, cross, unscale);
  } else {
    await_products<0>();
    pin(cross);
  }
}

}  // namespace warpsmith::detail::conv
