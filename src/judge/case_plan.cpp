#include "judge/case_plan.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

/// With its largest size or extent halved. Unchanged if nothing can be.
Sizes halved(const ProblemData& problem, const Sizes& sizes) {
  Sizes best = sizes;
  Index largest = 1;
  const auto consider = [&](const std::string& name, Index extent, const Value& value) {
    Sizes smaller = sizes;
    smaller.set(name, value);
    const auto holds = [&](const Requirement& requirement) { return requirement.holds(smaller); };
    if (extent <= largest || !std::ranges::all_of(problem.requirements, holds)) return;
    best = smaller;
    largest = extent;
  };
  for (const Parameter& parameter : problem.parameters) {
    const std::string& name = parameter.name;
    if (parameter.kind == Parameter::Kind::size) consider(name, sizes[name], sizes[name] / 2);
    if (parameter.kind != Parameter::Kind::shape) continue;
    for (std::size_t axis = 0; axis < sizes.shape(name).size(); ++axis) {
      std::vector<Index> shape = sizes.shape(name);
      shape[axis] /= 2;
      consider(name, sizes.shape(name)[axis], shape);
    }
  }
  return best;
}

/// The public case of median size, shrunk until it is quick. The sizes do not depend on the dtype.
PlannedCase quick_case(const ProblemData& problem, std::vector<PlannedCase> timed, double budget) {
  const auto bytes = [&](const PlannedCase& planned) {
    return least_bytes(problem, planned.value.sizes, DType::f32);
  };
  std::ranges::stable_sort(timed, {}, bytes);
  PlannedCase quick = timed.at((timed.size() - 1) / 2);
  while (bytes(quick) > budget) {
    const Sizes smaller = halved(problem, quick.value.sizes);
    if (smaller == quick.value.sizes) break;
    quick.value.sizes = smaller;
  }
  return quick;
}

}  // namespace

std::vector<PlannedCase> plan_cases(const ProblemData& problem, const CaseChoice& choice,
                                    Space space, double memory) {
  std::vector<PlannedCase> plan;
  std::vector<PlannedCase> timed;
  for (std::size_t index = 0; index < problem.cases.size(); ++index) {
    const Case& next = problem.cases[index];
    if (next.kind == Case::Kind::timed) {
      if (!next.added || (choice.full && !choice.official)) timed.push_back({index, next});
    } else if (choice.edges && (choice.strict || next.kind == Case::Kind::edge)) {
      plan.push_back({index, next});
    }
  }
  if (!choice.timed) return plan;
  if (!choice.full) timed = {quick_case(problem, timed, choice.quick_bytes)};

  for (PlannedCase& next : timed) {
    const Sizes asked = choice.sizes.apply(problem, next.value.sizes);
    if (asked != next.value.sizes) {
      check_sizes(problem, asked);
      const double bytes = least_bytes(problem, asked, choice.dtype);
      if (bytes > memory) {
        fail(problem.name, ": ", asked.text(), " needs ", bytes_text(bytes), ", but the ",
             space == Space::device ? "GPU" : "host", " has ", bytes_text(memory));
      }
      next.value.sizes = asked;
    }
    const auto same = [&](const PlannedCase& earlier) {
      return label_of(earlier.value) == label_of(next.value);
    };
    if (std::ranges::none_of(plan, same)) plan.push_back(next);
  }
  return plan;
}

}  // namespace warpsmith::detail
