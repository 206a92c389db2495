#include "ops/common/instantiate.hpp"
#include "ops/common/math.cuh"
#include "warpsmith/combine.cuh"
#include "warpsmith/map.cuh"
#include "warpsmith/ops/elementwise.hpp"

namespace warpsmith {
namespace detail {

struct Relu {
  __device__ float operator()(float x) const { return max_nan(x, 0); }
};

struct LeakyRelu {
  __device__ float operator()(float x) const { return x > 0 ? x : alpha * x; }
  float alpha;
};

template <class T>
struct Elu {
  __device__ float operator()(float x) const {
    const float negative = scaled_alpha * expm1_for<T>(x);
    return x >= 0 ? scale * x : negative;
  }
  float scale;
  float scaled_alpha;
};

struct Gelu {
  __device__ float operator()(float x) const { return 0.5F * x * (1 + erff(x * 0.707106781F)); }
};

/// (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel in the negative tail.
template <class T>
struct TanhGelu {
  __device__ float operator()(float x) const {
    constexpr float kTwiceRoot2OverPi = 1.5957691216057308F;
    return times_sigmoid<T>(x, x * fmaf(x * x, kTwiceRoot2OverPi * 0.044715F, kTwiceRoot2OverPi));
  }
};

template <class T>
struct Sigmoid {
  __device__ float operator()(float x) const { return times_sigmoid<T>(1, x); }
};

struct HardSigmoid {
  __device__ float operator()(float x) const { return min_nan(max_nan(x + 3, 0), 6) * (1.0F / 6); }
};

template <class T>
struct SoftPlus {
  __device__ float operator()(float x) const { return x > 20 ? x : log1p_for<T>(exp_for<T>(x)); }
};

template <class T>
struct Swish {
  __device__ float operator()(float x) const { return times_sigmoid<T>(x, x); }
};

struct Tanh {
  __device__ float operator()(float x) const { return tanhf(x); }
};

}  // namespace detail

template <Floating T>
void relu(In<T> x, View<T> y, cudaStream_t stream) {
  detail::map("relu", detail::Relu{}, {x}, y, stream);
}
WARPSMITH_INSTANTIATE(relu);

template <Floating T>
void leaky_relu(In<T> x, float alpha, View<T> y, cudaStream_t stream) {
  detail::map("leaky_relu", detail::LeakyRelu{alpha}, {x}, y, stream);
}
WARPSMITH_INSTANTIATE(leaky_relu);

template <Floating T>
void elu(In<T> x, float alpha, View<T> y, cudaStream_t stream) {
  detail::map("elu", detail::Elu<T>{1, alpha}, {x}, y, stream);
}
WARPSMITH_INSTANTIATE(elu);

template <Floating T>
void selu(In<T> x, View<T> y, cudaStream_t stream) {
  constexpr double kScale = 1.0507009873554805;
  constexpr double kAlpha = 1.6732632423543772;
  detail::map("selu", detail::Elu<T>{kScale, kScale * kAlpha}, {x}, y, stream);
}
WARPSMITH_INSTANTIATE(selu);

template <Floating T>
void gelu(In<T> x, GeluApproximation approximate, View<T> y, cudaStream_t stream) {
  if (approximate == GeluApproximation::tanh)
    return detail::map("gelu", detail::TanhGelu<T>{}, {x}, y, stream);
  detail::map("gelu", detail::Gelu{}, {x}, y, stream);
}
template void gelu(In<float>, GeluApproximation, View<float>, cudaStream_t);
template void gelu(In<__half>, GeluApproximation, View<__half>, cudaStream_t);
template void gelu(In<__nv_bfloat16>, GeluApproximation, View<__nv_bfloat16>, cudaStream_t);

template <Floating T>
void sigmoid(In<T> x, View<T> y, cudaStream_t stream) {
  detail::map("sigmoid", detail::Sigmoid<T>{}, {x}, y, stream);
}
WARPSMITH_INSTANTIATE(sigmoid);

template <Floating T>
void hard_sigmoid(In<T> x, View<T> y, cudaStream_t stream) {
  detail::map("hard_sigmoid", detail::HardSigmoid{}, {x}, y, stream);
}
WARPSMITH_INSTANTIATE(hard_sigmoid);

template <Floating T>
void soft_plus(In<T> x, View<T> y, cudaStream_t stream) {
  detail::map("soft_plus", detail::SoftPlus<T>{}, {x}, y, stream);
}
WARPSMITH_INSTANTIATE(soft_plus);

template <Floating T>
void swish(In<T> x, View<T> y, cudaStream_t stream) {
  detail::map("swish", detail::Swish<T>{}, {x}, y, stream);
}
WARPSMITH_INSTANTIATE(swish);

template <Floating T>
void tanh(In<T> x, View<T> y, cudaStream_t stream) {
  detail::map("tanh", detail::Tanh{}, {x}, y, stream);
}
WARPSMITH_INSTANTIATE(tanh);

}  // namespace warpsmith
