#include "backends/installation.hpp"

#include <dlfcn.h>

namespace warpsmith::detail {
namespace {

/// Only a build folder links to a checkout.
std::optional<fs::path> checkout() {
  const fs::path link = installation_prefix() / "python";
  std::error_code error;
  if (!fs::is_symlink(link, error)) return std::nullopt;
  const fs::path python = fs::canonical(link, error);
  if (error) return std::nullopt;
  return python.parent_path();
}

/// The Python of the checkout's .venv, if that has PyTorch.
std::optional<fs::path> checkout_python() {
  const std::optional<fs::path> root = checkout();
  if (!root) return std::nullopt;
  const fs::path venv = *root / ".venv";
  std::error_code error;
  for (const fs::directory_entry& version : fs::directory_iterator(venv / "lib", error)) {
    if (fs::exists(version.path() / "site-packages/torch", error))
      return find_program((venv / "bin/python").string());
  }
  return std::nullopt;
}

}  // namespace

fs::path installation_prefix() {
  static const fs::path prefix = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<void*>(&library_path), &self);
    return fs::canonical(self.dli_fname).parent_path().parent_path();
  }();
  return prefix;
}

fs::path library_path(const std::string& name) {
  return installation_prefix() / "lib" / ("lib" + name + WARPSMITH_LIBRARY_SUFFIX);
}

bool library_exports(const std::string& symbol) {
  static void* const library = dlopen(library_path("warpsmith").c_str(), RTLD_LAZY | RTLD_LOCAL);
  return library != nullptr && dlsym(library, symbol.c_str()) != nullptr;
}

std::optional<fs::path> find_cuda_tool(const std::string& name) {
  if (auto found = find_program(name)) return found;
  const std::string toolkit =
      environment("CUDA_HOME").value_or(environment("CUDA_PATH").value_or("/usr/local/cuda"));
  if (auto found = find_program(toolkit + "/bin/" + name)) return found;
  const std::optional<fs::path> root = checkout();
  if (!root) return std::nullopt;
  return find_program((*root / ".deps/cuda/bin" / name).string());
}

std::optional<fs::path> find_host_compiler() {
  if (auto found = find_program(environment("CXX").value_or("c++"))) return found;
  return find_program("c++");
}

std::optional<fs::path> find_python() {
  if (const auto named = environment("WARPSMITH_PYTHON")) return find_program(*named);
  if (!environment("VIRTUAL_ENV")) {
    if (auto found = checkout_python()) return found;
  }
  return find_program("python3");
}

}  // namespace warpsmith::detail
