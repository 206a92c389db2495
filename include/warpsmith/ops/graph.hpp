// Algorithms on a graph given as an n x n matrix, whose entry [u, v] is the weight of the edge from
// u to v. Zeros, NaN, infinities and the diagonal are no edges. Lengths of paths are FP32 sums, so
// they are exact for whole numbers up to 2^24.
#pragma once

#include <cuda_runtime_api.h>

#include "warpsmith/view.hpp"

namespace warpsmith {

/// The n distances from vertex `source`, with -1 where there is no path. If any edge is negative,
/// all are NaN.
void shortest_path(In<float> weights, int source, View<float> distances,
                   cudaStream_t stream = nullptr);

/// The n x n distances, [u, v] being from u to v, with -1 where there is no path. If any edge is
/// negative, all are NaN.
void all_pairs_shortest_path(In<float> weights, View<float> distances,
                             cudaStream_t stream = nullptr);

/// One value: the weight of a minimum spanning tree, or infinity if the graph is disconnected.
/// Edges are undirected, so the lighter of [u, v] and [v, u] counts, and they may be negative.
void min_spanning_tree(In<float> weights, View<float> total, cudaStream_t stream = nullptr);

}  // namespace warpsmith
