#ifndef WARPSMITH_SOLUTIONS_ELEMENTWISE_H
#define WARPSMITH_SOLUTIONS_ELEMENTWISE_H

#include "warpsmith/elementwise_list.h"
#include "warpsmith/solutions/common.h"

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WARPSMITH_UNARY_AS(T, suffix, op) \
  void warpsmith_solution_##op##suffix(const T* input, T* output, size_t n, size_t m);
#define WARPSMITH_SCALAR_AS(T, suffix, op, scalar) \
  void warpsmith_solution_##op##suffix(const T* input, float scalar, T* output, size_t n, size_t m);
#define WARPSMITH_BINARY_AS(T, suffix, op, a, b) \
  void warpsmith_solution_##op##suffix(const T* a, const T* b, T* output, size_t n);
#define WARPSMITH_UNARY(op) WARPSMITH_FOR_EACH_DTYPE_WITH(WARPSMITH_UNARY_AS, op)
#define WARPSMITH_SCALAR(op, scalar) WARPSMITH_FOR_EACH_DTYPE_WITH(WARPSMITH_SCALAR_AS, op, scalar)
#define WARPSMITH_BINARY(op, a, b) WARPSMITH_FOR_EACH_DTYPE_WITH(WARPSMITH_BINARY_AS, op, a, b)

#define WARPSMITH_DECLARE(T, suffix) \
  void warpsmith_solution_elu##suffix(const T* input, T* output, size_t n, size_t m, \
      float alpha); \
  void warpsmith_solution_gelu##suffix(const T* input, T* output, size_t n, size_t m); \
  void warpsmith_solution_matrix_scalar##suffix(const T* input, float scalar, T* output, \
      size_t n); \
  void warpsmith_solution_diagonal_matmul##suffix(const T* diagonal, const T* b, T* c, \
      size_t n, size_t m);
/* NOLINTEND(bugprone-macro-parentheses) */

WARPSMITH_BEGIN_C
WARPSMITH_UNARY_OPS(WARPSMITH_UNARY)
WARPSMITH_SCALAR_OPS(WARPSMITH_SCALAR)
WARPSMITH_BINARY_OPS(WARPSMITH_BINARY)
WARPSMITH_FOR_EACH_DTYPE(WARPSMITH_DECLARE)
WARPSMITH_END_C
#undef WARPSMITH_UNARY_AS
#undef WARPSMITH_SCALAR_AS
#undef WARPSMITH_BINARY_AS
#undef WARPSMITH_UNARY
#undef WARPSMITH_SCALAR
#undef WARPSMITH_BINARY
#undef WARPSMITH_DECLARE
/* clang-format on */

#endif
