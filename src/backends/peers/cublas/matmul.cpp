#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "backends/peers/cublas/handle.hpp"

namespace warpsmith::peer {
namespace {

/// What --precision allows for FP32 arrays.
cublasComputeType_t compute_type(cudaDataType type) {
  static const char* const setting = std::getenv("WARPSMITH_PEER_PRECISION");
  const std::string_view precision = setting != nullptr && type == CUDA_R_32F ? setting : "";
  if (precision == "tf32") return CUBLAS_COMPUTE_32F_FAST_TF32;
  if (precision == "f16") return CUBLAS_COMPUTE_32F_FAST_16F;
  return precision == "bf16" ? CUBLAS_COMPUTE_32F_FAST_16BF : CUBLAS_COMPUTE_32F;
}

/// c (m x n) = a (m x k) times b (k x n), with FP32 sums.
void multiply(cudaDataType type, const void* a, const void* b, void* c, std::int64_t m,
              std::int64_t n, std::int64_t k) {
  const float one = 1, zero = 0;
  const std::int64_t width = std::max<std::int64_t>(n, 1), depth = std::max<std::int64_t>(k, 1);
  call(WARPSMITH_CUBLAS(cublasGemmEx_64), CUBLAS_OP_N, CUBLAS_OP_N, n, m, k, &one, b, type, width,
       a, type, depth, &zero, c, type, width, compute_type(type), CUBLAS_GEMM_DEFAULT);
}

}  // namespace

#define WARPSMITH_PRODUCTS(suffix, type)                                                           \
  void warpsmith_solution_matrix_multiplication##suffix(const void* a, const void* b, void* c,     \
                                                        size_t m, size_t n, size_t k) {            \
    multiply(type, a, b, c, m, n, k);                                                              \
  }                                                                                                \
  void warpsmith_solution_square_matmul##suffix(const void* a, const void* b, void* c, size_t n) { \
    multiply(type, a, b, c, n, n, n);                                                              \
  }                                                                                                \
  void warpsmith_solution_symmetric_matmul##suffix(const void* a, const void* b, void* c,          \
                                                   size_t n) {                                     \
    multiply(type, a, b, c, n, n, n);                                                              \
  }                                                                                                \
  void warpsmith_solution_matmul_3d##suffix(const void* a, const void* b, void* c, size_t n,       \
                                            size_t m, size_t k, size_t l) {                        \
    multiply(type, a, b, c, n* m, l, k);                                                           \
  }                                                                                                \
  void warpsmith_solution_matmul_4d##suffix(const void* a, const void* b, void* c, size_t batch,   \
                                            size_t i, size_t j, size_t l, size_t k) {              \
    multiply(type, a, b, c, batch* i* j, k, l);                                                    \
  }

extern "C" {

WARPSMITH_PRODUCTS(, CUDA_R_32F)
WARPSMITH_PRODUCTS(_f16, CUDA_R_16F)
WARPSMITH_PRODUCTS(_bf16, CUDA_R_16BF)

void warpsmith_solution_matrix_vector(const float* a, const float* b, float* c, size_t m,
                                      size_t k) {
  if (k == 0) return multiply(CUDA_R_32F, a, b, c, m, 1, k);  // gemv would leave c as it is.
  const float one = 1, zero = 0;
  call(WARPSMITH_CUBLAS(cublasSgemv_64), CUBLAS_OP_T, k, m, &one, a, k, b, 1, &zero, c, 1);
}
}
}  // namespace warpsmith::peer
