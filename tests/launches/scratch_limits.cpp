#include "launches/scratch_limits.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <string>
#include <vector>

namespace warpsmith::stand_in {
namespace {

using detail::ProblemData;

constexpr double kKiB = 0x1p10;
constexpr double kMiB = 0x1p20;
constexpr double kProduct = 0x1p31;

double float_bytes(const std::vector<double>& extents) {
  return std::accumulate(extents.begin(), extents.end(), 4.0, std::multiplies());
}

/// The totals of the sliding kernel, along the axis that needs most.
double totals(const std::vector<double>& extents) {
  return float_bytes(extents) * (0.3 + 32 / std::max(std::ranges::min(extents), 1.0));
}

double sort(double n, const Gpu& gpu) {
  if (n <= 4096) return 0;
  return n <= std::min(2560 * gpu.multiprocessors, 327680) ? 4 * n + 256 * kKiB
                                                           : 4.2 * n + 16 * kKiB;
}

double pool(const ProblemData& problem, const Sizes& sizes) {
  std::vector<double> extents;
  for (const detail::Parameter& parameter : problem.parameters) {
    if (parameter.kind != detail::Parameter::Kind::size) continue;
    // An even window with the most padding gives one output more than it has inputs.
    extents.push_back(sizes[parameter.name] + 1);
  }
  return float_bytes(extents) * (extents.size() - 1) + totals(extents);
}

double convolution(const std::string& op, const Sizes& sizes, const Gpu& gpu) {
  if (op == "conv-square-3d") return 384 * kKiB * gpu.multiprocessors;
  const double unpooled = op == "conv1d-maxpool1d" ? 4.0 * sizes["n"] : 0;
  const double tiles = op == "conv-1d" ? sizes["N"] / 4096.0
                       : op == "conv1d-maxpool1d"
                           ? sizes["n"] / 4096.0
                           : (sizes["H"] / 64.0 + 1) * (sizes["W"] / 64.0 + 1);
  return unpooled + std::max(285e6 + tiles, totals({unpooled / 4}));
}

double image(const std::string& op, const Sizes& sizes, const Gpu& gpu) {
  const double height = sizes["height"], width = sizes["width"];
  if (op == "edge-detect") return 8.0 * gpu.multiprocessors;
  if (op == "histogram" && height * width > 0x1p24) return 8.0 * sizes["num_bins"];
  if (op == "box-blur" && sizes["kernel_size"] > 129)
    return 4 * height * width + totals({height, width});
  return 0;
}

double graph(const std::string& op, double n, const Gpu& gpu) {
  if (op == "shortest-path") return 285 * (n + 3);
  if (op == "all-pairs-shortest-path") return 512 * (n + 128);
  const double own = 12 * n + 51 * kKiB + 288 * n / gpu.multiprocessors;
  const bool leaves_shared = own + 16 * kKiB > gpu.shared_per_block();
  return 16 * (n + 1) + (leaves_shared ? own * gpu.multiprocessors : 0);
}

double quantized(const std::string& op, const Sizes& sizes) {
  if (!op.ends_with("-gemm")) return 0;
  const double k = sizes["k"];
  if (op == "int8-weight-gemm") return kProduct + std::max(512 * kMiB, 128 * 4 * k);
  return kProduct + 2 * std::max(512 * kMiB, 128 * 2 * k);
}

}  // namespace

double scratch_limit(const ProblemData& problem, const Sizes& sizes, DType dtype, const Gpu& gpu) {
  const std::string& op = problem.name;
  const std::string& family = problem.family;
  if (op == "triplet-margin") return kMiB + 4.0 * sizes["B"];
  if (family == "elementwise" || family == "rowwise" || family == "reduce") return kMiB;
  if (op == "matrix-power" && sizes["n"] > 2)
    return kProduct + 1.0 * detail::size_of(dtype) * sizes["size"] * sizes["size"];
  if (family == "matmul") return kProduct;
  if (family == "quant") return quantized(op, sizes);
  if (family == "attention") {
    const bool masked = op == "masked-attention";
    const double heads = 1.0 * sizes["B"] * (masked ? sizes["G"] * sizes["R"] : sizes["H"]);
    const double rows = heads * sizes["S"],
                 keys = masked ? 1.0 * sizes["B"] * sizes["G"] * sizes["T"] : rows;
    const double copies = 2 * (rows + keys) * (sizes["E"] * detail::size_of(dtype) + 15.0);
    return copies + rows / 16 + 4 * heads + (sizes["S"] / 8.0 + 16) +
           200 * kKiB * gpu.multiprocessors;
  }
  if (op == "running-sum-1d") return sizes["N"] / 128.0;
  if (family == "scan") return 5 * kKiB;
  if (family == "sort") return sort(sizes["n"], gpu);
  if (family == "pool") return pool(problem, sizes);
  if (family == "conv") return convolution(op, sizes, gpu);
  if (family == "image") return image(op, sizes, gpu);
  if (family == "graph") return graph(op, sizes["n"], gpu);
  if (op == "bev-pool-v2") return sizes["n_cells"] / 8.0 + kKiB;
  if (op == "poly-multiply-ff") return sizes["n"] <= 4096 ? 0 : 32.0 * sizes["n"];
  return 0;
}

}  // namespace warpsmith::stand_in
