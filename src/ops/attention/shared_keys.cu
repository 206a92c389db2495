#include "ops/attention/shared_keys.hpp"
#include "ops/attention/softmax.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {
namespace {

std::int64_t count_parts(const Task& task, int splits) {
  return splits > 1 ? task.row_index(task.batch, 0, 0) * splits : 0;
}

/// A block takes a row.
template <class T>
__global__ __launch_bounds__(kMostSplits) void join_parts(const __grid_constant__ Call<T> call,
                                                          const Parts parts) {
  __shared__ float2 statistics[kMostSplits];
  const std::int64_t first = std::int64_t{blockIdx.x} * parts.splits;
  pdl_wait();
  if (threadIdx.x < parts.splits) statistics[threadIdx.x] = parts.statistics[first + threadIdx.x];
  __syncthreads();
  const float2 joined = join_statistics(statistics, parts.splits);
  if (call.statistics != nullptr && threadIdx.x == 0) call.statistics[blockIdx.x] = joined;

  const int flat = blockIdx.x / call.queries;
  T* const row = call.output.at(flat / call.heads, flat % call.heads, blockIdx.x % call.queries);
  for (int column = threadIdx.x; column < call.value_width; column += kMostSplits) {
    float sum = 0;
#pragma unroll 16
    for (int split = 0; split < parts.splits; ++split) {
      sum = fmaf(parts.sums[(first + split) * call.value_width + column],
                 gain_of(statistics[split].x, joined.x), sum);
    }
    row[column] = static_cast<T>(sum * normalizer_of(joined.y));
  }
}

}  // namespace

SharedKeys::SharedKeys(const Task& task, int splits, cudaStream_t stream)
    : m_scratch(kName, count_parts(task, splits) * (2 + task.value_width) * sizeof(float), stream),
      m_parts{splits, static_cast<float2*>(m_scratch.data())},
      m_stream(stream) {
  m_parts.sums = reinterpret_cast<float*>(m_parts.statistics + count_parts(task, splits));
}

template <class T>
void SharedKeys::join(const Call<T>& call) const {
  if (m_parts.splits == 1) return;
  KernelQueue(kName, m_stream)
      .launch_dependent(join_parts<T>, {call.row_index(call.batch, 0, 0), kMostSplits}, call,
                        m_parts);
}
template void SharedKeys::join(const Call<float>&) const;
template void SharedKeys::join(const Call<__half>&) const;
template void SharedKeys::join(const Call<__nv_bfloat16>&) const;

}  // namespace warpsmith::detail::attention
