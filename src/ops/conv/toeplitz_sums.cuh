// Adds a piece's terms to a tile. Each step of each pair of lines is a 64 x 16 by 16 x 64 product:
// (outputs of a cell) x (elements of its field) holds taps, and (those elements) x (the tile's
// cells) is the patch as it lies in shared memory, since a line of 8 cells is one 8 x 8 matrix of
// halves.
#pragma once

#include "ops/common/ptx.cuh"
#include "ops/conv/toeplitz_patch.cuh"
#include "ops/conv/wgmma.cuh"

namespace warpsmith::detail::conv {

inline constexpr int kCellsDown = kTileSide / kCell;

/// A thread's outputs, as tensor cores lay them out. Element [down][i] is in the cell that is
/// `down` from the top and `first_cell() + i % 2` from the left, at `cell_line() + i / 2` and
/// `cell_column()`.
using Sums = float[kCellsDown][4];

__device__ inline int cell_line() { return threadIdx.x / 32 * 2; }
__device__ inline int cell_column() { return threadIdx.x % 32 / 4; }
__device__ inline int first_cell() { return threadIdx.x % 4 * 2; }

/// A thread's share of the matrix of taps.
template <class P>
__device__ Operand load_taps(const P& patch, int line, int step) {
  const std::uint32_t* const taps =
      patch.taps + P::tap_at(line - cell_line(), step * kCell + first_cell() - cell_column());
  // The second line of the cell, the second line of the pair, and both, which cancel.
  constexpr int kLines[4] = {0, -1, 1, 0};
  Operand matrix;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const std::uint32_t* const pair = taps + kLines[i] * P::kTapPitch;
    matrix.high[i] = __byte_perm(pair[0], pair[1], 0x5410);
    matrix.low[i] = __byte_perm(pair[0], pair[1], 0x7632);
  }
  return matrix;
}

/// Steps whose main terms are summed in the tensor cores. Those truncate as they add, so the chain
/// must be short. The cross terms are at least 2^7 times smaller, and stay for the whole piece.
template <class P>
inline constexpr int kChain = P::kFolded ? 4 : P::kSteps;

/// With the instructions of sm_80, which let each warp skip the lines that its outputs do not need.
template <class Kind, class P>
__device__ void add_parts_by_warp(Sums& sums, const P& patch, const Piece& piece, int filter_height,
                                  float unscale) {
  const int lane = threadIdx.x % 32;
  const std::uint16_t* const own =
      patch.halves[lane / 16] + lane / 8 % 2 * P::kColumns + lane % 8 * kCell;
  Sums cross = {};
#pragma unroll 1
  for (int line = 0; line < piece.lines; line += 2) {
    const int filter_row = piece.top + line - cell_line();
    if (!P::kFolded && (filter_row < 0 || filter_row > filter_height)) continue;
#pragma unroll 1
    for (int first = 0; first < P::kSteps; first += kChain<P>) {
      Sums main = {};
#pragma unroll
      for (int step = 0; step < kChain<P>; ++step) {
        const Operand taps = load_taps(patch, line, first + step);
        const unsigned address = shared_address(own + line * P::kColumns + (first + step) * kCell);
#pragma unroll
        for (int down = 0; down < kCellsDown; ++down) {
          std::uint32_t x[4];  // Two high words, then two low ones.
          ldmatrix(x, address + 2 * down * kCell * P::kColumns);
          mma_16x8x16<Kind::kBf16>(cross[down], taps.high, x[2], x[3]);
          if (Kind::kHighHigh) mma_16x8x16<Kind::kBf16>(main[down], taps.high, x[0], x[1]);
          mma_16x8x16<Kind::kBf16>(cross[down], taps.low, x[0], x[1]);
          if (Kind::kLowLow) mma_16x8x16<Kind::kBf16>(cross[down], taps.low, x[2], x[3]);
        }
      }
      if (Kind::kHighHigh) add_scaled(sums, main, unscale);
    }
  }
  add_cross_terms<Kind>(sums, cross, unscale);
}

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

/// With wgmma, which reads the patch in place.
template <class Kind, class P>
__device__ void add_parts_by_block(Sums& sums, const P& patch, const Piece& piece, float unscale) {
  // A descriptor counts in 16 bytes, which is one step. It holds the start, the distance to the
  // second line of the pair, and the distance to the next line of cells.
  constexpr std::uint64_t kPitch = P::kColumns / kCell;
  constexpr std::uint64_t kStrides = kPitch << 16 | kCell * kPitch << 32;
  constexpr unsigned kToLow = P::kCount / kCell;
  const unsigned start = shared_address(patch.halves) % (1 << 18) / 16;
  Sums main = {};
  Sums cross = {};
#pragma unroll 1
  for (int chain = 0; chain < piece.lines / 2 * (P::kSteps / kChain<P>); ++chain) {
    const int line = chain / (P::kSteps / kChain<P>)*2;
    const int first = chain % (P::kSteps / kChain<P>)*kChain<P>;
    const unsigned high = start + line * static_cast<unsigned>(kPitch) + first;
    Operand taps[kChain<P>];
#pragma unroll
    for (int step = 0; step < kChain<P>; ++step) {
      taps[step] = load_taps(patch, line, first + step);
      fence_operands(taps[step].high);
      fence_operands(taps[step].low);
    }
    if (Kind::kHighHigh) fence_operands(main);
    multiply_chain<Kind>(
        sums, main, cross, taps, [&](int step) { return kStrides | (high + step); },
        [&](int step) { return kStrides | (high + step + kToLow); }, unscale);
  }
  add_cross_terms<Kind>(sums, cross, unscale);
}

#endif

/// Waits for the block to finish writing the patch, and adds its terms.
template <class Kind, bool kPortable, class P>
__device__ void add_parts(Sums& sums, const P& patch, const Piece& piece, int filter_height,
                          float unscale) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  if constexpr (!kPortable) {
    cutlass::arch::fence_view_async_shared();
    __syncthreads();
    return add_parts_by_block<Kind>(sums, patch, piece, unscale);
  }
#endif
  __syncthreads();
  add_parts_by_warp<Kind>(sums, patch, piece, filter_height, unscale);
}

/// As add_parts, in FP32. It leaves out the zeros around the filter, which must not meet infinity.
template <class P>
__device__ void add_floats(Sums& sums, const P& patch, const Piece& piece, const Box<int>& taps) {
  __syncthreads();
  Sums part = {};
#pragma unroll 1
  for (int line = 0; line < piece.lines; ++line) {
#pragma unroll 1
    for (int column = 0; column < P::kSteps * kCell; column += 4) {
      float weights[2][4];
      bool exists[2][4];
      bool any = false;
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int u = line - cell_line() - i / 4, v = column - cell_column() + i % 4;
        weights[i / 4][i % 4] = __uint_as_float(patch.taps[P::tap_at(u, v)]);
        any |= exists[i / 4][i % 4] = piece.has_tap<P>(taps, u, v);
      }
      if (!any) continue;
      const float* const own = patch.floats + line * P::kColumns + first_cell() * kCell + column;
#pragma unroll
      for (int down = 0; down < kCellsDown; ++down) {
        float x[2][4];
        read_quad(x[0], own + down * kCell * P::kColumns);
        read_quad(x[1], own + down * kCell * P::kColumns + kCell);
#pragma unroll
        for (int k = 0; k < 4; ++k) {
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            if (exists[i / 2][k])
              part[down][i] = fmaf(x[i % 2][k], weights[i / 2][k], part[down][i]);
          }
        }
      }
    }
  }
  add_scaled(sums, part, 1);
}

}  // namespace warpsmith::detail::conv
