#include "backends/source_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/text.hpp"
#include "judge/bounds.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

using Kind = Parameter::Kind;

std::string array_text(const Parameter& array) {
  if (array.extents.computed()) return array.name;
  if (array.extents.names().empty()) return array.name + " (one value)";
  return fmt::format("{} ({})", array.name, fmt::join(array.extents.names(), ", "));
}

std::string arrays_text(const ProblemData& problem, Kind kind) {
  std::vector<std::string> parts;
  for (const Parameter& parameter : problem.parameters) {
    if (kind == Kind::input ? parameter.is_read() : parameter.kind == kind)
      parts.push_back(array_text(parameter));
  }
  return parts.empty() ? "nothing" : fmt::to_string(fmt::join(parts, ", "));
}

}  // namespace

SourceFile::SourceFile(const fs::path& path) : path(path), text(read_file(path, 16 << 20)) {
  if (text.find('\0') != std::string::npos)
    fail(path.string(), " holds zero bytes, as UTF-16 does; save it as UTF-8");
  if (text.starts_with("\xef\xbb\xbf")) text.erase(0, 3);
}

std::vector<std::string> contract_of(const ProblemData& problem, DType dtype) {
  std::string arrays = fmt::format("Reads {}. Writes {}.", arrays_text(problem, Kind::input),
                                   arrays_text(problem, Kind::output));
  for (const Parameter& parameter : problem.parameters) {
    if (parameter.kind != Kind::shape) continue;
    arrays += fmt::format(" {} is in {} memory.", parameter.name,
                          parameter.space == Space::host ? "host" : "device");
  }
  for (const Requirement& requirement : problem.requirements)
    arrays += fmt::format(" {}.", requirement.text);

  const auto output = std::ranges::find(problem.parameters, Kind::output, &Parameter::kind);
  const Tolerance tolerance =
      tolerance_for(problem, {.twist = {.tolerance = problem.tolerance}}, dtype_of(*output, dtype));
  const std::string accuracy =
      tolerance.rtol == 0 && tolerance.atol == 0
          ? "The result must be exact."
          : fmt::format(
                "Tolerance: rtol {:.3g}, atol {:.3g}{}.", tolerance.rtol, tolerance.atol,
                problem.atol_limit ? ", or a lower atol where the outputs are that small" : "");
  return {problem.description, arrays, accuracy};
}

std::string contract_comment(const ProblemData& problem, DType dtype, std::string_view mark,
                             std::string_view arrays_are) {
  constexpr std::size_t kWidth = 100;
  const std::string prefix = fmt::format("{} ", mark);
  std::string text = fmt::format("{0} {1}\n{0}\n", mark, problem.name);
  for (const std::string& part : contract_of(problem, dtype)) {
    if (!part.empty()) text += wrapped(part, prefix, kWidth);
  }
  const std::string rules = fmt::format(
      "{} dense and row-major, and aligned only to their element type. Write every output element, "
      "for any size, and leave the inputs unchanged.{}",
      arrays_are,
      problem.measures_precision
          ? " A result of lower precision than its type is wrong even within the tolerance."
          : "");
  return fmt::format("{}{}\n{}", text, mark, wrapped(rules, prefix, kWidth));
}

}  // namespace warpsmith::detail
