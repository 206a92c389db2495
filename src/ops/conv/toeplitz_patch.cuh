// Brings what a tile needs for one piece, a patch of input and a table of taps, to shared memory.
#pragma once

#include <cuda/cmath>

#include "ops/conv/passes.cuh"
#include "ops/conv/toeplitz_plan.hpp"

namespace warpsmith::detail::conv {

inline constexpr int kToeplitzThreads = 128;

template <int kSteps_>
struct Patch {
  static constexpr int kSteps = kSteps_;
  /// The lines are stretches of one signal, so that each runs on into the next.
  static constexpr bool kFolded = kSteps == kFoldedSteps;
  static constexpr int kColumns = kFolded ? kTileSide : kTileSide + kCell * (kSteps - 1);
  /// Lines besides the piece's own.
  static constexpr int kExtraLines = kTileSide - kCell + (kFolded ? 1 : 0);
  static constexpr int kLinesPerPass = kToeplitzThreads / (kColumns / 4);
  static constexpr int kPasses = cuda::ceil_div(kExtraLines + most_lines(kSteps), kLinesPerPass);
  static constexpr int kPerPass = kLinesPerPass * kColumns;
  static constexpr int kCount = kPasses * kPerPass;

  static constexpr int kTapPitch = kFolded ? kTileSide : 32;
  static constexpr int kTapPasses =
      cuda::ceil_div((most_lines(kSteps) + kCell) * kTapPitch, kToeplitzThreads);

  /// Where to find the tap that joins an element of the piece to an output of the cell, given the
  /// differences of their lines and of their columns.
  __device__ static int tap_at(int lines, int columns) {
    return (lines + kCell - 1) * kTapPitch + columns + kCell - 1;
  }

  union alignas(128) {
    float floats[kCount];
    std::uint16_t halves[2][kCount];  ///< High, then low.
  };
  /// Floats, or what tap_word makes of them.
  std::uint32_t taps[kTapPasses * kToeplitzThreads];
};

/// Where a tile lies. Distances are cut off beyond the reach of any filter, so that they fit an
/// int.
struct Place {
  std::int64_t first;  ///< The index of the tile's first element.
  Box<int> before;     ///< From the start of each axis to that element.
  Box<int> after;      ///< From it to the end of each axis.
};

/// Part of a plane of a cell's field.
struct Piece {
  /// Whether the filter has the tap at `Patch::tap_at(line, column)`.
  template <class P>
  __device__ bool has_tap(const Box<int>& taps, int line, int column) const {
    const auto within = [](unsigned index, unsigned extent) { return index < extent; };
    if constexpr (P::kFolded) return within(tap_index<P>(taps, line, column), taps.width);
    return within(top + line, taps.height) && within(left + column, taps.width);
  }

  /// Its index in the filter.
  template <class P>
  __device__ unsigned tap_index(const Box<int>& taps, int line, int column) const {
    const unsigned pitch = P::kFolded ? kTileSide : taps.width;
    return (plane * taps.height + top + line) * pitch + left + column;
  }

  int plane;
  int top;
  int left;
  int lines;
};

/// A thread's share of a patch, on its way from global to shared memory.
template <class P>
class Share {
 public:
  __device__ Share(const Convolution& job, const Place& tile, const Piece& piece, bool aligned) {
    if (aligned) {
      load_lines<4>(job, tile, piece);
    } else {
      load_lines<1>(job, tile, piece);
    }
    const int column = static_cast<int>(threadIdx.x % P::kTapPitch) - (kCell - 1);
    const int first = static_cast<int>(threadIdx.x / P::kTapPitch) - (kCell - 1);
#pragma unroll
    for (int pass = 0; pass < P::kTapPasses; ++pass) {
      const int line = first + pass * (kToeplitzThreads / P::kTapPitch);
      taps[pass] = load_tap(job.filter + piece.tap_index<P>(job.taps, line, column),
                            piece.has_tap<P>(job.taps, line, column));
    }
  }

  template <class Kind>
  __device__ void store_parts(P& patch, const Kind& split_input, const Kind& split_taps) const {
#pragma unroll
    for (int pass = 0; pass < P::kTapPasses; ++pass) {
      patch.taps[pass * kToeplitzThreads + threadIdx.x] = tap_word(split_taps, taps[pass]);
    }
    if (!has_input()) return;
#pragma unroll
    for (int pass = 0; pass < P::kPasses; ++pass) {
      const int at = pass * P::kPerPass + 4 * threadIdx.x;
      store_split(patch.halves[0] + at, patch.halves[1] + at, quads[pass], split_input);
    }
  }

  __device__ void store_floats(P& patch) const {
#pragma unroll
    for (int pass = 0; pass < P::kTapPasses; ++pass) {
      patch.taps[pass * kToeplitzThreads + threadIdx.x] = __float_as_uint(taps[pass]);
    }
    if (!has_input()) return;
#pragma unroll
    for (int pass = 0; pass < P::kPasses; ++pass) {
      *reinterpret_cast<float4*>(patch.floats + pass * P::kPerPass + 4 * threadIdx.x) = quads[pass];
    }
  }

  float4 quads[P::kPasses];
  float taps[P::kTapPasses];

 private:
  __device__ static bool has_input() { return threadIdx.x < P::kPerPass / 4; }

  /// Loads kCount elements at a time.
  template <int kCount>
  __device__ void load_lines(const Convolution& job, const Place& tile, const Piece& piece) {
    const int line = threadIdx.x / (P::kColumns / 4);
    const int column = threadIdx.x % (P::kColumns / 4) * 4;
    const int plane = piece.plane - job.taps.depth / 2;
    const int row = piece.top + line - job.taps.height / 2;
    const int left = piece.left + column - job.taps.width / 2;
    const std::int64_t pitch = P::kFolded ? kTileSide : job.size.width;
    const float* const first =
        job.x + tile.first + (P::kFolded ? row : plane * job.size.height + row) * pitch + left;
    const int lines = P::kExtraLines + piece.lines - line;
    const bool loads = has_input() && plane >= -tile.before.depth && plane < tile.after.depth;
#pragma unroll
    for (int i = 0; i < 4; i += kCount) {
      // The lines from `begin` to `end`, counted from the thread's first, lie inside the input.
      const int ahead = tile.after.width - left - i;
      const int behind = tile.before.width + left + i;
      const int begin = (P::kFolded ? lines_to_cover(-behind) : -tile.before.height) - row;
      const int last = (P::kFolded ? lines_to_cover(ahead) : tile.after.height) - row;
      const int end = loads && (P::kFolded || (behind >= 0 && ahead > 0)) ? min(last, lines) : 0;
      const float* source = first + i;
#pragma unroll
      for (int pass = 0; pass < P::kPasses; ++pass, source += P::kLinesPerPass * pitch) {
        const bool exists = pass * P::kLinesPerPass >= begin && pass * P::kLinesPerPass < end;
        if constexpr (kCount == 4) {
          quads[pass] = exists ? __ldg(reinterpret_cast<const float4*>(source)) : float4{};
        } else {
          float4& quad = quads[pass];
          (i == 0   ? quad.x
           : i == 1 ? quad.y
           : i == 2 ? quad.z
                    : quad.w) = exists ? __ldg(source) : 0;
        }
      }
    }
  }

  /// Rounds up for negative counts too.
  __device__ static int lines_to_cover(int count) {
    static_assert(kTileSide == 1 << 6);
    return (count + kTileSide - 1) >> 6;
  }
};

}  // namespace warpsmith::detail::conv
