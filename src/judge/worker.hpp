// The process in which a solution runs. It makes no verdict on outputs, and is given no seed and,
// unless the solution is trusted, no reference. Its requests:
//
//   ceilings  measures hardware that only it can reach
//   load      opens the checker's memory, makes a case's arrays and loads the solution
//   run       runs it on the inputs that the checker has drawn, timed if a "timer" is given
//   kernels   says whether it launches a kernel of its own
//   watch     runs it once more, and lists its kernels
//   profile   runs it once more, for the profiler that wraps the worker
//   unload    frees the arrays
#pragma once

#include "judge/device.hpp"
#include "judge/solution.hpp"

namespace warpsmith::detail {

/// Serves the socket on standard input until it closes. Without a `device`, work runs on the CPU or
/// through CUDA, whichever holds its arrays.
void serve(const SolutionFactory& factory, std::unique_ptr<Device> device = nullptr);

/// For a solution that is compiled as it runs. Compiling counts neither as its time nor towards its
/// time limit. Calls do not nest.
void set_compiling(bool compiling);

/// Called with true before a run, and with false after it, when it gives the run's kernels. Either
/// may give an "error_text". Only a process in Python has one.
inline std::function<Json(bool starting)>& kernel_watcher() {
  static std::function<Json(bool)> watcher;
  return watcher;
}

}  // namespace warpsmith::detail
