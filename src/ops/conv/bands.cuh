// A filter as banded matrices of halves, for the kernels that march along its first axis. Eight
// outputs of a row are their 16 or 24 inputs times such a matrix. Those of all the filter's slices
// lie side by side, so one product adds to every slice of the output that is still open.
#pragma once

#include <cuda/cmath>

#include "ops/conv/passes.cuh"
#include "ops/conv/wgmma.cuh"

namespace warpsmith::detail::conv {

inline constexpr int kBandThreads = 128;

using WarpRanges = Range[kBandThreads / 32];

/// No thread returns until all have called it.
__device__ inline Range over_block(Range range, WarpRanges& of_warps) {
  range = range.over_warp();
  if (threadIdx.x % 32 == 0) of_warps[threadIdx.x / 32] = range;
  __syncthreads();
  return of_warps[threadIdx.x % (kBandThreads / 32)].over_warp();
}

/// One half of each of 8 words from tap_word.
__device__ inline uint4 pick_halves(const std::uint32_t* words, unsigned which) {
  const auto pair = [&](int i) { return __byte_perm(words[i], words[i + 1], which); };
  return {pair(0), pair(2), pair(4), pair(6)};
}
__device__ inline uint4 high_halves(const std::uint32_t* words) {
  return pick_halves(words, 0x5410);
}
__device__ inline uint4 low_halves(const std::uint32_t* words) {
  return pick_halves(words, 0x7632);
}

/// For a filter of kTaps x kRows x kTaps. A group holds the taps for 8 inputs of a row, and a
/// product takes two groups. The low halves come first and then the high ones. If the groups are
/// odd in number, a group of zeros follows the high ones, and with kPadded the low ones too.
template <int kTaps, int kRows, bool kPadded>
class alignas(128) Bands {
 public:
  static constexpr int kCount = kTaps * kRows * kTaps;
  /// Inputs on either side of the 8, in whole quads.
  static constexpr int kMargin = (kTaps / 2 + 3) / 4 * 4;
  static constexpr int kGroupsAcross = 1 + kMargin / 4;
  static constexpr int kGroups = kRows * kGroupsAcross;
  /// What moves a descriptor on by a group.
  static constexpr int kGroupApart = kTaps * 8;

  __device__ std::uint64_t descriptor() const {
    return describe(m_groups, sizeof m_groups[0], sizeof m_groups[0][0]);
  }

  /// Returns the range of the taps. The matrices are ready after the block's next barrier, and
  /// `words` is then free.
  __device__ Range build(const float* filter, std::uint32_t (&words)[kCount], WarpRanges& ranges) {
    float taps[cuda::ceil_div(kCount, kBandThreads)];
    Range range = Range::empty();
#pragma unroll
    for (int i = 0; i * kBandThreads < kCount; ++i) {
      const int at = i * kBandThreads + threadIdx.x;
      taps[i] = at < kCount ? __ldg(filter + at) : 0;
    }
#pragma unroll
    for (const float tap : taps) range.add(tap);
    range = over_block(range, ranges);
#pragma unroll
    for (int i = 0; i * kBandThreads < kCount; ++i) {
      const int at = i * kBandThreads + threadIdx.x;
      if (at >= kCount) break;
      words[at] = tap_word(Halves{range.scale()}, taps[i]);
      m_floats[at / kTaps % kRows][at / (kTaps * kRows) * kTaps + at % kTaps] = taps[i];
    }
    __syncthreads();

#pragma unroll 2
    for (int line = threadIdx.x / 8; line < kTaps * kRows; line += kBandThreads / 8) {
      // The oldest open slice of the output meets the last slice of the filter.
      spread(words + line * kTaps, kTaps - 1 - line / kRows, line % kRows);
    }
    if (kGroups % 2 == 1 && threadIdx.x < 8 * kTaps) {
      if (kPadded) m_groups[kGroups][threadIdx.x / 8][threadIdx.x % 8] = {};
      m_groups[kLows + kGroups][threadIdx.x / 8][threadIdx.x % 8] = {};
    }
    cutlass::arch::fence_view_async_shared();
    return range;
  }

  /// Adds in FP32 the terms that join a row of the filter to input that halves cannot hold. The
  /// thread has two pairs of outputs, whose rows of input start, with their margins, at `input`
  /// and `apart` elements later.
  __device__ void add_floats(float (&sums)[kTaps][4], int row, const float* input,
                             int apart) const {
    constexpr int kFirst = kMargin - kTaps / 2;
    float x[2][2 * kMargin + 2];
#pragma unroll
    for (int i = kFirst / 2 * 2; i <= kFirst + kTaps; i += 2) {
#pragma unroll
      for (int pair = 0; pair < 2; ++pair) {
        const float2 two = *reinterpret_cast<const float2*>(input + pair * apart + i);
        x[pair][i] = two.x;
        x[pair][i + 1] = two.y;
      }
    }
    float taps[4];
#pragma unroll
    for (int tap = 0; tap < kTaps * kTaps; ++tap) {
      if (tap % 4 == 0) read_quad(taps, &m_floats[row][tap]);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        float& sum = sums[kTaps - 1 - tap / kTaps][i];
        sum = fmaf(x[i / 2][kFirst + tap % kTaps + i % 2], taps[tap % 4], sum);
      }
    }
  }

 private:
  static constexpr int kLows = kGroups + (kPadded ? kGroups % 2 : 0);

  /// Eight threads write a row of taps, each shifted for one of the outputs.
  __device__ void spread(const std::uint32_t* taps, int slice, int row) {
    const int output = threadIdx.x % 8;
#pragma unroll
    for (int across = 0; across < kGroupsAcross; ++across) {
      std::uint32_t words[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int tap = 8 * across + i - output - (kMargin - kTaps / 2);
        words[i] = static_cast<unsigned>(tap) < kTaps ? taps[tap] : 0;
      }
      const int group = row * kGroupsAcross + across;
      m_groups[group][slice][output] = low_halves(words);
      m_groups[kLows + group][slice][output] = high_halves(words);
    }
  }

  uint4 m_groups[kLows + kGroups + kGroups % 2][kTaps][8];
  /// For each row, the taps of all slices.
  alignas(16) float m_floats[kRows][cuda::round_up(kTaps * kTaps, 4)];
};

}  // namespace warpsmith::detail::conv
