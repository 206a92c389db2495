#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "report/sections.hpp"

namespace warpsmith::detail {
namespace {

/// The page sorts by the exact value, and puts cells without one last.
std::string number_cell(double value, const std::string& text, const char* style = "") {
  return fmt::format(R"(<td class="number{}" data-value="{}">{}</td>)", style, value, text);
}

struct Column {
  std::string title;
  bool numeric;
  /// Empty for no value. The row is null on the line of an op without times.
  std::function<std::string(const OpResult&, const Row*)> cell;
};

std::string text_cell(const std::string& text, const char* style) {
  return text.empty() ? "" : fmt::format(R"(<td class="{}">{}</td>)", style, escaped(text));
}

Column timed(std::string title, const std::function<std::string(const Row&)>& cell) {
  return {std::move(title), true,
          [cell](const OpResult&, const Row* row) { return row != nullptr ? cell(*row) : ""; }};
}

Column plain(std::string title, double (*value)(const Row&), std::string (*text)(double) = figure) {
  return timed(std::move(title), [=](const Row& row) {
    return value(row) > 0 ? number_cell(value(row), text(value(row))) : "";
  });
}

Column ratio_to(const std::string& peer) {
  return timed("vs " + peer_title(peer), [peer](const Row& row) -> std::string {
    const Timing* theirs = peer_timing(row, peer);
    if (theirs == nullptr) return {};
    const double ratio = theirs->median_us / row.timing.median_us;
    return number_cell(ratio,
                       fmt::format(R"(<span title="{} &micro;s">{}</span>)",
                                   figure(theirs->median_us), times(ratio)),
                       is_slower_than_peer(row.timing.median_us, theirs->median_us) ? " bad" : "");
  });
}

std::vector<Column> columns_of(const RunResult& run, const Marks& marks) {
  std::vector<Column> columns = {
      {"Op", false, [](const OpResult& op, const Row*) { return text_cell(op.op, "op"); }},
      {"Family", false,
       [&marks](const OpResult& op, const Row*) {
         return fmt::format("<td>{}{}</td>", marks.icon(op.family), escaped(op.family));
       }},
      {"Case", false,
       [](const OpResult& op, const Row* row) {
         std::string label;
         for (const char c : escaped(row != nullptr ? row->label : op.failed_case))
           (label += c) += c == ',' ? "<wbr>" : "";
         if (label.empty()) return label;
         return fmt::format(R"(<td class="case">{}</td>)", label);
       }},
      {"Solution", false,
       [](const OpResult& op, const Row*) { return text_cell(solution_name(op), "file"); }},
      {"Verdict", false,
       [](const OpResult& op, const Row*) {
         const Verdict verdict = op.outcome.verdict;
         return text_cell(std::string(name_of(verdict)), verdict == Verdict::pass ? "good"
                                                         : is_failure(verdict)    ? "bad"
                                                                                  : "quiet");
       }},
      plain("Time, &micro;s", [](const Row& row) { return row.timing.median_us; }),
      plain(
          "Spread", [](const Row& row) { return row.timing.spread_us / row.timing.median_us; },
          percent),
      plain("GB/s", [](const Row& row) { return row.bytes / row.timing.median_us / 1e3; }),
      plain("TFLOP/s", [](const Row& row) { return row.flops / row.timing.median_us / 1e6; }),
      plain("Floor, &micro;s", [](const Row& row) { return row.floor_us; }),
      plain("Share", [](const Row& row) { return row.floor_us / row.timing.median_us; }, percent)};
  for (const std::string& peer : peer_names(run)) columns.push_back(ratio_to(peer));
  columns.push_back({"Precision", false, [](const OpResult& op, const Row* row) {
                       const std::optional<Accuracy>& accuracy =
                           row != nullptr ? row->accuracy : op.accuracy;
                       return accuracy ? fmt::format(R"(<td title="relative error {:.2g}">{}</td>)",
                                                     accuracy->error, escaped(accuracy->precision))
                                       : "";
                     }});
  columns.push_back({"Flags", false, [](const OpResult& op, const Row* row) {
                       return text_cell(
                           fmt::to_string(fmt::join(row != nullptr ? row->flags : op.flags, ", ")),
                           "flags");
                     }});
  return columns;
}

}  // namespace

std::string case_table(const RunResult& run, const Marks& marks) {
  std::vector<std::pair<const OpResult*, const Row*>> lines;
  for (const OpResult& op : run.ops) {
    for (const Row& row : op.rows) lines.emplace_back(&op, &row);
    if (op.rows.empty() || op.outcome.verdict != Verdict::pass) lines.emplace_back(&op, nullptr);
  }
  if (lines.empty()) return {};

  std::string head;
  std::vector<std::string> cells(lines.size());
  for (const Column& column : columns_of(run, marks)) {
    std::vector<std::string> made;
    made.reserve(lines.size());
    for (const auto& [op, row] : lines) made.push_back(column.cell(*op, row));
    if (std::ranges::all_of(made, &std::string::empty)) continue;
    head += fmt::format(R"(<th scope="col"{}><button>{}</button></th>)",
                        column.numeric ? R"( class="number")" : "", column.title);
    for (std::size_t i = 0; i < lines.size(); ++i)
      cells[i] += made[i].empty() ? "<td></td>" : made[i];
  }
  std::string body;
  for (std::size_t i = 0; i < lines.size(); ++i)
    body += fmt::format("<tr {}>{}</tr>\n", marks.attributes(lines[i].first->family), cells[i]);
  return fmt::format(
      R"(<section id="cases"><header><h2>Cases</h2>
<input type="search" placeholder="Filter" aria-label="Filter the cases"></header>
<p>Click a heading to sort.{}</p>
<div class="scroll"><table><thead><tr>{}</tr></thead><tbody>
{}</tbody></table></div></section>
)",
      peer_names(run).empty()
          ? ""
          : " A ratio is the peer's time over the solution's, so above 1 the solution is faster.",
      head, body);
}

}  // namespace warpsmith::detail
