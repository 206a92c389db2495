// The problems that the judge knows, and what follows from their descriptions.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/files.hpp"
#include "warpsmith/problem.hpp"

namespace warpsmith::detail {

const std::vector<ProblemData>& built_in_problems();

/// The problem that a library compiled from a user's file defines. The library stays loaded.
ProblemData load_problem(const fs::path& library);

/// "leaky_relu" for leaky-relu.
std::string c_name(const ProblemData& problem);

DType dtype_of(const Parameter& array, DType run_dtype);

const Generator& generator_of(const Parameter& input, const Case& test_case);

/// Whether every other run of the case draws from other distributions.
bool alternates(const ProblemData& problem, const Case& test_case);

/// The C type of a parameter: "const float*".
std::string c_type(const Parameter& parameter, DType run_dtype);

/// The parameter list of `solution`: "const float* input, size_t n".
std::string c_parameters(const ProblemData& problem, DType run_dtype);

double bytes_of(const Parameter& array, const Sizes& sizes, DType run_dtype);

/// The bytes of all arrays, which for most ops is the least that a solution moves. A double cannot
/// overflow.
double least_bytes(const ProblemData& problem, const Sizes& sizes, DType run_dtype);

/// Throws if the values break the problem's rules.
void check_sizes(const ProblemData& problem, const Sizes& sizes);

/// "n=33,m=1025 (odd)".
std::string label_of(const Case& test_case);

}  // namespace warpsmith::detail
