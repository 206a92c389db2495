#pragma once

#include <vector>

#include "core/files.hpp"
#include "warpsmith/problem/array.hpp"

namespace warpsmith::detail {

/// Saves an array for numpy.load. NumPy has no BF16, so that becomes FP32.
void write_npy(const fs::path& path, const Array& array, const std::vector<Index>& extents);

}  // namespace warpsmith::detail
