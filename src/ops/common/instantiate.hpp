#pragma once

/// Compiles a public op for the three element types.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument names a template.
#define WARPSMITH_INSTANTIATE(op)           \
  template decltype(op<float>) op<float>;   \
  template decltype(op<__half>) op<__half>; \
  template decltype(op<__nv_bfloat16>) op<__nv_bfloat16>

/// For an op that takes T from an input, which may be const.
#define WARPSMITH_INSTANTIATE_CONST(op)                 \
  template decltype(op<const float>) op<const float>;   \
  template decltype(op<const __half>) op<const __half>; \
  template decltype(op<const __nv_bfloat16>) op<const __nv_bfloat16>
// NOLINTEND(bugprone-macro-parentheses)
