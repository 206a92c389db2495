// Chooses how many threads share a reduction: part of a warp, a block, a cluster or the grid.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cuda/cmath>

namespace warpsmith::detail {

/// Two such blocks share a multiprocessor, so one loads while the other reduces or stores.
inline constexpr int kAxisWideThreads = 512;

/// The work, counted in packs. A line is one row, or one pack of neighbouring columns.
struct AxisWork {
  std::int64_t lines;
  std::int64_t steps;     ///< Packs along a line.
  std::int64_t adjacent;  ///< Lines that lie side by side in memory: 1 for rows.
  int pack_bytes;
  int tile;             ///< Packs that a thread loads at once.
  bool writes_back;     ///< The elements are needed again after the reduction.
  bool shares_weights;  ///< All lines read the same weights.
};

/// What a kernel can have on a device.
struct AxisLimits {
  int multiprocessors;
  int resident_blocks;  ///< Of kAxisWideThreads, on the whole device.
  int max_cluster;      ///< 1 without clusters.
  bool can_stash;       ///< Shared memory holds a tile for every resident thread.
};

enum class Exchange { none, cluster, grid };

/// A block is `groups` x `along` x `across` threads, each a power of two, `across` the fastest.
/// A team is the `blocks` blocks that share the same lines.
struct AxisPlan {
  int threads() const { return across * along * groups; }
  /// States in shared memory: one for each line of each warp, then one for each of the block's.
  int shared_slots() const { return (threads() / 32 + 1) * across; }
  std::int64_t global_slots() const {
    return exchange == Exchange::grid ? teams * blocks * across : 0;
  }

  int across = 1;  ///< Threads on adjacent lines.
  int along = 1;   ///< Threads of a block on one line.
  int groups = 1;
  int blocks = 1;
  std::int64_t teams = 1;
  Exchange exchange = Exchange::none;
  bool stash = false;
};

constexpr std::int64_t power_of_two_from(std::int64_t n) {
  return static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(n)));
}

/// Threads on adjacent lines read one 128-byte cache line together. Half of that is as fast, and
/// is taken where it gives more blocks or lets a block hold its lines.
inline int threads_across(const AxisWork& work, const AxisLimits& limits) {
  const std::int64_t full = std::min(128 / work.pack_bytes, 32);
  const bool few_blocks = cuda::ceil_div(work.lines, full) < limits.multiprocessors;
  const bool too_long = work.writes_back && full * work.steps > 2 * kAxisWideThreads * work.tile;
  return static_cast<int>(
      std::min(power_of_two_from(work.adjacent), few_blocks || too_long ? full / 2 : full));
}

/// How many threads would best share a line, were there no limit.
inline std::int64_t threads_wanted(const AxisWork& work, const AxisLimits& limits) {
  const bool rows = work.adjacent == 1;
  // Halves of cache lines can be 20% slower to reduce, so whole ones are read if that leaves a
  // thread two packs.
  const int bytes = !work.writes_back && work.pack_bytes == 16 && work.steps >= 16 ? 128 : 64;
  const std::int64_t coalesced =
      rows ? std::min<std::int64_t>(power_of_two_from(work.steps), bytes / work.pack_bytes) : 1;
  std::int64_t span = std::max(power_of_two_from(cuda::ceil_div(work.steps, work.tile)), coalesced);
  if (work.writes_back) return span;
  // With nothing to hold, a loop over tiles is cheaper than combining more threads' states, so
  // long as the GPU stays full and blocks stay short enough to finish together.
  const std::int64_t enough_threads = limits.multiprocessors * 896;
  const std::int64_t most_steps = work.tile * (rows ? 4 : 8);
  while (span > coalesced && work.lines * (span / 2) >= enough_threads &&
         work.steps <= most_steps * (span / 2)) {
    span /= 2;
  }
  return span;
}

/// Spreads lines that are too long for one wide block, which `plan` holds, over `wanted` or fewer.
inline void spread_over_blocks(AxisPlan& plan, std::int64_t wanted, const AxisWork& work,
                               const AxisLimits& limits) {
  constexpr int kPortableCluster = 8;
  const std::int64_t fair_share = limits.resident_blocks / plan.teams;
  const int max_cluster = limits.max_cluster;
  std::int64_t blocks = wanted;
  if (!work.writes_back) {
    blocks = std::clamp<std::int64_t>(fair_share, 1, wanted);
    if (blocks <= std::min(max_cluster, kPortableCluster))
      blocks = power_of_two_from(blocks + 1) / 2;
  } else if (blocks > fair_share && limits.can_stash) {
    blocks /= 2;
  }

  // A cluster's barrier is cheaper than the grid's, and clusters drift out of step, which
  // overlaps their loads and stores. But a few large ones would leave most of the GPU idle.
  // And long rows of weights stay in L2 only if all lines go through them in step.
  const bool large_cluster = plan.teams * max_cluster >= limits.multiprocessors &&
                             blocks <= (work.shares_weights ? 1 : 2) * max_cluster;
  if (blocks <= std::min(max_cluster, kPortableCluster)) {
    if (plan.teams * blocks * 2 <= limits.multiprocessors &&
        blocks * 2 <= std::min(max_cluster, kPortableCluster)) {
      plan.along /= 2;
      blocks *= 2;
    }
  } else if (work.writes_back && (large_cluster || fair_share < 2)) {
    blocks = std::min<std::int64_t>(blocks, max_cluster);
  } else {
    plan.blocks = static_cast<int>(std::min(fair_share, 2 * wanted));
    plan.exchange = Exchange::grid;
    return;
  }
  plan.blocks = static_cast<int>(blocks);
  plan.exchange = blocks > 1 ? Exchange::cluster : Exchange::none;
}

inline AxisPlan plan_axis(const AxisWork& work, const AxisLimits& limits) {
  constexpr int kLeastThreads = 128;
  AxisPlan plan;
  plan.across = threads_across(work, limits);
  const std::int64_t span = threads_wanted(work, limits);
  plan.along = static_cast<int>(std::min<std::int64_t>(span, kAxisWideThreads / plan.across));
  plan.groups = std::max(kLeastThreads / (plan.across * plan.along), 1);
  plan.teams = cuda::ceil_div(work.lines, plan.across * plan.groups);
  if (span > plan.along) spread_over_blocks(plan, span / plan.along, work, limits);
  plan.stash = work.writes_back && limits.can_stash &&
               work.steps > std::int64_t{plan.blocks} * plan.along * work.tile;

  return plan;
}

/// The threads of a block that takes a strip of `columns` of a (length, inner) slab, four columns
/// and one tile to a thread. 0 if the strips would be too long, too short or too empty.
inline int strip_threads(std::int64_t slabs, std::int64_t length, std::int64_t inner, int columns,
                         int tile) {
  constexpr int kMostGridRows = 65535;
  const std::int64_t threads = power_of_two_from(cuda::ceil_div(length, tile)) * (columns / 4);
  const bool full = 8 * inner >= 7 * cuda::ceil_div(inner, columns) * columns;
  const bool suits = threads >= 64 && threads <= kAxisWideThreads && full &&
                     slabs <= kMostGridRows && length * inner <= std::int64_t{1} << 29;
  return suits ? static_cast<int>(threads) : 0;
}

}  // namespace warpsmith::detail
