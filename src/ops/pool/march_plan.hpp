// Chooses the tiles of the marching kernel. Plain host code, so that it is tested without a GPU.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cuda/cmath>
#include <limits>
#include <numeric>
#include <optional>

#include "ops/pool/geometry.hpp"

namespace warpsmith::detail::pool {

inline constexpr int kMostMarchTaps = 8;
inline constexpr int kMostMarchThreads = 512;
/// Of a grid's second and third axes.
inline constexpr int kMostTiles = 65535;
/// Windows that slide by more taps than this overlap so little that they are read afresh.
inline constexpr int kMostSlide = 3;

/// Output planes in a step, so that a thread has enough loads in flight to cover their latency.
constexpr int march_batch(int fresh) { return fresh <= 2 ? 2 : 1; }

/// An axis that is cut into tiles.
struct TiledAxis {
  int tiles() const { return static_cast<int>(cuda::ceil_div(outputs, tile)); }

  int length;
  int outputs;
  int tile;  ///< Outputs in a tile.
};

struct MarchPlan {
  /// Earlier arrivals of `fresh` planes that a window includes.
  int carried() const { return (window.taps - 1) / fresh; }

  Window window;
  TiledAxis planes;
  TiledAxis rows;
  TiledAxis columns;
  bool pools_rows;
  int fresh;         ///< Planes that a window does not share with the one before.
  int row_gap;       ///< Only every row_gap-th row is under any tap, so a tile holds only those.
  int row_stride;    ///< In the rows that a tile holds.
  int row_dilation;  ///< Likewise.
  int block_rows;
  int block_quads;  ///< Threads along a row, each with four columns.
};

/// Sets the rows and columns of a tile so that the fewest threads cover a plane. False if not even
/// one window fits a block.
inline bool shape_tile(MarchPlan& plan, int threads) {
  // A piece of a row also draws in the rest of the sectors at its ends.
  constexpr int kQuadsLostPerRow = 3;
  // A tile starts up to three columns early, at a multiple of four.
  const int reach = static_cast<int>(plan.window.span()) + 3;
  const int stride = plan.window.stride;
  const int row_span = plan.pools_rows ? (plan.window.taps - 1) * plan.row_dilation + 1 : 1;
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (int rows = 1; rows <= plan.rows.outputs; ++rows) {
    const int block_rows = (rows - 1) * plan.row_stride + row_span;
    const int room = threads / block_rows * 4 - reach;
    if (room < 0) break;
    const std::int64_t across = cuda::ceil_div(plan.columns.outputs, room / stride + 1);
    const int columns = cuda::ceil_div(plan.columns.outputs, across);
    const int quads = cuda::ceil_div((columns - 1) * stride + reach, 4);
    const std::int64_t cost =
        across * cuda::ceil_div(plan.rows.outputs, rows) *
        (cuda::ceil_div(quads * block_rows, 32) * 32 + kQuadsLostPerRow * block_rows);
    if (cost >= least) continue;
    least = cost;
    plan.rows.tile = rows;
    plan.columns.tile = columns;
    plan.block_rows = block_rows;
    plan.block_quads = quads;
  }
  return plan.block_rows > 0;
}

/// Nothing if the kernel cannot do the job, or would waste most of its loads or lanes.
inline std::optional<MarchPlan> plan_march(const Geometry& geometry) {
  constexpr int kMostSpan = 32;
  constexpr int kLeastThreads = 16;
  constexpr std::int64_t kMostLength = 1 << 30;
  const Window window = geometry.columns.window;
  if (geometry.rank == 1 || window.taps > kMostMarchTaps || window.span() > kMostSpan ||
      window.stride > 2 * window.span()) {
    return std::nullopt;
  }
  for (const Axis& axis : {geometry.planes, geometry.rows, geometry.columns}) {
    if (axis.length > kMostLength) return std::nullopt;
  }
  const auto tiled = [](const Axis& axis) {
    return TiledAxis{static_cast<int>(axis.length), static_cast<int>(axis.outputs), 1};
  };
  const int gap = std::gcd(window.stride, window.dilation);
  const int slide = window.stride / gap;
  const bool slides = gap == window.dilation && slide <= std::min(window.taps, kMostSlide);
  MarchPlan plan{.window = window,
                 .planes = tiled(geometry.planes),
                 .rows = tiled(geometry.rows),
                 .columns = tiled(geometry.columns),
                 .pools_rows = geometry.rank == 3,
                 .fresh = slides ? slide : window.taps,
                 .row_gap = gap,
                 .row_stride = slide,
                 .row_dilation = window.dilation / gap};
  // Small blocks wait less at their barriers, but tiles whose rows overlap must be large to pay.
  const bool small_block = (!plan.pools_rows || plan.carried() == 0) && shape_tile(plan, 128);
  if (!small_block && !shape_tile(plan, kMostMarchThreads)) return std::nullopt;
  if (plan.block_rows * plan.block_quads < kLeastThreads || plan.rows.tiles() > kMostTiles) {
    return std::nullopt;
  }
  return plan;
}

/// Sets how many output planes a block marches through, given how many blocks the GPU runs at once.
/// A long march spreads the cost of filling the window, but too few blocks leave their last wave
/// mostly empty.
inline void choose_march_length(MarchPlan& plan, int resident) {
  const int batch = march_batch(plan.fresh);
  // With nothing to carry, short marches keep the blocks in flight on neighbouring memory.
  const int longest = plan.carried() == 0 ? 4 : 48;
  const std::int64_t per_plane = std::int64_t{plan.rows.tiles()} * plan.columns.tiles();
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (int length = longest; length > 0; --length) {
    const std::int64_t waves =
        cuda::ceil_div(per_plane * cuda::ceil_div(plan.planes.outputs, length), resident);
    // Starting a block costs about as much as a step.
    const std::int64_t cost = waves * (cuda::ceil_div(length + plan.carried(), batch) + 1);
    if (cost > least) continue;
    least = cost;
    plan.planes.tile = length;
  }
  plan.planes.tile =
      std::max<int>(plan.planes.tile, cuda::ceil_div(plan.planes.outputs, kMostTiles));
}

}  // namespace warpsmith::detail::pool
