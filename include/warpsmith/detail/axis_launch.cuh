// Picks the pack width, tile size and plan for a reduction, and launches its kernel.
#pragma once

#include <cuda_runtime.h>

#include <cstddef>
#include <cstdint>
#include <limits>

#include "warpsmith/detail/arguments.hpp"
#include "warpsmith/detail/axis_kernel.cuh"
#include "warpsmith/detail/axis_plan.hpp"
#include "warpsmith/detail/one_tile_kernels.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail {

struct AxisCall {
  const char* name;  ///< For errors.
  cudaStream_t stream;
};

/// The most packs that fit, without spills, in the 64 registers that a thread may have.
template <class Arrays, class Layout>
constexpr int tile_size() {
  if (Layout::kWidth == 1) return Arrays::kInputs + Arrays::kWeights == 1 ? 16 : 8;
  constexpr bool kRoomy = Arrays::kWritesBack && Arrays::kInputs + Arrays::kWeights == 1 &&
                          Layout::kLanes == 1 && Layout::kWidth == 4;
  if (kRoomy) return 8;
  return Arrays::kInputs * Layout::kWidth > 16 ? 2 : 4;
}

/// Many short rows are limited by how fast threads and blocks start, so those get more to do. L1
/// joins the loads of neighbouring threads, however they stride.
inline void fit_short_rows(AxisPlan& plan, const AxisWork& work, const AxisLimits& limits) {
  constexpr int kBlockBytes = 4096;
  constexpr int kMostThreads = 256;
  const auto blocks = [&] { return cuda::ceil_div(work.lines, plan.groups); };
  const auto can_halve_blocks = [&] { return blocks() >= 16 * limits.multiprocessors; };
  while (work.pack_bytes < 16 && plan.along > 1 && work.steps <= plan.along / 2 * work.tile &&
         can_halve_blocks()) {
    plan.along /= 2;
    plan.groups *= 2;
  }
  while (plan.groups * work.steps * work.pack_bytes < kBlockBytes &&
         plan.threads() < kMostThreads && can_halve_blocks()) {
    plan.groups *= 2;
  }
  plan.teams = blocks();
}

template <class Op, class Arrays, class Layout>
class AxisLauncher {
 public:
  static void run(const AxisCall& call, const Op& op, const Arrays& arrays, const Layout& layout) {
    if (layout.lines == 0 || (Arrays::kWritesBack && layout.steps == 0)) return;
    // One of the library's ops may have a kernel of its own for some shapes.
    if constexpr (requires { op.warpsmith_launch(call, arrays, layout); }) {
      if (op.warpsmith_launch(call, arrays, layout)) return;
    }
    const AxisWork work{.lines = layout.lines,
                        .steps = layout.steps,
                        .adjacent = layout.adjacent(),
                        .pack_bytes = Packed::kBytes,
                        .tile = kSize,
                        .writes_back = Arrays::kWritesBack,
                        .shares_weights = Arrays::kWeights > 0};
    const AxisLimits limits = limits_for(call);
    if constexpr (std::is_same_v<Layout, Rows<Layout::kWidth>>) {
      if (launch_rows(work, limits, call, op, arrays)) return;
    }
    const AxisPlan plan = plan_axis(work, limits);
    if constexpr (Layout::kLanes > 1) {
      if (launch_strips(call, op, arrays, layout)) return;
      if (plan.blocks == 1 && layout.steps <= plan.along * kSize)
        return launch(axis_kernel<Op, Arrays, Layout, kSize, true>, plan, call, op, arrays, layout);
    }
    launch(kernel(), plan, call, op, arrays, layout);
  }

 private:
  static constexpr int kSize = tile_size<Arrays, Layout>();
  using Slot = States<Op, Layout::kLanes>;
  using Packed = Pack<typename Arrays::Element, Layout::kWidth>;
  static_assert(sizeof(Slot) <= 32 * Layout::kLanes, "an op's state may take at most 32 bytes");

  static auto kernel() { return axis_kernel<Op, Arrays, Layout, kSize, false>; }

  /// False unless the plan gives a thread one tile.
  static bool launch_rows(AxisWork work, const AxisLimits& limits, const AxisCall& call,
                          const Op& op, const Arrays& arrays) {
    // Short odd rows would spend most of their time on a large tile's empty slots.
    constexpr int kTile = Layout::kWidth == 1 ? 4 : kSize;
    if ((Layout::kWidth == 1 && work.steps > 128) || work.lines > std::numeric_limits<int>::max())
      return false;
    work.tile = kTile;
    AxisPlan plan = plan_axis(work, limits);
    if (plan.blocks > 1 || work.steps > plan.along * kTile) return false;
    fit_short_rows(plan, work, limits);
    enqueue(call, {plan.teams, dim3(plan.along, plan.groups), plan.threads() / 32 * sizeof(Slot)},
            rows_kernel<Op, Arrays, Layout, kTile>, arrays, work.lines, work.steps, op);
    return true;
  }

  /// False unless the shape suits strips.
  static bool launch_strips(const AxisCall& call, const Op& op, const Arrays& arrays,
                            const Layout& layout) {
    constexpr int kColumns = kStripColumns<typename Arrays::Element>;
    const std::int64_t slabs = layout.lines / layout.adjacent();
    const int threads = strip_threads(slabs, layout.steps, layout.inner, kColumns, kSize);
    if (threads == 0) return false;
    const std::size_t column_bytes =
        threads / 32 * sizeof(States<Op, 1>) + sizeof(decltype(op.finalise(op.identity(), 0.0F)));
    enqueue(call,
            {{cuda::ceil_div(layout.inner, kColumns), slabs}, threads, kColumns * column_bytes},
            strip_kernel<Op, Arrays, Layout, kSize>, arrays, layout.steps, layout.inner, op);
    return true;
  }

  template <class Kernel, class... Arguments>
  static void enqueue(const AxisCall& call, const Grid& grid, Kernel chosen,
                      const Arguments&... arguments) {
    const KernelQueue queue(call.name, call.stream);
    if constexpr (std::is_base_of_v<FollowsPreviousKernel, Op>) {
      if (grid.cluster.y == 1) return queue.launch_dependent(chosen, grid, arguments...);
    }
    queue.launch(chosen, grid, arguments...);
  }

  template <class Kernel>
  static void launch(Kernel chosen, const AxisPlan& plan, const AxisCall& call, const Op& op,
                     const Arrays& arrays, const Layout& layout) {
    constexpr int kPerStep = Layout::kWidth / Layout::kLanes;
    const int span = plan.blocks * plan.along;
    constexpr std::int64_t kMost = std::numeric_limits<int>::max() - 2 * kSize;
    if (plan.teams > kMost || layout.steps / span > kMost) {
      fail(call.name, ": ", layout.lines, " lines of ", layout.steps,
           " steps are too many to launch");
    }
    Deal deal{.jump = 0,
              .span = span,
              .rounds = static_cast<int>(layout.steps / span),
              .remainder = static_cast<int>(layout.steps % span),
              .length = static_cast<float>(layout.steps * kPerStep),
              .stash = plan.stash ? slot_bytes(plan) : 0};
    if constexpr (Layout::kStrided) deal.jump = layout.offset(span);

    const KernelQueue queue(call.name, call.stream);
    const Scratch totals = queue.scratch(plan.global_slots() * sizeof(Slot));
    const Team team(plan, totals.data());
    Grid grid{{plan.teams, plan.blocks}, plan.threads(), shared_bytes(plan)};
    if (plan.exchange == Exchange::grid)
      return queue.launch_cooperative(chosen, grid, op, arrays, layout, team, deal);
    if (plan.exchange == Exchange::cluster) grid.cluster.y = plan.blocks;
    enqueue(call, grid, chosen, op, arrays, layout, team, deal);
  }

  static int slot_bytes(const AxisPlan& plan) {
    return static_cast<int>(cuda::ceil_div(plan.shared_slots() * sizeof(Slot), 16) * 16);
  }

  static std::size_t shared_bytes(const AxisPlan& plan) {
    const std::size_t stash = plan.threads() * kSize * Arrays::kInputs * sizeof(Packed);
    return slot_bytes(plan) + (plan.stash ? stash : 0);
  }

  /// Of the block that needs the most.
  static std::size_t most_shared_bytes(bool stash) {
    const int across = std::min(128 / Packed::kBytes, 32);
    return shared_bytes({.across = across, .along = kAxisWideThreads / across, .stash = stash});
  }

  static AxisLimits limits_for(const AxisCall& call) {
    const KernelQueue queue(call.name, call.stream);
    static PerDevice<AxisLimits> of_one_multiprocessor;
    AxisLimits limits = of_one_multiprocessor.get(call.name, [&](int /*device*/) {
      const auto resident = [&](bool stash) {
        return queue.resident_blocks(kernel(), kAxisWideThreads, most_shared_bytes(stash));
      };
      AxisLimits one{};
      one.resident_blocks = std::min(resident(false), 2);
      one.can_stash = Arrays::kWritesBack && resident(true) >= 2;
      one.max_cluster = static_cast<int>(std::bit_floor<unsigned>(
          queue.largest_cluster(kernel(), kAxisWideThreads, most_shared_bytes(one.can_stash))));
      return one;
    });
    limits.multiprocessors = queue.multiprocessors();
    limits.resident_blocks *= limits.multiprocessors;
    limits.max_cluster = std::min(limits.max_cluster, queue.cluster_limit());
    return limits;
  }
};

/// Runs the kernel with wide packs where extents and addresses allow, else element by element.
template <template <int> class Layout, class Op, class Arrays>
void launch_axis(const AxisCall& call, const Op& op, const Arrays& arrays,
                 const AxisExtents& extents) {
  static_assert(Floating<typename Arrays::Element>,
                "the elements must be float, __half or __nv_bfloat16");
  // Columns keep a state for every lane of a pack, and registers have room for four.
  constexpr int kWidth = Layout<2>::kLanes == 2 ? 4 : kFullWidth<typename Arrays::Element>;
  constexpr int kStored = Arrays::kWritesBack ? kWidth : Layout<kWidth>::kLanes;
  if (Layout<kWidth>::fits(extents) && arrays.inputs.aligned(kWidth) &&
      arrays.weights.aligned(kWidth) &&
      is_aligned(arrays.output, kStored * sizeof *arrays.output)) {
    AxisLauncher<Op, Arrays, Layout<kWidth>>::run(call, op, arrays, Layout<kWidth>(extents));
  } else {
    AxisLauncher<Op, Arrays, Layout<1>>::run(call, op, arrays, Layout<1>(extents));
  }
}

}  // namespace warpsmith::detail
