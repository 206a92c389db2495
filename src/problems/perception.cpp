#include <climits>

#include "problems/families.hpp"
#include "problems/perception_inputs.hpp"

namespace warpsmith::detail {
namespace {

void expect_pooled(Reference& ref) {
  const auto depth = ref.input("depth");
  const auto feat = ref.input("feat");
  const auto ranks_depth = ref.input<Index>("ranks_depth");
  const auto ranks_feat = ref.input<Index>("ranks_feat");
  const auto ranks_bev = ref.input<Index>("ranks_bev");
  const auto starts = ref.input<Index>("interval_starts");
  const auto lengths = ref.input<Index>("interval_lengths");
  const Index points = ref["n_points"];
  const Index cells = ref["n_cells"];
  const Index channels = ref["channels"];

  Index* const interval_of = ref.scratch<Index>(cells);
  ref.for_each(cells, [=] WARPSMITH_HD(Index cell) { interval_of[cell] = -1; });
  ref.for_each(ref["n_intervals"], [=] WARPSMITH_HD(Index i) {
    if (starts[i] < 0 || lengths[i] <= 0 || starts[i] + lengths[i] > points) return;
    const Index cell = ranks_bev[starts[i]];
    if (cell >= 0 && cell < cells) interval_of[cell] = i;
  });
  const auto pooled = [=] WARPSMITH_HD(Index element) {
    const Index i = interval_of[element / channels];
    double sum = 0;
    if (i < 0) return sum;
    for (Index p = starts[i]; p < starts[i] + lengths[i]; ++p) {
      if (ranks_depth[p] >= 0 && ranks_feat[p] >= 0)
        sum += depth[ranks_depth[p]] * feat[ranks_feat[p] * channels + element % channels];
    }
    return sum;
  };
  ref.expect("out", pooled, 1 + points / std::max<Index>(cells, 1));
}

/// ranks_bev is needed at the start of each interval only.
double bytes_moved(const Sizes& sizes) {
  const Index halves =
      bev::depth_size(sizes) + (bev::feat_rows(sizes) + sizes["n_cells"]) * sizes["channels"];
  return static_cast<double>(2 * halves + 8 * sizes["n_points"] + 12 * sizes["n_intervals"]);
}

void add_edges(Problem& problem) {
  using bev::inputs_from;
  const bev::Layout even = bev::with_lengths([](Index, Random&) { return 1.0; });
  const bev::Layout uneven = bev::with_lengths(
      [](Index, Random& random) { return std::pow(random.uniform(0.002F, 1), -1.2); });
  const bev::Layout one_huge = bev::with_lengths([](Index i, Random&) { return i == 40; });
  const Values some{6001, 701, 1000, 24};

  for (const int channels : {1, 2, 3, 4, 7, 44, 64, 66, 80, 129, 520})
    problem.edge("channels", {1501, 203, 331, channels}, inputs_from(uneven));
  problem.edge("one point", {1, 1, 1, 1}, inputs_from(even))
      .edge("no intervals", {100, 0, 77, 12}, inputs_from(even))
      .edge("every cell has one point", {5000, 5000, 5000, 8}, inputs_from(even))
      .edge("few cells have any", {300, 5, 20'001, 10}, inputs_from(uneven))
      .edge("intervals of 32 points", {8192, 256, 300, 16}, inputs_from(even))
      .edge("a single interval", {5003, 1, 3, 40}, inputs_from(even))
      .edge("one huge interval", {20'011, 90, 100, 20}, inputs_from(one_huge))
      .edge("unordered intervals", some, inputs_from(bev::shuffled(uneven)))
      .edge("padding at the end", some, inputs_from(bev::padded(uneven, 0.4F, true)))
      .edge("padding in between", some, inputs_from(bev::padded(uneven, 0.4F, false)))
      .edge("nearly all padding", {9000, 9000, 9000, 4},
            inputs_from(bev::padded(even, 0.998F, false)))
      .edge("gaps between intervals", some, inputs_from(bev::with_gaps(uneven)))
      .edge("unordered, with gaps and padding", some,
            inputs_from(bev::shuffled(bev::padded(bev::with_gaps(uneven), 0.2F, false))))
      .misaligned({1000, 150, 200, 16}, inputs_from(uneven));

  Twist specials = inputs_from(uneven);
  specials.inputs.emplace("depth", with_specials(uniform(0, 1), 2000));
  specials.inputs.emplace("feat", with_specials(normal(0, 1), 500));
  problem.strict("NaN and infinity", some, specials)
      .strict("indices out of range", some, inputs_from(bev::out_of_range(uneven)))
      .strict("no points", {0, 3, 5, 8}, inputs_from(even))
      .strict("no cells", {0, 0, 0, 8}, inputs_from(even))
      .strict("no channels", {100, 10, 20, 0}, inputs_from(even));
}

Problem bev_pool_v2() {
  Problem problem("bev-pool-v2", "perception");
  problem
      .describe(
          "BEVPoolV2, which lifts camera features into a bird's-eye grid. depth is flat, and feat "
          "and out have rows of `channels` values. Interval i is the interval_lengths[i] points "
          "from interval_starts[i] on. They share the cell ranks_bev[interval_starts[i]], which no "
          "other interval has. That row of out is the sum, in FP32, of depth[ranks_depth[p]] * "
          "feat[ranks_feat[p], :] over those points p, and every other row is zero. Intervals may "
          "come in any order and leave points out, and one of length 0 writes nothing. The public "
          "cases' indices come from six cameras. In the strict cases, a point with a negative "
          "rank adds nothing, and an interval whose points or cell do not all exist is ignored.")
      .input(
          "depth", [](const Sizes& sizes) { return std::vector{bev::depth_size(sizes)}; },
          uniform(0, 1), DType::f16)
      .input(
          "feat",
          [](const Sizes& sizes) { return std::vector{bev::feat_rows(sizes), sizes["channels"]}; },
          normal(0, 1), DType::f16);
  const Twist cameras = bev::inputs_from_cameras();
  // The cameras' indices never change, so a solution might keep them from run to run.
  const Twist changing = bev::inputs_from(
      bev::with_lengths([](Index, Random& random) { return random.uniform(0, 1); }));
  const auto indices = [&](const char* name) {
    return alternating(cameras.inputs.at(name), changing.inputs.at(name));
  };
  for (const char* name : {"ranks_depth", "ranks_feat", "ranks_bev"})
    problem.input(name, {"n_points"}, indices(name), DType::i32);
  for (const char* name : {"interval_starts", "interval_lengths"})
    problem.input(name, {"n_intervals"}, indices(name), DType::i32);
  problem.output("out", {"n_cells", "channels"}, DType::f16)
      .size("n_points")
      .size("n_intervals")
      .size("n_cells")
      .size("channels")
      .require([](const Sizes& sizes) { return sizes["n_intervals"] <= sizes["n_cells"]; },
               "each interval needs a cell of its own")
      .require(
          [](const Sizes& sizes) {
            return std::max(sizes["n_points"], sizes["n_cells"]) <= INT_MAX;
          },
          "an int must count the points and the cells")
      .tolerance(2e-3, 2e-3)
      .bytes(bytes_moved)
      .reference([](Reference& ref) { expect_pooled(ref); });
  const auto add = [&](const char* name, const bev::Scene& scene, int channels) {
    problem.timed(name, {scene.points, scene.intervals, scene.cells(), channels}, {});
  };
  add("occ-c44", bev::kOccupancy, 44);
  add("occ-c80", bev::kOccupancy, 80);
  add("det-small", bev::kSmallDetection, 64);
  add("det-large", bev::kLargeDetection, 80);
  add_edges(problem);
  return problem;
}

}  // namespace

std::vector<Problem> perception_problems() { return {bev_pool_v2()}; }

}  // namespace warpsmith::detail
