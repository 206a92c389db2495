// Stages the operands and picks the kernel.
#include "warpsmith/ops/attention.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <algorithm>
#include <cmath>

#include "ops/attention/operands.hpp"
#include "ops/attention/staging.hpp"

namespace warpsmith {
namespace detail::attention {
namespace {

template <class T>
Staged<T> stage(const Operand& array, const Extents& extents, cudaStream_t stream) {
  return {array.as<T>(), array.strides, extents, stream};
}

bool is_broadcast(const Strides& strides, const Extents& extents) {
  return (strides.batch == 0 && extents.batch > 1) || (strides.head == 0 && extents.heads > 1) ||
         (strides.row == 0 && extents.rows > 1);
}

template <class T>
bool suits_hopper(const Call<T>& call, int multiprocessors) {
  const int keys = call.most_seen();
  const std::int64_t tiles = std::int64_t{call.batch} * call.heads * ((call.query_tiles() + 1) / 2);
  // The general kernel folds heads together, and splits the keys among blocks.
  const bool few_queries =
      (call.queries <= 16 && keys >= 256) || (4 * tiles <= multiprocessors && keys >= 2048);
  return device_info(kName).hopper && !few_queries && call.keys > 0 && call.width > 0 &&
         call.widest() <= kMaxHopperWidth &&
         (sizeof(T) == 4 || (call.scale > 0 && std::isnormal(call.scale))) &&
         !is_broadcast(call.q.strides, call.of_q()) && !is_broadcast(call.k.strides, call.of_k()) &&
         !is_broadcast(call.v.strides, call.of_v());
}

/// With more rows to a head of keys, the general kernel's four warps all have work.
bool suits_decoding(const Task& task) {
  return task.queries <= 16 && task.keys >= 256 && task.width > 0 &&
         task.fold(kSide) * task.queries <= kMaxDecodingRows && task.widest() <= kMaxDecodingWidth;
}

template <class T>
void run(Call<T>& call, cudaStream_t stream) {
  const int multiprocessors = multiprocessors_of(kName, stream);
  const Survey<T> survey(call, call.queries, call.keys, stream);
  if constexpr (sizeof(T) == 2) {
    if (suits_decoding(call)) return run_decoding(call, multiprocessors, stream);
  }
  if (!suits_hopper(call, multiprocessors)) return run_general(call, multiprocessors, stream);
  // In 16 bits, all that can go wrong is that a hidden key or value is not finite.
  const bool marks = sizeof(T) == 4 || call.causal || call.mask.data != nullptr;
  const std::int64_t tiles = std::int64_t{call.batch} * call.heads * call.query_tiles();
  const Scratch scratch(kName, marks ? tiles * kSide / kRowsPerMark : 0, stream);
  call.marks = static_cast<std::uint8_t*>(scratch.data());
  run_sm90(call, multiprocessors, stream);
  if (marks) run_general(call, multiprocessors, stream);
}

/// The arrays are q, k, v, the output and any statistics.
template <class T>
void forward(const Operands& operands, cudaStream_t stream) {
  if (operands.task().queries == 0 || operands.task().value_width == 0) return;
  operands.for_each_batch([=](const Task& task, std::span<const Operand> arrays) {
    const auto q = stage<const T>(arrays[0], task.of_q(), stream),
               k = stage<const T>(arrays[1], task.of_k(), stream),
               v = stage<const T>(arrays[2], task.of_v(), stream);
    const auto output = stage<T>(arrays[3], task.of_output(), stream);
    Call<T> call{task, q.rows(), k.rows(), v.rows(), output.rows()};
    if (arrays.size() > 4) call.statistics = arrays[4].as<float2>();
    run(call, stream);
    output.write_back();
  });
}

template <class T>
void add_results(Operands& operands, const Strided<T>& output, const View<T>& statistics) {
  operands.add({"the output", output}, operands.shape_with(operands.task().value_width));
  operands.add({"statistics", Strided(statistics)}, operands.shape_with(2));
  if (!is_aligned(statistics.data, sizeof(float2)))
    fail(kName, ": statistics must start on a multiple of 8 bytes");
}

}  // namespace
}  // namespace detail::attention

template <Floating T>
void scaled_dot_attention(StridedIn<T> q, StridedIn<T> k, StridedIn<T> v,
                          const std::type_identity_t<AttentionOptions<T>>& options,
                          Strided<T> output, cudaStream_t stream) {
  using namespace detail::attention;
  Operands operands(q, k, v, options);
  operands.add({"the output", output}, operands.shape_with(operands.task().value_width));
  forward<T>(operands, stream);
}

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type.
#define INSTANTIATE(T)                                                            \
  template void scaled_dot_attention<T>(StridedIn<T>, StridedIn<T>, StridedIn<T>, \
                                        const AttentionOptions<T>&, Strided<T>, cudaStream_t)
// NOLINTEND(bugprone-macro-parentheses)
INSTANTIATE(float);
INSTANTIATE(__half);
INSTANTIATE(__nv_bfloat16);

void attention_forward(StridedIn<float> q, StridedIn<float> k, StridedIn<float> v,
                       const AttentionOptions<float>& options, Strided<float> output,
                       View<float> statistics, cudaStream_t stream) {
  using namespace detail::attention;
  Operands operands(q, k, v, options);
  add_results(operands, output, statistics);
  forward<float>(operands, stream);
}

void attention_backward(StridedIn<float> q, StridedIn<float> k, StridedIn<float> v,
                        const AttentionOptions<float>& options, StridedIn<float> output,
                        In<float> statistics, StridedIn<float> gradient,
                        const AttentionGradients& gradients, cudaStream_t stream) {
  using namespace detail::attention;
  Operands operands(q, k, v, options);
  if (operands.task().width == 0 || operands.task().value_width == 0)
    detail::fail(kName, ": a width is 0, but the backward pass needs at least 1");
  add_results(operands, output, statistics);
  operands.add({"the gradient", gradient}, output.shape);
  operands.add({"q's gradient", gradients.q}, q.shape);
  operands.add({"k's gradient", gradients.k}, k.shape);
  operands.add({"v's gradient", gradients.v}, v.shape);
  if (gradients.scores) {
    operands.add({"the scores' gradient", Strided(*gradients.scores)},
                 operands.shape_with(operands.task().keys));
  }
  operands.for_each_batch([=](const Task& task, std::span<const Operand> arrays) {
    const auto queries = stage<const float>(arrays[0], task.of_q(), stream),
               keys = stage<const float>(arrays[1], task.of_k(), stream),
               values = stage<const float>(arrays[2], task.of_v(), stream),
               results = stage<const float>(arrays[3], task.of_output(), stream),
               of_results = stage<const float>(arrays[5], task.of_output(), stream);
    const auto of_q = stage<float>(arrays[6], task.of_q(), stream),
               of_k = stage<float>(arrays[7], task.of_k(), stream),
               of_v = stage<float>(arrays[8], task.of_v(), stream);
    const Rows<float> unchanged{const_cast<float*>(results.rows().data), results.rows().strides};
    Call<float> call{task, queries.rows(), keys.rows(), values.rows(), unchanged};
    call.statistics = arrays[4].as<float2>();
    float* const of_scores = arrays.size() > 9 ? arrays[9].as<float>() : nullptr;
    run_backward(call, {of_results.rows(), of_q.rows(), of_k.rows(), of_v.rows(), of_scores},
                 stream);
    of_q.write_back(), of_k.write_back(), of_v.write_back();
  });
}

}  // namespace warpsmith
