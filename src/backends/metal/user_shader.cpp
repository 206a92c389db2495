#include "backends/metal/user_shader.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "backends/c_stub.hpp"
#include "core/text.hpp"
#include "judge/solution.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail::metal {
namespace {

using Kind = Parameter::Kind;

constexpr std::string_view kMark = "warpsmith:";
constexpr std::size_t kMostLaunches = 64;
constexpr Index kMostPositions = std::numeric_limits<std::uint32_t>::max();
constexpr Index kMostScratch = Index{1} << 40;

constexpr const char* kStub = R"({}//
// The judge launches what the next line says. Add such lines for more kernels, which run in order
// and get the same buffers. A line `warpsmith: scratch(BYTES)` gives them memory at buffer({}).
// warpsmith: launch solution groups(ceil_div(count({}), 256)) threads(256)
#include <metal_stdlib>
using namespace metal;

kernel void solution({}) {{
  // Your code goes here.
}}
)";

std::string metal_type(const Parameter& parameter, DType dtype) {
  if (parameter.is_array()) {
    constexpr const char* kElements[] = {"float", "half", "bfloat", nullptr, "char",
                                         "uchar", "int",  "uint",   "ulong"};
    const char* element = kElements[static_cast<int>(dtype_of(parameter, dtype))];
    if (element == nullptr) fail(parameter.name, " holds doubles, which Metal does not have");
    return fmt::format("{}device {}*", parameter.kind == Kind::input ? "const " : "", element);
  }
  const std::string type = c_type(parameter, dtype);
  const char* value = type == "float"                    ? "float"
                      : type.find("size_t") != type.npos ? "ulong"
                                                         : "int";
  return fmt::format("constant {}{}", value, parameter.kind == Kind::shape ? '*' : '&');
}

std::string metal_name(const Parameter& parameter) {
  constexpr std::string_view kReserved[] = {"kernel",      "vertex",   "fragment",
                                            "device",      "constant", "thread",
                                            "threadgroup", "half",     "index"};
  return parameter.name + (std::ranges::count(kReserved, parameter.name) > 0 ? "_" : "");
}

Argument argument_for(const Parameter& parameter, const Arguments& given) {
  const Sizes& sizes = given.sizes();
  if (parameter.is_array()) return given.array(parameter.name).data;
  if (parameter.kind == Kind::scalar) return constant(sizes.scalar(parameter.name));
  if (parameter.kind == Kind::shape) {
    const Array& shape = given.array(parameter.name);
    std::string bytes(static_cast<const char*>(shape.data), shape.bytes());
    return bytes.empty() ? constant(Index{0}) : bytes;
  }
  // Always 64 bits, which a parameter declared as int also reads correctly.
  return constant(parameter.kind == Kind::rank ? Index{std::ssize(sizes.shape(parameter.shape))}
                                               : sizes[parameter.name]);
}

template <class Code>
auto blaming(const std::string& place, Code code) {
  try {
    return code();
  } catch (const Error& error) {
    throw Stopped(Verdict::build_error, fmt::format("{}: {}", place, error.what()));
  }
}

Index evaluate(const char* what, const Formula& formula, const Sizes& sizes, Index most) {
  const Index value = formula(sizes);
  if (value < 0 || value > most) fail(what, " is ", value, ", but must be from 0 to ", most);
  return value;
}

KernelLaunch with_geometry(KernelLaunch launch, const std::vector<Formula>& groups,
                           const std::vector<Formula>& threads, const Sizes& sizes) {
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const Index each =
        axis < threads.size() ? evaluate("threads", threads[axis], sizes, kMostPositions) : 1;
    const Index most = kMostPositions / std::max<Index>(each, 1);
    launch.threads[axis] = each;
    launch.groups[axis] = axis < groups.size() ? evaluate("groups", groups[axis], sizes, most) : 1;
  }
  return launch;
}

}  // namespace

std::string stub_text(const ProblemData& problem, DType dtype) {
  std::vector<std::string> parameters;
  parameters.reserve(problem.parameters.size());
  for (const Parameter& parameter : problem.parameters) {
    parameters.push_back(fmt::format("{} {} [[buffer({})]]", metal_type(parameter, dtype),
                                     metal_name(parameter), parameters.size()));
  }
  parameters.emplace_back("uint index [[thread_position_in_grid]]");
  return fmt::format(
      kStub,
      contract_comment(problem, dtype, "//", "On Metal, shapes are constants. The arrays are"),
      problem.parameters.size(),
      std::ranges::find(problem.parameters, Kind::output, &Parameter::kind)->name,
      fmt::join(parameters, ",\n                     "));
}

bool is_stub(std::string_view text) {
  const std::string code = bare_c_code(text);
  return code.starts_with("usingnamespacemetal;kernelvoidsolution(") && code.ends_with("){}") &&
         std::ranges::count(code, '{') == 1;
}

Recipe::Recipe(const SourceFile& source, const ProblemData& problem) {
  int number = 0;
  for (std::string_view line : split(source.text, "\n")) {
    ++number;
    line = trimmed(line);
    if (!line.starts_with("//")) continue;
    line = trimmed(line.substr(2));
    if (!line.starts_with(kMark)) continue;
    const std::string place = fmt::format("{}:{}", source.path.string(), number);
    blaming(place, [&] { read(line.substr(kMark.size()), place, problem); });
  }
  blaming(source.path.string(), [&] {
    if (m_steps.empty())
      fail("it needs a line such as `// warpsmith: launch solution groups(1) threads(256)`");
    if (problem.parameters.size() + (m_scratch ? 1 : 0) > kMostBindings)
      fail(problem.name, " needs more than Metal's ", kMostBindings, " buffers");
  });
}

void Recipe::read(std::string_view line, const std::string& place, const ProblemData& problem) {
  FormulaReader reader(line, problem);
  if (reader.take("launch")) {
    if (m_steps.size() == kMostLaunches) fail("a file can have up to ", kMostLaunches, " launches");
    m_steps.push_back(
        {place, reader.name(), reader.call("groups", 1, 3), reader.call("threads", 1, 3)});
  } else if (trimmed(line).starts_with("scratch")) {
    if (m_scratch) fail("there is already a scratch, at ", m_scratch_place);
    m_scratch = reader.call("scratch", 1, 1)[0];
    m_scratch_place = place;
  } else {
    fail("expected 'launch' or 'scratch' after '", kMark, "'");
  }
  reader.expect_end();
}

Plan Recipe::plan(const Arguments& given) const {
  const Sizes& sizes = given.sizes();
  Plan plan;
  std::vector<Argument> arguments;
  for (const Parameter& parameter : given.problem().parameters)
    arguments.push_back(argument_for(parameter, given));
  if (m_scratch) {
    arguments.emplace_back(plan.add_scratch(blaming(
        m_scratch_place, [&] { return evaluate("scratch", m_scratch, sizes, kMostScratch); })));
  }
  for (const Step& step : m_steps) {
    plan.launches.push_back(blaming(step.place, [&] {
      return with_geometry({.kernel = step.kernel, .arguments = arguments}, step.groups,
                           step.threads, sizes);
    }));
  }
  return plan;
}

}  // namespace warpsmith::detail::metal
