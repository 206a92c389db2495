#include "ops/common/instantiate.hpp"
#include "ops/rowwise/functors.cuh"
#include "warpsmith/ops/rowwise.hpp"
#include "warpsmith/rows.cuh"

namespace warpsmith {

template <Floating T>
void softmax(In<T> x, int dim, View<T> y, cudaStream_t stream) {
  detail::normalize_axis({"softmax", stream}, detail::Softmax<T>{}, {x}, dim, y);
}
WARPSMITH_INSTANTIATE(softmax);

template <Floating T>
void log_softmax(In<T> x, View<T> y, cudaStream_t stream) {
  detail::normalize_rows({"log_softmax", stream}, detail::LogSoftmax{}, {x}, y);
}
WARPSMITH_INSTANTIATE(log_softmax);

}  // namespace warpsmith
