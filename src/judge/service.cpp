#include "judge/service.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <mutex>
#include <thread>

#include "core/memory.hpp"
#include "core/process.hpp"
#include "judge/problem_loader.hpp"
#include "judge/solution.hpp"

namespace warpsmith::detail {
namespace {

/// A process serves one socket.
Channel* served_channel = nullptr;
std::mutex sending;

/// Moves the socket off standard input, where a solution might read from it.
int take_socket() {
  const int socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 100);
  if (socket < 0 || std::freopen("/dev/null", "r", stdin) == nullptr)
    fail("a worker needs a socket on its standard input");
  return socket;
}

Json reply_to(const Json& request, const std::function<Json(const Json&)>& answer) {
  try {
    Json reply = Outcome{};
    reply.update(answer(request));
    return reply;
  } catch (const Stopped& stopped) {
    return Outcome{stopped.verdict, stopped.what()};
  } catch (const OutOfMemory& error) {
    return Outcome{Verdict::skipped, error.what()};
  } catch (const std::exception& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

void serve_requests(const std::function<Json(const Json&)>& answer) {
  const int socket = take_socket();
  const rlimit no_core_files{0, 0};
  setrlimit(RLIMIT_CORE, &no_core_files);
  std::signal(SIGTTOU, SIG_IGN);  // A worker is outside the terminal's group, but may print.
  adopt_orphans();
  // Neither a hanging solution nor its children may outlive a judge that was killed.
  std::thread([socket] {
    pollfd hang_up{socket, POLLHUP, 0};  // macOS reports only what is asked for.
    while (poll(&hang_up, 1, -1) < 1) {
    }
    if ((hang_up.revents & POLLHUP) == 0) return;
    end_strays();
    _exit(1);
  }).detach();

  Channel channel(fcntl(socket, F_DUPFD_CLOEXEC, socket));
  served_channel = &channel;
  for (std::string line;
       channel.receive(line, std::chrono::hours(24 * 365)) == Channel::Status::line;) {
    const Json request = Json::parse(line);
    Json reply = reply_to(request, answer);
    reply["id"] = request.at("id");
    std::fflush(stdout);
    tell_judge(dump(reply));
  }
  end_strays();
  const std::lock_guard lock(sending);
  served_channel = nullptr;
}

void tell_judge(std::string_view line) {
  const std::lock_guard lock(sending);
  if (served_channel != nullptr) served_channel->send(line);
}

Json array_json(const Array& array) {
  return {{"address", reinterpret_cast<std::uintptr_t>(array.data)},
          {"size", array.size},
          {"dtype", name_of(array.dtype)},
          {"on_gpu", array.space == Space::device}};
}

Json case_json(const ProblemData& problem, std::size_t index, const Case& test_case,
               const TrialSettings& settings) {
  Json sizes = Json::object(), parameters = Json::array();
  for (const auto& entry : test_case.sizes)
    std::visit([&](const auto& value) { sizes[entry.first] = value; }, entry.second.held);
  for (const Parameter& parameter : problem.parameters) {
    parameters.push_back({{"kind", parameter.kind},
                          {"name", parameter.name},
                          {"extents", parameter.extents(test_case.sizes)},
                          {"shape", parameter.shape},
                          {"space", parameter.space},
                          {"wide", parameter.wide},
                          {"in_place", parameter.in_place}});
    if (parameter.dtype) parameters.back()["dtype"] = *parameter.dtype;
  }
  return {{"problem", problem.name},
          {"family", problem.family},
          {"parameters", parameters},
          {"case", index},
          {"sizes", sizes},
          {"misaligned", test_case.misaligned},
          {"dtype", settings.dtype},
          {"space", settings.space},
          {"zero_outputs", settings.zero_outputs},
          {"guards", settings.guards},
          {"official", settings.official},
          {"precision", settings.precision}};
}

TrialSettings read_settings(const Json& request) {
  return {request.at("dtype"),  request.at("space"),    request.at("zero_outputs"),
          request.at("guards"), request.at("official"), request.at("precision")};
}

const ProblemData& find_problem(const Json& request) {
  static auto& loaded = *new std::map<std::string, ProblemData>;  // Python is gone before exit.
  const std::string library = request.at("problem_library");
  if (library.empty())
    return *std::ranges::find(built_in_problems(), request.at("problem").get<std::string>(),
                              &ProblemData::name);
  if (!loaded.contains(library)) loaded.emplace(library, problem_loader()(library));
  return loaded.at(library);
}

ProblemData read_signature(const Json& request) {
  ProblemData problem{.name = request.at("problem"), .family = request.at("family")};
  for (const Json& json : request.at("parameters")) {
    Parameter& parameter = problem.parameters.emplace_back(
        Parameter{.kind = json.at("kind"),
                  .name = json.at("name"),
                  .extents = [extents = json.at("extents").get<std::vector<Index>>()](
                                 const Sizes&) { return extents; },
                  .shape = json.at("shape"),
                  .space = json.at("space"),
                  .wide = json.at("wide"),
                  .in_place = json.at("in_place")});
    if (json.contains("dtype")) parameter.dtype = json["dtype"].get<DType>();
  }
  return problem;
}

Case read_case(const Json& request, const ProblemData& problem) {
  Case test_case =
      problem.cases.empty() ? Case{Case::Kind::edge} : problem.cases.at(request.at("case"));
  request.at("misaligned").get_to(test_case.misaligned);
  for (const auto& [name, value] : request.at("sizes").items()) {
    if (value.is_array()) {
      test_case.sizes.set(name, value.get<std::vector<Index>>());
    } else {
      test_case.sizes.set(
          name, value.is_number_float() ? Value(value.get<double>()) : Value(value.get<Index>()));
    }
  }
  return test_case;
}

}  // namespace warpsmith::detail
