// As much of CUDA's runtime as the ops use, on the devices of device.hpp. For one thread.
#include <cuda.h>
#include <cuda_runtime_api.h>

#include <bit>
#include <deque>
#include <string_view>
#include <utility>
#include <vector>

#include "launches/device.hpp"
#include "warpsmith/error.hpp"

namespace warpsmith::stand_in {
namespace {

using detail::fail;

/// Made on first use, as kernels are registered before main.
struct Runtime {
  std::vector<Device> devices{kGpus.begin(), kGpus.end()};
  int current = 0;
  std::deque<Kernels> modules;
  std::map<const void*, Kernel> kernels;
  cudaLaunchConfig_t pushed{};
  cudaError_t last_error = cudaSuccess;
};

Runtime& runtime() {
  static Runtime instance;
  return instance;
}

const Kernel& kernel_at(const void* function) { return runtime().kernels.at(function); }

/// Calls `f(device)`, and logs its refusal.
template <class F>
cudaError_t attempt(F f) {
  Device& device = current_device();
  try {
    f(device);
    return cudaSuccess;
  } catch (const Error& error) {
    if (device.log().refusal.empty()) device.log().refusal = error.what();
    return runtime().last_error = cudaErrorInvalidValue;
  }
}

CUresult get_context(CUcontext* context) {
  *context = reinterpret_cast<CUcontext>(&current_device());
  return CUDA_SUCCESS;
}

CUresult get_stream_context(CUstream /*stream*/, CUcontext* context) {
  return get_context(context);
}

CUresult get_resource(CUcontext context, CUdevResource* resource, CUdevResourceType /*type*/) {
  resource->sm.smCount = reinterpret_cast<const Device*>(context)->gpu().multiprocessors;
  return CUDA_SUCCESS;
}

CUresult encode_tiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                      const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                      const cuuint32_t* /*steps*/, CUtensorMapInterleave /*interleave*/,
                      CUtensorMapSwizzle /*swizzle*/, CUtensorMapL2promotion /*promotion*/,
                      CUtensorMapFloatOOBfill /*fill*/) {
  *map = {};
  const cudaError_t status = attempt([&](const Device& device) {
    const std::map<CUtensorMapDataType, int> sizes{
        {CU_TENSOR_MAP_DATA_TYPE_UINT8, 1},   {CU_TENSOR_MAP_DATA_TYPE_UINT16, 2},
        {CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2}, {CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2},
        {CU_TENSOR_MAP_DATA_TYPE_UINT32, 4},  {CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 4}};
    if (std::bit_cast<std::uintptr_t>(address) % 16 != 0) fail("a tensor map is at ", address);
    std::size_t bytes = extents[0] * sizes.at(type);
    for (cuuint32_t axis = 0; axis < rank; ++axis) {
      const cuuint64_t stride = axis == 0 ? 0 : strides[axis - 1];
      if (extents[axis] - 1 >= 1ULL << 32 || box[axis] - 1 >= 256 || stride % 16 != 0 ||
          stride >= 1ULL << 40) {
        fail("a tensor map has extent ", extents[axis], ", box ", box[axis], " and stride ",
             stride);
      }
      bytes += (extents[axis] - 1) * stride;
    }
    device.check_within_allocation(address, bytes);
  });
  return status == cudaSuccess ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

int attribute_of(const Gpu& gpu, cudaDeviceAttr attribute) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      return gpu.capability / 10;
    case cudaDevAttrComputeCapabilityMinor:
      return gpu.capability % 10;
    case cudaDevAttrMultiProcessorCount:
      return gpu.all_multiprocessors;
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return gpu.shared_per_block();
    case cudaDevAttrSingleToDoublePrecisionPerfRatio:
      return gpu.fp64_ratio;
    case cudaDevAttrMemoryPoolsSupported:
      return gpu.has_pools;
    case cudaDevAttrMaxGridDimX:
      return INT32_MAX;
    default:
      fail("the stand-in does not know device attribute ", static_cast<int>(attribute));
  }
}

}  // namespace

Device& current_device() { return runtime().devices.at(runtime().current); }

extern "C" {

// What nvcc's generated code calls.

void* __cudaRegisterFatBinary(const void* wrapper) {
  return &runtime().modules.emplace_back(read_kernels(wrapper));
}
void __cudaRegisterFatBinaryEnd(void* /*module*/) {}
void __cudaUnregisterFatBinary(void* /*module*/) {}
char __cudaInitModule(void* /*module*/) { return 1; }
void __cudaRegisterVar(void* /*module*/) {}

void __cudaRegisterFunction(Kernels* module, const void* function, const char* name) {
  runtime().kernels[function] = {name, (*module)[name]};
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, std::size_t shared_bytes,
                                     cudaStream_t stream) {
  runtime().pushed = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, std::size_t* shared_bytes,
                                       cudaStream_t* stream) {
  const cudaLaunchConfig_t& pushed = runtime().pushed;
  *grid = pushed.gridDim;
  *block = pushed.blockDim;
  *shared_bytes = pushed.dynamicSmemBytes;
  *stream = pushed.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** handle, const void* function) {
  *handle = function;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments,
                               std::size_t shared_bytes, cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared_bytes, stream);
}

// Devices and errors.

cudaError_t cudaGetDeviceCount(int* count) {
  *count = kGpus.size();
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  *device = runtime().current;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  runtime().current = device;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return attempt([&](Device& /*current*/) { *value = attribute_of(kGpus.at(device), attribute); });
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult* result) {
  const std::map<std::string_view, void*> functions{
      {"cuCtxGetCurrent", reinterpret_cast<void*>(get_context)},
      {"cuStreamGetCtx", reinterpret_cast<void*>(get_stream_context)},
      {"cuCtxGetDevResource", reinterpret_cast<void*>(get_resource)},
      {"cuTensorMapEncodeTiled", reinterpret_cast<void*>(encode_tiled)}};
  *function = functions.at(name);
  if (result != nullptr) *result = cudaDriverEntryPointSuccess;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return std::exchange(runtime().last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return runtime().last_error; }
const char* cudaGetErrorName(cudaError_t /*error*/) { return "a refusal"; }
const char* cudaGetErrorString(cudaError_t /*error*/) { return "see the device's log"; }

// Kernels.

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* function) {
  return attempt([&](Device& device) { *attributes = device.attributes(kernel_at(function)); });
}

cudaError_t cudaFuncSetAttribute(const void* function, cudaFuncAttribute attribute, int value) {
  return attempt(
      [&](Device& device) { device.set_attribute(kernel_at(function), attribute, value); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(
    int* blocks, const void* function, int threads, std::size_t shared_bytes, unsigned /*flags*/) {
  return attempt([&](Device& device) {
    *blocks = device.resident_blocks(kernel_at(function), threads, shared_bytes);
  });
}

cudaError_t cudaOccupancyMaxPotentialClusterSize(int* size, const void* function,
                                                 const cudaLaunchConfig_t* config) {
  return attempt(
      [&](Device& device) { *size = device.largest_cluster(kernel_at(function), *config); });
}

cudaError_t cudaOccupancyMaxActiveClusters(int* count, const void* function,
                                           const cudaLaunchConfig_t* config) {
  return attempt(
      [&](Device& device) { *count = device.resident_clusters(kernel_at(function), *config); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* function,
                                void** /*arguments*/) {
  return attempt([&](Device& device) { device.launch(kernel_at(function), *config); });
}

cudaError_t cudaLaunchKernel(const void* function, dim3 grid, dim3 block, void** arguments,
                             std::size_t shared_bytes, cudaStream_t stream) {
  const cudaLaunchConfig_t config{grid, block, shared_bytes, stream};
  return cudaLaunchKernelExC(&config, function, arguments);
}

// Memory.

cudaError_t cudaStreamIsCapturing(cudaStream_t /*stream*/, cudaStreamCaptureStatus* status) {
  *status = cudaStreamCaptureStatusNone;
  return cudaSuccess;
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  *pool = reinterpret_cast<cudaMemPool_t>(&runtime().devices.at(properties->location.id));
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t /*stream*/) { return cudaSuccess; }

cudaError_t cudaMalloc(void** pointer, std::size_t bytes) {
  return attempt([&](Device& device) {
    *pointer = device.allocate(bytes);
    Log& log = device.log();
    log.scratch += bytes;
    log.most_scratch = std::max(log.most_scratch, log.scratch);
  });
}

cudaError_t cudaMallocAsync(void** pointer, std::size_t bytes, cudaStream_t /*stream*/) {
  if (current_device().gpu().has_pools) return cudaMalloc(pointer, bytes);
  return attempt([](Device& /*device*/) { fail("the GPU has no memory pools"); });
}

cudaError_t cudaMallocFromPoolAsync(void** pointer, std::size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  if (reinterpret_cast<Device*>(pool) != &current_device())
    return attempt([](Device& /*device*/) { fail("the pool is another device's"); });
  return cudaMallocAsync(pointer, bytes, stream);
}

cudaError_t cudaFree(void* pointer) {
  return attempt([&](Device& device) { device.log().scratch -= device.release(pointer); });
}

cudaError_t cudaFreeAsync(void* pointer, cudaStream_t /*stream*/) { return cudaFree(pointer); }

cudaError_t cudaMemsetAsync(void* to, int /*value*/, std::size_t bytes, cudaStream_t /*stream*/) {
  return attempt([&](Device& device) {
    device.check_within_allocation(to, bytes);
    ++device.log().operations;
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t /*stream*/) {
  return attempt([&](Device& device) {
    device.check_within_allocation(from, bytes);
    device.check_within_allocation(to, bytes);
    ++device.log().operations;
  });
}

cudaError_t cudaMemcpy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/,
                       cudaMemcpyKind /*kind*/) {
  return attempt([](Device& /*device*/) { fail("an op waits for a copy"); });
}

/// Only shapes are asked about, and these tests keep those on the host.
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* /*pointer*/) {
  *attributes = {cudaMemoryTypeUnregistered};
  return cudaSuccess;
}

}  // extern "C"

}  // namespace warpsmith::stand_in
