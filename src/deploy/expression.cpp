#include "warpsmith/deploy/detail/expression.hpp"

#include <algorithm>
#include <cmath>

#include "deploy/driver.hpp"

namespace warpsmith::deploy::detail {
namespace {

using Whole = std::int64_t;

Whole apply_whole(Op op, Whole a, Whole b) {
  __int128 result = 0;
  if (op == Op::add) result = __int128{a} + b;
  if (op == Op::subtract) result = __int128{a} - b;
  if (op == Op::multiply) result = __int128{a} * b;
  if (op == Op::min) result = std::min(a, b);
  if (op == Op::max) result = std::max(a, b);
  if (op == Op::equal) result = a == b ? 1 : 0;
  if (op == Op::less) result = a < b ? 1 : 0;
  if (op == Op::floor_divide || op == Op::ceil_divide) {
    if (b == 0) fail("an expression divides ", a, " by zero");
    result = __int128{a} / b;
    const bool negative = (a < 0) != (b < 0);
    if (result * b != a && negative == (op == Op::floor_divide)) result += negative ? -1 : 1;
  }
  if (result != static_cast<Whole>(result))
    fail("an expression overflows 64 bits, on ", a, " and ", b);
  return static_cast<Whole>(result);
}

Number apply_real(Op op, double a, double b) {
  switch (op) {
    case Op::add:
      return a + b;
    case Op::subtract:
      return a - b;
    case Op::multiply:
      return a * b;
    case Op::divide:
      return a / b;
    case Op::power:
      return std::pow(a, b);
    case Op::min:
      return std::min(a, b);
    case Op::max:
      return std::max(a, b);
    case Op::equal:
      return a == b ? 1 : 0;
    case Op::less:
      return a < b ? 1 : 0;
    default:
      fail("an expression rounds a division of floats");
  }
}

}  // namespace

Whole as_whole(const Number& number) {
  if (const Whole* whole = std::get_if<Whole>(&number)) return *whole;
  fail("an expression gives the float ", std::get<double>(number), " for a whole number");
}

double as_real(const Number& number) {
  return std::visit([](auto value) { return static_cast<double>(value); }, number);
}

Number Numbers::sm_count() {
  const int count = device_attribute(current_device(), CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  return std::min(count, kMostSms);
}

Number Numbers::apply(Op op, const Number& a, const Number& b) {
  if (op < Op::divide && std::holds_alternative<Whole>(a) && std::holds_alternative<Whole>(b))
    return apply_whole(op, as_whole(a), as_whole(b));
  return apply_real(op, as_real(a), as_real(b));
}

Ranges::Range Ranges::apply(Op op, Range a, Range b) {
  if (op >= Op::divide) fail("an expression gives a float for a whole number");
  if (op == Op::equal) {
    if (a.high < b.low || b.high < a.low) return {0, 0};
    return {a.low == b.high && a.high == b.low ? 1 : 0, 1};
  }
  // Every other op is monotonic in each operand, on either side of a divisor of zero.
  std::vector<Whole> rights = {b.low, b.high};
  if ((op == Op::floor_divide || op == Op::ceil_divide) && b.low != b.high) {
    std::erase(rights, 0);
    for (const Whole unit : {-1, 1}) {
      if (b.low <= unit && unit <= b.high) rights.push_back(unit);
    }
  }
  std::vector<Whole> corners;
  for (const Whole right : rights) {
    corners.push_back(apply_whole(op, a.low, right));
    corners.push_back(apply_whole(op, a.high, right));
  }
  return {std::ranges::min(corners), std::ranges::max(corners)};
}

}  // namespace warpsmith::deploy::detail
