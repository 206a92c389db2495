#include "judge/shard.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <map>
#include <set>
#include <tuple>

#include "core/text.hpp"
#include "warpsmith/error.hpp"

namespace warpsmith::detail {
namespace {

std::optional<int> whole_number(std::string_view text) {
  text = trimmed(text);
  int value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

template <class... Reason>
[[noreturn]] void refuse(const Part& one, const Part& other, const Reason&... reason) {
  fail(one.file, " and ", other.file, " do not belong together: ", reason...);
}

void check_alike(const Part& first, const Part& next) {
  const auto check = [&](const char* what, const std::string& one, const std::string& other) {
    if (one != other) refuse(first, next, "their ", what, " are '", one, "' and '", other, "'");
  };
  check("GPUs", about(first.run, "gpu"), about(next.run, "gpu"));
  check("versions", about(first.run, "version"), about(next.run, "version"));
  check("commits", about(first.run, "commit"), about(next.run, "commit"));
  check("dtypes", first.run.dtype, next.run.dtype);
  check("timers", first.run.timer, next.run.timer);
  check("rules", first.run.rule, next.run.rule);

  const std::optional<Shard>& one = first.run.shard;
  const std::optional<Shard>& other = next.run.shard;
  if (!one && !other) return;
  if (!one || !other) refuse(first, next, "only one is a part of a split run");
  if (one->count != other->count)
    refuse(first, next, "they are parts of ", one->count, " and of ", other->count);
  if (one->ops != other->ops) refuse(first, next, "they split different lists of ops");
  for (const auto& [name, value] : one->request) {
    const auto found = other->request.find(name);
    if (found == other->request.end() || found->second != value)
      refuse(first, next, "they were run with different ", name);
  }
}

/// In order of first appearance.
std::vector<std::string> distinct(std::vector<std::string> texts) {
  std::set<std::string> seen;
  std::erase_if(texts, [&](const std::string& text) { return !seen.insert(text).second; });
  return texts;
}

/// Each part measured its own. A row keeps its floor, so these serve only as a summary.
std::map<std::string, Ceilings> best_ceilings(const std::vector<Part>& parts) {
  std::map<std::string, Ceilings> best;
  for (const Part& part : parts) {
    for (const auto& [place, measured] : part.run.ceilings) {
      Ceilings& kept = best.try_emplace(place, measured).first->second;
      kept.empty_us = std::min(kept.empty_us, measured.empty_us);
      kept.bytes_per_us = std::max(kept.bytes_per_us, measured.bytes_per_us);
      kept.flops_per_us = std::max(kept.flops_per_us, measured.flops_per_us);
    }
  }
  return best;
}

/// All but the ops. Facts that may differ, such as drivers and seeds, become lists.
RunResult common_ground(const std::vector<Part>& parts) {
  RunResult run{.dtype = parts[0].run.dtype,
                .timer = parts[0].run.timer,
                .ceilings = best_ceilings(parts),
                .rule = parts[0].run.rule};
  std::map<std::string, std::vector<std::string>> facts;
  std::vector<std::string> seeds;
  for (const Part& part : parts) {
    for (const auto& [key, value] : part.run.about) facts[key].push_back(value);
    for (const std::string& note : part.run.notes) run.notes.push_back(note);
    seeds.push_back(part.run.seed);
  }
  for (const auto& [key, values] : facts)
    run.about[key] = fmt::to_string(fmt::join(distinct(values), ", "));
  run.seed = fmt::to_string(fmt::join(distinct(seeds), ", "));
  return run;
}

void join_whole_runs(const std::vector<Part>& parts, RunResult& run) {
  std::map<std::tuple<std::string, std::string, std::string>, const Part*> owners;
  for (const Part& part : parts) {
    for (const OpResult& op : part.run.ops) {
      const Part* owner = owners.try_emplace({op.op, op.backend, op.solution}, &part).first->second;
      if (owner != &part) {
        refuse(*owner, part, "both judge ", op.op, " (", solution_name(op),
               "); `warpsmith compare` sets two such runs side by side");
      }
      run.ops.push_back(op);
    }
  }
}

void join_shards(const std::vector<Part>& parts, const Shard& whole, Merged& merged) {
  std::vector<std::vector<std::string>> dealt(whole.count + 1);
  for (std::size_t i = 0; i < whole.ops.size(); ++i)
    dealt[part_of(i, whole.count)].push_back(whole.ops[i].first);

  std::vector<const Part*> given(whole.count + 1);
  for (const Part& part : parts) {
    const int index = part.run.shard ? part.run.shard->index : 0;
    if (given[index] != nullptr)
      refuse(*given[index], part, "both are part ", index, " of ", whole.count);
    if (!std::ranges::equal(part.run.ops, dealt[index], {}, &OpResult::op))
      fail(part.file, " does not hold the ops of part ", index, " of ", whole.count);
    given[index] = &part;
  }

  const auto missing = [&](int index) {
    return fmt::format("part {} of {} is missing", index, whole.count);
  };
  for (std::size_t i = 0; i < whole.ops.size(); ++i) {
    const int index = part_of(i, whole.count);
    merged.run.ops.push_back(given[index] != nullptr
                                 ? given[index]->run.ops[i / whole.count]
                                 : OpResult{.op = whole.ops[i].first,
                                            .family = whole.ops[i].second,
                                            .outcome = {Verdict::skipped, missing(index)}});
  }
  for (int index = 1; index <= whole.count; ++index) {
    if (given[index] != nullptr) continue;
    merged.gaps.push_back(fmt::format(
        "{}, with {}", missing(index),
        dealt[index].empty() ? "no ops" : fmt::to_string(fmt::join(dealt[index], ", "))));
  }
}

}  // namespace

Shard parse_shard(std::string_view text, std::string_view source) {
  const std::vector<std::string_view> halves = split(text, "/");
  const std::optional<int> index = whole_number(halves.front());
  const std::optional<int> count = whole_number(halves.back());
  if (halves.size() != 2 || !index || !count)
    fail(source, " is '", text, "', but must be I/N, such as 2/8");
  if (*count < 1 || *count > kMostShards)
    fail(source, " is ", text, ", but N must be from 1 to ", kMostShards);
  if (*index < 1 || *index > *count) {
    fail(source, " is ", text, ", but I must be from 1 to ", *count,
         *index == 0 ? fmt::format(", as with Slurm's --array=1-{}", *count) : "");
  }
  return {*index, *count};
}

Merged merge(const std::vector<Part>& parts) {
  if (parts.empty()) fail("there are no results to merge");
  for (const Part& part : parts) check_alike(parts[0], part);
  Merged merged{common_ground(parts)};
  if (const std::optional<Shard>& shard = parts[0].run.shard) {
    join_shards(parts, *shard, merged);
  } else {
    join_whole_runs(parts, merged.run);
  }
  for (const Part& part : parts) {
    if (!part.run.complete) merged.gaps.push_back(part.file + " is of a run that did not finish");
  }
  merged.run.complete = merged.gaps.empty();
  for (const std::string& gap : merged.gaps) merged.run.notes.push_back(gap);
  merged.run.notes = distinct(merged.run.notes);
  return merged;
}

}  // namespace warpsmith::detail
