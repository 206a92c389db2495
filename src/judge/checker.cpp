#include "judge/checker.hpp"

#include <algorithm>
#include <optional>

#include "core/memory.hpp"
#include "core/shared_memory.hpp"
#include "judge/device.hpp"
#include "judge/problem_loader.hpp"
#include "judge/service.hpp"
#include "judge/trial.hpp"

namespace warpsmith::detail {
namespace {

class Checker {
 public:
  Json answer(const Json& request) {
    const std::string verb = request.at("do");
    if (verb == "ask") return {{"answer", problem_host()(request.at("question"))}};
    if (!m_device)
      m_device = request.at("space") == Space::device ? make_cuda_device() : make_host_device();
    if (verb == "ceilings") return {{"ceilings", m_device->measure_ceilings()}};
    if (verb == "contended") return {{"contended", m_device->is_contended()}};
    if (verb == "prepare") return prepare(request);
    if (verb == "verify") return verify(request);
    m_trial.reset();
    m_large.reset();
    return verb == "load" ? load(request) : Json::object();
  }

 private:
  Json load(const Json& request) {
    const ProblemData& problem = find_problem(request);
    const Case test_case = read_case(request, problem);
    const TrialSettings settings = read_settings(request);
    const std::size_t bytes = CaseArrays::bytes_for(problem, test_case, settings);
    std::optional<SharedMemory>& memory = bytes > kLastingBytes ? m_large : m_lasting;
    if (!memory) memory.emplace(settings.space, std::max(bytes, kLastingBytes));
    m_trial = std::make_unique<Trial>(problem, test_case, settings, memory->data());
    m_seed = request.at("seed");
    m_own_rule = request.at("own_rule");
    m_own_rule_alone = request.at("own_rule_alone");
    return {{"memory", {{"handle", memory->handle()}, {"bytes", memory->bytes()}}}};
  }

  Json prepare(const Json& request) {
    m_trial->prepare(m_seed, request.at("run"));
    m_device->finish();
    return Json::object();
  }

  /// The problem has the last word on what the judge found.
  Outcome by_own_rule(const Outcome& found) const {
    Json arrays;
    for (const Parameter& parameter : m_trial->problem().parameters) {
      if (parameter.is_array()) arrays[parameter.name] = array_json(m_trial->array(parameter.name));
    }
    const Json reply = problem_host()(
        {{"do", "judge"}, {"file", m_own_rule}, {"arrays", arrays}, {"outcome", found}});
    if (reply.contains("out of memory")) throw OutOfMemory("PyTorch has no room for the check");
    if (reply.contains("error")) fail(reply["error"].get<std::string>());
    return reply.at("result");
  }

  Json verify(const Json& request) {
    if (request.contains("only_checksum"))
      return {{"checksum", m_trial->output_checksum()}, {"accuracy", Accuracy{}}};
    Outcome outcome =
        m_own_rule_alone ? m_trial->verify_untouched() : m_trial->verify(request.at("explain"));
    if (!m_own_rule.empty()) outcome = by_own_rule(outcome);
    Json reply = outcome;
    if (const std::string folder = request.value("dump", "");
        outcome.verdict == Verdict::wrong && !folder.empty() && !m_own_rule_alone)
      m_trial->dump(folder);
    reply["accuracy"] = m_trial->accuracy();
    if (request.value("checksum", false)) reply["checksum"] = m_trial->output_checksum();
    if (request.value("preview", false)) {
      const auto& parameters = m_trial->problem().parameters;
      const auto output = std::ranges::find(parameters, Parameter::Kind::output, &Parameter::kind);
      reply["preview"] = preview(m_trial->array(output->name), 10);
    }
    return reply;
  }

  std::unique_ptr<Device> m_device;
  std::optional<SharedMemory> m_lasting;
  std::optional<SharedMemory> m_large;
  std::unique_ptr<Trial> m_trial;
  std::uint64_t m_seed = 0;
  std::string m_own_rule;
  bool m_own_rule_alone = false;
};

}  // namespace

void serve_checker() {
  Checker checker;
  serve_requests([&](const Json& request) { return checker.answer(request); });
}

}  // namespace warpsmith::detail
