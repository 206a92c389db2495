// How the convolution kernels read, combine and finish elements.
#pragma once

#include <cstdint>

#include "ops/common/ptx.cuh"
#include "ops/conv/convolution.hpp"
#include "warpsmith/detail/arguments.hpp"

namespace warpsmith::detail::conv {

/// Whether every row of an array starts on a 16-byte boundary.
inline bool rows_aligned(const float* data, std::int64_t width) {
  return is_aligned(data, sizeof(float4)) && width % 4 == 0;
}

__device__ inline bool inside(std::int64_t index, std::int64_t extent) {
  return static_cast<std::uint64_t>(index) < static_cast<std::uint64_t>(extent);
}

__device__ inline unsigned shared_address(const void* pointer) {
  return static_cast<unsigned>(__cvta_generic_to_shared(pointer));
}

/// Starts copying kCount floats to shared memory. Unless `exists`, it writes zeros and reads
/// nothing.
template <int kCount>
__device__ void copy_or_zero(float* to, const float* from, bool exists) {
  const int bytes = exists ? 4 * kCount : 0;
  if constexpr (kCount == 4) {
    cp_async_16(shared_address(to), from, bytes);
  } else {
    static_assert(kCount == 1);
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(shared_address(to)),
                 "l"(from), "r"(bytes));
  }
}

/// Waits for the copies of the whole block.
__device__ inline void finish_copies() {
  cp_async_wait_all();
  __syncthreads();
}

/// Reads four floats at once, from a 16-byte boundary.
__device__ inline void read_quad(float* to, const float* from) {
  const float4 quad = *reinterpret_cast<const float4*>(from);
  to[0] = quad.x;
  to[1] = quad.y;
  to[2] = quad.z;
  to[3] = quad.w;
}

template <int kQuads>
__device__ void add_scaled(float (&sums)[kQuads][4], const float (&terms)[kQuads][4], float scale) {
#pragma unroll
  for (int i = 0; i < 4 * kQuads; ++i) {
    sums[i / 4][i % 4] = fmaf(terms[i / 4][i % 4], scale, sums[i / 4][i % 4]);
  }
}

__device__ inline float activate(Activation activation, float sum) {
  if (activation == Activation::none) return sum;
  const float rectified = max_or_nan(sum, 0);
  return rectified * __saturatef(fmaf(rectified, 1.0F / 6, 0.5F));
}

}  // namespace warpsmith::detail::conv
