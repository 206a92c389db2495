// Triton, in a Python worker. Its built-in solutions are in python/warpsmith/_triton.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "backends/backend.hpp"
#include "backends/python.hpp"
#include "backends/python_stub.hpp"
#include "core/text.hpp"

namespace warpsmith::detail {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

/// Triton's own switch is honoured here, so that an interpreted run is never timed.
bool asks_for_interpreter() {
  return is_among(lower_case(environment("TRITON_INTERPRET").value_or("")),
                  {"1", "true", "on", "yes", "y"});
}

bool interprets(const Setup& setup) { return !setup.gpu || asks_for_interpreter(); }

class TritonBackend : public Backend {
 public:
  std::string name() const override { return "triton"; }
  std::vector<std::string> suffixes() const override { return {".py"}; }
  bool is_default(const Setup& /*setup*/) const override { return false; }

  bool implements(const ProblemData& problem) const override {
    return is_among(problem.family, {"rowwise", "reduce", "matmul", "pool"}) ||
           is_among(problem.name,
                    {"relu", "leaky-relu", "elu", "selu", "gelu", "sigmoid", "hard-sigmoid",
                     "soft-plus", "swish", "tanh", "vector-addition", "matrix-scalar",
                     "diagonal-matmul", "hinge-loss", "huber-loss", "kl-loss",
                     "scaled-dot-attention", "conv-1d", "int8-weight-gemm"});
  }

  std::string caveat(const Setup& setup) const override {
    if (!interprets(setup)) return {};
    return fmt::format(
        "Triton ran in its interpreter on the CPU, as {}; answers are checked, and nothing is "
        "timed",
        setup.gpu ? "TRITON_INTERPRET is set" : "there is no GPU");
  }

  Place place(const Setup& setup) const override {
    if (!interprets(setup)) return cuda_place(setup);
    Place place = host_place();
    place.quick_bytes = 256 << 10;
    return place;
  }

  std::string stub_text(const ProblemData& problem, DType dtype) const override {
    return python_stub_text(problem, dtype);
  }
  bool is_stub(std::string_view text) const override { return is_python_stub(text); }

  Prepared built_in(const ProblemData& /*problem*/, const Setup& setup) const override {
    return prepare(Json::object(), setup);
  }

  Prepared from_source(const SourceFile& source, const ProblemData& problem,
                       const Setup& setup) const override {
    return prepare(
        {{"file", fs::absolute(source.path).string()},
         {"needs", fmt::format("{} needs: {}", problem.name, python_signature(problem))}},
        setup);
  }

 private:
  Prepared prepare(Json solution, const Setup& setup) const {
    if (const auto reason = why_no_python()) return Outcome{Verdict::skipped, *reason};
    const bool interpreted = interprets(setup);
    if (interpreted && setup.dtype == DType::bf16)
      return Outcome{Verdict::skipped, "Triton's interpreter has no BF16 arithmetic"};
    const bool built_in = !solution.contains("file");
    solution.update({{"runner", name()},
                     {"interpreted", interpreted},
                     {"architecture", setup.gpu ? setup.gpu->architecture : kDefaultArchitecture}});
    const Space space = place(setup).space;
    Command worker = on_chosen_gpu(python_worker(), space, setup);
    worker.arguments.emplace_back("triton");
    worker.environment.emplace("TRITON_INTERPRET",
                               "0");  // The worker starts the interpreter itself.
    return Contestant{.name = name(),
                      .space = space,
                      .worker = worker,
                      .solution = solution,
                      .trusted = built_in,
                      .timeable = !interpreted};
  }
};

}  // namespace

const Backend& triton_backend() {
  static const TritonBackend backend;
  return backend;
}

}  // namespace warpsmith::detail
