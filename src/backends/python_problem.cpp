#include "backends/python_problem.hpp"

#include <cstdio>
#include <memory>

#include "backends/backend.hpp"
#include "backends/installation.hpp"
#include "backends/python.hpp"
#include "core/memory.hpp"
#include "core/text.hpp"
#include "judge/problem_loader.hpp"
#include "judge/service.hpp"
#include "problems/foreign.hpp"

namespace warpsmith::detail {
namespace {

/// Takes a request as JSON, and gives the reply.
using Transport = std::function<std::string(const std::string&)>;

/// The problem's Python side, whose verbs are the methods of Session in session.py.
class Remote {
 public:
  Remote(std::string file, Transport transport)
      : m_file(std::move(file)), m_transport(std::move(transport)) {}

  Json ask(const char* verb, Json request = Json::object()) const {
    request.update({{"do", verb}, {"file", m_file}});
    const Json reply = Json::parse(m_transport(dump(request)), nullptr, false);
    if (reply.contains("result")) return reply["result"];
    if (reply.contains("out of memory")) throw OutOfMemory("PyTorch has no room for the reference");
    fail(m_file, ": ",
         reply.contains("error") ? reply["error"].get<std::string>()
                                 : "its description is over 1 MiB");
  }

  Json ask(const char* verb, const Sizes& sizes, Json request) const {
    Json& numbers = request["numbers"] = Json::object();
    for (const auto& [name, value] : sizes) {
      const bool real = std::holds_alternative<double>(value.held);
      numbers[name] = real ? Json(sizes.scalar(name)) : Json(sizes[name]);
    }
    return ask(verb, std::move(request));
  }

  /// The shapes, and any FLOPs and bytes.
  const Json& measure(const Sizes& sizes) {
    const std::string key = sizes.text();
    if (!m_measured.contains(key)) m_measured.emplace(key, ask("measure", sizes, Json::object()));
    return m_measured.at(key);
  }

 private:
  std::string m_file;
  Transport m_transport;
  std::map<std::string, Json> m_measured;
};

using Shared = std::shared_ptr<Remote>;

std::optional<DType> dtype_named(const std::string& name) {
  for (const DType dtype : {DType::f32, DType::f16, DType::bf16, DType::f64, DType::i8, DType::u8,
                            DType::i32, DType::i64}) {
    if (name_of(dtype) == name) return dtype;
  }
  return std::nullopt;
}

/// `given` counts the cases that the user gave, and is -1 for one that takes the defaults.
Generator drawing(const Shared& remote, const std::string& input, int given, bool gpu,
                  bool alternates = false) {
  const auto fill = [=](const Draw& draw) {
    remote->ask("draw", draw.sizes,
                {{"name", input},
                 {"given", given},
                 {"array", array_json(draw.array)},
                 {"seed", draw.seed},
                 {"run", draw.run}});
  };
  const Generator generator = gpu ? wherever(fill) : Generator(fill);
  return alternates ? alternating(generator, generator) : generator;
}

ReferenceFunction reference_of(const Shared& remote, const std::vector<Parameter>& parameters,
                               bool gpu) {
  const auto run = [=](Reference& ref) {
    Json arrays;
    for (const Parameter& parameter : parameters) {
      const std::string& name = parameter.name;
      if (parameter.is_read())
        arrays[name] = array_json(ref.input(name).array);
      else if (parameter.is_array())
        arrays[name] = array_json(ref.output(name).array);
    }
    const Json answer =
        remote->ask("reference", ref, {{"arrays", arrays}, {"honest", ref.in_fp32()}});
    for (const auto& [name, wanted] : answer.items()) {
      if (wanted.at("size") != ref.output(name).size())
        fail("the reference gave ", name, " another size");
      const std::uintptr_t address = wanted.at("address");
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it is the address of a tensor in this process.
      expect_array(ref, name, reinterpret_cast<const void*>(address), wanted.at("slack"));
    }
  };
  return {run, gpu};
}

void add_parameter(Problem& problem, const Json& parameter, const Shared& remote, bool gpu) {
  const std::string name = parameter.at("name");
  const std::string kind = parameter.at("kind");
  const Extents extents = [=](const Sizes& sizes) {
    return remote->measure(sizes).at("shapes").at(name).get<std::vector<Index>>();
  };
  const std::optional<DType> dtype = dtype_named(parameter.value("dtype", ""));
  if (kind == "input") problem.input(name, extents, drawing(remote, name, -1, gpu), dtype);
  if (kind == "in place") problem.in_place(name, extents, drawing(remote, name, -1, gpu), dtype);
  if (kind == "output") problem.output(name, extents, dtype);
  if (kind == "size") problem.size(name);
  if (kind == "integer") problem.integer(name);
  if (kind == "scalar") problem.scalar(name);
}

void add_case(Problem& problem, const Json& next, const Shared& remote, bool gpu) {
  Values values;
  Twist twist;
  for (const Parameter& parameter : problem.data().parameters) {
    const std::string& name = parameter.name;
    if (parameter.is_read())
      twist.inputs[name] =
          drawing(remote, name, next.value("given", -1), gpu, next.value("alternates", false));
    if (!parameter.has_value()) continue;
    const Json& number = next.at("numbers").at(name);
    if (parameter.kind == Parameter::Kind::scalar) {
      values.emplace_back(number.get<double>());
    } else {
      values.emplace_back(number.get<Index>());
    }
  }
  const std::string kind = next.at("kind");
  if (kind == "timed") problem.timed(next.at("note"), values, twist);
  if (kind == "edge") problem.edge(next.at("note"), values, twist);
  if (kind == "misaligned") problem.misaligned(values, twist);
}

/// Without `gpu`, arrays on the GPU reach Python as copies on the host.
ProblemData build(const Json& description, const Shared& remote, bool gpu) {
  Problem problem(description.at("name"));
  problem.describe(description.at("contract"))
      .tolerance(description.at("rtol"), description.at("atol"));
  if (description.at("measured")) problem.measure_precision();
  for (const Json& parameter : description.at("parameters"))
    add_parameter(problem, parameter, remote, gpu);
  for (const Json& next : description.at("cases")) add_case(problem, next, remote, gpu);
  for (const Json& entry : description.at("work")) {
    const std::string key = entry;
    const auto count = [=](const Sizes& sizes) {
      return remote->measure(sizes).at(key).get<double>();
    };
    key == "flops" ? problem.flops(count) : problem.bytes(count);
  }
  if (description.contains("passes")) problem.passes(description["passes"]);
  ProblemData data = problem.data();
  data.reference = reference_of(remote, data.parameters, gpu);
  return data;
}

/// Python, and the script that hosts problems.
std::vector<std::string> host_command() {
  return {python_worker().arguments[0],
          (installation_prefix() / "python" / "serve_problem.py").string()};
}

void host(Command& worker) {
  std::vector<std::string> arguments = host_command();
  arguments.push_back(library_path("warpsmith_judge").string());
  if (worker.arguments[0] == arguments[0]) {
    arguments.emplace_back("--script");
    arguments.insert(arguments.end(), worker.arguments.begin() + 1, worker.arguments.end());
  } else {
    arguments.push_back(worker.arguments.back());  // The back end of native_worker.
  }
  worker.arguments = arguments;
}

Transport child_process(const std::string& file) {
  const auto process =
      std::make_shared<Process>(Command{host_command()}, Process::Wiring::socket_on_input);
  return [process, file](const std::string& request) {
    process->channel().send(request);
    std::string reply;
    const Channel::Status status = process->channel().receive(reply, std::chrono::minutes(10));
    if (status == Channel::Status::late) fail(file, ": Python did not answer in 10 minutes");
    if (status == Channel::Status::closed) fail(file, ": Python ", process->wait(Seconds(5)).text);
    return reply;
  };
}

}  // namespace

bool is_python_file(const fs::path& file) { return lower_case(file.extension().string()) == ".py"; }

PythonProblem load_python_problem(const fs::path& file, bool host_only) {
  const SourceFile readable(file);
  if (const auto reason = why_no_python()) fail(file.string(), " needs Python, but ", *reason);
  const std::string path = fs::absolute(file).string();
  const auto remote = std::make_shared<Remote>(path, child_process(path));
  Json description = remote->ask("describe");
  description.update({{"file", path}, {"may_use_gpu", !host_only}});
  PythonProblem problem{build(description, remote, false), dump(description),
                        description.at("notes")};
  for (const Case& next : problem.data.cases) check_sizes(problem.data, next.sizes);
  return problem;
}

ProblemData described_problem(const Json& description) {
  const auto measures = [reply = dump({{"result", description.at("measures")}})](
                            const std::string&) { return reply; };
  return build(description, std::make_shared<Remote>(description.at("file"), measures), false);
}

void host_in_python(Command& worker) {
  const bool in_python = worker.arguments[0] == host_command()[0];
  if (!in_python) host(worker);
}

void host_python_problems(Task& task) {
  host(task.checker);
  if (task.contestant.trusted) host(task.contestant.worker);
  for (Contestant& peer : task.peers) host(peer.worker);
}

/// The callback's reply lasts until its next call.
extern "C" void warpsmith_host_python_problems(const char* (*callback)(const char* request)) {
  problem_host() = [callback](const Json& question) {
    return Json::parse(callback(dump(question).c_str()));
  };
  problem_loader() = [callback](const std::string& recipe) {
    if (!recipe.starts_with('{')) return load_problem(recipe);
    const Json description = Json::parse(recipe);
    const auto remote = std::make_shared<Remote>(
        description.at("file"),
        [callback](const std::string& request) { return callback(request.c_str()); });
    return build(description, remote, remote->ask("open", description).at("gpu"));
  };
}

extern "C" int warpsmith_serve_backend(const char* name) {
  try {
    serve_as(name);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "warpsmith: %s\n", error.what());
    return 2;
  }
}

}  // namespace warpsmith::detail
