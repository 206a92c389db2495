// What the checker and the workers share: a socket on which requests and replies are lines of JSON.
//
// A reply is an Outcome with any figures, or has "error" for a fault that is not the solution's. It
// repeats the request's "id". The lines "enter" and "leave" bracket a solution's code, to which the
// time limit applies. Between them, "pause" and "resume" bracket a compiler's work, to which it
// does not.
#pragma once

#include <functional>
#include <string>

#include "judge/case_arrays.hpp"
#include "judge/result_json.hpp"

namespace warpsmith::detail {

/// Serves the socket on standard input until it closes. `answer` gives an Outcome or figures.
void serve_requests(const std::function<Json(const Json& request)>& answer);

/// Sends a line ahead of the reply, from any thread.
void tell_judge(std::string_view line);

/// Where an array lies, for Python in the same process.
Json array_json(const Array& array);

/// A case and its settings, as the fields of a request.
Json case_json(const ProblemData& problem, std::size_t index, const Case& test_case,
               const TrialSettings& settings);
TrialSettings read_settings(const Json& request);
/// The problem itself, with its reference. It lasts as long as the process.
const ProblemData& find_problem(const Json& request);
/// Its names and parameters alone, with the extents of that case.
ProblemData read_signature(const Json& request);
/// With the generators and tolerance of `problem`, if that has its cases.
Case read_case(const Json& request, const ProblemData& problem);

}  // namespace warpsmith::detail
