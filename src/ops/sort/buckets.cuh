// Divides the keys into one bucket for each block. All blocks look at the same sample, so they
// agree without a word.
#pragma once

#include "ops/sort/block_sort.cuh"

namespace warpsmith::detail {

inline constexpr int kMostBuckets = 128;

/// How many of the kMostBuckets - 1 ascending `values` satisfy `holds`, which is true of a prefix.
template <class Predicate>
__device__ int count_leading(const int* values, Predicate holds) {
  int count = 0;
#pragma unroll
  for (int step = kMostBuckets / 2; step > 0; step /= 2) {
    if (holds(values[count + step - 1])) count += step;
  }
  return count;
}

struct BucketMemory {
  int samples_in[kMostBuckets];
  int splitters[kMostBuckets];
};

/// Buckets of equal width if the sample fills those about evenly. Otherwise the sample is sorted,
/// and each bucket gets an equal share of it.
template <int kThreads>
class Buckets {
 public:
  /// Each thread brings one `sample`. A bucket of equal width may have `most_samples`.
  __device__ Buckets(int sample, int most_samples, BlockSorter<kThreads>& sorter,
                     BucketMemory& shared)
      : m_splitters(shared.splitters), m_low(sample), m_high(sample) {
    const int t = threadIdx.x;
    if (t < kMostBuckets) shared.samples_in[t] = 0;
    sorter.widen_to_block(m_low, m_high);
    m_parts = EvenParts(m_low, m_high, gridDim.x);
    const int earlier = atomicAdd(&shared.samples_in[m_parts.part_of(sample)], 1);
    m_even = !__syncthreads_or(earlier >= most_samples);
    if (m_even) return;

    int* const samples = sorter.keys();
    samples[t] = sample;
    sorter.sort(kThreads, samples);
    __syncthreads();
    if (t < kMostBuckets)
      shared.splitters[t] = t + 1 < gridDim.x ? samples[(t + 1) * kThreads / gridDim.x] : INT_MAX;
    __syncthreads();
  }

  /// A key that equals splitters may go on either side of each, so such keys are dealt out.
  __device__ int bucket_of(int key, unsigned position) const {
    if (m_even) return m_parts.part_of(min(max(key, m_low), m_high));
    const int first = count_leading(m_splitters, [key](int splitter) { return splitter < key; });
    if (m_splitters[first] != key) return first;
    const int last = count_leading(m_splitters, [key](int splitter) { return splitter <= key; });
    return first + __umulhi(position * 0x9e3779b1U, min(last, gridDim.x - 1) - first + 1);
  }

 private:
  const int* m_splitters;
  int m_low;
  int m_high;
  EvenParts m_parts;
  bool m_even;
};

}  // namespace warpsmith::detail
