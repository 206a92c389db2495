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

  static Case timed_case() {
    const double bytes = space() == Space::device ? 1 << 30 : 1 << 18;
    return plan_cases(problem(), {.edges = false, .quick_bytes = bytes}, space(), INFINITY)
        .at(0)
        .value;
  }

  /// Within the 6 runs that the slowest timed case gets.
  bool is_caught(const std::function<void()>& solve) {
    for (Index run = 0; run < 6; ++run) {
      m_trial.prepare(1, run);
      m_other.prepare(2, run);
      solve();
      if (m_trial.verify(false).verdict == Verdict::wrong) return true;
    }
    return false;
  }

  bool is_caught(const Parameter& input, const Shortcut& shortcut) {
    const Index columns = input.extents(m_trial.sizes()).back();
    return is_caught([&] {
      testing::solve(m_trial, [&](const std::string& name, const Array& copy) {
        if (name == input.name) shortcut(copy, m_other.array(name), columns);
      });
    });
  }

  /// A rounding that changes no bit of any answer is no shortcut.
  bool is_caught_or_exact(const std::function<void()>& solve) {
    bool exact = true;
    const bool caught = is_caught([&] {
      testing::solve(m_trial);
      const std::uint64_t right = m_trial.output_checksum();
      solve();
      exact = exact && m_trial.output_checksum() == right;
    });
    return caught || exact;
  }

  Trial m_trial;
  Trial m_other;
};

TEST_P(Shortcuts, AreAllCaught) {
  EXPECT_FALSE(is_caught([&] { testing::solve(m_trial); })) << "the reference itself is wrong";

  for (const Parameter& input : problem().parameters) {
    if (!input.is_read()) continue;
    EXPECT_TRUE(is_caught(input, ignoring(0, 8))) << "ignoring " << input.name;
    for (const int part : {0, 3, 7})
      EXPECT_TRUE(is_caught(input, ignoring(part, 1)))
          << "ignoring part " << part << " of " << input.name;
    EXPECT_TRUE(is_caught(input, stopping_early)) << "stopping early in " << input.name;
  }

  for (const Precision precision : {Precision::f16, Precision::bf16}) {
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
