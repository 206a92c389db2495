// The judge as a service, for python/warpsmith/_suites/station.py. It runs in a Python that has
// imported PyTorch and never touches the GPU, so the checker and each worker can be forks of it.
// Its requests:
//
//   begin  ends the checker and the worker, for another problem
//   ask    passes a question on to the problem, in the checker
//   start  starts the worker and its CUDA context, ahead of a solution
//   judge  takes a solution through one case, in the worker, or with a "profiler" only profiles it
//   end    ends the worker, for another solution
#include <cstdio>
#include <memory>

#include "backends/python_problem.hpp"
#include "judge/result_file.hpp"
#include "judge/service.hpp"

namespace warpsmith::detail {
namespace {

/// Forks a "checker" or a "worker" on these descriptors, and returns its id or -1.
using Fork = int (*)(const char* role, int input, int output);

JudgeSettings settings_of(const Json& request) {
  return {.dtype = request.at("dtype"),
          .timer = request.at("timed") ? Timer::cold : Timer::none,
          .seed = request.at("seed"),
          .limit = Seconds(request.at("limit").get<double>()),
          .zero_outputs = request.at("zero_outputs"),
          .precision = request.at("precision"),
          .dump = request.at("dump").get<std::string>(),
          .kernels = request.at("kernels"),
          .profiler = request.at("profiler")};
}

class Station {
 public:
  explicit Station(Fork fork)
      : m_checker(forked(fork, "checker")), m_worker(forked(fork, "worker")) {}

  Json answer(const Json& request) {
    const std::string verb = request.at("do");
    if (verb == "begin" || verb == "end") m_worker.stop();
    if (verb == "begin") m_judge.reset();
    if (!m_judge)
      m_judge = std::make_unique<Judge>(JudgeSettings{}, m_run, [](const std::string&) {});
    Task task{.contestant = {.space = request.at("space")}, .checker = m_checker};
    if (verb == "judge") return judge(request, task);
    if (verb == "start") m_worker.warm_up(task.contestant.space);
    if (verb != "ask") return Json::object();
    const Json question = {{"do", "ask"}, {"question", request.at("question")}};
    return {{"answer", ask_checker(m_judge->checker(task), question, task.contestant.space)
                           .figures.at("answer")}};
  }

 private:
  static Command forked(Fork fork, const char* role) {
    return {.arguments = {role},
            .starter = [=](int input, int output) { return fork(role, input, output); }};
  }

  Json judge(const Json& request, Task& task) {
    const Json& description = request.at("description");
    const ProblemData problem = described_problem(description);
    task.problem = &problem;
    task.problem_library = dump(description);
    task.cases = {{0, problem.cases.at(0)}};
    task.contestant.name = "python";
    task.contestant.solution = request.at("solution");
    task.contestant.timeable = request.at("timeable");
    task.memory = request.at("memory");
    task.own_rule = description.at("file");
    task.own_rule_alone = description.at("own_rule_alone");
    task.seeks_own_kernel = request.at("seeks_own_kernel");
    task.least_runs = request.at("runs");
    task.repeat_for = Seconds(request.at("repeat_for").get<double>());

    m_run.notes.clear();
    m_run.about.clear();
    m_run.ops = {{.op = problem.name}};
    const JudgeSettings settings = settings_of(request);
    if (!settings.profiler.empty()) {
      request.at("worker").get_to(task.contestant.worker.arguments);  // The profiler must start it.
      const std::vector<std::string> lines = m_judge->profile(task, task.cases[0], settings);
      return {{"profile", lines}, {"notes", m_run.notes}};
    }
    m_judge->judge(task, settings, m_worker, m_run.ops[0]);
    return {{"run", Json::parse(json_text(m_run))}};
  }

  Command m_checker;
  RunResult m_run;
  std::unique_ptr<Judge> m_judge;
  WorkerClient m_worker;  ///< Last, as it uses the checker's memory.
};

}  // namespace

extern "C" int warpsmith_serve_station(Fork fork) {
  try {
    Station station(fork);
    serve_requests([&](const Json& request) { return station.answer(request); });
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "warpsmith: %s\n", error.what());
    return 2;
  }
}

}  // namespace warpsmith::detail
