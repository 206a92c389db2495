// A GPU that runs nothing, but refuses what the real one would. Refusals are warpsmith::Error.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>

#include "launches/cubins.hpp"
#include "launches/gpus.hpp"

namespace warpsmith::stand_in {

struct Kernel {
  std::string name;
  std::map<int, Needs> builds;
};

/// What has happened on a device.
struct Log {
  int operations = 0;  ///< Launches, copies and fills.
  std::size_t scratch = 0;
  std::size_t most_scratch = 0;
  std::string refusal;  ///< The first.
};

class Device {
 public:
  explicit Device(const Gpu& gpu) : m_gpu(gpu) {}

  const Gpu& gpu() const { return m_gpu; }
  Log& log() { return m_log; }

  /// An address with no memory behind it.
  void* allocate(std::size_t bytes);
  /// Returns the size.
  std::size_t release(const void* allocation);
  void check_within_allocation(const void* start, std::size_t bytes) const;

  cudaFuncAttributes attributes(const Kernel& kernel) const;
  void set_attribute(const Kernel& kernel, cudaFuncAttribute attribute, int value);
  /// On one multiprocessor.
  int resident_blocks(const Kernel& kernel, int threads, std::size_t shared_bytes) const;
  int largest_cluster(const Kernel& kernel, const cudaLaunchConfig_t& config) const;
  int resident_clusters(const Kernel& kernel, const cudaLaunchConfig_t& config) const;
  void launch(const Kernel& kernel, const cudaLaunchConfig_t& config);

 private:
  struct Options {
    int most_shared = -1;  ///< Dynamic, or -1 for what is left of 48 KiB.
    bool large_clusters = false;
  };

  int code_of(const Kernel& kernel) const;
  const Needs& needs_of(const Kernel& kernel) const;
  Options options_of(const Kernel& kernel) const;

  Gpu m_gpu;
  Log m_log;
  std::map<std::uintptr_t, std::size_t> m_allocations;
  std::map<const Kernel*, Options> m_options;
};

/// The one that cudaSetDevice chose.
Device& current_device();

}  // namespace warpsmith::stand_in
