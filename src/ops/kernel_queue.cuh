// Launches for ops whose blocks wait for each other, or that are made of several kernels.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <limits>

#include "warpsmith/detail/runtime.hpp"

namespace warpsmith::detail {

/// Enqueues the kernels of one call of an op.
class KernelQueue {
 public:
  struct Grid {
    std::int64_t blocks;
    int threads;
    std::size_t shared_bytes = 0;
    int rows = 1;  ///< Of `blocks` each.
  };

  KernelQueue(const char* op, cudaStream_t stream) : m_op(op), m_stream(stream) {}

  int multiprocessors() const { return attribute(cudaDevAttrMultiProcessorCount); }
  /// The most dynamic shared memory for a kernel that has no static shared memory.
  std::size_t shared_limit() const { return attribute(cudaDevAttrMaxSharedMemoryPerBlockOptin); }

  Scratch scratch(std::size_t bytes) const { return {m_op, bytes, m_stream}; }

  template <class... Parameters, class... Arguments>
  void launch(void (*kernel)(Parameters...), const Grid& grid, Arguments... arguments) const {
    enqueue(kernel, grid, {}, arguments...);
  }

  /// All blocks run at once, so the kernel may synchronise its grid.
  template <class... Parameters, class... Arguments>
  void cooperate(void (*kernel)(Parameters...), const Grid& grid, Arguments... arguments) const {
    cudaLaunchAttribute attribute{.id = cudaLaunchAttributeCooperative};
    attribute.val.cooperative = 1;
    enqueue(kernel, grid, attribute, arguments...);
  }

  /// How many blocks of `kernel` can form a cluster: 1 before Hopper. Ask once for each device.
  template <class Kernel>
  int largest_cluster(Kernel kernel, int threads) const {
    if (!has_hopper_code(kernel)) return 1;
    check_cuda(m_op,
               cudaFuncSetAttribute(kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
    const cudaLaunchConfig_t config{.gridDim = dim3(16), .blockDim = dim3(threads)};
    int blocks = 1;
    check_cuda(m_op, cudaOccupancyMaxPotentialClusterSize(&blocks, kernel, &config));
    return blocks;
  }

  /// The grid is one cluster.
  template <class... Parameters, class... Arguments>
  void cluster(void (*kernel)(Parameters...), const Grid& grid, Arguments... arguments) const {
    cudaLaunchAttribute attribute{.id = cudaLaunchAttributeClusterDimension};
    attribute.val.clusterDim = {static_cast<unsigned>(grid.blocks), 1, 1};
    enqueue(kernel, grid, attribute, arguments...);
  }

  /// The launch may overlap the previous kernel. `kernel` must begin with `await_previous`.
  template <class... Parameters, class... Arguments>
  void chain(void (*kernel)(Parameters...), const Grid& grid, Arguments... arguments) const {
    static PerDevice<bool> can_overlap;
    cudaLaunchAttribute attribute{};
    if (can_overlap.get(m_op, [&](int) { return has_hopper_code(kernel); })) {
      attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attribute.val.programmaticStreamSerializationAllowed = 1;
    }
    enqueue(kernel, grid, attribute, arguments...);
  }

  /// Waits for all that the previous kernel writes, and lets the next one's launch begin.
  __device__ static void await_previous() {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
    asm volatile("griddepcontrol.launch_dependents;");
#endif
  }

 private:
  template <class Kernel>
  bool has_hopper_code(Kernel kernel) const {
    cudaFuncAttributes built{};
    check_cuda(m_op, cudaFuncGetAttributes(&built, kernel));
    return built.ptxVersion >= 90 && !portable_forced();
  }

  int attribute(cudaDeviceAttr which) const {
    int device = 0;
    int value = 0;
    check_cuda(m_op, cudaGetDevice(&device));
    check_cuda(m_op, cudaDeviceGetAttribute(&value, which, device));
    return value;
  }

  template <class... Parameters, class... Arguments>
  void enqueue(void (*kernel)(Parameters...), const Grid& grid, cudaLaunchAttribute attribute,
               Arguments... arguments) const {
    if (grid.blocks > std::numeric_limits<int>::max())
      fail(m_op, ": the input needs ", grid.blocks, " blocks, but a launch holds 2^31 - 1");
    // Always the same limit, so that one thread's call never lowers it under another's.
    if (grid.shared_bytes > 48 << 10) {
      check_cuda(m_op, cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            static_cast<int>(shared_limit())));
    }
    const cudaLaunchConfig_t config{.gridDim = dim3(grid.blocks, grid.rows),
                                    .blockDim = dim3(grid.threads),
                                    .dynamicSmemBytes = grid.shared_bytes,
                                    .stream = m_stream,
                                    .attrs = &attribute,
                                    .numAttrs = attribute.id != cudaLaunchAttributeIgnore};
    check_cuda(m_op, cudaLaunchKernelEx(&config, kernel, arguments...));
  }

  const char* m_op;
  cudaStream_t m_stream;
};

}  // namespace warpsmith::detail
