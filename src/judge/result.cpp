#include "judge/result.hpp"

#include <algorithm>

#include "warpsmith/error.hpp"

namespace warpsmith::detail {

std::string about(const RunResult& run, const std::string& key) {
  const auto found = run.about.find(key);
  return found == run.about.end() ? "" : found->second;
}

std::string solution_name(const OpResult& op) {
  if (!op.solution.empty()) return op.solution;
  return op.backend == "cpu" ? "cpu baseline" : op.backend;
}

std::vector<const OpResult*> timed_ops(const RunResult& run) {
  std::vector<const OpResult*> ops;
  for (const OpResult& op : run.ops) {
    if (op.outcome.verdict == Verdict::pass && !op.rows.empty()) ops.push_back(&op);
  }
  return ops;
}

FamilyFigures figures_of(const std::vector<const OpResult*>& ops) {
  if (ops.empty()) return {};
  std::vector<double> shares;
  std::map<std::string, std::vector<double>> ratios;
  for (const OpResult* op : ops) {
    std::vector<double> case_shares;
    std::map<std::string, std::vector<double>> case_ratios;
    for (const Row& row : op->rows) {
      case_shares.push_back(row.floor_us / row.timing.median_us);
      for (const PeerRow& peer : row.peers)
        case_ratios[peer.name].push_back(peer.timing.median_us / row.timing.median_us);
    }
    shares.push_back(geometric_mean(case_shares));
    for (const auto& [peer, values] : case_ratios) ratios[peer].push_back(geometric_mean(values));
  }
  FamilyFigures figures{ops[0]->family, ops[0]->backend, static_cast<int>(ops.size()),
                        geometric_mean(shares)};
  for (const auto& [peer, values] : ratios) figures.ratios[peer] = geometric_mean(values);
  return figures;
}

std::vector<FamilyFigures> family_figures(const RunResult& run) {
  std::map<std::pair<std::string, std::string>, std::vector<const OpResult*>> groups;
  for (const OpResult* op : timed_ops(run)) groups[{op->family, op->backend}].push_back(op);
  std::vector<FamilyFigures> all;
  all.reserve(groups.size());
  for (const auto& group : groups) all.push_back(figures_of(group.second));
  return all;
}

std::array<int, kVerdictNames.size()> count_verdicts(const RunResult& run) {
  std::array<int, kVerdictNames.size()> counts{};
  for (const OpResult& op : run.ops) ++counts.at(static_cast<int>(op.outcome.verdict));
  return counts;
}

std::vector<std::string> peer_names(const RunResult& run) {
  std::vector<std::string> names;
  for (const OpResult& op : run.ops) {
    for (const Row& row : op.rows) {
      for (const PeerRow& peer : row.peers) {
        if (std::ranges::find(names, peer.name) == names.end()) names.push_back(peer.name);
        if (names.size() > kMostPeers) fail("the results have more than ", kMostPeers, " peers");
      }
    }
  }
  return names;
}

const Timing* peer_timing(const Row& row, std::string_view peer) {
  const auto found = std::ranges::find(row.peers, peer, &PeerRow::name);
  return found == row.peers.end() ? nullptr : &found->timing;
}

}  // namespace warpsmith::detail
