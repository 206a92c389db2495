// What the judge needs of a solution, whatever it is written in.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "judge/arguments.hpp"
#include "judge/result_json.hpp"

namespace warpsmith::detail {

/// Ends a request with a verdict other than pass.
class Stopped : public std::runtime_error {
 public:
  Stopped(Verdict verdict, const std::string& detail)
      : std::runtime_error(detail), verdict(verdict) {}
  Verdict verdict;
};

/// Ends the whole run, for a cause such as a full disk that is not the solution's.
class MachineFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

class Solution {
 public:
  virtual ~Solution() = default;

  /// Takes the arguments for the runs that follow. `arguments` outlives them.
  virtual void bind(const Arguments& arguments) = 0;
  /// Called before each run. Only a trusted solution finds that run's inputs in place.
  virtual void refresh() {}
  /// The part that is timed.
  virtual void run() = 0;
  /// The addresses of the outputs, if the last run returned arrays in their place.
  virtual std::vector<const void*> returned() const { return {}; }
  /// The inputs that the last run was allowed to overwrite.
  virtual std::vector<std::string> overwritten() const { return {}; }
  /// Whatever must follow a run before its outputs are checked.
  virtual void collect() {}
  /// False if it only calls libraries. It may run once more, to find out.
  virtual bool has_own_kernel() { return true; }
  /// Of what it runs on, by name, for the results.
  virtual Json versions() const { return Json::object(); }
};

/// Makes the solution that a contestant's `solution` describes.
using SolutionFactory = std::function<std::unique_ptr<Solution>(const Json&, const ProblemData&)>;

}  // namespace warpsmith::detail
