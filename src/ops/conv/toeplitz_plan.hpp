// How the Toeplitz kernel cuts up a convolution. The output is cut into tiles, and a tile into
// cells. A cell depends on a field of input, 7 lines taller and 7 columns wider than the filter,
// and the field is cut into pieces.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cuda/cmath>

#include "ops/conv/convolution.hpp"

namespace warpsmith::detail::conv {

/// A tile has this many lines and columns. A signal is folded into lines of this length.
inline constexpr int kTileSide = 64;
/// A cell has this many lines and columns, and a step across its field is as many columns.
inline constexpr int kCell = 8;
/// The steps in a line of a folded signal.
inline constexpr int kFoldedSteps = kTileSide / kCell;
/// As many as registers allow.
inline constexpr int kBlocksPerMultiprocessor = 3;

inline constexpr int kMostParts = 16;

/// The most lines in a piece. Its input passes through registers, which sets the limit.
constexpr int most_lines(int steps) { return steps == 3 ? 22 : 16; }

struct ToeplitzPlan {
  int steps;  ///< Across a piece: 2 or 3, or kFoldedSteps for a signal.
  int shift;  ///< Columns before the field, which put its start on a 16-byte boundary.
  int field_lines;
  int lines;   ///< Of a piece. Both counts of lines are even.
  int bands;   ///< Pieces down a plane of the field.
  int chunks;  ///< Pieces across it.
  int pieces;
  /// Blocks that share a tile. Each sums `pieces_per_part` pieces, and a second kernel adds them
  /// up.
  int parts;
  int pieces_per_part;
  unsigned tiles_across;
  unsigned tiles_down;
  unsigned tiles;
};

inline ToeplitzPlan plan_toeplitz(const char* op, const Box<std::int64_t>& size,
                                  const Box<int>& taps, int multiprocessors) {
  const auto up = [](std::int64_t a, std::int64_t b) {
    return static_cast<int>(cuda::ceil_div(a, b));
  };
  const bool folded = size.is_line() && taps.is_line();
  ToeplitzPlan plan{};
  plan.shift = (4 - taps.width / 2 % 4) % 4;
  const int field_steps = up(plan.shift + taps.width + kCell - 1, kCell);
  plan.steps = folded ? kFoldedSteps : field_steps <= 2 || field_steps == 4 ? 2 : 3;
  plan.chunks = folded ? 1 : up(field_steps, plan.steps);
  const int pairs = up((folded ? up(field_steps, plan.steps) : taps.height) + kCell - 1, 2);
  plan.field_lines = 2 * pairs;

  const std::int64_t across =
      cuda::ceil_div(size.width, folded ? kTileSide * kTileSide : kTileSide);
  const std::int64_t down = cuda::ceil_div(size.height, kTileSide);
  plan.tiles = grid_size(op, across * down * size.depth);
  plan.tiles_across = static_cast<unsigned>(across);
  plan.tiles_down = static_cast<unsigned>(down);

  // Blocks share a tile only where the GPU has room for them, and where the time saved pays for the
  // second kernel.
  constexpr int kLeastProductsToShare = 96;
  constexpr int kLeastProductsPerPart = 32;
  const std::int64_t all_pairs = std::int64_t{taps.depth} * plan.chunks * pairs;
  const std::int64_t products = all_pairs * plan.steps;
  const int room = static_cast<int>(kBlocksPerMultiprocessor * multiprocessors / plan.tiles);
  const std::int64_t useful = std::min<std::int64_t>(products / kLeastProductsPerPart, kMostParts);
  const std::int64_t parts =
      products < kLeastProductsToShare ? 1 : std::clamp<std::int64_t>(room, 1, useful);
  const int share = std::min(up(all_pairs, parts), pairs);
  plan.lines = 2 * up(share, up(share, most_lines(plan.steps) / 2));
  plan.bands = up(plan.field_lines, plan.lines);
  plan.pieces = taps.depth * plan.chunks * plan.bands;
  plan.pieces_per_part = up(plan.pieces, parts);
  plan.parts = up(plan.pieces, plan.pieces_per_part);
  return plan;
}

/// The plan in which no blocks share a tile.
inline ToeplitzPlan plan_whole_tiles(const char* op, const Convolution& job) {
  return plan_toeplitz(op, job.size, job.taps, 0);
}

/// The tiles of an image or a signal that another kernel has left to the Toeplitz kernel.
struct TileMarks {
  __device__ void mark(int row, std::int64_t column) const {
    marks[folded ? column / (kTileSide * kTileSide)
                 : std::int64_t{row / kTileSide} * across + column / kTileSide] = 1;
  }

  std::uint8_t* marks;  ///< One for each tile.
  unsigned tiles;
  unsigned across;
  bool folded;
};

/// Waits for the kernel before it, which sets the marks.
void redo_marked_tiles(const Call& call, const Convolution& job, const TileMarks& marks);

}  // namespace warpsmith::detail::conv
