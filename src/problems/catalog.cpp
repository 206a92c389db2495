#include "problems/catalog.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <climits>

#include "core/text.hpp"

namespace warpsmith::detail {

// The build lists the families in families.inc. Each has a file of its name beside this one.
#define WARPSMITH_FAMILY(name) std::vector<Problem> name##_problems();
#include "families.inc"
#undef WARPSMITH_FAMILY

namespace {

using Kind = Parameter::Kind;

void add_family(std::vector<ProblemData>& all, std::vector<Problem> family) {
  for (Problem& problem : family) all.push_back(problem.measure_precision().data());
}

void check_complete(const ProblemData& problem) {
  const std::string& name = problem.name;
  if (std::ranges::count(problem.parameters, Kind::output, &Parameter::kind) == 0)
    fail(name, ": the problem has no output");
  if (!problem.reference.run) fail(name, ": the problem has no reference");
  if (std::ranges::count(problem.cases, Case::Kind::timed, &Case::kind) == 0)
    fail(name, ": the problem has no timed case");
  for (const Case& test_case : problem.cases) check_sizes(problem, test_case.sizes);
}

}  // namespace

const std::vector<ProblemData>& built_in_problems() {
  static const std::vector<ProblemData> problems = [] {
    std::vector<ProblemData> all;
#define WARPSMITH_FAMILY(name) add_family(all, name##_problems());
#include "families.inc"
#undef WARPSMITH_FAMILY
    return all;
  }();
  return problems;
}

ProblemData load_problem(const fs::path& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail("cannot load the problem: ", dlerror());
  const auto define =
      reinterpret_cast<void (*)(ProblemData*)>(dlsym(handle, "warpsmith_define_problem"));
  if (define == nullptr) fail("cannot load the problem: ", dlerror());
  ProblemData problem;
  define(&problem);
  check_complete(problem);
  return problem;
}

std::string c_name(const ProblemData& problem) { return replaced(problem.name, '-', '_'); }

DType dtype_of(const Parameter& array, DType run_dtype) { return array.dtype.value_or(run_dtype); }

const Generator& generator_of(const Parameter& input, const Case& test_case) {
  const auto twisted = test_case.twist.inputs.find(input.name);
  return twisted == test_case.twist.inputs.end() ? input.generator : twisted->second;
}

bool alternates(const ProblemData& problem, const Case& test_case) {
  return std::ranges::any_of(problem.parameters, [&](const Parameter& parameter) {
    return generator_of(parameter, test_case).alternates();
  });
}

std::string c_type(const Parameter& parameter, DType run_dtype) {
  constexpr const char* kElements[] = {"float",   "__half", "__nv_bfloat16", "double",   "int8_t",
                                       "uint8_t", "int",    "uint32_t",      "uint64_t", "int64_t"};
  const char* element = kElements[static_cast<int>(dtype_of(parameter, run_dtype))];
  const char* extent = parameter.wide ? "size_t" : "int";
  switch (parameter.kind) {
    case Kind::input:
      return fmt::format("const {}*", element);
    case Kind::output:
      return fmt::format("{}*", element);
    case Kind::size:
      return "size_t";
    case Kind::axis:
      return "int";
    case Kind::scalar:
      return "float";
    case Kind::shape:
      return fmt::format("const {}*", extent);
    case Kind::integer:
    case Kind::rank:
      return extent;
  }
  return {};
}

std::string c_parameters(const ProblemData& problem, DType run_dtype) {
  std::vector<std::string> parts;
  parts.reserve(problem.parameters.size());
  for (const Parameter& parameter : problem.parameters)
    parts.push_back(c_type(parameter, run_dtype) + " " + parameter.name);
  return fmt::to_string(fmt::join(parts, ", "));
}

double bytes_of(const Parameter& array, const Sizes& sizes, DType run_dtype) {
  double bytes = size_of(dtype_of(array, run_dtype));
  for (const Index extent : array.extents(sizes)) bytes *= static_cast<double>(extent);
  return bytes;
}

double least_bytes(const ProblemData& problem, const Sizes& sizes, DType run_dtype) {
  double total = 0;
  for (const Parameter& parameter : problem.parameters) {
    if (parameter.is_array()) total += bytes_of(parameter, sizes, run_dtype);
  }
  return total;
}

void check_sizes(const ProblemData& problem, const Sizes& sizes) {
  const std::string& op = problem.name;
  for (const Parameter& parameter : problem.parameters) {
    const std::string& name = parameter.name;
    if (parameter.kind == Kind::axis) {
      const Index rank = std::ssize(sizes.shape(parameter.shape));
      if (sizes[name] < 0 || sizes[name] >= rank)
        fail(op, ": ", name, " is ", sizes[name], ", but ", parameter.shape, " has rank ", rank);
    } else if (parameter.kind == Kind::integer && parameter.wide) {
      if (sizes[name] < 0) fail(op, ": ", name, " is ", sizes[name], ", but must be 0 or more");
    } else if (parameter.kind == Kind::integer &&
               (sizes[name] < INT_MIN || sizes[name] > INT_MAX)) {
      fail(op, ": ", name, " is ", sizes[name], ", which overflows its int");
    } else if (parameter.kind == Kind::shape && !parameter.wide) {
      for (const Index extent : sizes.shape(name)) {
        if (extent > INT_MAX)
          fail(op, ": an extent of ", name, " is ", extent, ", which overflows its int");
      }
    }
  }
  for (const Requirement& requirement : problem.requirements) {
    if (!requirement.holds(sizes))
      fail(op, ": ", requirement.text, ", but the case is ", sizes.text());
  }
  for (const Parameter& parameter : problem.parameters) {
    for (const Index extent : parameter.extents(sizes)) {
      if (extent < 0)
        fail(op, ": ", parameter.name, " has an extent of ", extent, " at ", sizes.text());
    }
  }
}

std::string label_of(const Case& test_case) {
  const std::string sizes = test_case.sizes.text();
  return test_case.note.empty() ? sizes : fmt::format("{} ({})", sizes, test_case.note);
}

}  // namespace warpsmith::detail
