#include <algorithm>
#include <chrono>
#include <cstring>

#include "core/memory.hpp"
#include "judge/device.hpp"
#include "warpsmith/problem/loops.hpp"

namespace warpsmith::detail {
namespace {

class HostDevice : public Device {
 public:
  void finish() override {}

  Sample time(const Timed& timed) override {
    copy_on_host(timed.before);
    if (timed.cold) flush();
    const auto start = std::chrono::steady_clock::now();
    for (int run = 0; run < timed.runs; ++run) timed.launch();
    const std::chrono::duration<double, std::micro> taken =
        std::chrono::steady_clock::now() - start;
    copy_on_host(timed.after());
    return {std::max(taken.count() / timed.runs, 1e-3)};
  }

  Ceilings measure_ceilings() override {
    constexpr Index kBytes = 64 << 20;
    std::vector<char> from(kBytes, 1);
    std::vector<char> to(kBytes, 2);
    const auto copy = [&] {
      split_on_host(kBytes, 1, [&](Index first, Index last) {
        std::memcpy(&to[first], &from[first], last - first);
      });
    };
    return {.empty_us = summarize(cold_samples([] {}, 3)).median_us,
            .launch_us = 0,
            .bytes_per_us = 2.0 * kBytes / summarize(cold_samples(copy, 5)).median_us};
  }

 private:
  /// Caches on hosts vary too much for this to be more than an attempt.
  void flush() {
    constexpr std::size_t kFlushBytes = 32 << 20, kLine = 64;
    m_flush.resize(kFlushBytes, 1);
    const volatile char* bytes = m_flush.data();
    for (std::size_t i = 0; i < kFlushBytes; i += kLine) static_cast<void>(+bytes[i]);
  }

  std::vector<char> m_flush;
};

}  // namespace

void copy_on_host(const std::vector<Copy>& copies) {
  constexpr std::size_t kPiece = 16 << 10;
  for (const auto& [to, from, bytes] : copies) {
    const std::size_t pieces = (bytes + kPiece - 1) / kPiece;
    for (std::size_t i = 0; i < pieces; ++i) {
      const std::size_t first = i * kScatteringStep % pieces * kPiece;
      std::memcpy(static_cast<char*>(to) + first, static_cast<const char*>(from) + first,
                  std::min(kPiece, bytes - first));
    }
  }
}

std::unique_ptr<Device> make_host_device() { return std::make_unique<HostDevice>(); }

#if !WARPSMITH_HAS_CUDA
std::unique_ptr<Device> make_cuda_device() { fail("this build has no CUDA"); }

GpuSurvey survey_gpus() { return {.why_none = "this build has no CUDA"}; }
#endif

}  // namespace warpsmith::detail
