#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

#include "core/text.hpp"
#include "judge/report.hpp"
#include "judge/table.hpp"
#include "warpsmith/error.hpp"

namespace warpsmith::detail {
namespace {

std::string gpu_of(const RunResult& run) {
  const std::string gpu = about(run, "gpu");
  return gpu.empty() ? "no GPU" : gpu;
}

/// The op of that name. A merged run may have it on several back ends, and then the same one.
const OpResult* counterpart(const OpResult& op, const RunResult& run) {
  const auto likeness = [&](const OpResult& other) {
    return std::tuple(other.op == op.op, other.backend == op.backend,
                      other.solution == op.solution);
  };
  const auto best = std::ranges::max_element(run.ops, {}, likeness);
  return best != run.ops.end() && best->op == op.op ? &*best : nullptr;
}

}  // namespace

Comparison compare_runs(const RunResult& before, const RunResult& after) {
  if (before.dtype != after.dtype)
    fail("the runs cannot be compared: one is ", before.dtype, " and the other ", after.dtype);
  if (before.timer != after.timer)
    fail("the runs cannot be compared: one timer is ", before.timer, " and the other ",
         after.timer);
  using enum Table::Align;
  Table table(
      {{"op"}, {"case"}, {"old us", right}, {"new us", right}, {"change", right}, {"verdict"}});
  int shared_ops = 0, faster = 0, slower = 0, close = 0, broken = 0, unmatched = 0;
  std::set<std::string> warnings;

  for (const OpResult& old_op : before.ops) {
    const OpResult* new_op = counterpart(old_op, after);
    if (new_op == nullptr) {
      unmatched += static_cast<int>(old_op.rows.size());
      continue;
    }
    ++shared_ops;
    if (new_op->backend != old_op.backend && new_op->outcome.verdict != Verdict::skipped)
      warnings.insert(
          fmt::format("the back ends differ: {} and {}", old_op.backend, new_op->backend));
    if (old_op.outcome.verdict != Verdict::pass) continue;
    if (const Verdict now = new_op->outcome.verdict;
        now != Verdict::pass && now != Verdict::skipped) {
      table.add(
          {old_op.op, new_op->failed_case, "", "", "", fmt::format("pass, now {}", name_of(now))});
      ++broken;
      continue;
    }
    for (const Row& old_row : old_op.rows) {
      const auto new_row = std::ranges::find(new_op->rows, old_row.label, &Row::label);
      if (new_row == new_op->rows.end()) {
        ++unmatched;
        continue;
      }
      const double old_us = old_row.timing.median_us;
      const double new_us = new_row->timing.median_us;
      const Change change = compare_timings(old_row.timing, new_row->timing);
      ++(change == Change::faster ? faster : change == Change::slower ? slower : close);
      table.add({old_op.op, old_row.label, fmt::format("{:.2f}", old_us),
                 fmt::format("{:.2f}", new_us),
                 fmt::format("{:+.1f}%", 100 * (new_us / old_us - 1)),
                 change == Change::faster   ? "faster"
                 : change == Change::slower ? "slower"
                                            : "too close to call"});
    }
  }
  if (shared_ops == 0) fail("the runs cannot be compared: they have no op in common");
  if (unmatched > 0 && faster + slower + close + broken == 0)
    fail("the runs cannot be compared: they have no timed case in common");

  if (gpu_of(before) != gpu_of(after))
    warnings.insert(fmt::format("the GPUs differ: {} and {}", gpu_of(before), gpu_of(after)));
  if (before.rule != after.rule)
    warnings.insert(fmt::format("the rules differ: '{}' and '{}'", before.rule, after.rule));
  if (unmatched > 0)
    warnings.insert(fmt::format("{} of the old cases are not in the new run", unmatched));
  if (before.timer == "warm")
    warnings.insert("--warm measures no spread, so only the allowance for drift applies");
  std::string text = table.text();
  for (const std::string& warning : warnings) text += fmt::format("Warning: {}\n", warning);
  text += fmt::format("{} faster, {} slower, {} too close to call, {} no longer passing\n", faster,
                      slower, close, broken);
  return {printable(text), slower + broken > 0};
}

}  // namespace warpsmith::detail
