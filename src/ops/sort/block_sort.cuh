// Sorts the keys that one block holds in shared memory.
#pragma once

#include <cuda_runtime.h>

#include <climits>
#include <cstdint>

#include "ops/common/block_sums.cuh"

namespace warpsmith::detail {

/// The most keys that a block sorts in shared memory.
inline constexpr int kSortCapacity = 10240;

/// A bitonic network on any number of keys, in place. Every comparison ascends,
/// so the keys that would fill up a power of two count as infinite and are never touched.
__device__ __noinline__ inline void sort_by_network(int* keys, int count) {
  __syncthreads();
  for (int run = 1; run < count; run *= 2) {
    for (int gap = run; gap > 0; gap /= 2) {
      const int flip = gap == run ? 2 * run - 1 : gap;
      for (int pair = threadIdx.x;; pair += blockDim.x) {
        const int low = pair + (pair & -gap);
        if (low >= count) break;
        const int high = low ^ flip;
        if (high >= count) continue;
        const int a = keys[low];
        const int b = keys[high];
        keys[low] = min(a, b);
        keys[high] = max(a, b);
      }
      __syncthreads();
    }
  }
}

/// Calls `f(i)` for this thread's share of 0 to count - 1.
template <int kThreads, class F>
__device__ void for_own(int count, F f) {
#pragma unroll 1
  for (int i = threadIdx.x; i < count; i += kThreads) f(i);
}

/// A merge sort in which each key finds its own place, by a binary search of the other run. Its
/// time does not depend on the keys. `keys` and `spare` are in shared memory.
template <int kThreads>
__device__ __noinline__ void sort_by_merging(int* keys, int* spare, int count, int* sorted) {
  __builtin_assume(__isShared(keys) && __isShared(spare));
  // The first runs are a warp's, from a bitonic network of shuffles.
  const int lane = threadIdx.x % 32;
  for_own<kThreads>((count + 31) / 32 * 32, [&](int i) {
    int key = i < count ? keys[i] : INT_MAX;
#pragma unroll
    for (int run = 1; run < 32; run *= 2) {
#pragma unroll
      for (int gap = run; gap > 0; gap /= 2) {
        const int other = __shfl_xor_sync(~0U, key, gap == run ? 2 * run - 1 : gap);
        key = lane & gap ? max(key, other) : min(key, other);
      }
    }
    keys[i] = key;
  });
#pragma unroll 1
  for (int run = 32; run < count; run *= 2) {
    __syncthreads();
    for_own<kThreads>(count, [&](int i) {
      const int key = keys[i];
      const int first = (i & -run) ^ run;
      // Equal keys keep their order, so the second run counts those of the first as smaller.
      const std::int64_t bound = std::int64_t{key} + (first < i);
      int before = first;
      for (int left = min(run, count - first); left > 0; left /= 2) {
        if (keys[before + (left - 1) / 2] < bound) before += (left + 1) / 2;
      }
      spare[(i & ~run) + before - first] = key;
    });
    int* const merged = spare;
    spare = keys;
    keys = merged;
  }
  __syncthreads();
  for_own<kThreads>(count, [&](int i) { sorted[i] = keys[i]; });
}

/// Divides the keys from `low` to `high` into parts of equal width.
class EvenParts {
 public:
  EvenParts() = default;
  __device__ EvenParts(int low, int high, int parts) : m_low(low) {
    const unsigned range = static_cast<unsigned>(high) - low;
    m_shift = __clz(range | 1);
    // Rounded down by far more than the division's error, so that `high` is in the last part.
    m_scale = __float2uint_rz(__fdividef((parts - 0.125F) * 0x1p32F, (range | 1) << m_shift));
  }

  /// For a key from `low` to `high`.
  __device__ int part_of(int key) const { return __umulhi((key - m_low) << m_shift, m_scale); }

 private:
  unsigned m_low = 0;
  int m_shift = 0;
  unsigned m_scale = 0;
};

/// Spreads the keys over bins that divide their range evenly, and ranks each within its bin. If
/// different keys crowd into one bin, all are merged instead. An object lives in shared memory.
template <int kThreads>
class BlockSorter {
 public:
  /// Where `sort` finds the keys. Key i must be visible to thread i % kThreads.
  __device__ int* keys() { return m_keys; }

  /// `sorted` is in global memory, or is `keys()`. Synchronise the block before reading it or
  /// using the sorter again.
  __device__ void sort(int count, int* sorted) {
    const auto each = [count](auto f) { for_own<kThreads>(count, f); };
    int low = INT_MAX;
    int high = INT_MIN;
    each([&](int i) {
      low = min(low, m_keys[i]);
      high = max(high, m_keys[i]);
    });
    int4* const own_bins = reinterpret_cast<int4*>(m_bins + 4) + threadIdx.x;
    *own_bins = {};
    if (threadIdx.x == 0) m_bins[3] = 0;
    widen_to_block(low, high);
    if (low >= high) return each([&](int i) { sorted[i] = low; });

    EvenParts parts;
    const auto bin_of = [&](int key) {
      return m_bins + 4 + (key < low ? 0 : key > high ? kBins - 1 : 1 + parts.part_of(key));
    };
    const auto is_crowded = [&] {
      parts = EvenParts(low, high, kBins - 2);
      each([&](int i) { atomicAdd(bin_of(m_keys[i]), 1); });
      __syncthreads();
      const int4 sizes = *own_bins;
      const int start = m_sums.sum_before(sizes.x + sizes.y + sizes.z + sizes.w);
      const int third = start + sizes.x + sizes.y;
      *own_bins = {start, start + sizes.x, third, third + sizes.z};
      return __syncthreads_or(max(max(sizes.x, sizes.y), max(sizes.z, sizes.w)) > kLargestBin) != 0;
    };
    bool crowded = is_crowded();
    if (crowded) {  // Padding far from the other keys does that, so each end gets a bin to itself.
      int2 inner{high, low};
      each([&](int i) {
        const int key = m_keys[i];
        if (key > low && key < high) inner = {min(inner.x, key), max(inner.y, key)};
      });
      *own_bins = {};
      widen_to_block(inner.x, inner.y);
      high = inner.y, low = min(inner.x, inner.y);
      crowded = is_crowded();
    }
    each([&](int i) { m_binned[atomicAdd(bin_of(m_keys[i]), 1)] = m_keys[i]; });
    __syncthreads();

    if (crowded) {
      bool mixed = false;
      each([&](int i) {
        const int* const bin = bin_of(m_binned[i]);
        mixed |= bin[0] - bin[-1] > kLargestBin && m_binned[i] != m_binned[bin[-1]];
      });
      if (__syncthreads_or(mixed))
        return sort_by_merging<kThreads>(m_binned, m_keys, count, sorted);
    }
    // Neighbouring threads take neighbouring keys, so they read the same bins and store together.
    each([&](int i) {
      const int key = m_binned[i];
      const int begin = bin_of(key)[-1];
      const int end = bin_of(key)[0];
      int rank = i;
      if (end - begin > 1 && end - begin <= kLargestBin) {
#pragma unroll 1
        for (int j = begin; j < end; ++j) rank += j < i ? -(m_binned[j] > key) : m_binned[j] < key;
      }
      sorted[rank] = key;
    });
  }

  /// Gives every thread the least `low` and the greatest `high`.
  __device__ void widen_to_block(int& low, int& high) {
    constexpr unsigned kWarp = 0xffffffffU;
    const int2 own{__reduce_min_sync(kWarp, low), __reduce_max_sync(kWarp, high)};
    if (threadIdx.x % 32 == 0) m_ranges[threadIdx.x / 32] = own;
    __syncthreads();
    const int2 other = m_ranges[threadIdx.x % (kThreads / 32)];
    low = __reduce_min_sync(kWarp, other.x);
    high = __reduce_max_sync(kWarp, other.y);
  }

 private:
  static constexpr int kBins = 4 * kThreads;
  /// Ranking costs a key one step for each other in its bin, and merging about this many.
  static constexpr int kLargestBin = 96;

  int m_keys[kSortCapacity];
  int m_binned[kSortCapacity];
  alignas(16) int m_bins[4 + kBins];  ///< Sizes, then starts, then ends. A 0 comes before them.
  int2 m_ranges[kThreads / 32];
  BlockSums m_sums;
};

}  // namespace warpsmith::detail
