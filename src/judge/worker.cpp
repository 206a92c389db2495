#include "judge/worker.hpp"

#include <atomic>
#include <optional>

#include "core/memory.hpp"
#include "core/shared_memory.hpp"
#include "judge/service.hpp"

namespace warpsmith::detail {
namespace {

std::atomic<int> compilations = 0;

class Worker {
 public:
  Worker(const SolutionFactory& factory, std::unique_ptr<Device> device)
      : m_factory(factory), m_device(std::move(device)) {}

  Json answer(const Json& request) {
    const std::string verb = request.at("do");
    if (!m_device)
      m_device = request.at("space") == Space::device ? make_cuda_device() : make_host_device();
    if (verb == "ceilings") return {{"ceilings", m_device->measure_ceilings()}};
    if (verb == "run") return in_solution([&] { return run(request); });
    if (verb == "kernels") return in_solution([&] { return kernels(); });
    if (verb == "watch") return in_solution([&] { return watch(); });
    if (verb == "profile") return in_solution([&] { return profile(); });
    m_solution.reset();
    m_arguments.reset();
    if (verb == "load") return load(request);
    m_memory.reset();
    return Json::object();
  }

 private:
  /// Runs the solution's code under the time limit, and blames it for any failure.
  template <class Code>
  Json in_solution(Code code) {
    tell_judge("enter");
    try {
      Json figures = code();
      m_device->finish();
      tell_judge("leave");
      return figures;
    } catch (const Stopped&) {
      throw;
    } catch (const MachineFault&) {
      throw;
    } catch (const std::bad_alloc&) {
      throw Stopped(Verdict::crash, "it ran out of memory");
    } catch (const std::exception& error) {
      throw Stopped(Verdict::crash, error.what());
    }
  }

  Json load(const Json& request) {
    const TrialSettings settings = read_settings(request);
    const bool trusted = request.at("trusted");
    const Json& memory = request.at("memory");
    if (!m_memory || memory.at("handle") != m_memory->handle()) {
      m_memory.reset();
      m_memory.emplace(settings.space, memory.at("bytes"), memory.at("handle"));
    }
    m_signature = read_signature(request);
    const ProblemData& problem = trusted ? find_problem(request) : m_signature;
    m_arguments = std::make_unique<Arguments>(
        problem, read_case(request, problem), settings,
        Arguments::Access{m_memory->data(), request.at("direct"), trusted});
    m_solution = m_factory(request.at("solution"), problem);
    m_solution->bind(*m_arguments);
    m_trusted = trusted;
    return {{"versions", m_solution->versions()}};
  }

  void copy(const std::vector<Copy>& copies) {
    const Space space = m_arguments->settings().space;
    for (const Copy& next : copies) copy_bytes(next.to, space, next.from, space, next.bytes);
    m_device->finish();
  }

  Json run(const Json& request) {
    const Arguments& arguments = *m_arguments;
    const auto results = [&] { return arguments.results(m_solution->returned()); };
    const int compiled = compilations;
    // A peer may prepare on its inputs, and hand over its results, outside the timer.
    if (m_trusted) copy(arguments.arriving());
    m_solution->refresh();
    Sample sample;
    const bool timed = request.contains("timer");
    if (timed) {
      Timed plan{.launch = [&] { m_solution->run(); },
                 .cold = request["timer"].at("cold"),
                 .runs = request["timer"].at("runs")};
      if (!m_trusted) {
        plan.before = arguments.arriving();
        plan.after = results;
      }
      sample = m_device->time(plan);
    } else {
      if (!m_trusted) copy(arguments.arriving());
      m_solution->run();
    }
    m_solution->collect();
    m_device->finish();
    if (m_trusted || !timed) copy(results());
    copy(arguments.leftovers(m_solution->overwritten()));
    return {{"us", sample.us}, {"waited", sample.waited}, {"compiled", compilations != compiled}};
  }

  Json kernels() {
    m_solution->refresh();
    copy(m_arguments->arriving());
    return {{"own", m_solution->has_own_kernel()}};
  }

  Json watch() {
    if (!kernel_watcher()) return {{"error_text", "its worker is not in Python"}};
    copy(m_arguments->arriving());
    m_solution->refresh();
    m_device->finish();
    if (Json started = kernel_watcher()(true); !started.empty()) return started;
    m_solution->run();
    m_device->finish();
    return kernel_watcher()(false);
  }

  Json profile() {
    copy(m_arguments->arriving());
    m_solution->refresh();
    m_device->finish();
    m_device->profile([&] { m_solution->run(); });
    return Json::object();
  }

  const SolutionFactory& m_factory;
  std::unique_ptr<Device> m_device;
  std::optional<SharedMemory> m_memory;
  ProblemData m_signature;
  std::unique_ptr<Arguments> m_arguments;
  std::unique_ptr<Solution> m_solution;
  bool m_trusted = false;
};

}  // namespace

void serve(const SolutionFactory& factory, std::unique_ptr<Device> device) {
  Worker worker(factory, std::move(device));
  serve_requests([&](const Json& request) { return worker.answer(request); });
}

void set_compiling(bool compiling) {
  if (compiling) ++compilations;
  tell_judge(compiling ? "pause" : "resume");
}

}  // namespace warpsmith::detail
