// Reads cuBLAS's descriptions of FP32 products. Its column-major C = A B is our c = b a.
#pragma once

#include <cublasLt.h>
#include <cublas_v2.h>

#include <string>
#include <string_view>

#include "ops/matmul/gemm.hpp"

namespace warpsmith::detail::takeover {

struct Offer {
  /// Its sizes are always set, and the rest unless there is an obstacle.
  Gemm product;
  cudaStream_t stream = nullptr;
  /// Why the call cannot be ours, or nothing.
  std::string_view obstacle;
};

/// One of cuBLAS's matrices.
struct Matrix {
  const void* data;
  std::int64_t leading, stride;
  cublasOperation_t operation = CUBLAS_OP_N;
};

/// Asks the copy of cuBLAS that a library uses, so that the extension links to none.
class CublasCalls {
 public:
  explicit CublasCalls(const std::string& library);

  Offer read(cublasHandle_t handle, int m, int n, int k, const float* alpha, const Matrix& a,
             const Matrix& b, const float* beta, const Matrix& c, int batch) const;

  Offer read(cublasLtMatmulDesc_t description, const void* alpha, const void* a,
             cublasLtMatrixLayout_t a_layout, const void* b, cublasLtMatrixLayout_t b_layout,
             const void* beta, const void* c, cublasLtMatrixLayout_t c_layout, void* d,
             cublasLtMatrixLayout_t d_layout, cudaStream_t stream) const;

 private:
  decltype(cublasGetStream_v2)* m_get_stream;
  decltype(cublasGetMathMode)* m_get_math_mode;
  decltype(cublasGetPointerMode_v2)* m_get_pointer_mode;
  decltype(cublasLtMatmulDescGetAttribute)* m_get_attribute;
  decltype(cublasLtMatrixLayoutGetAttribute)* m_get_layout;
};

inline constexpr std::string_view kNotFp32 = "not float32";

}  // namespace warpsmith::detail::takeover
