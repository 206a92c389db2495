// Workers that run Python.
#pragma once

#include <optional>
#include <string>

#include "judge/judge.hpp"

namespace warpsmith::detail {

std::optional<std::string> why_no_python();

Command python_worker();

/// Tells a user's Triton solution the arguments of its edge cases, to compile for them ahead.
void announce_edge_cases(Task& task, DType dtype);

}  // namespace warpsmith::detail
