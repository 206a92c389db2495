// Turns the CUDA runtime's errors into ours.
#pragma once

#include <cuda_runtime_api.h>

#include "warpsmith/error.hpp"

namespace warpsmith::detail {

inline void check_cuda(const char* op, cudaError_t status) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // The exception reports it; the caller's next check should not.
  fail(op, ": CUDA reports ", cudaGetErrorName(status), " (", cudaGetErrorString(status), ")");
}

}  // namespace warpsmith::detail
