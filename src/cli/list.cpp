#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "backends/backend.hpp"
#include "cli/selection.hpp"
#include "judge/table.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

/// Those that implement the op, usable here or not.
std::vector<std::string> backends_of(const Entry& entry) {
  if (!entry.library.empty()) return {"cpu"};
  std::vector<std::string> names;
  for (const Backend* backend : backends()) {
    if (backend->implements(*entry.problem)) names.push_back(backend->name());
  }
  std::ranges::sort(names);
  return names;
}

std::string signature(const ProblemData& problem, DType dtype) {
  return fmt::format("solution({})", c_parameters(problem, dtype));
}

std::vector<std::string> public_cases(const ProblemData& problem) {
  std::vector<std::string> labels;
  for (const Case& next : problem.cases) {
    if (next.kind == Case::Kind::timed) labels.push_back(label_of(next));
  }
  return labels;
}

std::string as_json(const std::vector<Entry>& entries, DType dtype) {
  Json list = Json::array();
  for (const Entry& entry : entries) {
    const ProblemData& problem = *entry.problem;
    list.push_back({{"name", problem.name},
                    {"family", problem.family},
                    {"backends", backends_of(entry)},
                    {"signature", signature(problem, dtype)},
                    {"description", problem.description},
                    {"cases", public_cases(problem)}});
  }
  return dump(list, 1) + '\n';
}

std::string as_markdown(const std::vector<Entry>& entries, DType dtype) {
  std::string text =
      "# Ops\n\n"
      "Each op's signature, contract and public cases, as `warpsmith list --markdown` writes them. "
      "Signatures, sizes\n"
      "and tolerances follow the public Tensara problem set, but for max-normalize, "
      "mean-subtract,\n"
      "conv1d-maxpool1d, masked-attention, nvfp4-gemv and int8-weight-gemm.\n";
  std::string family;
  for (const Entry& entry : entries) {
    const ProblemData& problem = *entry.problem;
    if (std::exchange(family, problem.family) != problem.family)
      text += fmt::format("\n## {}\n", family);
    std::string contract;
    for (const char c : fmt::to_string(fmt::join(contract_of(problem, dtype), " ")))
      contract += c == '*' ? "\\*" : std::string(1, c);
    text +=
        fmt::format("\n### {}\n\n`{}`\n\n{}\n\nCases: `{}`.\n", problem.name,
                    signature(problem, dtype), contract, fmt::join(public_cases(problem), "`, `"));
  }
  return text;
}

std::string as_table(const std::vector<Entry>& entries, DType dtype) {
  Table table({{"op"}, {"family"}, {"back ends"}, {"signature"}});
  for (const Entry& entry : entries) {
    const ProblemData& problem = *entry.problem;
    table.add({problem.name, problem.family, fmt::to_string(fmt::join(backends_of(entry), " ")),
               signature(problem, dtype)});
  }
  std::string remarks;
  for (const Backend* backend : backends()) {
    if (!backend->remark().empty())
      remarks += fmt::format("{}: {}\n", backend->name(), backend->remark());
  }
  return table.text() + (remarks.empty() ? "" : "\n" + remarks);
}

}  // namespace

int list_command(const ListOptions& options) {
  const Selection selection(options.select);
  const auto format = options.json ? as_json : options.markdown ? as_markdown : as_table;
  std::vector<Entry> entries = selection.choose(options.select.patterns);
  std::erase_if(entries, [&](const Entry& entry) {
    return !options.backend.empty() && std::ranges::count(backends_of(entry), options.backend) == 0;
  });
  fmt::print("{}", format(entries, options.select.dtype));
  return kFine;
}

}  // namespace warpsmith::detail
