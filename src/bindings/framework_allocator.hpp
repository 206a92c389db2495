// Scratch from the allocator of a framework that has DLPack's C exchange table, as PyTorch does.
#pragma once

#include <dlpack/dlpack.h>

#include "bindings/call.hpp"
#include "warpsmith/allocator.hpp"

namespace warpsmith::detail::bindings {

/// The framework had no memory left.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

/// It needs no GIL, and works on the framework's current stream.
using AllocateTensor = DLPackManagedTensorAllocator;

class FrameworkAllocator : public Allocator {
 public:
  FrameworkAllocator(AllocateTensor allocate, Device device)
      : m_allocate(allocate), m_device(device) {}

  Block allocate(std::size_t bytes, cudaStream_t /*stream*/) override {
    auto length = static_cast<std::int64_t>(bytes);
    DLTensor prototype{.device = {m_device.kind, m_device.index},
                       .ndim = 1,
                       .dtype = {kDLUInt, 8, 1},
                       .shape = &length};
    DLManagedTensorVersioned* made = nullptr;
    std::string reason;
    const auto note = [](void* to, const char* /*kind*/, const char* message) {
      *static_cast<std::string*>(to) = message;
    };
    if (m_allocate(&prototype, &made, &reason, note) != 0) {
      // What follows is PyTorch's stack trace.
      throw OutOfMemory(reason.substr(0, reason.find("\nException raised from")));
    }
    return {static_cast<char*>(made->dl_tensor.data) + made->dl_tensor.byte_offset, made};
  }

  void deallocate(Block block, cudaStream_t /*stream*/) noexcept override {
    auto* const made = static_cast<DLManagedTensorVersioned*>(block.owner);
    made->deleter(made);
  }

 private:
  AllocateTensor m_allocate;
  Device m_device;
};

}  // namespace warpsmith::detail::bindings
