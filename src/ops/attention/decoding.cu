// FP16 and BF16 attention of few queries over many keys, which is bound by reading the cache.
//
// A block takes 16 rows, of the heads that share their keys, and a range of those keys. Its warps
// take 16 keys in turn, from global memory straight to the registers of mma.sync, and meet only at
// the end. A warp asks for its next keys or values as soon as it has used the last.
#include <algorithm>
#include <cuda/cmath>
#include <numbers>

#include "ops/attention/hiding.cuh"
#include "ops/attention/shared_keys.hpp"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::attention {
namespace {

constexpr int kWarps = 4, kRows = 16, kKeys = 16, kStride = kWarps * kKeys;
constexpr int kResident = 2;

/// Lane 4 g + t of a warp's products, for rows of kWidth columns. The order of a product's terms
/// and of its columns is free, so a lane reads whole pieces of eight elements.
template <class T, int kWidth>
class Fragments {
 public:
  /// Of rows g and g + 8, the pieces t, t + 4 and so on.
  using Scoring = uint4[2][kWidth / 32];
  /// Of the keys 2 t + {0, 1, 8, 9}, the pieces g and g + 8.
  using Values = uint4[4][kWidth / 64];
  using Sums = float[kWidth / 2];

  /// Zeros for a row that is null, and past its last column.
  __device__ static uint4 read(const T* row, int piece, int width) {
    return row != nullptr && 8 * piece < width ? __ldg(reinterpret_cast<const uint4*>(row) + piece)
                                               : uint4{};
  }

  /// `row(j)` is row j of the 16.
  template <class Row>
  __device__ static void read(Scoring& to, Row row, int width) {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const T* const from = row(g() + 8 * half);
#pragma unroll
      for (int i = 0; i < kWidth / 32; ++i) to[half][i] = read(from, 4 * i + t(), width);
    }
  }

  template <class Row>
  __device__ static void read(Values& to, Row row, int width) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      const T* const from = row(2 * t() + j % 2 + j / 2 * 8);
#pragma unroll
      for (int i = 0; i < kWidth / 64; ++i) to[j][i] = read(from, 8 * i + g(), width);
    }
  }

  __device__ static void add_dots(float (&dots)[8], const Scoring& q, const Scoring& k) {
#pragma unroll
    for (int i = 0; i < kWidth / 32; ++i) {
      const std::uint32_t front[] = {q[0][i].x, q[1][i].x, q[0][i].y, q[1][i].y};
      const std::uint32_t back[] = {q[0][i].z, q[1][i].z, q[0][i].w, q[1][i].w};
#pragma unroll
      for (int half = 0; half < 2; ++half) {
        mma(dots + 4 * half, front, {k[half][i].x, k[half][i].y});
        mma(dots + 4 * half, back, {k[half][i].z, k[half][i].w});
      }
    }
  }

  __device__ static void add_values(Sums& sums, const std::uint32_t (&weights)[4],
                                    const Values& v) {
#pragma unroll
    for (int i = 0; i < kWidth / 8; ++i) mma(sums + 4 * i, weights, operand(v, i));
  }

  /// The same a key at a time, as a hidden key's NaN would count in spite of its weight of 0.
  template <class Sees>
  __device__ static void add_seen_values(Sums& sums, const std::uint32_t (&weights)[4],
                                         const Values& v, Sees sees) {
#pragma unroll 1
    for (int key = 0; key < kKeys; ++key) {
      const std::uint32_t bits = t() == key % 8 / 2 ? 0xffffU << key % 2 * 16 : 0;
      const bool seen[] = {sees(0, key), sees(1, key)};
#pragma unroll
      for (int i = 0; i < kWidth / 8; ++i) {
        const uint2 all = operand(v, i);
        float terms[4] = {};
        mma(terms, weights, key < 8 ? uint2{all.x & bits, 0} : uint2{0, all.y & bits});
#pragma unroll
        for (int j = 0; j < 4; ++j) sums[4 * i + j] += seen[half_of(j)] ? terms[j] : 0;
      }
    }
  }

  /// For a whole warp.
  __device__ static bool are_finite(const Values& v) {
    constexpr std::uint32_t kZeros[4] = {};
    float zeros[4] = {};  // Or else NaN.
#pragma unroll
    for (int i = 0; i < kWidth / 16; ++i) {
      const uint4 piece = v[i % 4][i / 4];
      mma(zeros, kZeros, {piece.x, piece.y}), mma(zeros, kZeros, {piece.z, piece.w});
    }
    return all_finite(zeros);
  }

  /// Sum i is in row g + 8 * half_of(i), and in this column.
  __device__ static int column(int i) { return i / 32 * 64 + 16 * t() + i % 2 * 8 + i / 4 % 8; }

 private:
  __device__ static int g() { return threadIdx.x % 32 / 4; }
  __device__ static int t() { return threadIdx.x % 4; }

  __device__ static void mma(float* sums, const std::uint32_t* a, uint2 b) {
    mma_16x8x16<std::is_same_v<T, __nv_bfloat16>>(sums, a, b.x, b.y);
  }

  /// Element i of the lane's pieces, for its four keys.
  __device__ static uint2 operand(const Values& v, int i) {
    const auto word = [&](int key) {
      const uint4 piece = v[key][i / 8];
      const std::uint32_t words[] = {piece.x, piece.y, piece.z, piece.w};
      return words[i % 8 / 2];
    };
    const unsigned pick = i % 2 == 0 ? 0x5410 : 0x7632;
    return {__byte_perm(word(0), word(1), pick), __byte_perm(word(2), word(3), pick)};
  }
};

/// The blocks of a range's tiles are neighbours, so that all but one find its keys in L2.
struct Job {
  __device__ Job(const Task& task, int fold, int splits) {
    const int all_rows = fold * task.queries, tiles = cuda::ceil_div(all_rows, kRows);
    const int range = blockIdx.x / tiles, flat = range / splits * fold;
    batch = flat / task.heads, head = flat % task.heads, split = range % splits;
    first_row = blockIdx.x % tiles * kRows, rows = min(kRows, all_rows - first_row);
  }

  /// The head and the query of a row. One past the last stands in for the last.
  __device__ int2 place_of(const Task& task, int row) const {
    row = first_row + min(row, rows - 1);
    return {head + row / task.queries, row % task.queries};
  }

  int batch, head;  ///< The first of the folded heads.
  int split, first_row, rows;
};

template <class T, int kWidth>
__global__ __launch_bounds__(32 * kWarps,
                             kResident) void decoding_kernel(const __grid_constant__ Call<T> call,
                                                             const int fold, const Parts parts) {
  using F = Fragments<T, kWidth>;
  __shared__ float2 all_statistics[kRows][kWarps];
  __shared__ float all_sums[kWarps][kRows][kWidth + 1];
  const Job job(call, fold, parts.splits);
  const int warp = threadIdx.x / 32, row = threadIdx.x % 32 / 4;
  pdl_wait_then_trigger();

  const Span span = span_of(call, job.batch, job.head, 0, call.queries);
  const int origin = span.first & ~7;
  const int share =
      cuda::ceil_div(cuda::ceil_div(span.last - origin, kStride), parts.splits) * kStride;
  const int start = origin + job.split * share, end = min(span.last, start + share);
  const int key_head = job.head / call.group;
  const auto from_key = [&](const Rows<const T>& array, int key) {
    return [&array, &span, end, key, first = array.at(job.batch, key_head)](int j) {
      return key + j >= span.first && key + j < end ? first + (key + j) * array.strides.row
                                                    : nullptr;
    };
  };
  int key = start + warp * kKeys;
  typename F::Scoring q, k;
  typename F::Values v;
  F::read(k, from_key(call.k, key), call.width);
  F::read(v, from_key(call.v, key), call.value_width);
  const auto query_row = [&](int j) {
    const int2 place = job.place_of(call, j);
    return call.q.at(job.batch, place.x, place.y);
  };
  F::read(q, query_row, call.width);
  const int2 upper = job.place_of(call, row), lower = job.place_of(call, row + 8);
  const Line lines[] = {line_of(call, span, job.batch, upper.x, upper.y),
                        line_of(call, span, job.batch, lower.x, lower.y)};

  typename F::Sums sums = {};
  Softmax softmax;
#pragma unroll 1
  for (; key < end; key += kStride) {
    float scores[kKeys / 2] = {}, decay[2];
    F::add_dots(scores, q, k);
    F::read(k, from_key(call.k, key + kStride), call.width);
#pragma unroll
    for (int i = 0; i < kKeys / 2; ++i) scores[i] *= call.log2_scale;
    const bool hides = hide<T>(scores, call.mask, span, lines, key, std::numbers::log2e_v<float>);
    softmax.weigh<false>(scores, 1, decay);
    scale_rows(sums, decay);
    std::uint32_t weights[4];
    round_weights<T>(scores, weights);
    if (hides && !F::are_finite(v)) [[unlikely]] {
      F::add_seen_values(sums, weights, v, [&](int half, int j) {
        return hide_one<T>(0, call.mask, lines[half], key + j, 1) != -INFINITY;
      });
    } else {
      F::add_values(sums, weights, v);
    }
    F::read(v, from_key(call.v, key + kStride), call.value_width);
  }

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float2 statistics = softmax.statistics(half);
    if (row + 8 * half >= job.rows) continue;
    if (threadIdx.x % 4 == 0) all_statistics[row + 8 * half][warp] = statistics;
#pragma unroll
    for (int i = 0; i < kWidth / 2; ++i) {
      if (half_of(i) == half) all_sums[warp][row + 8 * half][F::column(i)] = sums[i];
    }
  }
  __syncthreads();
  for (int own = warp; own < job.rows; own += kWarps) {
    const auto [head, query] = job.place_of(call, own);
    const std::int64_t part = call.row_index(job.batch, head, query) * parts.splits + job.split;
    const float2 joined = join_statistics(all_statistics[own], kWarps);
    if (parts.splits > 1 && threadIdx.x % 32 == 0) parts.statistics[part] = joined;
    for (int column = threadIdx.x % 32; column < call.value_width; column += 32) {
      float sum = 0;
#pragma unroll
      for (int i = 0; i < kWarps; ++i) {
        sum = fmaf(all_sums[i][own][column], gain_of(all_statistics[own][i].x, joined.x), sum);
      }
      if (parts.splits > 1) {
        parts.sums[part * call.value_width + column] = sum;
      } else {
        call.output.at(job.batch, head, query)[column] =
            static_cast<T>(sum * normalizer_of(joined.y));
      }
    }
  }
}

/// The fewest that keep most of the GPU reading until the end. Lengths are not known here and may
/// differ widely, so with them there are several rounds of blocks.
int splits_for(const Task& task, std::int64_t tiles, int multiprocessors) {
  constexpr int kLeastKeys = 2 * kStride, kMostRounds = 4;
  const int slots = kResident * multiprocessors;
  const int keys = task.most_seen();
  const auto most = static_cast<int>(std::clamp<std::int64_t>(
      std::min<std::int64_t>(keys / kLeastKeys, kMostRounds * slots / tiles), 1, kMostSplits));
  const bool uneven = task.length_strides.batch != 0 || task.span_strides.batch != 0;
  if (uneven)
    return std::min(most, std::max<int>(keys / (4 * kLeastKeys), cuda::ceil_div(slots, tiles)));
  for (int splits = 1; splits < most; ++splits) {
    if (8 * tiles * splits >= 7 * cuda::round_up(tiles * splits, slots)) return splits;
  }
  return most;
}

}  // namespace

template <class T>
void run_decoding(const Call<T>& call, int multiprocessors, cudaStream_t stream) {
  const int fold = call.fold(kMaxDecodingRows);
  const std::int64_t tiles =
      std::int64_t{call.batch} * call.heads / fold * cuda::ceil_div(fold * call.queries, kRows);
  const SharedKeys shared(call, splits_for(call, tiles, multiprocessors), stream);
  const bool narrow = call.widest() <= 64;
  KernelQueue(kName, stream)
      .launch_dependent(narrow ? decoding_kernel<T, 64> : decoding_kernel<T, kMaxDecodingWidth>,
                        {tiles * shared.parts().splits, 32 * kWarps}, call, fold, shared.parts());
  shared.join(call);
}
template void run_decoding(const Call<__half>&, int, cudaStream_t);
template void run_decoding(const Call<__nv_bfloat16>&, int, cudaStream_t);

}  // namespace warpsmith::detail::attention
