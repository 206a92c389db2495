// What the two kernels share that convolve a stretch of a signal and pool the results in place.
#pragma once

#include "ops/common/ptx.cuh"
#include "ops/conv/elements.cuh"

namespace warpsmith::detail::conv {

/// A longer window is not read tap by tap.
inline constexpr int kMostPooledTaps = 40;

inline bool fits_tile(int tile, const Windows& windows) {
  return windows.size <= kMostPooledTaps && windows.span() <= tile / 2;
}

/// The windows that a tile of results holds, wherever its stretch starts.
inline int windows_in_tile(int tile, const Windows& windows) {
  const int count = static_cast<int>(tile - 3 - windows.span()) / windows.stride + 1;
  // Whole 32-byte sectors, so that no two blocks write to one.
  return count > 64 ? count - count % 8 : count;
}

/// A block's windows, and the tile of results under them.
class Stretch {
 public:
  __device__ Stretch(const Convolution& job, const Windows& windows, int windows_per_block)
      : m_first_window(std::int64_t{blockIdx.x} * windows_per_block),
        m_count(min(std::int64_t{windows_per_block}, windows.count - m_first_window)) {
    // The tile starts up to three results early, so that its input starts on a 16-byte boundary.
    const std::int64_t needed = m_first_window * windows.stride - windows.padding;
    const std::uintptr_t start = reinterpret_cast<std::uintptr_t>(job.x) / sizeof(float);
    m_lead = (start + needed - job.taps.width / 2) % 4;
    m_first = needed - m_lead;
  }

  /// The position of the tile's first result.
  __device__ std::int64_t first() const { return m_first; }

  /// Writes the maximum of each window. `result(i)` is the tile's result i.
  template <int kThreads, class Result>
  __device__ void pool(float* output, const Windows& windows, Result result) const {
    constexpr int kBatch = 4;  // Windows that a thread looks through together.
    float* const y = output + m_first_window;
#pragma unroll 1
    for (int window = threadIdx.x; window < m_count; window += kBatch * kThreads) {
      int at[kBatch];
      float best[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        at[i] = m_lead + min(window + i * kThreads, m_count - 1) * windows.stride;
        best[i] = result(at[i]);
      }
#pragma unroll 1
      for (int tap = 1; tap < windows.size; ++tap) {
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          best[i] = max_or_nan(best[i], result(at[i] + tap * windows.dilation));
        }
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (window + i * kThreads < m_count) y[window + i * kThreads] = best[i];
      }
    }
  }

 private:
  std::int64_t m_first_window;
  int m_count;
  int m_lead;
  std::int64_t m_first;
};

}  // namespace warpsmith::detail::conv
