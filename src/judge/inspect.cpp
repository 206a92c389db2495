#include "judge/inspect.hpp"

namespace warpsmith::detail {
namespace {

WARPSMITH_HD std::uint64_t bits_of(const Array& array, Index i) {
  switch (size_of(array.dtype)) {
    case 1:
      return array.at<std::uint8_t>(i);
    case 2:
      return array.at<std::uint16_t>(i);
    case 4:
      return array.at<std::uint32_t>(i);
    default:
      return array.at<std::uint64_t>(i);
  }
}

WARPSMITH_HD float rounded(float value, Precision precision) {
  if (precision == Precision::f16) return from_f16(to_f16(value));
  if (precision == Precision::bf16) return bits_as<float>(std::uint32_t{to_bf16(value)} << 16);
  return precision == Precision::tf32 ? bits_as<float>(bits_as<std::uint32_t>(value) & ~0x1fffU)
                                      : value;
}

// These are no lambdas, which nvcc has the host call through a pointer.

struct Hash {
  WARPSMITH_HD std::uint64_t operator()(Index, Index i) const {
    return Random(bits_of(array, i), i).bits();
  }
  Array array;
};

struct Square {
  WARPSMITH_HD double operator()(Index, Index i) const {
    const double value = wanted[i].value;
    return fabs(value) <= most ? value * value : 0;
  }
  const Want* wanted;
  double most;
};

struct Measure {
  WARPSMITH_HD Errors operator()(Index, Index i) const {
    const Miss miss = miss_of(got, i, wanted[i], tolerance);
    if (std::isinf(miss.error)) return {1};
    return {0, miss.error > 0 ? miss.error / miss.tolerated : 0,
            typical > 0 ? miss.excess / (miss.magnitude + typical) : 0, miss.excess * miss.excess,
            miss.magnitude * miss.magnitude};
  }
  Array got;
  const Want* wanted;
  Tolerance tolerance;
  double typical;
};

struct Mark {
  WARPSMITH_HD Suspects operator()(Index, Index i) const {
    const Miss miss = miss_of(got, i, wanted[i], bound.tolerance);
    const bool wrong = miss.error > bound.allowed(miss);
    marks.at<std::uint8_t>(i) = wrong ? 1 : 0;
    return {wrong ? 1 : 0, i, miss.error};
  }
  Array got;
  const Want* wanted;
  ElementBound bound;
  Array marks;
};

}  // namespace

std::uint64_t checksum(const Array& array, Workspace& workspace) {
  return workspace.read(fold(workspace, 1, array.size, std::uint64_t{0}, Hash{array}, Plus{}));
}

double typical_magnitude(const Want* wanted, Index count, DType dtype, Workspace& workspace) {
  const double* squares = fold(workspace, 1, count, 0.0, Square{wanted, largest(dtype)}, Plus{});
  return std::sqrt(workspace.read(squares) / static_cast<double>(count));
}

Errors measure(const Array& got, const Want* wanted, Tolerance tolerance, double typical,
               Workspace& workspace) {
  return workspace.read(
      fold(workspace, 1, got.size, Errors{}, Measure{got, wanted, tolerance, typical}, Plus{}));
}

Suspects mark_wrong(const Array& got, const Want* wanted, const ElementBound& bound,
                    const Array& marks, Workspace& workspace) {
  return workspace.read(
      fold(workspace, 1, got.size, Suspects{}, Mark{got, wanted, bound, marks}, Plus{}));
}

void store(const Array& output, const Want* wanted) {
  for_each(output.space, output.size, [=] WARPSMITH_HD(Index i) {
    if (is_long(output.dtype)) {
      output.at<double>(i) = wanted[i].value;
    } else {
      output.set(i, wanted[i].value);
    }
  });
}

void disturb(const Array& array, Precision precision, bool random, std::uint64_t seed) {
  if (!is_floating(array.dtype)) return;
  const double unit = random ? unit_of(precision) : 0, most = largest(array.dtype);
  for_each(array.space, array.size, [=] WARPSMITH_HD(Index i) {
    const double value = array.get(i);
    if (!std::isfinite(value)) return;
    const double moved = value * (1 + unit * Random(seed, i).uniform(-1, 1));
    array.set(i, rounded(static_cast<float>(fmin(fmax(moved, -most), most)), precision));
  });
}

}  // namespace warpsmith::detail
