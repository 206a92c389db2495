// Checks the arrays of a public product.
#pragma once

#include <initializer_list>

#include "ops/matmul/request.hpp"

namespace warpsmith::detail::products {

/// `shape` with `last` in place of its last axis.
Shape ending_in(const Shape& shape, std::initializer_list<std::int64_t> last);

class Operands {
 public:
  enum class Second {
    matrix,  ///< k x n.
    weight,  ///< n x k.
    any,     ///< A vector, a matrix or a batch, as in NumPy's matmul.
  };

  /// `product` has the op, the formats and the epilogue.
  Operands(const Gemm& product, const AnyArray& a, const AnyArray& b, const AnyArray& c,
           Second second = Second::matrix);

  void add_bias(const AnyArray& bias);
  void add_gate(const AnyArray& gate);
  /// It broadcasts to the output, or is the output itself.
  void add_input(const AnyArray& input);

  void multiply(cudaStream_t stream) const { multiply_arrays(m_product, m_request, stream); }

 private:
  void check_address(const char* role, const AnyArray& array) const;
  void check_input(const char* role, const AnyArray& array) const;
  void check_output_layout() const;
  /// An array of the output's rank, with an axis of 1 for each that a vector lacks.
  AnyArray as_matrices(AnyArray array) const;

  Gemm m_product;
  AnyArray m_output;
  bool m_has_rows, m_has_columns;
  Request m_request;
};

}  // namespace warpsmith::detail::products
