// Checks the arguments and picks the kernel.
#include "warpsmith/ops/attention.hpp"

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <array>

#include "ops/attention/call.hpp"
#include "ops/common/instantiate.hpp"
#include "warpsmith/detail/arguments.hpp"
#include "warpsmith/detail/runtime/device_info.hpp"

namespace warpsmith {
namespace detail::attention {
namespace {

/// Leaves room in an int for a size to be rounded up to whole tiles.
constexpr std::int64_t kMaxSize = std::int64_t{1} << 30;

int checked_size(const char* what, std::int64_t size) {
  if (size > kMaxSize) fail(kName, ": ", what, " is ", size, ", but must be at most 2^30");
  return static_cast<int>(size);
}

template <class T>
Call<T> check(In<T> q, In<T> k, In<T> v, AttentionMask mask, View<T> output) {
  if (mask != AttentionMask::none && mask != AttentionMask::causal) {
    fail(kName, ": the mask is ", static_cast<int>(mask), ", but must be none or causal");
  }
  check_rank(kName, q.shape, 2);
  const int rows = q.shape.rank() - 2;
  bool matches = k.shape.rank() == q.shape.rank();
  for (int axis = 0; matches && axis < q.shape.rank(); ++axis) {
    matches = axis == rows || k.shape[axis] == q.shape[axis];
  }
  if (!matches) {
    fail(kName, ": k has shape ", k.shape, ", but must match q's ", q.shape,
         " in all but the number of rows");
  }
  const Call<T> call{.q = q.data,
                     .k = k.data,
                     .v = v.data,
                     .output = output.data,
                     .heads = q.shape.size(0, rows),
                     .queries = checked_size("the number of queries", q.shape[rows]),
                     .keys = checked_size("the number of keys", k.shape[rows]),
                     .width = checked_size("the width", q.shape[rows + 1]),
                     .causal = mask == AttentionMask::causal};
  check_shape(kName, "the output", output.shape, q.shape);
  check_pointer(kName, "the output", output);
  check_inputs<T>(kName, "q", std::array{q}, q.shape, output, InPlace::refused);
  check_inputs<T>(kName, "k", std::array{k}, k.shape, output, InPlace::refused);
  check_inputs<T>(kName, "v", std::array{v}, k.shape, output, InPlace::refused);
  return call;
}

template <class T>
void run(const Call<T>& call, cudaStream_t stream) {
  const int multiprocessors = multiprocessors_of(kName, stream);
  // The tensor-core kernels count their tiles, of 64 queries or more, in an int.
  const bool tensor_cores =
      call.width <= kMaxTensorWidth && call.heads * (call.queries / 64 + 1) <= kMaxSize;
  if (tensor_cores && call.rows_are_aligned() && device_info(kName).hopper) {
    run_sm90(call, multiprocessors, stream);
    if (sizeof(T) == 4) run_plain(call, Rows::marked, multiprocessors, stream);
    return;
  }
  if constexpr (sizeof(T) == 2) {
    if (tensor_cores) return run_mma(call, stream);
  }
  run_plain(call, Rows::all, multiprocessors, stream);
}

}  // namespace
}  // namespace detail::attention

template <Floating T>
void scaled_dot_attention(In<T> q, In<T> k, In<T> v, AttentionMask mask, View<T> output,
                          cudaStream_t stream) {
  using namespace detail::attention;
  const Call<T> call = check(q, k, v, mask, output);
  if (output.size() == 0) return;
  if (call.keys > 0) return run(call, stream);
  detail::check_cuda(kName, cudaMemsetAsync(output.data, 0, output.size() * sizeof(T), stream));
}
WARPSMITH_INSTANTIATE(scaled_dot_attention);

}  // namespace warpsmith
