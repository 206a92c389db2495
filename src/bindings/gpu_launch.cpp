// Makes a call's device current through the driver. The runtime's cudaSetDevice would do, but going
// back afterwards would create a context, of hundreds of megabytes, on a GPU that nobody uses.
#include <cuda.h>
#include <dlfcn.h>

#include <map>
#include <mutex>

#include "bindings/call.hpp"

namespace warpsmith::detail::bindings {
namespace {

/// Loaded at run time, so that the module imports on a machine without a driver.
template <class Function>
Function* driver_function(const char* name) {
  static void* const driver = dlopen("libcuda.so.1", RTLD_NOW);
  void* const function = driver == nullptr ? nullptr : dlsym(driver, name);
  if (function == nullptr) fail("CUDA reports no driver with ", name);
  return reinterpret_cast<Function*>(function);
}

void check(CUresult status, int device) {
  if (status != CUDA_SUCCESS) fail("CUDA reports error ", status, " on choosing GPU ", device);
}

/// The context that PyTorch, CuPy, JAX and the library all share.
CUcontext primary_context(int device) {
  static auto* const get = driver_function<decltype(cuDeviceGet)>("cuDeviceGet");
  static auto* const retain =
      driver_function<decltype(cuDevicePrimaryCtxRetain)>("cuDevicePrimaryCtxRetain");
  static std::mutex mutex;
  static std::map<int, CUcontext> contexts;
  const std::lock_guard lock(mutex);
  CUcontext& context = contexts[device];
  if (context == nullptr) {
    CUdevice handle = 0;
    check(get(&handle, device), device);
    check(retain(&context, handle), device);
  }
  return context;
}

class OnDevice {
 public:
  explicit OnDevice(int device) {
    static auto* const current = driver_function<CUresult(CUdevice*)>("cuCtxGetDevice");
    static auto* const context_now = driver_function<CUresult(CUcontext*)>("cuCtxGetCurrent");
    // A new thread has no context, and compute-sanitizer reports any call that fails.
    if (CUcontext context = nullptr; context_now(&context) == CUDA_SUCCESS && context != nullptr) {
      if (CUdevice now = 0; current(&now) == CUDA_SUCCESS && now == device) return;
    }
    static auto* const push = driver_function<CUresult(CUcontext)>("cuCtxPushCurrent_v2");
    static auto* const pop = driver_function<CUresult(CUcontext*)>("cuCtxPopCurrent_v2");
    check(push(primary_context(device)), device);
    m_pop = pop;
  }
  OnDevice(const OnDevice&) = delete;
  OnDevice& operator=(const OnDevice&) = delete;
  ~OnDevice() {
    if (CUcontext popped = nullptr; m_pop != nullptr) m_pop(&popped);
  }

 private:
  CUresult (*m_pop)(CUcontext*) = nullptr;
};

}  // namespace

void launch(const Kernel& kernel, const Call& call) {
  if (call.device.kind != kDLCUDA) {
    fail(call.signature.op, ": ", call.signature.parameters.front(), " is on ", call.device.name(),
         ", but must be on a CUDA GPU");
  }
  const OnDevice guard(call.device.index);
  kernel(call);
}

}  // namespace warpsmith::detail::bindings
