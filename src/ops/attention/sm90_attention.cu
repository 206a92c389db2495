// Picks a Hopper kernel by width. They share a file so that CuTe is parsed once.
#include "ops/attention/half_kernel.cuh"
#include "ops/attention/split_kernel.cuh"
#include "ops/common/instantiate.hpp"

namespace warpsmith::detail::attention {
namespace {

/// Narrow rows are bound by the softmax, which four warpgroups hide a little better than two. That
/// pays only if their taller tiles fill the GPU as evenly, and no key is hidden.
template <class T>
bool suits_four_groups(const Call<T>& call, int multiprocessors) {
  const auto rounds = [&](int groups) {
    const Schedule schedule(call, groups * kGroupRows, multiprocessors);
    return (schedule.jobs() + multiprocessors - 1) / multiprocessors;
  };
  return call.widest() <= 64 && !call.causal && call.mask.data == nullptr &&
         call.lengths == nullptr && 2 * rounds(4) <= rounds(2);
}

template <class T, int kWidth, int kStages>
void run_hiding(const Call<T>& call, int multiprocessors, cudaStream_t stream) {
  const auto run = call.mask.data == nullptr
                       ? run_half<HalfConfig<kWidth, 2, 128, kStages, 2, Hiding::ranges>, T>
                   : suits_patches(call)
                       ? run_half<HalfConfig<kWidth, 2, 128, kStages, 2, Hiding::patch>, T>
                       : run_half<HalfConfig<kWidth, 2, 128, kStages, 2, Hiding::any>, T>;
  run(call, multiprocessors, stream);
}

}  // namespace

template <class T>
void run_sm90(const Call<T>& call, int multiprocessors, cudaStream_t stream) {
  const int width = call.widest();
  if constexpr (sizeof(T) == 4) {
    // Width, query blocks in registers, registers.
    const auto run = width <= 32    ? run_split<SplitConfig<32, 1, 184>>
                     : width <= 64  ? run_split<SplitConfig<64, 1, 184>>
                     : width <= 128 ? run_split<SplitConfig<128, 1, 200>>
                                    : run_split<SplitConfig<256, 0, 208>>;
    run(call, multiprocessors, stream);
  } else {
    // Width, warpgroups, keys in a step, stages, query stages.
    const auto run = suits_four_groups(call, multiprocessors)
                         ? run_half<HalfConfig<64, 4, 64, 6, 2, Hiding::nothing>, T>
                     : width <= 64  ? run_hiding<T, 64, 4>
                     : width <= 128 ? run_hiding<T, 128, 2>
                                    : run_half<HalfConfig<256, 2, 64, 2, 1, Hiding::any>, T>;
    run(call, multiprocessors, stream);
  }
}
WARPSMITH_INSTANTIATE(run_sm90);

}  // namespace warpsmith::detail::attention
