#ifndef WARPSMITH_SOLUTIONS_COMMON_H
#define WARPSMITH_SOLUTIONS_COMMON_H

#include <stddef.h>
#include <stdint.h>

/* NOLINTBEGIN(bugprone-reserved-identifier): CUDA's names, declared without its headers. */
struct __half;
struct __nv_bfloat16;
/* NOLINTEND(bugprone-reserved-identifier) */

#ifdef __cplusplus
#define WARPSMITH_BEGIN_C extern "C" {
#define WARPSMITH_END_C }
#else
#define WARPSMITH_BEGIN_C
#define WARPSMITH_END_C
#endif

#define WARPSMITH_FOR_EACH_DTYPE(X) X(float, ) X(struct __half, _f16) X(struct __nv_bfloat16, _bf16)
#define WARPSMITH_FOR_EACH_DTYPE_WITH(X, ...) \
  X(float, , __VA_ARGS__)                     \
  X(struct __half, _f16, __VA_ARGS__) X(struct __nv_bfloat16, _bf16, __VA_ARGS__)

WARPSMITH_BEGIN_C
/* Why this thread's latest call of an entry point was refused, or null if it was not. The text
 * lasts until the thread's next call. */
const char* warpsmith_last_error(void);
WARPSMITH_END_C

#endif
