// The public ops: each checks its arguments and describes itself as a Gemm.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include <bit>

#include "ops/common/instantiate.hpp"
#include "ops/matmul/operands.hpp"
#include "ops/matmul/plan.hpp"
#include "ops/matmul/vectors.hpp"
#include "warpsmith/detail/arguments.hpp"
#include "warpsmith/detail/runtime/scratch.hpp"
#include "warpsmith/ops/matmul.hpp"

namespace warpsmith {
namespace detail {
namespace {

template <class T>
void check_input(const char* op, const char* role, In<T> input, const Shape& shape,
                 const View<T>& output) {
  check_inputs<T>(op, role, std::span(&input, 1), shape, output, InPlace::refused);
}

using products::Operands;

template <class T>
Gemm product_of(const char* op, ProductOptions options, Activation activation = Activation::none,
                float parameter = 0) {
  return {.op = op,
          .input = kFormatOf<T>,
          .output = kFormatOf<T>,
          .activation = activation,
          .parameter = parameter,
          .plain = options.arithmetic == Arithmetic::plain};
}

template <class T>
Gemm describe_squares(const char* op, In<T> a, In<T> b, const View<T>& c, ProductOptions options) {
  if (a.shape.rank() != 2 || a.shape[0] != a.shape[1]) {
    fail(op, ": a has shape ", a.shape, ", but must be a square matrix");
  }
  check_input(op, "b", b, a.shape, c);
  check_input(op, "the first operand", a, a.shape, c);
  check_shape(op, "the output", c.shape, a.shape);
  check_pointer(op, "the output", c);
  Gemm product = product_of<T>(op, options);
  product.m = product.n = product.k = product.c_pitch = a.shape[0];
  product.a = {a.data, product.k}, product.b = {b.data, product.n, false}, product.c = c.data;
  return product;
}

void run_on(Gemm product, Triangle triangle, cudaStream_t stream) {
  product.triangle = triangle;
  gemm(product, stream);
}

void run_layer(const Gemm& product, const products::AnyArray& x, const products::AnyArray& weight,
               const std::optional<products::AnyArray>& bias, const products::AnyArray& y,
               cudaStream_t stream) {
  Operands operands(product, x, weight, y, Operands::Second::weight);
  if (bias) operands.add_bias(*bias);
  operands.multiply(stream);
}

/// Each bit of the exponent below its highest squares the power so far, and a set bit then
/// multiplies it by the matrix. The results alternate between scratch and the output.
void raise(const Gemm& square, std::uint64_t exponent, cudaStream_t stream) {
  const char* const op = square.op;
  const std::size_t bytes = square.m * square.m * products::bytes_of(square.output);
  if (bytes == 0) return;
  if (exponent == 0) return products::write_identity(op, square.m, square.output, square.c, stream);
  if (exponent == 1) {
    return check_cuda(
        op, cudaMemcpyAsync(square.c, square.a.data, bytes, cudaMemcpyDeviceToDevice, stream));
  }
  const int squarings = std::bit_width(exponent) - 1;
  int left = squarings + std::popcount(exponent) - 1;
  const std::size_t spare_bytes = left > 1 ? products::round_up(bytes, 1024) : 0;

  // Operands that are out of alignment need the most scratch, and any of the three may be.
  Gemm from_output = square;
  from_output.a.data = from_output.b.data = square.c;
  const std::size_t most = std::max(gemm_scratch_bytes(square), gemm_scratch_bytes(from_output));
  const Scratch scratch(op, spare_bytes + most, stream);

  const void* power = square.a.data;
  const auto multiply_by = [&](const void* factor) {
    Gemm product = square;
    product.a.data = power;
    product.b.data = factor;
    power = product.c = --left % 2 == 0 ? square.c : scratch.data();
    gemm(product, static_cast<char*>(scratch.data()) + spare_bytes, stream);
  };
  for (int bit = squarings - 1; bit >= 0; --bit) {
    multiply_by(power);
    if ((exponent >> bit & 1) != 0) multiply_by(square.a.data);
  }
}

}  // namespace
}  // namespace detail

using detail::Activation, detail::product_of, detail::products::Operands;

template <Floating T>
void matmul(StridedIn<T> a, StridedIn<T> b, View<T> c, ProductOptions options) {
  Operands(product_of<T>("matmul", options), a, b, c, Operands::Second::any)
      .multiply(options.stream);
}
WARPSMITH_INSTANTIATE(matmul);

template <Floating T>
void addmm(std::optional<StridedIn<T>> input, StridedIn<T> a, StridedIn<T> b, float beta,
           float alpha, Strided<T> c, ProductOptions options) {
  detail::Gemm product = product_of<T>("addmm", options);
  product.alpha = alpha, product.beta = beta;
  Operands operands(product, a, b, c, Operands::Second::any);
  if (input) operands.add_input(*input);
  operands.multiply(options.stream);
}
WARPSMITH_INSTANTIATE(addmm);

template <Floating T>
void upper_triangular_matmul(In<T> a, In<T> b, View<T> c, ProductOptions options) {
  detail::run_on(detail::describe_squares("upper_triangular_matmul", a, b, c, options),
                 detail::Triangle::upper, options.stream);
}
WARPSMITH_INSTANTIATE(upper_triangular_matmul);

template <Floating T>
void lower_triangular_matmul(In<T> a, In<T> b, View<T> c, ProductOptions options) {
  detail::run_on(detail::describe_squares("lower_triangular_matmul", a, b, c, options),
                 detail::Triangle::lower, options.stream);
}
WARPSMITH_INSTANTIATE(lower_triangular_matmul);

template <Floating T>
void matrix_vector(In<T> a, In<T> x, View<T> y, cudaStream_t stream) {
  constexpr const char* kName = "matrix_vector";
  detail::check_rank(kName, a.shape, 1);
  const std::int64_t k = a.shape[a.shape.rank() - 1];
  detail::check_shape(kName, "the output", y.shape, detail::products::ending_in(a.shape, {}));
  detail::check_pointer(kName, "the output", y);
  detail::check_input(kName, "the matrix", a, a.shape, y);
  detail::check_input(kName, "the vector", x, {k}, y);
  detail::products::multiply_vector(kName, a.data, x.data, y.data, y.size(), k, stream);
}
WARPSMITH_INSTANTIATE(matrix_vector);

template <Floating T>
void matrix_power(In<T> a, std::int64_t exponent, View<T> c, ProductOptions options) {
  constexpr const char* kName = "matrix_power";
  if (exponent < 0) detail::fail(kName, ": the exponent is ", exponent, ", but must be 0 or more");
  detail::raise(detail::describe_squares(kName, a, a, c, options), exponent, options.stream);
}
WARPSMITH_INSTANTIATE(matrix_power);

template <Floating T>
void linear(StridedIn<T> x, StridedIn<T> weight, std::optional<StridedIn<T>> bias, View<T> y,
            ProductOptions options) {
  detail::run_layer(product_of<T>("linear", options), x, weight, bias, y, options.stream);
}
WARPSMITH_INSTANTIATE(linear);

template <Floating T>
void linear_relu(StridedIn<T> x, StridedIn<T> weight, StridedIn<T> bias, View<T> y,
                 ProductOptions options) {
  detail::run_layer(product_of<T>("linear_relu", options, Activation::relu), x, weight, bias, y,
                    options.stream);
}
WARPSMITH_INSTANTIATE(linear_relu);

template <Floating T>
void linear_swish(StridedIn<T> x, StridedIn<T> weight, StridedIn<T> bias, float scale, View<T> y,
                  ProductOptions options) {
  detail::run_layer(product_of<T>("linear_swish", options, Activation::swish, scale), x, weight,
                    bias, y, options.stream);
}
WARPSMITH_INSTANTIATE(linear_swish);

template <Floating T>
void matmul_swish(StridedIn<T> a, StridedIn<T> b, float scale, View<T> c, ProductOptions options) {
  Operands(product_of<T>("matmul_swish", options, Activation::swish, scale), a, b, c)
      .multiply(options.stream);
}
WARPSMITH_INSTANTIATE(matmul_swish);

template <Floating T>
void matmul_gated_leaky_relu(StridedIn<T> a, StridedIn<T> b, StridedIn<T> gate, float slope,
                             View<T> c, ProductOptions options) {
  Operands operands(
      product_of<T>("matmul_gated_leaky_relu", options, Activation::leaky_relu, slope), a, b, c);
  operands.add_gate(gate);
  operands.multiply(options.stream);
}
WARPSMITH_INSTANTIATE(matmul_gated_leaky_relu);

template <Floating T>
void matmul_sigmoid_sum(StridedIn<T> a, StridedIn<T> b, View<T> sum, ProductOptions options) {
  detail::Gemm product = product_of<T>("matmul_sigmoid_sum", options, Activation::sigmoid);
  product.total = true;
  Operands(product, a, b, sum).multiply(options.stream);
}
WARPSMITH_INSTANTIATE(matmul_sigmoid_sum);

}  // namespace warpsmith
