#include "warpsmith/ops/graph.hpp"

#include "ops/large.hpp"
#include "ops/replay.hpp"

namespace warpsmith::testing {
namespace {

using GpuGraph = GpuTest;

/// Vertex v has edges to and from v / 2, which weigh 1 + v % 5. With `dense`, all other entries
/// are edges too heavy to be of use.
Generator binary_tree(int n, bool dense) {
  return generate([=] WARPSMITH_HD(Element e) {
    const Index u = e.index / n;
    const Index v = e.index % n;
    const Index child = u > v ? u : v;
    return u + v - child == child / 2 ? 1 + child % 5 : dense ? 1000 : 0;
  });
}

double tree_distance(int u, int v) {
  double distance = 0;
  while (u != v) {
    int& deeper = u > v ? u : v;
    distance += 1 + deeper % 5;
    deeper /= 2;
  }
  return distance;
}

TEST(Graph, RefusesBadArguments) {
  float data[32];
  const View<float> weights{data, {4, 4}};
  const View<float> row{data + 16, {4}};
  EXPECT_THAT([&] { shortest_path(weights, 4, row); },
              refuses("shortest_path: the source is 4, but the graph has 4 vertices"));
  EXPECT_THAT([&] { shortest_path(weights, -1, row); }, refuses("the source is -1"));
  EXPECT_THAT([&] { shortest_path({data, {4, 3}}, 0, row); }, refuses("must be a square matrix"));
  EXPECT_THAT([&] { all_pairs_shortest_path(weights, row); },
              refuses("all_pairs_shortest_path: the output has shape (4)"));
  EXPECT_THAT([&] { all_pairs_shortest_path(weights, weights); }, refuses("overlaps the output"));
  EXPECT_THAT([&] { min_spanning_tree(weights, row); },
              refuses("min_spanning_tree: the output has shape (4)"));
  EXPECT_THAT([&] { min_spanning_tree({data, {1 << 20, 1 << 20}}, row); }, refuses("at most 2^19"));
}

TEST_F(GpuGraph, AllPairsOnEitherSideOfTheLargeTiles) {
  for (const int n : {1792, 1793, 1796}) {
    const Tensor<float> weights({n, n}, binary_tree(n, false));
    const Tensor<float> distances({n, n});
    all_pairs_shortest_path(weights, distances);
    const std::vector<double> got = distances.values();
    for (int i = n * n - 1; i >= 0; i -= 11)
      ASSERT_EQ(got[i], tree_distance(i / n, i % n)) << n << ' ' << i;
  }
}

// These sizes need several batches of the frontier, labels in global memory and 64-bit indices.
TEST_F(GpuGraph, LargeGraphs) {
  for (const auto [n, dense] : {std::pair{9001, true}, {30001, false}, {47000, true}}) {
    if (!has_room_for(Index{n} * n)) GTEST_SKIP() << "too little memory";
    const Tensor<float> weights({n, n}, binary_tree(n, dense));
    const Tensor<float> distances({n});
    const Tensor<float> total({1});
    shortest_path(weights, n - 1, distances);
    min_spanning_tree(weights, total);
    const std::vector<double> got = distances.values();
    double tree_weight = 0;
    for (int v = 0; v < n; ++v) {
      ASSERT_EQ(got[v], tree_distance(n - 1, v)) << n << ' ' << v;
      tree_weight += tree_distance(v, v / 2);
    }
    EXPECT_EQ(total.values()[0], tree_weight) << n;
  }
}

TEST_F(GpuGraph, FractionalWeightsGiveBothOpsTheSameDistances) {
  constexpr int kN = 1700;
  const Tensor<float> weights({kN, kN}, uniform(0, 1));
  const Tensor<float> all({kN, kN});
  const Tensor<float> row({kN});
  all_pairs_shortest_path(weights, all);
  shortest_path(weights, 0, row);
  std::vector<double> first_row = all.values();
  first_row.resize(kN);
  EXPECT_THAT(row.values(), ::testing::Pointwise(::testing::DoubleNear(1e-8), first_row));
}

TEST_F(GpuGraph, ReplaysFromAGraph) {
  const Tensor<float> weights({300, 300}, binary_tree(300, true));
  Tensor<float> all({300, 300});
  Tensor<float> row({300});
  Tensor<float> total({1});
  expect_replayable(all,
                    [&](cudaStream_t stream) { all_pairs_shortest_path(weights, all, stream); });
  expect_replayable(row, [&](cudaStream_t stream) { shortest_path(weights, 5, row, stream); });
  expect_replayable(total, [&](cudaStream_t stream) { min_spanning_tree(weights, total, stream); });
}

}  // namespace
}  // namespace warpsmith::testing
