// The family's kernels that only stream through memory.
#pragma once

#include <cstdint>

#include "ops/matmul/gemm.hpp"
#include "warpsmith/strided.hpp"

namespace warpsmith::detail::products {

template <class T>
void multiply_vector(const char* op, const T* a, const T* x, T* y, std::int64_t m, std::int64_t k,
                     cudaStream_t stream);

/// sums[i] is the sum of row i of `terms`. A block takes each row.
void sum_rows(const char* op, const float* terms, int rows, std::int64_t length, Format format,
              void* sums, cudaStream_t stream);

void copy_dense(const char* op, const Strided<const void>& from, Format format, void* to,
                cudaStream_t stream);

void write_identity(const char* op, std::int64_t side, Format format, void* matrix,
                    cudaStream_t stream);

}  // namespace warpsmith::detail::products
