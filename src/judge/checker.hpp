// The process that makes the verdict. It holds the problem and never loads a solution. Its
// requests:
//
//   ceilings   describes the hardware
//   contended  says whether another process is using the GPU
//   ask        passes a question on to the problems in Python
//   load       lays out a case's arrays in memory that workers can open
//   prepare    draws a run's inputs and poisons its outputs
//   verify     judges what a worker left there
//   unload     frees the arrays, which no worker may still have open
#pragma once

#include <cstddef>

namespace warpsmith::detail {

/// Cases up to this size share one piece of memory, which stays until the checker ends.
inline constexpr std::size_t kLastingBytes = 64 << 20;

void serve_checker();

}  // namespace warpsmith::detail
