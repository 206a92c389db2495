#include "backends/native.hpp"

#include <dlfcn.h>

#include "backends/c_call.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

class Baseline : public Solution {
 public:
  void bind(Trial& trial) override { m_trial = &trial; }
  void run() override { m_trial->solve_with(m_trial->problem().baseline); }

 private:
  Trial* m_trial = nullptr;
};

class LibraryFunction : public Solution {
 public:
  // The library stays loaded, as its kernels are registered with the driver.
  LibraryFunction(const std::string& path, const std::string& symbol) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw Stopped(Verdict::build_error, dlerror());
    m_function = dlsym(library, symbol.c_str());
    m_last_error = reinterpret_cast<const char* (*)()>(dlsym(library, "warpsmith_last_error"));
    if (m_function != nullptr) return;
    if (symbol == "solution")
      throw Stopped(Verdict::build_error, "`solution` must be declared extern \"C\"");
    throw Stopped(Verdict::stub, "not implemented");
  }

  void bind(Trial& trial) override {
    const auto pointer_to = [&](const Parameter& array) { return trial.array(array.name).data; };
    m_call = std::make_unique<CCall>(trial.problem(), trial.sizes(), pointer_to);
  }

  void run() override { (*m_call)(m_function); }

  void collect() override {
    const char* error = m_last_error != nullptr ? m_last_error() : nullptr;
    if (error == nullptr) return;
    // An empty message is how a peer declines a case.
    throw Stopped(*error == '\0' ? Verdict::stub : Verdict::crash, error);
  }

 private:
  void* m_function = nullptr;
  const char* (*m_last_error)() = nullptr;
  std::unique_ptr<CCall> m_call;
};

}  // namespace

std::unique_ptr<Solution> make_native_solution(const Json& description,
                                               const ProblemData& /*problem*/) {
  if (!description.contains("library")) return std::make_unique<Baseline>();
  return std::make_unique<LibraryFunction>(description["library"], description.at("symbol"));
}

std::string library_symbol(const ProblemData& problem, DType dtype) {
  const std::string name = "warpsmith_solution_" + c_name(problem);
  return dtype == DType::f32 ? name : name + "_" + std::string(name_of(dtype));
}

}  // namespace warpsmith::detail
