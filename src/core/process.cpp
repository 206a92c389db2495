#include "core/process.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <set>
#include <sstream>
#include <thread>
#include <utility>

#include "warpsmith/error.hpp"

#ifdef __linux__
#include <sys/prctl.h>
#endif

#ifdef __APPLE__
#include <crt_externs.h>
#define environ (*_NSGetEnviron())  // A shared library cannot name it there.
#endif

namespace warpsmith::detail {
namespace {

using Clock = std::chrono::steady_clock;

volatile std::sig_atomic_t interrupted = 0;

std::vector<char*> as_argv(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

std::vector<std::string> merged_environment(const std::map<std::string, std::string>& added) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!added.contains(std::string(*entry, std::strcspn(*entry, "="))))
      entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : added) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

/// The children that are no strays. Null until orphans are adopted.
std::set<pid_t>* known_children = nullptr;

std::vector<pid_t> children() {
  std::vector<pid_t> found;
  std::error_code error;
  for (fs::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    const auto pid = static_cast<pid_t>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    if (pid == 0) continue;
    std::string status;
    std::ifstream file(entry->path() / "stat");
    std::getline(file, status, '\0');
    // The program's name, in brackets, may hold anything. Its state and its parent follow.
    std::istringstream fields(status.substr(status.rfind(')') + 1));
    char state = 0;
    if (pid_t parent = 0; fields >> state >> parent && parent == getpid()) found.push_back(pid);
  }
  return found;
}

/// Returns 0, or the number of an error.
int spawn(const Command& command, int input, int output, pid_t& pid) {
  if (command.starter) {
    pid = command.starter(input, output);
    if (pid < 0) return EAGAIN;
    setpgid(pid, pid);
    return 0;
  }
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  if (input >= 0) {
    posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  if (!command.folder.empty())
    posix_spawn_file_actions_addchdir_np(&actions, command.folder.c_str());
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  std::vector<std::string> arguments = command.arguments;
  std::vector<std::string> variables = merged_environment(command.environment);
  const int error = posix_spawn(&pid, arguments.at(0).c_str(), &actions, &attributes,
                                as_argv(arguments).data(), as_argv(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  return error;
}

}  // namespace

class Relay {
 public:
  Relay() {
    if (pipe(m_ends) != 0) fail("cannot make a pipe: ", std::strerror(errno));
    for (const int end : m_ends) fcntl(end, F_SETFD, FD_CLOEXEC);
    m_thread = std::thread([this] { pass_on(); });
  }
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() {
    m_ending = true;
    close(m_ends[1]);
    m_thread.join();
    close(m_ends[0]);
  }

  int input() const { return m_ends[1]; }

 private:
  void pass_on() const {
    constexpr std::size_t kMostBytes = 1 << 20;
    std::vector<char> block(1 << 16);
    // A process that escaped may hold the pipe open, so silence ends it too.
    for (std::size_t total = 0; !m_ending || total <= kMostBytes;) {
      const bool ending = m_ending;
      pollfd waiting{m_ends[0], POLLIN, 0};
      if (poll(&waiting, 1, 100) < 1) {
        if (ending) return;
        continue;
      }
      const ssize_t count = read(m_ends[0], block.data(), block.size());
      if (count == 0) return;
      if (count < 0 || total > kMostBytes) continue;
      std::fwrite(block.data(), 1, std::min<std::size_t>(count, kMostBytes - total), stderr);
      total += count;
      if (total > kMostBytes)
        std::fputs("\n[The rest of what it printed is left out, after 1 MiB.]\n", stderr);
    }
  }

  int m_ends[2] = {};
  std::atomic<bool> m_ending = false;
  std::thread m_thread;
};

void adopt_orphans() {
#ifdef __linux__
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  const std::vector<pid_t> earlier = children();
  known_children = new std::set<pid_t>(earlier.begin(), earlier.end());
#endif
}

void end_strays() {
  for (bool found = known_children != nullptr; found;) {
    found = false;
    for (const pid_t pid : children()) {
      if (known_children->contains(pid) || kill(pid, SIGKILL) != 0) continue;
      found = waitpid(pid, nullptr, 0) == pid || found;
    }
  }
}

void catch_interrupts() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // One that the caller ignores, as nohup does, stays ignored.
    if (std::signal(signal, [](int) { interrupted = 1; }) == SIG_IGN && signal == SIGHUP) {
      std::signal(signal, SIG_IGN);
    }
  }
}

Channel::~Channel() { close(m_descriptor); }

Channel::Status Channel::receive(std::string& line, Seconds limit) {
  constexpr std::size_t kLongestLine = 1 << 20;
  const auto deadline = Clock::now() + limit;
  while (true) {
    if (interrupted != 0) throw Interrupted();
    const std::size_t end = std::min(m_pending.find('\n'), kLongestLine);
    if (end < m_pending.size()) {
      line = m_pending.substr(0, end);
      m_pending.erase(0, end + 1);
      return Status::line;
    }
    const double left = Seconds(deadline - Clock::now()).count();
    if (left <= 0) return Status::late;
    pollfd waiting{m_descriptor, POLLIN, 0};
    if (poll(&waiting, 1, static_cast<int>(std::min(left, 0.2) * 1000) + 1) <= 0) continue;
    char block[4096];
    const ssize_t count = read(m_descriptor, block, sizeof block);
    if (count > 0) {
      m_pending.append(block, count);
    } else if (count == 0 || errno != EINTR) {
      if (m_pending.empty()) return Status::closed;
      m_pending += '\n';
    }
  }
}

void Channel::send(std::string_view line) const {
  const std::string whole = fmt::format("{}\n", line);
  for (std::size_t sent = 0; sent < whole.size();) {
    const ssize_t count =
        ::send(m_descriptor, whole.data() + sent, whole.size() - sent, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    sent += std::max<ssize_t>(count, 0);
  }
}

void Channel::stop_sending() const { shutdown(m_descriptor, SHUT_WR); }

Process::Process(const Command& command, Wiring wiring) : m_channel(start(command, wiring)) {}

int Process::start(const Command& command, Wiring wiring) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
    fail("cannot make a socket: ", std::strerror(errno));
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);

  if (wiring == Wiring::socket_on_input) m_relay = std::make_unique<Relay>();
  const int error = m_relay ? spawn(command, ends[1], m_relay->input(), m_pid)
                            : spawn(command, -1, ends[1], m_pid);
  close(ends[1]);
  if (error != 0) {
    close(ends[0]);
    fail("cannot start ", command.arguments[0], ": ", std::strerror(error));
  }
  if (known_children != nullptr) known_children->insert(m_pid);
  return ends[0];
}

int Process::end() {
  const pid_t pid = std::exchange(m_pid, 0);
  kill(-pid, SIGKILL);
  kill(pid, SIGKILL);  // It may have left its group.
  int status = 0;
  while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
  }
  if (known_children != nullptr) known_children->erase(pid);
  end_strays();
  return status;
}

Process::~Process() {
  if (m_pid != 0) end();
}

Process::Exit Process::wait(Seconds grace) {
  if (m_pid == 0) return {false, "had already ended"};
  // It is left unreaped until its group is killed, so that the id cannot have been reused.
  const auto deadline = Clock::now() + grace;
  while (Clock::now() < deadline && interrupted == 0) {
    siginfo_t info{};
    if (waitid(P_PID, m_pid, &info, WEXITED | WNOHANG | WNOWAIT) != 0 || info.si_pid != 0) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  const int status = end();
  if (interrupted != 0) throw Interrupted();
  if (WIFSIGNALED(status)) {
    return {false, fmt::format("was killed by signal {} ({})", WTERMSIG(status),
                               strsignal(WTERMSIG(status)))};
  }
  return {WEXITSTATUS(status) == 0, fmt::format("exited with status {}", WEXITSTATUS(status))};
}

Output run_to_end(const Command& command, Seconds limit) {
  constexpr std::size_t kLongestText = 1 << 16;
  Process process(command, Process::Wiring::socket_on_output);
  const auto deadline = Clock::now() + limit;
  std::string text;
  std::string line;
  Channel::Status status{};
  while ((status = process.channel().receive(line, deadline - Clock::now())) ==
         Channel::Status::line) {
    if (text.size() < kLongestText) text += line + '\n';
  }
  if (status == Channel::Status::late) {
    return {false, fmt::format("{}{} did not finish in {:g} s\n", text, command.arguments[0],
                               limit.count())};
  }
  return {process.wait(Seconds(10)).success, text};
}

}  // namespace warpsmith::detail
