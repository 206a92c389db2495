// The judge's device on a Metal driver.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "backends/metal/plan.hpp"
#include "judge/device.hpp"

namespace warpsmith::detail::metal {

/// From its start, every Buffer of the process is memory that the GPU shares. So a process has one
/// session, which outlives those buffers.
class Session : public Device {
 public:
  explicit Session(std::unique_ptr<Driver> driver);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const Driver::Facts& facts() const { return m_facts; }

  /// Compiles what `source` gives, the first time that `name` is asked for. This and `resolve`
  /// stop with a build error for what the shader got wrong.
  Handle library(const std::string& name, const std::function<std::string()>& source);
  /// Finds the launches' pipelines, each of which is made once, and their buffers.
  std::vector<Dispatch> resolve(Handle library, const std::vector<KernelLaunch>& launches);
  /// They run at the next `finish`, or under the timer.
  void enqueue(const std::vector<Dispatch>& dispatches);

  void finish() override;
  Sample time(const Timed& timed) override;
  Ceilings measure_ceilings() override;

 private:
  struct Region {
    Handle buffer;
    std::size_t bytes;
  };

  struct Library {
    Handle handle = nullptr;
    std::string errors;
  };

  void* allocate(std::size_t bytes);
  void release(void* data);
  Binding bind(const Argument& argument);
  const Driver::Pipeline& pipeline(Handle library, const std::string& kernel);
  double submit();
  /// Copies the first half of `buffer` to its second half, or with `bytes` only that many.
  void enqueue_copy(const Buffer& buffer, std::optional<Index> bytes = {});

  std::unique_ptr<Driver> m_driver;
  Driver::Facts m_facts;
  std::mutex m_regions_lock;
  std::map<const char*, Region> m_regions;
  std::map<std::string, Library> m_libraries;
  std::map<std::pair<Handle, std::string>, Driver::Pipeline> m_pipelines;
  std::vector<Dispatch> m_queue;
  std::optional<Buffer> m_flush;
};

}  // namespace warpsmith::detail::metal
