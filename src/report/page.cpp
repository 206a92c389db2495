#include "report/page.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/sections.hpp"

namespace warpsmith::detail {
namespace {

std::string title_of(const RunResult& run) {
  const std::string gpu = about(run, "gpu");
  const bool on_cpu = gpu.empty() || (run.ceilings.contains("cpu") && run.ceilings.size() == 1);
  return escaped(fmt::format("{}, {}", on_cpu ? "CPU" : gpu, run.dtype));
}

std::string facts(const RunResult& run) {
  std::map<std::string, std::string> all = run.about;
  all.erase("gpu");
  all.insert({{"timer", run.timer}, {"seed", run.seed}, {"rule", run.rule}});
  std::string list;
  for (const auto& [name, value] : all) {
    if (!value.empty())
      list += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", escaped(name), escaped(value));
  }
  return list;
}

std::string tile(const std::string& value, const std::string& label, const char* style = "") {
  return fmt::format(R"(<div class="tile{}"><b>{}</b>{}</div>)", style, value, label);
}

std::string tiles(const RunResult& run) {
  const auto counts = count_verdicts(run);
  std::string label = "ops pass";
  bool failed = false;
  for (std::size_t i = 1; i < counts.size(); ++i) {
    if (counts[i] == 0) continue;
    label += fmt::format(", {} {}", counts[i], kVerdictNames[i]);
    failed = failed || is_failure(static_cast<Verdict>(i));
  }
  std::string html =
      tile(fmt::format("{} of {}", counts[0], run.ops.size()), label, failed ? " bad" : "");

  const std::vector<const OpResult*> ops = timed_ops(run);
  if (ops.empty()) return html;
  const auto mean_of = [](auto count) {
    return count == 1 ? "1 op" : fmt::format("geometric mean of {} ops", count);
  };
  const FamilyFigures overall = figures_of(ops);
  html += tile(percent(overall.share),
               fmt::format("of the floor <small>{}</small>", mean_of(ops.size())));
  for (const std::string& peer : peer_names(run)) {
    if (!overall.ratios.contains(peer)) continue;
    const auto count = std::ranges::count_if(
        ops, [&](const OpResult* op) { return figures_of({op}).ratios.contains(peer); });
    html += tile(times(overall.ratios.at(peer)),
                 fmt::format("vs {} <small>{}</small>", peer_title(peer), mean_of(count)));
  }
  return html;
}

std::string notes(const RunResult& run) {
  std::string list;
  for (const std::string& note : run.notes) list += fmt::format("<li>{}</li>", escaped(note));
  if (!run.complete)
    return fmt::format(
        R"(<aside class="gap"><b>These results are incomplete.</b><ul>{}</ul></aside>)", list);
  return list.empty() ? "" : fmt::format("<aside><b>Notes</b><ul>{}</ul></aside>", list);
}

std::string failures(const RunResult& run) {
  std::string list;
  for (const OpResult& op : run.ops) {
    if (!is_failure(op.outcome.verdict)) continue;
    list += fmt::format(
        R"(<h3>{}: <span class="bad">{}</span> <small>{}{}{}</small></h3><pre>{}</pre>)",
        escaped(op.op), name_of(op.outcome.verdict), escaped(solution_name(op)),
        op.failed_case.empty() ? "" : " at ", escaped(op.failed_case), escaped(op.outcome.detail));
  }
  if (list.empty()) return {};
  return fmt::format(R"(<section id="failures"><header><h2>Failures</h2></header>{}</section>)",
                     list);
}

std::string disagreements(const RunResult& run) {
  std::string list;
  for (const OpResult& op : run.ops) {
    if (!op.official || op.official->verdict == op.outcome.verdict) continue;
    list += fmt::format("<h3>{}: {}, but officially {} <small>{}</small></h3><pre>{}</pre>",
                        escaped(op.op), name_of(op.outcome.verdict), name_of(op.official->verdict),
                        escaped(solution_name(op)), escaped(op.official->detail));
  }
  if (list.empty()) return {};
  return fmt::format("<section><header><h2>Where the suite differs</h2></header>{}</section>",
                     list);
}

std::string legend(const Marks& marks) {
  if (marks.families().size() < 2) return {};
  std::string buttons;
  for (const std::string& family : marks.families()) {
    buttons += fmt::format(R"(<button {} aria-pressed="false">{}{}</button>)",
                           marks.attributes(family), marks.icon(family), escaped(family));
  }
  return fmt::format(R"(<nav aria-label="Show only some families">{}</nav>)", buttons);
}

}  // namespace

std::string html_page(const RunResult& run) {
  const Marks marks(run);
  return fmt::format(R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>warpsmith: {0}</title>
<style>
{1}</style></head>
<body><main>
<header><small>warpsmith report</small><h1>{0}</h1><dl>{2}</dl></header>
<div class="tiles">{3}</div>
{4}
{5}
{6}
{7}{8}{9}</main>
<script>
{10}</script></body></html>
)",
                     title_of(run), kPageStyle, facts(run), tiles(run), notes(run),
                     failures(run) + disagreements(run), legend(marks), family_bars(run, marks),
                     rooflines(run, marks), case_table(run, marks), kPageScript);
}

}  // namespace warpsmith::detail
