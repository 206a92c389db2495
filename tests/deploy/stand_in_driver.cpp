// A libcuda.so.1 for machines without a GPU. It runs nothing: it enforces the driver's rules for
// loading and launching, reads a kernel's parameters from its code, and logs what it is asked.
#include <cuda.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

struct CUkern_st {
  std::string code;
  std::string target;
  std::vector<std::size_t> sizes;
  std::map<int, int> shared_limits;
  std::set<int> large_clusters;
};

struct CUlib_st {
  CUkern_st kernel;
};

namespace {

int architecture = 90;
int device = 0;
int shared_limit = 227 * 1024;
bool has_context = true;
int sm_count = 132;
bool has_pools = true;
bool takes_cubins = true;
int pushed_contexts = 0;
int resources = 0;
std::string log_text;

template <class T>
T read(const void* bytes, std::size_t offset) {
  T value{};
  std::memcpy(static_cast<void*>(&value), static_cast<const char*>(bytes) + offset, sizeof value);
  return value;
}

void* as_pointer(CUdeviceptr address) { return read<void*>(&address, 0); }

/// One line, as Python would write a dict.
void record(const char* call, std::initializer_list<std::pair<const char*, std::uint64_t>> numbers,
            const std::string& rest = "") {
  log_text += std::string("{'call': '") + call + "'";
  for (const auto& [name, value] : numbers)
    log_text += std::string(", '") + name + "': " + std::to_string(value);
  log_text += rest + "}\n";
}

void read_cubin(const void* elf, CUkern_st& kernel) {
  const std::size_t programs = read<std::uint64_t>(elf, 32) + 56 * read<std::uint16_t>(elf, 56);
  const std::size_t sections = read<std::uint64_t>(elf, 40) + 64 * read<std::uint16_t>(elf, 60);
  kernel.code.assign(static_cast<const char*>(elf), programs > sections ? programs : sections);
  // The architecture moved up a byte in the flags with version 8 of the ABI.
  kernel.target = "sm_" + std::to_string(read<std::uint8_t>(elf, kernel.code[8] < 8 ? 48 : 49));
  // Each parameter has a record in .nv.info, with its position and its size.
  const std::string_view tag("\x04\x17\x0c\0\0\0\0\0", 8);
  for (auto at = kernel.code.find(tag); at != std::string::npos;
       at = kernel.code.find(tag, at + 1)) {
    const std::size_t position = read<std::uint16_t>(elf, at + 8);
    if (kernel.sizes.size() <= position) kernel.sizes.resize(position + 1);
    kernel.sizes[position] = read<std::uint32_t>(elf, at + 12) >> 18;
  }
}

void read_ptx(const char* text, CUkern_st& kernel) {
  const std::string& code = kernel.code = text;
  kernel.target = "ptx";
  const std::size_t entry = code.find(".entry");
  const std::size_t end = code.find(')', entry);
  for (auto at = code.find(".param", entry); at < end; at = code.find(".param", at + 1)) {
    const std::string line = code.substr(at, code.find('\n', at) - at);
    const std::size_t bracket = line.find('[');
    kernel.sizes.push_back(bracket != std::string::npos ? std::stoi(line.substr(bracket + 1))
                                                        : std::stoi(line.substr(9)) / 8);
  }
}

CUresult allocate(CUdeviceptr* address, size_t bytes, CUstream stream) {
  *address = reinterpret_cast<CUdeviceptr>(std::memset(std::malloc(bytes), 0x7f, bytes));
  ++resources;
  record("allocate", {{"address", *address},
                      {"bytes", bytes},
                      {"stream", reinterpret_cast<std::uintptr_t>(stream)}});
  return CUDA_SUCCESS;
}

std::string listed(const char* name, const auto* items, std::size_t count) {
  std::string text = std::string(", '") + name + "': [";
  for (std::size_t i = 0; i < count; ++i) text += std::to_string(items[i]) + ",";
  return text + "]";
}

CUkern_st& kernel_of(CUfunction function) { return *reinterpret_cast<CUkern_st*>(function); }

}  // namespace

extern "C" {

void stand_in_become(int new_architecture, int new_device, int new_shared_limit, bool context) {
  architecture = new_architecture;
  device = new_device;
  shared_limit = new_shared_limit;
  has_context = context;
}

void stand_in_set_features(int new_sm_count, bool pools, bool cubins) {
  sm_count = new_sm_count;
  has_pools = pools;
  takes_cubins = cubins;
}

/// Libraries, allocations and contexts that have not been given back.
int stand_in_resources() { return resources + pushed_contexts; }

const char* stand_in_take_log() {
  static std::string taken;
  taken.swap(log_text);
  log_text.clear();
  return taken.c_str();
}

CUresult cuInit(unsigned /*flags*/) { return CUDA_SUCCESS; }

CUresult cuGetErrorString(CUresult /*error*/, const char** text) {
  *text = "refused by the stand-in";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* found, int index) {
  *found = index;
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* found) {
  *found = device;
  return has_context || pushed_contexts > 0 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice /*device*/) {
  *context = reinterpret_cast<CUcontext>(&device);
  ++resources;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  --resources;
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext /*context*/) {
  ++pushed_contexts;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* /*context*/) {
  --pushed_contexts;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice /*device*/) {
  const std::map<CUdevice_attribute, int> values = {
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, architecture / 10},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, architecture % 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_limit},
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, sm_count},
      {CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, has_pools ? 1 : 0}};
  *value = values.at(attribute);
  return CUDA_SUCCESS;
}

CUresult cuLibraryLoadData(CUlibrary* library, const void* code, CUjit_option* /*options*/,
                           void** /*values*/, unsigned /*count*/, CUlibraryOption* /*more_options*/,
                           void** /*more_values*/, unsigned /*more_count*/) {
  const auto* text = static_cast<const char*>(code);
  CUkern_st kernel;
  if (std::string_view(text).starts_with("\177ELF")) {
    if (!takes_cubins) return CUDA_ERROR_NO_BINARY_FOR_GPU;
    read_cubin(code, kernel);
  } else if (std::strstr(text, ".target sm_80\n") != nullptr) {
    read_ptx(text, kernel);
  } else {
    return CUDA_ERROR_INVALID_IMAGE;
  }
  *library = new CUlib_st{kernel};
  ++resources;
  record("load", {});
  return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary library) {
  delete library;
  --resources;
  return CUDA_SUCCESS;
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) {
  *kernel = &library->kernel;
  return (*kernel)->code.find(name) != std::string::npos ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  *function = reinterpret_cast<CUfunction>(kernel);
  return CUDA_SUCCESS;
}

CUresult cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                              CUdevice on) {
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    kernel->shared_limits[on] = value;
  if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
    kernel->large_clusters.insert(on);
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute /*attribute*/,
                            CUfunction /*function*/) {
  *value = 1024;
  return CUDA_SUCCESS;
}

CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t* /*offset*/, size_t* size) {
  if (index >= kernel_of(function).sizes.size()) return CUDA_ERROR_INVALID_VALUE;
  *size = kernel_of(function).sizes[index];
  return CUDA_SUCCESS;
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** values,
                          void** /*extra*/) {
  const CUkern_st& kernel = kernel_of(function);
  std::map<CUlaunchAttributeID, unsigned> attributes;
  for (unsigned i = 0; i < config->numAttrs; ++i)
    attributes[config->attrs[i].id] = read<unsigned>(&config->attrs[i].value, 0);
  const unsigned cluster = attributes[CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION];
  const auto raised = kernel.shared_limits.find(device);
  const unsigned limit = raised != kernel.shared_limits.end() ? raised->second : 48 * 1024;
  if (config->sharedMemBytes > limit || config->gridDimX == 0 ||
      (cluster > 8 && !kernel.large_clusters.contains(device)))
    return CUDA_ERROR_INVALID_VALUE;

  std::string rest = ", 'target': '" + kernel.target + "', 'values': [";
  for (std::size_t i = 0; i < kernel.sizes.size(); ++i) {
    std::uint64_t bits = 0;
    std::memcpy(&bits, values[i], std::min(kernel.sizes[i], sizeof bits));
    rest += std::to_string(bits) + ",";
  }
  std::uint64_t checksum = 0;
  for (std::size_t at = 0; at < kernel.code.size(); ++at)
    checksum += at * static_cast<std::uint8_t>(kernel.code[at]);
  record("launch",
         {{"x", config->gridDimX},
          {"y", config->gridDimY},
          {"z", config->gridDimZ},
          {"threads", config->blockDimX},
          {"shared", config->sharedMemBytes},
          {"stream", reinterpret_cast<std::uintptr_t>(config->hStream)},
          {"cluster", cluster},
          {"cooperative", attributes[CU_LAUNCH_ATTRIBUTE_COOPERATIVE]},
          {"pdl", attributes[CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION]},
          {"checksum", checksum}},
         rest + "]");
  return CUDA_SUCCESS;
}

/// The map starts with the tensor's address, which a launch then logs.
CUresult cuTensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                                const cuuint32_t* tile, const cuuint32_t* /*steps*/,
                                CUtensorMapInterleave /*interleave*/,
                                CUtensorMapSwizzle /*swizzle*/,
                                CUtensorMapL2promotion /*promotion*/,
                                CUtensorMapFloatOOBfill /*fill*/) {
  if (reinterpret_cast<std::uintptr_t>(map) % 64 != 0 || std::count(extents, extents + rank, 0) > 0)
    return CUDA_ERROR_INVALID_VALUE;
  map->opaque[0] = reinterpret_cast<std::uintptr_t>(address);
  record("encode", {{"address", map->opaque[0]}, {"type", type}},
         listed("extents", extents, rank) + listed("strides", strides, rank - 1) +
             listed("tile", tile, rank));
  return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* /*mode*/) { return CUDA_SUCCESS; }

CUresult cuMemPoolCreate(CUmemoryPool* /*pool*/, const CUmemPoolProps* /*properties*/) {
  return has_pools ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemPoolSetAttribute(CUmemoryPool /*pool*/, CUmemPool_attribute /*attribute*/,
                               void* /*value*/) {
  return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr* address, size_t bytes, CUmemoryPool /*pool*/,
                                 CUstream stream) {
  return has_pools ? allocate(address, bytes, stream) : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return allocate(address, bytes, nullptr);
}

CUresult cuStreamSynchronize(CUstream stream) {
  record("wait", {{"stream", reinterpret_cast<std::uintptr_t>(stream)}});
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream /*stream*/) {
  record("copy", {{"to", to}, {"from", from}, {"bytes", bytes}});
  return CUDA_SUCCESS;
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream /*stream*/) { return cuMemFree(address); }

// Libraries that earlier releases made allocate with this.
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream stream) {
  return cuMemAllocFromPoolAsync(address, bytes, nullptr, stream);
}

CUresult cuMemFree(CUdeviceptr address) {
  std::free(as_pointer(address));
  --resources;
  record("free", {{"address", address}});
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  std::memcpy(as_pointer(to), from, bytes);
  record("upload", {{"address", to}, {"bytes", bytes}});
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  std::memcpy(to, as_pointer(from), bytes);
  record("download", {{"address", from}, {"bytes", bytes}});
  return CUDA_SUCCESS;
}

CUresult cuMemsetD8Async(CUdeviceptr address, unsigned char byte, size_t bytes, CUstream stream) {
  record("memset", {{"address", address},
                    {"byte", byte},
                    {"bytes", bytes},
                    {"stream", reinterpret_cast<std::uintptr_t>(stream)}});
  return CUDA_SUCCESS;
}
}
