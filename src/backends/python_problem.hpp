// A user's problem in Python, as a ProblemData whose functions ask python/warpsmith/_judge. The
// command line asks a child process. The checker and the peers are themselves Python processes, and
// ask by a callback.
#pragma once

#include <string>
#include <vector>

#include "judge/judge.hpp"

namespace warpsmith::detail {

bool is_python_file(const fs::path& file);

struct PythonProblem {
  ProblemData data;
  /// What a worker makes the same problem from, in the place of a library's path.
  std::string recipe;
  std::vector<std::string> notes;
};

/// With `host_only` the workers keep PyTorch off the GPU, where a sanitizer would judge it too.
PythonProblem load_python_problem(const fs::path& file, bool host_only);

/// For planning and running a problem whose description has its "measures", which a checker draws
/// and judges.
ProblemData described_problem(const Json& description);

/// Makes a native worker run inside Python.
void host_in_python(Command& worker);

/// Moves the task's checker and trusted workers into a Python that can load such problems.
void host_python_problems(Task& task);

}  // namespace warpsmith::detail
