#include "ops/c_entry.hpp"
#include "warpsmith/ops/elementwise.hpp"
#include "warpsmith/solutions/elementwise.h"

namespace warpsmith::detail {

WARPSMITH_SOLUTION(relu, (const T* input, T* output, size_t n, size_t m),
                   relu(view(input, n, m), view(output, n, m)))
WARPSMITH_SOLUTION(leaky_relu, (const T* input, float alpha, T* output, size_t n, size_t m),
                   leaky_relu(view(input, n, m), alpha, view(output, n, m)))
WARPSMITH_SOLUTION(elu, (const T* input, T* output, size_t n, size_t m, float alpha),
                   elu(view(input, n, m), alpha, view(output, n, m)))
WARPSMITH_SOLUTION(selu, (const T* input, T* output, size_t n, size_t m),
                   selu(view(input, n, m), view(output, n, m)))
WARPSMITH_SOLUTION(gelu, (const T* input, T* output, size_t n, size_t m),
                   gelu(view(input, n, m), GeluApproximation::tanh, view(output, n, m)))
WARPSMITH_SOLUTION(sigmoid, (const T* input, T* output, size_t n, size_t m),
                   sigmoid(view(input, n, m), view(output, n, m)))
WARPSMITH_SOLUTION(hard_sigmoid, (const T* input, T* output, size_t n, size_t m),
                   hard_sigmoid(view(input, n, m), view(output, n, m)))
WARPSMITH_SOLUTION(soft_plus, (const T* input, T* output, size_t n, size_t m),
                   soft_plus(view(input, n, m), view(output, n, m)))
WARPSMITH_SOLUTION(swish, (const T* input, T* output, size_t n, size_t m),
                   swish(view(input, n, m), view(output, n, m)))
WARPSMITH_SOLUTION(tanh, (const T* input, T* output, size_t n, size_t m),
                   tanh(view(input, n, m), view(output, n, m)))
WARPSMITH_SOLUTION(vector_addition, (const T* a, const T* b, T* output, size_t n),
                   vector_addition(view(a, n), view(b, n), view(output, n)))
WARPSMITH_SOLUTION(matrix_scalar, (const T* input, float scalar, T* output, size_t n),
                   matrix_scalar(view(input, n, n), scalar, view(output, n, n)))
WARPSMITH_SOLUTION(diagonal_matmul, (const T* diagonal, const T* b, T* c, size_t n, size_t m),
                   diagonal_matmul(view(diagonal, n), view(b, n, m), view(c, n, m)))
WARPSMITH_SOLUTION(hinge_loss, (const T* predictions, const T* targets, T* output, size_t n),
                   hinge_loss(view(predictions, n), view(targets, n), view(output, n)))
WARPSMITH_SOLUTION(huber_loss, (const T* predictions, const T* targets, T* output, size_t n),
                   huber_loss(view(predictions, n), view(targets, n), view(output, n)))
WARPSMITH_SOLUTION(kl_loss, (const T* predictions, const T* targets, T* output, size_t n),
                   kl_loss(view(predictions, n), view(targets, n), view(output, n)))

}  // namespace warpsmith::detail
