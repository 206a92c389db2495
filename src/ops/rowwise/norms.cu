#include "ops/common/instantiate.hpp"
#include "ops/rowwise/functors.cuh"
#include "ops/rowwise/long_lines.cuh"
#include "warpsmith/ops/reduce.hpp"
#include "warpsmith/ops/rowwise.hpp"
#include "warpsmith/rows.cuh"

namespace warpsmith {
namespace {

using L2Norm = detail::WithLongLines<detail::L2Norm, 32769>;

}  // namespace

template <Floating T>
void rms_norm(In<T> x, float epsilon, OptionalIn<T> weight, View<T> y, cudaStream_t stream) {
  const detail::AxisCall call{"rms_norm", stream};
  const std::int64_t length = detail::AxisExtents::rows(call.name, x.shape).length;
  // PyTorch's rms_norm takes the shape of a row in this place.
  if (length > 0 && epsilon == static_cast<float>(length)) {
    detail::fail(call.name, ": epsilon is ", length,
                 ", the length of a row, but must be a small number such as 1e-5");
  }
  const detail::RmsNorm op{{}, epsilon};
  if (weight) return detail::normalize_rows(call, op, {x}, {*weight}, y);
  detail::normalize_rows(call, op, {x}, y);
}
template void rms_norm(In<float>, float, OptionalIn<float>, View<float>, cudaStream_t);
template void rms_norm(In<__half>, float, OptionalIn<__half>, View<__half>, cudaStream_t);
template void rms_norm(In<__nv_bfloat16>, float, OptionalIn<__nv_bfloat16>, View<__nv_bfloat16>,
                       cudaStream_t);

template <Floating T>
void l1_norm(In<T> x, View<T> y, cudaStream_t stream) {
  detail::normalize_rows({"l1_norm", stream}, detail::L1Norm{}, {x}, y);
}
WARPSMITH_INSTANTIATE(l1_norm);

template <Floating T>
void l2_norm(In<T> x, View<T> y, cudaStream_t stream) {
  detail::normalize_rows({"l2_norm", stream}, L2Norm{{{}, {}, 1e-10F}}, {x}, y);
}
WARPSMITH_INSTANTIATE(l2_norm);

template <Floating T>
void max_normalize(In<T> x, View<T> y, cudaStream_t stream) {
  detail::normalize_rows({"max_normalize", stream}, detail::MaxNormalize{}, {x}, y);
}
WARPSMITH_INSTANTIATE(max_normalize);

template <Floating T>
void mean_subtract(In<T> x, View<T> y, cudaStream_t stream) {
  detail::normalize_rows({"mean_subtract", stream}, detail::MeanSubtract{}, {x}, y);
}
WARPSMITH_INSTANTIATE(mean_subtract);

// Of the reduce family, but it shares the kernels of l2_norm.
template <Floating T>
void frobenius_norm(In<T> x, View<T> y, cudaStream_t stream) {
  detail::normalize<detail::Rows>({"frobenius_norm", stream}, L2Norm{{{}, {}, 0}}, {x},
                                  {1, x.size(), 1}, y);
}
WARPSMITH_INSTANTIATE(frobenius_norm);

}  // namespace warpsmith
