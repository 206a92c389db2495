// Runs a plan: for each pair of panels, packs what the tensor cores cannot read and multiplies.
#include "ops/matmul/gemm.hpp"

#include <algorithm>
#include <optional>

#include "ops/matmul/panel.hpp"
#include "ops/matmul/vectors.hpp"
#include "warpsmith/detail/runtime/scratch.hpp"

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

Panel panel_at(const Gemm& whole, const Plan& plan, void* scratch, std::int64_t matrix,
               std::int64_t row, std::int64_t column) {
  Panel panel{whole};
  panel.first_matrix = matrix;
  panel.matrix_count = std::min(plan.panel_matrices, whole.matrices() - matrix);
  panel.m = std::min(plan.panel_m, whole.m - row);
  panel.n = std::min(plan.panel_n, whole.n - column);
  panel.a = from_line(whole.a, row, whole.input);
  panel.b = from_line(whole.b, column, whole.input);

  const std::int64_t corner = (row * whole.c_pitch + column) * bytes_of(whole.output);
  panel.c = whole.total ? nullptr : at(whole.c, corner);
  panel.extra.data = at(whole.extra.data, (row * whole.extra.pitch + column * whole.extra.step) *
                                              bytes_of(whole.output));
  if (whole.total) {
    panel.totals_pitch = ceil_div(whole.n, kStripColumns);
    panel.totals = at<float>(scratch, plan.totals) + row / kStripRows * panel.totals_pitch +
                   column / kStripColumns;
  }
  if (whole.triangle == Triangle::upper) panel.a_reach.low = row, panel.b_reach.high = column;
  if (whole.triangle == Triangle::lower) panel.a_reach.high = row, panel.b_reach.low = column;

  const auto packed = [&](std::size_t offset, std::int64_t lines) {
    return Operand{.data = at(scratch, offset),
                   .pitch = plan.packed_pitch,
                   .batch = {lines * plan.packed_pitch}};
  };
  panel.packed_a = plan.packs_a ? packed(plan.a, panel.m) : panel.a;
  panel.packed_b = plan.packs_b ? packed(plan.b, panel.n) : panel.b;
  panel.depth = whole.input == Format::f32 ? plan.packed_pitch : whole.k;
  panel.a_facts = at<LineScale>(scratch, plan.a_facts);
  panel.b_facts = at<LineScale>(scratch, plan.b_facts);
  panel.a_peaks = at<int>(scratch, plan.a_peaks);
  panel.b_peaks = at<int>(scratch, plan.b_peaks);
  panel.splits = plan.tiling.splits;
  panel.partials = at<float>(scratch, plan.partials);
  panel.arrivals = at<unsigned>(scratch, plan.arrivals);
  panel.marks = plan.marks ? panel.arrivals : nullptr;
  return panel;
}

void multiply(const Panel& panel, const Tiling& tiling, cudaStream_t stream) {
  switch (const Kernel kernel = tiling.kernel) {
    case Kernel::thin:
      return multiply_thin(panel, stream);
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
    case Kernel::clustered:
      return multiply_clustered(panel, tiling.width, stream);
    case Kernel::portable:
      return multiply_portable(panel, stream);
    case Kernel::narrow:
    case Kernel::square:
    case Kernel::broad:
    case Kernel::paired:
    case Kernel::wide:
      return multiply_hopper(panel, kernel, stream);
    case Kernel::tall:
      return multiply_tall(panel, stream);
    case Kernel::int8:
      return multiply_int8(panel, stream);
  }
}

/// The GPU, for a product that is within the limits.
Gpu gpu_for(const Gemm& product) {
  if (product.k > kMaxDepth) {
    fail(product.op, ": the depth is ", product.k, ", but at most 2^27 is allowed");
  }
  if (product.matrices() > INT32_MAX) {
    fail(product.op, ": there are ", product.matrices(), " matrices, but under 2^31 are allowed");
  }
  return current_gpu(product.op);
}

/// A product with all that is decided about it.
class Job {
 public:
  explicit Job(const Gemm& product)
      : m_product(product),
        m_gpu(gpu_for(product)),
        m_chunks(choose_chunks(product, m_gpu)),
        m_plan(m_chunks.depth == 0 ? product : m_chunks.part_of(product, false, nullptr),
               m_chunks.estimate.tiling) {
    if (m_chunks.depth == 0) return;
    m_partial_bytes = round_up<std::int64_t>(
        m_chunks.count * product.matrices() * product.m * product.n * sizeof(float), 1024);
    if (product.k % m_chunks.depth == 0) return;
    const Gemm rest = m_chunks.part_of(product, true, nullptr);
    m_rest.emplace(rest, choose_tiling(rest, m_gpu).tiling);
  }

  std::size_t bytes() const {
    return m_partial_bytes + std::max(m_plan.bytes, m_rest ? m_rest->bytes : 0);
  }

  void run(void* scratch, cudaStream_t stream) const {
    if (m_chunks.depth == 0) return products::run(m_product, m_plan, scratch, stream);
    void* const spare = at(scratch, m_partial_bytes);
    products::run(m_chunks.part_of(m_product, false, scratch), m_plan, spare, stream);
    if (m_rest) products::run(m_chunks.part_of(m_product, true, scratch), *m_rest, spare, stream);
    Panel whole{m_product};
    whole.matrix_count = m_product.matrices();
    add_chunks(whole, static_cast<const float*>(scratch), m_chunks.count, stream);
  }

 private:
  const Gemm& m_product;
  Gpu m_gpu;
  Chunks m_chunks;
  Plan m_plan;
  std::optional<Plan> m_rest;
  std::size_t m_partial_bytes = 0;
};

}  // namespace

Gpu current_gpu(const char* op) {
  static PerDevice<Gpu> gpus;
  return gpus.get(op, [op](int /*device*/) {
    const DeviceInfo device = device_info(op);
    Gpu gpu{device.multiprocessors, device.hopper};
    for (int size = 1; gpu.wgmma && size <= kLargestCluster; ++size) {
      gpu.clusters[size] = size == 1 ? gpu.multiprocessors : resident_clusters(op, size);
    }
    return gpu;
  });
}

void run(const Gemm& product, const Plan& plan, void* scratch, cudaStream_t stream) {
  for (std::int64_t matrix = 0; matrix < product.matrices(); matrix += plan.panel_matrices) {
    for (std::int64_t column = 0; column < product.n; column += plan.panel_n) {
      for (std::int64_t row = 0; row < product.m; row += plan.panel_m) {
        const Panel panel = panel_at(product, plan, scratch, matrix, row, column);
        if (!plan.in_place()) {
          const bool new_a = column == 0 || plan.panel_m < product.m;
          pack(panel, plan.packs_a && new_a, plan.packs_b && row == 0, plan.counters, stream);
        }
        multiply(panel, plan.tiling, stream);
      }
    }
  }
  if (product.total) {
    sum_rows(product.op, at<float>(scratch, plan.totals), 1,
             ceil_div(product.m, kStripRows) * ceil_div(product.n, kStripColumns), product.output,
             product.c, stream);
  }
}

}  // namespace products

double gemm_microseconds(const Gemm& product) {
  return products::choose_chunks(product, products::current_gpu(product.op)).estimate.time;
}

std::size_t gemm_scratch_bytes(const Gemm& product) { return products::Job(product).bytes(); }

void gemm(const Gemm& product, void* scratch, cudaStream_t stream) {
  products::Job(product).run(scratch, stream);
}

void gemm(const Gemm& product, cudaStream_t stream) {
  const products::Job job(product);
  const Scratch scratch(product.op, job.bytes(), stream);
  job.run(scratch.data(), stream);
}

}  // namespace warpsmith::detail
