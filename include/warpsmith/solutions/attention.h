#ifndef WARPSMITH_SOLUTIONS_ATTENTION_H
#define WARPSMITH_SOLUTIONS_ATTENTION_H

#include "warpsmith/solutions/common.h"

/* clang-format off */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define WARPSMITH_DECLARE(T, suffix) \
  void warpsmith_solution_scaled_dot_attention##suffix(const T* q, const T* k, const T* v, \
      T* output, size_t b, size_t h, size_t s, size_t e); \
  void warpsmith_solution_masked_attention##suffix(const T* q, const T* k, const T* v, \
      const T* bias, const int* lengths, T* output, size_t b, size_t s, size_t t, size_t g, \
      int r, size_t e, int causal, int padded, int biased);
/* NOLINTEND(bugprone-macro-parentheses) */

WARPSMITH_BEGIN_C
WARPSMITH_FOR_EACH_DTYPE(WARPSMITH_DECLARE)
WARPSMITH_END_C
#undef WARPSMITH_DECLARE
/* clang-format on */

#endif
