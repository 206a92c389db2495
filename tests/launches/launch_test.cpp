// The host side of every op, on GPUs from the smallest to the largest.
#include <gmock/gmock.h>

#include <cmath>
#include <random>
#include <vector>

#include "launches/dry_run.hpp"
#include "launches/scratch_limits.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::stand_in {
namespace {

using namespace detail;
using testing::ContainsRegex;

constexpr double kMemory = 0x1p37;
constexpr int kRandomCases = 200;

bool is_valid(const ProblemData& problem, const Sizes& sizes) {
  try {
    check_sizes(problem, sizes);
  } catch (const Error&) {
    return false;
  }
  return least_bytes(problem, sizes, DType::f32) <= kMemory;
}

/// One of the problem's cases, with some of its numbers replaced by others of any magnitude.
Case random_case(const ProblemData& problem, std::mt19937_64& random) {
  const auto vary = [&](Index number, int bits) -> Index {
    if (random() % 2) return number;
    const double power = std::uniform_real_distribution<>(0, bits)(random);
    if (random() % 3 == 0)
      return std::max<Index>((Index{1} << std::lround(power)) + random() % 3 - 1, 1);
    const Index multiple = Index{1} << (random() % 4 * 2);
    return (std::llround(std::exp2(power)) + multiple - 1) / multiple * multiple;
  };
  for (;;) {
    Case drawn = problem.cases[random() % problem.cases.size()];
    const int bits = 8 + random() % 26;
    for (const Parameter& parameter : problem.parameters) {
      const std::string& name = parameter.name;
      if (parameter.kind == Parameter::Kind::size) {
        drawn.sizes.set(name, vary(drawn.sizes[name], bits));
      } else if (parameter.kind == Parameter::Kind::integer) {
        drawn.sizes.set(name, vary(drawn.sizes[name], bits / 2));
      } else if (parameter.kind == Parameter::Kind::shape) {
        std::vector<Index> shape = drawn.sizes.shape(name);
        for (Index& extent : shape) extent = vary(extent, bits);
        drawn.sizes.set(name, shape);
      }
    }
    if (is_valid(problem, drawn.sizes)) return drawn;
  }
}

/// Each timed case with one size ten times as large, and with all of them so.
std::vector<Case> tenfold_cases(const ProblemData& problem) {
  std::vector<Case> cases;
  for (const Case& timed : problem.cases) {
    if (timed.kind != Case::Kind::timed) continue;
    Case all = timed;
    for (const Parameter& parameter : problem.parameters) {
      if (parameter.kind != Parameter::Kind::size) continue;
      const Index tenfold = 10 * timed.sizes[parameter.name];
      cases.emplace_back(timed).sizes.set(parameter.name, tenfold);
      all.sizes.set(parameter.name, tenfold);
    }
    cases.push_back(all);
  }
  std::erase_if(cases, [&](const Case& scaled) { return !is_valid(problem, scaled.sizes); });
  return cases;
}

enum class Refusal { fails, may_name_a_limit };

void check(const ProblemData& problem, const Case& test_case, DType dtype, Refusal refusal) {
  const Gpu& gpu = current_device().gpu();
  SCOPED_TRACE(testing::Message() << problem.name << ' ' << label_of(test_case) << " in "
                                  << name_of(dtype) << " on " << gpu.name);
  const DryRun run = dry_run(problem, test_case, dtype);
  ASSERT_EQ(run.log.refusal, "");
  ASSERT_EQ(run.log.scratch, 0) << "scratch was not freed";
  if (refusal == Refusal::may_name_a_limit && !run.error.empty()) {
    ASSERT_THAT(run.error, ContainsRegex("at most|under|is past"));
    return;
  }
  ASSERT_EQ(run.error, "");
  ASSERT_TRUE(run.log.operations > 0 || !run.has_output) << "nothing writes the output";
  ASSERT_LE(run.log.most_scratch, scratch_limit(problem, test_case.sizes, dtype, gpu));
}

/// The devices take turns, so that what an op has learnt of one must not serve for the next. Stops
/// at an op's first failure.
template <class Cases>
void check_every_op(Refusal refusal, Cases cases_of) {
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (const ProblemData& problem : built_in_problems()) {
    if (std::string(OMITTED_FAMILIES).find(problem.family) != std::string::npos) continue;
    EXPECT_TRUE(has_form(problem, DType::f32)) << problem.name;
    const int failures = result.total_part_count();
    for (const Case& test_case : cases_of(problem)) {
      for (const DType dtype : {DType::f32, DType::f16, DType::bf16}) {
        if (!has_form(problem, dtype)) continue;
        for (int gpu = 0; gpu < std::ssize(kGpus) && result.total_part_count() == failures; ++gpu) {
          cudaSetDevice(gpu);
          check(problem, test_case, dtype, refusal);
        }
      }
    }
  }
}

TEST(Launches, OfTheJudgesCasesFitEveryGpu) {
  check_every_op(Refusal::fails, [](const ProblemData& problem) { return problem.cases; });
}

TEST(Launches, AtTenTimesTheTimedSizesFitOrMeetAStatedLimit) {
  check_every_op(Refusal::may_name_a_limit, tenfold_cases);
}

TEST(Launches, AtRandomSizesFitOrMeetAStatedLimit) {
  std::mt19937_64 random(1);
  check_every_op(Refusal::may_name_a_limit, [&](const ProblemData& problem) {
    std::vector<Case> cases(kRandomCases);
    for (Case& drawn : cases) drawn = random_case(problem, random);
    return cases;
  });
}

}  // namespace
}  // namespace warpsmith::stand_in
