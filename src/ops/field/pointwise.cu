// The two field ops that stream: each thread stores 16 bytes at a time where the arrays allow.
#include <cuda/cmath>

#include "ops/common/vectors.hpp"
#include "ops/field/mersenne.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/ops/field.hpp"

namespace warpsmith {
namespace detail {
namespace {

constexpr int kThreads = 256;
constexpr int kPointsPerThread = 2;

__device__ std::uint32_t multiply(std::uint32_t a, std::uint32_t b) {
  return mersenne::reduce(std::uint64_t{a} * b);
}

__global__ void __launch_bounds__(kThreads)
    multiply_kernel(const std::uint32_t* a, const std::uint32_t* b, std::uint32_t* c,
                    std::int64_t n, bool aligned) {
  const std::int64_t first = std::int64_t{blockIdx.x} * kThreads * 4;
  if (aligned && first + kThreads * 4 <= n) {
    const uint4 u = reinterpret_cast<const uint4*>(a + first)[threadIdx.x];
    const uint4 v = reinterpret_cast<const uint4*>(b + first)[threadIdx.x];
    reinterpret_cast<uint4*>(c + first)[threadIdx.x] = {multiply(u.x, v.x), multiply(u.y, v.y),
                                                        multiply(u.z, v.z), multiply(u.w, v.w)};
    return;
  }
  uint2 pairs[4];
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const std::int64_t i = first + k * kThreads + threadIdx.x;
    if (i < n) pairs[k] = {a[i], b[i]};
  }
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const std::int64_t i = first + k * kThreads + threadIdx.x;
    if (i < n) c[i] = multiply(pairs[k].x, pairs[k].y);
  }
}

__global__ void __launch_bounds__(kThreads)
    negate_kernel(const std::uint64_t* xs, const std::uint64_t* ys, std::uint64_t p,
                  std::uint64_t* points, std::int64_t n, bool aligned) {
  const std::int64_t first = std::int64_t{blockIdx.x} * kThreads * kPointsPerThread + threadIdx.x;
  ulonglong2 own[kPointsPerThread];
#pragma unroll
  for (int k = 0; k < kPointsPerThread; ++k) {
    const std::int64_t i = first + k * kThreads;
    if (i < n) own[k] = {xs[i], ys[i]};
  }
#pragma unroll
  for (int k = 0; k < kPointsPerThread; ++k) {
    const std::int64_t i = first + k * kThreads;
    if (i >= n) break;
    std::uint64_t y = own[k].y;
    if (y >= p) y %= p;  // Rare, and slow: the GPU has no 64-bit divider.
    y = y == 0 ? 0 : p - y;
    if (aligned) {
      reinterpret_cast<ulonglong2*>(points)[i] = {own[k].x, y};
    } else {
      points[2 * i] = own[k].x;
      points[2 * i + 1] = y;
    }
  }
}

}  // namespace
}  // namespace detail

void vector_multiply_ff(In<std::uint32_t> a, In<std::uint32_t> b, View<std::uint32_t> c,
                        cudaStream_t stream) {
  using namespace detail;
  constexpr const char* kName = "vector_multiply_ff";
  const std::int64_t n = check_vectors(kName, {a, b}, c, a.shape, InPlace::allowed);
  if (n == 0) return;
  const bool aligned = is_aligned(a.data, 16) && is_aligned(b.data, 16) && is_aligned(c.data, 16);
  KernelQueue(kName, stream)
      .launch(multiply_kernel, {cuda::ceil_div(n, 4 * kThreads), kThreads}, a.data, b.data, c.data,
              n, aligned);
}

void ecc_point_negation(In<std::uint64_t> xs, In<std::uint64_t> ys, std::uint64_t p,
                        View<std::uint64_t> points, cudaStream_t stream) {
  using namespace detail;
  constexpr const char* kName = "ecc_point_negation";
  if (p == 0) fail(kName, ": p is 0, but must be positive");
  const std::int64_t n = check_vectors(kName, {xs, ys}, points, {xs.size(), 2}, InPlace::refused);
  if (n == 0) return;
  KernelQueue(kName, stream)
      .launch(negate_kernel, {cuda::ceil_div(n, kPointsPerThread * kThreads), kThreads}, xs.data,
              ys.data, p, points.data, n, is_aligned(points.data, 16));
}

}  // namespace warpsmith
