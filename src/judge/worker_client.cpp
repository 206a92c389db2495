#include "judge/worker_client.hpp"

#include <fmt/format.h>

#include <random>

#include "warpsmith/error.hpp"

namespace warpsmith::detail {
namespace {

constexpr const char* kForged = "the process wrote to the judge's socket";

struct Allowance {
  const char* what;
  Seconds limit;
  Seconds used{0};
};

}  // namespace

void WorkerClient::start() {
  if (m_process) return;
  m_process = std::make_unique<Process>(m_command, Process::Wiring::socket_on_input);
  m_asked = false;
}

void WorkerClient::warm_up(Space space) {
  if (!is_fresh()) return;
  ask({{"do", "unload"}, {"space", space}}, Seconds(0));
  m_asked = false;
}

WorkerClient::Reply WorkerClient::ask(Json request, Seconds limit) {
  // For all but a solution's runs: starting up, importing, drawing inputs and the reference.
  const Seconds patience = std::max<Seconds>(std::chrono::minutes(10), limit);
  start();
  m_asked = true;
  static std::mt19937 ids{std::random_device()()};
  request["id"] = ids();
  m_process->channel().send(dump(request));

  Allowance check{request["do"] == "load" ? "loading" : "the check", patience};
  Allowance run{"a run", limit};
  Allowance compiler{"compiling", patience};
  Allowance* current = &check;
  std::string line;
  while (true) {
    const auto start = std::chrono::steady_clock::now();
    const Channel::Status status =
        m_process->channel().receive(line, current->limit - current->used);
    current->used += std::chrono::steady_clock::now() - start;
    if (status == Channel::Status::late) {
      return lost(Verdict::timeout, fmt::format("{} did not finish in {:g} s", current->what,
                                                current->limit.count()));
    }
    if (status == Channel::Status::closed) {
      return lost(Verdict::crash, "the process " + m_process->wait(Seconds(5)).text);
    }
    if (line == "enter" || line == "leave") {
      current = line == "enter" ? &run : &check;
    } else if (line == "pause" || line == "resume") {
      if (current != &check) current = line == "pause" ? &compiler : &run;
    } else {
      break;
    }
  }

  const Json reply = Json::parse(line, nullptr, false);
  Outcome outcome;
  try {
    if (reply.at("id") != request["id"]) return lost(Verdict::crash, kForged);
    if (!reply.contains("error")) outcome = reply.get<Outcome>();
  } catch (const std::exception&) {
    return lost(Verdict::crash, kForged);
  }
  if (reply.contains("error")) fail(reply["error"].get<std::string>());
  if (outcome.verdict == Verdict::crash) m_process.reset();
  return {outcome, reply};
}

bool WorkerClient::finish() {
  const std::unique_ptr<Process> process = std::move(m_process);
  if (!process) return true;
  process->channel().stop_sending();
  return process->wait(std::chrono::minutes(1)).success;
}

WorkerClient::Reply WorkerClient::lost(Verdict verdict, std::string detail) {
  m_process.reset();
  return {{verdict, std::move(detail)}, {}};
}

}  // namespace warpsmith::detail
