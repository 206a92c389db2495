// Child processes with time limits. No shell is involved, so arguments stay text.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/files.hpp"

namespace warpsmith::detail {

using Seconds = std::chrono::duration<double>;

/// Thrown from a wait after SIGINT, SIGTERM or SIGHUP, once catch_interrupts has been called.
class Interrupted : public std::exception {};
void catch_interrupts();

/// From now on, processes that this one's descendants leave behind become its children, on Linux.
void adopt_orphans();
/// Kills the children that came since then, but for those of a Process, and theirs in turn.
void end_strays();

struct Command {
  std::vector<std::string> arguments;              ///< The first is the program's path.
  std::map<std::string, std::string> environment;  ///< Added to this process's.
  fs::path folder;
  /// If set, it makes the child in place of the program, for Wiring::socket_on_input. It gets the
  /// descriptors for the child's input and outputs, and returns the child's id or -1.
  std::function<pid_t(int input, int output)> starter;
};

/// One end of a socket that carries lines.
class Channel {
 public:
  explicit Channel(int descriptor) : m_descriptor(descriptor) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  enum class Status { line, closed, late };
  /// Waits up to `limit` for a whole line.
  Status receive(std::string& line, Seconds limit);
  /// A closed peer shows in the next receive.
  void send(std::string_view line) const;
  void stop_sending() const;

 private:
  int m_descriptor;
  std::string m_pending;
};

/// Passes what a child prints on to standard error, up to a limit.
class Relay;

/// A child in a process group of its own, which dies with this object, as do any strays.
class Process {
 public:
  enum class Wiring {
    socket_on_input,   ///< The start of what it prints goes to our standard error.
    socket_on_output,  ///< For both its outputs.
  };

  Process(const Command& command, Wiring wiring);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  Channel& channel() { return m_channel; }

  struct Exit {
    bool success;
    std::string text;  ///< "exited with status 3", "was killed by SIGSEGV (...)".
  };
  /// Gives it `grace` to end, then kills it.
  Exit wait(Seconds grace);

 private:
  int start(const Command& command, Wiring wiring);

  int end();

  pid_t m_pid = 0;
  std::unique_ptr<Relay> m_relay;
  Channel m_channel;
};

struct Output {
  bool success;
  std::string text;  ///< Both streams, cut short if very long.
};

Output run_to_end(const Command& command, Seconds limit);

}  // namespace warpsmith::detail
