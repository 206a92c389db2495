#include "ops/common/instantiate.hpp"
#include "ops/rowwise/functors.cuh"
#include "ops/rowwise/long_lines.cuh"
#include "warpsmith/ops/rowwise.hpp"
#include "warpsmith/rows.cuh"

namespace warpsmith {
namespace {

using LayerNorm = detail::WithLongLines<detail::Standardize, 8192>;
using BatchNorm = detail::WithLongLines<detail::Standardize, 32768>;

}  // namespace

template <Floating T>
void layer_norm(In<T> x, OptionalIn<T> gamma, OptionalIn<T> beta, float epsilon, View<T> y,
                cudaStream_t stream) {
  const detail::AxisCall call{"layer_norm", stream};
  const detail::Standardize op{{}, epsilon};
  if (gamma && beta) return detail::normalize_rows(call, LayerNorm{op}, {x}, {*gamma, *beta}, y);
  if (!gamma && !beta) return detail::normalize_rows(call, op, {x}, y);
  detail::normalize_rows(call, detail::StandardizeWithOneWeight{op, gamma.has_value()}, {x},
                         {gamma ? *gamma : *beta}, y);
}
WARPSMITH_INSTANTIATE(layer_norm);

template <Floating T>
void batch_norm(In<T> x, float epsilon, View<T> y, cudaStream_t stream) {
  const detail::AxisCall call{"batch_norm", stream};
  detail::check_rank(call.name, x.shape, 2);
  detail::normalize<detail::Channels>(call, BatchNorm{{{}, epsilon}}, {x},
                                      detail::AxisExtents::about(call.name, x.shape, 1), y);
}
WARPSMITH_INSTANTIATE(batch_norm);

template <Floating T>
void cosine_distance(In<T> predictions, In<T> targets, View<T> distance, cudaStream_t stream) {
  const detail::AxisCall call{"cosine_distance", stream};
  detail::reduce<detail::Rows>(call, detail::CosineDistance{}, {predictions, targets},
                               detail::AxisExtents::rows(call.name, predictions.shape), distance);
}
WARPSMITH_INSTANTIATE(cosine_distance);

}  // namespace warpsmith
