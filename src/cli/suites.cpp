// Public suites and --sweep are in python/warpsmith/_suites. This tells which command lines go
// there, and has the two hidden commands that it calls back.
#include <fmt/format.h>

#include <algorithm>

#include "backends/backend.hpp"
#include "backends/installation.hpp"
#include "cli/commands.hpp"
#include "core/text.hpp"
#include "judge/report.hpp"
#include "judge/result_file.hpp"

namespace warpsmith::detail {
namespace {

bool is_suite_problem(const fs::path& path) {
  std::error_code error;
  const std::string suffix = lower_case(path.extension().string());
  if (fs::is_directory(path, error) || suffix == ".json" || suffix == ".yml") return true;
  if (suffix != ".py") return false;
  const std::string text = SourceFile(path).text;
  const auto has = [&](const char* part) { return text.find(part) != std::string::npos; };
  return (has("def get_inputs") || has("def get_init_inputs")) && !has("warpsmith.judge") &&
         !has("from warpsmith import");
}

}  // namespace

bool is_for_suites(std::span<char*> words) {
  const std::string_view command = words.empty() ? "" : words[0];
  if (command == "grade" || command == "audit") return true;
  if (command != "test" && command != "bench" && command != "compare") return false;
  for (std::size_t i = 1; i < words.size(); ++i) {
    const std::string_view word = words[i], name = word.substr(0, word.find('='));
    if (name == "--sweep") return true;
    if (name != "--problem") continue;
    if (name != word ? is_suite_problem(word.substr(name.size() + 1))
                     : i + 1 < words.size() && is_suite_problem(words[i + 1]))
      return true;
  }
  return false;
}

int machine_command() {
  const GpuSurvey survey = survey_gpus();
  Json gpus = Json::array();
  for (const Gpu& gpu : survey.gpus) {
    gpus.push_back({{"name", gpu.name},
                    {"uuid", gpu.uuid},
                    {"architecture", gpu.architecture},
                    {"memory", cuda_place({.gpu = gpu}).memory}});
  }
  fmt::print("{}\n", dump({{"version", kVersion},
                           {"commit", kCommit},
                           {"driver", survey.driver},
                           {"cuda", survey.cuda},
                           {"memory", host_place().memory},
                           {"gpus", gpus},
                           {"ncu", find_cuda_tool("ncu").value_or("").string()},
                           {"why_none", survey.why_none}}));
  return kFine;
}

int show_command(const std::string& file, const std::string& format) {
  const RunResult run = read_results(file);
  fmt::print("{}", format == "json"  ? json_text(run)
                   : format == "csv" ? csv_text(run)
                                     : report_text(run, true));
  return kFine;
}

}  // namespace warpsmith::detail
