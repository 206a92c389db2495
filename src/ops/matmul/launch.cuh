// Launches the kernels of a product so that each starts while the one before it drains.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>

#include "warpsmith/detail/runtime.hpp"

namespace warpsmith::detail::products {

/// Every kernel that `launch` starts calls this before it touches global memory.
__device__ inline void follow_previous_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

struct Launch {
  dim3 blocks;
  int threads;
  /// The same for every launch of a kernel.
  int shared_bytes = 0;
  int cluster = 1;
  /// Shrinks the grid to the blocks that run at once.
  bool persistent = false;
};

template <auto kKernel, class... Arguments>
void launch(const char* op, const Launch& shape, cudaStream_t stream,
            const Arguments&... arguments) {
  cudaLaunchAttribute attributes[2] = {};
  cudaLaunchConfig_t config{
      shape.blocks, dim3(shape.threads), static_cast<std::size_t>(shape.shared_bytes),
      stream,       attributes,          0};
  if (shape.cluster > 1) {
    attributes[0].id = cudaLaunchAttributeClusterDimension;
    attributes[config.numAttrs++].val.clusterDim = {static_cast<unsigned>(shape.cluster), 1, 1};
  }

  struct Facts {
    bool follows;
    int resident;
  };
  static PerDevice<Facts> known;
  const Facts facts = known.get(op, [&](int device) {
    check_cuda(op, cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                        shape.shared_bytes));
    cudaFuncAttributes compiled{};
    check_cuda(op, cudaFuncGetAttributes(&compiled, kKernel));
    int clusters = 0;
    check_cuda(op, shape.cluster > 1
                       ? cudaOccupancyMaxActiveClusters(&clusters, kKernel, &config)
                       : cudaDeviceGetAttribute(&clusters, cudaDevAttrMultiProcessorCount, device));
    // Code built for an older target lacks the wait, whichever GPU runs it.
    return Facts{compiled.ptxVersion >= 90 && !portable_forced(), clusters * shape.cluster};
  });

  if (shape.persistent) config.gridDim.x = std::min<int>(shape.blocks.x, facts.resident);
  if (facts.follows) {
    attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
    attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
  }
  check_cuda(op, cudaLaunchKernelEx(&config, kKernel, arguments...));
}

}  // namespace warpsmith::detail::products
