// With the public N(0, 1) inputs no epsilon shows, no variance cancels and no exp overflows, so
// each op adds cases where they do.
#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

/// N(0, 1) times a factor for each row, from `low` to `high`. Every seventh row is zero if asked.
Generator scaled_rows(float low, float high, bool zero_rows = false) {
  return generate([=] WARPSMITH_HD(Element e) {
    const float value = e.random.normal(0, e.row_random().log_uniform(low, high));
    return zero_rows && e.row() % 7 == 3 ? 0 : value;
  });
}

/// N(0, deviation) plus an offset for each row, from -`offset` to `offset`.
Generator offset_rows(float offset, float deviation) {
  return generate([=] WARPSMITH_HD(Element e) {
    return e.random.normal(e.row_random().uniform(-offset, offset), deviation);
  });
}

/// `usual`, and in every other run lines in which a few elements decide the total. A line's length
/// is the product of the sizes named.
Generator or_dominated(const Generator& usual, const std::vector<const char*>& names) {
  const auto length = [names](const Sizes& sizes) {
    Index product = 1;
    for (const char* name : names) product *= sizes[name];
    return product;
  };
  return alternating(usual, few_dominate(length, names.size() == 1 ? 4 : 32));
}

/// For an op whose values are the number of rows and their length.
void add_row_edges(Problem& problem, const char* input) {
  problem.edge("one element", {1, 1})
      .edge("tiny", {3, 2})
      .edge("odd", {130, 33})
      .edge("odd", {37, 1021})
      .edge("odd", {5, 4100})
      .edge("many short rows", {70001, 3})
      .edge("long odd rows", {2, 70001})
      .edge("long rows", {3, 65536})
      .misaligned({9, 512})
      .strict("no rows", {0, 8})
      .strict("NaN and infinity", {200, 40}, {{{input, with_specials(normal(0, 1), 120)}}});
}

struct RowNames {
  const char* input;
  const char* output;
  const char* rows;
  const char* length;
};

/// y = write(x, total, n), where the row's total combines term(x).
template <class Term, class Combine, class Write>
Problem row_op(const char* name, const char* description, RowNames names, const Generator& input,
               const std::vector<Values>& cases, Term term, Combine combine, Write write) {
  Problem problem(name, "rowwise");
  problem.describe(description)
      .input(names.input, {names.rows, names.length}, or_dominated(input, {names.length}))
      .output(names.output, {names.rows, names.length})
      .size(names.rows)
      .size(names.length)
      .timed(cases)
      .reference([=](Reference& ref) {
        const auto x = ref.input(names.input);
        const Index n = ref[names.length];
        const double* totals = ref.fold(
            ref[names.rows], n, 0.0,
            [=] WARPSMITH_HD(Index row, Index j) { return term(x[row * n + j]); }, combine);
        ref.expect(names.output, [=] WARPSMITH_HD(Index i) {
          return write(x[i], totals[i / n], static_cast<double>(n));
        });
      });
  add_row_edges(problem, names.input);
  return problem;
}

struct Statistics {
  WARPSMITH_HD double standardize(double x, Index line) const {
    return (x - sums[line] / length) / std::sqrt(squares[line] / length + 1e-5);
  }

  const double* sums;
  const double* squares;  ///< Of the differences from the mean.
  double length;
};

template <class Term>
Statistics statistics(Reference& ref, Index lines, Index length, Term element) {
  const auto count = static_cast<double>(length);
  const double* sums = ref.sum(lines, length, element);
  const double* squares = ref.sum(lines, length, [=] WARPSMITH_HD(Index line, Index j) {
    return square(element(line, j) - sums[line] / count);
  });
  return {sums, squares, count};
}

/// For layer-norm and batch-norm, whose values are B, F, D1 and D2.
Problem& add_variance_edges(Problem& problem) {
  return problem.edge("tiny", {3, 2, 2, 3})
      .edge("odd", {5, 7, 11, 13})
      .edge("one value a channel and sample", {37, 24, 1, 1})
      .edge("long and odd", {2, 3, 151, 153})
      .edge("long", {3, 2, 128, 256})
      .edge("epsilon matters", {6, 5, 8, 8}, {{{"X", normal(0, 2e-3F)}}})
      .edge("shifted and scaled", {6, 5, 8, 8}, {{{"X", normal(30, 20)}}})
      .edge("the variance cancels", {8, 8, 8, 8}, {{{"X", normal(1000, 1)}}, Tolerance{2e-4, 2e-2}})
      .edge("extreme values", {6, 5, 8, 8}, {{{"X", normal(0, 1e15F)}}})
      .edge("constant", {6, 4, 8, 8}, {{{"X", uniform(3, 3)}}})
      .misaligned({4, 6, 4, 8})
      .strict("empty", {0, 3, 2, 2})
      .strict("NaN and infinity", {40, 40, 1, 2}, {{{"X", with_specials(normal(0, 1), 300)}}});
}

Problem layer_norm() {
  Problem problem("layer-norm", "rowwise");
  problem
      .describe(
          "X is (B, F, D1, D2), and each of its B samples is one row: y = (x - mean) / "
          "sqrt(variance + 1e-5) * gamma + beta. The variance is biased.")
      .input("X", {"B", "F", "D1", "D2"}, or_dominated(normal(0, 1), {"F", "D1", "D2"}))
      .input("gamma", {"F", "D1", "D2"}, normal(0, 1))
      .input("beta", {"F", "D1", "D2"}, normal(0, 1))
      .output("Y", {"B", "F", "D1", "D2"})
      .size("B")
      .size("F")
      .size("D1")
      .size("D2")
      .tolerance(2e-4, 1e-4)
      .timed({{16, 64, 32, 32}, {32, 128, 64, 64}, {8, 256, 128, 128}, {4, 512, 32, 32}})
      .edge("one element", {1, 1, 1, 1})
      .edge("many short rows", {70001, 3, 2, 2})
      .reference([](Reference& ref) {
        const auto x = ref.input("X");
        const auto gamma = ref.input("gamma");
        const auto beta = ref.input("beta");
        const Index n = gamma.size();
        const auto rows = statistics(
            ref, ref["B"], n, [=] WARPSMITH_HD(Index row, Index j) { return x[row * n + j]; });
        ref.expect("Y", [=] WARPSMITH_HD(Index i) {
          return rows.standardize(x[i], i / n) * gamma[i % n] + beta[i % n];
        });
      });
  return add_variance_edges(problem);
}

Problem batch_norm() {
  Problem problem("batch-norm", "rowwise");
  problem
      .describe(
          "X is (B, F, D1, D2). Each channel f has one mean and one biased variance, over all "
          "B * D1 * D2 of its values: y = (x - mean) / sqrt(variance + 1e-5).")
      .input("X", {"B", "F", "D1", "D2"}, or_dominated(normal(0, 1), {"D1", "D2"}))
      .output("Y", {"B", "F", "D1", "D2"})
      .size("B")
      .size("F")
      .size("D1")
      .size("D2")
      .tolerance(1e-4, 1e-4)
      .timed({{16, 64, 256, 256}, {32, 128, 128, 128}, {8, 256, 64, 64}, {4, 32, 512, 512}})
      .edge("one channel", {1, 1, 1, 5})
      .edge("many channels", {3, 70001, 2, 2})
      .reference([](Reference& ref) {
        const auto x = ref.input("X");
        const Index channels = ref["F"];
        const Index plane = ref["D1"] * ref["D2"];
        const auto stats =
            statistics(ref, channels, ref["B"] * plane, [=] WARPSMITH_HD(Index f, Index j) {
              return x[(j / plane * channels + f) * plane + j % plane];
            });
        ref.expect("Y", [=] WARPSMITH_HD(Index i) {
          return stats.standardize(x[i], i / plane % channels);
        });
      });
  return add_variance_edges(problem);
}

/// output = write(x - max, sum exp(x - max)) along `lines`.
template <class Write>
void expect_softmax(Reference& ref, const Lines& lines, Write write) {
  const auto x = ref.input("input");
  const double* largest = ref.fold(
      lines.count, lines.length, -HUGE_VAL,
      [=] WARPSMITH_HD(Index line, Index j) { return x[lines.at(line, j)]; }, Larger{});
  const double* sums = ref.sum(lines.count, lines.length, [=] WARPSMITH_HD(Index line, Index j) {
    return std::exp(x[lines.at(line, j)] - largest[line]);
  });
  ref.expect("output", [=] WARPSMITH_HD(Index i) {
    const Index line = lines.line_of(i);
    return write(x[i] - largest[line], sums[line]);
  });
}

Problem softmax() {
  const Twist flat{{{"input", uniform(-3, 3)}}};
  Problem problem("softmax", "rowwise");
  problem.describe("exp(x - max) / sum exp(x - max) along axis dim, which need not be the last.")
      .input("input", {"shape"}, normal(0, 2))
      .axis("dim", "shape")
      .output("output", {"shape"})
      .shape("shape", Space::device)
      .rank("ndim", "shape")
      .tolerance(2e-3, 1e-4)
      .atol_at_most([](const Sizes& sizes) {
        return 1e-3 / static_cast<double>(Lines::along_dim(sizes).length);
      })
      .timed({{1, {16, 128, 256}}, {1, {8, 1024, 1024}}, {3, {4, 256, 256, 256}}, {1, {128, 10}}})
      .timed("", {2, {32, 512, 512}}, flat)
      .timed("", {2, {64, 128, 128, 128}}, flat)
      .timed("", {0, {256, 50, 50}}, flat)
      .reference([](Reference& ref) {
        expect_softmax(ref, Lines::along_dim(ref), [] WARPSMITH_HD(double shifted, double sum) {
          return std::exp(shifted) / sum;
        });
      });
  add_axis_edges(problem, {});
  for (const int dim : {0, 1}) {
    problem.edge("exp overflows", {dim, {52, 300}}, {{{"input", normal(500, 20)}}})
        .edge("exp underflows", {dim, {52, 300}}, {{{"input", normal(-500, 3)}}})
        .strict("extreme values", {dim, {52, 300}}, {{{"input", magnitudes(1, 1e38F)}}})
        .strict("masked", {dim, {40, 44}}, {{{"input", sprinkled(normal(0, 2), -INFINITY, 0.95F)}}})
        .strict("NaN and infinity", {dim, {40, 44}},
                {{{"input", with_specials(normal(0, 2), 120)}}});
  }
  return problem;
}

Problem log_softmax() {
  Problem problem("log-softmax", "rowwise");
  problem.describe("M rows of N: y = x - max - ln(sum exp(x - max)).")
      .input("input", {"M", "N"}, alternating(uniform(-1, 1), normal(0, 8)))
      .output("output", {"M", "N"})
      .size("M")
      .size("N")
      .tolerance(1e-4, 2e-5)
      .timed({{4096, 4096}, {6144, 4096}, {4096, 7168}, {4096, 8192}, {8192, 8192}})
      .edge("exp overflows and underflows", {52, 300},
            {{{"input", offset_rows(300, 10)}}, Tolerance{1e-4, 1e-4}})
      .strict("masked", {40, 44}, {{{"input", sprinkled(normal(0, 2), -INFINITY, 0.95F)}}})
      .reference([](Reference& ref) {
        expect_softmax(ref, {ref["M"], ref["N"]}, [] WARPSMITH_HD(double shifted, double sum) {
          return shifted - std::log(sum);
        });
      });
  add_row_edges(problem, "input");
  return problem;
}

Problem cosine_similarity() {
  const auto both = [](const Generator& generator) {
    return Twist{{{"predictions", generator}, {"targets", generator}}};
  };
  Problem problem("cosine-similarity", "rowwise");
  problem
      .describe(
          "Both inputs are n x d, and there are n outputs. Despite the name they are distances: "
          "1 - dot(p, t) / (max(|p|, 1e-8) * max(|t|, 1e-8)).")
      .input("predictions", {"n", "d"}, or_dominated(normal(0, 1), {"d"}))
      .input("targets", {"n", "d"}, or_dominated(normal(0, 1), {"d"}))
      .output("output", {"n"})
      .size("n")
      .size("d")
      .tolerance(1e-4, 1e-4)
      .timed({{4096, 4096}, {8192, 4096}, {10240, 4096}, {16384, 4096}})
      .edge("correlated rows", {64, 2000}, both(offset_rows(4, 1)))
      .edge("epsilon matters", {200, 12}, both(scaled_rows(1e-10F, 1e-7F, true)))
      .edge("extreme values", {200, 12}, both(scaled_rows(1e-6F, 1e8F)))
      .strict("empty rows", {3, 0})
      .reference([](Reference& ref) {
        const Index d = ref["d"];
        const auto dots = [&](const char* first, const char* second) {
          const auto a = ref.input(first);
          const auto b = ref.input(second);
          const Index length = d;
          return ref.sum(ref["n"], d, [=] WARPSMITH_HD(Index row, Index j) {
            return a[row * length + j] * b[row * length + j];
          });
        };
        const double* pt = dots("predictions", "targets");
        const double* pp = dots("predictions", "predictions");
        const double* tt = dots("targets", "targets");
        ref.expect("output", [=] WARPSMITH_HD(Index i) {
          return 1 - pt[i] / (at_least(std::sqrt(pp[i]), 1e-8) * at_least(std::sqrt(tt[i]), 1e-8));
        });
      });
  add_row_edges(problem, "predictions");
  return problem;
}

}  // namespace

std::vector<Problem> rowwise_problems() {
  const std::vector<Values> norm_cases{
      {128, 4096}, {256, 4096}, {128, 8192}, {256, 8192}, {128, 16384}};
  const std::vector<Values> added_cases{
      {128, 4096}, {256, 8192}, {128, 16384}, {4096, 4096}, {2048, 8192}};
  const auto squared = [] WARPSMITH_HD(double x) { return x * x; };
  const auto magnitude = [] WARPSMITH_HD(double x) { return std::fabs(x); };
  const Generator extreme = scaled_rows(1e-15F, 1e15F, true);
  return {
      row_op(
          "rms-norm", "B rows of N: y = x / sqrt(mean(x^2) + 1e-5).", {"X", "Y", "B", "N"},
          normal(0, 1), {{1024, 1024}, {1024, 4096}, {2048, 8192}, {512, 16384}}, squared, Plus{},
          [] WARPSMITH_HD(double x, double sum, double n) { return x / std::sqrt(sum / n + 1e-5); })
          .tolerance(2e-4, 1e-4)
          .edge("epsilon matters", {60, 100}, {{{"X", scaled_rows(1e-4F, 1e-2F)}}})
          .edge("extreme values", {200, 100}, {{{"X", extreme}}}),
      row_op("l1-norm", "B rows of D: y = x / (sum |x| + 1e-10).", {"X", "Y", "B", "D"},
             normal(0, 1), norm_cases, magnitude, Plus{},
             [] WARPSMITH_HD(double x, double sum, double) { return x / (sum + 1e-10); })
          .tolerance(7e-4, 5e-5)
          .atol_at_most([](const Sizes& sizes) { return 1e-3 / static_cast<double>(sizes["D"]); })
          .edge("epsilon matters", {60, 100}, {{{"X", scaled_rows(1e-13F, 1e-11F)}}})
          .edge("extreme values", {200, 100}, {{{"X", scaled_rows(1e-30F, 1e30F, true)}}}),
      row_op("l2-norm", "B rows of D: y = x / (sqrt(sum x^2) + 1e-10).", {"X", "Y", "B", "D"},
             normal(0, 1), norm_cases, squared, Plus{},
             [] WARPSMITH_HD(double x, double sum, double) { return x / (std::sqrt(sum) + 1e-10); })
          .tolerance(1e-4, 1e-6)
          .edge("epsilon matters", {60, 100}, {{{"X", scaled_rows(1e-12F, 1e-10F)}}})
          .edge("extreme values", {200, 100}, {{{"X", extreme}}}),
      row_op("max-normalize",
             "b rows of d: each is divided by its largest |x|. A row of zeros gives NaN.",
             {"x", "y", "b", "d"}, normal(0, 1), added_cases, magnitude, Larger{},
             [] WARPSMITH_HD(double x, double largest, double) { return x / largest; })
          .tolerance(1e-5, 1e-6)
          .edge("negative rows", {60, 100}, {{{"x", uniform(-9, -1)}}})
          .edge("extreme values", {200, 100}, {{{"x", scaled_rows(1e-30F, 1e30F)}}})
          .strict("subnormal and zero rows", {60, 100},
                  {{{"x", scaled_rows(1e-42F, 1e-37F, true)}}})
          .strict("the largest values", {60, 100}, {{{"x", magnitudes(1e36F, 3e38F)}}}),
      row_op(
          "mean-subtract", "b rows of d: each minus its mean.", {"x", "y", "b", "d"},
          offset_rows(4, 1), added_cases, [] WARPSMITH_HD(double x) { return x; }, Plus{},
          [] WARPSMITH_HD(double x, double sum, double n) { return x - sum / n; })
          .tolerance(1e-4, 1e-5)
          .edge("extreme values", {60, 100},
                {{{"x", offset_rows(4e30F, 1e30F)}}, Tolerance{1e-4, 1e25}}),
      layer_norm(),
      batch_norm(),
      softmax(),
      log_softmax(),
      cosine_similarity(),
  };
}

}  // namespace warpsmith::detail
