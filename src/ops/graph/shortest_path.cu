// Distances from one vertex, by relaxing a frontier until nothing changes. A block owns a strip of
// columns, and so those vertices' distances. Each round, all blocks pick the same frontier from the
// published distances, relax their strips of its rows, publish, and meet at one grid barrier.
//
// A vertex waits from the time its distance falls until its row is relaxed. One that is as far as
// the farthest vertex cannot improve any, so its row is never relaxed.
//
// That holds only without negative edges, so the kernel first looks through the whole matrix. It
// leaves a sparse graph to sparse_search.cuh.
#include <cooperative_groups.h>

#include <algorithm>
#include <cuda/cmath>

#include "ops/graph/sparse_search.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/ops/graph.hpp"

namespace warpsmith {
namespace detail {
namespace {

constexpr int kThreads = 1024;
constexpr int kWidestStrip = 4 * kThreads;
/// Vertices that are searched for the frontier at a time.
constexpr int kBatch = 8 * kThreads;
/// A frontier of up to so many entries is cheaper to read whole than to divide into more rounds.
constexpr int kSmallFrontier = 1 << 21;

struct Search {
  const float* weights;
  float* distances;
  /// Two arrays of `padded` distances, used in turn. Those of waiting vertices are negated.
  float* published;
  EdgeLists lists;
  unsigned* findings;  ///< One for each block.
  int* workspace;      ///< For a sparse search, or null if that fits in shared memory.
  int shared_ints;     ///< What shared memory has room for beside a Preamble.
  int n;
  int padded;
  int source;
  int strip;
};

// Floats that are not negative have the same order as their bits.
__device__ float warp_min(float value) {
  return __uint_as_float(__reduce_min_sync(0xffffffffU, __float_as_uint(value)));
}
__device__ float warp_max(float value) {
  return __uint_as_float(__reduce_max_sync(0xffffffffU, __float_as_uint(value)));
}

struct alignas(16) Survey {
  __device__ Survey across_warp() const {
    return {warp_min(nearest), warp_max(last), warp_max(farthest),
            static_cast<int>(__reduce_add_sync(0xffffffffU, waiting))};
  }

  float nearest;   ///< Of the waiting vertices.
  float last;      ///< The farthest of them.
  float farthest;  ///< Of all vertices.
  int waiting;
};

struct alignas(16) Preamble {
  BlockSums sums;
  int counts[3];
};

struct SearchMemory {
  Survey surveys[32];
  unsigned offers[kWidestStrip];
  std::uint16_t frontier[kBatch];
  int frontier_size;
};

/// Calls `f(i, states[i])` on this thread's part of the batch that starts at `base`.
template <class F>
__device__ void for_each_state(const Search& search, const float* states, int base, F f) {
  FloatQuad quads[kBatch / kThreads / 4];
  const auto place = [](int q) { return (q * kThreads + static_cast<int>(threadIdx.x)) * 4; };
#pragma unroll
  for (int q = 0; q < kBatch / kThreads / 4; ++q)
    quads[q] = load_weights<true>(states + base + place(q), search.padded - base - place(q));
#pragma unroll
  for (int q = 0; q < kBatch / kThreads / 4; ++q) {
#pragma unroll
    for (int k = 0; k < 4; ++k) f(place(q) + k, quads[q].at[k]);
  }
}

/// Waiting vertices up to the distance returned make the frontier. Zero ends the search.
__device__ float choose_reach(const Search& search, const float* states, SearchMemory& shared) {
  Survey survey{INFINITY, 0, 0, 0};
  for (int base = 0; base < search.n; base += kBatch) {
    for_each_state(search, states, base, [&](int, float state) {
      survey.farthest = fmaxf(survey.farthest, fabsf(state));
      if (state >= 0) return;
      survey.nearest = fminf(survey.nearest, -state);
      survey.last = fmaxf(survey.last, -state);
      ++survey.waiting;
    });
  }
  survey = survey.across_warp();
  if (threadIdx.x % 32 == 0) shared.surveys[threadIdx.x / 32] = survey;
  __syncthreads();
  survey = shared.surveys[threadIdx.x % 32].across_warp();
  if (survey.nearest >= survey.farthest) return 0;
  // Near vertices go first, as in Dijkstra's algorithm, since far ones are likely to fall again.
  const bool small = std::int64_t{survey.waiting} * search.n <= kSmallFrontier;
  const float reach = small ? survey.last : survey.nearest + (survey.last - survey.nearest) / 16;
  return fminf(reach, __uint_as_float(__float_as_uint(survey.farthest) - 1));
}

/// Lowers `shared.offers` to the best distances through the frontier. A team of threads reads the
/// strip of one row.
template <bool kAligned>
__device__ void relax(const Search& search, const float* states, float reach,
                      SearchMemory& shared) {
  constexpr int kRows = kAligned ? 8 : 4;
  const int team_size = search.strip / 4;
  const int teams = kThreads / team_size;
  const int team = threadIdx.x / team_size;
  const int place = threadIdx.x % team_size * 4;
  const int column = blockIdx.x * search.strip + place;
  float best[4] = {INFINITY, INFINITY, INFINITY, INFINITY};

  int listed = 0;  // The counter only grows, which spares a barrier for resetting it.
  for (int base = 0; base < search.n; base += kBatch) {
    if (base > 0) __syncthreads();
    for_each_state(search, states, base, [&](int i, float state) {
      if (state < 0 && -state <= reach)
        shared.frontier[atomicAdd(&shared.frontier_size, 1) - listed] = i;
    });
    __syncthreads();
    const int size = shared.frontier_size - listed;
    listed += size;
    for (int first = team; team < teams && first < size; first += kRows * teams) {
      FloatQuad rows[kRows];
      float negated[kRows];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        const bool there = first + r * teams < size;
        const int u = base + shared.frontier[there ? first + r * teams : first];
        rows[r] = load_weights<kAligned>(search.weights + std::int64_t{u} * search.n + column,
                                         there ? search.n - column : 0);
        negated[r] = states[u];
      }
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
#pragma unroll
        for (int k = 0; k < 4; ++k)
          best[k] = fminf(best[k], edge_length(rows[r].at[k]) - negated[r]);
      }
    }
  }
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    if (best[k] < INFINITY)
      atomicMin(&shared.offers[k * team_size + place / 4], __float_as_uint(best[k]));
  }
  __syncthreads();
}

/// What the grid finds in the whole matrix.
template <bool kAligned>
__device__ unsigned list_graph(const Search& search) {
  const auto of_block = [](unsigned found) {
    return (__syncthreads_or(found & kNegativeEdge) ? kNegativeEdge : 0U) |
           (__syncthreads_or(found & kLongList) ? kLongList : 0U);
  };
  unsigned found = 0;
  for (int u = threadIdx.x / 32 * gridDim.x + blockIdx.x; u < search.n;
       u += kThreads / 32 * gridDim.x) {
    found = list_row<kAligned>(search.weights, search.n, u, search.lists, found);
  }
  found = of_block(found);
  if (threadIdx.x == 0) search.findings[blockIdx.x] = found;
  cooperative_groups::this_grid().sync();
  return of_block(threadIdx.x < gridDim.x ? search.findings[threadIdx.x] : 0);
}

/// The first states have been published.
template <bool kAligned>
__device__ void search_rows(const Search& search, FloatQuad own, int column, int left,
                            SearchMemory& shared) {
  const int owners = search.strip / 4;
  for (int turn = 0;; turn ^= 1) {
    const float* const states = search.published + turn * search.padded;
    if (threadIdx.x == 0) shared.frontier_size = 0;
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (threadIdx.x < owners) shared.offers[k * owners + threadIdx.x] = __float_as_uint(INFINITY);
    }
    const float reach = choose_reach(search, states, shared);
    if (reach == 0) break;
    relax<kAligned>(search, states, reach, shared);
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      if (k >= left) break;
      const float offer = __uint_as_float(shared.offers[k * owners + threadIdx.x]);
      const float distance = fabsf(own.at[k]);
      if (distance <= reach) own.at[k] = distance;
      if (offer < distance) own.at[k] = -offer;
    }
    if (left > 0) own.store_aligned(search.published + (turn ^ 1) * search.padded + column);
    cooperative_groups::this_grid().sync();
  }
#pragma unroll
  for (float& state : own.at) state = reported_distance(fabsf(state));
  own.store(search.distances + column, left);
}

template <bool kAligned>
__global__ void __launch_bounds__(kThreads, 1) search_kernel(const Search search) {
  extern __shared__ Preamble preamble[];
  const int owners = search.strip / 4;
  const int column = blockIdx.x * search.strip + threadIdx.x * 4;
  const int left = threadIdx.x < owners ? search.n - column : 0;
  FloatQuad own = load_weights<kAligned>(
      search.weights + std::int64_t{search.source} * search.n + column, left);
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    const float length = edge_length(own.at[k]);
    own.at[k] = k >= left || column + k == search.source ? 0 : length < INFINITY ? -length : length;
  }
  if (left > 0) own.store_aligned(search.published + column);

  const unsigned found = list_graph<kAligned>(search);
  if (found & kNegativeEdge) {
    FloatQuad{{NAN, NAN, NAN, NAN}}.store(search.distances + column, left);
  } else if (found & kLongList) {
    search_rows<kAligned>(search, own, column, left, *reinterpret_cast<SearchMemory*>(preamble));
  } else if (blockIdx.x == 0) {
    const auto search_in = [&](int* memory, int ints) {
      SparseSearch(search.lists, search.n, memory, ints, preamble->sums)
          .run(search.source, search.distances, preamble->counts);
    };
    // Two copies, so that the first knows that its atomics are in shared memory.
    search.workspace == nullptr
        ? search_in(reinterpret_cast<int*>(preamble + 1), search.shared_ints)
        : search_in(search.workspace, SparseSearch::kIntsPerVertex * search.n);
  }
}

}  // namespace
}  // namespace detail

void shortest_path(In<float> weights, int source, View<float> distances, cudaStream_t stream) {
  using namespace detail;
  constexpr const char* kName = "shortest_path";
  const int n = check_graph(kName, weights, distances);
  check_shape(kName, "the output", distances.shape, {n});
  if (source < 0 || source >= n)
    fail(kName, ": the source is ", source, ", but the graph has ", n, " vertices");

  const KernelQueue queue(kName, stream);
  const int most_blocks = queue.multiprocessors();
  const auto strip = static_cast<int>(32 * cuda::ceil_div(n, 32 * most_blocks));
  if (strip > kWidestStrip) {
    fail(kName, ": the graph has ", n, " vertices, but this GPU takes at most ",
         kWidestStrip * most_blocks);
  }
  const int padded = (n + 3) & ~3;
  const auto blocks = static_cast<int>(cuda::ceil_div(n, strip));
  const std::size_t workspace = sizeof(int) * SparseSearch::kIntsPerVertex * n;
  const std::size_t lists = sizeof(ListedEdge) * kMostListed * n;
  const std::size_t shared =
      std::clamp(sizeof(Preamble) + workspace + lists, sizeof(SearchMemory), queue.shared_limit());
  const bool fits = sizeof(Preamble) + workspace <= shared;
  const Scratch scratch =
      queue.scratch(lists + sizeof(int) * (2 * padded + n + blocks) + (fits ? 0 : workspace));
  Search search{.weights = weights.data,
                .distances = distances.data,
                .shared_ints = static_cast<int>((shared - sizeof(Preamble)) / sizeof(int)),
                .n = n,
                .padded = padded,
                .source = source,
                .strip = strip};
  search.lists.edges = static_cast<ListedEdge*>(scratch.data());
  search.published = reinterpret_cast<float*>(search.lists.edges + kMostListed * n);
  search.lists.degrees = reinterpret_cast<int*>(search.published + 2 * padded);
  search.findings = reinterpret_cast<unsigned*>(search.lists.degrees + n);
  if (!fits) search.workspace = search.lists.degrees + n + blocks;
  queue.launch_cooperative(
      has_aligned_rows(weights.data, n) ? search_kernel<true> : search_kernel<false>,
      {blocks, kThreads, fits ? shared : sizeof(SearchMemory)}, search);
}

}  // namespace warpsmith
