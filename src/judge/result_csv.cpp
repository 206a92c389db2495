#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>

#include "judge/result_file.hpp"

namespace warpsmith::detail {
namespace {

constexpr int kCsvVersion = 1;
constexpr const char* kAbout[] = {"gpu", "driver", "cuda", "pytorch", "version", "commit"};

/// Quoted, and with an apostrophe before anything that a spreadsheet would run as a formula.
std::string text_cell(std::string_view text) {
  std::string cell = "\"";
  if (!text.empty() && std::string_view("=+-@\t\r").find(text[0]) != std::string_view::npos)
    cell += '\'';
  for (const char c : text) cell.append(c == '"' ? 2 : 1, c);
  return cell + '"';
}

/// For names that are plain when warpsmith wrote them, but may have come from any file.
std::string name_cell(const std::string& name) {
  const auto plain = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
  return std::ranges::all_of(name, plain) ? name : text_cell(name);
}

std::vector<std::string> timing_cells(const Row& row, const std::vector<std::string>& peers) {
  const auto number = [](double value) { return fmt::format("{:.6g}", value); };
  const double time_us = row.timing.median_us;
  std::vector<std::string> cells = {number(time_us),
                                    number(row.timing.spread_us),
                                    number(row.timing.runs),
                                    number(row.bytes / time_us / 1e3),
                                    row.flops > 0 ? number(row.flops / time_us / 1e6) : "",
                                    number(row.floor_us),
                                    number(row.floor_us / time_us),
                                    text_cell(fmt::to_string(fmt::join(row.flags, "; ")))};
  for (const std::string& peer : peers) {
    const Timing* theirs = peer_timing(row, peer);
    cells.push_back(theirs != nullptr ? number(theirs->median_us) : "");
    cells.push_back(theirs != nullptr ? number(theirs->median_us / time_us) : "");
  }
  return cells;
}

}  // namespace

std::string csv_text(const RunResult& run) {
  const std::vector<std::string> peers = peer_names(run);
  std::vector<std::string> timing_columns = {"time_us",     "spread_us", "runs",  "gb_per_s",
                                             "tflop_per_s", "floor_us",  "share", "flags"};
  for (const std::string& peer : peers)
    timing_columns.insert(timing_columns.end(),
                          {name_cell(peer + "_us"), name_cell(peer + "_ratio")});
  const bool official =
      std::ranges::any_of(run.ops, [](const OpResult& op) { return op.official.has_value(); });
  std::string text = fmt::format(
      "op,family,backend,solution,dtype,verdict,detail,case,{},{},timer,seed,format_version,"
      "precision,error{}\n",
      fmt::join(timing_columns, ","), fmt::join(kAbout, ","), official ? ",official" : "");

  std::vector<std::string> facts;
  for (const char* key : kAbout) facts.push_back(text_cell(about(run, key)));
  for (const OpResult& op : run.ops) {
    const auto add = [&](const std::string& label, const std::vector<std::string>& timing,
                         const std::optional<Accuracy>& accuracy) {
      text += fmt::format("{},{},{},{},{},{},{},{},{},{},{},{},{},{},{}{}{}\n", text_cell(op.op),
                          text_cell(op.family), text_cell(op.backend), text_cell(op.solution),
                          name_cell(run.dtype), name_of(op.outcome.verdict),
                          text_cell(op.outcome.detail), text_cell(label), fmt::join(timing, ","),
                          fmt::join(facts, ","), name_cell(run.timer), name_cell(run.seed),
                          kCsvVersion, accuracy ? name_cell(accuracy->precision) : "",
                          accuracy ? fmt::format("{:.3g}", accuracy->error) : "",
                          official ? "," : "", op.official ? name_of(op.official->verdict) : "");
    };
    for (const Row& row : op.rows) add(row.label, timing_cells(row, peers), row.accuracy);
    if (op.rows.empty() || op.outcome.verdict != Verdict::pass)
      add(op.failed_case, std::vector<std::string>(timing_columns.size()), op.accuracy);
  }
  return text;
}

}  // namespace warpsmith::detail
