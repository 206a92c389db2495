#include "judge/pattern.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "core/memory.hpp"
#include "judge/marks.hpp"

namespace warpsmith::detail {
namespace {

std::string ordinal(Index n) {
  constexpr const char* kEndings[] = {"th", "st", "nd", "rd"};
  return fmt::format("{}{}", n, kEndings[n % 10 > 3 || n % 100 / 10 == 1 ? 0 : n % 10]);
}

/// The marked indices of one axis.
struct Marks : Spacing {
  explicit Marks(const Array& marked)
      : Spacing(spacing_of(marked)),
        extent(marked.size),
        residues(copy_to(Space::host, marks_along(marked, 1, kLongestPeriod).array())) {}

  /// A wrong sum is now and then right by chance, so a pattern need not be marked in full.
  bool fill(Index places) const { return 3 * count > 2 * places; }

  static constexpr Index kLongestPeriod = 4096;
  Index extent;
  Buffer residues;
};

/// The same part of every tile, such as "columns 24 to 31 of every 32".
std::string within_tiles(const Marks& marks, const std::string& many) {
  for (Index period = 4; period <= Marks::kLongestPeriod && period <= marks.last - marks.first;
       period *= 2) {
    Index low = period, high = -1;
    for (Index i = 0; i < Marks::kLongestPeriod; ++i) {
      if (marks.residues.array().get(i) == 0) continue;
      low = std::min(low, i % period);
      high = std::max(high, i % period);
    }
    const Index width = high - low + 1;
    if (width < period && marks.fill(marks.extent * width / period) && marks.count >= 2 * width)
      return fmt::format("{} {} to {} of every {}", many, low, high, period);
  }
  return {};
}

std::string axis_text(const Array& marked, const std::string& one, const std::string& many) {
  const Marks marks(marked);
  const Index span = marks.last - marks.first + 1;
  if (marks.count == 0 || marks.count == marks.extent) return {};
  const bool at_end = marks.last == marks.extent - 1;
  if (marks.count == 1) return at_end ? "the last " + one : fmt::format("{} {}", one, marks.first);
  if (marks.step > 1 && marks.fill(marks.extent / marks.step) &&
      (marks.count > 2 || marks.first < marks.step))
    return fmt::format("every {} {} from {} on", ordinal(marks.step), one, marks.first);
  if (std::string tiles = within_tiles(marks, many); !tiles.empty()) return tiles;
  if (!marks.fill(span) || 10 * span > 9 * marks.extent) return {};
  if (marks.first == 0) return fmt::format("the first {} {}", span, many);
  return at_end ? fmt::format("the last {} {}", span, many)
                : fmt::format("{} {} to {}", many, marks.first, marks.last);
}

}  // namespace

std::string coordinates_text(Index index, const std::vector<Index>& extents) {
  std::vector<Index> coordinates(std::max<std::size_t>(extents.size(), 1));
  for (std::size_t axis = extents.size(); axis-- > 0;) {
    coordinates[axis] = index % extents[axis];
    index /= extents[axis];
  }
  return fmt::format("[{}]", fmt::join(coordinates, ", "));
}

std::string pattern_text(const Array& marks, const std::vector<Index>& extents) {
  const std::size_t rank = extents.size() > 1 ? extents.size() : 0;
  std::vector<std::string> parts;
  Index stride = marks.size;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    stride /= extents[axis];
    const std::string noun = axis + 1 == rank ? "column" : axis + 2 == rank ? "row" : "slice";
    const std::string part =
        axis_text(marks_along(marks, stride, extents[axis]).array(), noun, noun + "s");
    if (!part.empty())
      parts.push_back(axis + 2 < rank ? fmt::format("{} along axis {}", part, axis) : part);
  }
  return parts.empty() ? axis_text(marks, "element", "elements")
                       : fmt::to_string(fmt::join(parts, " and "));
}

}  // namespace warpsmith::detail
