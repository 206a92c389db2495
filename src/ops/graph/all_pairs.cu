// Blocked Floyd-Warshall. Each round admits 64 more vertices, the pivots, as stops on a path:
//
//   1. `panel_kernel` finds the distances from the pivots by way of pivots, and copies out the
//      distances to them. Both panels go to scratch, padded, with a row for each pivot.
//   2. `update_kernel` lowers every distance by the min-plus product of the panels. A shortest path
//      splits at its first pivot, so the distances to the pivots need no update beforehand.
#include <cuda_pipeline.h>
#include <cuda/cmath>

#include "ops/common/ptx.cuh"
#include "ops/graph/adjacency.cuh"
#include "warpsmith/detail/device/dependent_launch.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/ops/graph.hpp"

namespace warpsmith {
namespace detail {
namespace {

constexpr int kPivots = 64;
constexpr int kPanelColumns = 32;
constexpr int kPanelQuads = (kPivots + kPanelColumns) / 4;
constexpr int kPanelThreads = kPivots / 4 * kPanelQuads;
constexpr int kUpdateThreads = 256;

struct Round {
  /// Reads a quad as it is stored. `as_distances` must follow, once all loads are under way.
  template <bool kAligned>
  __device__ FloatQuad fetch(int row, int column) const {
    return load_weights<kAligned>(source + std::int64_t{row} * n + column,
                                  row < n ? n - column : 0);
  }

  /// Missing edges and padding read as 0, and become infinite.
  __device__ static void as_distances(FloatQuad& quad, int row, int column) {
#pragma unroll
    for (int k = 0; k < 4; ++k) quad.at[k] = row == column + k ? 0 : edge_length(quad.at[k]);
  }

  const float* source;  ///< The weights in the first round, and `distances` afterwards.
  float* distances;
  float* from_pivots;
  float* to_pivots;
  int* has_negative_edge;  ///< The first round sets it, and the last then writes NaN.
  int n;
  int padded;  ///< The length of the panels' rows.
  int first_pivot;
};

/// Runs Floyd-Warshall on the pivots' rows, in their own columns and 32 others. Every block repeats
/// the pivots' columns, which is quicker than a kernel for them alone. A thread holds 4 x 4
/// entries.
template <bool kAligned>
__global__ void __launch_bounds__(kPanelThreads) panel_kernel(const Round round) {
  __shared__ FloatQuad pivot_row[2][kPanelQuads];
  __shared__ FloatQuad pivot_column[2][kPivots / 4];
  const int across = threadIdx.x % kPanelQuads;
  const int down = threadIdx.x / kPanelQuads;
  const bool outer = across >= kPivots / 4;
  const int row = round.first_pivot + down * 4;
  const int first_outer = blockIdx.x * kPanelColumns;
  const int column = outer ? first_outer + across * 4 - kPivots : round.first_pivot + across * 4;
  pdl_wait_then_trigger();
  if (round.first_pivot == 0 && blockIdx.x == 0 && threadIdx.x == 0) *round.has_negative_edge = 0;

  FloatQuad own[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) own[i] = round.fetch<kAligned>(row + i, column);
  if (threadIdx.x < 256) {
    const int vertex = first_outer + threadIdx.x % 32;
    const int pivot = threadIdx.x / 32 * 8;
    FloatQuad quads[2];
#pragma unroll
    for (int q = 0; q < 2; ++q)
      quads[q] = round.fetch<kAligned>(vertex, round.first_pivot + pivot + q * 4);
#pragma unroll
    for (int q = 0; q < 2; ++q) {
      Round::as_distances(quads[q], vertex, round.first_pivot + pivot + q * 4);
#pragma unroll
      for (int k = 0; k < 4; ++k)
        round.to_pivots[(pivot + q * 4 + k) * round.padded + vertex] = quads[q].at[k];
    }
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) Round::as_distances(own[i], row + i, column);

#pragma unroll 1
  for (int group = 0; group < kPivots / 4; ++group) {
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (down == group) pivot_row[k % 2][across] = own[k];
      if (across == group)
        pivot_column[k % 2][down] = {{own[0].at[k], own[1].at[k], own[2].at[k], own[3].at[k]}};
      __syncthreads();
      const FloatQuad from = pivot_row[k % 2][across];
      const FloatQuad to = pivot_column[k % 2][down];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
#pragma unroll
        for (int j = 0; j < 4; ++j) own[i].at[j] = fminf(own[i].at[j], to.at[i] + from.at[j]);
      }
    }
  }
  if (!outer) return;
#pragma unroll
  for (int i = 0; i < 4; ++i)
    own[i].store_aligned(round.from_pivots + (down * 4 + i) * round.padded + column);
}

/// Floats that are not negative have the same order as their bits, and Hopper takes the least of
/// three integers in one instruction.
__device__ float least(float a, float b, float c) {
  return __int_as_float(__vimin3_s32(__float_as_int(a), __float_as_int(b), __float_as_int(c)));
}

/// Ends a round on a block's square of the matrix.
template <int kSide>
__device__ void refuse_negative_edges(const Round& round, int first_row, int first_column) {
  const int v = first_column + threadIdx.x % kSide;
  const auto for_each_entry = [&](auto f) {
    const int end = v < round.n ? min(first_row + kSide, round.n) : 0;
#pragma unroll 8
    for (int u = first_row + threadIdx.x / kSide; u < end; u += kUpdateThreads / kSide)
      f(u, std::int64_t{u} * round.n + v);
  };
  if (round.first_pivot == 0) {
    bool found = false;
    for_each_entry(
        [&](int u, std::int64_t i) { found |= is_negative_edge(round.source[i]) & (u != v); });
    if (found) *round.has_negative_edge = 1;
  }
  if (round.first_pivot + kPivots < round.n) return;
  __syncthreads();  // A graph of one round has one block.
  if (*round.has_negative_edge)
    for_each_entry([&](int, std::int64_t i) { round.distances[i] = NAN; });
}

/// A block takes a square of 64 kQuads entries a side, and a thread kQuads x kQuads patches of 4
/// x 4.
template <int kQuads, bool kAligned>
__global__ void __launch_bounds__(kUpdateThreads, 2) update_kernel(const Round round) {
  constexpr int kSide = 64 * kQuads;
  constexpr int kRowQuads = kSide / 4;
  extern __shared__ FloatQuad panels[];
  FloatQuad* const to = panels;
  FloatQuad* const from = panels + kPivots * kRowQuads;
  const int tiles = round.padded / kSide;
  const int first_row = blockIdx.x / tiles * kSide;
  const int first_column = blockIdx.x % tiles * kSide;
  // A warp is 4 x 8 threads, so that each of its loads from the panels takes one wavefront.
  const int across = threadIdx.x % 8 + threadIdx.x / 32 % 2 * 8;
  const int down = threadIdx.x / 8 % 4 + threadIdx.x / 64 * 4;
  pdl_wait_then_trigger();

#pragma unroll
  for (int step = 0; step < kPivots * kRowQuads; step += kUpdateThreads) {
    const int i = step + threadIdx.x;
    const int offset = i / kRowQuads * round.padded + i % kRowQuads * 4;
    __pipeline_memcpy_async(to + i, round.to_pivots + offset + first_row, 16);
    __pipeline_memcpy_async(from + i, round.from_pivots + offset + first_column, 16);
  }
  __pipeline_commit();

  // The old distances are needed only at the end, so their way from memory overlaps the arithmetic.
#pragma unroll
  for (int step = 0; step < kSide * kSide / 16; step += kUpdateThreads) {
    const int u = first_row + (step + threadIdx.x) / (kSide / 16);
    const int v = first_column + threadIdx.x % (kSide / 16) * 16;
    if (u < round.n && v < round.n) prefetch_to_l2(round.source + std::int64_t{u} * round.n + v);
  }

  FloatQuad own[4 * kQuads][kQuads];
  const auto for_each_quad = [&](auto f) {
#pragma unroll
    for (int i = 0; i < 4 * kQuads; ++i) {
#pragma unroll
      for (int q = 0; q < kQuads; ++q)
        f(own[i][q], first_row + i / 4 * 64 + down * 4 + i % 4, first_column + q * 64 + across * 4);
    }
  };
  for_each_quad(
      [](FloatQuad& quad, int, int) { quad = {{INFINITY, INFINITY, INFINITY, INFINITY}}; });
  __pipeline_wait_prior(0);
  __syncthreads();

#pragma unroll 2
  for (int pivot = 0; pivot < kPivots; pivot += 2) {
    FloatQuad onward[2][kQuads];
#pragma unroll
    for (int k = 0; k < 2 * kQuads; ++k)
      onward[k % 2][k / 2] = from[(pivot + k % 2) * kRowQuads + k / 2 * 16 + across];
#pragma unroll
    for (int p = 0; p < kQuads; ++p) {
      const FloatQuad even = to[pivot * kRowQuads + p * 16 + down];
      const FloatQuad odd = to[(pivot + 1) * kRowQuads + p * 16 + down];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
#pragma unroll
        for (int j = 0; j < 4 * kQuads; ++j) {
          float& entry = own[p * 4 + i][j / 4].at[j % 4];
          entry = least(entry, even.at[i] + onward[0][j / 4].at[j % 4],
                        odd.at[i] + onward[1][j / 4].at[j % 4]);
        }
      }
    }
  }

  const auto merge_old = [&](bool are_weights) {
    for_each_quad([&](FloatQuad& quad, int u, int v) {
      FloatQuad old = round.fetch<kAligned>(u, v);
      if (are_weights) Round::as_distances(old, u, v);
#pragma unroll
      for (int k = 0; k < 4; ++k) quad.at[k] = fminf(quad.at[k], old.at[k]);
    });
  };
  // Two copies, so that no branch comes between the loads.
  round.first_pivot == 0 ? merge_old(true) : merge_old(false);
  if (round.first_pivot + kPivots >= round.n) {
    for_each_quad([](FloatQuad& quad, int, int) {
#pragma unroll
      for (float& distance : quad.at) distance = reported_distance(distance);
    });
  }
  for_each_quad([&](const FloatQuad& quad, int u, int v) {
    if (u >= round.n || v >= round.n) return;
    float* const destination = round.distances + std::int64_t{u} * round.n + v;
    kAligned ? quad.store_aligned(destination) : quad.store(destination, round.n - v);
  });
  refuse_negative_edges<kSide>(round, first_row, first_column);
}

template <int kQuads, bool kAligned>
void run_rounds(const KernelQueue& queue, const float* weights, float* distances, int n) {
  constexpr int kSide = 64 * kQuads;
  const std::int64_t tiles = cuda::ceil_div(n, kSide);
  const auto padded = static_cast<int>(tiles * kSide);
  const Scratch scratch = queue.scratch(2 * kPivots * sizeof(float) * padded + sizeof(int));
  auto* const panels = static_cast<float*>(scratch.data());
  const Grid panel_grid{padded / kPanelColumns, kPanelThreads};
  const Grid update_grid{tiles * tiles, kUpdateThreads, 2 * kPivots * kSide * sizeof(float)};
  for (int first = 0; first < n; first += kPivots) {
    const Round round{first == 0 ? weights : distances,
                      distances,
                      panels,
                      panels + kPivots * padded,
                      reinterpret_cast<int*>(panels + 2 * kPivots * padded),
                      n,
                      padded,
                      first};
    first == 0 ? queue.launch(panel_kernel<kAligned>, panel_grid, round)
               : queue.launch_dependent(panel_kernel<kAligned>, panel_grid, round);
    queue.launch_dependent(update_kernel<kQuads, kAligned>, update_grid, round);
  }
}

}  // namespace
}  // namespace detail

void all_pairs_shortest_path(In<float> weights, View<float> distances, cudaStream_t stream) {
  using namespace detail;
  constexpr const char* kName = "all_pairs_shortest_path";
  const int n = check_graph(kName, weights, distances);
  check_shape(kName, "the output", distances.shape, weights.shape);
  if (n == 0) return;
  const KernelQueue queue(kName, stream);
  const bool aligned = has_aligned_rows(weights.data, n) && has_aligned_rows(distances.data, n);
  // Large tiles load less for their work, but it takes a large graph to fill the GPU with them.
  const bool large =
      cuda::ceil_div(n, 128) * cuda::ceil_div(n, 128) >= 3 * queue.multiprocessors() / 2;
  const auto run = large ? (aligned ? run_rounds<2, true> : run_rounds<2, false>)
                         : (aligned ? run_rounds<1, true> : run_rounds<1, false>);
  run(queue, weights.data, distances.data, n);
}

}  // namespace warpsmith
