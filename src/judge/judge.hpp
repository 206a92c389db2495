// Takes a solution through an op's cases, beside its peers. Each runs in a worker process, and a
// checker process draws the inputs and judges the outputs.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "judge/case_plan.hpp"
#include "judge/runner.hpp"

namespace warpsmith::detail {

struct Task {
  const ProblemData* problem;
  std::string problem_library;  ///< Empty for a built-in problem.
  std::vector<PlannedCase> cases;
  Contestant contestant;
  std::vector<Contestant> peers;
  double memory;  ///< Bytes in the contestant's space.
  Command checker;
  std::string own_rule;  ///< Names a problem in Python that judges each run after the checker.
  bool own_rule_alone = false;  ///< The checker leaves the outputs to it.
  bool seeks_own_kernel = true;
  int least_runs = 0;                 ///< Of each case.
  std::optional<Seconds> repeat_for;  ///< In place of the usual time for more runs of a case.
};

enum class Timer { none, cold, warm };

struct JudgeSettings {
  DType dtype = DType::f32;
  Timer timer = Timer::none;
  std::uint64_t seed = 0;
  Seconds limit{10};
  bool zero_outputs = false;
  std::string sanitizer;  ///< The path of compute-sanitizer, to run under it.
  bool official = false;
  Precision precision = Precision::f32;
  fs::path dump;         ///< Gets a folder for each op that is wrong, unless it is empty.
  bool kernels = false;  ///< Lists the kernels of each timed case.
  std::string profiler;  ///< The path of ncu, to profile the slowest case with it.
};

class Judge {
 public:
  /// Told what is about to run. `run` holds every row so far.
  using Progress = std::function<void(const std::string& label)>;

  /// Ceilings and notes go to `run`.
  Judge(JudgeSettings settings, RunResult& run, Progress progress)
      : m_settings(std::move(settings)), m_run(run), m_progress(std::move(progress)) {}

  /// Stops at the first case that fails. Rows go to `result` as they are finished.
  void judge(const Task& task, OpResult& result);
  /// The same under other settings, in a worker that may have run earlier tasks of its solution.
  void judge(const Task& task, const JudgeSettings& settings, WorkerClient& worker,
             OpResult& result);
  /// What limits a case, by the profiler. Empty, with a note, if that cannot be told.
  std::vector<std::string> profile(const Task& task, const PlannedCase& planned,
                                   const JudgeSettings& settings);
  /// It is started by the command of the first task in its space.
  WorkerClient& checker(const Task& task);

 private:
  bool is_timing(const Task& task) const;
  Outcome run_cases(const Task& task, WorkerClient& worker, OpResult& result);
  Outcome sanitize(const Task& task, const std::string& tool, OpResult& result);
  void load_in_checker(LoadedCase& loaded, const PlannedCase& planned) const;
  Outcome run_case(const Task& task, const PlannedCase& planned, WorkerClient& worker,
                   Seconds repeat_for, OpResult& result);
  Outcome judge_loaded(const Task& task, const PlannedCase& planned, Runner& main,
                       Seconds repeat_for, OpResult& result);
  LoadedCase describe_case(const Task& task, const PlannedCase& planned);
  Outcome load(Runner& runner, bool timing);
  Outcome time_case(const Task& task, const PlannedCase& planned, Runner& main, Row& row);
  std::vector<Runner> start_peers(const Task& task, const PlannedCase& planned, LoadedCase& loaded);
  Seconds limit_of(const Contestant& contestant) const;
  Row start_row(const Task& task, const PlannedCase& planned);
  const Ceilings& ceilings(const Task& task);
  WorkerClient& shared_worker(const Contestant& contestant);
  void note(const std::string& text);

  JudgeSettings m_settings;
  RunResult& m_run;
  Progress m_progress;
  std::map<Space, WorkerClient> m_checkers;  ///< They outlive the workers, which use their memory.
  std::map<std::pair<std::string, Space>, WorkerClient> m_shared_workers;
};

}  // namespace warpsmith::detail
