// The pass over the whole matrix that begins a search for shortest paths, and the search itself if
// that finds few edges. One block then does it from lists in its shared memory, so a round costs a
// barrier of the block, and none along a chain, in place of a barrier of the grid.
#pragma once

#include <cstdint>

#include "ops/common/block_sums.cuh"
#include "ops/graph/adjacency.cuh"

namespace warpsmith::detail {

/// In a sparse graph, no vertex has more edges.
inline constexpr int kMostListed = 32;

struct alignas(8) ListedEdge {
  int to;
  float length;
};

/// In global memory.
struct EdgeLists {
  ListedEdge* edges;  ///< kMostListed places for each vertex.
  int* degrees;
};

enum Finding : unsigned { kNegativeEdge = 1, kLongList = 2 };

/// A warp reads row `u`, and lists its edges unless `found` says that some list is too long.
/// Returns `found` with what the row adds to it.
template <bool kAligned>
__device__ unsigned list_row(const float* weights, int n, int u, const EdgeLists& lists,
                             unsigned found) {
  constexpr int kLoads = kAligned ? 8 : 4;
  const int lane = threadIdx.x % 32;
  const float* const row = weights + std::int64_t{u} * n;
  int degree = 0;
  for (int first = 4 * lane; first - 4 * lane < n; first += kLoads * 128) {
    FloatQuad quads[kLoads];
#pragma unroll
    for (int q = 0; q < kLoads; ++q)
      quads[q] = load_weights<kAligned>(row + first + q * 128, n - first - q * 128);
    // Registers cannot be indexed, so the entries that matter are marked and read again from L1.
    const bool lists_edges = (found & kLongList) == 0;
    const float most_ignored = lists_edges ? 0 : INFINITY;
    unsigned marked = 0;
#pragma unroll
    for (int i = 0; i < 4 * kLoads; ++i) {
      const float weight = quads[i / 4].at[i % 4];
      if (weight < 0 || (weight > most_ignored && weight < INFINITY)) marked |= 1U << i;
    }
    if (const unsigned at = u - first; at < kLoads * 128 && at % 128 < 4)
      marked &= ~(1U << (at / 128 * 4 + at % 4));
    if (!__any_sync(~0U, marked != 0)) continue;

    int place = degree + sum_up_to_lane(__popc(marked));
    degree = __shfl_sync(~0U, place, 31);
    if (degree > kMostListed) {
      found |= kLongList;
#pragma unroll
      for (int i = 0; i < 4 * kLoads; ++i) {
        if (!(quads[i / 4].at[i % 4] < 0)) marked &= ~(1U << i);
      }
    }
    for (; marked != 0; marked &= marked - 1) {
      const int i = __ffs(marked) - 1, v = first + i / 4 * 128 + i % 4;
      if (is_negative_edge(row[v])) found |= kNegativeEdge;
      if ((found & kLongList) == 0)
        lists.edges[u * kMostListed + --place] = {v, edge_length(row[v])};
    }
  }
  if (lane == 0) lists.degrees[u] = degree;
  return __reduce_or_sync(~0U, found);
}

/// Bellman-Ford by one block, from the vertices whose distances have fallen.
class SparseSearch {
 public:
  /// For all but the edges.
  static constexpr int kIntsPerVertex = 4;

  /// `memory` has room for `ints`, at least kIntsPerVertex for each vertex. The edges move there
  /// too if they fit.
  __device__ SparseSearch(const EdgeLists& lists, int n, int* memory, int ints, BlockSums& sums)
      : m_n(n), m_states(memory), m_lists(memory + n), m_queues(memory + 2 * n) {
    int own = 0;
    for_own([&](int v) { own += lists.degrees[v]; });
    int place = sums.sum_before(own);
    const bool fit = 2 * sums.total() <= ints - kIntsPerVertex * n;
    m_edges = fit ? reinterpret_cast<ListedEdge*>(memory + kIntsPerVertex * n) : lists.edges;
    for_own([&](int v) {
      const int degree = lists.degrees[v];
      m_states[v] = kUnreached;
      m_lists[v] = (fit ? place : v * kMostListed) * kDegrees + degree;
      for (int i = 0; fit && i < degree; ++i) m_edges[place++] = lists.edges[v * kMostListed + i];
    });
  }

  /// `counts` is in shared memory.
  __device__ void run(int source, float* distances, int (&counts)[3]) const {
    __syncthreads();
    if (threadIdx.x == 0) {
      m_states[source] = state_of(0);
      m_queues[0] = source;
      counts[0] = 1;
      counts[1] = 0;
    }
    // A round reads one count, fills the next, and clears the third.
    for (int now = 0, turn = 0;; now = (now + 1) % 3, turn ^= 1) {
      __syncthreads();
      const int waiting = counts[now];
      if (waiting == 0) break;
      if (threadIdx.x == 0) counts[(now + 2) % 3] = 0;
      for (int i = threadIdx.x; i < waiting; i += blockDim.x)
        follow(m_queues[turn * m_n + i], m_queues + (turn ^ 1) * m_n, counts[(now + 1) % 3]);
    }
    for_own([&](int v) { distances[v] = reported_distance(distance_of(m_states[v])); });
  }

 private:
  static constexpr int kDegrees = 2 * kMostListed;
  static_assert(std::int64_t{kMostVertices} * kMostListed * kDegrees <= INT32_MAX);

  // A state is a distance's bits above one that is clear while the vertex waits for its turn. So
  // one atomic minimum lowers a distance, and tells who is to queue the vertex. The top bit is
  // turned over to make the order that of ints.
  static constexpr int kIdle = 1;
  static constexpr int kUnreached = 0x7f000000 | kIdle;
  __device__ static int state_of(float distance) {
    return static_cast<int>(__float_as_uint(distance) << 1 ^ 1U << 31);
  }
  __device__ static float distance_of(int state) {
    return __uint_as_float((static_cast<unsigned>(state) ^ 1U << 31) >> 1);
  }

  template <class F>
  __device__ void for_own(F f) const {
#pragma unroll 1
    for (int v = threadIdx.x; v < m_n; v += blockDim.x) f(v);
  }

  /// Relaxes the edges of `u`. From a vertex of one or two edges, it goes on at once to the next.
  __device__ void follow(int u, int* queue, int& count) const {
    while (u >= 0) {
      const unsigned list = m_lists[u];
      const float distance = distance_of(atomicOr(m_states + u, kIdle));
      const ListedEdge* const edges = m_edges + list / kDegrees;
      const int degree = list % kDegrees;
      u = -1;
#pragma unroll 1
      for (int i = 0; i < degree; ++i) {
        const ListedEdge edge = edges[i];
        const int offer = state_of(distance + edge.length);
        if ((offer | kIdle) >= (*static_cast<volatile int*>(m_states + edge.to) | kIdle)) continue;
        const int old = atomicMin(m_states + edge.to, offer);
        if (old < offer || (old & kIdle) == 0) continue;
        if (degree <= 2 && u < 0) {
          u = edge.to;
        } else {
          queue[atomicAdd(&count, 1)] = edge.to;
        }
      }
    }
  }

  int m_n;
  int* m_states;
  int* m_lists;   ///< Where each vertex's edges start, times kDegrees, plus their number.
  int* m_queues;  ///< Two of n, used in turn.
  ListedEdge* m_edges;
};

}  // namespace warpsmith::detail
