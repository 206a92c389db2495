// A bundle as a node of a graph: all of a plugin's logic, free of TensorRT and ONNX Runtime.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "warpsmith/deploy/detail/program.hpp"

namespace warpsmith::deploy::detail {

/// Those that a plugin library holds.
using Bundles = std::span<const std::span<const std::byte>>;

/// Throws if the bundle was made without inputs and outputs.
const Interface& interface_of(const Program& program);

/// A program and the values of its attributes. It never changes, so threads can share one.
class Node {
 public:
  using Types = std::span<const ElementType* const>;

  Node(std::shared_ptr<const Program> program, const Attributes& attributes);

  /// What an engine stores.
  std::string save() const;
  /// Throws if it was saved with another interface. `same_kernel` is false if only the code is new.
  static Node restore(std::shared_ptr<const Program> program, std::string_view saved,
                      bool& same_kernel);

  const Program& program() const { return *m_program; }
  const Interface& interface() const { return interface_of(*m_program); }

  /// True if some variant's inputs and then outputs start with these types.
  bool accepts(Types first) const;
  /// Throws with the accepted types, if no variant has these for its inputs.
  Types output_types(Types inputs) const;

  /// See `evaluate` for what an Algebra is.
  template <class Algebra>
  auto output_shape(int index, const Algebra& algebra) const {
    for (int i = 0; i < std::ssize(interface().inputs); ++i) check_rank(i, algebra.rank(i));
    const Interface::Output& output = interface().outputs[index];
    std::vector<decltype(algebra.constant(0))> shape;
    if (output.like) {
      for (int axis = 0; axis < algebra.rank(*output.like) - output.dropped; ++axis)
        shape.push_back(algebra.extent(*output.like, axis));
    }
    for (const Expression& extent : output.extents)
      shape.push_back(evaluate(extent, algebra, m_attributes));
    if (std::ssize(shape) > kLargestRank)
      fail(output.name, " would have rank ", shape.size(), ", but the most is ", kLargestRank);
    return shape;
  }

  std::vector<Tensor> infer(std::span<const Tensor> inputs) const;

  /// Enough for all the shapes and GPUs in the ranges.
  std::int64_t workspace_bytes(const Ranges& ranges) const;

  /// Checks everything before it enqueues anything. Once the program is loaded, and given a
  /// workspace, it only enqueues memsets, copies and kernels. Without one it allocates on the
  /// stream.
  void run(std::span<const Tensor> inputs, std::span<const Tensor> outputs, void* workspace,
           CUstream_st* stream) const;

 private:
  void check_rank(int input, int rank) const;
  int variant_of(Types inputs) const;
  int variant_of(std::span<const Tensor> inputs) const;

  std::shared_ptr<const Program> m_program;
  std::vector<Number> m_attributes;
};

/// Runs nodes on tensors in host memory, by copying through the first GPU.
class HostStage {
 public:
  HostStage();
  HostStage(const HostStage&) = delete;
  HostStage& operator=(const HostStage&) = delete;
  ~HostStage();

  void run(const Node& node, std::span<const Tensor> inputs, std::span<const Tensor> outputs) const;

 private:
  int m_device = 0;
  void* m_context = nullptr;
};

/// Throws for a rank that is out of range.
Tensor make_tensor(const void* data, const ElementType& type, std::span<const std::int64_t> shape);
/// Throws for a negative extent, or an overflow.
std::int64_t bytes_of(const Tensor& tensor);
/// Such as "fp16[2, 3], i32[]".
std::string tensors_text(std::span<const Tensor> tensors);

}  // namespace warpsmith::deploy::detail
