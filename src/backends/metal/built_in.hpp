// The ops that have a shader. Each is in the file of its family, in shaders/.
#pragma once

#include "backends/metal/plan.hpp"
#include "judge/arguments.hpp"

namespace warpsmith::detail::metal {

bool has_shader(const ProblemData& problem);

/// For a problem that has a shader.
Plan plan_built_in(const Arguments& given);

}  // namespace warpsmith::detail::metal
