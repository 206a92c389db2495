#include "backends/native.hpp"

#include <dlfcn.h>

#include "backends/c_call.hpp"
#include "judge/expected.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

class Baseline : public Solution {
 public:
  void bind(const Arguments& arguments) override {
    m_arrays = &arguments.arrays();
    m_expected = std::make_unique<Expected>(arguments.problem(), arguments.sizes(), Space::host);
  }

  void run() override {
    m_expected->reset(m_arrays->inputs(), m_arrays->outputs());
    m_expected->store();
  }

 private:
  const CaseArrays* m_arrays = nullptr;
  std::unique_ptr<Expected> m_expected;
};

class LibraryFunction : public Solution {
 public:
  // The library stays loaded, as its kernels are registered with the driver.
  LibraryFunction(const std::string& path, const std::string& symbol) {
    void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) throw Stopped(Verdict::build_error, dlerror());
    m_function = dlsym(library, symbol.c_str());
    m_last_error = reinterpret_cast<const char* (*)()>(dlsym(library, "warpsmith_last_error"));
    m_launches = static_cast<long*>(dlsym(library, "warpsmith_launches"));
    if (m_function != nullptr) return;
    if (symbol == "solution")
      throw Stopped(Verdict::build_error, "`solution` must be declared extern \"C\"");
    throw Stopped(Verdict::stub, "not implemented");
  }

  void bind(const Arguments& arguments) override {
    const auto pointer_to = [&](const Parameter& array) {
      return arguments.array(array.name).data;
    };
    if (m_launches != nullptr) *m_launches = 0;
    m_call = std::make_unique<CCall>(arguments.problem(), arguments.sizes(), pointer_to);
  }

  void run() override { (*m_call)(m_function); }

  void collect() override {
    const char* error = m_last_error != nullptr ? m_last_error() : nullptr;
    if (error == nullptr) return;
    // An empty message is how a peer declines a case.
    throw Stopped(*error == '\0' ? Verdict::stub : Verdict::crash, error);
  }

  bool has_own_kernel() override { return m_launches == nullptr || *m_launches > 0; }

 private:
  long* m_launches = nullptr;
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
