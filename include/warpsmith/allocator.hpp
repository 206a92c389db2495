// Lets an application's allocator supply the ops' scratch memory.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>

namespace warpsmith {

class Allocator {
 public:
  struct Block {
    void* data = nullptr;
    /// For the allocator's own use.
    void* owner = nullptr;
  };

  virtual ~Allocator() = default;

  /// Memory on the current device, aligned to 256 bytes, for work on `stream`. Throws on failure.
  virtual Block allocate(std::size_t bytes, cudaStream_t stream) = 0;
  /// The work that uses the block has been enqueued on `stream`, but may not have run.
  virtual void deallocate(Block block, cudaStream_t stream) noexcept = 0;
};

/// While it lives, the ops that this thread calls take their scratch from `allocator`, or from the
/// library's own pool if that is null.
class __attribute__((visibility("default"))) AllocatorScope {
 public:
  explicit AllocatorScope(Allocator* allocator) : m_outer(current()) { slot() = allocator; }
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;
  ~AllocatorScope() { slot() = m_outer; }

  static Allocator* current() { return slot(); }

 private:
  static Allocator*& slot() {
    thread_local Allocator* allocator = nullptr;
    return allocator;
  }

  Allocator* m_outer;
};

}  // namespace warpsmith
