#include "ops/attention/operands.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "ops/common/layouts.hpp"

namespace warpsmith::detail::attention {
namespace {

/// Leaves room in an int for a size to be rounded up to whole tiles.
constexpr std::int64_t kMaxSize = std::int64_t{1} << 30;

int checked_size(const char* what, std::int64_t size) {
  if (size > kMaxSize) fail(kName, ": ", what, " is ", size, ", but must be at most 2^30");
  return static_cast<int>(size);
}

/// Axes are counted from the last, which is 1. Those that an array lacks have one element.
constexpr int kColumns = 1, kRows = 2, kHeads = 3;

std::int64_t extent_of(const Shape& shape, int axis) {
  return axis <= shape.rank() ? shape[shape.rank() - axis] : 1;
}

std::int64_t stride_of(const Operand& array, int axis) {
  return extent_of(array.shape, axis) == 1 ? 0 : array.steps.at(array.shape.rank() - axis);
}

Shape with_extent(const Shape& shape, int axis, std::int64_t extent) {
  std::array<std::int64_t, Shape::kMaxRank> extents{};
  for (int i = 0; i < shape.rank(); ++i)
    extents.at(i) = i == shape.rank() - axis ? extent : shape[i];
  return Shape(std::span(extents).first(shape.rank()));
}

AddressRange range_of(const Operand& array) {
  return {array.data, array.shape, array.steps, array.bytes};
}

void check_memory(const Operand& array) {
  if (array.shape.size() == 0) return;
  if (array.data == nullptr)
    fail(kName, ": ", array.role, " is null, but its shape is ", array.shape);
  if (!is_aligned(array.data, array.bytes)) {
    fail(kName, ": ", array.role, " is at ", array.data, ", but must be aligned to its ",
         array.bytes, "-byte elements");
  }
  if (!array.written) return;
  if (const auto stride = crowded_stride(array.shape, array.steps, Reversal::allowed)) {
    fail(kName, ": ", array.role, " has a stride of ", *stride,
         ", but each must step over all the smaller ones");
  }
}

}  // namespace

Operands::Operands(const Operand& q, const Operand& k, const Operand& v, bool causal,
                   std::optional<float> scale) {
  check_rank(kName, q.shape, 2);
  const std::int64_t heads = extent_of(q.shape, kHeads), key_heads = extent_of(k.shape, kHeads);
  const std::int64_t keys = extent_of(k.shape, kRows);
  if (k.shape != with_extent(with_extent(q.shape, kHeads, key_heads), kRows, keys) ||
      (heads != key_heads && (heads == 0 || key_heads == 0 || heads % key_heads != 0))) {
    fail(kName, ": k has shape ", k.shape, ", but must match q's ", q.shape,
         " in all but the number of rows, and of heads, which must divide q's");
  }
  m_task.heads = checked_size("the number of heads", heads);
  m_task.group = key_heads == 0 ? 1 : static_cast<int>(heads / key_heads);
  m_task.queries = checked_size("the number of queries", extent_of(q.shape, kRows));
  m_task.keys = checked_size("the number of keys", keys);
  m_task.width = checked_size("the width", extent_of(q.shape, kColumns));
  m_task.value_width = checked_size("the value width", extent_of(v.shape, kColumns));
  const std::int64_t all_heads =
      checked_size("the number of heads in the batch", q.shape.size(0, q.shape.rank() - kRows));
  checked_size("the number of tiles of 64 rows",
               all_heads * ((std::max(m_task.queries, m_task.keys) + kSide - 1) / kSide));
  const double factor = scale ? *scale : 1 / std::sqrt(std::max(m_task.width, 1));
  m_task.scale = static_cast<float>(factor);
  m_task.log2_scale = static_cast<float>(factor * std::numbers::log2e);
  m_task.causal = causal;
  m_arrays.reserve(kQ + 10);
  add(q, q.shape);
  add(k, k.shape);
  add(v, with_extent(k.shape, kColumns, m_task.value_width));
}

Shape Operands::shape_with(std::int64_t columns) const {
  return with_extent(m_arrays[kQ].shape, kColumns, columns);
}

void Operands::set_mask(const Operand& mask) {
  const Shape scores = shape_with(m_task.keys);
  bool broadcasts = mask.shape.rank() <= scores.rank();
  for (int axis = 1; axis <= scores.rank(); ++axis) {
    const std::int64_t extent = extent_of(mask.shape, axis);
    broadcasts &= extent == 1 || extent == extent_of(scores, axis);
  }
  if (!broadcasts) {
    fail(kName, ": ", mask.role, " has shape ", mask.shape, ", but must broadcast to ", scores);
  }
  check_memory(mask);
  m_arrays[kMask] = mask;
}

void Operands::set_lengths(const Operand& lengths) {
  const Shape& q = m_arrays[kQ].shape;
  std::vector<std::int64_t> extents(q.rank(), 1);
  bool matches = lengths.shape.rank() <= q.rank() - kRows;
  for (int axis = 0; matches && axis < lengths.shape.rank(); ++axis) {
    extents[axis] = lengths.shape[axis];
    matches = extents[axis] == q[axis];
  }
  if (!matches) {
    fail(kName, ": lengths has shape ", lengths.shape, ", but must have the first axes of q's ", q,
         ", and not its last two");
  }
  check_memory(lengths);
  m_arrays[kLengths] = lengths;
  m_arrays[kLengths].shape = Shape(extents);
}

void Operands::add(const Operand& operand, const Shape& shape) {
  check_shape(kName, operand.role, operand.shape, shape);
  check_memory(operand);
  check_apart(operand);
  m_arrays.push_back(operand);
}

void Operands::check_apart(const Operand& operand) const {
  for (const Operand& other : m_arrays) {
    if ((operand.written || other.written) && range_of(operand).overlaps(range_of(other)))
      fail(kName, ": ", other.role, " overlaps ", operand.role, ", but must lie apart from it");
  }
}

void Operands::for_each_batch(
    const std::function<void(const Task&, std::span<const Operand>)>& run) const {
  const Shape& shape = m_arrays[kQ].shape;
  if (shape.size(0, shape.rank() - kRows) == 0) return;
  std::vector<Operand> arrays = m_arrays;
  for (Operand& array : arrays) {
    array.strides = {0, stride_of(array, kHeads), stride_of(array, kRows),
                     stride_of(array, kColumns)};
  }
  Task task = m_task;
  task.batch = 1;
  int outer = kHeads + 1;
  for (; outer <= shape.rank(); ++outer) {
    if (extent_of(shape, outer) == 1) continue;
    if (task.batch == 1) {
      for (Operand& array : arrays) array.strides.batch = stride_of(array, outer);
    } else if (std::ranges::any_of(arrays, [&](const Operand& array) {
                 return stride_of(array, outer) != task.batch * array.strides.batch;
               })) {
      break;
    }
    task.batch *= static_cast<int>(extent_of(shape, outer));
  }

  const std::int64_t batches = shape.size(0, shape.rank() - outer + 1);
  for (std::int64_t batch = 0; batch < batches; ++batch) {
    for (std::size_t i = 0; i < arrays.size(); ++i) {
      std::int64_t offset = 0, rest = batch;
      for (int axis = outer; axis <= shape.rank(); rest /= extent_of(shape, axis++)) {
        offset += rest % extent_of(shape, axis) * stride_of(arrays[i], axis) * arrays[i].bytes;
      }
      if (m_arrays[i].shape.size() > 0) arrays[i].data = m_arrays[i].as<char>() + offset;
    }
    task.mask = {arrays[kMask].data, arrays[kMask].bytes == 1, arrays[kMask].strides};
    task.lengths = arrays[kLengths].as<const int>();
    task.length_strides = arrays[kLengths].strides;
    run(task, std::span(arrays).subspan(kQ));
  }
}

}  // namespace warpsmith::detail::attention
