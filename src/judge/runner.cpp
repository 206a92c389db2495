#include "judge/runner.hpp"

#include <algorithm>

#include "core/memory.hpp"

namespace warpsmith::detail {
namespace {

using Clock = std::chrono::steady_clock;

Json timer_json(bool cold, int runs = 1) { return {{"cold", cold}, {"runs", runs}}; }

}  // namespace

WorkerClient::Reply ask_checker(WorkerClient& checker, Json request, Space space) {
  request["space"] = space;
  WorkerClient::Reply reply = checker.ask(std::move(request), Seconds(0));
  const Verdict verdict = reply.outcome.verdict;
  if (verdict == Verdict::skipped) throw OutOfMemory(reply.outcome.detail);
  if (verdict != Verdict::pass && verdict != Verdict::wrong)
    fail("the checker failed: ", reply.outcome.detail);
  return reply;
}

bool Runner::is_direct(const Contestant& contestant, const TrialSettings& settings) {
  return contestant.trusted && settings.space == Space::device && settings.guards;
}

WorkerClient::Reply Runner::ask_worker(Json request, Seconds limit) {
  request["space"] = m_contestant->space;
  return m_worker->ask(std::move(request), limit);
}

WorkerClient::Reply Runner::load(bool timing) {
  Json request = m_case->request;
  request.update({{"solution", m_contestant->solution},
                  {"trusted", m_contestant->trusted},
                  {"direct", is_direct(*m_contestant, m_case->settings)}});
  request["solution"].update({{"timed", timing},
                              {"edge", request.value("edge", false)},
                              {"limit", m_limit.count()},
                              {"precision", name_of(m_case->settings.precision)}});
  if (!m_contestant->trusted) request.erase("problem_library");
  const bool fresh = m_worker->is_fresh();
  WorkerClient::Reply reply = ask_worker(request, m_limit);
  // Only a process in which a solution has not run is believed when it cannot take a case.
  if (fresh || m_contestant->trusted || reply.outcome.verdict == Verdict::pass ||
      is_failure(reply.outcome.verdict))
    return reply;
  m_worker->stop();
  return ask_worker(request, m_limit);
}

void Runner::unload() {
  if (!m_worker->is_fresh()) ask_worker({{"do", "unload"}}, m_limit);
}

Index Runner::next_run() {
  const Index number = m_runs++;
  return m_case->settings.official ? 2 * number : number;
}

Runner::Run Runner::run(Index number, const Json& timer, const Json& checks) {
  const Space space = m_contestant->space;
  ask_checker(*m_case->checker, {{"do", "prepare"}, {"run", number}}, space);
  Json request = {{"do", "run"}};
  if (!timer.is_null()) request["timer"] = timer;
  auto [outcome, figures] =
      ask_worker(request, !timer.is_null() && timer.at("runs") > 1 ? 10 * m_limit : m_limit);
  // An interpreter may be unable to run a case. A solution has no such excuse.
  if (outcome.verdict != Verdict::pass && !is_failure(outcome.verdict) && !m_contestant->trusted &&
      m_contestant->timeable)
    return {{Verdict::crash,
             "it gave up on the case" + (outcome.detail.empty() ? "" : ": " + outcome.detail)}};
  if (outcome.verdict != Verdict::pass) return {outcome};
  if (!figures["us"].is_number() || (!timer.is_null() && figures["us"] <= 0))
    return {{Verdict::crash, "the process wrote to the judge's socket"}};
  if (checks.is_null()) return {outcome, figures};

  request = checks;
  request.update(
      {{"do", "verify"}, {"explain", !m_peer}, {"dump", m_peer ? "" : m_case->dump.string()}});
  const WorkerClient::Reply judged = ask_checker(*m_case->checker, request, space);
  outcome = judged.outcome;
  figures.update(judged.figures);
  if (const Accuracy accuracy = figures.at("accuracy"); accuracy.error > m_accuracy.error)
    m_accuracy = accuracy;
  if (outcome.verdict != Verdict::pass && !timer.is_null())
    outcome.detail = "in a timed run, " + outcome.detail;
  return {outcome, figures};
}

Outcome Runner::check() {
  const Index number = next_run();
  const bool twice = m_contestant->repeatable && m_case->settings.guards;
  const Json checks = {{"checksum", twice}};
  const Run first = run(number, {}, checks);
  if (first.outcome.verdict != Verdict::pass || !twice) return first.outcome;
  const Run second = run(number, {}, {{"only_checksum", true}});
  if (second.outcome.verdict != Verdict::pass ||
      first.figures.at("checksum") == second.figures.at("checksum"))
    return second.outcome;
  return {Verdict::wrong, "gave other bits on a second run with the same input"};
}

Outcome Runner::time_cold(int count) {
  const auto start = Clock::now();
  for (int taken = 0, retakes = 0; taken < count;) {
    const Index number = next_run();
    // The other distribution is there to be checked, so a peer need not run it.
    const bool counts = !m_case->alternates || number % 2 == 0;
    if (!counts && m_peer) continue;
    const Run timed = run(number, timer_json(true), m_peer ? Json() : Json::object());
    if (timed.outcome.verdict != Verdict::pass) return timed.outcome;
    if (!counts || (timed.figures.value("compiled", Json()) == true && retakes++ < count)) continue;
    m_samples.push_back(timed.figures.at("us"));
    m_waited += timed.figures.value("waited", Json()) == true ? 1 : 0;
    ++taken;
  }
  m_spent += Clock::now() - start;
  return {};
}

Outcome Runner::time_warm() {
  const Json checks = m_peer ? Json() : Json{{"preview", true}};
  const auto keep_preview = [&](const Run& done) {
    m_preview = done.figures.value("preview", m_preview);
  };
  for (int i = 0; i < kWarmUps; ++i) {
    const Run single = run(next_run(), timer_json(false), checks);
    if (single.outcome.verdict != Verdict::pass) return single.outcome;
    m_single_us = std::min<double>(m_single_us, single.figures.at("us"));
    keep_preview(single);
  }
  m_runs += m_runs % 2;
  const Run loop =
      run(next_run(), timer_json(false, kWarmRuns), m_case->in_place ? Json() : checks);
  if (loop.outcome.verdict != Verdict::pass) return loop.outcome;
  m_samples.push_back(loop.figures.at("us"));
  keep_preview(loop);
  return {};
}

bool Runner::has_own_kernel() {
  ask_checker(*m_case->checker, {{"do", "prepare"}, {"run", next_run()}}, m_contestant->space);
  const Json figures = ask_worker({{"do", "kernels"}}, 10 * m_limit).figures;
  return !figures.contains("own") || figures["own"] != false;
}

WorkerClient::Reply Runner::observe(const char* verb) {
  m_runs += m_runs % 2;
  ask_checker(*m_case->checker, {{"do", "prepare"}, {"run", next_run()}}, m_contestant->space);
  return ask_worker({{"do", verb}}, 10 * m_limit);
}

Outcome Runner::profile() { return observe("profile").outcome; }

std::vector<KernelUse> Runner::kernels() {
  const auto [outcome, figures] = observe("watch");
  if (outcome.verdict != Verdict::pass) fail(outcome.detail);
  if (!figures.contains("kernels")) fail(figures.value("error_text", "there was no answer"));
  return figures["kernels"];
}

}  // namespace warpsmith::detail
