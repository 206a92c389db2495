// The CUDA driver, reached at run time so that a program starts on a machine without one.
#pragma once

#include <cuda.h>

#include <cstddef>

namespace warpsmith::deploy::detail {

inline constexpr int kWarp = 32;

// cuda.h turns some of these names into those of later versions, here and wherever they are used.
#define WARPSMITH_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetDevice)                   \
  X(cuCtxPopCurrent)                  \
  X(cuCtxPushCurrent)                 \
  X(cuDeviceGet)                      \
  X(cuDeviceGetAttribute)             \
  X(cuDevicePrimaryCtxRelease)        \
  X(cuDevicePrimaryCtxRetain)         \
  X(cuFuncGetAttribute)               \
  X(cuFuncGetParamInfo)               \
  X(cuGetErrorString)                 \
  X(cuInit)                           \
  X(cuKernelGetFunction)              \
  X(cuKernelSetAttribute)             \
  X(cuLaunchKernelEx)                 \
  X(cuLibraryGetKernel)               \
  X(cuLibraryLoadData)                \
  X(cuLibraryUnload)                  \
  X(cuMemAlloc)                       \
  X(cuMemAllocFromPoolAsync)          \
  X(cuMemFree)                        \
  X(cuMemFreeAsync)                   \
  X(cuMemPoolCreate)                  \
  X(cuMemPoolSetAttribute)            \
  X(cuMemcpyDtoDAsync)                \
  X(cuMemcpyDtoH)                     \
  X(cuMemcpyHtoD)                     \
  X(cuMemsetD8Async)                  \
  X(cuStreamSynchronize)              \
  X(cuTensorMapEncodeTiled)           \
  X(cuThreadExchangeStreamCaptureMode)

struct Driver {
#define WARPSMITH_MEMBER(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  WARPSMITH_DRIVER_FUNCTIONS(WARPSMITH_MEMBER)
#undef WARPSMITH_MEMBER
};

/// Throws if there is none, or it is too old.
const Driver& driver();

/// `action` completes "cannot ...".
void check(CUresult result, const char* action);

/// Of the current context.
CUdevice current_device();
int device_attribute(CUdevice device, CUdevice_attribute attribute);

inline CUdeviceptr aligned(CUdeviceptr address, std::size_t alignment) {
  return (address + alignment - 1) / alignment * alignment;
}

/// Device memory that lasts for the work that is enqueued on the stream during its life. On a GPU
/// without memory pools, such as a fractional vGPU, its end waits for that work.
class StreamMemory {
 public:
  StreamMemory(std::size_t bytes, CUstream stream);
  StreamMemory(const StreamMemory&) = delete;
  StreamMemory& operator=(const StreamMemory&) = delete;
  ~StreamMemory();

  CUdeviceptr address() const { return m_address; }

 private:
  CUdeviceptr m_address = 0;
  CUstream m_stream;
  bool m_pooled = false;
  const Driver& m_driver = driver();
};

}  // namespace warpsmith::deploy::detail
