#include <limits>
#include <numeric>

#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

std::vector<Index> without_dim(const Sizes& sizes) {
  std::vector<Index> shape = sizes.shape("shape");
  shape.erase(shape.begin() + sizes["dim"]);
  return shape;
}

struct AxisSignature {
  Space shape_space;
  bool positions = false;  ///< The output, the shape and its rank are ints.
};

Problem axis_problem(const char* name, const std::string& result, AxisSignature signature,
                     const Generator& input, const Twist& long_lines = {}) {
  Problem problem(name, "reduce");
  problem.describe(result + " The output has the input's shape without that axis.")
      .input("input", {"shape"}, input)
      .axis("dim", "shape")
      .output("output", without_dim, signature.positions ? std::optional(DType::i32) : std::nullopt)
      .shape("shape", signature.shape_space, !signature.positions)
      .rank("ndim", "shape")
      .timed({{1, {16, 128, 256}},
              {0, {32, 512, 512}},
              {2, {8, 1024, 1024}},
              {2, {64, 128, 128, 128}},
              {1, {4, 256, 256, 256}},
              {3, {128, 64, 64, 64}}});
  add_axis_edges(problem, long_lines);
  for (const int dim : {0, 1}) {
    problem.strict("NaN and infinity", {dim, {40, 44}}, {{{"input", with_specials(input, 60)}}});
  }
  return problem;
}

/// Adds a case along each axis of a matrix.
Problem& add_both_ways(Problem& problem, const char* note, const Generator& input,
                       std::optional<Tolerance> tolerance = {}) {
  for (const int dim : {0, 1})
    problem.edge(note, {dim, {132, 300}}, {{{"input", input}}, tolerance});
  return problem;
}

/// output = finish(the combination of the line's elements, their number).
template <class Combine, class Finish>
void expect_total(Reference& ref, double identity, Combine combine, Finish finish) {
  const auto x = ref.input("input");
  const Lines lines = Lines::along_dim(ref);
  const double* totals = ref.fold(
      lines.count, lines.length, identity,
      [=] WARPSMITH_HD(Index line, Index j) { return x[lines.at(line, j)]; }, combine);
  ref.expect("output", [=] WARPSMITH_HD(Index i) {
    return finish(totals[i], static_cast<double>(lines.length));
  });
}

Problem sum_or_mean(bool mean) {
  // Long sums are positive, so that the order of their additions stays within rtol.
  Problem problem = axis_problem(mean ? "mean-dim" : "sum-dim",
                                 mean ? "The mean along axis dim." : "The sum along axis dim.",
                                 {Space::device}, uniform(-1, 1), {{{"input", uniform(0, 1)}}});
  problem.tolerance(2e-4, mean ? 7e-6 : 9e-4)
      .strict("an empty axis", {1, {3, 0, 4}})
      .reference([=](Reference& ref) {
        expect_total(ref, 0.0, Plus{},
                     [=] WARPSMITH_HD(double sum, double n) { return mean ? sum / n : sum; });
      });
  add_both_ways(problem, "huge values", uniform(1e30F, 1e31F));
  return add_both_ways(problem, "tiny values", uniform(1e-31F, 1e-30F), Tolerance{2e-4, 0});
}

/// Either sign, and so near 1 that the product of a line neither vanishes nor overflows.
Generator near_one() {
  return Generator([](const Draw& draw) {
    const float spread =
        2 / std::sqrt(static_cast<float>(Lines::along_dim(draw.sizes).length) + 16);
    fill_with(draw, [=] WARPSMITH_HD(Element e) {
      const float magnitude = expf(e.random.uniform(-spread, spread));
      return magnitude * e.random.sign();
    });
  });
}

Problem product() {
  // Products of the public U(-2, 2) vanish on long axes, where zeros would pass.
  const Tolerance relative{1e-3, 0};
  Problem problem =
      axis_problem("product-dim", "The product along axis dim.", {Space::device},
                   alternating(uniform(-2, 2), near_one()), {{{"input", near_one()}}, relative});
  problem.tolerance(2e-2, 7e-3)
      .strict("an empty axis", {1, {3, 0, 4}})
      .reference([](Reference& ref) {
        expect_total(
            ref, 1.0, [] WARPSMITH_HD(double a, double b) { return a * b; },
            [] WARPSMITH_HD(double total, double) { return total; });
      });
  return add_both_ways(problem, "zeros", sprinkled(near_one(), 0, 0.003F), relative);
}

struct Candidate {
  double value;
  Index position;
};

/// NaN beats every number, and among equals the lowest position wins.
struct Better {
  WARPSMITH_HD Candidate operator()(const Candidate& a, const Candidate& b) const {
    if (std::isnan(a.value) != std::isnan(b.value)) return std::isnan(a.value) ? a : b;
    if (a.value > b.value) return a;
    if (a.value < b.value) return b;
    return a.position < b.position ? a : b;
  }
};

/// The largest element for a `sign` of 1 and the smallest for -1, or its position.
Problem extreme(const char* name, const char* result, double sign, AxisSignature signature) {
  Problem problem = axis_problem(name, result, signature, uniform(-5, 5));
  const bool positions = signature.positions;
  problem.reference([=](Reference& ref) {
    const auto x = ref.input("input");
    const Lines lines = Lines::along_dim(ref);
    const auto* best = ref.fold(
        lines.count, lines.length, Candidate{-INFINITY, std::numeric_limits<Index>::max()},
        [=] WARPSMITH_HD(Index line, Index j) { return Candidate{sign * x[lines.at(line, j)], j}; },
        Better{});
    ref.expect("output", [=] WARPSMITH_HD(Index i) {
      return positions ? static_cast<double>(best[i].position) : double{sign * best[i].value};
    });
  });
  if (!positions) problem.tolerance(1e-3, 1e-3);
  const auto losing = static_cast<float>(-sign);
  add_both_ways(problem, "one sign", uniform(losing, 9 * losing));
  add_both_ways(problem, "extreme values", uniform(1e38F * losing, 3e38F * losing));
  add_both_ways(problem, "ties", integers(-20, 20));
  add_both_ways(problem, "zeros of both signs", sprinkled(uniform(0, 0), -0.0, 0.5F));
  return problem.edge("ties in a long row", {1, {2, 65536}}, {{{"input", integers(0, 4000)}}})
      .strict("only infinities", {1, {5, 300}},
              {{{"input", sprinkled(uniform(0, 0), losing * INFINITY, 1)}}});
}

Problem mse_loss() {
  const auto both = [](const Generator& generator) {
    return std::map<std::string, Generator>{{"predictions", generator}, {"targets", generator}};
  };
  // With N(0, 1) alone, a constant or a sample would nearly pass the large cases.
  const auto count = [](const Sizes& sizes) {
    const std::vector<Index>& shape = sizes.shape("shape");
    return std::reduce(shape.begin(), shape.end(), Index{1}, std::multiplies());
  };
  const Generator input = alternating(normal(0, 1), few_dominate(count, 128, true));
  return Problem("mse-loss", "reduce")
      .describe(
          "One value: the mean of (p - t)^2 over all elements, whose count is the product of "
          "shape.")
      .input("predictions", {"shape"}, input)
      .input("targets", {"shape"}, input)
      .output("output", {})
      .shape("shape", Space::host)
      .rank("ndim", "shape")
      .tolerance(5e-5, 1e-4)
      .atol_at_most([](const Sizes&) { return 0; })
      .timed({Values{Value{4096, 4096}}, Values{Value{8192, 8192}}, Values{Value{512, 512, 512}},
              Values{Value{64, 64, 64, 64}}, Values{Value{32, 32, 32, 32, 32}}})
      .edge("one element", {1})
      .edge("tiny", {3})
      .edge("odd", {Value{3, 5, 7}})
      .edge("odd", {Value{33, 129, 7}})
      .edge("long", {Value{16, 4100}})
      .edge("huge values", {Value{20, 50}}, {both(normal(0, 1e15F))})
      .edge("tiny values", {Value{20, 50}}, {both(normal(0, 1e-15F)), Tolerance{5e-5, 0}})
      .edge("nearly equal", {Value{20, 50}}, {both(normal(1000, 1))})
      .misaligned({Value{36, 64}})
      .strict("empty", {Value{4, 0}})
      .strict("NaN", {Value{20, 50}}, {both(sprinkled(normal(0, 1), NAN, 0.01F))})
      .strict("infinity", {Value{20, 50}},
              {{{"targets", sprinkled(normal(0, 1), -INFINITY, 0.01F)}}})
      .reference([](Reference& ref) {
        const auto p = ref.input("predictions");
        const auto t = ref.input("targets");
        const double* sum =
            ref.sum(1, p.size(), [=] WARPSMITH_HD(Index, Index i) { return square(p[i] - t[i]); });
        ref.expect("output",
                   [=] WARPSMITH_HD(Index) { return *sum / static_cast<double>(p.size()); });
      });
}

Problem triplet_margin() {
  const auto all = [](const Generator& generator) {
    return std::map<std::string, Generator>{
        {"anchor", generator}, {"positive", generator}, {"negative", generator}};
  };
  const Generator input = alternating(
      normal(0, 1), few_dominate([](const Sizes& sizes) { return sizes["E"]; }, 4, true));
  return Problem("triplet-margin", "reduce")
      .describe(
          "The inputs are B x E. One value: the mean over rows of max(0, dist(a, p) - dist(a, n) + "
          "margin), where dist(u, v) = sqrt(sum (u - v + 1e-6)^2).")
      .input("anchor", {"B", "E"}, input)
      .input("positive", {"B", "E"}, input)
      .input("negative", {"B", "E"}, input)
      .output("loss", {})
      .size("B")
      .size("E")
      .scalar("margin")
      .tolerance(6e-4, 6e-4)
      .rtol_at_most(5e-5)
      .atol_at_most([](const Sizes& sizes) { return 2e-5 + 1e-6 * std::sqrt(sizes["E"]); })
      .timed({{128, 4096, 1.0},
              {256, 8192, 1.0},
              {256, 16384, 1.0},
              {512, 8192, 1.0},
              {1024, 1024, 1.0}})
      .edge("one element", {1, 1, 5.0})
      .edge("tiny", {3, 2, 1.0})
      .edge("odd", {37, 1021, 0.25})
      .edge("many short rows", {70001, 3, 1.0})
      .edge("long rows", {2, 65536, 8.0}, {{}, Tolerance{6e-4, 2e-2}})
      .edge("epsilon matters", {100, 16, 1e-7}, {all(normal(0, 1e-6F)), Tolerance{1e-3, 0}})
      .edge("extreme values", {100, 16, 1.0}, {all(normal(0, 1e15F))})
      .misaligned({9, 512, 1.0})
      .strict("no rows", {0, 8, 1.0})
      .strict("NaN", {20, 50, 1.0}, {{{"negative", sprinkled(normal(0, 1), NAN, 0.01F)}}})
      .strict("infinity", {20, 50, 1.0}, {{{"negative", sprinkled(normal(0, 1), INFINITY, 0.01F)}}})
      .reference([](Reference& ref) {
        const auto squared_distances = [&](const char* other) {
          const auto u = ref.input("anchor");
          const auto v = ref.input(other);
          const Index e = ref["E"];
          return ref.sum(ref["B"], e, [=] WARPSMITH_HD(Index row, Index j) {
            return square(u[row * e + j] - v[row * e + j] + 1e-6);
          });
        };
        const double* positive = squared_distances("positive");
        const double* negative = squared_distances("negative");
        const Index rows = ref["B"];
        const double margin = ref.scalar("margin");
        const double* sum = ref.sum(1, rows, [=] WARPSMITH_HD(Index, Index row) {
          return at_least(std::sqrt(positive[row]) - std::sqrt(negative[row]) + margin, 0);
        });
        ref.expect("loss", [=] WARPSMITH_HD(Index) { return *sum / static_cast<double>(rows); });
      });
}

Problem frobenius_norm() {
  // With N(0, 1) alone, dividing by sqrt(size), or by the norm of a sample, would pass.
  return Problem("frobenius-norm", "reduce")
      .describe("size outputs, not one: y = x / sqrt(sum of x^2 over the whole array).")
      .input("X", {"size"},
             alternating(normal(0, 1),
                         few_dominate([](const Sizes& sizes) { return sizes["size"]; }, 128)))
      .output("Y", {"size"})
      .size("size")
      .tolerance(3e-3, 1e-6)
      // In a template, Clang with libc++ takes the n of Values{n} for the vector's length.
      .timed({Values{Value(1 << 22)}, Values{Value(1 << 19)}, Values{Value(1 << 24)},
              Values{Value(1 << 25)}})
      .edge("one element", {1})
      .edge("tiny", {3})
      .edge("odd", {1023})
      .edge("long and odd", {150001})
      .edge("a few elements dominate", {150000}, {{{"X", sprinkled(normal(0, 1), 3000, 1e-4F)}}})
      .edge("huge values", {1000}, {{{"X", normal(0, 1e15F)}}})
      .edge("tiny values", {1000}, {{{"X", normal(0, 1e-15F)}}})
      .misaligned({2304})
      .strict("empty", {0})
      .strict("zeros", {100}, {{{"X", uniform(0, 0)}}})
      .strict("NaN", {1000}, {{{"X", sprinkled(normal(0, 1), NAN, 0.01F)}}})
      .strict("infinity", {1000}, {{{"X", sprinkled(normal(0, 1), INFINITY, 0.01F)}}})
      .reference([](Reference& ref) {
        const auto x = ref.input("X");
        const double* sum =
            ref.sum(1, x.size(), [=] WARPSMITH_HD(Index, Index i) { return square(x[i]); });
        ref.expect("Y", [=] WARPSMITH_HD(Index i) { return x[i] / std::sqrt(*sum); });
      });
}

}  // namespace

std::vector<Problem> reduce_problems() {
  return {
      sum_or_mean(false),
      sum_or_mean(true),
      extreme("max-dim", "The largest value along axis dim.", 1, {Space::device}),
      extreme("min-dim", "The smallest value along axis dim.", -1, {Space::host}),
      product(),
      extreme("argmax",
              "The zero-based position of the largest value along axis dim; the lowest among ties.",
              1, {Space::host, true}),
      extreme(
          "argmin",
          "The zero-based position of the smallest value along axis dim; the lowest among ties.",
          -1, {Space::host, true}),
      mse_loss(),
      triplet_margin(),
      frobenius_norm(),
  };
}

}  // namespace warpsmith::detail
