// That the cases are strong: answers that took no work fail every op, and so do the mistakes that
// the public inputs let through.
#include <gmock/gmock.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <tuple>

#include "core/memory.hpp"
#include "judge/case_plan.hpp"
#include "judge/marks.hpp"
#include "judge/pattern.hpp"
#include "judge/solve.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

/// Gives output element i, from the first input.
using Answer = std::function<double(const Array& x, Index i, const Sizes& sizes)>;

bool fails_a_case(const ProblemData& problem, const CaseChoice& choice, const Answer& answer) {
  const auto first_input =
      std::ranges::find(problem.parameters, Parameter::Kind::input, &Parameter::kind);
  for (const PlannedCase& planned : plan_cases(problem, choice, Space::host, 1e10)) {
    Trial trial(problem, planned.value, {});
    for (const Index run : {0, 1}) {
      trial.prepare(5, run);
      for (const Parameter& parameter : problem.parameters) {
        if (parameter.kind != Parameter::Kind::output) continue;
        const Array& output = trial.array(parameter.name);
        for (Index i = 0; i < output.size; ++i)
          output.set(i, answer(trial.array(first_input->name), i, trial.sizes()));
      }
      if (trial.verify(false).verdict == Verdict::wrong) return true;
    }
  }
  return false;
}

const ProblemData& problem_named(const std::string& name) {
  return *std::ranges::find(built_in_problems(), name, &ProblemData::name);
}

Answer constant(double value) {
  return [value](const Array&, Index, const Sizes&) { return value; };
}

TEST(Checker, ZerosAConstantAndACopyFailEveryOp) {
  const Answer copy = [](const Array& x, Index i, const Sizes&) {
    return x.size == 0 ? 0 : x.get(i % x.size);
  };
  for (const ProblemData& problem : built_in_problems()) {
    for (const Answer& answer : {constant(0), constant(0.5), constant(1), constant(2), copy}) {
      EXPECT_TRUE(fails_a_case(problem, {}, answer)) << problem.name;
    }
  }
}

/// y = write(x, the sum of term(x) over its row, the row's length), in FP32 storage.
Answer row_answer(const char* length, double (*term)(double),
                  const std::function<double(double, double, double)>& write) {
  return [=, sum = 0.0](const Array& x, Index i, const Sizes& sizes) mutable {
    const Index n = sizes[length];
    if (i % n == 0) {
      sum = 0;
      for (Index j = 0; j < n; ++j) sum += term(x.get(i + j));
    }
    return write(x.get(i), sum, static_cast<double>(n));
  };
}

Answer of_element(double (*f)(double)) {
  return [f](const Array& x, Index i, const Sizes&) { return f(x.get(i)); };
}

TEST(Checker, MistakesThatThePublicInputsHideAreCaught) {
  using std::exp, std::sqrt, std::log;
  const auto squared = [](double x) { return x * x; };
  const auto magnitude = [](double x) { return std::fabs(x); };
  const auto exp_in_fp32 = [](double x) { return double{exp(static_cast<float>(x))}; };
  struct Pair {
    const char* op;
    Answer right;
    Answer wrong;
  };
  const Pair pairs[] = {
      {"hard-sigmoid", of_element([](double x) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }),
       of_element([](double x) { return x / 6 + 0.5; })},
      {"soft-plus", of_element([](double x) { return x > 20 ? x : std::log1p(exp(x)); }),
       of_element([](double x) { return double{std::log1p(exp(static_cast<float>(x)))}; })},
      {"rms-norm",
       row_answer("N", squared,
                  [](double x, double sum, double n) { return x / sqrt(sum / n + 1e-5); }),
       row_answer("N", squared,
                  [](double x, double sum, double n) { return x / sqrt(sum / n + 1e-6); })},
      {"l1-norm",
       row_answer("D", magnitude, [](double x, double sum, double) { return x / (sum + 1e-10); }),
       row_answer("D", magnitude,
                  [](double x, double sum, double n) {
                    return x / (sum * (n > 4000 ? 1.01 : 1) + 1e-10);
                  })},
      {"l2-norm",
       row_answer("D", squared,
                  [](double x, double sum, double) { return x / (sqrt(sum) + 1e-10); }),
       row_answer("D", squared,
                  [](double x, double sum, double) { return x / sqrt(sum + 1e-20); })},
      {"log-softmax",
       row_answer(
           "N", [](double x) { return exp(x); },
           [](double x, double sum, double) { return x - log(sum); }),
       row_answer("N", exp_in_fp32, [](double x, double sum, double) { return x - log(sum); })},
      {"frobenius-norm",
       row_answer("size", squared, [](double x, double sum, double) { return x / sqrt(sum); }),
       row_answer("size", squared,
                  [](double x, double sum, double n) { return x / sqrt(n > 200000 ? n : sum); })},
  };
  for (const Pair& pair : pairs) {
    EXPECT_FALSE(fails_a_case(problem_named(pair.op), {}, pair.right)) << pair.op;
    EXPECT_TRUE(fails_a_case(problem_named(pair.op), {}, pair.wrong)) << pair.op;
  }
}

TEST(Checker, AMismatchHasItsFirstIndexCountAndWorstError) {
  const ProblemData& relu = problem_named("relu");
  Case large = relu.cases[0];
  large.sizes.set("n", 1100);  // More than one piece of wanted values.
  Trial trial(relu, large, {});
  trial.prepare(1, 0);
  testing::solve(trial);
  const Array& output = trial.array("output");
  const double wanted = output.get(77);
  output.set(77, wanted + 0.25);
  output.set(output.size - 1, output.get(output.size - 1) - 8);
  const Mismatch found = trial.verify().mismatch.value_or(Mismatch{});
  EXPECT_EQ(found.index, 77);
  EXPECT_EQ(found.wanted, wanted);
  EXPECT_NEAR(found.got, wanted + 0.25, 1e-6);
  EXPECT_EQ(found.count, 2);
  EXPECT_NEAR(found.worst_error, 8, 1e-5);
}

Case sized(const ProblemData& problem, const std::map<std::string, Index>& sizes) {
  Case test_case = *std::ranges::find(problem.cases, Case::Kind::timed, &Case::kind);
  for (const auto& [name, size] : sizes) test_case.sizes.set(name, size);
  return test_case;
}

TEST(Checker, OneWrongElementOfALargeProductShows) {
  const ProblemData& product = problem_named("matrix-multiplication");
  Trial trial(product, sized(product, {{"m", 400}, {"n", 600}, {"k", 200}}), {});
  trial.prepare(1, 0);
  testing::solve(trial);
  trial.array("output_c").at<float>(345 * 600 + 123) += 0.1F;
  EXPECT_THAT(trial.verify().detail,
              ::testing::ContainsRegex("output_c.345, 123.: .* within 0.00.*; 1 of 240000 wrong"));
}

/// The verdict on an RMS norm that adds its squares in FP32, in order, but for the last `left_out`.
Verdict verdict_on_rms_norm(const TrialSettings& settings, Index rows, Index n, Index left_out) {
  const ProblemData& problem = problem_named("rms-norm");
  Trial trial(problem, sized(problem, {{"B", rows}, {"N", n}}), settings);
  for (const Index run : {0, 1}) {
    trial.prepare(3, run);
    const Array &x = trial.array("X"), &y = trial.array("Y");
    for (Index first = 0; first < x.size; first += n) {
      float sum = 0;
      for (Index j = 0; j < n - left_out; ++j)
        sum += static_cast<float>(x.get(first + j) * x.get(first + j));
      for (Index j = 0; j < n; ++j)
        y.set(first + j, x.get(first + j) / std::sqrt(sum / static_cast<float>(n) + 1e-5F));
    }
    if (const Verdict verdict = trial.verify(false).verdict; verdict != Verdict::pass)
      return verdict;
  }
  return Verdict::pass;
}

TEST(Precision, AnFp32SumInOrderPassesWhereTheFixedToleranceWouldNot) {
  EXPECT_EQ(verdict_on_rms_norm({}, 1, 3 << 20, 0), Verdict::pass);
  EXPECT_EQ(verdict_on_rms_norm({.official = true}, 1, 3 << 20, 0), Verdict::wrong);
}

TEST(Precision, ABf16NormThatLeavesOutAFewColumnsIsWrong) {
  EXPECT_EQ(verdict_on_rms_norm({.dtype = DType::bf16}, 64, 4096, 0), Verdict::pass);
  EXPECT_EQ(verdict_on_rms_norm({.dtype = DType::bf16}, 64, 4096, 16), Verdict::wrong);
}

TEST(Precision, ALowerOneIsWrongByNameUnlessItIsAllowed) {
  const ProblemData& product = problem_named("lower-trig-matmul");
  const auto outcome = [&](Precision used, const TrialSettings& settings) {
    Trial trial(product, sized(product, {{"n", 200}}), settings);
    trial.prepare(1, 0);
    testing::solve(trial,
                   [&](const std::string&, const Array& input) { disturb(input, used, false, 0); });
    const Outcome found = trial.verify();
    return found.verdict == Verdict::pass ? "pass in " + trial.accuracy().precision : found.detail;
  };
  using enum Precision;
  EXPECT_EQ(outcome(f32, {}), "pass in f32");
  EXPECT_EQ(outcome(f32, {.precision = tf32}), "pass in f32");
  EXPECT_THAT(outcome(tf32, {}), ::testing::HasSubstr("precision of TF32 or FP16"));
  EXPECT_THAT(outcome(f16, {}), ::testing::HasSubstr("precision of TF32 or FP16"));
  EXPECT_THAT(outcome(bf16, {}), ::testing::HasSubstr("precision of BF16"));
  EXPECT_THAT(outcome(bf16, {.precision = f16}), ::testing::HasSubstr("precision of BF16"));
  for (const Precision lower : {tf32, f16, bf16})
    EXPECT_EQ(outcome(lower, {.precision = lower}), "pass in " + std::string(name_of(lower)));
  EXPECT_THAT(outcome(f16, {.official = true}), ::testing::StartsWith("pass"));
}

TEST(Pattern, NamesWhereTheWrongElementsLie) {
  const auto text = [](const std::function<bool(Index row, Index column)>& wrong) {
    const Buffer marks(DType::u8, 14000);
    for (Index i = 0; i < 14000; ++i) marks.array().set(i, wrong(i / 200, i % 200) ? 1 : 0);
    return pattern_text(marks.array(), {70, 200});
  };
  EXPECT_EQ(text([](Index r, Index) { return r >= 64; }), "the last 6 rows");
  EXPECT_EQ(text([](Index, Index c) { return c % 32 == 31; }), "every 32nd column from 31 on");
  EXPECT_EQ(text([](Index, Index c) { return c % 64 >= 48; }), "columns 48 to 63 of every 64");
  EXPECT_EQ(text([](Index r, Index c) { return r == 69 && c < 8; }),
            "the last row and the first 8 columns");
  EXPECT_EQ(text([](Index r, Index c) { return (r * 200 + c) % 3 == 1; }),
            "every 3rd element from 1 on");
  EXPECT_EQ(text([](Index, Index) { return true; }), "");
  for (const float share : {0.001F, 0.01F, 0.3F, 0.9F})
    EXPECT_EQ(text([&](Index r, Index c) { return Random(r, c).chance(share); }), "") << share;
}

TEST(Pattern, FindsTheSpacingOfAnyMarks) {
  for (std::uint64_t seed = 0; seed < 50; ++seed) {
    Random random(seed, 0);
    const Index size = seed == 0 ? (Index{1} << 25) + 5000 : 1 + Index(random.bits() % 9000);
    const Index step = 1 + Index(random.bits() % 40), start = Index(random.bits() % size);
    const Buffer marks(DType::u8, size);
    set_bytes(marks.data(), Space::host, 0, size);
    Spacing wanted;
    for (Index i = start; i < size; i += step) {
      if (!random.chance(0.2F)) continue;
      marks.array().set(i, 1);
      if (wanted.count++ == 0) wanted.first = i;
      wanted.step = std::gcd(wanted.step, i - wanted.first);
      wanted.last = i;
    }
    const Spacing found = spacing_of(marks.array());
    ASSERT_EQ(found.count, wanted.count) << seed;
    if (wanted.count == 0) continue;
    EXPECT_EQ(std::tie(found.first, found.last, found.step),
              std::tie(wanted.first, wanted.last, wanted.step))
        << seed;
  }
}

}  // namespace
}  // namespace warpsmith::detail
