// 1D filters of middling length on Hopper's tensor cores. A block folds its results into 64 lines
// of 64, and multiplies the lines of input by a Toeplitz matrix of taps. The 8 x 8 blocks along a
// diagonal of that matrix are equal, so shared memory holds each once. As in line.cu, the block
// then writes only the maximum of each window.
#include <cmath>

#include "ops/common/ptx.cuh"
#include "ops/conv/bands.cuh"
#include "ops/conv/march.hpp"
#include "ops/conv/stretch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::conv {
namespace {

constexpr int kSide = 64;
constexpr int kTile = kSide * kSide;
/// The terms in a chain of two products. Tensor cores truncate as they add, so the main terms then
/// leave them.
constexpr int kChainTerms = 32;
constexpr int kPasses = 9;
constexpr int kMostInputs = kPasses * 4 * kBandThreads;
constexpr int kMostTerms = kMostInputs - kTile + kSide;
/// Below this, FP32 sums nearly keep up with memory, and round less than halves do.
constexpr int kShortestFilter = 65;
constexpr int kLongestFilter = 511;
static_assert(kLongestFilter + kSide - 1 <= kMostTerms);
/// The zeros that the Toeplitz matrix has before the taps.
constexpr int kZeros = kSide;

/// Eight more elements after each line keep 8 lines in distinct banks.
__host__ __device__ constexpr int padded(int i) { return i + (i >> 6) * 8; }

struct alignas(128) Room {
  /// High parts, then low. Block b joins 8 inputs to the 8 results that start 8 * (b - 7) earlier.
  uint4 blocks[2][kMostTerms / 8 + 8][8];
  union {
    std::uint16_t halves[2][padded(kMostInputs)];
    float floats[padded(kMostInputs)];
  };
  /// What tap_word makes of them.
  std::uint32_t taps[kZeros + kMostTerms];
};

/// Element [j][i] is in line `i / 2 * 8` and column `8 * (7 - j) + i % 2` from the thread's first.
using Sums = float[kSide / 8][4];

__device__ void load_inputs(float4 (&quads)[kPasses], const Convolution& job, std::int64_t first,
                            int count) {
  const bool whole = first >= 0 && first + count <= job.size.width;
  const float* const x = job.x + first + 4 * threadIdx.x;
  if (whole) {
#pragma unroll
    for (int pass = 0; pass < kPasses; ++pass) {
      const bool exists = pass + 1 < kPasses || 4 * (pass * kBandThreads + threadIdx.x) < count;
      quads[pass] =
          exists ? __ldg(reinterpret_cast<const float4*>(x) + pass * kBandThreads) : float4{};
    }
    return;
  }
  const int own = 4 * threadIdx.x;
  const int begin = max(-first, std::int64_t{0}) - own;
  const int end = min(job.size.width - first, std::int64_t{count}) - own;
#pragma unroll
  for (int pass = 0; pass < kPasses; ++pass) {
    const auto at = [&](int i) {
      i += 4 * pass * kBandThreads;
      return i >= begin && i < end ? __ldg(x + i) : 0;
    };
    quads[pass] = {at(0), at(1), at(2), at(3)};
  }
}

__device__ void build_blocks(Room& room, int terms) {
#pragma unroll 1
  for (int row = threadIdx.x; row < terms + kSide - 8; row += kBandThreads) {
    const std::uint32_t* const words = room.taps + kZeros + row / 8 * 8 - (kSide - 8) - row % 8;
    room.blocks[0][row / 8][row % 8] = high_halves(words);
    room.blocks[1][row / 8][row % 8] = low_halves(words);
  }
  cutlass::arch::fence_view_async_shared();
}

template <class Kind>
__device__ void add_parts(Sums& sums, const Room& room, int terms, float unscale) {
  constexpr int kBlockBytes = sizeof room.blocks[0][0];
  const std::uint64_t high = describe(room.blocks[0], kBlockBytes, kBlockBytes);
  const std::uint64_t low = describe(room.blocks[1], kBlockBytes, kBlockBytes);
  const int line = threadIdx.x / 32 * 16 + threadIdx.x % 16;
  const unsigned own =
      shared_address(room.halves[0] + padded(line * kSide) + threadIdx.x / 16 % 2 * 8);
  Sums main;
  Sums cross = {};
#pragma unroll 1
  for (int term = 0; term < terms; term += kChainTerms) {
    Operand x[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const unsigned at = own + 2 * (padded(term) + i * 16);
      ldmatrix(x[i].high, at);
      ldmatrix(x[i].low, at + unsigned{sizeof room.halves[0]});
    }
    // A descriptor counts in 16 bytes, and the blocks take that much for each term.
    multiply_chain<Kind>(
        sums, main, cross, x, [&](int i) { return high + term + 16 * i; },
        [&](int i) { return low + term + 16 * i; }, unscale);
  }
  add_cross_terms<Kind>(sums, cross, unscale);
}

__device__ void convolve_stretch(Sums& sums, Room& room, const Convolution& job,
                                 std::int64_t first) {
  static_assert((kZeros + kMostTerms) % kBandThreads == 0);
  constexpr int kTapPasses = (kZeros + kMostTerms) / kBandThreads;
  const int terms = cuda::round_up(job.taps.width + kSide - 1, kChainTerms);
  Passes<kBandThreads> passes;
#pragma unroll 1
  do {
    float4 quads[kPasses];
    load_inputs(quads, job, first - job.taps.width / 2, kTile - kSide + terms);
    float weights[kTapPasses];
#pragma unroll
    for (int pass = 0; pass < kTapPasses; ++pass) {
      const unsigned tap = pass * kBandThreads + threadIdx.x - kZeros;
      weights[pass] = load_tap(job.filter + tap, tap < job.taps.width);
    }
    passes.run(quads, weights, [&]<class Kind>(Kind input, Kind taps, float unscale) {
#pragma unroll
      for (int pass = 0; pass < kTapPasses; ++pass) {
        room.taps[pass * kBandThreads + threadIdx.x] = tap_word(taps, weights[pass]);
      }
#pragma unroll
      for (int pass = 0; pass < kPasses; ++pass) {
        const int at = padded(4 * threadIdx.x) + padded(4 * pass * kBandThreads);
        store_split(room.halves[0] + at, room.halves[1] + at, quads[pass], input);
      }
      __syncthreads();
      build_blocks(room, terms);
      __syncthreads();
      add_parts<Kind>(sums, room, terms, unscale);
    });
  } while (!passes.done());
}

__global__ void __launch_bounds__(kBandThreads, 4)
    long_line_kernel(const Convolution job, const Windows windows, const int windows_per_block) {
  __shared__ Room room;
  const Stretch stretch(job, windows, windows_per_block);
  Sums sums = {};
  convolve_stretch(sums, room, job, stretch.first());
  __syncthreads();
  float* const own = room.floats + padded((threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4) * kSide) +
                     threadIdx.x % 4 * 2;
#pragma unroll
  for (int i = 0; i < 2 * kSide / 8; ++i) {
    const float* const pair = sums[i / 2] + i % 2 * 2;
    *reinterpret_cast<float2*>(own + padded(i % 2 * 8 * kSide) + 8 * (7 - i / 2)) = {pair[0],
                                                                                     pair[1]};
  }
  __syncthreads();

  if (stretch.first() < 0 || stretch.first() + kTile > job.size.width) {
#pragma unroll 4
    for (int i = threadIdx.x; i < kTile; i += kBandThreads) {
      if (!inside(stretch.first() + i, job.size.width)) room.floats[padded(i)] = -INFINITY;
    }
    __syncthreads();
  }
  stretch.pool<kBandThreads>(job.y, windows, [](int i) { return room.floats[padded(i)]; });
}

}  // namespace

bool try_long_line(const Call& call, const Convolution& job, const Windows& windows) {
  if (!job.size.is_line() || !job.taps.is_line() || job.taps.width < kShortestFilter ||
      job.taps.width > kLongestFilter || job.activation != Activation::none ||
      !fits_tile(kTile, windows) || !device_info(call.op).hopper) {
    return false;
  }
  const int per_block = windows_in_tile(kTile, windows);
  KernelQueue(call.op, call.stream)
      .launch(long_line_kernel, {cuda::ceil_div(windows.count, per_block), kBandThreads}, job,
              windows, per_block);
  return true;
}

}  // namespace warpsmith::detail::conv
