// Takes a norm's long lines from the skeleton, where a kernel of resident blocks is faster.
#pragma once

#include <algorithm>
#include <cstdint>

#include "ops/rowwise/pipelined_kernel.cuh"
#include "ops/rowwise/resident_kernel.cuh"
#include "warpsmith/detail/runtime/kernel_queue.hpp"

namespace warpsmith::detail {

template <class Op, class Arrays, class Layout>
class LongLineLauncher {
 public:
  LongLineLauncher(const AxisCall& call, const Op& op, const Arrays& arrays, const Layout& layout)
      : m_queue(call.name, call.stream), m_op(op), m_arrays(arrays), m_layout(layout) {}

  /// False unless the lines fill the blocks' stages, for at least `least_turns`.
  bool run_pipelined(int least_turns) const {
    constexpr int kStage = kPipelineThreads * kPipelinePacks;
    const int resident = std::min(m_queue.multiprocessors(), kLargestTeam);
    const std::int64_t teams = resident / cuda::ceil_div(m_layout.steps, kStage);
    if (teams == 0 || m_queue.shared_limit() < sizeof(PipelineMemory<Op>)) return false;
    const std::int64_t turns = cuda::ceil_div(m_layout.lines, teams);
    // A turn takes nearly as long, however little is in it.
    if (turns < least_turns || 4 * m_layout.lines * m_layout.steps < 3 * turns * resident * kStage)
      return false;
    const std::int64_t blocks = resident / teams;
    m_queue.launch_cooperative(pipelined_kernel<Op, Arrays, Layout>,
                               {{blocks, teams}, kPipelineThreads, sizeof(PipelineMemory<Op>)},
                               m_op, m_arrays, m_layout, deal_to(blocks * kPipelineThreads),
                               TaggedFlags());
    return true;
  }

  /// False unless each line gets several blocks.
  bool run_resident() const {
    constexpr std::size_t kPackBytes = 16 * kResidentThreads;
    const int resident = std::min(m_queue.multiprocessors(), kLargestTeam);
    // Each block sends the others a flag, which many blocks with little to load do not repay.
    const std::int64_t most_blocks = m_layout.steps / kResidentThreads;
    const auto blocks = std::min<std::int64_t>(
        {resident / m_layout.lines, most_blocks, std::max<std::int64_t>(most_blocks / 2, 64)});
    if (blocks < 4) return false;
    const auto packs = static_cast<int>(cuda::ceil_div(m_layout.steps, blocks * kResidentThreads));
    const int room = (m_queue.shared_limit() - sizeof(TeamTotals<Op>)) / kPackBytes;
    const int weight_packs = packs * Arrays::kWeights;
    const bool fits = packs <= kHeldPacks<Arrays> && weight_packs <= room;
    // Weights that are not stashed need some of that memory as L1, to pass through.
    const int most_stashed = room - Arrays::kWeights;
    const ResidentPlan plan{.deal = deal_to(blocks * kResidentThreads),
                            .most_stashed = std::clamp(packs - kHeldPacks<Arrays>, 0, most_stashed),
                            .streaming = packs > kHeldPacks<Arrays> + most_stashed};
    const std::size_t bytes =
        sizeof(TeamTotals<Op>) + kPackBytes * (fits ? weight_packs : plan.most_stashed);
    m_queue.launch_cooperative(fits ? resident_kernel<Op, Arrays, Layout, true>
                                    : resident_kernel<Op, Arrays, Layout, false>,
                               {{blocks, m_layout.lines}, kResidentThreads, bytes}, m_op, m_arrays,
                               m_layout, plan, TaggedFlags());
    return true;
  }

 private:
  TeamDeal deal_to(std::int64_t span) const {
    return {.jump = static_cast<int>(span * Layout::kWidth),
            .span = static_cast<int>(span),
            .rounds = static_cast<int>(m_layout.steps / span),
            .remainder = static_cast<int>(m_layout.steps % span),
            .length = static_cast<float>(m_layout.steps * Layout::kWidth)};
  }

  KernelQueue m_queue;
  const Op& m_op;
  const Arrays& m_arrays;
  const Layout& m_layout;
};

/// `Op`, with the kernels above for lines of at least kLeastSteps packs.
template <class Op, int kLeastSteps>
struct WithLongLines : Op {
  template <class Arrays, class Layout>
    requires(Layout::kWidth > 1)
  bool warpsmith_launch(const AxisCall& call, const Arrays& arrays, const Layout& layout) const {
    // The kernels have 32-bit offsets, and keep their flags in the output.
    const bool small = layout.lines * layout.steps * Layout::kWidth < std::int64_t{1} << 31;
    if (layout.steps < kLeastSteps || !small || arrays.output == arrays.inputs.at[0]) return false;
    const LongLineLauncher<Op, Arrays, Layout> launcher(call, *this, arrays, layout);
    if constexpr (Layout::kStrided) {
      if (launcher.run_pipelined(4) || launcher.run_resident()) return true;
    }
    return launcher.run_pipelined(2);
  }
};

}  // namespace warpsmith::detail
