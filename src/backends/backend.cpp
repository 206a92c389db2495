#include "backends/backend.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "backends/installation.hpp"
#include "backends/native.hpp"
#include "core/memory.hpp"
#include "core/text.hpp"
#include "judge/checker.hpp"
#include "judge/worker.hpp"

namespace warpsmith::detail {
namespace {

double usable(double bytes) {
  constexpr double kShare = 0.9;  // The rest is for the judge and the driver.
  return std::floor(kShare * bytes);
}

template <class Holds>
const Backend* first_backend(Holds holds) {
  const auto found = std::ranges::find_if(backends(), holds);
  return found == backends().end() ? nullptr : *found;
}

}  // namespace

std::span<const Backend* const> backends() {
  static const std::vector<const Backend*> table = {
      &cuda_backend(),
      &metal_backend(),
      &cpu_backend(),
      &triton_backend(),
  };
  return table;
}

const Backend* find_backend(std::string_view name) {
  return first_backend([&](const Backend* backend) { return backend->name() == name; });
}

const Backend& default_backend(const Setup& setup) {
  return *first_backend([&](const Backend* backend) { return backend->is_default(setup); });
}

const Backend* backend_of_file(const fs::path& path) {
  const std::string suffix = lower_case(path.extension().string());
  return first_backend(
      [&](const Backend* backend) { return std::ranges::count(backend->suffixes(), suffix) > 0; });
}

std::string suffixes_text() {
  std::vector<std::string> firsts;
  for (const Backend* backend : backends()) firsts.push_back(backend->suffixes().front());
  return fmt::format("{} or {}", fmt::join(firsts.begin(), firsts.end() - 1, ", "), firsts.back());
}

Place host_place() {
  return {Space::host, usable(static_cast<double>(available_host_bytes())), 1 << 22};
}

Place cuda_place(const Setup& setup) {
  return {Space::device, setup.gpu ? usable(setup.gpu->memory) : host_place().memory, 1 << 30};
}

std::vector<std::string> Backend::peers(const Setup& setup, bool all) const {
  if (!all || place(setup).space == Space::host) return {"pytorch"};
  return {"warpsmith", "triton", "pytorch", "torch.compile", "cub", "cublas"};
}

void Backend::serve_worker() const { serve(make_native_solution); }

void serve_as(const std::string& name) {
  if (name == kChecker) return serve_checker();
  const Backend* backend = find_backend(name);
  if (backend == nullptr) fail("there is no back end named ", name);
  backend->serve_worker();
}

Command native_worker(const std::string& backend) {
  return {{(installation_prefix() / "bin" / "warpsmith").string(), "worker", backend}};
}

Command on_chosen_gpu(Command command, Space space, const Setup& setup) {
  // With one GPU visible, even a solution that calls cudaSetDevice(0) gets the chosen one.
  if (space == Space::device && setup.gpu)
    command.environment["CUDA_VISIBLE_DEVICES"] = setup.gpu->uuid;
  return command;
}

}  // namespace warpsmith::detail
