// The most scratch that the manual allows each op.
#pragma once

#include "launches/gpus.hpp"
#include "warpsmith/problem.hpp"

namespace warpsmith::stand_in {

/// In bytes, from docs/library.md and docs/kernels.
double scratch_limit(const detail::ProblemData& problem, const Sizes& sizes, DType dtype,
                     const Gpu& gpu);

}  // namespace warpsmith::stand_in
