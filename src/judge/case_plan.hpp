// Which cases a run takes, and at what sizes.
#pragma once

#include <cstddef>
#include <vector>

#include "judge/size_request.hpp"
#include "warpsmith/problem.hpp"

namespace warpsmith::detail {

struct CaseChoice {
  DType dtype = DType::f32;
  bool timed = true;  ///< The public cases, or the quick one.
  bool full = false;  ///< All public cases at their own sizes.
  bool edges = true;
  bool strict = false;
  bool official = false;  ///< Without the timed cases that the problem's suite lacks.
  SizeRequest sizes;
  double quick_bytes = 1 << 22;  ///< What the quick case is shrunk to.
};

struct PlannedCase {
  std::size_t index;  ///< Among the problem's cases.
  Case value;         ///< With the sizes to run.
};

/// Edge cases first. Throws if a size that was asked for is invalid, or needs more than `memory`.
std::vector<PlannedCase> plan_cases(const ProblemData& problem, const CaseChoice& choice,
                                    Space space, double memory);

}  // namespace warpsmith::detail
