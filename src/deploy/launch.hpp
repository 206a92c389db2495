#pragma once

#include <span>
#include <vector>

#include "deploy/driver.hpp"
#include "warpsmith/deploy/detail/program.hpp"

namespace warpsmith::deploy::detail {

/// With room to align it.
std::int64_t scratch_bytes(const Image& image, Grid grid);

/// A launch that has passed every check, and whose code is loaded.
class Launch {
 public:
  Launch(const Program& program, const Image& image, std::span<const Argument> arguments,
         Grid grid);

  std::int64_t scratch_bytes() const;
  void enqueue(CUdeviceptr scratch, CUstream stream);

 private:
  bool is_empty() const { return m_grid.x == 0 || m_grid.y == 0 || m_grid.z == 0; }

  const Image* m_image;
  Grid m_grid;
  CUfunction m_function = nullptr;
  std::vector<std::uint64_t> m_values;
  std::vector<CUtensorMap> m_maps;
};

}  // namespace warpsmith::deploy::detail
