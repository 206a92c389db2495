// What the graph ops share: how an adjacency matrix is checked and read.
#pragma once

#include <cuda_runtime.h>

#include <cmath>

#include "ops/common/quad.cuh"
#include "warpsmith/detail/arguments.hpp"

namespace warpsmith::detail {

/// The matrix of a larger graph would take 1 TiB.
inline constexpr int kMostVertices = 1 << 19;

/// Returns the number of vertices.
inline int check_graph(const char* op, In<float> weights, const View<float>& output) {
  const Shape& shape = weights.shape;
  if (shape.rank() != 2 || shape[0] != shape[1])
    fail(op, ": the weights have shape ", shape, ", but must be a square matrix");
  if (shape[0] > kMostVertices)
    fail(op, ": the graph has ", shape[0], " vertices, but at most 2^19 are allowed");
  check_pointer(op, "the output", output);
  check_inputs<float>(op, "the input", {&weights, 1}, shape, output, InPlace::refused);
  return static_cast<int>(shape[0]);
}

/// Infinite where there is no edge.
__device__ inline float edge_length(float weight) { return weight > 0 ? weight : INFINITY; }

/// For an entry off the diagonal. The searches for shortest paths cannot take such an edge.
__device__ inline bool is_negative_edge(float weight) { return weight < 0 && weight > -INFINITY; }

/// As the outputs give it.
__device__ inline float reported_distance(float distance) {
  return distance < INFINITY ? distance : -1;
}

/// Loads quads of a matrix whose rows all start on 16-byte boundaries if kAligned. Knowing that at
/// compile time keeps branches from coming between the loads. Past a row's end there are no edges.
template <bool kAligned>
__device__ FloatQuad load_weights(const float* source, int columns_left) {
  FloatQuad quad{};
  if constexpr (kAligned) {
    if (columns_left > 0) quad = FloatQuad::load_aligned(source);
  } else {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i < columns_left) quad.at[i] = source[i];
    }
  }
  return quad;
}

inline bool has_aligned_rows(const float* matrix, int n) {
  return n % 4 == 0 && is_aligned(matrix, 16);
}

}  // namespace warpsmith::detail
