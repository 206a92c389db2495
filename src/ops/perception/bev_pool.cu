#include <algorithm>

#include "ops/perception/clear.cuh"
#include "ops/perception/pool.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail::bev {
namespace {

// docs/kernels/perception.md has the measurements behind these.
constexpr int kBlocksPerMultiprocessor = 3;
constexpr int kClearThreads = 128;
constexpr float kIntervalCost = 1;
constexpr std::uint32_t kMostEarlyPoints = 1 << 19;

constexpr std::uint32_t kMostLanes = 64;
constexpr std::uint32_t kLeastKeys = 256;  // For a block.

std::uint32_t divide_up(std::uint64_t count, std::uint64_t each) {
  return static_cast<std::uint32_t>((count + each - 1) / each);
}

/// Kernels share a multiprocessor only if they split it alike between L1 and shared memory.
template <auto kKernel>
void set_carveout(const KernelQueue& queue) {
  static PerDevice<bool> done;
  done.get(kOp, [&](int) {
    constexpr std::size_t kReserved = 1024;  // For each block, by the system.
    constexpr std::size_t kWidest = sizeof(Pooler<__half, int, 8>::Shared) + kReserved;
    const auto percent = static_cast<int>(
        divide_up(100 * kWidest * kBlocksPerMultiprocessor, queue.shared_limit() + kReserved));
    queue.prefer_carveout(kKernel, std::min(percent, 100));
    return true;
  });
}

template <int kWidth, class T, class Rank>
void enqueue_sums(const Call<T, Rank>& call, const Claims& claims, const KernelQueue& queue) {
  const Indices<Rank>& indices = call.indices;
  const float keys =
      static_cast<float>(indices.points) + kIntervalCost * static_cast<float>(indices.intervals);
  const std::uint32_t blocks = std::min<std::uint32_t>(
      divide_up(std::uint64_t{indices.points} + indices.intervals, kLeastKeys),
      queue.multiprocessors() * kBlocksPerMultiprocessor);
  const Partition partition{.points = indices.points,
                            .intervals = indices.intervals,
                            .bucket = divide_up(indices.intervals, kThreads),
                            .interval_cost = kIntervalCost,
                            .keys_per_block = keys / static_cast<float>(blocks)};
  const std::uint32_t packs = call.row_bytes / (kWidth * sizeof(T));
  const std::uint32_t lanes = divide_up(packs, divide_up(packs, kMostLanes));
  set_carveout<pool<T, Rank, kWidth>>(queue);
  queue.launch_dependent(pool<T, Rank, kWidth>,
                         {blocks, kThreads, sizeof(typename Pooler<T, Rank, kWidth>::Shared)}, call,
                         partition, Teams{packs, lanes, kThreads / lanes}, claims);
}

}  // namespace

template <Floating T, RankType Rank>
void enqueue(const Call<T, Rank>& call, cudaStream_t stream) {
  const std::size_t bytes = std::size_t{call.cells} * call.row_bytes;
  if (bytes == 0) return;
  const Indices<Rank>& indices = call.indices;
  const KernelQueue queue(kOp, stream);
  const auto blocks = static_cast<std::uint32_t>(queue.multiprocessors());
  const Scratch scratch = queue.scratch(sizeof(std::uint32_t) * (blocks + call.cells / 32 + 1));
  auto* const words = static_cast<std::uint32_t*>(scratch.data());
  const Claims claims{words, words + blocks, blocks, call.cells};
  set_carveout<clear<Rank>>(queue);
  queue.launch(clear<Rank>, {blocks, kClearThreads}, reinterpret_cast<char*>(call.out), bytes,
               indices, indices.points <= kMostEarlyPoints ? indices.points : 0, claims);
  if (indices.intervals == 0) return;

  const auto takes = [&](std::size_t width) {
    const std::size_t pack = width * sizeof(T);
    return call.row_bytes % pack == 0 && is_aligned(call.feat, pack) && is_aligned(call.out, pack);
  };
  if (takes(kFullWidth<T>)) return enqueue_sums<kFullWidth<T>>(call, claims, queue);
  if (takes(4)) return enqueue_sums<4>(call, claims, queue);
  enqueue_sums<1>(call, claims, queue);
}

WARPSMITH_INSTANTIATE_BEV(enqueue);

}  // namespace warpsmith::detail::bev
