// Where solutions run, and how they are timed there.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "judge/statistics.hpp"
#include "warpsmith/problem/array.hpp"

namespace warpsmith::detail {

struct Sample {
  double us = 0;
  /// The solution waited for the device, so its time includes gaps on the host.
  bool waited = false;
};

struct Copy {
  void* to;
  const void* from;
  std::size_t bytes;
};

/// What happens under the timer, and just outside it.
struct Timed {
  std::function<void()> launch;
  /// Made as the timer starts, so that no earlier work has seen their data.
  std::vector<Copy> before;
  /// Made as it stops, in scattered order, so that no later work can finish ahead of them.
  std::function<std::vector<Copy>()> after = [] { return std::vector<Copy>(); };
  bool cold = true;  ///< Starts with the caches flushed.
  int runs = 1;      ///< Back to back. The sample is their mean.
};

class Device {
 public:
  virtual ~Device() = default;

  /// Waits for all work, on any stream, and throws if it failed.
  virtual void finish() = 0;
  virtual Sample time(const Timed& timed) = 0;
  virtual Ceilings measure_ceilings() = 0;
  /// Whether another process takes turns on the device just now.
  virtual bool is_contended() { return false; }
  /// Has a profiler that wraps this process count what `launch` does.
  virtual void profile(const std::function<void()>& launch) { launch(); }

 protected:
  std::vector<double> cold_samples(const std::function<void()>& launch, int runs) {
    std::vector<double> samples(runs);
    for (double& sample : samples) sample = time({launch}).us;
    return samples;
  }
};

/// Steps of this many pieces, a prime, visit any smaller number of them in scattered order.
inline constexpr std::uint64_t kScatteringStep = 2654435761;

void copy_on_host(const std::vector<Copy>& copies);

std::unique_ptr<Device> make_host_device();
/// The first visible GPU.
std::unique_ptr<Device> make_cuda_device();

/// What .cu files are compiled for where there is no GPU.
inline constexpr int kDefaultArchitecture = 90;

struct Gpu {
  std::string name;
  std::string uuid;  ///< As CUDA_VISIBLE_DEVICES takes it.
  int architecture;  ///< 90 for Hopper.
  double memory;
};

struct GpuSurvey {
  std::vector<Gpu> gpus;
  std::string why_none;
  std::string driver;
  std::string cuda;  ///< The toolkit of this build.
};

/// Creates no context.
GpuSurvey survey_gpus();

}  // namespace warpsmith::detail
