// Boruvka's algorithm in one kernel. The blocks share out the matrix, and each
// lists the edges that it finds. In a round, they offer these to the components at their ends,
// and after one grid barrier every block merges the components along the lightest offers, in its
// own copy. If the edges are too many to list, each round reads the rows and the columns instead.
//
// Entries [u, v] and [v, u] are both edges between u and v, so the lighter one counts.
#include <cooperative_groups.h>

#include <algorithm>

#include "ops/common/block_sums.cuh"
#include "ops/graph/adjacency.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/ops/graph.hpp"

namespace warpsmith {
namespace detail {
namespace {

constexpr int kThreads = 1024;
constexpr int kWarps = kThreads / 32;
constexpr unsigned kWarp = 0xffffffffU;

/// A weight's rank above a target. As ties go to the lowest component, the only cycles among the
/// lightest edges are pairs of components that choose each other.
using Offer = unsigned long long;
constexpr Offer kNoOffer = ~Offer{0};

__device__ Offer make_offer(unsigned rank, unsigned target) { return Offer{rank} << 32 | target; }
__device__ unsigned rank_in(Offer offer) { return offer >> 32; }
__device__ int target_of(Offer offer) { return static_cast<int>(offer); }
__device__ bool is_edge(float weight) { return weight != 0 && isfinite(weight); }

/// Ranks have the order of their weights, whatever the signs.
__device__ unsigned rank_of(float weight) {
  return __float_as_uint(weight) ^ (weight < 0 ? ~0U : 1U << 31);
}
__device__ float weight_of(unsigned rank) {
  return __uint_as_float(rank ^ (rank >> 31 ? 1U << 31 : ~0U));
}

/// Its ends are components.
struct Edge {
  int from;
  int to;
  unsigned rank;
};

struct Forest {
  const float* weights;
  float* total;
  /// One that is 0 if the graph is dense, then the lightest for each component of each round.
  Offer* offers;
  int* workspaces;  ///< One for each block, or null if they fit in shared memory.
  int n;
  int most_edges;  ///< That a block can list.
};

__host__ __device__ std::size_t workspace_ints(const Forest& forest) {
  return std::size_t{3} * (forest.n + forest.most_edges);
}

struct SharedState {
  Offer offers[kThreads];
  double warp_weights[kWarps];
  BlockSums sums;
  int edges;
};

/// Lists the edges in the block's tiles of the matrix, and gives up once they are too many.
template <bool kAligned>
__device__ void list_edges(const Forest& forest, Edge* edges, int& count) {
  constexpr int kLoads = 8;
  constexpr int kColumns = kLoads * 128;  // Of a tile, which has one row.
  const int n = forest.n;
  const int across = (n + kColumns - 1) / kColumns;
  // Warp 0 comes last, as it is held up by the barrier's fence.
  for (int tile = (kWarps - 1 - threadIdx.x / 32) * gridDim.x + blockIdx.x; tile < n * across;
       tile += kWarps * gridDim.x) {
    const int row = tile / across;
    const int column = tile % across * kColumns + threadIdx.x % 32 * 4;
    const float* const source = forest.weights + std::int64_t{row} * n + column;
    __syncwarp();
    FloatQuad quads[kLoads];
#pragma unroll
    for (int q = 0; q < kLoads; ++q)
      quads[q] = load_weights<kAligned>(source + q * 128, n - column - q * 128);
    unsigned found = 0;
#pragma unroll
    for (int q = 0; q < kLoads; ++q) {
      const float* const at = quads[q].at;
      if (is_edge(at[0]) || is_edge(at[1]) || is_edge(at[2]) || is_edge(at[3])) found |= 1U << q;
    }
    bool full = false;
    for (; found != 0 && !full; found &= found - 1) {
      const int offset = (__ffs(found) - 1) * 128;
      // From L1, as registers cannot be indexed.
      const FloatQuad quad = load_weights<kAligned>(source + offset, n - column - offset);
      const auto counts = [&](int k) { return is_edge(quad.at[k]) && column + offset + k != row; };
      const int added = counts(0) + counts(1) + counts(2) + counts(3);
      int place = atomicAdd(&count, added);
      full = place + added > forest.most_edges;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        if (counts(k) && !full) edges[place++] = {row, column + offset + k, rank_of(quad.at[k])};
      }
    }
    if (__any_sync(kWarp, full)) return;
  }
}

/// Offers each listed edge to both its ends. Few components would each get so many offers that the
/// block first picks its lightest.
__device__ void offer_listed(const Edge* edges, int count, int components, Offer* lightest,
                             Offer* picked) {
  const auto offer_to = [&](Offer* offers) {
#pragma unroll 1
    for (int i = threadIdx.x; i < 2 * count; i += kThreads) {
      const Edge edge = edges[i / 2];
      if (edge.from == edge.to) continue;
      atomicMin(offers + (i % 2 ? edge.from : edge.to),
                make_offer(edge.rank, i % 2 ? edge.to : edge.from));
    }
  };
  if (picked == nullptr || components > kThreads) return offer_to(lightest);
  picked[threadIdx.x] = kNoOffer;
  __syncthreads();
  offer_to(picked);
  __syncthreads();
  if (picked[threadIdx.x] != kNoOffer) atomicMin(lightest + threadIdx.x, picked[threadIdx.x]);
}

/// A warp for each row offers the row's lightest edge that leaves its component.
template <bool kAligned>
__device__ void offer_rows(const Forest& forest, const int* labels, Offer* lightest) {
  constexpr int kLoads = kAligned ? 8 : 4;
  const int n = forest.n;
  for (int u = threadIdx.x / 32 * gridDim.x + blockIdx.x; u < n; u += kWarps * gridDim.x) {
    const float* const row = forest.weights + std::int64_t{u} * n;
    const int own = labels[u];
    Offer best = kNoOffer;
    for (int first = threadIdx.x % 32 * 4; first < n; first += kLoads * 128) {
      FloatQuad quads[kLoads];
#pragma unroll
      for (int q = 0; q < kLoads; ++q)
        quads[q] = load_weights<kAligned>(row + first + q * 128, n - first - q * 128);
#pragma unroll
      for (int i = 0; i < 4 * kLoads; ++i) {
        const float weight = quads[i / 4].at[i % 4];
        if (!is_edge(weight) || rank_of(weight) > rank_in(best)) continue;
        const int other = labels[first + i / 4 * 128 + i % 4];
        if (other != own) best = min(best, make_offer(rank_of(weight), other));
      }
    }
    const unsigned rank = __reduce_min_sync(kWarp, rank_in(best));
    const unsigned target = rank_in(best) == rank ? target_of(best) : ~0U;
    best = make_offer(rank, __reduce_min_sync(kWarp, target));
    if (threadIdx.x % 32 == 0 && best != kNoOffer) atomicMin(lightest + own, best);
  }
}

/// As offer_rows, for the columns. A block takes 128 of them over a band of rows at a time.
template <bool kAligned>
__device__ void offer_columns(const Forest& forest, const int* labels, Offer* lightest,
                              Offer* picked) {
  constexpr int kLoads = 4;
  const int n = forest.n;
  const int across = (n + 127) / 128;
  const int bands = max(min(4 * static_cast<int>(gridDim.x) / across, n / (kLoads * kWarps)), 1);
  const int rows = (n + bands - 1) / bands;
  for (int tile = blockIdx.x; tile < across * bands; tile += gridDim.x) {
    const int left = tile % across * 128, place = threadIdx.x % 32 * 4;
    const int top = tile / across * rows, end = min(top + rows, n);
    int own[4];
    Offer best[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) {
      own[k] = labels[min(left + place + k, n - 1)];
      best[k] = kNoOffer;
    }
    for (int first = top + threadIdx.x / 32; first < end; first += kLoads * kWarps) {
      FloatQuad quads[kLoads];
#pragma unroll
      for (int q = 0; q < kLoads; ++q) {
        const int u = first + q * kWarps;
        quads[q] = load_weights<kAligned>(forest.weights + std::int64_t{u} * n + left + place,
                                          u < end ? n - left - place : 0);
      }
#pragma unroll
      for (int q = 0; q < kLoads; ++q) {
        const int other = labels[min(first + q * kWarps, n - 1)];
#pragma unroll
        for (int k = 0; k < 4; ++k) {
          if (is_edge(quads[q].at[k]) && other != own[k])
            best[k] = min(best[k], make_offer(rank_of(quads[q].at[k]), other));
        }
      }
    }
    picked[threadIdx.x] = kNoOffer;
    __syncthreads();
#pragma unroll
    for (int k = 0; k < 4; ++k) atomicMin(picked + place + k, best[k]);
    __syncthreads();
    if (picked[threadIdx.x] != kNoOffer)
      atomicMin(lightest + labels[left + threadIdx.x], picked[threadIdx.x]);
  }
}

/// Joins the components along their lightest edges, and numbers the new ones from 0.
class Merger {
 public:
  /// `memory` has room for two ints a vertex.
  __device__ Merger(int* memory, int n) : m_links(memory), m_spare(memory + n), m_components(n) {}

  __device__ int components() const { return m_components; }
  /// What a component of the last round has become.
  __device__ int renumbered(int component) const { return ~m_links[component]; }
  /// In block 0, this thread's share of the weight of all edges taken.
  __device__ double weight() const { return m_weight; }

  /// False if a component has no edge to another.
  __device__ bool read(const Offer* lightest) {
    constexpr int kLoads = 6;
    bool stranded = false;
#pragma unroll 1
    for (int first = threadIdx.x; first < m_components; first += kLoads * kThreads) {
      int targets[kLoads] = {};
#pragma unroll
      for (int k = 0; k < kLoads; ++k) {
        if (first + k * kThreads < m_components)
          targets[k] = target_of(lightest[first + k * kThreads]);
      }
#pragma unroll
      for (int k = 0; k < kLoads; ++k) {
        stranded |= targets[k] == target_of(kNoOffer);
        if (first + k * kThreads < m_components) m_spare[first + k * kThreads] = targets[k];
      }
    }
    return !__syncthreads_or(stranded);
  }

  /// After `read`.
  __device__ void join(const Offer* lightest, BlockSums& sums) {
    const auto is_root = [&](int c) { return c < m_spare[c] && m_spare[m_spare[c]] == c; };
    int roots = 0;
    for_own([&](int c) {
      if (is_root(c)) {
        ++roots;
      } else if (blockIdx.x == 0) {
        m_weight += weight_of(rank_in(lightest[c]));
      }
    });
    int number = sums.sum_before(roots);
    roots = sums.total();
    if (roots > 1) {
      for_own([&](int c) { m_links[c] = is_root(c) ? ~number++ : m_spare[c]; });
      __syncthreads();
      follow_links();
    }
    m_components = roots;
  }

 private:
  template <class F>
  __device__ void for_own(F f) const {
#pragma unroll 1
    for (int c = threadIdx.x; c < m_components; c += kThreads) f(c);
  }

  __device__ void follow_links() {
    constexpr int kHops = 12;
#pragma unroll 1
    for (bool unfinished = true; unfinished; unfinished = __syncthreads_or(unfinished)) {
      unfinished = false;
      for_own([&](int c) {
        int link = m_links[c];
#pragma unroll 1
        for (int hop = 0; hop < kHops && link >= 0; ++hop) link = m_links[link];
        m_spare[c] = link;
        unfinished |= link >= 0;
      });
      int* const written = m_spare;
      m_spare = m_links;
      m_links = written;
    }
  }

  int* m_links;  ///< Another component of the same tree, or the complement of the tree's number.
  int* m_spare;
  int m_components;
  double m_weight = 0;
};

__device__ double add_across_warp(double value) {
#pragma unroll
  for (int mask = 1; mask < 32; mask *= 2) value += __shfl_xor_sync(kWarp, value, mask);
  return value;
}

template <bool kAligned, bool kShared>
__global__ void __launch_bounds__(kThreads) boruvka_kernel(const Forest forest) {
  extern __shared__ SharedState tree_memory[];
  SharedState& shared = tree_memory[0];
  const auto grid = cooperative_groups::this_grid();
  const int n = forest.n;
  int* const labels = kShared ? reinterpret_cast<int*>(tree_memory + 1)
                              : forest.workspaces + blockIdx.x * workspace_ints(forest);
  Merger merger(labels + n, n);
  Edge* const edges = reinterpret_cast<Edge*>(labels + 3 * n);

#pragma unroll 1
  for (int i = blockIdx.x * 32 + threadIdx.x; threadIdx.x < 32 && i <= 2 * n; i += gridDim.x * 32)
    forest.offers[i] = kNoOffer;
  if (threadIdx.x == 0) shared.edges = 0;
  auto cleared = grid.barrier_arrive();
  list_edges<kAligned>(forest, edges, shared.edges);
  // NOLINTNEXTLINE(performance-move-const-arg): barrier_wait takes only an rvalue.
  grid.barrier_wait(std::move(cleared));
  // A block that overflowed has nothing to offer, and all will start again on the rows.
  const int count = shared.edges > forest.most_edges ? 0 : shared.edges;
  if (threadIdx.x == 0 && shared.edges > count) forest.offers[0] = 0;

  Offer* lightest = forest.offers + 1;
  bool dense = false;
  bool spanned = false;
#pragma unroll 1
  for (;;) {
    const int components = merger.components();
    if (dense) {
      offer_rows<kAligned>(forest, labels, lightest);
      offer_columns<kAligned>(forest, labels, lightest, shared.offers);
    } else {
      offer_listed(edges, count, components, lightest, components == n ? nullptr : shared.offers);
    }
    grid.sync();
    const bool overflowed = !dense && components == n && forest.offers[0] == 0;
    const bool all_offered = merger.read(lightest);
    if (overflowed) {
      dense = true;
      for (int v = threadIdx.x; v < n; v += kThreads) labels[v] = v;
      __syncthreads();
      continue;
    }
    if (!all_offered) break;
    merger.join(lightest, shared.sums);
    spanned = merger.components() == 1;
    if (spanned) break;

    lightest += components;
#pragma unroll 1
    for (int i = threadIdx.x; i < (dense ? n : 2 * count); i += kThreads) {
      int& end = dense ? labels[i] : i % 2 ? edges[i / 2].from : edges[i / 2].to;
      end = merger.renumbered(end);
    }
    __syncthreads();
  }

  if (blockIdx.x > 0) return;
  double weight = add_across_warp(merger.weight());
  if (threadIdx.x % 32 == 0) shared.warp_weights[threadIdx.x / 32] = weight;
  __syncthreads();
  if (threadIdx.x >= 32) return;
  weight = add_across_warp(shared.warp_weights[threadIdx.x]);
  if (threadIdx.x == 0) *forest.total = spanned ? static_cast<float>(weight) : INFINITY;
}

}  // namespace
}  // namespace detail

void min_spanning_tree(In<float> weights, View<float> total, cudaStream_t stream) {
  using namespace detail;
  constexpr const char* kName = "min_spanning_tree";
  const int n = check_graph(kName, weights, total);
  check_reduction<float>(kName, {&weights, 1}, total, 1);
  if (n <= 1) return check_cuda(kName, cudaMemsetAsync(total.data, 0, sizeof(float), stream));

  const KernelQueue queue(kName, stream);
  const int blocks = std::min(queue.multiprocessors(), (n + 7) / 8);
  // Lists beat reading the rows again until a few per cent of the entries are edges.
  const auto share =
      static_cast<int>(std::min(std::int64_t{n} * n / 24 / blocks, std::int64_t{4096}));
  Forest forest{.weights = weights.data,
                .total = total.data,
                .n = n,
                .most_edges = 256 + std::max(share, 24 * n / blocks)};
  const std::size_t workspace = workspace_ints(forest) * sizeof(int);
  const bool fits = sizeof(SharedState) + workspace <= queue.shared_limit();
  // Each round at least halves the components.
  const int offers = 2 * n + 1;
  const Scratch scratch = queue.scratch(offers * sizeof(Offer) + (fits ? 0 : blocks * workspace));
  forest.offers = static_cast<Offer*>(scratch.data());
  if (!fits) forest.workspaces = reinterpret_cast<int*>(forest.offers + offers);
  const bool aligned = has_aligned_rows(weights.data, n);
  const auto kernel = fits ? (aligned ? boruvka_kernel<true, true> : boruvka_kernel<false, true>)
                           : (aligned ? boruvka_kernel<true, false> : boruvka_kernel<false, false>);
  queue.launch_cooperative(kernel, {blocks, kThreads, sizeof(SharedState) + (fits ? workspace : 0)},
                           forest);
}

}  // namespace warpsmith
