// What the kernels of a product are given, and how each is launched.
#pragma once

#include <cstdint>

#include "ops/matmul/plan.hpp"

namespace warpsmith::detail::products {

/// What splitting found out about a row of a or a column of b.
struct alignas(8) LineScale {
  /// The power of two that the line was divided by.
  float scale;
  /// How large a sum of scaled |a||b| hides what the line's smallest elements lost; 0 if none lost
  /// anything. It is infinite for a line with one element that is not zero, whose results are
  /// wanted exactly. It is minus infinity for a line of zeros, whose results are exact anyway.
  float needed;
};

/// The BF16 thirds of a smaller element may be subnormal, and lose bits.
inline constexpr float kLeastWhole = 0x1p-109F;
/// Packing sets this in the peak of a line that has such an element.
inline constexpr int kHasTiny = 1 << 30;
/// In a tile's marks: its elements are too large to be scaled up.
inline constexpr unsigned kUnscaled = 4;

/// The part of an operand that counts: `low <= k - line <= high`.
struct Reach {
  static constexpr int kFar = 1 << 29;

  __host__ __device__ bool holds(int line, int k) const {
    return k - line >= low && k - line <= high;
  }

  int low = -kFar, high = kFar;
};

/// A block's steps of k.
struct Steps {
  int first, last;
};

/// The values of k from `first` to before `end`.
struct Depths {
  int first = 0, end = Reach::kFar;
};

/// The first of some results, within a panel.
struct Corner {
  __device__ Corner moved(int down, int across) const {
    return {matrix, row + down, column + across};
  }

  int matrix, row, column;
};

/// A block of some of the product's matrices. Its pointers start at that block of the very first.
struct Panel : Gemm {
  /// The elements before one of the panel's matrices.
  __device__ std::int64_t offset(const Batch& strides, int matrix) const {
    const unsigned index = first_matrix + matrix, inner = batch.inner;
    if (batch.outer == 1) return index * strides.inner;
    return index % inner * strides.inner + index / inner * strides.outer;
  }

  /// One of the panel's matrices, of an FP32 operand.
  __device__ Operand matrix_of(Operand operand, int matrix) const {
    operand.data = static_cast<const float*>(operand.data) + offset(operand.batch, matrix);
    return operand;
  }

  /// Where a line's facts are, as each matrix has them for whole tiles.
  __device__ int row_index(Corner at) const {
    return at.matrix * round_up<unsigned>(m, kLargestTile) + at.row;
  }
  __device__ int column_index(Corner at) const {
    return at.matrix * round_up<unsigned>(n, kLargestTile) + at.column;
  }

  /// Those of the tile that a result lies in.
  __device__ unsigned* marks_of(Corner at) const {
    return marks + row_index(at) / kMarkedSide * ceil_div(static_cast<int>(n), kMarkedSide) +
           at.column / kMarkedSide;
  }

  /// Where the terms begin for results from `row` and `column` on, and where they end for results
  /// before `row` and `column`.
  __host__ __device__ int first_depth(int row, int column) const {
    const int from_a = row + a_reach.low, from_b = column + b_reach.low;
    const int first = from_a > from_b ? from_a : from_b;
    return first > 0 ? first : 0;
  }
  __host__ __device__ int end_depth(int row, int column) const {
    const int from_a = row + a_reach.high, from_b = column + b_reach.high;
    const int end = from_a < from_b ? from_a : from_b;
    return end < k ? end : static_cast<int>(k);
  }

  int first_matrix = 0, matrix_count = 1;
  Reach a_reach, b_reach;
  /// What the tensor cores read: 16-bit elements, `depth` to a line. An operand that was packed
  /// holds only the panel's matrices.
  Operand packed_a, packed_b;
  int depth = 0;
  LineScale* a_facts = nullptr;
  LineScale* b_facts = nullptr;
  /// The depth of each line's largest element, with kHasTiny.
  int* a_peaks = nullptr;
  int* b_peaks = nullptr;

  int splits = 1;
  float* partials = nullptr;
  unsigned* arrivals = nullptr;
  /// In their place, if `multiply_marked` follows: for each tile, a bit for each half that it is to
  /// do, and kUnscaled.
  unsigned* marks = nullptr;

  /// For a total: one sum for each strip.
  float* totals = nullptr;
  std::int64_t totals_pitch = 0;
};

/// In a block of the kernels that read in place.
inline constexpr int kTileWarps = 8;

/// Splits or copies the chosen operands to `packed_a` and `packed_b`, and clears `counters` of the
/// arrivals.
void pack(const Panel& panel, bool a, bool b, int counters, cudaStream_t stream);

void multiply_in_place(const Panel& panel, Kernel kernel, cudaStream_t stream);
void multiply_thin(const Panel& panel, cudaStream_t stream);
/// Finishes the panel from `count` dense FP32 matrices of partial sums for each of its own.
void add_chunks(const Panel& panel, const float* partials, int count, cudaStream_t stream);
void multiply_portable(const Panel& panel, cudaStream_t stream);
void multiply_shallow(const Panel& panel, cudaStream_t stream);
void multiply_online(const Panel& panel, Kernel kernel, cudaStream_t stream);
void multiply_clustered(const Panel& panel, int width, cudaStream_t stream);
void multiply_tall(const Panel& panel, cudaStream_t stream);
void multiply_int8(const Panel& panel, cudaStream_t stream);
void multiply_marked(const Panel& panel, cudaStream_t stream);
int resident_clusters(const char* op, int size);
void multiply_hopper(const Panel& panel, Kernel kernel, cudaStream_t stream);

}  // namespace warpsmith::detail::products
