// What each compiled kernel needs of a multiprocessor, read from the code that nvcc embeds.
#pragma once

#include <cstddef>
#include <map>
#include <string>

namespace warpsmith::stand_in {

struct Needs {
  int registers = 0;
  int most_threads = 1024;
  std::size_t shared_bytes = 0;  ///< Static.
};

/// By mangled name, and then by architecture: 80 for sm_80.
using Kernels = std::map<std::string, std::map<int, Needs>>;

/// `wrapper` is what nvcc's start-up code registers.
Kernels read_kernels(const void* wrapper);

}  // namespace warpsmith::stand_in
