// FP16 and BF16 attention with mma.sync, for sm_80 and for rows that TMA cannot address.
//
// Each of a block's four warps owns 16 queries. The keys and the values have one buffer each: the
// values arrive while the keys are multiplied, and the next keys while the values are.
#include <cuda_pipeline_primitives.h>

#include "ops/attention/call.hpp"
#include "ops/attention/softmax.cuh"
#include "ops/common/ptx.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {
namespace {

constexpr int kThreads = 128;
constexpr int kRows = 64;

/// Rows of 16-byte pieces. The spare piece puts eight neighbouring rows in different banks.
template <int kWidth>
using Line = uint4[kWidth / 8 + 1];

template <int kWidth>
struct Shared {
  /// At the greatest width, 64 keys would not fit in the 99 KB of sm_86.
  static constexpr int kKeys = kWidth > 128 ? 32 : 64;

  Line<kWidth> q[kRows];
  Line<kWidth> k[kKeys];
  Line<kWidth> v[kKeys];
};

/// Starts copying a matrix that has `rows` left, padded with zeros.
template <class T, int kLines, int kPitch>
__device__ void fetch(uint4 (&to)[kLines][kPitch], const T* from, int rows, int width,
                      bool aligned) {
  constexpr int kPieces = kPitch - 1;
  const int piece = threadIdx.x % kPieces;
  const int columns = width - 8 * piece;
#pragma unroll 2
  for (int row = threadIdx.x / kPieces; row < kLines; row += kThreads / kPieces) {
    const T* const source = from + row * width + 8 * piece;
    if (row >= rows || columns <= 0) {
      to[row][piece] = {};
    } else if (aligned) {
      __pipeline_memcpy_async(&to[row][piece], source, sizeof(uint4));
    } else {
      alignas(uint4) T elements[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) elements[i] = i < columns ? source[i] : T{};
      to[row][piece] = reinterpret_cast<const uint4&>(elements);
    }
  }
  __pipeline_commit();
}

/// Also shows that every warp is done with the other buffer.
__device__ void await_fetch() {
  __pipeline_wait_prior(0);
  __syncthreads();
}

/// Reads 16 x 16 elements as four 8 x 8 quarters: upper left, lower left, upper right, lower right.
template <bool kTransposed, int kPitch>
__device__ void read_quarters(std::uint32_t (&to)[4], const uint4 (*lines)[kPitch], int row,
                              int column) {
  const int lane = threadIdx.x % 32;
  const auto address = static_cast<std::uint32_t>(
      __cvta_generic_to_shared(&lines[row + lane % 16][column / 8 + lane / 16]));
  ldmatrix<kTransposed>(to, address);
}

template <class T, int kWidth>
__global__ __launch_bounds__(kThreads) void mma_kernel(const Call<T> call, const int tiles,
                                                       const bool aligned, const float scale) {
  constexpr int kKeys = Shared<kWidth>::kKeys;
  extern __shared__ uint4 shared_pieces[];
  auto& shared = *reinterpret_cast<Shared<kWidth>*>(shared_pieces);
  const std::int64_t head = blockIdx.x / tiles;
  // Late queries go first, as under the causal mask they take longest.
  const int query = (tiles - 1 - blockIdx.x % tiles) * kRows;
  const int keys = call.causal ? min(call.keys, min(call.queries, query + kRows)) : call.keys;
  const int warp_row = threadIdx.x / 32 * 16;
  const auto fetch_keys = [&](auto& to, const T* from, int key) {
    fetch(to, from + (head * call.keys + key) * call.width, keys - key, call.width, aligned);
  };

  const std::int64_t first = (head * call.queries + query) * call.width;
  fetch(shared.q, call.q + first, call.queries - query, call.width, aligned);
  fetch_keys(shared.k, call.k, 0);
  float sums[kWidth / 2] = {};
  Softmax softmax;
  for (int key = 0; key < keys; key += kKeys) {
    await_fetch();
    fetch_keys(shared.v, call.v, key);
    float scores[kKeys / 2] = {};
    std::uint32_t a[4], b[4];
#pragma unroll
    for (int column = 0; column < kWidth; column += 16) {
      read_quarters<false>(a, shared.q, warp_row, column);
#pragma unroll
      for (int row = 0; row < kKeys; row += 16) {
        read_quarters<false>(b, shared.k, row, column);
        mma_16x8x16<std::is_same_v<T, __nv_bfloat16>>(&scores[row / 2], a, b[0], b[2]);
        mma_16x8x16<std::is_same_v<T, __nv_bfloat16>>(&scores[row / 2 + 4], a, b[1], b[3]);
      }
    }

    await_fetch();
    if (key + kKeys < keys) fetch_keys(shared.k, call.k, key + kKeys);
    float decay[2];
    std::uint32_t weights[kKeys / 4];
    mask_scores(scores, query + warp_row, key, keys, call.causal);
    softmax.weigh<true>(scores, scale, decay);
    round_weights<T>(scores, weights);
    scale_rows(sums, decay);
#pragma unroll
    for (int row = 0; row < kKeys; row += 16) {
#pragma unroll
      for (int column = 0; column < kWidth; column += 16) {
        read_quarters<true>(b, shared.v, row, column);
        mma_16x8x16<std::is_same_v<T, __nv_bfloat16>>(&sums[column / 2], &weights[row / 4], b[0],
                                                      b[1]);
        mma_16x8x16<std::is_same_v<T, __nv_bfloat16>>(&sums[column / 2 + 4], &weights[row / 4],
                                                      b[2], b[3]);
      }
    }
  }

  float factors[2];
  softmax.normalizers(factors);
  scale_rows(sums, factors);
#pragma unroll
  for (int i = 0; i < kWidth / 2; i += 2) {
    const int row = warp_row + threadIdx.x % 32 / 4 + 8 * half_of(i);
    const int column = 2 * (threadIdx.x % 4) + column_of(i);
    if (query + row >= call.queries || column >= call.width) continue;
    T* const target = call.output + first + row * call.width + column;
    if (aligned) {
      *reinterpret_cast<std::uint32_t*>(target) = round_pair<T>(sums[i], sums[i + 1]);
    } else {
      target[0] = static_cast<T>(sums[i]);
      if (column + 1 < call.width) target[1] = static_cast<T>(sums[i + 1]);
    }
  }
}

template <int kWidth, class T>
void launch(const Call<T>& call, cudaStream_t stream) {
  const int tiles = (call.queries + kRows - 1) / kRows;
  KernelQueue(kName, stream)
      .launch(mma_kernel<T, kWidth>, {call.heads * tiles, kThreads, sizeof(Shared<kWidth>)}, call,
              tiles, call.rows_are_aligned(), call.log2_scale());
}

}  // namespace

template <class T>
void run_mma(const Call<T>& call, cudaStream_t stream) {
  if (call.width <= 64) return launch<64>(call, stream);
  if (call.width <= 128) return launch<128>(call, stream);
  launch<kMaxTensorWidth>(call, stream);
}
template void run_mma(const Call<__half>&, cudaStream_t);
template void run_mma(const Call<__nv_bfloat16>&, cudaStream_t);

}  // namespace warpsmith::detail::attention
