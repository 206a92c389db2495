// Plain C++ on the host. Its built-in solution is the problem's reference.
#include "backends/backend.hpp"
#include "backends/c_stub.hpp"
#include "backends/compiler.hpp"

namespace warpsmith::detail {
namespace {

class CpuBackend : public Backend {
 public:
  std::string name() const override { return "cpu"; }
  std::vector<std::string> suffixes() const override { return {".cpp", ".cc", ".cxx"}; }
  bool implements(const ProblemData& /*problem*/) const override { return true; }
  bool is_default(const Setup& /*setup*/) const override { return true; }
  Place place(const Setup& /*setup*/) const override { return host_place(); }

  std::string stub_text(const ProblemData& problem, DType dtype) const override {
    return c_stub_text(problem, dtype, Space::host);
  }
  bool is_stub(std::string_view text) const override { return is_c_stub(text); }

  Prepared built_in(const ProblemData& /*problem*/, const Setup& /*setup*/) const override {
    return Contestant{.name = name(),
                      .worker = native_worker(name()),
                      .solution = Json::object(),
                      .trusted = true};
  }

  Prepared from_source(const SourceFile& source, const ProblemData& problem,
                       const Setup& setup) const override {
    const Compiled compiled =
        compile_solution(source, problem, setup.dtype, {kDefaultArchitecture, setup.compile_flags});
    if (compiled.library.empty()) return Outcome{Verdict::build_error, compiled.errors};
    return Contestant{.name = name(),
                      .worker = native_worker(name()),
                      .solution = {{"library", compiled.library.string()}, {"symbol", "solution"}}};
  }
};

}  // namespace

const Backend& cpu_backend() {
  static const CpuBackend backend;
  return backend;
}

}  // namespace warpsmith::detail
