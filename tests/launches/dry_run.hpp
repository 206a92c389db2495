// Calls an op of the library on the stand-in's current device.
#pragma once

#include <string>

#include "launches/device.hpp"
#include "warpsmith/problem.hpp"

namespace warpsmith::stand_in {

struct DryRun {
  Log log;
  std::string error;  ///< The op's own.
  bool has_output = false;
};

bool has_form(const detail::ProblemData& problem, DType dtype);

DryRun dry_run(const detail::ProblemData& problem, const detail::Case& test_case, DType dtype);

}  // namespace warpsmith::stand_in
