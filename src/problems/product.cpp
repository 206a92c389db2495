#include "problems/product.hpp"

namespace warpsmith::detail {
namespace {

constexpr int kTile = 4;
constexpr Index kSlabElements = Index{1} << 24;

struct alignas(16) Strip {
  double at[kTile];
};

Index rounded_up(Index count, Index unit) { return (count + unit - 1) / unit * unit; }

/// Copies lines of a matrix into panels, each of which is k rows of `width` lines side by side.
struct Pack {
  WARPSMITH_HD void operator()(Index i) const {
    const Index line = first + i / (width * k) * width + i % width, depth = i / width % k;
    const bool counts = line < end && (depth - line) * side >= 0;
    panels[i] = counts ? matrix.get(line * line_step + depth * depth_step) : 0;
  }

  Array matrix;
  double* panels;
  Index first, end, k, width, line_step, depth_step;
  int side;  ///< 1 keeps the depths from a line's own index on, -1 those up to it, and 0 all.
};

template <class Real>
struct MultiplyTile {
  WARPSMITH_HD void operator()(Index i) const {
    const Index down = i / lanes % row_tiles, panel = i / lanes / row_tiles, lane = i % lanes;
    const Index top = down * kTile, left = (panel * lanes + lane) * kTile;
    if (left >= n) return;
    const Strip* x = a + down * k;
    const Strip* y = b + panel * k * lanes + lane;
    Real sum[kTile][kTile] = {}, magnitudes[kTile][kTile] = {};
    for (Index depth = 0; depth < k; ++depth) {
      const Strip u = x[depth], v = y[depth * lanes];
      for (int r = 0; r < kTile; ++r) {
        for (int c = 0; c < kTile; ++c) {
          const auto p = static_cast<Real>(u.at[r]), q = static_cast<Real>(v.at[c]);
          sum[r][c] += p * q;
          magnitudes[r][c] += std::fabs(p) * std::fabs(q);
        }
      }
    }
    for (int r = 0; r < kTile; ++r) {
      for (int c = 0; c < kTile; ++c) {
        if (top + r < rows && left + c < n)
          sums[(top + r) * n + left + c] = {sum[r][c], magnitudes[r][c]};
      }
    }
  }

  const Strip* a;
  const Strip* b;
  Sums* sums;
  Index rows, n, k, row_tiles, lanes;
};

struct Plain {
  WARPSMITH_HD Want operator()(Index, Sums sums) const { return {sums.sum}; }
};

int side_of(Product::Form form) {
  return form == Product::Form::upper_triangles   ? 1
         : form == Product::Form::lower_triangles ? -1
                                                  : 0;
}

}  // namespace

Product::Product(Reference& ref, Array a, Array b, Index m, Index n, Index k, Form form)
    : m_ref(ref),
      m_a(a),
      m_rows(m),
      m_columns(n),
      m_depth(k),
      m_form(form),
      m_lanes(a.space == Space::device ? 32 : 1),
      m_slab_rows(std::min(m, kSlabElements / std::max<Index>({n, k, 1}) + 1)),
      m_packed_a(ref.scratch<double>(rounded_up(m_slab_rows, kTile) * k)),
      m_packed_b(ref.scratch<double>(rounded_up(n, m_lanes * kTile) * k)),
      m_sums(ref.scratch<Sums>(m_slab_rows * n)) {
  const bool transposed = form == Form::b_transposed;
  const Index width = m_lanes * kTile;
  ref.for_each(rounded_up(n, width) * k, Pack{b, m_packed_b, 0, n, k, width, transposed ? k : 1,
                                              transposed ? 1 : n, -side_of(form)});
}

void Product::expect(const std::string& output) const { expect(output, Plain{}); }

void Product::multiply(Index first_row, Index rows) const {
  const Index n = m_columns, k = m_depth, row_tiles = rounded_up(rows, kTile) / kTile;
  m_ref.for_each(row_tiles * kTile * k, Pack{m_a, m_packed_a, first_row, first_row + rows, k, kTile,
                                             k, 1, side_of(m_form)});
  const auto run = [&]<class Real>(Real) {
    m_ref.for_each(row_tiles * rounded_up(n, m_lanes * kTile) / kTile,
                   MultiplyTile<Real>{reinterpret_cast<const Strip*>(m_packed_a),
                                      reinterpret_cast<const Strip*>(m_packed_b), m_sums, rows, n,
                                      k, row_tiles, m_lanes},
                   k * kTile * kTile);
  };
  m_ref.in_fp32() ? run(0.0F) : run(0.0);
}

}  // namespace warpsmith::detail
