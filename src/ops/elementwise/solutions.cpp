#include "ops/c_entry.hpp"
#include "warpsmith/ops/elementwise.hpp"
#include "warpsmith/solutions/elementwise.h"

namespace warpsmith::detail {

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names.
#define UNARY(op)                                                         \
  WARPSMITH_SOLUTION(op, (const T* input, T* output, size_t n, size_t m), \
                     op(view(input, n, m), view(output, n, m)))
#define SCALAR(op, scalar)                                                              \
  WARPSMITH_SOLUTION(op, (const T* input, float scalar, T* output, size_t n, size_t m), \
                     op(view(input, n, m), scalar, view(output, n, m)))
#define BINARY(op, a, b)                                                \
  WARPSMITH_SOLUTION(op, (const T* a, const T* b, T* output, size_t n), \
                     op(view(a, n), view(b, n), view(output, n)))
// NOLINTEND(bugprone-macro-parentheses)
WARPSMITH_UNARY_OPS(UNARY)
WARPSMITH_SCALAR_OPS(SCALAR)
WARPSMITH_BINARY_OPS(BINARY)

WARPSMITH_SOLUTION(elu, (const T* input, T* output, size_t n, size_t m, float alpha),
                   elu(view(input, n, m), alpha, view(output, n, m)))
WARPSMITH_SOLUTION(gelu, (const T* input, T* output, size_t n, size_t m),
                   gelu(view(input, n, m), GeluApproximation::tanh, view(output, n, m)))
WARPSMITH_SOLUTION(matrix_scalar, (const T* input, float scalar, T* output, size_t n),
                   matrix_scalar(view(input, n, n), scalar, view(output, n, n)))
WARPSMITH_SOLUTION(diagonal_matmul, (const T* diagonal, const T* b, T* c, size_t n, size_t m),
                   diagonal_matmul(view(diagonal, n), view(b, n, m), view(c, n, m)))

}  // namespace warpsmith::detail
