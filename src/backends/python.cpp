// The worker for code in Python. python/warpsmith/_judge/worker.py loads this library and calls
// warpsmith_serve_python, so Python gets the same arrays, checks and timer as everything else.
#include "backends/python.hpp"

#include <algorithm>
#include <cstdio>

#include "backends/installation.hpp"
#include "judge/worker.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

/// Takes a verb and its JSON. Returns null, or an Outcome as JSON that lasts until the next call.
using Callback = const char* (*)(const char* verb, const char* json);

/// All but where an array lies.
Json outline(const Parameter& parameter, const Sizes& sizes, DType dtype) {
  using Kind = Parameter::Kind;
  const std::string& name = parameter.name;
  if (parameter.kind == Kind::rank)
    return {{"kind", "rank"}, {"value", sizes.shape(parameter.shape).size()}};
  if (parameter.kind == Kind::scalar)
    return {{"kind", "option"}, {"name", name}, {"value", sizes.scalar(name)}};
  if (parameter.kind == Kind::shape) {
    return {{"kind", "shape"},
            {"shape", Json::array({sizes.shape(name).size()})},
            {"extents", sizes.shape(name)},
            {"dtype", parameter.wide ? "i64" : "i32"}};
  }
  if (!parameter.is_array()) return {{"kind", "option"}, {"name", name}, {"value", sizes[name]}};
  return {{"kind", parameter.kind == Kind::input ? "input"
                   : parameter.in_place          ? "in place"
                                                 : "output"},
          {"shape", parameter.extents(sizes)},
          {"dtype", name_of(dtype_of(parameter, dtype))}};
}

Json describe(const Parameter& parameter, const Arguments& given) {
  Json json = outline(parameter, given.sizes(), given.settings().dtype);
  if (json.contains("value")) return json;
  const Array& array = given.array(parameter.name);
  json.update({{"address", reinterpret_cast<std::uintptr_t>(array.data)},
               {"on_gpu", array.space == Space::device}});
  return json;
}

class PythonSolution : public Solution {
 public:
  PythonSolution(Callback callback, Json description, const ProblemData& problem)
      : m_callback(callback) {
    description["op"] = problem.name;
    m_versions = call("open", dump(description)).value("versions", Json::object());
  }
  PythonSolution(const PythonSolution&) = delete;
  PythonSolution& operator=(const PythonSolution&) = delete;
  ~PythonSolution() override { m_callback("close", "null"); }

  void bind(const Arguments& given) override {
    Json arguments = Json::array();
    for (const Parameter& parameter : given.problem().parameters)
      arguments.push_back(describe(parameter, given));
    call("bind", dump(arguments));
  }

  void refresh() override { call("refresh", "null"); }
  void run() override { m_last_run = call("run", "null"); }
  void collect() override { call("collect", "null"); }
  bool has_own_kernel() override { return call("has_own_kernel", "null").value("own", true); }

  std::vector<const void*> returned() const override {
    std::vector<const void*> addresses;
    for (const std::uintptr_t address :
         m_last_run.value("returned", std::vector<std::uintptr_t>())) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it is the address of a tensor in this process.
      addresses.push_back(reinterpret_cast<const void*>(address));
    }
    return addresses;
  }

  std::vector<std::string> overwritten() const override {
    return m_last_run.value("overwritten", std::vector<std::string>());
  }

  Json versions() const override { return m_versions; }

 private:
  Json call(const char* verb, const std::string& json) {
    const char* text = m_callback(verb, json.c_str());
    if (text == nullptr) return Json::object();
    Json reply = Json::parse(text);
    if (reply.contains("error")) throw MachineFault(reply["error"].get<std::string>());
    const auto outcome = reply.get<Outcome>();
    if (outcome.verdict != Verdict::pass) throw Stopped(outcome.verdict, outcome.detail);
    return reply;
  }

  Callback m_callback;
  Json m_versions;
  Json m_last_run = Json::object();
};

}  // namespace

std::optional<std::string> why_no_python() {
  if (find_python()) return std::nullopt;
  return environment("WARPSMITH_PYTHON").value_or("python3") + " was not found";
}

Command python_worker() {
  // Run as a file, so that nothing in the user's current folder can be imported by accident.
  const fs::path script = installation_prefix() / "python" / "serve.py";
  return {{find_python().value_or("python3").string(), script.string(),
           library_path("warpsmith_judge").string()}};
}

void announce_edge_cases(Task& task, DType dtype) {
  constexpr std::size_t kMostCases = 64;
  Json& solution = task.contestant.solution;
  if (task.contestant.trusted || task.contestant.name != "triton") return;
  Json cases = Json::array();
  for (const PlannedCase& planned : task.cases) {
    if (planned.value.kind == Case::Kind::timed || cases.size() == kMostCases) continue;
    Json arguments = Json::array();
    for (const Parameter& parameter : task.problem->parameters) {
      arguments.push_back(outline(parameter, planned.value.sizes, dtype));
      arguments.back()["offset"] = std::ranges::count(planned.value.misaligned, parameter.name);
    }
    cases.push_back(arguments);
  }
  solution["edge_cases"] = cases;
}

extern "C" void warpsmith_set_compiling(int compiling) { set_compiling(compiling != 0); }

/// The callback's reply lasts until its next call.
extern "C" void warpsmith_watch_kernels(const char* (*callback)(int starting)) {
  kernel_watcher() = [callback](bool starting) { return Json::parse(callback(starting ? 1 : 0)); };
}

extern "C" int warpsmith_serve_python(Callback callback) {
  try {
    serve([callback](const Json& description, const ProblemData& problem) {
      return std::make_unique<PythonSolution>(callback, description, problem);
    });
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "warpsmith: %s\n", error.what());
    return 2;
  }
}

}  // namespace warpsmith::detail
