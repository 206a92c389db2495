// Describes an op to the judge: its signature, inputs, cases, tolerance and reference. The
// built-in ops and users' own use the same class; docs/problems.md is the guide.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "warpsmith/problem/buffer.hpp"
#include "warpsmith/problem/generator.hpp"
#include "warpsmith/problem/reference.hpp"
#include "warpsmith/problem/sizes.hpp"

namespace warpsmith {

/// An element passes if |got - want| <= atol + rtol * |want|.
struct Tolerance {
  double rtol = 0;
  double atol = 0;
};

/// The extents of an array: names of sizes or shapes, or a function of the case's values.
class Extents {
 public:
  Extents() = default;
  Extents(std::initializer_list<const char*> names) : m_names(names.begin(), names.end()) {}
  template <std::invocable<const Sizes&> F>
  Extents(F function) : m_function(std::move(function)) {}

  std::vector<Index> operator()(const Sizes& sizes) const;
  /// Empty for a function.
  const std::vector<std::string>& names() const { return m_names; }
  bool computed() const { return static_cast<bool>(m_function); }

 private:
  std::vector<std::string> m_names;
  std::function<std::vector<Index>(const Sizes&)> m_function;
};

/// How a case differs from its problem's defaults.
struct Twist {
  std::map<std::string, Generator> inputs;
  std::optional<Tolerance> tolerance;
};

/// A case's values, in the order that the sizes, integers, scalars and shapes were declared.
using Values = std::vector<Value>;

namespace detail {

struct Parameter {
  enum class Kind { input, output, size, integer, axis, scalar, shape, rank };

  bool is_array() const { return kind == Kind::input || kind == Kind::output; }
  bool is_read() const { return kind == Kind::input || in_place; }
  bool has_value() const { return !is_array() && kind != Kind::rank; }

  Kind kind;
  std::string name;
  Extents extents;
  Generator generator;
  std::optional<DType> dtype;  ///< Of an array, unless it takes the run's.
  std::string shape;           ///< That an axis or rank belongs to.
  Space space = Space::host;   ///< Of a shape, in a run on the GPU.
  bool wide = true;            ///< An integer, shape or rank is size_t, not int.
  bool in_place = false;       ///< An output that starts as an input.
};

struct Case {
  enum class Kind { timed, edge, strict };

  Kind kind;
  std::string note;
  Sizes sizes;
  Twist twist;
  std::vector<std::string> misaligned;
  bool added = false;  ///< A timed case that the problem's suite does not have.
};

struct ReferenceFunction {
  std::function<void(Reference&)> run;
  bool on_device = false;
};

struct Requirement {
  std::function<bool(const Sizes&)> holds;
  std::string text;
};

struct ProblemData {
  std::string name;
  std::string family;
  std::string description;
  std::vector<Parameter> parameters;
  std::vector<Case> cases;
  std::vector<Requirement> requirements;
  Tolerance tolerance;
  std::function<double(const Sizes&)> atol_limit;
  double rtol_limit = INFINITY;
  bool measures_precision = false;
  std::function<double(const Sizes&)> bytes;
  std::function<double(const Sizes&)> flops;
  std::optional<double> passes;  ///< FP16 products for each of its own, if the dtype does not say.
  ReferenceFunction reference;
};

}  // namespace detail

class Problem {
 public:
  /// Names are lower-case letters, digits and hyphens.
  explicit Problem(std::string name, std::string family = "user");

  Problem& describe(std::string text);

  // The parameters of `solution`, in order. An array without a dtype takes the run's.

  Problem& input(std::string name, Extents extents, Generator generator,
                 std::optional<DType> dtype = {});
  Problem& output(std::string name, Extents extents, std::optional<DType> dtype = {});
  /// An input that the solution overwrites with an output of the same name.
  Problem& in_place(std::string name, Extents extents, Generator generator,
                    std::optional<DType> dtype = {});
  /// A size_t, which TENSOR_SCALE multiplies.
  Problem& size(std::string name);
  /// A number that never scales, such as a stride, window or group: an int, or a size_t if `wide`.
  Problem& integer(std::string name, bool wide = false);
  /// A float.
  Problem& scalar(std::string name);
  /// A pointer to extents: size_t if `wide`, else int.
  Problem& shape(std::string name, Space space, bool wide = true);
  /// The number of extents in `shape`, and of their type.
  Problem& rank(std::string name, std::string shape);
  /// An int that is an axis of `shape`.
  Problem& axis(std::string name, std::string shape);
  /// Refuses sizes for which `holds` is false. `text` says what must hold.
  Problem& require(std::function<bool(const Sizes&)> holds, std::string text);

  // Cases, after the parameters.

  /// Checked and timed.
  Problem& timed(const std::vector<Values>& cases);
  Problem& timed(std::string note, const Values& values, Twist twist);
  /// Checked and timed with -B, but left out by --official.
  Problem& also_timed(std::string note, const Values& values, Twist twist = {});
  /// Only checked.
  Problem& edge(std::string note, const Values& values, Twist twist = {});
  /// Edge cases in which each array, and then all, start one element past an aligned address.
  Problem& misaligned(const Values& values, const Twist& twist = {});
  /// Checked only for the library, or with --strict: empty arrays, NaN and infinity.
  Problem& strict(std::string note, const Values& values, Twist twist = {});

  /// Without one, outputs must be exact.
  Problem& tolerance(double rtol, double atol);
  /// Lowers atol where outputs shrink as sizes grow, so that zeros never pass.
  Problem& atol_at_most(std::function<double(const Sizes&)> limit);
  /// Lowers rtol, for a lone output whose precision cannot be measured. --official ignores both.
  Problem& rtol_at_most(double limit);
  /// Judges by the error that honest arithmetic makes: the tolerance widens where that needs it,
  /// and a result of lower precision is wrong even within it.
  Problem& measure_precision();
  /// The bytes that a solution must move, for an op that need not touch all of its arrays.
  Problem& bytes(std::function<double(const Sizes&)> count);
  /// For work that tensor cores can do. Adds TFLOP/s to the results, and their rate to the floor:
  /// in full for 16-bit dtypes, twice for `narrow` operands of 8 bits, and a third of it for FP32.
  Problem& flops(std::function<double(const Sizes&)> count, bool narrow = false);
  /// The least FP16 products that one of its products takes in FP32, in place of 3. With 0 the
  /// FLOPs stay out of the floor, for an op that a transform does with fewer.
  Problem& passes(double count);

  /// A lambda that takes a Reference&. From a file that nvcc compiles, it runs on the GPU.
  template <class F>
  Problem& reference(F function) {
    static_assert(std::is_class_v<F>, "give the reference as a lambda");
    m_data.reference = {std::move(function), detail::kRunsOnDevice<F>};
    return *this;
  }

  /// A reference that always runs on the host, so that it can be any sequential algorithm.
  Problem& host_reference(std::function<void(Reference&)> function);

  /// For the judge. Not part of the stable interface.
  const detail::ProblemData& data() const { return m_data; }

 private:
  Problem& add(detail::Parameter parameter);
  Problem& add(detail::Case::Kind kind, std::string note, const Values& values, Twist twist);

  detail::ProblemData m_data;
};

}  // namespace warpsmith

/// What a file given to --problem defines.
warpsmith::Problem define_problem();
