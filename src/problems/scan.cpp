#include "problems/families.hpp"

namespace warpsmith::detail {
namespace {

/// Sums of small whole numbers are exact in any order, so one wrong term shows.
Twist whole_numbers() { return {{{"input", integers(-9, 9)}}, Tolerance{}}; }

/// Either sign, and so near 1 that no prefix of the product vanishes or overflows.
Generator steady_factors() {
  return Generator([](const Draw& draw) {
    const float spread = 4 / std::sqrt(static_cast<float>(draw.array.size) + 64);
    fill_with(draw, [=] WARPSMITH_HD(Element e) {
      const float magnitude = expf(e.random.uniform(-spread, spread));
      return magnitude * e.random.sign();
    });
  });
}

/// Three plain loops, so that none is long: within runs, over the runs' totals, and both combined.
template <class Combine>
void expect_prefixes(Reference& ref, double identity, Combine combine) {
  const auto x = ref.input("input");
  const bool in_fp32 = ref.in_fp32();
  const Index length = in_fp32 ? kLongestChain : 1024;
  const Index runs = (x.size() + length - 1) / length;
  double* const within = ref.scratch<double>(x.size());
  double* const before = ref.scratch<double>(runs);
  const auto scan_run = [=] WARPSMITH_HD(Index run) {
    double total = identity;
    for (Index i = run * length; i < (run + 1) * length && i < x.size(); ++i) {
      total = combine(total, x[i]);
      within[i] = total = in_fp32 ? static_cast<float>(total) : total;
    }
  };
  ref.for_each(runs, scan_run, length);
  ref.for_each(1, [=] WARPSMITH_HD(Index) {
    for (Index run = 0; run < runs; ++run)
      before[run] = run == 0 ? identity : combine(before[run - 1], within[run * length - 1]);
  });
  ref.expect("output",
             [=] WARPSMITH_HD(Index i) { return combine(before[i / length], within[i]); });
}

/// `sharp` is for inputs on which every output can be checked closely.
Problem prefix_problem(const char* name, const char* text, const Generator& input,
                       const Twist& sharp) {
  Problem problem(name, "scan");
  problem.describe(text).input("input", {"N"}, input).output("output", {"N"}).size("N");
  for (int bits = 16; bits <= 20; ++bits) problem.timed({Values{1 << bits}});
  for (const int n : {1, 2, 7, 129, 1023, 8192, 8193, 70001, 131072, 131073, 1050001, 1090001})
    problem.edge("checked closely", {n}, sharp);
  const Generator& calm = sharp.inputs.at("input");
  return problem.misaligned({20002}, sharp)
      .misaligned({140001}, sharp)
      .strict("empty", {0})
      .strict("NaN", {20000}, {{{"input", sprinkled(calm, NAN, 2e-4F)}}, sharp.tolerance})
      .strict("infinities", {20000},
              {{{"input", sprinkled(sprinkled(calm, INFINITY, 2e-4F), -INFINITY, 1e-4F)}},
               sharp.tolerance});
}

Problem cumsum() {
  const Tolerance relative{1e-4, 0};
  return prefix_problem("cumsum", "The inclusive prefix sums of N values.", uniform(-1, 1),
                        whole_numbers())
      .tolerance(3e-2, 1e-2)
      .edge("huge values", {20000}, {{{"input", uniform(1e32F, 1e33F)}}, relative})
      .edge("tiny values", {20000}, {{{"input", uniform(1e-33F, 1e-32F)}}, relative})
      .reference([](Reference& ref) { expect_prefixes(ref, 0.0, Plus{}); });
}

Problem cumprod() {
  const Tolerance relative{2e-3, 0};
  const Generator swings =
      generate([] WARPSMITH_HD(Element e) { return e.index % 2 ? 0x1p-100F : -0x1p100F; });
  // Products of the public U(0.9, 1.1) soon vanish, and then zeros would pass.
  return prefix_problem("cumprod", "The inclusive prefix products of N values.",
                        alternating(uniform(0.9F, 1.1F), steady_factors()),
                        {{{"input", steady_factors()}}, relative})
      .tolerance(1e-2, 2e-2)
      .strict("counting from zero", {1000},
              {{{"input", generate([] WARPSMITH_HD(Element e) { return e.index; })}}, relative})
      .edge("zeros", {20000}, {{{"input", sprinkled(steady_factors(), 0, 1e-4F)}}, relative})
      .edge("huge and tiny factors", {20000}, {{{"input", swings}}, relative})
      .reference([](Reference& ref) {
        expect_prefixes(ref, 1.0, [] WARPSMITH_HD(double a, double b) { return a * b; });
      });
}

/// Adds up each window, taking the whole runs within it at once.
void expect_windows(Reference& ref) {
  constexpr Index kRun = 64;
  const auto x = ref.input("input");
  const Index radius = ref["W"] / 2;
  const double* runs = ref.sum(x.size() / kRun, kRun,
                               [=] WARPSMITH_HD(Index run, Index j) { return x[run * kRun + j]; });
  const auto window_sum = [=] WARPSMITH_HD(Index i) {
    const Index end = i + radius < x.size() ? i + radius + 1 : x.size();
    Index j = i > radius ? i - radius : 0;
    double sum = 0;
    for (; j < end && j % kRun != 0; ++j) sum += x[j];
    for (; j + kRun <= end; j += kRun) sum += runs[j / kRun];
    for (; j < end; ++j) sum += x[j];
    return sum;
  };
  ref.expect("output", window_sum, kRun + std::min(2 * radius, x.size()) / kRun);
}

Problem running_sum() {
  Problem problem("running-sum-1d", "scan");
  problem
      .describe(
          "N outputs: the sum of input[i - W/2 .. i + W/2], with zeros outside the array. W is "
          "odd.")
      .input("input", {"N"}, uniform(-1, 1))
      .integer("W", /*wide=*/true)
      .output("output", {"N"})
      .size("N")
      .require([](const Sizes& sizes) { return sizes["W"] % 2 == 1; }, "W must be odd and positive")
      .tolerance(5e-4, 3e-2)
      .timed({{8191, 32768}, {8191, 65536}, {8191, 131072}, {8191, 524288}})
      .edge("one element", {3, 1})
      .edge("a window wider than the array", {1001, 77})
      .edge("a window far wider than the array", {Index{1} << 40 | 1, 20001}, whole_numbers())
      .edge("long", {2047, 150001}, whole_numbers())
      .edge("longer", {4099, 280003}, whole_numbers());
  for (const int window : {1, 3, 5, 7, 127, 343, 1023, 1025, 1027, 8191})
    problem.edge("whole numbers", {window, 9001}, whole_numbers());
  for (const int window : {20481, 20483})
    problem.edge("a long window", {window, 30001}, whole_numbers());
  // A difference of prefix sums loses the windows that follow such values.
  for (const int window : {31, 2049}) {
    problem
        .edge("a few huge values", {window, 20000},
              {{{"input", sprinkled(uniform(0, 1), 1e30, 2e-4F)}}})
        .strict("NaN and infinity", {window, 20000},
                {{{"input", with_specials(uniform(-1, 1), 8000)}}});
  }
  return problem.misaligned({1501, 5000}, whole_numbers())
      .strict("empty", {3, 0})
      .reference([](Reference& ref) { expect_windows(ref); });
}

}  // namespace

std::vector<Problem> scan_problems() { return {cumsum(), cumprod(), running_sum()}; }

}  // namespace warpsmith::detail
