#include "ops/common/instantiate.hpp"
#include "ops/reduce/functors.cuh"
#include "warpsmith/detail/runtime/scratch.hpp"
#include "warpsmith/ops/reduce.hpp"
#include "warpsmith/rows.cuh"

namespace warpsmith {

template <Floating T>
void sum_dim(In<T> x, int dim, View<T> y, cudaStream_t stream) {
  detail::reduce_axis({"sum_dim", stream}, detail::Plain<Sum>{}, {x}, dim, y);
}
WARPSMITH_INSTANTIATE(sum_dim);

template <Floating T>
void mean_dim(In<T> x, int dim, View<T> y, cudaStream_t stream) {
  detail::reduce_axis({"mean_dim", stream}, detail::Mean{}, {x}, dim, y);
}
WARPSMITH_INSTANTIATE(mean_dim);

template <Floating T>
void product_dim(In<T> x, int dim, View<T> y, cudaStream_t stream) {
  detail::reduce_axis({"product_dim", stream}, detail::Plain<detail::Product>{}, {x}, dim, y);
}
WARPSMITH_INSTANTIATE(product_dim);

template <Floating T>
void mse_loss(In<T> predictions, In<T> targets, View<T> loss, cudaStream_t stream) {
  detail::reduce<detail::Rows>({"mse_loss", stream}, detail::MeanSquaredError{},
                               {predictions, targets}, {1, predictions.size(), 1}, loss);
}
WARPSMITH_INSTANTIATE(mse_loss);

template <Floating T>
void triplet_margin(In<T> anchor, In<T> positive, In<T> negative, float margin, View<T> loss,
                    cudaStream_t stream) {
  constexpr const char* kName = "triplet_margin";
  const auto rows = detail::AxisExtents::rows(kName, anchor.shape);
  const In<T> inputs[] = {anchor, positive, negative};
  detail::check_reduction<T>(kName, inputs, loss, 1);

  const detail::Scratch scratch(kName, rows.outer * sizeof(float), stream);
  const View hinges{static_cast<float*>(scratch.data()), Shape{rows.outer}};
  detail::reduce<detail::Rows>({kName, stream}, detail::TripletHinge{{}, margin}, inputs, rows,
                               hinges);
  detail::reduce<detail::Rows>({kName, stream}, detail::MeanOfHinges{}, {In<float>(hinges)},
                               {1, rows.outer, 1}, loss);
}
WARPSMITH_INSTANTIATE(triplet_margin);

}  // namespace warpsmith
