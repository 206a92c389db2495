// The GPU timer. A run is enqueued whole behind a closed gate, so the host's launch gaps stay out
// of its time:
//
//   gate | inputs arrive | flush L2 | start | the solution, on any streams | stop | outputs leave
//
// `start` and `stop` belong to the whole context, not to a stream: no stream can begin before the
// one, or still be busy at the other. The rest is on a stream that only the timer knows.
#include <cuda.h>
#include <cuda_runtime.h>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "judge/device.hpp"
#include "warpsmith/error.hpp"
#include "warpsmith/problem/buffer.hpp"

namespace warpsmith::detail {
namespace {

void check(cudaError_t status) {
  if (status != cudaSuccess) fail(cudaGetErrorString(status), " (", cudaGetErrorName(status), ")");
}

void check(CUresult status) { check(static_cast<cudaError_t>(status)); }

/// Linking the driver would stop the program from starting on a machine without one.
template <class Function>
Function* driver_function(const char* name) {
  constexpr int kFirstWithContextEvents = 12050;
  void* function = nullptr;
  check(cudaGetDriverEntryPointByVersion(name, &function, kFirstWithContextEvents,
                                         cudaEnableDefault));
  if (function == nullptr)
    fail("the driver lacks ", name, "; the judge needs one for CUDA 12.5 or later");
  return reinterpret_cast<Function*>(function);
}

struct Gate {
  volatile int open;
  volatile int gave_up;
};

__device__ std::uint64_t now_ns() {
  std::uint64_t time = 0;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

/// Gives up in time, because a solution that waits for the device would never let the host open it.
__global__ void judge_wait_at(Gate* gate) {
  constexpr std::uint64_t kPatienceNs = 10'000'000;
  const std::uint64_t deadline = now_ns() + kPatienceNs;
  while (gate->open == 0) {
    if (now_ns() < deadline) continue;
    gate->gave_up = 1;
    return;
  }
}

constexpr int kFlushThreads = 256;

/// Reads, since a flush by writing would leave dirty lines for the solution to write back.
__global__ void judge_flush(uint4* zeros) {
  const uint4 value = __ldcg(zeros + blockIdx.x * kFlushThreads + threadIdx.x);
  if ((value.x | value.y | value.z | value.w) != 0) zeros[0] = value;
}

__global__ void judge_empty() {}

constexpr std::size_t kCopyPiece = 16 << 10;

template <class Word>
__global__ void judge_copy(Word* to, const Word* from, std::size_t count) {
  constexpr std::size_t kWords = kCopyPiece / sizeof(Word);
  const std::size_t first = blockIdx.x * kScatteringStep % gridDim.x * kWords;
  for (std::size_t i = first + threadIdx.x; i < first + kWords && i < count; i += blockDim.x)
    to[i] = from[i];
}

/// Watches the clock for longer than a time slice. It jumps if another context gets a turn.
__global__ void judge_watch(Gate* gate) {
  constexpr std::uint64_t kWatchNs = 3'000'000, kJumpNs = 100'000;
  for (std::uint64_t start = now_ns(), last = start; last - start < kWatchNs;) {
    const std::uint64_t now = now_ns();
    if (now - last > kJumpNs) gate->gave_up = 1;
    last = now;
  }
}

/// Dense FP16 FLOPs of one SM in a cycle, from NVIDIA's architecture papers. A GPU that is not
/// known here gets the highest.
double flops_per_cycle(int architecture) {
  if (architecture == 80 || architecture == 87) return 2048;
  if (architecture < 90 || architecture / 10 == 12) return 1024;
  return architecture == 90 ? 4096 : 8192;
}

int device_has(cudaDeviceAttr attribute) {
  int value = 0;
  check(cudaDeviceGetAttribute(&value, attribute, 0));
  return value;
}

class CudaDevice : public Device {
 public:
  // A worker ends with its device, so the events, the stream and the gate are left to the driver.
  CudaDevice() : m_flush(DType::u8, Index{3} * device_has(cudaDevAttrL2CacheSize), Space::device) {
    check(cudaMemset(m_flush.data(), 0, m_flush.size()));
    check(cudaHostAlloc(&m_gate, sizeof(Gate), cudaHostAllocMapped));
    check(cudaEventCreate(&m_start));
    check(cudaEventCreate(&m_stop));
    check(cudaEventCreateWithFlags(&m_copied, cudaEventDisableTiming));
    int lowest = 0, highest = 0;
    check(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    check(cudaStreamCreateWithPriority(&m_stream, cudaStreamNonBlocking, highest));
    check(driver_function<decltype(cuCtxGetCurrent)>("cuCtxGetCurrent")(&m_context));
  }

  void finish() override { check(cudaDeviceSynchronize()); }

  Sample time(const Timed& timed) override {
    if (!std::exchange(m_loaded, true)) load_kernels();
    finish();
    if (m_has_persisting_l2) check(cudaCtxResetPersistingL2Cache());
    m_gate->open = 0;
    m_gate->gave_up = 0;
    // A loop is timed with its launch gaps.
    const bool gated = timed.runs == 1;
    if (gated) judge_wait_at<<<1, 1, 0, m_stream>>>(m_gate);
    copy(timed.before);
    if (timed.cold) flush();
    if (!gated) finish();
    check(cudaEventRecord(m_copied, m_stream));
    check(cudaStreamWaitEvent(nullptr, m_copied));

    check(cudaEventRecord(m_start));
    check(m_all_streams_wait(m_context, m_start));
    for (int run = 0; run < timed.runs; ++run) timed.launch();
    const std::vector<Copy> after = timed.after();
    check(m_record_all_streams(m_context, m_stop));

    check(cudaStreamWaitEvent(m_stream, m_stop));
    copy(after);
    check(cudaEventRecord(m_copied, m_stream));
    check(m_all_streams_wait(m_context, m_copied));
    m_gate->open = 1;
    finish();
    float ms = 0;
    check(cudaEventElapsedTime(&ms, m_start, m_stop));
    return {std::max(1e3 * ms / timed.runs, 1e-3), m_gate->gave_up != 0};
  }

  Ceilings measure_ceilings() override {
    const double empty_us = std::ranges::min(cold_samples([] { judge_empty<<<1, 1>>>(); }, 31));
    const double memory_mhz = device_has(cudaDevAttrMemoryClockRate) / 1e3;
    const double core_mhz = device_has(cudaDevAttrClockRate) / 1e3;
    const int architecture = 10 * device_has(cudaDevAttrComputeCapabilityMajor) +
                             device_has(cudaDevAttrComputeCapabilityMinor);
    return {.empty_us = empty_us,
            .launch_us = std::min(empty_us, 2.0),
            .bytes_per_us = 2 * memory_mhz * device_has(cudaDevAttrGlobalMemoryBusWidth) / 8,
            .flops_per_us = core_mhz * device_has(cudaDevAttrMultiProcessorCount) *
                            flops_per_cycle(architecture),
            .cache_bytes = static_cast<double>(device_has(cudaDevAttrL2CacheSize))};
  }

  bool is_contended() override {
    m_gate->gave_up = 0;
    judge_watch<<<1, 1>>>(m_gate);
    finish();
    return m_gate->gave_up != 0;
  }

  void profile(const std::function<void()>& launch) override {
    // Their header is in a package that not every toolkit has.
    check(driver_function<CUresult()>("cuProfilerStart")());
    launch();
    finish();
    check(driver_function<CUresult()>("cuProfilerStop")());
  }

 private:
  /// Loading a kernel waits for the device, which must not happen behind the gate.
  void load_kernels() const {
    char* const zeros = static_cast<char*>(m_flush.data());
    copy({{zeros, zeros + 16, 16}, {zeros, zeros + 1, 1}});
    flush();
  }

  void flush() const {
    judge_flush<<<m_flush.size() / sizeof(uint4) / kFlushThreads, kFlushThreads, 0, m_stream>>>(
        static_cast<uint4*>(m_flush.data()));
    check(cudaGetLastError());
  }

  void copy(const std::vector<Copy>& copies) const {
    for (const Copy& next : copies) {
      const std::size_t bytes = next.bytes;
      const auto launch = [&]<class Word>(Word) {
        judge_copy<<<(bytes + kCopyPiece - 1) / kCopyPiece, 256, 0, m_stream>>>(
            static_cast<Word*>(next.to), static_cast<const Word*>(next.from), bytes / sizeof(Word));
      };
      if (bytes == 0) continue;
      const auto bits = reinterpret_cast<std::uintptr_t>(next.to) |
                        reinterpret_cast<std::uintptr_t>(next.from) | bytes;
      bits % sizeof(uint4) == 0 ? launch(uint4{}) : launch(char{});
      check(cudaGetLastError());
    }
  }

  Buffer m_flush;
  Gate* m_gate = nullptr;
  cudaEvent_t m_start = nullptr;
  cudaEvent_t m_stop = nullptr;
  cudaEvent_t m_copied = nullptr;
  cudaStream_t m_stream = nullptr;
  CUcontext m_context = nullptr;
  bool m_loaded = false;
  bool m_has_persisting_l2 = device_has(cudaDevAttrMaxPersistingL2CacheSize) > 0;
  decltype(cuCtxWaitEvent)* m_all_streams_wait =
      driver_function<decltype(cuCtxWaitEvent)>("cuCtxWaitEvent");
  decltype(cuCtxRecordEvent)* m_record_all_streams =
      driver_function<decltype(cuCtxRecordEvent)>("cuCtxRecordEvent");
};

}  // namespace

std::unique_ptr<Device> make_cuda_device() { return std::make_unique<CudaDevice>(); }

}  // namespace warpsmith::detail
