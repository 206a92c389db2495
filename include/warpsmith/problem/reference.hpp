// What a problem's reference works with. A reference names its inputs, takes whatever sums it
// needs, and gives each output as a function of the element's index:
//
//   const auto x = ref.input("x");
//   const Index n = ref["n"];
//   const double* sums = ref.sum(ref["rows"], n, [=] WARPSMITH_HD(Index row, Index j) {
//     return x[row * n + j];
//   });
//   ref.expect("y", [=] WARPSMITH_HD(Index i) { return x[i] / sums[i / n]; });
//
// Inputs and sums may be on the GPU, so index them only inside such functions.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <type_traits>

#include "warpsmith/problem/generator.hpp"
#include "warpsmith/problem/loops.hpp"
#include "warpsmith/problem/sizes.hpp"

namespace warpsmith {

/// An array whose elements read as Real. Input<std::uint64_t> reads 64-bit integers exactly.
template <class Real>
struct Input {
  WARPSMITH_HD Real operator[](Index i) const {
    if (std::is_integral_v<Real> && detail::is_long(array.dtype))
      return static_cast<Real>(array.at<std::uint64_t>(i));
    return static_cast<Real>(array.get(i));
  }
  WARPSMITH_HD Index size() const { return array.size; }
  Array array;
};

/// A wanted value that may be missed by `slack` on top of the tolerance, such as a multiple of the
/// sum of magnitudes in a dot product. With infinite slack anything passes.
struct Want {
  double value;
  double slack = 0;
};

namespace detail {

/// Writes what is wanted of outputs `first` to `first + count - 1` to the array given. For an
/// output of 64-bit integers, `value` holds the integer's bits.
using Wanted = std::function<void(Index first, Index count, Want* wants)>;
using Arrays = std::map<std::string, Array, std::less<>>;

/// What the judge gives a reference.
struct Evaluation {
  Arrays inputs;
  Arrays outputs;
  Workspace* workspace;
  std::function<void(const std::string& output, const Wanted& wanted)> sink;
  bool in_fp32 = false;
};

template <class F>
struct Tabulate {
  WARPSMITH_HD void operator()(Index i) const { wants[i] = as_want(f(first + i)); }

  WARPSMITH_HD Want as_want(Want want) const { return want; }
  template <class T>
  WARPSMITH_HD Want as_want(T value) const {
    if (is_long(output.dtype)) return {bits_as<double>(static_cast<std::uint64_t>(value))};
    return {static_cast<double>(value)};
  }

  F f;
  Array output;
  Index first;
  Want* wants;
};

}  // namespace detail

class Reference : public Sizes {
 public:
  Reference(const Sizes& sizes, detail::Evaluation evaluation)
      : Sizes(sizes), m_evaluation(std::move(evaluation)) {}

  template <class Real = double>
  Input<Real> input(std::string_view name) const {
    return {find(m_evaluation.inputs, name, "input")};
  }

  /// What the solution wrote, for a reference that accepts more than one answer.
  template <class Real = double>
  Input<Real> output(std::string_view name) const {
    return {find(m_evaluation.outputs, name, "output")};
  }

  /// True when the judge is measuring the error that honest arithmetic makes. `fold` and `sum` then
  /// go in FP32, one term after another, and a reference's own long sums may do likewise.
  bool in_fp32() const { return m_evaluation.in_fp32; }

  /// For each group, `combine` over `term(group, j)` for j < length, in no particular order.
  template <class T, class Term, class Combine>
  const T* fold(Index groups, Index length, T identity, Term term, Combine combine) {
    return detail::fold(*m_evaluation.workspace, groups, length, identity, term, combine,
                        in_fp32());
  }

  template <class Term, class T = std::invoke_result_t<Term, Index, Index>>
  const T* sum(Index groups, Index length, Term term) {
    return fold(groups, length, T{}, term, detail::Plus{});
  }

  /// Room for `count` values, which start undefined, for `for_each` to fill.
  template <class T>
  T* scratch(Index count) {
    return m_evaluation.workspace->take<T>(count);
  }

  /// Calls `f(i)` for i < count, in parallel. `steps` is about how long each call's loop is.
  template <class F>
  void for_each(Index count, F f, Index steps = 1) {
    detail::for_each(m_evaluation.workspace->space(), count, f, steps);
  }

  /// Element i of `output` must be `want(i)`, a number or a Want. `steps` is about how long each
  /// call's loop is.
  template <class F>
  void expect(const std::string& output, F want, Index steps = 1) {
    const Array array = find(m_evaluation.outputs, output, "output");
    expect_pieces(output, [&](Index first, Index count, Want* wants) {
      for_each(count, detail::Tabulate<F>{want, array, first, wants}, steps);
    });
  }

  /// For elements that share work. `wanted(first, count, wants)` runs on the host, and fills
  /// `wants` by `for_each` with that piece of the output.
  void expect_pieces(const std::string& output, const detail::Wanted& wanted) const {
    find(m_evaluation.outputs, output, "output");
    m_evaluation.sink(output, wanted);
  }

 private:
  static const Array& find(const detail::Arrays& arrays, std::string_view name, const char* kind) {
    const auto found = arrays.find(name);
    if (found == arrays.end()) detail::fail("the reference uses '", name, "', which is no ", kind);
    return found->second;
  }

  detail::Evaluation m_evaluation;
};

}  // namespace warpsmith
