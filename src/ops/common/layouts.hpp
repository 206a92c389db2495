// Argument checks for arrays with any strides.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "warpsmith/view.hpp"

namespace warpsmith::detail {

/// From an array's lowest address to the one past its highest.
class AddressRange {
 public:
  AddressRange(const void* data, const Shape& shape, std::span<const std::int64_t> strides,
               int bytes)
      : m_low(reinterpret_cast<std::uintptr_t>(data)), m_high(m_low) {
    if (shape.size() == 0) return;
    m_high += bytes;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const std::int64_t reach = (shape[axis] - 1) * strides[axis] * bytes;
      (reach < 0 ? m_low : m_high) += reach;
    }
  }

  bool overlaps(const AddressRange& other) const {
    return std::max(m_low, other.m_low) < std::min(m_high, other.m_high);
  }

 private:
  std::uintptr_t m_low, m_high;
};

enum class Reversal { refused, allowed };

/// The least stride that does not step over all the smaller ones, so that elements may coincide.
inline std::optional<std::int64_t> crowded_stride(const Shape& shape,
                                                  std::span<const std::int64_t> strides,
                                                  Reversal reversal) {
  std::vector<std::pair<std::int64_t, std::int64_t>> axes;  // Strides and extents.
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] <= 1) continue;
    axes.emplace_back(reversal == Reversal::allowed ? std::abs(strides[axis]) : strides[axis],
                      shape[axis]);
  }
  std::ranges::sort(axes);
  std::int64_t covered = 1;
  for (const auto& [stride, extent] : axes) {
    if (stride < covered) return stride;
    covered += stride * (extent - 1);
  }
  return std::nullopt;
}

}  // namespace warpsmith::detail
