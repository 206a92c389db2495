// The order in which the tiles of a panel are taken, and the steps of k that each needs.
#pragma once

#include <algorithm>

#include "ops/matmul/panel.hpp"

namespace warpsmith::detail::products {

/// Tile `i` of a grid that is swept in bands of rows, so that the tiles in flight share lines.
__device__ inline int2 banded(unsigned i, unsigned rows, unsigned columns, unsigned band) {
  const unsigned top = i / (columns * band) * band, within = i - top * columns;
  if (top + band <= rows) return make_int2(top + within % band, within / band);
  return make_int2(top + within % (rows - top), within / (rows - top));
}

/// Tile `i` of a square grid that is swept by diagonals, from the top right corner.
__device__ inline int2 by_diagonals(int i, int side) {
  const bool past_middle = 2 * i >= side * (side + 1);
  if (past_middle) i = side * side - 1 - i;
  // Right, or one too large. sqrtf would be a call, after which ptxas lets lanes differ.
  int diagonal = static_cast<int>((2.0F * i + 1) * rsqrtf(2.0F * i + 1));
  if (diagonal * (diagonal + 1) > 2 * i) --diagonal;
  const int near = i - diagonal * (diagonal + 1) / 2, far = side - 1 - diagonal + near;
  return past_middle ? make_int2(far, near) : make_int2(near, far);
}

struct Work {
  __device__ Depths depths(Format input) const {
    return {first * step_depth(input), last * step_depth(input)};
  }

  Corner at;        ///< The tile may lie outside the panel.
  int first, last;  ///< Steps of k; none if `last <= first`.
  int split;
};

/// For tiles of kRows x kColumns. In a triangle, kColumns must divide kRows.
template <int kRows, int kColumns>
class Schedule {
 public:
  explicit Schedule(const Panel& panel)
      : m_rows(ceil_div(panel.m, kRows)), m_columns(ceil_div(panel.n, kColumns)) {
    if (panel.triangle != Triangle::none) {
      m_rows = ceil_div(std::max(panel.m, panel.n), kRows);
      m_columns = m_rows * kAcross;
    }
    m_count = m_rows * m_columns * panel.splits * panel.matrix_count;
    m_steps = ceil_div(panel.k, step_depth(panel.input));
  }

  __host__ __device__ int count() const { return m_count; }

  /// Of tile `i`, outside a triangle.
  __device__ Corner corner(const Panel& panel, unsigned i) const {
    const unsigned each = m_rows * m_columns;
    const int matrix = panel.matrix_count > 1 ? i / each : 0;
    const int2 tile = banded(i - matrix * each, m_rows, m_columns, kBand);
    return {matrix, tile.x * kRows, tile.y * kColumns};
  }

  __device__ Work at(const Panel& panel, unsigned i) const {
    if (panel.triangle == Triangle::none) {
      Work work{{}, 0, static_cast<int>(m_steps), 0};
      if (const unsigned splits = panel.splits; splits > 1) {
        work.split = i % splits, i /= splits;
        work.first = m_steps * work.split / splits, work.last = m_steps * (work.split + 1) / splits;
      }
      work.at = corner(panel, i);
      return work;
    }
    // The longest tiles go first, and the empty ones last.
    int2 tile = by_diagonals(i / kAcross, m_rows);
    if (panel.triangle == Triangle::lower) tile = make_int2(tile.y, tile.x);
    const int row = tile.x * kRows, column = tile.y * kRows + i % kAcross * kColumns;
    if (row >= panel.m || column >= panel.n) return {{0, row, column}, 0, 0, 0};
    const int depth = step_depth(panel.input);
    return {{0, row, column},
            panel.first_depth(row, column) / depth,
            ceil_div(panel.end_depth(row + kRows, column + kColumns), depth),
            0};
  }

  /// One worker's share. Rounds are dealt back and forth, which evens out tiles that get shorter. A
  /// triangle's first round is as uneven as the next three together, so those all go back.
  struct Share {
    unsigned worker, workers, start = 0;
  };

  /// False once the share is done.
  __device__ bool take(const Panel& panel, Share& share, Work& work) const {
    if (share.start + share.worker >= m_count) return false;
    work = at(panel, share.start + share.worker);
    if (share.start == 0 || share.start >= 3 * share.workers) {
      share.worker = share.workers - 1 - share.worker;
    }
    share.start += share.workers;
    return true;
  }

  template <class F>
  __device__ void for_each(const Panel& panel, Share share, F f) const {
    for (Work work; take(panel, share, work);) f(work);
  }

 private:
  static constexpr int kAcross = std::max(kRows / kColumns, 1);
  static constexpr int kBand = 2048 / kRows;

  int m_rows, m_columns, m_count;
  unsigned m_steps;
};

}  // namespace warpsmith::detail::products
