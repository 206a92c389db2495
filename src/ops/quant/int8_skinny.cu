// int8_weight_gemm for a few rows of `a`, where reading the weights once is the whole cost. A block
// takes many rows of weights and a slice of k, so that it reads and splits little of `a`, and a
// second kernel adds the slices in order. Weights go from global memory straight to mma fragments:
// a sum does not mind the order of its terms, so a lane's neighbouring weights stand for whichever
// steps of k the fragment gives that lane, and `a` is laid out to match.
//
// Weights are exact in BF16, and an FP32 value is exactly three BF16 pieces. Sums leave the tensor
// cores after at most 64 steps, to take their group's scale in FP32.
#include "ops/common/ptx.cuh"
#include "ops/quant/codec.cuh"
#include "ops/quant/int8.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail {
namespace {

constexpr int kPieces = 3;
constexpr int kWarps = 8;
/// A block's steps of k, whose pieces of `a` fill the 48 KiB of static shared memory.
constexpr int kSlice = 512;
constexpr int kSumThreads = 128;
/// BF16's subnormals end 16 bits above FP32's.
constexpr float kLift = 0x1p16F;

/// Bytes 0 and 2 as two BF16: (128 + the low seven bits) - (128 or 256, by the sign bit).
__device__ std::uint32_t even_bytes_as_bf16(std::uint32_t word) {
  std::uint32_t pair;
  asm("fma.rn.bf16x2 %0, %1, %2, %3;"
      : "=r"(pair)
      : "r"((word & 0x00800080U) | 0x43004300U), "r"(0xbf80bf80U),
        "r"((word & 0x007f007fU) | 0x43004300U));
  return pair;
}

/// Takes the leading BF16 piece off each of the two, and returns the pieces.
__device__ std::uint32_t take_pieces(float& low, float& high) {
  const std::uint32_t pair = __byte_perm(__float_as_uint(low), __float_as_uint(high), 0x7632);
  low -= __uint_as_float(pair << 16);
  high -= __uint_as_float(pair & 0xffff0000U);
  return pair;
}

/// A warp takes kWords * 16 steps of k at a time, for kSlabs * 8 rows of `a` and 16 rows of
/// weights.
template <int kWords, int kSlabs>
struct Tiling {
  static constexpr int kDepth = kWords * 16, kRounds = kSlice / kDepth;

  struct Weights {
    Pack<float, kWords> rows[2];
    float scales[2];
  };

  /// What each lane gives the mma of two words.
  using Fragments = uint4[kRounds][kWords / 2][kSlabs][kPieces][32];

  __device__ static void split_a(const Int8Product& p, std::uint32_t first_i, std::uint32_t first_l,
                                 Fragments& fragments) {
    const std::uint32_t lane = threadIdx.x % 32;
    constexpr int kEach = kRounds * (kWords / 2) * kSlabs / kWarps;
    float4 values[kEach][2];
#pragma unroll
    for (int e = 0; e < kEach; ++e) {
      const std::uint32_t item = e * kWarps + threadIdx.x / 32, pair = item / kSlabs;
      const std::uint32_t l = first_l + pair / (kWords / 2) * kDepth + lane % 4 * (kDepth / 4) +
                              pair % (kWords / 2) * 8;
      const float* source = p.row_of_a(first_i + item % kSlabs * 8 + lane / 4) + min(l, p.k - 8);
      read_bytes<16, true>(&values[e][0], source);
      read_bytes<16, true>(&values[e][1], source + 4);
    }
#pragma unroll
    for (int e = 0; e < kEach; ++e) {
      auto& [u, v] = values[e];
      for (float4& four : values[e])
        four = {four.x * kLift, four.y * kLift, four.z * kLift, four.w * kLift};
      const auto pieces = &fragments[0][0][0][0] + (e * kWarps + threadIdx.x / 32) * kPieces;
#pragma unroll
      for (int piece = 0; piece < kPieces; ++piece) {
        pieces[piece][lane] = {take_pieces(u.x, u.z), take_pieces(u.y, u.w), take_pieces(v.x, v.z),
                               take_pieces(v.y, v.w)};
      }
    }
  }

  __device__ static Weights load(const Int8Product& p, std::uint32_t first_j,
                                 std::uint32_t first_l) {
    const std::uint32_t j = first_j + threadIdx.x % 32 / 4;
    const std::uint32_t l = first_l + threadIdx.x % 4 * (kDepth / 4);
    Weights weights;
#pragma unroll
    for (int r = 0; r < 2; ++r) {
      weights.rows[r] = load_pack<kWords>(
          reinterpret_cast<const float*>(p.weights_of(j + 8 * r) + l), CachePolicy::reused());
      weights.scales[r] =
          load_pack<1>(p.scales_of(j + 8 * r) + p.per_group.quotient(l), CachePolicy::reused())[0];
    }
    return weights;
  }

  __device__ static void multiply(const Weights& weights,
                                  const uint4 (&a)[kWords / 2][kSlabs][kPieces][32],
                                  float (&totals)[kSlabs][4]) {
    float sums[kSlabs][4] = {};
#pragma unroll
    for (int pair = 0; pair < kWords / 2; ++pair) {
      std::uint32_t fragments[2][4];
#pragma unroll
      for (int f = 0; f < 8; ++f) {
        fragments[f / 4][f % 4] =
            even_bytes_as_bf16(weights.rows[f % 2].words[2 * pair + f / 4] >> (f % 4 / 2 * 8));
      }
#pragma unroll
      for (int e = 0; e < kSlabs * kPieces; ++e) {
        const uint4 b = a[pair][e % kSlabs][kPieces - 1 - e / kSlabs][threadIdx.x % 32];
        mma_16x8x16<true>(sums[e % kSlabs], fragments[0], b.x, b.y);
        mma_16x8x16<true>(sums[e % kSlabs], fragments[1], b.z, b.w);
      }
    }
#pragma unroll
    for (int f = 0; f < kSlabs * 4; ++f)
      totals[f / 4][f % 4] += sums[f / 4][f % 4] * weights.scales[f % 4 / 2];
  }
};

/// Writes `partials`, which is slices x m x n.
template <int kWords, int kSlabs>
__global__ void __launch_bounds__(kWarps * 32, 3)
    int8_slices_kernel(const Int8Product p, const std::uint32_t slices, float* const partials) {
  using Tiles = Tiling<kWords, kSlabs>;
  pdl_trigger_then_wait();
  const std::uint32_t lane = threadIdx.x % 32, slice = blockIdx.x % slices;
  const std::uint32_t first_i = blockIdx.y * (kSlabs * 8);
  const std::uint32_t first_j = (blockIdx.x / slices * kWarps + threadIdx.x / 32) * 16;
  const std::uint32_t first_l = slice * kSlice;
  const std::uint32_t rounds = min(p.k - first_l, kSlice) / Tiles::kDepth;

  auto next = Tiles::load(p, first_j, first_l);
  __shared__ typename Tiles::Fragments fragments;
  Tiles::split_a(p, first_i, first_l, fragments);
  __syncthreads();

  float totals[kSlabs][4] = {};
#pragma unroll 1
  for (std::uint32_t round = 0; round < rounds; ++round) {
    const auto weights = next;
    if (round + 1 < rounds) next = Tiles::load(p, first_j, first_l + (round + 1) * Tiles::kDepth);
    Tiles::multiply(weights, fragments[round], totals);
  }
#pragma unroll
  for (int f = 0; f < kSlabs * 4; ++f) {
    const int s = f / 4;
    const std::uint32_t i = first_i + s * 8 + lane % 4 * 2 + f % 2;
    const std::uint32_t j = first_j + f % 4 / 2 * 8 + lane / 4;
    if (i < p.m && j < p.n) partials[std::size_t{slice * p.m + i} * p.n + j] = totals[s][f % 4];
  }
}

__global__ void __launch_bounds__(kSumThreads)
    int8_sum_kernel(const Int8Product p, const std::uint32_t slices, const float* const partials) {
  pdl_trigger_then_wait();
  const std::uint32_t e = blockIdx.x * kSumThreads + threadIdx.x, count = p.m * p.n;
  if (e >= count) return;
  constexpr int kBatch = 8;
  float total = 0;
  for (std::uint32_t first = 0; first < slices; first += kBatch) {
    float batch[kBatch];
#pragma unroll
    for (int b = 0; b < kBatch; ++b)
      batch[b] = first + b < slices ? partials[(first + b) * count + e] : 0;
#pragma unroll
    for (const float partial : batch) total += partial;
  }
  p.store(e / p.n, e % p.n, total / kLift);
}

template <int kSlabs>
void launch(const Int8Product& p, cudaStream_t stream) {
  const auto slices = static_cast<std::uint32_t>(cuda::ceil_div(p.k, kSlice));
  const std::int64_t outputs = std::int64_t{p.m} * p.n;
  const Scratch scratch(kInt8Name, slices * outputs * sizeof(float), stream);
  auto* const partials = static_cast<float*>(scratch.data());
  const auto bands = static_cast<unsigned>(cuda::ceil_div(p.m, kSlabs * 8));
  KernelQueue(kInt8Name, stream)
      .launch(p.in_runs_of(64) ? int8_slices_kernel<4, kSlabs> : int8_slices_kernel<2, kSlabs>,
              {{slices * cuda::ceil_div(p.n, kWarps * 16), bands}, kWarps * 32}, p, slices,
              partials);
  const auto blocks = static_cast<int>(cuda::ceil_div(outputs, kSumThreads));
  KernelQueue(kInt8Name, stream)
      .launch_dependent(int8_sum_kernel, {blocks, kSumThreads}, p, slices, partials);
}

}  // namespace

bool suits_int8_skinny(const Int8Product& p) {
  // The partial sums, of 4 bytes for each output and slice, stay within 2 GiB.
  const std::int64_t slices = cuda::ceil_div(p.k, kSlice);
  return p.k > 0 && p.in_runs_of(32) && slices * p.m * p.n <= 1 << 29;
}

void multiply_int8_skinny(const Int8Product& product, cudaStream_t stream) {
  (product.m <= 8 ? launch<1> : launch<2>)(product, stream);
}

}  // namespace warpsmith::detail
