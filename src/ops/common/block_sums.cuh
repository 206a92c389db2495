// Prefix sums of integers over a warp or a block.
#pragma once

#include <cuda_runtime.h>

namespace warpsmith::detail {

/// The sum of `value` over this lane and those before it.
__device__ inline int sum_up_to_lane(int value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) {
    const int earlier = __shfl_up_sync(0xffffffffU, value, distance);
    if (threadIdx.x % 32 >= distance) value += earlier;
  }
  return value;
}

/// Lives in shared memory. Synchronise the block between one `sum_before` and the next.
class BlockSums {
 public:
  /// The sum of `value` over the threads before this one.
  __device__ int sum_before(int value) {
    const int within_warp = sum_up_to_lane(value);
    if (threadIdx.x % 32 == 31) m_by_warp[threadIdx.x / 32] = within_warp;
    __syncthreads();
    return of_warps(threadIdx.x / 32) + within_warp - value;
  }

  /// Over all threads, after `sum_before`.
  __device__ int total() const { return of_warps(blockDim.x / 32); }

 private:
  __device__ int of_warps(unsigned warps) const {
    const unsigned lane = threadIdx.x % 32;
    return __reduce_add_sync(0xffffffffU, lane < warps ? m_by_warp[lane] : 0);
  }

  int m_by_warp[32];
};

}  // namespace warpsmith::detail
