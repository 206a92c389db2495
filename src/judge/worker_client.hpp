// The judge's side of a worker or the checker: starts it on demand, and turns its death or silence
// into a verdict.
#pragma once

#include <memory>

#include "core/process.hpp"
#include "judge/result_json.hpp"

namespace warpsmith::detail {

class WorkerClient {
 public:
  explicit WorkerClient(Command command) : m_command(std::move(command)) {}

  struct Reply {
    Outcome outcome;
    Json figures;
  };
  /// Lets it start up while the judge does something else.
  void start();
  /// Starts it and waits until it has opened its device. It is still fresh afterwards.
  void warm_up(Space space);
  /// Ends it, with all that it holds.
  void stop() { m_process.reset(); }
  /// Whether it has yet to run anything.
  bool is_fresh() const { return !m_process || !m_asked; }

  /// `limit` is for the solution's code. After a crash or a timeout the next
  /// request starts a new process.
  Reply ask(Json request, Seconds limit);

  /// Lets the worker end by itself, as a tool that wraps it needs. False if it fails.
  bool finish();

 private:
  Reply lost(Verdict verdict, std::string detail);

  Command m_command;
  std::unique_ptr<Process> m_process;
  bool m_asked = false;
};

}  // namespace warpsmith::detail
