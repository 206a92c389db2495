// A bundle's code on the GPU.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <set>
#include <utility>
#include <vector>

#include "warpsmith/deploy/detail/bundle.hpp"

struct CUlib_st;
struct CUkern_st;
struct CUfunc_st;

namespace warpsmith::deploy::detail {

/// Each image is one CUDA library. The driver makes a module of it in each context that uses it,
/// and frees that with the context or the library, so there is no state here for a context.
class Program {
 public:
  explicit Program(std::span<const std::byte> bytes);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  const Bundle& bundle() const { return m_bundle; }

  /// Loads into the current context all that its device can launch.
  void load() const;

  /// Calls `work` with the best target for the current device, and again with the next if the
  /// driver refuses that target's code. So `work` must load all its code before it enqueues any.
  void with_target(const std::function<void(Target)>& work) const;

  /// Loads the image into the current context, if it is not there yet.
  CUfunc_st* function(const Image& image) const;

 private:
  struct Loaded {
    CUlib_st* library = nullptr;
    CUkern_st* kernel = nullptr;
    std::set<int> verified_devices;
  };

  /// The best that the driver has not refused.
  std::optional<Target> best_target(int architecture) const;

  Bundle m_bundle;
  std::set<Target> m_targets;
  mutable std::mutex m_mutex;
  mutable std::vector<Loaded> m_loaded;
  /// These two are by the GPU's architecture.
  mutable std::set<std::pair<int, Target>> m_refused;
  mutable std::set<int> m_told_of_ptx;
};

/// Where warnings go: standard error, unless a plugin has a runtime's logger.
extern void (*warn)(const std::string& text);

/// Calls `work`, and starts the message of any Error with `name`.
template <class Work>
auto named(const std::string& name, Work work) {
  try {
    return work();
  } catch (const Error& error) {
    fail(name, ": ", error.what());
  }
}

}  // namespace warpsmith::deploy::detail
