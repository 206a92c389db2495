// Runs a plan: for each pair of panels, packs what the tensor cores cannot read and multiplies.
#include "ops/matmul/gemm.hpp"

#include <algorithm>

#include "ops/matmul/panel.hpp"
#include "ops/matmul/vectors.hpp"
#include "warpsmith/detail/runtime.hpp"

namespace warpsmith::detail {
namespace products {
namespace {

template <class T = void>
T* at(const void* base, std::int64_t bytes) {
  if (base == nullptr) return nullptr;
  return reinterpret_cast<T*>(const_cast<char*>(static_cast<const char*>(base)) + bytes);
}

Operand from_line(Operand operand, std::int64_t line, Format format) {
  if (operand.scales != nullptr) {
    operand.data = at(operand.data, line * operand.pitch);
    operand.scales += line * operand.pitch / operand.group_size;
    return operand;
  }
  operand.data = at(operand.data, line * (operand.k_major ? operand.pitch : 1) * bytes_of(format));
  return operand;
}

Panel panel_at(const Gemm& whole, const Plan& plan, void* scratch, std::int64_t row,
               std::int64_t column) {
  Panel panel{whole};
  panel.m = std::min(plan.panel_m, whole.m - row);
  panel.n = std::min(plan.panel_n, whole.n - column);
  panel.a = from_line(whole.a, row, whole.input);
  panel.b = from_line(whole.b, column, whole.input);

  const std::int64_t corner = (row * whole.c_pitch + column) * bytes_of(whole.output);
  panel.c = whole.total ? nullptr : at(whole.c, corner);
  panel.gate = at(whole.gate, corner);
  panel.bias = at(whole.bias, column * bytes_of(whole.output));
  if (whole.total) {
    panel.totals_pitch = ceil_div(whole.n, kStripColumns);
    panel.totals = at<float>(scratch, plan.totals) + row / kStripRows * panel.totals_pitch +
                   column / kStripColumns;
  }
  if (whole.triangle == Triangle::upper) panel.a_reach.low = row, panel.b_reach.high = column;
  if (whole.triangle == Triangle::lower) panel.a_reach.high = row, panel.b_reach.low = column;

  panel.packed_a = plan.packs_a ? Operand{at(scratch, plan.a), plan.packed_pitch} : panel.a;
  panel.packed_b = plan.packs_b ? Operand{at(scratch, plan.b), plan.packed_pitch} : panel.b;
  panel.depth = whole.input == Format::f32 ? plan.packed_pitch : whole.k;
  panel.a_facts = at<LineFacts>(scratch, plan.a_facts);
  panel.b_facts = at<LineFacts>(scratch, plan.b_facts);
  panel.splits = plan.tiling.splits;
  panel.partials = at<float>(scratch, plan.partials);
  panel.arrivals = at<unsigned>(scratch, plan.arrivals);
  return panel;
}

void multiply(const Panel& panel, Kernel kernel, cudaStream_t stream) {
  switch (kernel) {
    case Kernel::plain_small:
    case Kernel::plain_large:
    case Kernel::direct_small:
    case Kernel::direct_large:
      return multiply_in_place(panel, kernel, stream);
    case Kernel::shallow:
      return multiply_shallow(panel, stream);
    case Kernel::online_narrow:
    case Kernel::online_square:
      return multiply_online(panel, kernel, stream);
    case Kernel::portable:
      return multiply_portable(panel, stream);
    case Kernel::narrow:
    case Kernel::square:
    case Kernel::wide:
      return multiply_hopper(panel, kernel, stream);
    case Kernel::tall:
      return multiply_tall(panel, stream);
    case Kernel::int8:
      return multiply_int8(panel, stream);
  }
}

Plan plan_for(const Gemm& product) {
  return {product, choose_tiling(product, current_gpu(product.op))};
}

}  // namespace

Gpu current_gpu(const char* op) {
  static PerDevice<Gpu> gpus;
  return gpus.get(op, [op](int device) {
    int count = 0, major = 0;
    check_cuda(op, cudaDeviceGetAttribute(&count, cudaDevAttrMultiProcessorCount, device));
    check_cuda(op, cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
    Gpu gpu{count, major == 9 && !portable_forced()};
    for (int size = 1; gpu.wgmma && size <= kLargestCluster; ++size) {
      gpu.clusters[size] = size == 1 ? count : resident_clusters(op, size);
    }
    return gpu;
  });
}

void run(const Gemm& product, const Plan& plan, void* scratch, cudaStream_t stream) {
  for (std::int64_t column = 0; column < product.n; column += plan.panel_n) {
    for (std::int64_t row = 0; row < product.m; row += plan.panel_m) {
      const Panel panel = panel_at(product, plan, scratch, row, column);
      if (!plan.in_place()) {
        const bool new_a = column == 0 || plan.panel_m < product.m;
        pack(panel, plan.packs_a && new_a, plan.packs_b && row == 0, plan.counters, stream);
      }
      multiply(panel, plan.tiling.kernel, stream);
    }
  }
  if (product.total) {
    sum_rows(product.op, at<float>(scratch, plan.totals), 1,
             ceil_div(product.m, kStripRows) * ceil_div(product.n, kStripColumns), product.output,
             product.c, stream);
  }
}

}  // namespace products

std::size_t gemm_scratch_bytes(const Gemm& product) { return products::plan_for(product).bytes; }

void gemm(const Gemm& product, void* scratch, cudaStream_t stream) {
  products::run(product, products::plan_for(product), scratch, stream);
}

void gemm(const Gemm& product, cudaStream_t stream) {
  const products::Plan plan = products::plan_for(product);
  const Scratch scratch(product.op, plan.bytes, stream);
  products::run(product, plan, scratch.data(), stream);
}

}  // namespace warpsmith::detail
