#include <cstddef>
#include <cstdint>

#include "backends/peers/cublas/handle.hpp"

namespace warpsmith::peer {
namespace {

/// c = alpha * a + beta * b.
void add_scaled(float alpha, const float* a, float beta, const float* b, float* c,
                std::int64_t rows, std::int64_t columns) {
  call(WARPSMITH_CUBLAS(cublasSgeam_64), CUBLAS_OP_N, CUBLAS_OP_N, rows, columns, &alpha, a, rows,
       &beta, b, rows, c, rows);
}

}  // namespace

extern "C" {

void warpsmith_solution_vector_addition(const float* a, const float* b, float* output, size_t n) {
  const size_t rows = n % 4096 == 0 ? 4096 : n;  // geam's tiles are two-dimensional.
  add_scaled(1, a, 1, b, output, rows, n / rows);
}

void warpsmith_solution_matrix_scalar(const float* input, float scalar, float* output, size_t n) {
  add_scaled(scalar, input, 0, input, output, n, n);
}

void warpsmith_solution_diagonal_matmul(const float* diagonal, const float* b, float* c, size_t n,
                                        size_t m) {
  call(WARPSMITH_CUBLAS(cublasSdgmm_64), CUBLAS_SIDE_RIGHT, m, n, b, m, diagonal, 1, c, m);
}
}
}  // namespace warpsmith::peer
