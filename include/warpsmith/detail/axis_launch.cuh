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
#include "warpsmith/detail/runtime.hpp"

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
  const auto blocks = [&] { return ceil_div(work.lines, plan.groups); };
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
    const AxisLimits limits = facts(call.name).limits;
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

  struct Facts {
    AxisLimits limits;
    bool hopper;  ///< The kernel may use what sm_90 added.
  };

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
    enqueue(call, overlap(call),
            {.gridDim = dim3(plan.teams),
             .blockDim = dim3(plan.along, plan.groups),
             .dynamicSmemBytes = plan.threads() / 32 * sizeof(Slot)},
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
    enqueue(call, overlap(call),
            {.gridDim = dim3(ceil_div(layout.inner, kColumns), slabs),
             .blockDim = dim3(threads),
             .dynamicSmemBytes = kColumns * column_bytes},
            strip_kernel<Op, Arrays, Layout, kSize>, arrays, layout.steps, layout.inner, op);
    return true;
  }

  static cudaLaunchAttribute overlap(const AxisCall& call) {
    cudaLaunchAttribute attribute{};
    if (std::is_base_of_v<FollowsPreviousKernel, Op> && facts(call.name).hopper) {
      attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attribute.val.programmaticStreamSerializationAllowed = 1;
    }
    return attribute;
  }

  template <class Kernel, class... Arguments>
  static void enqueue(const AxisCall& call, cudaLaunchAttribute attribute,
                      cudaLaunchConfig_t config, Kernel chosen, const Arguments&... arguments) {
    config.stream = call.stream;
    config.attrs = &attribute;
    config.numAttrs = attribute.id == cudaLaunchAttributeIgnore ? 0 : 1;
    check_cuda(call.name, cudaLaunchKernelEx(&config, chosen, arguments...));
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

    cudaLaunchAttribute attribute{};
    if (plan.exchange == Exchange::cluster) {
      attribute.id = cudaLaunchAttributeClusterDimension;
      attribute.val.clusterDim = {1, static_cast<unsigned>(plan.blocks), 1};
    } else if (plan.exchange == Exchange::grid) {
      attribute.id = cudaLaunchAttributeCooperative;
      attribute.val.cooperative = 1;
    } else {
      attribute = overlap(call);
    }
    const Scratch totals(call.name, plan.global_slots() * sizeof(Slot), call.stream);
    enqueue(call, attribute, configure(plan), chosen, op, arrays, layout, Team(plan, totals.data()),
            deal);
  }

  static int slot_bytes(const AxisPlan& plan) {
    return static_cast<int>(ceil_div(plan.shared_slots() * sizeof(Slot), 16) * 16);
  }

  static cudaLaunchConfig_t configure(const AxisPlan& plan) {
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(plan.teams, plan.blocks);
    config.blockDim = dim3(plan.threads());
    config.dynamicSmemBytes = slot_bytes(plan);
    if (plan.stash)
      config.dynamicSmemBytes += plan.threads() * kSize * Arrays::kInputs * sizeof(Packed);
    return config;
  }

  /// The block that needs the most shared memory.
  static cudaLaunchConfig_t largest_block(bool stash) {
    const int across = std::min(128 / Packed::kBytes, 32);
    return configure({.across = across, .along = kAxisWideThreads / across, .stash = stash});
  }

  static Facts facts(const char* name) {
    static PerDevice<Facts> cache;
    return cache.get(name, [name](int device) { return prepare(name, device); });
  }

  /// Raises the kernel's limits on `device`, and finds out what it can then have.
  static Facts prepare(const char* name, int device) {
    const auto device_has = [&](cudaDeviceAttr attribute) {
      int value = 0;
      check_cuda(name, cudaDeviceGetAttribute(&value, attribute, device));
      return value;
    };
    const int shared_limit = device_has(cudaDevAttrMaxSharedMemoryPerBlockOptin);
    check_cuda(name, cudaFuncSetAttribute(kernel(), cudaFuncAttributeMaxDynamicSharedMemorySize,
                                          shared_limit));
    const auto resident = [&](bool stash) {
      const std::size_t bytes = largest_block(stash).dynamicSmemBytes;
      int blocks = 0;
      if (bytes > shared_limit) return blocks;
      check_cuda(name, cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, kernel(),
                                                                     kAxisWideThreads, bytes));
      return blocks;
    };

    // Code built for sm_80 has no clusters, even when it runs on Hopper.
    cudaFuncAttributes built{};
    check_cuda(name, cudaFuncGetAttributes(&built, kernel()));
    Facts facts{.limits = {}, .hopper = built.ptxVersion >= 90 && !portable_forced()};
    AxisLimits& limits = facts.limits;
    limits.multiprocessors = device_has(cudaDevAttrMultiProcessorCount);
    limits.resident_blocks = limits.multiprocessors * std::min(resident(false), 2);
    limits.can_stash = Arrays::kWritesBack && resident(true) >= 2;
    limits.max_cluster = 1;
    if (facts.hopper) {
      check_cuda(name,
                 cudaFuncSetAttribute(kernel(), cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
      const cudaLaunchConfig_t config = largest_block(limits.can_stash);
      int most = 1;
      check_cuda(name, cudaOccupancyMaxPotentialClusterSize(&most, kernel(), &config));
      limits.max_cluster = static_cast<int>(std::bit_floor<unsigned>(std::max(most, 1)));
    }
    return facts;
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
