#include "judge/judge.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <utility>

#include "core/memory.hpp"
#include "core/text.hpp"
#include "judge/checker.hpp"
#include "judge/profile.hpp"
#include "judge/service.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

constexpr int kRunsPerRound = 3;
/// Python imports and the sanitizer are slow, and the CPU baseline is not meant to be fast.
constexpr Seconds kPatientLimit{300};

/// So many runs miss a fault of 1 run in 50 less than once in 1,000 times.
constexpr int kMostRuns = 350;

constexpr const char* kNoKernel = "launched no kernel of its own";

bool is_timed(const PlannedCase& planned) { return planned.value.kind == Case::Kind::timed; }

/// How long a user's solution is run again and again on a case. The smallest has time for all runs.
Seconds repeat_time(const Contestant& contestant, const PlannedCase& planned, bool smallest) {
  if (contestant.trusted) return Seconds(0);
  if (smallest) return Seconds(contestant.timeable ? 3 : 0.5);
  return Seconds(!is_timed(planned) ? 0.02 : contestant.space == Space::device ? 1.5 : 0.2);
}

Work work_of(const ProblemData& problem, const Sizes& sizes, const JudgeSettings& settings) {
  Work work{least_bytes(problem, sizes, settings.dtype)};
  // The built-in problems count theirs in FP32.
  if (problem.bytes)
    work.bytes =
        problem.bytes(sizes) *
        (problem.family == "user" ? 1 : work.bytes / least_bytes(problem, sizes, DType::f32));
  for (const Parameter& parameter : problem.parameters) {
    if (parameter.kind != Parameter::Kind::output) continue;
    const double bytes = bytes_of(parameter, sizes, settings.dtype);
    work.written += bytes;
    if (parameter.in_place && !problem.bytes) work.bytes += bytes;
  }
  work.written = std::min(work.written, work.bytes);
  // FP32 accuracy takes three FP16 products, and TF32 runs at half their rate.
  const Precision precision = std::max(settings.precision, precision_of(settings.dtype));
  const double passes = precision == Precision::f32 ? 3 : precision == Precision::tf32 ? 2 : 1;
  if (problem.flops)
    work.flops = problem.flops(sizes) * std::min(passes, problem.passes.value_or(passes));
  return work;
}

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

/// Whether the checker, with the device to itself, can judge a run of its case.
bool checks_alone(const LoadedCase& loaded) {
  if (!loaded.request.contains("memory")) return false;
  try {
    ask_checker(*loaded.checker, {{"do", "prepare"}, {"run", 0}}, loaded.settings.space);
    ask_checker(*loaded.checker, {{"do", "verify"}, {"explain", false}}, loaded.settings.space);
    return true;
  } catch (const OutOfMemory&) {
    return false;
  }
}

}  // namespace

void Judge::judge(const Task& task, OpResult& result) {
  checker(task).start();
  for (const Contestant& peer : task.peers) shared_worker(peer).start();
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
  if (m_settings.profiler.empty() || result.outcome.verdict != Verdict::pass || result.rows.empty())
    return;
  Row& slowest = *std::ranges::max_element(result.rows, {},
                                           [](const Row& row) { return row.timing.median_us; });
  const auto planned = std::ranges::find_if(task.cases, [&](const PlannedCase& other) {
    return is_timed(other) && label_of(other.value) == slowest.label;
  });
  slowest.profile = profile(task, *planned, m_settings);
}

std::vector<std::string> Judge::profile(const Task& task, const PlannedCase& planned,
                                        const JudgeSettings& settings) {
  m_settings = settings;
  m_progress("profiling");
  const TemporaryFolder folder;
  const fs::path log = folder.path() / "log";
  WorkerClient worker(under_profiler(task.contestant.worker, m_settings.profiler, log));
  LoadedCase loaded = describe_case(task, planned);
  Runner runner(task.contestant, worker, loaded, std::max(m_settings.limit, kPatientLimit), true);
  try {
    worker.start();
    load_in_checker(loaded, planned);
    Outcome outcome = load(runner, true);  // Its first run compiles and tunes.
    if (outcome.verdict == Verdict::pass) outcome = runner.profile();
    worker.finish();
    ask_checker(*loaded.checker, {{"do", "unload"}}, task.contestant.space);
    const std::string text = fs::exists(log) ? read_file(log, 64 << 20) : "";
    if (outcome.verdict != Verdict::pass && text.find("==ERROR==") == std::string::npos)
      fail("under Nsight Compute, ", outcome.detail);
    return diagnosis(text);
  } catch (const Error& error) {
    note(fmt::format("{} is not profiled: {}", task.problem->name, error.what()));
    return {};
  }
}

void Judge::judge(const Task& task, const JudgeSettings& settings, WorkerClient& worker,
                  OpResult& result) {
  m_settings = settings;
  result.outcome = run_cases(task, worker, result);
}

Outcome Judge::sanitize(const Task& task, const std::string& tool, OpResult& result) {
  const TemporaryFolder folder;
  const fs::path log = folder.path() / "log";
  Command command = task.contestant.worker;
  command.arguments.insert(
      command.arguments.begin(),
      {m_settings.sanitizer, "--tool", tool, "--error-exitcode", "1", "--log-file", log.string(),
       "--print-limit", "3", "--show-backtrace", "no", "--kernel-name-exclude", "kns=judge_"});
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
  const auto bytes = [&](const PlannedCase& planned) {
    return least_bytes(*task.problem, planned.value.sizes, m_settings.dtype);
  };
  // Not an empty one, on which little can go wrong.
  const auto smallest = std::ranges::min_element(cases, {}, [&](const PlannedCase& planned) {
    return planned.value.kind == Case::Kind::strict ? INFINITY : bytes(planned);
  });
  worker.start();
  for (const PlannedCase& planned : cases) {
    const std::string label = label_of(planned.value);
    m_progress(label);
    const double needed =
        bytes(planned) *
        (task.contestant.trusted && task.contestant.space == Space::device ? 1 : 2);
    const Seconds repeat_for = m_settings.sanitizer.empty() && !m_settings.official
                                   ? repeat_time(task.contestant, planned, &planned == &*smallest)
                                   : Seconds(0);
    const Outcome outcome =
        needed > task.memory
            ? Outcome{Verdict::skipped, "it needs " + bytes_text(needed)}
            : run_case(task, planned, worker, task.repeat_for.value_or(repeat_for), result);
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

LoadedCase Judge::describe_case(const Task& task, const PlannedCase& planned) {
  const ProblemData& problem = *task.problem;
  const TrialSettings settings{m_settings.dtype,        task.contestant.space,
                               m_settings.zero_outputs, m_settings.sanitizer.empty(),
                               m_settings.official,     m_settings.precision};
  Json request = case_json(problem, planned.index, planned.value, settings);
  request.update({{"do", "load"},
                  {"edge", !is_timed(planned)},
                  {"problem_library", task.problem_library},
                  {"own_rule", task.own_rule},
                  {"own_rule_alone", task.own_rule_alone}});
  return {&checker(task),
          request,
          settings,
          alternates(problem, planned.value),
          std::ranges::any_of(problem.parameters, &Parameter::in_place),
          m_settings.dump.empty() ? "" : m_settings.dump / problem.name};
}

void Judge::load_in_checker(LoadedCase& loaded, const PlannedCase& planned) const {
  Json request = loaded.request;
  request["seed"] = mix(m_settings.seed) + planned.index;
  const Json memory =
      ask_checker(*loaded.checker, request, loaded.settings.space).figures.at("memory");
  loaded.request["memory"] = memory;
}

Outcome Judge::run_case(const Task& task, const PlannedCase& planned, WorkerClient& worker,
                        Seconds repeat_for, OpResult& result) {
  const Space space = task.contestant.space;
  for (bool first_try = true;; first_try = false) {
    LoadedCase loaded = describe_case(task, planned);
    Runner main(task.contestant, worker, loaded, limit_of(task.contestant), false);
    try {
      load_in_checker(loaded, planned);
      Outcome outcome = judge_loaded(task, planned, main, repeat_for, result);
      if (loaded.request.at("memory").at("bytes") > kLastingBytes) {
        main.unload();
        ask_checker(*loaded.checker, {{"do", "unload"}}, space);
      }
      return outcome;
    } catch (const OutOfMemory& error) {
      // The checker has no room. The case is left out only if it has none by itself either.
      const bool hoarding = !worker.is_fresh() && !task.contestant.trusted;
      worker.stop();
      for (auto& shared : m_shared_workers) shared.second.stop();
      if (!first_try && hoarding && checks_alone(loaded))
        return {Verdict::crash, "it holds so much memory that its result cannot be checked"};
      loaded.checker->stop();
      if (!first_try) return {Verdict::skipped, error.what()};
    }
  }
}

Outcome Judge::load(Runner& runner, bool timing) {
  const WorkerClient::Reply loaded = runner.load(timing);
  if (loaded.figures.contains("versions")) {
    for (const auto& [name, version] : loaded.figures["versions"].items())
      m_run.about[name] = version;
  }
  return loaded.outcome.verdict == Verdict::pass ? runner.check() : loaded.outcome;
}

Outcome Judge::judge_loaded(const Task& task, const PlannedCase& planned, Runner& main,
                            Seconds repeat_for, OpResult& result) {
  const bool timing = is_timing(task) && is_timed(planned);
  Outcome outcome = load(main, is_timing(task));
  std::optional<Row> row;
  if (outcome.verdict == Verdict::pass && timing)
    outcome = time_case(task, planned, main, row.emplace(start_row(task, planned)));
  // A public case gets two runs at least, because its inputs may alternate.
  const int least_runs = std::max(task.least_runs, is_timed(planned) ? 2 : 1);
  const auto deadline = std::chrono::steady_clock::now() + repeat_for;
  while (outcome.verdict == Verdict::pass && main.runs() < kMostRuns &&
         (std::chrono::steady_clock::now() < deadline || main.runs() < least_runs)) {
    outcome = main.check();
    if (outcome.verdict == Verdict::wrong && main.runs() > 2)
      outcome.detail =
          fmt::format("in run {}, after the others were right, {}", main.runs(), outcome.detail);
  }
  if (outcome.verdict == Verdict::wrong && !main.loaded().dump.empty())
    note(fmt::format("the arrays of {} are in {}", result.op, main.loaded().dump.string()));
  if (outcome.verdict != Verdict::pass || !is_timed(planned)) return outcome;

  if (!result.accuracy || main.accuracy().error > result.accuracy->error)
    result.accuracy = main.accuracy();
  if (task.seeks_own_kernel && !task.contestant.trusted && m_settings.sanitizer.empty() &&
      !main.has_own_kernel()) {
    if (result.flags.empty()) result.flags.emplace_back(kNoKernel);
    if (row) row->flags.emplace_back(kNoKernel);
  }
  if (row && m_settings.kernels) {
    try {
      row->kernels = main.kernels();
    } catch (const Error& error) {
      note(fmt::format("the kernels of {} are not listed: {}", result.op, error.what()));
    }
  }
  if (row) {
    row->accuracy = main.accuracy();
    result.rows.push_back(*row);
  }
  return outcome;
}

std::vector<Runner> Judge::start_peers(const Task& task, const PlannedCase& planned,
                                       LoadedCase& loaded) {
  const double bytes = least_bytes(*task.problem, planned.value.sizes, m_settings.dtype);
  const std::string where = fmt::format("{} {}", task.problem->name, label_of(planned.value));
  std::vector<Runner> peers;
  for (const Contestant& peer : task.peers) {
    // Each may need as much again as the arrays, for its results and temporaries.
    if (bytes * static_cast<double>(peers.size() + (task.contestant.trusted ? 3 : 4)) >
        task.memory) {
      note(fmt::format("peer {} has no room beside {}", peer.name, where));
      continue;
    }
    Runner runner(peer, shared_worker(peer), loaded, limit_of(peer), true);
    const Outcome outcome = load(runner, true);
    if (outcome.verdict == Verdict::pass || outcome.mismatch) {
      peers.push_back(runner);
    } else {
      runner.unload();
    }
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
  std::vector<Runner> peers = start_peers(task, planned, main.loaded());
  const bool warm = m_settings.timer == Timer::warm;
  const Space space = task.contestant.space;
  const auto round = [&](Runner& runner) {
    return warm ? runner.time_warm() : runner.time_cold(kRunsPerRound);
  };
  const auto is_contended = [&] {
    return ask_checker(checker(task), {{"do", "contended"}}, space).figures.at("contended") == true;
  };

  bool contended = is_contended();
  Outcome outcome;
  for (bool more = true; more;) {
    outcome = round(main);
    if (outcome.verdict != Verdict::pass) break;
    std::erase_if(peers, [&](Runner& peer) {
      // A slow peer drops out early, and does not use up the solution's runs.
      if (peer.spent().count() > kCaseBudgetSeconds) return false;
      const Outcome theirs = round(peer);
      if (theirs.verdict == Verdict::pass) return false;
      note(fmt::format("peer {} failed on {}: {}", peer.contestant().name, task.problem->name,
                       theirs.detail));
      peer.unload();
      return true;
    });
    row.timing = summarize(main.samples());
    more = !warm && needs_more_runs(row.timing, main.spent().count());
  }
  contended = contended || is_contended();

  const double time_us = row.timing.median_us;
  if (warm) row.timing.runs = kWarmRuns;
  row.preview = main.preview();
  if (2 * main.waited() > row.timing.runs) row.flags.emplace_back("waits for the GPU");
  if (contended) row.flags.emplace_back("another process is using the GPU");
  // Only on a CUDA GPU are the ceilings the hardware's own.
  if (task.contestant.on_gpu() && time_us < row.floor_us * (space == Space::device ? 1 : 0.5))
    row.flags.emplace_back("under the floor");
  if (warm && skips_repeats(time_us, main.single_us()))
    row.flags.push_back(
        fmt::format("skips work on repeated inputs ({:.0f} us on new ones)", main.single_us()));
  for (Runner& peer : peers) {
    Timing timing = summarize(peer.samples());
    if (warm) timing.runs = kWarmRuns;
    row.peers.push_back({peer.contestant().name, timing});
    if (task.contestant.on_gpu() && is_slower_than_peer(time_us, timing.median_us))
      row.flags.push_back("slower than " + peer.contestant().name);
    peer.unload();
  }
  return outcome;
}

Seconds Judge::limit_of(const Contestant& contestant) const {
  const bool patient = contestant.trusted || !m_settings.sanitizer.empty();
  return patient ? std::max(m_settings.limit, kPatientLimit) : m_settings.limit;
}

Row Judge::start_row(const Task& task, const PlannedCase& planned) {
  const ProblemData& problem = *task.problem;
  const Work work = work_of(problem, planned.value.sizes, m_settings);
  return {.label = label_of(planned.value),
          .bytes = work.bytes,
          .flops = problem.flops ? problem.flops(planned.value.sizes) : 0,
          .floor_us =
              (m_settings.timer == Timer::warm ? warm_floor_us : floor_us)(ceilings(task), work)};
}

const Ceilings& Judge::ceilings(const Task& task) {
  const Contestant& contestant = task.contestant;
  const std::string key = contestant.space == Space::device ? "gpu"
                          : contestant.device.empty()       ? "cpu"
                                                            : contestant.device;
  if (!m_run.ceilings.contains(key)) {
    WorkerClient untouched(contestant.worker);
    WorkerClient& measuring = contestant.device.empty() ? checker(task) : untouched;
    const Ceilings measured =
        ask_checker(measuring, {{"do", "ceilings"}}, contestant.space).figures.at("ceilings");
    m_run.ceilings.emplace(key, measured);
  }
  return m_run.ceilings[key];
}

WorkerClient& Judge::checker(const Task& task) {
  return m_checkers.try_emplace(task.contestant.space, task.checker).first->second;
}

WorkerClient& Judge::shared_worker(const Contestant& contestant) {
  return m_shared_workers.try_emplace({contestant.name, contestant.space}, contestant.worker)
      .first->second;
}

void Judge::note(const std::string& text) {
  if (std::ranges::find(m_run.notes, text) == m_run.notes.end()) m_run.notes.push_back(text);
}

}  // namespace warpsmith::detail
