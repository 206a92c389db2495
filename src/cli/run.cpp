// test and bench: one run over the chosen ops, which differ only in the timer.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <random>
#include <set>
#include <utility>

#include "backends/installation.hpp"
#include "backends/native.hpp"
#include "backends/python.hpp"
#include "backends/python_problem.hpp"
#include "cli/lineup.hpp"
#include "core/text.hpp"
#include "judge/report.hpp"
#include "judge/result_file.hpp"
#include "judge/shard.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

/// One line on a terminal that is rewritten as the run goes on. A log gets a line now and then.
class ProgressLine {
 public:
  ProgressLine() = default;
  ProgressLine(const ProgressLine&) = delete;
  ProgressLine& operator=(const ProgressLine&) = delete;
  ~ProgressLine() { show(""); }

  void show(const std::string& text) noexcept {
    if (const auto now = std::chrono::steady_clock::now();
        !m_terminal && !text.empty() && now - m_logged >= kLogEvery) {
      std::fprintf(stderr, "%s\n", text.c_str());
      m_logged = now;
    }
    winsize size{};
    if (!m_terminal || ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0) return;
    std::fprintf(stderr, "\r%.*s\x1b[K", size.ws_col > 1 ? size.ws_col - 1 : 79, text.c_str());
  }

 private:
  static constexpr std::chrono::seconds kLogEvery{20};

  bool m_terminal = isatty(STDERR_FILENO) != 0 && environment("TERM") != "dumb";
  std::chrono::steady_clock::time_point m_logged = std::chrono::steady_clock::now();
};

/// --json and --csv, to files or to standard output.
class ResultFiles {
 public:
  /// In `--json relu` the value is an op, and is moved to the selection.
  ResultFiles(RunOptions& options, const Selection& selection) {
    add(options.json, json_text, options, selection);
    add(options.csv, csv_text, options, selection);
    if (m_outputs.size() == 2 && m_outputs[0].path == m_outputs[1].path)
      fail("--json and --csv need different files");
  }

  void save(const RunResult& run, bool last) const {
    for (const auto& [path, format] : m_outputs) {
      // A pipe or a device would get every draft, one after another.
      if (!path.empty() &&
          (last || !fs::exists(path) || fs::is_regular_file(fs::symlink_status(path))))
        write_file(path, format(run));
    }
  }

  /// False if neither goes to standard output.
  bool print(const RunResult& run) const {
    const auto found = std::ranges::find(m_outputs, "", &Output::path);
    if (found != m_outputs.end()) fmt::print("{}", found->format(run));
    return found != m_outputs.end();
  }

 private:
  using Format = std::string (*)(const RunResult&);
  struct Output {
    std::string path;
    Format format;
  };

  void add(const std::optional<std::string>& value, Format format, RunOptions& options,
           const Selection& selection) {
    if (!value) return;
    std::string path = *value == "-" ? "" : *value;
    if (selection.matches_any(path)) options.select.patterns.push_back(std::exchange(path, {}));
    if (!path.empty()) check_writable(path);
    m_outputs.push_back({path, format});
  }

  std::vector<Output> m_outputs;
};

std::optional<Gpu> choose_gpu(const RunOptions& options, const GpuSurvey& survey) {
  if (survey.gpus.empty()) {
    if (options.device)
      fail("--device is ", *options.device, ", but there is no GPU (", survey.why_none, ")");
    if (options.sanitize) fail("--sanitize needs a GPU, but there is none (", survey.why_none, ")");
    if (options.kernels) fail("--kernels needs a GPU, but there is none (", survey.why_none, ")");
    if (options.profile) fail("--profile needs a GPU, but there is none (", survey.why_none, ")");
    return std::nullopt;
  }
  const int index = options.device.value_or(0);
  if (index < 0 || index >= std::ssize(survey.gpus))
    fail("--device is ", index, ", but must be from 0 to ", survey.gpus.size() - 1);
  return survey.gpus[index];
}

JudgeSettings judge_settings(const RunOptions& options) {
  if (!(options.timeout_s > 0 && options.timeout_s <= 1e6))
    fail("--timeout is ", options.timeout_s, ", but must be above 0 and at most 1e6 seconds");
  JudgeSettings settings{options.select.dtype, options.timer,
                         options.seed.value_or(std::random_device()()), Seconds(options.timeout_s),
                         options.zero_outputs};
  settings.official = options.official;
  settings.precision = options.precision;
  settings.kernels = options.kernels;
  if (!options.dump.empty()) settings.dump = fs::absolute(options.dump);
  if (options.sanitize) {
    if (options.timer != Timer::none) fail("--sanitize cannot be timed, so it does not go with -C");
    const std::optional<fs::path> sanitizer = find_cuda_tool("compute-sanitizer");
    if (!sanitizer) fail("--sanitize needs compute-sanitizer, which is not on PATH");
    settings.sanitizer = sanitizer->string();
  }
  if (options.profile) {
    const std::optional<fs::path> profiler = find_cuda_tool("ncu");
    if (!profiler) fail("--profile needs Nsight Compute's ncu, which is not on PATH");
    settings.profiler = profiler->string();
  }
  return settings;
}

void describe_run(RunResult& run, const JudgeSettings& settings, const GpuSurvey& survey,
                  const std::optional<Gpu>& gpu) {
  run.about = {{"version", kVersion},
               {"commit", kCommit},
               {"gpu", gpu ? gpu->name : ""},
               {"driver", survey.driver},
               {"cuda", survey.cuda}};
  run.dtype = name_of(settings.dtype);
  run.timer = settings.timer == Timer::none   ? "none"
              : settings.timer == Timer::cold ? "cold"
                                              : "warm";
  if (settings.official) run.rule = "official";
  if (settings.precision != Precision::f32) run.rule = name_of(settings.precision);
  run.seed = std::to_string(settings.seed);
}

void favour_own_problems(RunOptions& options, const Selection& selection) {
  if (!selection.has_user_problems()) return;
  const std::vector<Entry> chosen = selection.choose(options.select.patterns);
  // The solution is for that problem, even if its file is named after a built-in op.
  if (chosen.size() == 1) options.select.patterns = {chosen[0].problem->name};
  // Only a reference in Python knows which sizes it takes, and a file's shape cannot shrink.
  if (!options.sanitize && std::ranges::any_of(chosen, &Entry::python)) options.full = true;
}

using Slots = std::vector<const Lineup::Slot*>;

/// `shard` with what `report` needs to tell that parts belong together.
Shard described(Shard shard, const RunOptions& options, const Lineup& lineup) {
  const auto digest = [](const std::string& text) {
    return fmt::format("{:016x}", std::hash<std::string>()(text));
  };
  std::string cases;
  std::string solutions;
  for (const Lineup::Slot& slot : lineup.slots()) {
    shard.ops.emplace_back(slot.entry.problem->name, slot.entry.problem->family);
    for (const PlannedCase& planned : slot.cases) cases += label_of(planned.value) + '\n';
    const std::optional<SourceFile>& source = slot.source;
    solutions += fmt::format("{}\n{}\n", slot.backend, source ? digest(source->text) : "");
  }
  shard.request = {{"cases", digest(cases)},
                   {"solutions", digest(solutions)},
                   {"peers", options.peers.empty() ? (options.all_peers ? "all" : "default")
                                                   : fmt::to_string(fmt::join(options.peers, ","))},
                   {"options", fmt::format("{}{}{}{}", options.strict ? "--strict " : "",
                                           options.zero_outputs ? "--zero-outputs " : "",
                                           options.sanitize ? "--sanitize " : "",
                                           fmt::join(options.select.compile_flags, " "))}};
  return shard;
}

Slots slots_to_run(const Lineup& lineup, const std::optional<Shard>& shard) {
  Slots slots;
  for (std::size_t i = 0; i < lineup.slots().size(); ++i) {
    if (!shard || part_of(i, shard->count) == shard->index) slots.push_back(&lineup.slots()[i]);
  }
  return slots;
}

/// The families that the slots need on a GPU, and that a build for other ops has left out.
std::set<std::string> unbuilt_families(const Slots& slots, bool has_gpu) {
  std::set<std::string> families;
  for (const Lineup::Slot* slot : slots) {
    const ProblemData& problem = *slot->entry.problem;
    if (slot->outcome || !slot->entry.library.empty()) continue;
    if (has_gpu && slot->home == &cpu_backend()) continue;
    if (!library_exports(library_symbol(problem, DType::f32))) families.insert(problem.family);
  }
  return families;
}

void judge_all(const Lineup& lineup, const Slots& slots, const JudgeSettings& settings,
               const ResultFiles& files, RunResult& run) {
  // Ops share workers, so with one problem in Python all of them need to be its hosts.
  const bool hosted = std::ranges::any_of(slots, [](auto* slot) { return slot->entry.python; });
  ProgressLine line;
  std::string position;
  Judge judge(settings, run,
              [&](const std::string& label) { line.show(printable(position + label)); });
  for (std::size_t i = 0; i < run.ops.size(); ++i) {
    OpResult& result = run.ops[i];
    position = fmt::format("[{}/{}] {} ", i + 1, run.ops.size(), result.op);
    line.show(position);
    std::variant<Task, Outcome> prepared = lineup.prepare(*slots[i]);
    if (Task* task = std::get_if<Task>(&prepared)) {
      if (hosted) host_python_problems(*task);
      if (settings.kernels) host_in_python(task->contestant.worker);
      announce_edge_cases(*task, settings.dtype);
      judge.judge(*task, result);
    } else {
      result.outcome = std::get<Outcome>(prepared);
    }
    files.save(run, false);
  }
  run.complete = true;
}

int exit_status(const RunOptions& options, const RunResult& run) {
  const auto any = [&](auto holds) {
    return std::ranges::any_of(run.ops,
                               [&](const OpResult& op) { return holds(op.outcome.verdict); });
  };
  if (any(is_failure)) return kFailed;
  // A file that was named must be shown right. In a folder, stubs and skipped files are expected.
  if (!options.solution.empty() && any([](Verdict verdict) { return verdict == Verdict::stub; }))
    return kFailed;
  // With more parts than ops, some have nothing to do.
  if (run.shard && run.ops.empty()) return kFine;
  const bool nothing_ran = !any([](Verdict verdict) { return verdict != Verdict::skipped; });
  return nothing_ran && options.solutions.empty() ? kBadUsage : kFine;
}

}  // namespace

int run_command(RunOptions options) {
  catch_interrupts();
  adopt_orphans();
  if (options.official) {
    if (options.cases == "edge")
      fail("--official takes the public cases, which --cases edge leaves out");
    options.cases = "public";
    options.zero_outputs = true;
  }
  if (options.solution.empty() && options.solutions.empty())
    options.solutions = environment("SOLUTIONS_DIR").value_or("");
  const GpuSurvey survey = survey_gpus();
  const std::optional<Gpu> gpu = choose_gpu(options, survey);
  const Selection selection(options.select, gpu ? gpu->architecture : kDefaultArchitecture,
                            options.sanitize);
  const ResultFiles files(options, selection);
  // In `--dump relu` the value is an op.
  if (selection.matches_any(options.dump))
    options.select.patterns.push_back(std::exchange(options.dump, "dump"));
  favour_own_problems(options, selection);
  const JudgeSettings settings = judge_settings(options);

  RunResult run;
  describe_run(run, settings, survey, gpu);
  const Lineup lineup(
      options, selection,
      {gpu, survey.why_none, options.select.dtype, options.select.compile_flags, options.precision},
      run.notes);
  if (options.shard) run.shard = described(*options.shard, options, lineup);
  const Slots slots = slots_to_run(lineup, run.shard);
  if (gpu || options.print_unbuilt) {
    const std::string unbuilt =
        fmt::to_string(fmt::join(unbuilt_families(slots, gpu.has_value()), ","));
    if (options.print_unbuilt) {
      fmt::print("{}\n", unbuilt);
      return kFine;
    }
    if (!unbuilt.empty())
      fail("this build lacks the CUDA code of ", unbuilt, "; run ./run-bench.sh -b ", unbuilt);
  }
  for (const Lineup::Slot* slot : slots) {
    run.ops.push_back({slot->entry.problem->name,
                       slot->entry.problem->family,
                       slot->backend,
                       slot->file,
                       {Verdict::skipped, "the run ended early"}});
    run.notes.insert(run.notes.end(), slot->entry.notes.begin(), slot->entry.notes.end());
  }

  std::exception_ptr stopped;
  try {
    judge_all(lineup, slots, settings, files, run);
  } catch (const std::exception&) {
    stopped = std::current_exception();  // The rows so far are still worth having.
  }
  // Neither the table nor a file is lost because the other cannot be written.
  try {
    if (!files.print(run))
      fmt::print("{}", report_text(run, options.show_stubs || !options.solution.empty()));
    if (std::fflush(stdout) != 0) fail("cannot write to standard output: ", std::strerror(errno));
  } catch (const std::exception&) {
    if (!stopped) stopped = std::current_exception();
  }
  files.save(run, true);
  if (stopped) std::rethrow_exception(stopped);
  return exit_status(options, run);
}

}  // namespace warpsmith::detail
