#include "deploy/driver.hpp"

#include <dlfcn.h>

#include <map>
#include <mutex>

#include "warpsmith/error.hpp"

namespace warpsmith::deploy::detail {

using warpsmith::detail::fail;

const Driver& driver() {
  static const Driver functions = [] {
    void* library = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) fail("there is no CUDA driver: ", dlerror());
    const auto find = [&](const char* name) {
      void* address = dlsym(library, name);
      if (address == nullptr) fail("the CUDA driver lacks ", name, "; 12.4 or later is needed");
      return address;
    };
    Driver found{};
#define WARPSMITH_TEXT(name) #name
#define WARPSMITH_FIND(name) \
  found.name = reinterpret_cast<decltype(found.name)>(find(WARPSMITH_TEXT(name)));
    WARPSMITH_DRIVER_FUNCTIONS(WARPSMITH_FIND)
    return found;
  }();
  return functions;
}

void check(CUresult result, const char* action) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  driver().cuGetErrorString(result, &reason);
  fail("cannot ", action, ": ", reason != nullptr ? reason : "unknown", " (CUDA error ", result,
       ")");
}

CUdevice current_device() {
  CUdevice device = 0;
  const CUresult result = driver().cuCtxGetDevice(&device);
  if (result == CUDA_ERROR_INVALID_CONTEXT || result == CUDA_ERROR_NOT_INITIALIZED)
    fail("this thread has no CUDA context; call cudaSetDevice or cuCtxSetCurrent first");
  check(result, "use the current CUDA context");
  return device;
}

int device_attribute(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  check(driver().cuDeviceGetAttribute(&value, attribute, device), "query the GPU");
  return value;
}

namespace {

/// The device's default pool gives its memory back at every synchronisation, and mapping it again
/// takes longer than most kernels. This one keeps some.
CUmemoryPool pool_of(CUdevice device) {
  static std::mutex mutex;
  static std::map<CUdevice, CUmemoryPool> pools;
  const std::lock_guard lock(mutex);
  if (const auto found = pools.find(device); found != pools.end()) return found->second;
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device;
  // Making a pool is no work on a stream, so it may be done while one is captured.
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  driver().cuThreadExchangeStreamCaptureMode(&mode);
  CUmemoryPool pool = nullptr;
  CUresult result = driver().cuMemPoolCreate(&pool, &properties);
  cuuint64_t kept = 256 << 20;
  if (result == CUDA_SUCCESS)
    result = driver().cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
  driver().cuThreadExchangeStreamCaptureMode(&mode);
  check(result, "make a memory pool");
  return pools[device] = pool;
}

}  // namespace

StreamMemory::StreamMemory(std::size_t bytes, CUstream stream) : m_stream(stream) {
  if (bytes == 0) return;
  const CUdevice device = current_device();
  m_pooled = device_attribute(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) != 0;
  check(m_pooled ? m_driver.cuMemAllocFromPoolAsync(&m_address, bytes, pool_of(device), stream)
                 : m_driver.cuMemAlloc(&m_address, bytes),
        "allocate GPU memory");
}

StreamMemory::~StreamMemory() {
  if (m_address == 0) return;
  if (m_pooled) {
    m_driver.cuMemFreeAsync(m_address, m_stream);
  } else {
    m_driver.cuStreamSynchronize(m_stream);
    m_driver.cuMemFree(m_address);
  }
}

}  // namespace warpsmith::deploy::detail
