#include "ops/matmul/vectors.hpp"

#include <bit>

#include "ops/instantiate.hpp"
#include "ops/matmul/epilogue.cuh"
#include "ops/matmul/launch.cuh"
#include "warpsmith/detail/pack.cuh"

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

/// The sum over each run of `span` threads, a power of two, for the first thread of the run.
template <class Real>
__device__ Real team_sum(Real sum, int span) {
  __shared__ Real of_warps[32];
  for (int other = min(span, 32) / 2; other > 0; other /= 2) {
    sum += __shfl_xor_sync(kAllLanes, sum, other);
  }
  if (span <= 32) return sum;
  const int warp = threadIdx.x / 32;
  if (lane_id() == 0) of_warps[warp] = sum;
  __syncthreads();
  if (threadIdx.x % span == 0) {
    for (int i = 1; i < span / 32; ++i) sum += of_warps[warp + i];
  }
  return sum;
}

/// A team of `span` threads takes one of the `parts` of a row, each `share` long. With several
/// parts, the sums go to `partials`.
template <class T, int kWidth>
__global__ __launch_bounds__(kThreads, kResident) void dot_rows(const T* a, const T* x, T* y,
                                                                float* partials, std::int64_t m,
                                                                std::int64_t k, int span, int parts,
                                                                std::int64_t share) {
  const std::int64_t team =
      (std::int64_t{blockIdx.x} * kThreads + threadIdx.x) >> (__ffs(span) - 1);
  const std::int64_t row = parts == 1 ? team : static_cast<int>(team) / parts;
  const std::int64_t first = (team - row * parts) * share;
  const int stride = span * kWidth, start = (threadIdx.x & (span - 1)) * kWidth;
  const T* from_a = a + row * k + first + start;
  const T* from_x = x + first + start;
  const CachePolicy once = CachePolicy::last_use();

  float sum = 0;
#pragma unroll 1
  for (std::int64_t left = row < m ? min(share, k - first) - start : 0; left > 0;
       left -= kLoads * stride) {
    // A load past the end repeats the first, as a branch would keep it from starting at once.
    Pack<T, kWidth> values[kLoads];
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      values[i] = load_pack<kWidth>(from_a + (i * stride < left ? i * stride : 0), once);
    }
    float recent = 0;
#pragma unroll
    for (int i = 0; i < kLoads; ++i) {
      if (i * stride >= left) break;
      const Pack<T, kWidth> factors = load_pack<kWidth>(from_x + i * stride, CachePolicy::reused());
#pragma unroll
      for (int j = 0; j < kWidth; ++j) recent = fmaf(values[i][j], factors[j], recent);
    }
    sum += recent;
    from_a += kLoads * stride, from_x += kLoads * stride;
  }
  sum = team_sum(sum, span);
  if (row >= m || (threadIdx.x & (span - 1)) != 0) return;
  if (parts == 1) {
    y[row] = sum;
  } else {
    partials[team] = sum;
  }
}

constexpr int kSumThreads = 512;

__global__ __launch_bounds__(kSumThreads) void add_rows(const float* terms, std::int64_t length,
                                                        Format format, void* sums) {
  terms += blockIdx.x * length;
  follow_previous_kernel();
  double sum = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < length; i += kSumThreads) sum += terms[i];
  sum = team_sum(sum, kSumThreads);
  if (threadIdx.x != 0) return;
  as_format(format, sums, [=](auto* to) { to[blockIdx.x] = static_cast<float>(sum); });
}

__global__ void set_diagonal(std::int64_t side, Format format, void* matrix) {
  const std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x;
  follow_previous_kernel();
  if (i < side) as_format(format, matrix, [=](auto* to) { to[i * (side + 1)] = 1.0F; });
}

template <class T, int kWidth>
void multiply_in_packs(const char* op, const T* a, const T* x, T* y, std::int64_t m, std::int64_t k,
                       cudaStream_t stream) {
  const std::int64_t rounds = ceil_div(k, kLoads * kWidth);
  const int span = std::bit_ceil<unsigned>(std::min<std::int64_t>(rounds, kThreads));
  // Few long rows are cut into parts, until the GPU is full.
  const std::int64_t resident = current_gpu(op).multiprocessors * 8;
  const int parts = std::max<std::int64_t>(std::min(resident / m, rounds / (8 * kThreads)), 1);
  const std::int64_t blocks = ceil_div(m * parts, kThreads / span);
  if (blocks > INT32_MAX) fail(op, ": ", m, " rows of ", k, " elements are too many to launch");
  const Scratch scratch(op, parts > 1 ? m * parts * sizeof(float) : 0, stream);
  auto* const partials = static_cast<float*>(scratch.data());
  launch<dot_rows<T, kWidth>>(op, {.blocks = dim3(blocks), .threads = kThreads, .follows = false},
                              stream, a, x, y, partials, m, k, span, parts,
                              round_up(ceil_div(k, parts), 64));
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
  launch<add_rows>(op, {dim3(rows), kSumThreads}, stream, terms, length, format, sums);
}

void write_identity(const char* op, std::int64_t side, Format format, void* matrix,
                    cudaStream_t stream) {
  check_cuda(op, cudaMemsetAsync(matrix, 0, side * side * bytes_of(format), stream));
  launch<set_diagonal>(op, {dim3(ceil_div(side, kThreads)), kThreads}, stream, side, format,
                       matrix);
}

}  // namespace warpsmith::detail::products
