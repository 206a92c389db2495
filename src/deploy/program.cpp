#include "warpsmith/deploy/detail/program.hpp"

#include <algorithm>
#include <cstdio>

#include "deploy/driver.hpp"

namespace warpsmith::deploy::detail {
namespace {

constexpr int kPlainShared = 48 * 1024;
constexpr int kPortableCluster = 8;

constexpr int kOrin = 87;

/// The driver will not take some code, and other code may do better.
class RefusedCode : public Error {
 public:
  using Error::Error;
};

void check_code(CUresult result, const char* action) {
  // Errors from 700 to 799 are what earlier work has done to the context.
  if (result == CUDA_ERROR_OUT_OF_MEMORY || result / 100 == 7) check(result, action);
  try {
    check(result, action);
  } catch (const Error& error) {
    throw RefusedCode(error.what());
  }
}

/// How well a target suits a GPU, or 0 if it cannot run there. From sm_90 on, Triton's cubins
/// are for one architecture alone. Earlier ones also run on later GPUs of their generation, but
/// neither to nor from a Tegra.
int suitability(Target target, int architecture) {
  if (target.architecture > architecture) return 0;
  if (target.is_ptx) return 1;
  const bool generation = architecture < 90 && target.architecture / 10 == architecture / 10 &&
                          architecture != kOrin && target.architecture != kOrin;
  return generation || target.architecture == architecture ? target.architecture : 0;
}

int shared_limit(CUdevice device) {
  return device_attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
}

void verify(const Image& image, CUfunction function) {
  std::size_t count = 0;
  std::size_t offset = 0;
  std::size_t size = 0;
  // The driver has no count of the parameters: it refuses the index past the last.
  for (; driver().cuFuncGetParamInfo(function, count, &offset, &size) == CUDA_SUCCESS; ++count) {
    if (count < image.parameters.size() && size != image.parameters[count].size) {
      fail("the bundle does not match its code: ", image.parameters[count].name, " has ", size,
           " bytes in the code, not ", image.parameters[count].size);
    }
  }
  if (count != image.parameters.size()) {
    fail("the bundle does not match its code, which has ", count, " parameters, not ",
         image.parameters.size());
  }
  int threads = 0;
  check(driver().cuFuncGetAttribute(&threads, CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function),
        "query the kernel");
  if (kWarp * image.warps > threads)
    fail("the kernel has ", kWarp * image.warps, " threads, but this GPU can give it ", threads);
}

void raise_limits(const Image& image, CUkernel kernel, CUdevice device) {
  if (const int limit = shared_limit(device); image.shared > limit) {
    fail("the kernel needs ", image.shared, " bytes of shared memory, but this GPU has ", limit,
         "; compile it with smaller tiles or fewer stages");
  }
  if (image.shared > kPlainShared) {
    check(driver().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                        image.shared, kernel, device),
          "raise the limit on shared memory");
  }
  if (image.ctas > kPortableCluster) {
    check(driver().cuKernelSetAttribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1,
                                        kernel, device),
          "allow a cluster of more than 8 blocks");
  }
}

}  // namespace

void (*warn)(const std::string&) = [](const std::string& text) {
  std::fprintf(stderr, "%s\n", text.c_str());
};

Program::Program(std::span<const std::byte> bytes)
    : m_bundle(read_bundle(bytes)), m_loaded(m_bundle.images.size()) {
  for (const Plan& plan : m_bundle.plans) m_targets.insert(plan.target);
}

// NOLINTNEXTLINE(bugprone-exception-escape): a loaded library means that the driver was found.
Program::~Program() {
  for (const Loaded& loaded : m_loaded) {
    if (loaded.library != nullptr) driver().cuLibraryUnload(loaded.library);
  }
}

std::optional<Target> Program::best_target(int architecture) const {
  std::optional<Target> best;
  int most = 0;
  for (const Target target : m_targets) {
    const int score = suitability(target, architecture);
    if (score <= most || m_refused.contains({architecture, target})) continue;
    most = score;
    best = target;
  }
  return best;
}

void Program::with_target(const std::function<void(Target)>& work) const {
  const CUdevice device = current_device();
  const int architecture =
      10 * device_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
      device_attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  std::string refusal;
  while (true) {
    std::unique_lock lock(m_mutex);
    const std::optional<Target> target = best_target(architecture);
    if (!target)
      fail("the bundle has no code for this GPU; compile it with --arch sm_", architecture);
    const bool tell = target->is_ptx && m_told_of_ptx.insert(architecture).second;
    lock.unlock();
    if (tell) {
      const std::string gpu = "sm_" + std::to_string(architecture);
      warn(m_bundle.name + ": this " + gpu + " GPU falls back to PTX, which may be slower; " +
           (refusal.empty() ? "compile with --arch " + gpu : refusal));
    }
    try {
      return work(*target);
    } catch (const RefusedCode& error) {
      refusal = error.what();
      lock.lock();
      m_refused.insert({architecture, *target});
      if (best_target(architecture)) continue;
      m_refused.erase({architecture, *target});  // So that every later call gives this reason.
      throw;
    }
  }
}

void Program::load() const {
  with_target([&](Target target) {
    const int limit = shared_limit(current_device());
    for (const Plan& plan : m_bundle.plans) {
      if (plan.target != target) continue;
      for (const Action& action : plan.actions) {
        // One that is too large for this GPU is an error only for those who launch it.
        for (const int index : action.images) {
          if (m_bundle.images[index].shared <= limit) function(m_bundle.images[index]);
        }
      }
    }
  });
}

CUfunction Program::function(const Image& image) const {
  const CUdevice device = current_device();
  const std::lock_guard lock(m_mutex);
  Loaded& loaded = m_loaded[&image - m_bundle.images.data()];
  if (loaded.library == nullptr) {
    CUlibrary library = nullptr;
    check_code(driver().cuLibraryLoadData(&library, image.code.c_str(), nullptr, nullptr, 0,
                                          nullptr, nullptr, 0),
               image.is_ptx ? "load the PTX" : "load the cubin");
    loaded.library = library;
  }
  if (loaded.kernel == nullptr) {
    CUkernel kernel = nullptr;
    check_code(driver().cuLibraryGetKernel(&kernel, loaded.library, image.entry.c_str()),
               "find the bundle's entry in its code");
    loaded.kernel = kernel;
  }
  CUfunction function = nullptr;
  check_code(driver().cuKernelGetFunction(&function, loaded.kernel), "load the kernel");
  if (!loaded.verified_devices.contains(device)) {
    verify(image, function);
    raise_limits(image, loaded.kernel, device);
    loaded.verified_devices.insert(device);
  }
  return function;
}

}  // namespace warpsmith::deploy::detail
