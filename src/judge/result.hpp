// What a run finds out. docs/results.md describes the same as a file.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "judge/statistics.hpp"

namespace warpsmith::detail {

enum class Verdict { pass, wrong, stub, build_error, crash, timeout, skipped };

inline constexpr std::array<std::string_view, 7> kVerdictNames = {
    "pass", "wrong", "stub", "build error", "crash", "timeout", "skipped"};

inline std::string_view name_of(Verdict verdict) {
  return kVerdictNames.at(static_cast<int>(verdict));
}

inline bool is_failure(Verdict verdict) {
  return verdict != Verdict::pass && verdict != Verdict::stub && verdict != Verdict::skipped;
}

/// The wrong elements of one output.
struct Mismatch {
  std::string output;
  std::int64_t index = 0;  ///< Of the first.
  double got = 0;
  double wanted = 0;
  std::int64_t count = 0;
  double worst_error = 0;
};

struct Outcome {
  Verdict verdict = Verdict::pass;
  std::string detail;
  std::optional<Mismatch> mismatch;
};

/// What was measured of results that passed.
struct Accuracy {
  double error = 0;  ///< Relative to FP64, in the 2-norm.
  std::string precision = "exact";
};

struct PeerRow {
  std::string name;
  Timing timing;
};

/// One of a solution's kernels, over one run. What was not reported is -1.
struct KernelUse {
  std::string name;
  int launches = 0;
  double time_us = 0;
  double registers = -1;     ///< Of a thread.
  double stack_bytes = -1;   ///< Of a thread, spills included.
  double shared_bytes = -1;  ///< Of a block.
  double occupancy = -1;     ///< The share of the GPU's warps that its launch can fill.
};

/// A timed case.
struct Row {
  std::string label;
  Timing timing;
  double bytes = 0;
  double flops = 0;  ///< 0 where the problem counts none.
  double floor_us = 0;
  std::vector<PeerRow> peers;
  std::vector<std::string> flags;
  std::string preview;               ///< The first outputs, after a warm loop.
  std::optional<Accuracy> accuracy;  ///< The worst of its runs. Earlier releases measured none.
  std::vector<KernelUse> kernels;    ///< If they were asked for.
  std::vector<std::string> profile;  ///< Sentences on what limits it, if it was profiled.
};

struct OpResult {
  std::string op;
  std::string family;
  std::string backend;
  std::string solution;  ///< A user's file, or empty.
  Outcome outcome;
  std::string failed_case;
  int cases_passed = 0;
  std::vector<Row> rows;
  std::optional<Accuracy> accuracy;  ///< The worst of its public cases.
  std::vector<std::string> flags;
  std::optional<Outcome> official;  ///< By the rule of the suite that the problem is from.
};

/// Places a part in a run that --shard split.
struct Shard {
  int index = 1;  ///< From 1.
  int count = 1;
  /// The name and family of every op of the whole run, in order.
  std::vector<std::pair<std::string, std::string>> ops;
  /// What all parts must have been asked alike, by a name that a message can use.
  std::map<std::string, std::string> request;
};

struct RunResult {
  /// gpu, driver, cuda, commit and so on.
  std::map<std::string, std::string> about;
  std::string dtype;
  std::string timer;  ///< "cold", "warm" or "none".
  std::string seed;
  bool complete = false;
  std::map<std::string, Ceilings> ceilings;  ///< For "gpu" and "cpu".
  std::vector<std::string> notes;
  std::vector<OpResult> ops;
  std::optional<Shard> shard;
  /// "official", or the lower precision that was allowed. Empty for the judge's usual rule.
  std::string rule;
};

/// Empty if the run does not say.
std::string about(const RunResult& run, const std::string& key);

/// A user's file, or else the back end.
std::string solution_name(const OpResult& op);

struct FamilyFigures {
  std::string family;
  std::string backend;
  int ops = 0;
  double share = 0;
  std::map<std::string, double> ratios;  ///< By peer, over the cases that it ran.
};

/// The ops that passed and have times.
std::vector<const OpResult*> timed_ops(const RunResult& run);

/// The geometric mean over `ops` of each op's over its cases. The names are the first op's.
FamilyFigures figures_of(const std::vector<const OpResult*>& ops);

/// Of the timed ops, for each family and back end.
std::vector<FamilyFigures> family_figures(const RunResult& run);

std::array<int, kVerdictNames.size()> count_verdicts(const RunResult& run);

/// Each adds a column and a chart, so a damaged file must not bring thousands.
inline constexpr std::size_t kMostPeers = 32;

/// In order of first appearance. Throws if there are too many.
std::vector<std::string> peer_names(const RunResult& run);

/// Null if the peer did not run the case.
const Timing* peer_timing(const Row& row, std::string_view peer);

}  // namespace warpsmith::detail
