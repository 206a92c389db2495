// What a bundle holds. python/warpsmith/_aot/bundle.py writes it, and describes the file.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "warpsmith/deploy/detail/expression.hpp"

namespace warpsmith::deploy::detail {

inline constexpr int kBundleFormat = 2;
inline constexpr std::size_t kLargestBundle = std::size_t{1} << 30;
inline constexpr int kLargestRank = std::extent_v<decltype(Tensor::shape)>;

struct ElementType {
  enum class Kind { boolean, whole, natural, real };

  const char* name;
  int size;
  Kind kind;
};

/// Throws for a name that is none of Triton's.
const ElementType& element_type(std::string_view name);

/// An argument of the Triton function that is no constant. A tensor descriptor is several: its
/// address, its extents and its strides.
struct Formal {
  std::string name;
  const ElementType* type;
  bool pointer;
  /// The code holds only for multiples of this, or if it is 1 only for 1. 0 is no hint.
  std::uint64_t hint;
  /// A node passes `value` for a scalar. For a pointer it passes this of its inputs, outputs and
  /// temporaries, and `value`, if there is one, counts the elements to skip.
  int tensor;
  Expression value;
};

/// What cuTensorMapEncodeTiled needs beside a descriptor's arguments.
struct TensorMap {
  int type;
  int swizzle;
  bool pads_with_nan;
  std::vector<std::uint32_t> tile;
};

/// A parameter of the compiled kernel: an argument, the TMA map of the descriptor that starts at
/// that argument, a constant, or one of Triton's hidden scratch pointers.
struct Parameter {
  std::string name;
  std::size_t size;
  std::optional<int> argument;
  std::optional<TensorMap> map;
  std::uint64_t constant;
  std::int64_t scratch_size;  ///< For each block.
  std::int64_t scratch_alignment;
};

struct Condition {
  Expression holds;
  std::string text;
};

/// What code was compiled for.
struct Target {
  int architecture;
  bool is_ptx;

  auto operator<=>(const Target&) const = default;
};

/// One compiled kernel.
struct Image {
  std::string entry;
  std::string code;
  bool is_ptx;
  int warps;
  int ctas;
  int shared;
  bool cooperative;
  bool dependent_launch;
  std::vector<Formal> arguments;
  std::vector<Parameter> parameters;
  /// The code holds only if these do. In them, an attribute stands for the argument of its index.
  std::vector<Condition> assumptions;
  /// For a node.
  std::vector<Expression> grid;
};

/// One thing that a plan enqueues. Tensors are numbered as for a Formal.
struct Action {
  enum class Kind { launch, zero, copy };

  Kind kind;
  int to;
  int from;
  /// The first whose hints and assumptions hold is launched.
  std::vector<int> images;
};

/// One way to compute the outputs.
struct Plan {
  Target target;
  int variant;
  /// If one of these fails, the next plan is tried.
  std::vector<Condition> when;
  /// If one of these fails, the call is refused.
  std::vector<Condition> requirements;
  /// The bytes of each.
  std::vector<Expression> temporaries;
  std::vector<Action> actions;
};

/// The bundle as a node of a graph.
struct Interface {
  struct Input {
    std::string name;
    int least_rank;
    int most_rank;
  };
  struct Output {
    std::string name;
    /// The shape starts as that of the input `like`, less its last `dropped` extents.
    std::optional<int> like;
    int dropped;
    std::vector<Expression> extents;
  };
  struct Attribute {
    std::string name;
    bool real;
    std::optional<Number> fallback;
  };

  std::string name;
  std::string version;
  std::string space;
  std::string domain;
  /// Of all that an engine fixes when it is built: dtypes, shapes and workspace.
  std::string hash;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  std::vector<Attribute> attributes;
  /// For each variant, the types of the inputs and then the outputs.
  std::vector<std::vector<const ElementType*>> types;
};

struct Bundle {
  std::string name;
  std::uint32_t checksum;
  std::string kernel_hash;
  std::vector<std::string> variants;
  std::vector<Image> images;
  /// Among those for one target and variant, the first that fits is run.
  std::vector<Plan> plans;
  std::optional<Interface> node;
};

/// Throws unless the bytes are a whole, consistent bundle.
Bundle read_bundle(std::span<const std::byte> bytes);

}  // namespace warpsmith::deploy::detail
