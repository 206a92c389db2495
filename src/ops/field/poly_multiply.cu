// Short polynomial products, term by term. A block takes 32 coefficients of the product, one to a
// lane, and its warps share out their terms.
#include <cuda/cmath>

#include "ops/common/vectors.hpp"
#include "ops/field/mersenne.cuh"
#include "ops/field/transform.hpp"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith {
namespace detail {
namespace {

constexpr int kThreads = 512;
constexpr int kWarps = kThreads / 32;
constexpr int kLongestDirect = 4096;
constexpr std::int64_t kLongest = std::int64_t{1} << 30;

__global__ void __launch_bounds__(kThreads) direct_kernel(const PolynomialProduct product) {
  // Term j of the block is a[first + j] times b[top - first - j - (31 - lane)].
  __shared__ __align__(16) std::uint32_t a[kLongestDirect + 4];
  __shared__ std::uint32_t b_reversed[kLongestDirect + 36];
  __shared__ std::uint32_t partial[kWarps][32];
  const auto n = static_cast<int>(product.n);
  const int top = blockIdx.x * 32 + 31;
  const int first = max(top - 31 - (n - 1), 0);
  const int terms = (min(top + 1, n) - first + 3) & ~3;

  constexpr int kLoads = 3;
  for (int base = threadIdx.x; base < terms + 31; base += kLoads * kThreads) {
    uint2 pairs[kLoads];
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      const int i = first + base + k * kThreads;
      pairs[k] = {i < n ? product.a[i] : 0, top - i >= 0 && top - i < n ? product.b[top - i] : 0};
    }
#pragma unroll
    for (int k = 0; k < kLoads; ++k) {
      const int j = base + k * kThreads;
      if (j < terms) a[j] = mersenne::reduce(pairs[k].x);
      if (j < terms + 31) b_reversed[j] = mersenne::reduce(pairs[k].y);
    }
  }
  __syncthreads();

  const int lane = threadIdx.x % 32;
  const int warp = threadIdx.x / 32;
  std::uint64_t sum = 0;
#pragma unroll 4
  for (int j = warp * 4; j < terms; j += kWarps * 4) {
    const uint4 u = *reinterpret_cast<const uint4*>(a + j);
    const std::uint32_t* const v = b_reversed + j + 31 - lane;
    // Four products of residues fit in 64 bits.
    sum += mersenne::fold(std::uint64_t{u.x} * v[0] + std::uint64_t{u.y} * v[1] +
                          std::uint64_t{u.z} * v[2] + std::uint64_t{u.w} * v[3]);
  }
  partial[warp][lane] = mersenne::reduce(sum);
  __syncthreads();

  const int t = top - 31 + lane;
  if (warp > 0 || t >= 2 * n - 1) return;
  sum = 0;
#pragma unroll
  for (const auto& row : partial) sum += row[lane];
  product.c[t] = mersenne::reduce(sum);
}

}  // namespace
}  // namespace detail

void poly_multiply_ff(In<std::uint32_t> a, In<std::uint32_t> b, View<std::uint32_t> c,
                      cudaStream_t stream) {
  using namespace detail;
  constexpr const char* kName = "poly_multiply_ff";
  if (a.size() > kLongest)
    fail(kName, ": a factor has ", a.size(), " coefficients, but at most 2^30 are allowed");
  const Shape wanted{std::max<std::int64_t>(2 * a.size() - 1, 0)};
  const std::int64_t n = check_vectors(kName, {a, b}, c, wanted, InPlace::refused);
  if (n == 0) return;
  const PolynomialProduct product{a.data, b.data, c.data, n};
  if (n > kLongestDirect) return multiply_by_transform(kName, product, stream);
  KernelQueue(kName, stream)
      .launch(direct_kernel, {cuda::ceil_div(c.size(), 32), kThreads}, product);
}

}  // namespace warpsmith
