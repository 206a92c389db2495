#include "ops/common/instantiate.hpp"
#include "ops/common/math.cuh"
#include "warpsmith/combine.cuh"
#include "warpsmith/map.cuh"
#include "warpsmith/ops/elementwise.hpp"

namespace warpsmith {
namespace detail {

struct Add {
  __device__ float operator()(float a, float b) const { return a + b; }
};

struct Scale {
  __device__ float operator()(float x) const { return x * factor; }
  float factor;
};

template <class T>
struct ScaleRows {
  __device__ Scale warpsmith_at(std::int64_t index) const {
    return {load_constant_pack<1>(factors + columns.quotient(index))[0]};
  }
  const T* factors;
  IndexDivisor columns;
};

struct Hinge {
  __device__ float operator()(float p, float t) const { return max_nan(fmaf(-p, t, 1), 0); }
};

struct Huber {
  __device__ float operator()(float p, float t) const {
    const float d = fabsf(p - t);
    return d < 1 ? 0.5F * d * d : d - 0.5F;
  }
};

template <class T>
struct KlDivergence {
  __device__ float operator()(float p, float t) const {
    constexpr float kLeast = 1e-10F;
    const float target = fmaxf(t, kLeast);
    const float loss = target * log_ratio_for<T>(target, max_nan(p, kLeast));
    return t > 0 ? loss : 0;
  }
};

}  // namespace detail

template <Floating T>
void vector_addition(In<T> a, In<T> b, View<T> sum, cudaStream_t stream) {
  detail::map("vector_addition", detail::Add{}, {a, b}, sum, stream);
}
WARPSMITH_INSTANTIATE(vector_addition);

template <Floating T>
void matrix_scalar(In<T> x, float scalar, View<T> y, cudaStream_t stream) {
  detail::map("matrix_scalar", detail::Scale{scalar}, {x}, y, stream);
}
WARPSMITH_INSTANTIATE(matrix_scalar);

template <Floating T>
void diagonal_matmul(In<T> diagonal, In<T> b, View<T> c, cudaStream_t stream) {
  constexpr const char* kName = "diagonal_matmul";
  if (b.shape.rank() != 2) detail::fail(kName, ": b has shape ", b.shape, ", but must have rank 2");
  detail::check_inputs<T>(kName, "the diagonal", {&diagonal, 1}, {b.shape[0]}, c,
                          detail::InPlace::refused);
  const detail::ScaleRows<T> scale{diagonal.data, detail::IndexDivisor(b.shape[1])};
  detail::map(kName, scale, {b}, c, stream, b.shape[1]);
}
WARPSMITH_INSTANTIATE(diagonal_matmul);

template <Floating T>
void hinge_loss(In<T> predictions, In<T> targets, View<T> loss, cudaStream_t stream) {
  detail::map("hinge_loss", detail::Hinge{}, {predictions, targets}, loss, stream);
}
WARPSMITH_INSTANTIATE(hinge_loss);

template <Floating T>
void huber_loss(In<T> predictions, In<T> targets, View<T> loss, cudaStream_t stream) {
  detail::map("huber_loss", detail::Huber{}, {predictions, targets}, loss, stream);
}
WARPSMITH_INSTANTIATE(huber_loss);

template <Floating T>
void kl_loss(In<T> predictions, In<T> targets, View<T> loss, cudaStream_t stream) {
  detail::map("kl_loss", detail::KlDivergence<T>{}, {predictions, targets}, loss, stream);
}
WARPSMITH_INSTANTIATE(kl_loss);

}  // namespace warpsmith
