#include "ops/attention/shared_keys.hpp"

#include <algorithm>
#include <cuda/cmath>

#include "ops/attention/softmax.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {
namespace {

std::int64_t count_parts(const Task& task, int splits) {
  return splits > 1 ? task.row_index(task.batch, 0, 0) * splits : 0;
}

constexpr int kColumns = 128, kRun = 8, kMostGroups = 8;

/// One column of some parts, under their largest score.
struct Joined {
  template <int kCount, class Part>
  __device__ void add(int count, Part part) {
    Joined parts[kCount];
    float higher = peak;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if (i < count) parts[i] = part(i);
    }
    for (const Joined& other : parts) higher = fmaxf(higher, other.peak);
    const float decay = gain_of(peak, higher);
    *this = {higher, total * decay, sum * decay};
    for (const Joined& other : parts) {
      const float gain = gain_of(other.peak, higher);
      total = fmaf(other.total, gain, total), sum = fmaf(other.sum, gain, sum);
    }
  }

  float peak = -INFINITY, total = 0, sum = 0;
};

/// A block takes kColumns of a row. Its groups share the parts, so that all loads are in flight
/// together.
template <class T>
__global__ __launch_bounds__(kColumns* kMostGroups) void join_parts(
    const __grid_constant__ Call<T> call, const Parts parts) {
  __shared__ float3 of_groups[kMostGroups][kColumns];
  const int groups = blockDim.x / kColumns, group = threadIdx.x / kColumns;
  const int place = threadIdx.x % kColumns, column = blockIdx.y * kColumns + place;
  const int flat = blockIdx.x / call.queries;
  T* const row = call.output.at(flat / call.heads, flat % call.heads, blockIdx.x % call.queries);
  pdl_wait_then_trigger();

  Joined own, all;
  for (int split = group * kRun; split < parts.splits; split += groups * kRun) {
    const std::int64_t first = std::int64_t{blockIdx.x} * parts.splits + split;
    const float* const sums =
        parts.sums + first * call.value_width + min(column, call.value_width - 1);
    own.add<kRun>(parts.splits - split, [&](int i) {
      const float2 statistics = parts.statistics[first + i];
      return Joined{statistics.x, statistics.y, sums[i * call.value_width]};
    });
  }
  of_groups[group][place] = {own.peak, own.total, own.sum};
  __syncthreads();
  if (group != 0 || column >= call.value_width) return;
  all.add<kMostGroups>(groups, [&](int i) {
    const float3 other = of_groups[i][place];
    return Joined{other.x, other.y, other.z};
  });
  if (call.statistics != nullptr && column == 0)
    call.statistics[blockIdx.x] = {all.peak, all.total};
  row[column] = static_cast<T>(all.sum * normalizer_of(all.total));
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
  const Grid grid{
      dim3(call.row_index(call.batch, 0, 0), cuda::ceil_div(call.value_width, kColumns)),
      kColumns * std::min(cuda::ceil_div(m_parts.splits, kRun), kMostGroups)};
  KernelQueue(kName, m_stream).launch_dependent(join_parts<T>, grid, call, m_parts);
}
template void SharedKeys::join(const Call<float>&) const;
template void SharedKeys::join(const Call<__half>&) const;
template void SharedKeys::join(const Call<__nv_bfloat16>&) const;

}  // namespace warpsmith::detail::attention
