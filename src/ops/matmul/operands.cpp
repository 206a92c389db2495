#include "ops/matmul/operands.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "ops/common/layouts.hpp"
#include "ops/matmul/plan.hpp"
#include "warpsmith/detail/arguments.hpp"

namespace warpsmith::detail::products {
namespace {

std::vector<std::int64_t> extents_of(const Shape& shape, int dropped = 0) {
  std::vector<std::int64_t> extents(std::max(shape.rank() - dropped, 0));
  for (std::size_t axis = 0; axis < extents.size(); ++axis) extents[axis] = shape[axis];
  return extents;
}

/// With a new axis of one element before `axis`.
AnyArray with_axis(const AnyArray& array, int axis) {
  std::vector<std::int64_t> extents = extents_of(array.shape);
  std::vector<std::int64_t> strides(array.strides.begin(), array.strides.begin() + extents.size());
  extents.insert(extents.begin() + axis, 1);
  strides.insert(strides.begin() + axis, 0);
  return {array.data, Shape(extents), strides};
}

AddressRange range_of(const AnyArray& array, Format format) {
  return {array.data, array.shape, array.strides, bytes_of(format)};
}

}  // namespace

Shape ending_in(const Shape& shape, std::initializer_list<std::int64_t> last) {
  std::vector<std::int64_t> extents = extents_of(shape, 1);
  extents.insert(extents.end(), last);
  return Shape(extents);
}

Operands::Operands(const Gemm& product, const AnyArray& a, const AnyArray& b, const AnyArray& c,
                   Second second)
    : m_product(product),
      m_output(c),
      m_has_rows(a.shape.rank() > 1),
      m_has_columns(b.shape.rank() > 1),
      m_request{a, b, c} {
  const char *const op = product.op, *const name = second == Second::weight ? "the weight" : "b";
  check_rank(op, a.shape, 1);
  if (second == Second::any ? b.shape.rank() == 0 : b.shape.rank() != 2) {
    fail(op, ": ", name, " has shape ", b.shape, ", but must have rank ",
         second == Second::any ? "1 or more" : "2");
  }
  const std::int64_t k = a.shape[a.shape.rank() - 1];
  std::vector<std::int64_t> extents = extents_of(b.shape);
  extents[extents.size() - (m_has_columns && second != Second::weight ? 2 : 1)] = k;
  check_shape(op, name, b.shape, Shape(extents));
  if (!m_has_rows) m_request.a = with_axis(a, 0);
  if (!m_has_columns) m_request.b = with_axis(b, 1);
  if (second == Second::weight) m_request.b = b.transposed();

  extents = extents_of(a.shape, 2);
  std::vector<std::int64_t> shorter = extents_of(b.shape, 2);
  if (shorter.size() > extents.size()) std::swap(shorter, extents);
  auto into = extents.end() - static_cast<std::ptrdiff_t>(shorter.size());
  for (const std::int64_t extent : shorter) {
    if (*into != extent && *into != 1 && extent != 1) {
      fail(op, ": a has shape ", a.shape, " and b ", b.shape,
           ", but their leading axes must be equal or 1");
    }
    if (*into++ == 1) into[-1] = extent;
  }
  if (m_has_rows) extents.push_back(a.shape[a.shape.rank() - 2]);
  if (m_has_columns) extents.push_back(m_request.b.shape[b.shape.rank() - 1]);

  check_input(name, b);
  check_input("the first operand", a);
  if (!product.total) {
    check_shape(op, "the output", c.shape, Shape(extents));
  } else if (c.shape.size() == 1) {
    m_request.c = {c.data, Shape(extents), std::vector<std::int64_t>(extents.size())};
  } else {
    fail(op, ": the output has shape ", c.shape, ", but must hold 1 element");
  }
  m_request.c = as_matrices(m_request.c);
  check_address("the output", c);
  if (!c.is_dense()) check_output_layout();
}

void Operands::add_bias(const AnyArray& bias) {
  check_shape(m_product.op, "the bias", bias.shape, {m_request.b.shape[1]});
  check_input("the bias", bias);
  m_request.extra = with_axis(bias, 0);
}

void Operands::add_gate(const AnyArray& gate) {
  check_shape(m_product.op, "the gate", gate.shape, m_output.shape);
  check_input("the gate", gate);
  m_request.extra = as_matrices(gate);
  m_product.gates = true;
}

void Operands::add_input(const AnyArray& input) {
  AnyArray wide = input;
  while (wide.shape.rank() < m_output.shape.rank()) wide = with_axis(wide, 0);
  bool broadcasts = wide.shape.rank() == m_output.shape.rank();
  for (int axis = 0; broadcasts && axis < wide.shape.rank(); ++axis) {
    broadcasts = wide.shape[axis] == 1 || wide.shape[axis] == m_output.shape[axis];
  }
  if (!broadcasts) {
    fail(m_product.op, ": the input has shape ", input.shape, ", but must broadcast to ",
         m_output.shape);
  }
  if (input != m_output) check_input("the input", input);
  if (m_product.beta != 0) m_request.extra = as_matrices(wide);
}

void Operands::check_address(const char* role, const AnyArray& array) const {
  const auto check_as = [&]<class T>(T) {
    check_pointer(m_product.op, role, View{static_cast<const T*>(array.data), array.shape});
  };
  m_product.input == Format::f32 ? check_as(std::uint32_t{}) : check_as(std::uint16_t{});
}

void Operands::check_input(const char* role, const AnyArray& array) const {
  check_address(role, array);
  if (range_of(array, m_product.input).overlaps(range_of(m_output, m_product.output))) {
    fail(m_product.op, ": ", role, " overlaps the output, but must lie apart from it");
  }
}

void Operands::check_output_layout() const {
  const AnyArray& c = m_request.c;
  const int rank = c.shape.rank();
  bool has_unit = false;
  for (int axis = 0; axis < rank; ++axis) {
    has_unit |= axis >= rank - 2 && (c.shape[axis] == 1 || c.strides.at(axis) == 1);
  }
  if (!has_unit) fail(m_product.op, ": one of the output's last two axes must have a stride of 1");
  if (const auto stride = crowded_stride(c.shape, c.strides, Reversal::refused)) {
    fail(m_product.op, ": the output has a stride of ", *stride,
         ", but each must be positive and step over all the smaller ones");
  }
}

AnyArray Operands::as_matrices(AnyArray array) const {
  if (!m_has_columns) array = with_axis(array, array.shape.rank());
  return m_has_rows ? array : with_axis(array, array.shape.rank() - 1);
}

}  // namespace warpsmith::detail::products
