// What the ops know about the GPU.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdlib>
#include <map>
#include <mutex>
#include <string_view>

#include "warpsmith/detail/runtime/status.hpp"

namespace warpsmith::detail {

/// WARPSMITH_PORTABLE=1 keeps every op to what sm_80 has, on any GPU.
inline bool portable_forced() {
  static const bool forced = [] {
    const char* value = std::getenv("WARPSMITH_PORTABLE");
    return value != nullptr && *value != '\0' && std::string_view(value) != "0";
  }();
  return forced;
}

inline int current_device(const char* op) {
  int device = 0;
  check_cuda(op, cudaGetDevice(&device));
  return device;
}

/// A value that is worked out once for each device.
template <class Value>
class PerDevice {
 public:
  /// The current device's value, from `make(device)` the first time.
  template <class Make>
  Value get(const char* op, Make make) {
    const int device = current_device(op);
    const std::lock_guard lock(m_mutex);
    auto found = m_values.find(device);
    if (found == m_values.end()) found = m_values.emplace(device, make(device)).first;
    return found->second;
  }

 private:
  std::mutex m_mutex;
  std::map<int, Value> m_values;
};

struct DeviceInfo {
  /// Of the whole GPU. A stream may have fewer: see `multiprocessors_of`.
  int multiprocessors;
  /// The most shared memory that a block can have.
  std::size_t shared_limit;
  /// How many times as fast FP32 is as FP64.
  int fp64_ratio;
  /// The kernels of the sm90_ files, which are built for Hopper alone, may run.
  bool hopper;
  bool has_pools;
};

/// Of the current device.
inline DeviceInfo device_info(const char* op) {
  static PerDevice<DeviceInfo> known;
  return known.get(op, [op](int device) {
    const auto has = [&](cudaDeviceAttr attribute) {
      int value = 0;
      check_cuda(op, cudaDeviceGetAttribute(&value, attribute, device));
      return value;
    };
    return DeviceInfo{
        .multiprocessors = has(cudaDevAttrMultiProcessorCount),
        .shared_limit = static_cast<std::size_t>(has(cudaDevAttrMaxSharedMemoryPerBlockOptin)),
        .fp64_ratio = has(cudaDevAttrSingleToDoublePrecisionPerfRatio),
        .hopper = has(cudaDevAttrComputeCapabilityMajor) == 9 && !portable_forced(),
        .has_pools = has(cudaDevAttrMemoryPoolsSupported) != 0};
  });
}

/// The driver's function as CUDA 12.4 had it, or null if the driver is older.
template <class Function>
Function* driver_function(const char* op, const char* name) {
  void* function = nullptr;
  cudaDriverEntryPointQueryResult found{};
  const cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &function, 12040, cudaEnableDefault, &found);
  if (status == cudaErrorInvalidValue) {
    cudaGetLastError();
    return nullptr;
  }
  check_cuda(op, status);
  return found == cudaDriverEntryPointSuccess ? reinterpret_cast<Function*>(function) : nullptr;
}

/// Those that a stream's kernels run on, which in a green context are a part of the GPU's.
inline int multiprocessors_of(const char* op, cudaStream_t stream) {
  static auto* const context_of =
      driver_function<CUresult(CUstream, CUcontext*)>(op, "cuStreamGetCtx");
  static auto* const resource_of =
      driver_function<CUresult(CUcontext, CUdevResource*, CUdevResourceType)>(
          op, "cuCtxGetDevResource");
  CUcontext context = nullptr;
  CUdevResource resource{};
  // A new thread has no context yet, and the runtime will give it the whole GPU's.
  if (resource_of != nullptr && context_of(stream, &context) == CUDA_SUCCESS &&
      resource_of(context, &resource, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS) {
    return static_cast<int>(resource.sm.smCount);
  }
  return device_info(op).multiprocessors;
}

}  // namespace warpsmith::detail
