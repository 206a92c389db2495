#include "judge/report.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/text.hpp"
#include "judge/table.hpp"

namespace warpsmith::detail {
namespace {

constexpr auto kRight = Table::Align::right;

std::string heading(const RunResult& run) {
  std::string text =
      fmt::format("warpsmith {}, {}, seed {}", about(run, "version"), run.dtype, run.seed);
  if (!about(run, "gpu").empty()) text += ", " + about(run, "gpu");
  if (!about(run, "gpu").empty() && !about(run, "driver").empty())
    text += fmt::format(" (driver {}, CUDA {})", about(run, "driver"), about(run, "cuda"));
  if (!about(run, "pytorch").empty()) text += ", PyTorch " + about(run, "pytorch");
  if (!about(run, "triton").empty()) text += ", Triton " + about(run, "triton");
  if (!run.rule.empty()) text += ", rule " + run.rule;
  if (run.shard) text += fmt::format(", part {} of {}", run.shard->index, run.shard->count);
  text += '\n';
  for (const auto& [place, ceilings] : run.ceilings) {
    text +=
        fmt::format("Floor on the {}: the larger of {:.2f} us and {:g} us + bytes at {:.0f} GB/s",
                    place == "cpu" ? "CPU" : "GPU", ceilings.empty_us, ceilings.launch_us,
                    ceilings.bytes_per_us / 1e3);
    if (ceilings.flops_per_us > 0)
      text += fmt::format(" or FP16 products at {:.0f} TFLOP/s", ceilings.flops_per_us / 1e6);
    if (ceilings.cache_bytes > 0)
      text += fmt::format("; {:.0f} MiB may stay in L2", ceilings.cache_bytes / (1 << 20));
    text += '\n';
  }
  return text;
}

std::string accuracy_text(const std::optional<Accuracy>& accuracy) {
  if (!accuracy) return {};
  return accuracy->error > 0 ? fmt::format("{} {:.0e}", accuracy->precision, accuracy->error)
                             : accuracy->precision;
}

std::string official_text(const OpResult& op) {
  return op.official ? std::string(name_of(op.official->verdict)) : "";
}

std::string verdict_table(const RunResult& run, bool show_stubs) {
  Table table({{"op"},
               {"family"},
               {"solution"},
               {"verdict"},
               {"official"},
               {"cases passed", kRight},
               {"precision"},
               {"flags"}});
  for (const OpResult& op : run.ops) {
    if (op.outcome.verdict == Verdict::stub && !show_stubs) continue;
    table.add({op.op, op.family, solution_name(op), std::string(name_of(op.outcome.verdict)),
               official_text(op), std::to_string(op.cases_passed), accuracy_text(op.accuracy),
               fmt::to_string(fmt::join(op.flags, ", "))});
  }
  return table.text();
}

std::vector<std::string> timing_cells(const OpResult& op, const Row& row,
                                      const std::vector<std::string>& peers) {
  const double time_us = row.timing.median_us;
  std::vector<std::string> cells = {
      op.op,
      row.label,
      solution_name(op),
      std::string(name_of(op.outcome.verdict)),
      official_text(op),
      fmt::format("{:.2f}", time_us),
      row.preview.empty() ? fmt::format("{:.1f}%", 100 * row.timing.spread_us / time_us) : "",
      fmt::format("{:.1f}", row.bytes / time_us / 1e3),
      row.flops > 0 ? fmt::format("{:.3f}", row.flops / time_us / 1e6) : "",
      fmt::format("{:.2f}", row.floor_us),
      fmt::format("{:.0f}%", 100 * row.floor_us / time_us),
      accuracy_text(row.accuracy)};
  for (const std::string& peer : peers) {
    const Timing* theirs = peer_timing(row, peer);
    cells.push_back(theirs != nullptr ? fmt::format("{:.2f}", theirs->median_us) : "");
    cells.push_back(theirs != nullptr ? fmt::format("{:.2f}x", theirs->median_us / time_us) : "");
  }
  cells.push_back(fmt::to_string(fmt::join(row.flags, ", ")));
  return cells;
}

std::string timing_table(const RunResult& run, bool show_stubs) {
  const std::vector<std::string> peers = peer_names(run);
  std::vector<Table::Column> columns = {{"op"},
                                        {"case"},
                                        {"solution"},
                                        {"verdict"},
                                        {"official"},
                                        {"time us", kRight},
                                        {"spread", kRight},
                                        {"GB/s", kRight},
                                        {"TFLOP/s", kRight},
                                        {"floor us", kRight},
                                        {"share", kRight},
                                        {"precision"}};
  for (const std::string& peer : peers)
    columns.insert(columns.end(), {{peer + " us", kRight}, {"ratio", kRight}});
  columns.push_back({"flags"});

  std::vector<std::pair<const OpResult*, const Row*>> timed;
  for (const OpResult& op : run.ops) {
    for (const Row& row : op.rows) timed.emplace_back(&op, &row);
  }
  std::ranges::stable_sort(timed, std::greater(),
                           [](const auto& entry) { return entry.second->timing.median_us; });
  Table table(columns);
  for (const auto& [op, row] : timed) table.add(timing_cells(*op, *row, peers));
  for (const OpResult& op : run.ops) {
    const bool shown = op.outcome.verdict == Verdict::pass && !op.rows.empty();
    if (shown || (op.outcome.verdict == Verdict::stub && !show_stubs)) continue;
    table.add({op.op, op.failed_case, solution_name(op), std::string(name_of(op.outcome.verdict)),
               official_text(op)});
  }
  return table.text();
}

std::string family_table(const RunResult& run) {
  const std::vector<std::string> peers = peer_names(run);
  std::vector<Table::Column> columns = {
      {"family"}, {"back end"}, {"ops", kRight}, {"share of floor", kRight}};
  for (const std::string& peer : peers) columns.push_back({"ratio to " + peer, kRight});
  Table table(columns);
  for (const FamilyFigures& family : family_figures(run)) {
    std::vector<std::string> cells = {family.family, family.backend, std::to_string(family.ops),
                                      fmt::format("{:.1f}%", 100 * family.share)};
    for (const std::string& peer : peers)
      cells.push_back(family.ratios.contains(peer) ? fmt::format("{:.2f}x", family.ratios.at(peer))
                                                   : "");
    table.add(cells);
  }
  return table.text();
}

std::string kernel_table(const RunResult& run) {
  Table table({{"op"},
               {"case"},
               {"launches", kRight},
               {"time us", kRight},
               {"registers", kRight},
               {"stack bytes", kRight},
               {"shared bytes", kRight},
               {"occupancy", kRight},
               {"kernel"}});
  const auto figure = [](double value, const char* unit = "") {
    return value < 0 ? "" : fmt::format("{:.0f}{}", value, unit);
  };
  for (const OpResult& op : run.ops) {
    for (const Row& row : op.rows) {
      for (const KernelUse& kernel : row.kernels) {
        table.add({op.op, row.label, std::to_string(kernel.launches),
                   fmt::format("{:.2f}", kernel.time_us), figure(kernel.registers),
                   figure(kernel.stack_bytes), figure(kernel.shared_bytes),
                   figure(100 * kernel.occupancy, "%"), without_long_templates(kernel.name)});
      }
    }
  }
  return table.text();
}

std::string profile_lines(const RunResult& run) {
  std::string text;
  for (const OpResult& op : run.ops) {
    for (const Row& row : op.rows) {
      if (row.profile.empty()) continue;
      text += fmt::format("{} {}, by Nsight Compute:\n  {}\n", op.op, row.label,
                          fmt::join(row.profile, "\n  "));
    }
  }
  return text;
}

std::string warm_lines(const RunResult& run) {
  std::string text;
  for (const OpResult& op : run.ops) {
    for (const Row& row : op.rows) {
      if (row.preview.empty()) continue;
      text +=
          fmt::format("{} {}\nAvg kernel time: {:.6f} ms (over {} iters)\nFirst outputs: {}\n",
                      op.op, row.label, row.timing.median_us / 1e3, row.timing.runs, row.preview);
    }
  }
  return text;
}

std::string details(const RunResult& run, bool show_stubs) {
  std::string text;
  std::map<std::string, int> skipped;
  for (const OpResult& op : run.ops) {
    const Verdict verdict = op.outcome.verdict;
    if (verdict == Verdict::skipped) ++skipped[op.outcome.detail];
    if (!is_failure(verdict) && !(verdict == Verdict::stub && show_stubs && !op.solution.empty()))
      continue;
    text += fmt::format("{}: {}{}{}\n", op.op, name_of(verdict),
                        op.failed_case.empty() ? "" : " at ", op.failed_case);
    for (const std::string_view line : split(trimmed(op.outcome.detail), "\n"))
      text += fmt::format("  {}\n", line);
  }
  for (const OpResult& op : run.ops) {
    if (!op.official || op.official->verdict == op.outcome.verdict) continue;
    text += fmt::format("{}: {} by the suite's own check\n", op.op, official_text(op));
    if (op.official->detail.empty()) continue;
    for (const std::string_view line : split(trimmed(op.official->detail), "\n"))
      text += fmt::format("  {}\n", line);
  }
  for (const OpResult& op : run.ops) {
    for (const std::string& flag : op.flags) {
      if (run.timer != "none" && op.rows.empty())
        text += fmt::format("Note: {}: it {}\n", op.op, flag);
    }
  }
  for (const auto& [reason, count] : skipped)
    text += fmt::format("{} skipped: {}\n", count, reason);
  for (const std::string& note : run.notes) text += fmt::format("Note: {}\n", note);
  return text;
}

std::string totals(const RunResult& run) {
  const auto counts = count_verdicts(run);
  std::vector<std::string> parts(counts.size());
  for (std::size_t i = 0; i < counts.size(); ++i)
    parts[i] = fmt::format("{} {}", counts[i], kVerdictNames[i]);
  return fmt::format("{} op{}: {}\n", run.ops.size(), run.ops.size() == 1 ? "" : "s",
                     fmt::join(parts, ", "));
}

}  // namespace

std::string report_text(const RunResult& run, bool show_stubs) {
  const std::string table =
      run.timer == "none" ? verdict_table(run, show_stubs) : timing_table(run, show_stubs);
  std::string text = heading(run);
  for (const std::string& part : {warm_lines(run), table, kernel_table(run), profile_lines(run),
                                  family_table(run), details(run, show_stubs), totals(run)}) {
    if (!part.empty()) text += '\n' + part;
  }
  return printable(text);
}

}  // namespace warpsmith::detail
