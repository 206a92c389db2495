#include "ops/matmul/vectors.hpp"

#include <bit>

#include "ops/common/instantiate.hpp"
#include "ops/matmul/epilogue.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/pack.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::products {
namespace {

constexpr int kThreads = 256;
/// Blocks that fill a multiprocessor.
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int kResident = 8;
#else
[[maybe_unused]] constexpr int kResident = 6;
#endif
/// That a thread has in flight. A full multiprocessor of threads reads faster than more loads do.
constexpr int kLoads = 2;
constexpr std::int64_t kLongestPart = 1 << 30;

/// The sum over the threads that share threadIdx.y, a power of two of them, for the first.
template <class Real>
__device__ Real team_sum(Real sum) {
  __shared__ Real of_warps[32];
  const int span = blockDim.x, warps = span / 32;
#pragma unroll
  for (int other = 16; other > 0; other /= 2) {
    const Real theirs = __shfl_xor_sync(kAllLanes, sum, other);
    if (other < span) sum += theirs;
  }
  if (warps <= 1) return sum;
  Real* const team = of_warps + threadIdx.y * warps;
  if (lane_id() == 0) team[threadIdx.x / 32] = sum;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int i = 1; i < warps; ++i) sum += team[i];
  }
  return sum;
}

/// The threads that share threadIdx.y take part blockIdx.y of a row, which is `share` long. With
/// several parts, `sums` are FP32 partial sums, and else they are the results.
template <class T, int kWidth>
__global__ __launch_bounds__(kThreads, kResident) void dot_rows(const T* a, const T* x, void* sums,
                                                                std::int64_t m, std::int64_t k,
                                                                int share) {
  const std::int64_t row = std::int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const std::int64_t first = std::int64_t{blockIdx.y} * share;
  const int length = row < m ? static_cast<int>(min(std::int64_t{share}, k - first)) : 0;
  const int stride = blockDim.x * kWidth;
  a += row * k + first, x += first;

  float sum = 0;
#pragma unroll 1
  for (int j = threadIdx.x * kWidth; j < length; j += kLoads * stride) {
    // A load past the end repeats the last, as a branch would keep it from starting at once.
    Pack<T, kWidth> values[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      values[i] =
          load_pack<kWidth>(a + min(j + i * stride, length - kWidth), CachePolicy::last_use());
    }
    float recent = 0;
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      const Pack<T, kWidth> factors =
          load_constant_pack<kWidth>(x + min(j + i * stride, length - kWidth));
      float next = recent;
#pragma unroll
      for (int e = 0; e < kWidth; ++e) next = fmaf(values[i][e], factors[e], next);
      if (j + i * stride < length) recent = next;
    }
    sum += recent;
  }
  sum = team_sum(sum);
  if (row >= m || threadIdx.x != 0) return;
  if (gridDim.y == 1) {
    static_cast<T*>(sums)[row] = sum;
  } else {
    static_cast<float*>(sums)[row * gridDim.y + blockIdx.y] = sum;
  }
}

constexpr int kSumThreads = 512;

__global__ __launch_bounds__(kSumThreads) void add_rows(const float* terms, std::int64_t length,
                                                        Format format, void* sums) {
  terms += blockIdx.x * length;
  pdl_trigger_then_wait();
  double sum = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < length; i += kSumThreads) sum += terms[i];
  sum = team_sum(sum);
  if (threadIdx.x != 0) return;
  as_format(format, sums, [=](auto* to) { to[blockIdx.x] = static_cast<float>(sum); });
}

__global__ void set_diagonal(std::int64_t side, Format format, void* matrix) {
  const std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  pdl_trigger_then_wait();
  if (i < side) as_format(format, matrix, [=](auto* to) { to[i * (side + 1)] = 1.0F; });
}

/// An array's axes, from the last.
struct Axes {
  int rank;
  std::int64_t extents[Shape::kMaxRank], strides[Shape::kMaxRank];
};

template <class T>
__global__ void gather(const T* from, const __grid_constant__ Axes axes, std::int64_t size, T* to) {
  pdl_trigger_then_wait();
  for (std::int64_t i = blockIdx.x * kThreads + threadIdx.x; i < size; i += gridDim.x * kThreads) {
    std::int64_t rest = i, at = 0;
    for (int axis = 0; axis < axes.rank - 1; ++axis) {
      at += rest % axes.extents[axis] * axes.strides[axis];
      rest /= axes.extents[axis];
    }
    to[i] = from[at + rest * axes.strides[axes.rank - 1]];
  }
}

template <class T, int kWidth>
void multiply_in_packs(const char* op, const T* a, const T* x, T* y, std::int64_t m, std::int64_t k,
                       cudaStream_t stream) {
  const std::int64_t rounds = ceil_div(k, kLoads * kWidth);
  const int span = std::bit_ceil<unsigned>(std::min<std::int64_t>(rounds, kThreads));
  // Few long rows are cut into parts, until the GPU is full.
  const std::int64_t resident = current_gpu(op).multiprocessors * 8;
  const std::int64_t filling = std::min(resident / m, rounds / (8 * kThreads));
  const int parts = std::max({filling, ceil_div(k, kLongestPart), std::int64_t{1}});
  const std::int64_t blocks = ceil_div(m, kThreads / span);
  if (blocks > INT32_MAX) fail(op, ": ", m, " rows of ", k, " elements are too many to launch");
  const Scratch scratch(op, parts > 1 ? m * parts * sizeof(float) : 0, stream);
  auto* const partials = static_cast<float*>(scratch.data());
  const int share = round_up(ceil_div(k, parts), 64);
  // A plain launch, since following the last kernel would cost each of the many short blocks time.
  KernelQueue(op, stream)
      .launch(dot_rows<T, kWidth>, {{blocks, parts}, dim3(span, kThreads / span)}, a, x,
              parts > 1 ? static_cast<void*>(partials) : y, m, k, share);
  if (parts > 1) sum_rows(op, partials, m, parts, kFormatOf<T>, y, stream);
}

}  // namespace

template <class T>
void multiply_vector(const char* op, const T* a, const T* x, T* y, std::int64_t m, std::int64_t k,
                     cudaStream_t stream) {
  if (m == 0) return;
  if (is_aligned(a, 16) && is_aligned(x, 16) && k % kFullWidth<T> == 0) {
    return multiply_in_packs<T, kFullWidth<T>>(op, a, x, y, m, k, stream);
  }
  multiply_in_packs<T, 1>(op, a, x, y, m, k, stream);
}
WARPSMITH_INSTANTIATE(multiply_vector);

void sum_rows(const char* op, const float* terms, int rows, std::int64_t length, Format format,
              void* sums, cudaStream_t stream) {
  KernelQueue(op, stream)
      .launch_dependent(add_rows, {dim3(rows), kSumThreads}, terms, length, format, sums);
}

void copy_dense(const char* op, const Strided<const void>& from, Format format, void* to,
                cudaStream_t stream) {
  const std::int64_t size = from.shape.size();
  if (size == 0) return;
  Axes axes{from.shape.rank()};
  for (int i = 0; i < axes.rank; ++i) {
    axes.extents[i] = from.shape[axes.rank - 1 - i];
    axes.strides[i] = from.strides.at(axes.rank - 1 - i);
  }
  const Grid grid{dim3(std::min<std::int64_t>(ceil_div(size, kThreads), 1 << 20)), kThreads};
  const auto copy_as = [&]<class T>(T) {
    KernelQueue(op, stream)
        .launch_dependent(gather<T>, grid, static_cast<const T*>(from.data), axes, size,
                          static_cast<T*>(to));
  };
  format == Format::f32 ? copy_as(std::uint32_t{}) : copy_as(std::uint16_t{});
}

void write_identity(const char* op, std::int64_t side, Format format, void* matrix,
                    cudaStream_t stream) {
  check_cuda(op, cudaMemsetAsync(matrix, 0, side * side * bytes_of(format), stream));
  KernelQueue(op, stream)
      .launch_dependent(set_diagonal, {dim3(ceil_div(side, kThreads)), kThreads}, side, format,
                        matrix);
}

}  // namespace warpsmith::detail::products
