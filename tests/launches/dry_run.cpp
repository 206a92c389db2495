#include "launches/dry_run.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <deque>
#include <vector>

#include "backends/c_call.hpp"
#include "backends/native.hpp"
#include "problems/catalog.hpp"
#include "warpsmith/solutions/common.h"

namespace warpsmith::stand_in {
namespace {

using namespace detail;

void* function_of(const ProblemData& problem, DType dtype) {
  return dlsym(RTLD_DEFAULT, library_symbol(problem, dtype).c_str());
}

}  // namespace

bool has_form(const ProblemData& problem, DType dtype) {
  return function_of(problem, dtype) != nullptr;
}

DryRun dry_run(const ProblemData& problem, const Case& test_case, DType dtype) {
  Device& device = current_device();
  device.log() = {};
  DryRun run;
  std::vector<void*> allocations;
  std::deque<std::vector<int>> narrow_shapes;
  const auto pointer_to = [&](const Parameter& parameter) -> const void* {
    if (!parameter.is_array()) {
      const std::vector<Index>& shape = test_case.sizes.shape(parameter.name);
      if (parameter.wide) return shape.data();
      return narrow_shapes.emplace_back(shape.begin(), shape.end()).data();
    }
    const std::size_t element = size_of(dtype_of(parameter, dtype));
    std::size_t bytes = element;
    for (const Index extent : parameter.extents(test_case.sizes)) bytes *= extent;
    run.has_output |= parameter.kind == Parameter::Kind::output && bytes > 0;
    const std::size_t offset = element * std::ranges::count(test_case.misaligned, parameter.name);
    return static_cast<char*>(allocations.emplace_back(device.allocate(offset + bytes))) + offset;
  };
  CCall(problem, test_case.sizes, pointer_to)(function_of(problem, dtype));
  for (void* allocation : allocations) device.release(allocation);
  run.log = device.log();
  if (const char* error = warpsmith_last_error()) run.error = error;
  return run;
}

}  // namespace warpsmith::stand_in
