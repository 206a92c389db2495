// Checks the arrays of a call, and folds their leading axes into batches.
#pragma once

#include <functional>
#include <vector>

#include "ops/attention/call.hpp"
#include "warpsmith/ops/attention.hpp"

namespace warpsmith::detail::attention {

/// An array whose last three axes are its heads, rows and columns. An absent one is null.
struct Operand {
  Operand() = default;
  template <class T>
  Operand(const char* name, const Strided<T>& array)
      : role(name),
        data(const_cast<std::remove_const_t<T>*>(array.data)),
        bytes(sizeof(T)),
        written(!std::is_const_v<T>),
        shape(array.shape),
        steps(array.strides) {}

  template <class T>
  T* as() const {
    return static_cast<T*>(data);
  }

  const char* role = nullptr;
  void* data = nullptr;
  int bytes = 1;
  bool written = false;
  Shape shape{0};
  std::array<std::int64_t, Shape::kMaxRank> steps{};
  /// In a batch.
  Strides strides;
};

class Operands {
 public:
  template <class T>
  Operands(const Strided<const T>& q, const Strided<const T>& k, const Strided<const T>& v,
           const AttentionOptions<T>& options)
      : Operands({"q", q}, {"k", k}, {"v", v}, options.causal, options.scale) {
    if (options.mask && options.bias) fail(kName, ": there may be a mask or a bias, but not both");
    if (options.mask) set_mask({"the mask", *options.mask});
    if (options.bias) set_mask({"the bias", *options.bias});
    if (options.lengths) set_lengths({"lengths", *options.lengths});
  }

  /// That of q, with another last axis.
  Shape shape_with(std::int64_t columns) const;
  const Task& task() const { return m_task; }

  /// Checks an array that must have `shape`, and lie apart from the others if either is written.
  void add(const Operand& operand, const Shape& shape);

  /// Calls `run` for each batch, with q, k, v and the arrays that were added. There is only one
  /// batch unless the axes before the heads have strides that one stride cannot replace.
  void for_each_batch(const std::function<void(const Task&, std::span<const Operand>)>& run) const;

 private:
  Operands(const Operand& q, const Operand& k, const Operand& v, bool causal,
           std::optional<float> scale);
  void set_mask(const Operand& mask);
  void set_lengths(const Operand& lengths);
  void check_apart(const Operand& operand) const;

  enum Place : std::uint8_t { kMask, kLengths, kQ };

  std::vector<Operand> m_arrays = std::vector<Operand>(kQ);
  Task m_task{};
};

}  // namespace warpsmith::detail::attention
