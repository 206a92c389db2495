#pragma once

#include <functional>
#include <string>

#include "judge/result_json.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {

/// How a worker makes a user's problem from a task's `problem_library`. A process that can make
/// other kinds than compiled ones replaces it before it serves.
inline std::function<ProblemData(const std::string&)>& problem_loader() {
  static std::function<ProblemData(const std::string&)> loader = load_problem;
  return loader;
}

/// Answers questions about problems in Python, in a process that hosts them.
inline std::function<Json(const Json&)>& problem_host() {
  static std::function<Json(const Json&)> host;
  return host;
}

}  // namespace warpsmith::detail
