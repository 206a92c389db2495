// A bucket sort in one kernel, for inputs so short that a radix sort's launches would be most of
// its time. Each block groups a tile of the input by bucket, and tells the others where their
// pieces of it lie. Block b collects the pieces of bucket b and sorts them.
#include <cuda_pipeline_primitives.h>

#include <algorithm>

#include "ops/common/tagged_flags.cuh"
#include "ops/common/vectors.hpp"
#include "ops/sort/buckets.cuh"
#include "ops/sort/radix_sort.hpp"
#include "ops/sort/sample.hpp"
#include "warpsmith/detail/runtime/kernel_queue.hpp"
#include "warpsmith/ops/sort.hpp"

namespace warpsmith {
namespace detail {
namespace {

constexpr unsigned kWarp = 0xffffffffU;
/// A bucket of more than four times this is sorted in global memory.
constexpr int kLargestTile = kSortCapacity / 4;
constexpr int kLongestForOneBlock = 4096;

template <class Memory>
__device__ Memory& shared_as() {
  extern __shared__ __align__(16) unsigned char sort_memory[];
  return *reinterpret_cast<Memory*>(sort_memory);
}

__device__ void start_copy(int* shared, const int* global) {
  __pipeline_memcpy_async(shared, global, sizeof(int));
}

__device__ void finish_copies() {
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

template <int kThreads>
__global__ void __launch_bounds__(kThreads, 1) block_kernel(const int* keys, int* sorted, int n) {
  auto& sorter = shared_as<BlockSorter<kThreads>>();
  for_own<kThreads>(n, [&](int i) { start_copy(sorter.keys() + i, keys + i); });
  finish_copies();
  sorter.sort(n, sorted);
}

/// No more than 48 bytes: reading parameters past those takes a kernel 0.15 us longer on an H200.
struct Sort {
  /// The keys, tile by tile.
  __device__ int* grouped() const { return reinterpret_cast<int*>(pieces + gridDim.x * gridDim.x); }

  const int* keys;
  int* sorted;
  TaggedFlag*
      pieces;  ///< [bucket][tile]: where the bucket starts in the tile, and its length there.
  TaggedFlags flags;
  int n;
  int tile;
  int most_samples;  ///< In a bucket of equal width.
};

template <int kThreads>
struct SortMemory {
  BlockSorter<kThreads> sorter;
  BucketMemory buckets;
  alignas(16) int sizes[kMostBuckets];   ///< Of the pieces of this block's tile.
  alignas(16) int starts[kMostBuckets];  ///< Likewise.
  int collected;                         ///< Keys of this block's bucket.
  int smaller;                           ///< Keys of the buckets before it.
};

template <int kThreads>
__device__ void group_tile(const Sort& sort, SortMemory<kThreads>& shared) {
  constexpr int kTileKeys = kThreads == 512 ? 2 : 3;
  static_assert(3 * 1024 >= kLargestTile);
  const int t = threadIdx.x;
  const int sample = sort.keys[sort_sample_position(t * (kSortSamples / kThreads), sort.n)];
  const int begin = blockIdx.x * sort.tile;
  const int length = min(sort.tile, sort.n - begin);
  const auto for_each_key = [&](auto f) {
#pragma unroll
    for (int k = 0; k < kTileKeys; ++k) {
      if (k * kThreads + t < length) f(k, begin + k * kThreads + t);
    }
  };
  int keys[kTileKeys];
  for_each_key([&](int k, int i) { keys[k] = sort.keys[i]; });
  if (t < gridDim.x) TaggedFlags::expect(sort.pieces + blockIdx.x * gridDim.x + t);
  if (t < kMostBuckets) shared.sizes[t] = 0;
  if (t == 0) shared.collected = shared.smaller = 0;
  const Buckets buckets(sample, sort.most_samples, shared.sorter, shared.buckets);

  int chosen[kTileKeys];
  int places[kTileKeys];
  for_each_key([&](int k, int i) {
    chosen[k] = buckets.bucket_of(keys[k], i);
    places[k] = atomicAdd(&shared.sizes[chosen[k]], 1);
  });
  __syncthreads();
  if (t < 32) {
    static_assert(kMostBuckets == 4 * 32);
    const int4 sizes = reinterpret_cast<const int4*>(shared.sizes)[t];
    const int fourth = sum_up_to_lane(sizes.x + sizes.y + sizes.z + sizes.w) - sizes.w;
    const int second = fourth - sizes.z - sizes.y;
    reinterpret_cast<int4*>(shared.starts)[t] = {second - sizes.x, second, fourth - sizes.z,
                                                 fourth};
  }
  __syncthreads();
  // Through shared memory, as scattered stores would each take a transaction of their own.
  int* const staged = shared.sorter.keys();
  for_each_key([&](int k, int /*i*/) { staged[shared.starts[chosen[k]] + places[k]] = keys[k]; });
  __syncthreads();
  for_each_key([&](int /*k*/, int i) { sort.grouped()[i] = staged[i - begin]; });
  __syncthreads();
  if (t < gridDim.x) {
    TaggedFlags::publish_writes();
    sort.flags.post(sort.pieces + t * gridDim.x + blockIdx.x,
                    static_cast<std::uint64_t>(shared.starts[t]) << 32 | shared.sizes[t]);
  }
}

/// A few neighbouring threads collect the bucket's piece of each tile.
template <int kThreads>
__device__ void sort_bucket(const Sort& sort, SortMemory<kThreads>& shared) {
  constexpr int kEach = kThreads / kMostBuckets;
  const int tile = threadIdx.x / kEach;
  const bool leads = threadIdx.x % kEach == 0;
  TaggedFlag* const box = sort.pieces + blockIdx.x * gridDim.x + tile;
  const std::uint64_t piece = tile < gridDim.x ? sort.flags.await(box) : 0;
  __syncwarp();
  TaggedFlags::see_senders_writes();
  const auto start = static_cast<int>(piece >> 32);
  const auto size = static_cast<int>(piece);

  const int within_warp = sum_up_to_lane(leads ? size : 0);
  const int smaller = __reduce_add_sync(kWarp, leads ? start : 0);
  int place = 0;
  if (threadIdx.x % 32 == 31) {
    place = atomicAdd(&shared.collected, within_warp);
    atomicAdd(&shared.smaller, smaller);
  }
  place = __shfl_sync(kWarp, place, 31) + within_warp - size;
  const int* const source = sort.grouped() + tile * sort.tile + start;
  if (place + size <= kSortCapacity) {
#pragma unroll 1
    for (int i = threadIdx.x % kEach; i < size; i += kEach)
      start_copy(shared.sorter.keys() + place + i, source + i);
  }
  if (leads && tile < gridDim.x) *box = {};
  finish_copies();
  __syncthreads();

  int* const sorted = sort.sorted + shared.smaller;
  if (shared.collected <= kSortCapacity) return shared.sorter.sort(shared.collected, sorted);
#pragma unroll 1
  for (int i = threadIdx.x % kEach; i < size; i += kEach) sorted[place + i] = source[i];
  sort_by_network(sorted, shared.collected);
}

template <int kThreads>
__global__ void __launch_bounds__(kThreads, 1) bucket_sort_kernel(const Sort sort) {
  auto& shared = shared_as<SortMemory<kThreads>>();
  group_tile(sort, shared);
  sort_bucket(sort, shared);
}

template <int kThreads>
void sort_in_buckets(const KernelQueue& queue, const int* keys, int* sorted, int n, int blocks) {
  const Scratch scratch = queue.scratch(blocks * blocks * sizeof(TaggedFlag) + n * sizeof(int));
  // Uniform keys put more samples than the limit in about one bucket of 10^4.
  const int mean = kThreads / blocks;
  const Sort sort{.keys = keys,
                  .sorted = sorted,
                  .pieces = static_cast<TaggedFlag*>(scratch.data()),
                  .flags = {},
                  .n = n,
                  .tile = (n + blocks - 1) / blocks,
                  .most_samples = mean + mean / 2 + 10};
  queue.launch_cooperative(bucket_sort_kernel<kThreads>,
                           {blocks, kThreads, sizeof(SortMemory<kThreads>)}, sort);
}

}  // namespace
}  // namespace detail

void array_sort(In<int> keys, View<int> sorted, cudaStream_t stream) {
  using namespace detail;
  constexpr const char* kName = "array_sort";
  const std::int64_t size = check_vectors(kName, {keys}, sorted, keys.shape, InPlace::refused);
  if (size == 0) return;
  const KernelQueue queue(kName, stream);
  if (size <= kLongestForOneBlock) {
    return queue.launch(block_kernel<1024>, {1, 1024, sizeof(BlockSorter<1024>)}, keys.data,
                        sorted.data, size);
  }
  const int most_blocks = std::min(queue.multiprocessors(), kMostBuckets);
  if (size > most_blocks * kLargestTile) return radix_sort(kName, keys, sorted, stream);

  const auto n = static_cast<int>(size);
  const int blocks = std::min(n / 256, most_blocks);
  // Much of the time goes on steps that every warp takes, however few the keys.
  if (n <= blocks * 1024) return sort_in_buckets<512>(queue, keys.data, sorted.data, n, blocks);
  sort_in_buckets<1024>(queue, keys.data, sorted.data, n, blocks);
}

}  // namespace warpsmith
