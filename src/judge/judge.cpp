#include "judge/judge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <utility>

#include "core/text.hpp"
#include "judge/worker.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

constexpr int kRunsPerRound = 3;
/// Python imports and the sanitizer are slow, and the CPU baseline is not meant to be fast.
constexpr Seconds kPatientLimit{300};

Json sizes_json(const Sizes& sizes) {
  Json json = Json::object();
  for (const auto& entry : sizes)
    std::visit([&](const auto& value) { json[entry.first] = value; }, entry.second.held);
  return json;
}

bool is_timed(const PlannedCase& planned) { return planned.value.kind == Case::Kind::timed; }

/// The start of compute-sanitizer's log, without its margin.
std::string sanitizer_report(const fs::path& log) {
  constexpr std::size_t kMostLines = 12;
  std::ifstream file(log);
  std::string report;
  std::string line;
  for (std::size_t count = 0; count < kMostLines && std::getline(file, line); ++count) {
    if (line.ends_with("COMPUTE-SANITIZER")) continue;
    line.erase(0, line.find_first_not_of('='));
    report += "\n" + without_long_templates(line);
  }
  return report;
}

}  // namespace

void Judge::judge(const Task& task, OpResult& result) {
  if (!m_settings.sanitizer.empty()) {
    Outcome outcome = sanitize(task, "memcheck", result);
    if (outcome.verdict == Verdict::pass) outcome = sanitize(task, "racecheck", result);
    result.outcome = outcome;
  } else if (task.contestant.trusted) {
    result.outcome = run_cases(task, shared_worker(task.contestant), result);
  } else {
    WorkerClient worker(task.contestant.worker);
    result.outcome = run_cases(task, worker, result);
  }
}

Outcome Judge::sanitize(const Task& task, const std::string& tool, OpResult& result) {
  const TemporaryFolder folder;
  const fs::path log = folder.path() / "log";
  Command command = task.contestant.worker;
  command.arguments.insert(
      command.arguments.begin(),
      {m_settings.sanitizer, "--tool", tool, "--error-exitcode", "1", "--log-file", log.string(),
       "--print-limit", "3", "--show-backtrace", "no", "--kernel-name-exclude", "kns=judge_loop"});
  WorkerClient worker(command);
  result.cases_passed = 0;
  Outcome outcome = run_cases(task, worker, result);
  const bool clean = worker.finish();
  if (!clean && outcome.verdict == Verdict::pass)
    outcome = {Verdict::wrong, "the outputs are right"};
  if (!clean || outcome.verdict == Verdict::crash)
    outcome.detail += fmt::format("; {} reports:{}", tool, sanitizer_report(log));
  return outcome;
}

bool Judge::is_timing(const Task& task) const {
  return m_settings.timer != Timer::none && task.contestant.timeable;
}

Outcome Judge::run_cases(const Task& task, WorkerClient& worker, OpResult& result) {
  std::vector<PlannedCase> cases = task.cases;
  const bool timing = is_timing(task);
  // Timed cases go first, so that a solution that fails an edge case still shows its times.
  if (timing) std::ranges::stable_partition(cases, is_timed);
  for (const PlannedCase& planned : cases) {
    const std::string label = label_of(planned.value);
    m_progress(label);
    const double bytes = least_bytes(*task.problem, planned.value.sizes, m_settings.dtype);
    Runner main{&task.contestant, &worker};
    Outcome outcome = bytes > task.memory
                          ? Outcome{Verdict::skipped, "it needs " + bytes_text(bytes)}
                          : load_and_check(task, planned, main);
    if (outcome.verdict == Verdict::pass && is_timed(planned) && timing) {
      Row row = start_row(task, planned);
      outcome = time_case(task, planned, main, row);
      if (outcome.verdict == Verdict::pass) result.rows.push_back(row);
    }
    if (outcome.verdict == Verdict::pass) {
      ++result.cases_passed;
    } else if ((outcome.verdict == Verdict::skipped && is_timed(planned) &&
                std::ranges::count_if(cases, is_timed) > 1) ||
               (outcome.verdict == Verdict::stub && !task.contestant.timeable)) {
      note(fmt::format("{} {} was left out: {}", result.op, label, outcome.detail));
    } else if (outcome.verdict != Verdict::stub) {
      result.failed_case = label;
      return outcome;
    }
  }
  if (result.cases_passed == 0)
    return {Verdict::skipped, fmt::format("the {} back end has none of the cases in {}",
                                          task.contestant.name, name_of(m_settings.dtype))};
  return {};
}

Outcome Judge::load_and_check(const Task& task, const PlannedCase& planned, const Runner& runner) {
  const Contestant& contestant = *runner.contestant;
  Json solution = contestant.solution;
  solution["timed"] = is_timing(task);
  solution["limit"] = limit_of(contestant).count();
  const WorkerClient::Reply loaded = ask(runner, {{"do", "load"},
                                                  {"problem", task.problem->name},
                                                  {"problem_library", task.problem_library},
                                                  {"case", planned.index},
                                                  {"sizes", sizes_json(planned.value.sizes)},
                                                  {"dtype", m_settings.dtype},
                                                  {"solution", solution},
                                                  {"zero_outputs", m_settings.zero_outputs},
                                                  {"guards", m_settings.sanitizer.empty()},
                                                  {"host_shapes", contestant.trusted},
                                                  {"seed", mix(m_settings.seed) + planned.index}});
  Outcome outcome = loaded.outcome;
  if (loaded.figures.contains("versions")) {
    for (const auto& [name, version] : loaded.figures["versions"].items())
      m_run.about[name] = version;
  }
  // A public case gets two runs, timed or not, because its inputs may alternate.
  const int runs = is_timed(planned) && !is_timing(task) ? 2 : 1;
  for (int run = 0; run < runs && outcome.verdict == Verdict::pass; ++run) {
    outcome = ask(runner, {{"do", "check"},
                           {"repeat", contestant.repeatable && m_settings.sanitizer.empty()}})
                  .outcome;
  }
  return outcome;
}

std::vector<Judge::Runner> Judge::start_peers(const Task& task, const PlannedCase& planned) {
  const double bytes = least_bytes(*task.problem, planned.value.sizes, m_settings.dtype);
  const std::string where = fmt::format("{} {}", task.problem->name, label_of(planned.value));
  std::vector<Runner> peers;
  for (const Contestant& peer : task.peers) {
    // Each has arrays of its own, and may need as much again for temporaries.
    if (bytes * static_cast<double>(peers.size() + 3) > task.memory) {
      note(fmt::format("peer {} has no room beside {}", peer.name, where));
      continue;
    }
    const Runner runner{&peer, &shared_worker(peer)};
    const Outcome outcome = load_and_check(task, planned, runner);
    if (outcome.verdict == Verdict::pass || outcome.mismatch) peers.push_back(runner);
    if (outcome.mismatch) {
      note(fmt::format("peer {} is timed, but is outside the tolerance for {}", peer.name,
                       task.problem->name));
    } else if (outcome.verdict == Verdict::skipped || outcome.verdict == Verdict::build_error) {
      note(fmt::format("peer {} is missing: {}", peer.name, outcome.detail));
    } else if (is_failure(outcome.verdict)) {
      note(fmt::format("peer {} failed on {}: {}", peer.name, where, outcome.detail));
    }
  }
  return peers;
}

Outcome Judge::time_case(const Task& task, const PlannedCase& planned, Runner& main, Row& row) {
  std::vector<Runner> peers = start_peers(task, planned);
  const bool warm = m_settings.timer == Timer::warm;
  const auto round = [&](Runner& runner) {
    const auto start = std::chrono::steady_clock::now();
    WorkerClient::Reply reply = ask(
        runner,
        {{"do", warm ? "warm" : "time"}, {"count", kRunsPerRound}, {"verify", &runner == &main}});
    runner.spent += std::chrono::steady_clock::now() - start;
    if (reply.outcome.verdict != Verdict::pass) return reply;
    for (const double sample : reply.figures.at("samples")) runner.samples.push_back(sample);
    return reply;
  };

  int waited = 0;
  Outcome outcome;
  for (bool more = true; more;) {
    const WorkerClient::Reply reply = round(main);
    outcome = reply.outcome;
    if (outcome.verdict != Verdict::pass) break;
    waited += reply.figures.value("waited", 0);
    row.preview = reply.figures.value("preview", "");
    std::erase_if(peers, [&](Runner& peer) {
      // A slow peer drops out early, and does not use up the solution's runs.
      if (peer.spent.count() > kCaseBudgetSeconds) return false;
      const Outcome theirs = round(peer).outcome;
      if (theirs.verdict != Verdict::pass)
        note(fmt::format("peer {} failed on {}: {}", peer.contestant->name, task.problem->name,
                         theirs.detail));
      return theirs.verdict != Verdict::pass;
    });
    row.timing = summarize(main.samples);
    more = !warm && needs_more_runs(row.timing, main.spent.count());
  }

  if (warm) row.timing.runs = kWarmRuns;
  if (2 * waited > row.timing.runs) row.flags.emplace_back("waits for the GPU");
  if (!warm && task.contestant.on_gpu() && is_implausible(row.timing.median_us, row.floor_us)) {
    row.flags.emplace_back("under the floor");
  }
  for (const Runner& peer : peers) {
    Timing timing = summarize(peer.samples);
    if (warm) timing.runs = kWarmRuns;
    row.peers.push_back({peer.contestant->name, timing});
    if (task.contestant.on_gpu() && is_slower_than_peer(row.timing.median_us, timing.median_us)) {
      row.flags.push_back("slower than " + peer.contestant->name);
    }
    ask(peer, {{"do", "unload"}});
  }
  return outcome;
}

Seconds Judge::limit_of(const Contestant& contestant) const {
  const bool patient = contestant.trusted || !m_settings.sanitizer.empty();
  return patient ? std::max(m_settings.limit, kPatientLimit) : m_settings.limit;
}

WorkerClient::Reply Judge::ask(const Runner& runner, Json request) const {
  request["space"] = runner.contestant->space;
  const Seconds limit = limit_of(*runner.contestant);
  return runner.worker->ask(request, request["do"] == "warm" ? limit * 10 : limit);
}

Row Judge::start_row(const Task& task, const PlannedCase& planned) {
  const ProblemData& problem = *task.problem;
  const Sizes& sizes = planned.value.sizes;
  Row row{
      .label = label_of(planned.value),
      .bytes = problem.bytes ? problem.bytes(sizes) : least_bytes(problem, sizes, m_settings.dtype),
      .flops = problem.flops ? problem.flops(sizes) : 0};
  // FP32 accuracy takes three FP16 products.
  const int passes = problem.narrow_operands || size_of(m_settings.dtype) == 2 ? 1 : 3;
  row.floor_us = floor_us(ceilings(task.contestant, row.flops > 0), row.bytes, passes * row.flops);
  return row;
}

const Ceilings& Judge::ceilings(const Contestant& contestant, bool arithmetic) {
  arithmetic = arithmetic && contestant.space == Space::device &&
               !std::exchange(m_arithmetic_measured, true);
  const std::string key = contestant.space == Space::device ? "gpu"
                          : contestant.device.empty()       ? "cpu"
                                                            : contestant.device;
  if (arithmetic || !m_run.ceilings.contains(key)) {
    WorkerClient worker(contestant.worker);  // One that no solution has touched.
    const WorkerClient::Reply reply =
        ask({&contestant, &worker}, {{"do", "ceilings"}, {"arithmetic", arithmetic}});
    if (reply.outcome.verdict != Verdict::pass)
      fail("cannot measure the floor: ", reply.outcome.detail);
    const Ceilings measured = reply.figures.at("ceilings");
    m_run.ceilings.try_emplace(key, measured).first->second.flops_per_us = measured.flops_per_us;
    if (arithmetic && measured.flops_per_us == 0)
      note("cuBLAS is missing, so floors leave arithmetic out");
  }
  return m_run.ceilings[key];
}

WorkerClient& Judge::shared_worker(const Contestant& contestant) {
  return m_shared_workers.try_emplace({contestant.name, contestant.space}, contestant.worker)
      .first->second;
}

void Judge::note(const std::string& text) {
  if (std::ranges::find(m_run.notes, text) == m_run.notes.end()) m_run.notes.push_back(text);
}

}  // namespace warpsmith::detail
