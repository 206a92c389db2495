#include <algorithm>
#include <numeric>

#include "problems/families.hpp"
#include "problems/graph_inputs.hpp"

namespace warpsmith::detail {
namespace {

constexpr const char* kMatrixText =
    " The graph is an n x n matrix whose entry [u, v] is the weight of the edge from u to v, a "
    "positive whole number, or 0 for no edge.";

WARPSMITH_HD double length_of(double weight) { return weight > 0 ? weight : INFINITY; }

template <class T>
std::vector<T> to_host(const T* values, Index count, Space space) {
  std::vector<T> copy(count);
  copy_bytes(copy.data(), Space::host, values, space, count * sizeof(T));
  return copy;
}

/// Whether an entry off the diagonal is finite and negative, which makes every distance NaN.
bool has_negative_edge(Reference& ref, const char* matrix) {
  const auto weights = ref.input(matrix);
  const Index n = ref["n"];
  const double* count = ref.sum(1, n * n, [=] WARPSMITH_HD(Index, Index i) {
    return weights[i] < 0 && weights[i] > -INFINITY && i / n != i % n ? 1.0 : 0.0;
  });
  return to_host(count, 1, weights.array.space)[0] > 0;
}

WARPSMITH_HD double reported(double distance, bool refused) {
  return refused ? NAN : distance < INFINITY ? distance : -1;
}

/// The edge cases of both kinds of shortest path, whose values are `values(n)`.
template <class MakeValues>
void add_path_edges(Problem& problem, const char* matrix, MakeValues values) {
  const auto add = [&](const char* note, int n, const Generator& graph) {
    problem.edge(note, values(n), {{{matrix, graph}}, Tolerance{}});
  };
  const Generator sparse = graphs::random(0.02F, 1000);
  for (const int n : {1, 2, 3, 63, 64, 65, 129}) add("small", n, graphs::random(0.4F, 50));
  add("no edges", 70, uniform(0, 0));
  add("one long path", 201, graphs::long_ring(0));
  add("long paths and heavy shortcuts", 260, graphs::long_ring(0.05F));
  add("sparse", 200, sparse);
  add("disconnected", 131, graphs::in_two_parts(graphs::random(0.1F, 20)));
  add("equal weights", 132, graphs::random(0.03F, 1));
  add("heavy edges", 100, graphs::random(0.1F, 1'000'000));
  add("a diagonal that is not 0", 100, graphs::with_loops(sparse));
  problem.misaligned(values(68), {{{matrix, graphs::random(0.05F, 100)}}})
      .strict("NaN and infinite entries", values(100), {{{matrix, with_specials(sparse, 50)}}})
      .strict("negative edges", values(100), {{{matrix, sprinkled(sparse, -3, 0.001F)}}});
}

/// About `degree` edges a vertex, so that paths are long, and heavy enough to need over 16 bits.
Generator few_edges(float degree) {
  return Generator([degree](const Draw& draw) {
    const float probability = degree / static_cast<float>(draw.columns);
    graphs::chained(graphs::random(probability, 5000), 5000, 0, 1)(draw);
  });
}

/// Bellman-Ford, from the vertices whose distance fell in the round before.
void expect_distances(Reference& ref) {
  const auto weights = ref.input("d_adj_matrix");
  const Index n = ref["n"];
  const Index source = ref["source"];
  double* const distances = ref.scratch<double>(n);
  double* fallen = ref.scratch<double>(n);  // Infinite for the other vertices.
  double* falling = ref.scratch<double>(n);
  ref.for_each(
      n, [=] WARPSMITH_HD(Index v) { distances[v] = fallen[v] = v == source ? 0 : INFINITY; });
  const auto is_finite = [](double distance) { return distance < INFINITY; };
  while (std::ranges::any_of(to_host(fallen, n, weights.array.space), is_finite)) {
    const auto relax = [=] WARPSMITH_HD(Index v) {
      double best = INFINITY;
      for (Index u = 0; u < n; ++u) {
        if (fallen[u] < INFINITY) best = std::fmin(best, fallen[u] + length_of(weights[u * n + v]));
      }
      falling[v] = best < distances[v] ? best : INFINITY;
      distances[v] = std::fmin(best, distances[v]);
    };
    ref.for_each(n, relax, n);
    std::swap(fallen, falling);
  }
  const bool refused = has_negative_edge(ref, "d_adj_matrix");
  ref.expect("d_distances", [=] WARPSMITH_HD(Index v) { return reported(distances[v], refused); });
}

Problem shortest_path() {
  constexpr const char* kMatrix = "d_adj_matrix";
  const Generator dense = graphs::chained(graphs::random(0.5F, 10), 5, 0.3F, 5);
  Problem problem("shortest-path", "graph");
  problem
      .describe(
          std::string("The n distances from source: 0 for itself, and -1 where there is no path.") +
          kMatrixText)
      .input(kMatrix, {"n", "n"}, alternating(dense, few_edges(3)))
      .integer("source")
      .output("d_distances", {"n"})
      .size("n")
      .require(
          [](const Sizes& sizes) { return sizes["source"] >= 0 && sizes["source"] < sizes["n"]; },
          "source must be one of the n vertices")
      .tolerance(1e-4, 1e-3)
      .timed("", {41, 512}, {{{kMatrix, graphs::with_dead_ends(dense, false)}}})
      .timed({{113, 2048}, {7, 4096}, {230, 6144}, {389, 8192}})
      .edge("a wide frontier", {1599, 1600}, {{{kMatrix, graphs::random(0.95F, 5000)}}})
      .reference([](Reference& ref) { expect_distances(ref); });
  add_path_edges(problem, kMatrix, [](int n) { return Values{n * 2 / 3, n}; });
  return problem;
}

/// Floyd-Warshall. A step changes neither its pivot's row nor its column.
void expect_all_distances(Reference& ref) {
  const auto weights = ref.input("adj_matrix");
  const Index n = ref["n"];
  double* const d = ref.scratch<double>(n * n);
  ref.for_each(n * n,
               [=] WARPSMITH_HD(Index i) { d[i] = i / n == i % n ? 0 : length_of(weights[i]); });
  const Index lanes = weights.array.space == Space::device ? 256 : 1;  // That share a row.
  for (Index pivot = 0; pivot < n; ++pivot) {
    const auto relax = [=] WARPSMITH_HD(Index i) {
      double* const row = d + i / lanes * n;
      const double to_pivot = row[pivot];
      for (Index v = i % lanes; v < n; v += lanes) {
        const double through = to_pivot + d[pivot * n + v];
        if (through < row[v]) row[v] = through;
      }
    };
    ref.for_each(n * lanes, relax);
  }
  const bool refused = has_negative_edge(ref, "adj_matrix");
  ref.expect("output", [=] WARPSMITH_HD(Index i) { return reported(d[i], refused); });
}

Problem all_pairs() {
  constexpr const char* kMatrix = "adj_matrix";
  const Generator dense =
      graphs::overwritten(graphs::chained(uniform(0, 0), 9, 0.4F, 14), 0.3F, 19);
  Problem problem("all-pairs-shortest-path", "graph");
  // In the public graphs, no shortest path has more than a few edges.
  problem
      .describe(std::string("The n x n distances, [u, v] being from u to v: 0 on the diagonal, and "
                            "-1 where there is no path.") +
                kMatrixText)
      .input(kMatrix, {"n", "n"}, alternating(dense, graphs::long_ring(0.001F)))
      .output("output", {"n", "n"})
      .size("n")
      .tolerance(1e-4, 1e-3)
      .timed("", {512}, {{{kMatrix, graphs::with_dead_ends(dense, true)}}})
      .timed("", {1024}, {})
      .timed("", {2048}, {})
      .timed("", {4096}, {})
      .strict("empty", {0})
      .reference([](Reference& ref) { expect_all_distances(ref); });
  add_path_edges(problem, kMatrix, [](int n) { return Values(1, Value(n)); });
  return problem;
}

struct WeightedEdge {
  double weight;
  Index u;
  Index v;
};

/// The lighter of an entry and its mirror image, or infinity if neither is an edge.
WARPSMITH_HD double undirected_length(double there, double back) {
  const auto length = [](double weight) {
    return weight != 0 && std::isfinite(weight) ? weight : INFINITY;
  };
  return std::fmin(length(there), length(back));
}

/// Each edge once. They are gathered where the matrix is, which may be the GPU.
std::vector<WeightedEdge> list_edges(Reference& ref) {
  const auto weights = ref.input("A");
  const Space space = weights.array.space;
  const Index n = ref["n"];
  Index* const starts = ref.scratch<Index>(n);
  const auto count_column = [=] WARPSMITH_HD(Index v) {
    Index count = 0;
    for (Index u = 0; u < v; ++u)
      count += undirected_length(weights[u * n + v], weights[v * n + u]) < INFINITY;
    starts[v] = count;
  };
  ref.for_each(n, count_column, n);
  std::vector<Index> counts = to_host(starts, n, space);
  const Index total = std::reduce(counts.begin(), counts.end());
  std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), Index{0});
  copy_bytes(starts, space, counts.data(), Space::host, n * sizeof(Index));

  auto* const edges = ref.scratch<WeightedEdge>(total);
  const auto list_column = [=] WARPSMITH_HD(Index v) {
    Index next = starts[v];
    for (Index u = 0; u < v; ++u) {
      const double length = undirected_length(weights[u * n + v], weights[v * n + u]);
      if (length < INFINITY) edges[next++] = {length, u, v};
    }
  };
  ref.for_each(n, list_column, n);
  return to_host(edges, total, space);
}

double kruskal(std::vector<WeightedEdge> edges, Index n) {
  std::ranges::sort(edges, {}, &WeightedEdge::weight);
  std::vector<Index> parent(n);
  std::iota(parent.begin(), parent.end(), 0);
  const auto root_of = [&](Index v) {
    while (parent[v] != v) v = parent[v] = parent[parent[v]];
    return v;
  };
  double total = 0;
  Index components = n;
  for (const WeightedEdge& edge : edges) {
    const Index a = root_of(edge.u);
    const Index b = root_of(edge.v);
    if (a == b) continue;
    parent[a] = b;
    total += edge.weight;
    --components;
  }
  return components > 1 ? INFINITY : total;
}

Problem spanning_tree() {
  const Generator sparse = graphs::tree_and_more();
  Problem problem("min-spanning-tree", "graph");
  problem
      .describe(std::string("One value: the weight of a minimum spanning tree; 0 if n <= 1, and "
                            "infinity if the graph is disconnected.") +
                kMatrixText + " It is symmetric.")
      .input("A", {"n", "n"}, graphs::undirected(sparse))
      .output("min_weight", {})
      .size("n")
      .tolerance(1e-4, 1e-3)
      .rtol_at_most(1e-6)
      .bytes([](const Sizes& sizes) { return sizeof(float) * square<double>(sizes["n"]) / 2; })
      .timed("", {1024}, {})
      .timed("", {2048}, {})
      .timed("", {4096}, {})
      .timed("", {6144}, {});
  const auto add = [&](const char* note, int n, const Generator& graph) {
    problem.edge(note, {n}, {{{"A", graphs::undirected(graph)}}, Tolerance{}});
  };
  for (const int n : {1, 2, 3, 33, 34, 131}) add("complete", n, graphs::random(1, 1000));
  add("odd", 1101, sparse);
  add("rows of about 32 edges", 400, graphs::random(0.08F, 500));
  add("equal weights", 300, graphs::random(0.1F, 1));
  add("many ties", 301, graphs::random(0.5F, 40));
  add("one long path", 1100, graphs::rising_path());
  add("many rounds", 520, graphs::nested_pairs(false));
  add("many rounds, dense", 260, graphs::nested_pairs(true));
  add("a diagonal that is not 0", 100, graphs::with_loops(graphs::random(0.3F, 1000)));
  add("no edges", 50, uniform(0, 0));
  add("disconnected", 200, graphs::in_two_parts(graphs::random(0.2F, 20)));
  return problem.misaligned({132})
      .strict("empty", {0})
      .strict("one triangle", {300}, {{{"A", sparse}}})
      .strict("dense and not symmetric", {300}, {{{"A", graphs::random(0.9F, 1000)}}})
      .strict("NaN, infinite and negative entries", {100},
              {{{"A", graphs::undirected(
                          sprinkled(with_specials(graphs::random(0.3F, 99), 20), -3, 0.05F))}}})
      .reference([](Reference& ref) {
        const double total = kruskal(list_edges(ref), ref["n"]);
        ref.expect("min_weight", [=] WARPSMITH_HD(Index) { return total; });
      });
}

}  // namespace

std::vector<Problem> graph_problems() { return {shortest_path(), all_pairs(), spanning_tree()}; }

}  // namespace warpsmith::detail
