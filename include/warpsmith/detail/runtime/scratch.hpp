// Temporary memory for one call of an op.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>

#include "warpsmith/allocator.hpp"
#include "warpsmith/detail/runtime/device_info.hpp"

namespace warpsmith::detail {

/// Memory that lives until the work enqueued during its lifetime is done.
class Scratch {
 public:
  Scratch(const char* op, std::size_t bytes, cudaStream_t stream) : m_stream(stream) {
    if (bytes == 0) return;
    if (m_allocator != nullptr) {
      m_block = m_allocator->allocate(bytes, stream);
      return;
    }
    cudaStreamCaptureStatus capture{};
    check_cuda(op, cudaStreamIsCapturing(stream, &capture));
    m_pooled = device_info(op).has_pools;
    if (!m_pooled) {  // As on a fractional vGPU.
      if (capture != cudaStreamCaptureStatusNone) {
        fail(op,
             ": this GPU has no memory pools, so a capture needs an AllocatorScope for scratch");
      }
      check_cuda(op, cudaMalloc(&m_block.data, bytes));
      return;
    }
    // A graph owns its allocations, and a pool cannot be created during capture.
    check_cuda(op, capture == cudaStreamCaptureStatusNone
                       ? cudaMallocFromPoolAsync(&m_block.data, bytes, pool(op), stream)
                       : cudaMallocAsync(&m_block.data, bytes, stream));
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    if (m_block.data == nullptr) return;
    if (m_allocator != nullptr) {
      m_allocator->deallocate(m_block, m_stream);
    } else if (m_pooled) {
      cudaFreeAsync(m_block.data, m_stream);
    } else {
      cudaStreamSynchronize(m_stream);
      cudaFree(m_block.data);
    }
  }

  void* data() const { return m_block.data; }

 private:
  // The default pool returns its memory to the driver at every synchronisation, which makes the
  // next allocation slow, and its settings belong to the application.
  static cudaMemPool_t pool(const char* op) {
    static PerDevice<cudaMemPool_t> pools;
    return pools.get(op, [op](int device) {
      cudaMemPoolProps properties{};
      properties.allocType = cudaMemAllocationTypePinned;
      properties.location = {cudaMemLocationTypeDevice, device};
      cudaMemPool_t pool = nullptr;
      check_cuda(op, cudaMemPoolCreate(&pool, &properties));
      std::uint64_t kept_bytes = std::uint64_t{2} << 30;  // The most that one op takes.
      check_cuda(op, cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &kept_bytes));
      return pool;
    });
  }

  Allocator* m_allocator = AllocatorScope::current();
  Allocator::Block m_block;
  cudaStream_t m_stream;
  bool m_pooled = true;
};

}  // namespace warpsmith::detail
