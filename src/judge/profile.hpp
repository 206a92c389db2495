// --profile: runs a worker under Nsight Compute, and puts its counters into a few sentences.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/process.hpp"

namespace warpsmith::detail {

/// Only what the worker launches inside Device::profile is counted. The GPU's clocks are left
/// alone.
Command under_profiler(Command worker, const std::string& profiler, const fs::path& log);

/// What limits the kernel that takes the most time in such a log. Throws if it has no kernel.
std::vector<std::string> diagnosis(std::string_view log);

}  // namespace warpsmith::detail
