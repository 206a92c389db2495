// For problems whose inputs and answers are made outside C++, in whichever memory holds the arrays.
#pragma once

#include <functional>
#include <string>

#include "warpsmith/problem.hpp"

namespace warpsmith::detail {

/// From a function that is ready for an array on the GPU, whatever compiled it.
Generator wherever(std::function<void(const Draw&)> fill);

/// `wanted` lies where the reference runs. It holds doubles, which may be missed by `slack` on top
/// of the tolerance, or for an output of integers int64 values, which must be met exactly.
void expect_array(Reference& ref, const std::string& output, const void* wanted, double slack);

}  // namespace warpsmith::detail
