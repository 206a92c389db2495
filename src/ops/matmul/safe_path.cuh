// Whether a slab's split sums can stand, where that is in doubt, and what takes their place if not.
#pragma once

#include "ops/matmul/plain.cuh"

namespace warpsmith::detail::products {

/// Whether a sample of the terms of result (i, j) is as large as its two lines need.
__device__ inline bool has_large_terms(const Panel& panel, int i, int j, LineFacts a, LineFacts b,
                                       Depths depths) {
  constexpr int kMostTerms = 64;
  const int first = max(panel.first_depth(i, j), depths.first);
  const int end = min(panel.end_depth(i + 1, j + 1), depths.end);
  if (i >= panel.m || j >= panel.n || first >= end) return true;
  // The sample spans the depth, as neighbours are often small together.
  const int stride = (end - first) / kMostTerms | 1;
  float missing = a.needed + b.needed;
#pragma unroll 1
  for (int k = first; k < end && missing > 0; k += stride) {
    missing -= __fdividef(fabsf(element_at(panel.a, i, k)), a.scale) *
               __fdividef(fabsf(element_at(panel.b, j, k)), b.scale);
  }
  return missing <= 0;
}

/// Whether `holds(position)` for each set bit.
template <class F>
__device__ bool for_all_bits(unsigned bits, F holds) {
  for (; bits != 0; bits &= bits - 1) {
    if (!holds(__ffs(static_cast<int>(bits)) - 1)) return false;
  }
  return true;
}

/// Works out two strips in plain FP32, and leaves them in `staging`.
__device__ inline void redo_strips(const Panel& panel, int row, int column, Depths depths,
                                   Staging& staging) {
  using Tile = PlainTile<1, 2, 8, /*kInt8=*/true>;
  static_assert(Tile::kFloats * sizeof(float) <= sizeof staging);
  __builtin_assume(__isShared(&staging));
  __syncwarp();
  Tile::multiply(panel, row, column, staging.strips[0], 0, 1, depths);
}

}  // namespace warpsmith::detail::products
