#include "ops/instantiate.hpp"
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
void rms_norm(In<T> x, float epsilon, View<T> y, cudaStream_t stream) {
  detail::normalize_rows({"rms_norm", stream}, detail::RmsNorm{{}, epsilon}, {x}, y);
}
WARPSMITH_INSTANTIATE(rms_norm);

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
