#include "judge/marks.hpp"

#include <algorithm>
#include <cstdint>

#include "core/memory.hpp"
#include "warpsmith/problem/loops.hpp"

namespace warpsmith::detail {
namespace {

WARPSMITH_HD Index common_divisor(Index a, Index b) {
  while (a > 1) {
    const Index rest = b % a;
    b = a;
    a = rest;
  }
  return a == 1 ? 1 : b;
}

struct JoinSpacings {
  WARPSMITH_HD Spacing operator()(const Spacing& a, const Spacing& b) const {
    if (a.count == 0 || b.count == 0) return a.count == 0 ? b : a;
    const Index apart = a.first < b.first ? b.first - a.first : a.first - b.first;
    return {a.count + b.count, a.first < b.first ? a.first : b.first,
            a.last < b.last ? b.last : a.last,
            common_divisor(common_divisor(a.step, b.step), apart)};
  }
};

struct OneMark {
  WARPSMITH_HD Spacing operator()(Index, Index i) const {
    return {marks.at<std::uint8_t>(first + i), first + i, first + i};
  }
  Array marks;
  Index first;
};

struct MarkAlong {
  WARPSMITH_HD void operator()(Index i) const {
    if (marks.at<std::uint8_t>(i) == 0) return;
    // Most threads would write the same few bytes.
    auto& mark = axis.at<std::uint8_t>(i / stride % axis.size);
    if (mark == 0) mark = 1;
  }
  Array marks;
  Array axis;
  Index stride;
};

}  // namespace

Spacing spacing_of(const Array& marks) {
  constexpr Index kPiece = Index{1} << 25;  // Which bounds the workspace.
  Workspace workspace(marks.space);
  Spacing whole;
  for (Index first = 0; first < marks.size; first += kPiece) {
    workspace.rewind();
    const Spacing* piece = fold(workspace, 1, std::min(kPiece, marks.size - first), Spacing{},
                                OneMark{marks, first}, JoinSpacings{});
    whole = JoinSpacings{}(whole, workspace.read(piece));
  }
  return whole;
}

Buffer marks_along(const Array& marks, Index stride, Index extent) {
  Buffer axis(DType::u8, extent, marks.space);
  set_bytes(axis.data(), marks.space, 0, extent);
  for_each(marks.space, marks.size, MarkAlong{marks, axis.array(), stride});
  return axis;
}

}  // namespace warpsmith::detail
