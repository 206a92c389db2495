// Chooses one of a node's plans, lays out its workspace, and enqueues it.
#pragma once

#include <span>

#include "warpsmith/deploy/detail/program.hpp"

namespace warpsmith::deploy::detail {

/// A call whose tensors match the node's interface.
struct Call {
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
  std::span<const Number> attributes;
  void* workspace;
  CUstream_st* stream;
};

/// Runs the first of the variant's plans that takes the call.
void run_plans(const Program& program, int variant, const Call& call);

/// The temporaries, and after them the scratch that the launches share.
std::int64_t most_workspace(const Bundle& bundle, const Plan& plan, const Ranges& ranges,
                            std::span<const Number> attributes);

}  // namespace warpsmith::deploy::detail
