// That no op's timed case can be passed with less than all of its work. A shortcut is the reference
// itself, on inputs that it has not read in full. On a GPU the cases have the sizes that `bench`
// times, and on the CPU they are smaller.
#include <gtest/gtest.h>

#include <algorithm>

#include "judge/case_plan.hpp"
#include "judge/device.hpp"
#include "judge/solve.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

/// What even the slowest timed case gets, if its inputs alternate.
constexpr Index kRuns = 6;

/// Gets an input, another draw of it, and the length of its rows.
using Shortcut = std::function<void(const Array& input, const Array& other, Index columns)>;

/// Takes one of eight parts from the other draw, as does any estimate that never reads it.
Shortcut ignoring(Index first_part, Index parts) {
  return [=](const Array& input, const Array& other, Index) {
    const Index first = input.size * first_part / 8,
                count = std::max<Index>(input.size * parts / 8, 1);
    copy_array(slice(input, first, count), slice(other, first, count));
  };
}

/// A loop along the rows that ends one turn of 4 elements early.
void stopping_early(const Array& input, const Array&, Index columns) {
  const Buffer copy = copy_to(Space::host, input);
  for (Index end = columns; end <= input.size; end += columns) {
    for (Index i = end - std::min<Index>(columns, 4); i < end; ++i) copy.array().set(i, 0);
  }
  copy_array(input, copy.array());
}

class Shortcuts : public ::testing::TestWithParam<const ProblemData*> {
 protected:
  Shortcuts()
      : m_trial(problem(), timed_case(), {.space = space()}),
        m_other(problem(), timed_case(), {.space = space()}) {}

  static const ProblemData& problem() { return *GetParam(); }
  static Space space() {
    static const bool gpu = !survey_gpus().gpus.empty();
    return gpu ? Space::device : Space::host;
  }

  static Case shrunk_to(double bytes) {
    return plan_cases(problem(), {.edges = false, .quick_bytes = bytes}, space(), INFINITY)
        .at(0)
        .value;
  }

  static Case timed_case() {
    if (space() == Space::device) return shrunk_to(1 << 30);
    // As small as it can be, while its outputs are enough to measure.
    const auto output =
        std::ranges::find(problem().parameters, Parameter::Kind::output, &Parameter::kind);
    for (double bytes = 1 << 15;; bytes *= 2) {
      const Case small = shrunk_to(bytes);
      if (bytes >= 1 << 22 || bytes_of(*output, small.sizes, DType::f32) >= 1024 ||
          output->extents(small.sizes).empty())
        return small;
    }
  }

  bool is_caught(const std::function<void()>& solve) {
    for (Index run = 0; run < kRuns; ++run) {
      m_trial.prepare(1, run);
      m_other.prepare(2, run + 2);
      solve();
      if (m_trial.verify(false).verdict == Verdict::wrong) return true;
    }
    return false;
  }

  std::function<void()> taking(const Shortcut& shortcut, const Parameter& input) {
    return [this, shortcut, &input] {
      testing::solve(m_trial, [&](const std::string& name, const Array& copy) {
        if (name == input.name)
          shortcut(copy, m_other.array(name), input.extents(m_trial.sizes()).back());
      });
    };
  }

  /// What changes no bit of any answer, such as leaving out padding, is no shortcut.
  bool is_caught_or_exact(const std::function<void()>& solve) {
    return is_caught(solve) || !is_caught_by_bits(solve);
  }

  bool is_caught_by_bits(const std::function<void()>& solve) {
    for (Index run = 0; run < kRuns; ++run) {
      m_trial.prepare(1, run);
      testing::solve(m_trial);
      const std::uint64_t right = m_trial.output_checksum();
      solve();
      if (m_trial.output_checksum() != right) return true;
    }
    return false;
  }

  Trial m_trial;
  Trial m_other;
};

TEST_P(Shortcuts, AreAllCaught) {
  EXPECT_FALSE(is_caught([&] { testing::solve(m_trial); })) << "the reference itself is wrong";

  for (const Parameter& input : problem().parameters) {
    if (!input.is_read()) continue;
    EXPECT_TRUE(is_caught(taking(ignoring(0, 8), input))) << "ignoring " << input.name;
    for (const int part : {0, 3, 7})
      EXPECT_TRUE(is_caught(taking(ignoring(part, 1), input)))
          << "ignoring part " << part << " of " << input.name;
    EXPECT_TRUE(is_caught_or_exact(taking(stopping_early, input)))
        << "stopping early in " << input.name;
  }

  for (const Precision precision : {Precision::f16, Precision::bf16}) {
    if (precision <= allowed_precision(problem(), {}, DType::f32)) continue;
    const auto round = [&](const std::string&, const Array& array) {
      if (array.dtype == DType::f32) disturb(array, precision, false, 0);
    };
    EXPECT_TRUE(is_caught_or_exact([&] { testing::solve(m_trial, round); }))
        << "inputs in " << name_of(precision);
    EXPECT_TRUE(is_caught_or_exact([&] {
      testing::solve(m_trial);
      for (const auto& [name, output] : m_trial.arrays().outputs()) round(name, output);
    })) << "outputs in "
        << name_of(precision);
  }
}

std::vector<const ProblemData*> all_problems() {
  std::vector<const ProblemData*> all;
  for (const ProblemData& problem : built_in_problems()) all.push_back(&problem);
  return all;
}

INSTANTIATE_TEST_SUITE_P(EveryOp, Shortcuts, ::testing::ValuesIn(all_problems()),
                         [](const auto& info) { return c_name(*info.param); });

}  // namespace
}  // namespace warpsmith::detail
