// The reference for products of matrices: plain sums, tiled so that the largest are checked whole.
#pragma once

#include "warpsmith/problem.hpp"

namespace warpsmith::detail {

struct Sums {
  double sum;
  double magnitudes;  ///< Of the terms.
};

/// a, which has rows of k, times the k x n matrix b.
class Product {
 public:
  enum class Form { plain, b_transposed, upper_triangles, lower_triangles };

  Product(Reference& ref, Array a, Array b, Index m, Index n, Index k, Form form = Form::plain);

  /// Calls `f(i, sums)` for each element of the product, in parallel.
  template <class F>
  void for_each(F f) const {
    visit(0, m_rows * m_columns, f);
  }

  /// Element i of `output` must be `want(i, sums)`, which is a Want.
  template <class F>
  void expect(const std::string& output, F want) const {
    m_ref.expect_pieces(output, [&](Index first, Index count, Want* wants) {
      visit(first, count, Tabulate<F>{want, first, wants});
    });
  }

  void expect(const std::string& output) const;

  // Public, as types that reach a kernel must be.
  template <class F>
  struct Tabulate {
    WARPSMITH_HD void operator()(Index i, Sums sums) const { wants[i - first] = want(i, sums); }
    F want;
    Index first;
    Want* wants;
  };

  template <class F>
  struct Visit {
    WARPSMITH_HD void operator()(Index i) const { f(first + i, sums[i]); }
    F f;
    Index first;
    const Sums* sums;
  };

 private:
  template <class F>
  void visit(Index first, Index count, F f) const {
    for (const Index end = first + count; first < end;) {
      const Index row = first / m_columns;
      const Index rows = std::min(m_slab_rows, (end - 1) / m_columns + 1 - row);
      const Index last = std::min(end, (row + rows) * m_columns);
      multiply(row, rows);
      m_ref.for_each(last - first, Visit<F>{f, first, m_sums + first % m_columns});
      first = last;
    }
  }

  /// Leaves those rows of the product in m_sums.
  void multiply(Index first_row, Index rows) const;

  Reference& m_ref;
  Array m_a;
  Index m_rows, m_columns, m_depth;
  Form m_form;
  Index m_lanes;  ///< Tiles side by side that share a panel of b: a warp on the GPU.
  Index m_slab_rows;
  double* m_packed_a;
  double* m_packed_b;
  Sums* m_sums;
};

}  // namespace warpsmith::detail
