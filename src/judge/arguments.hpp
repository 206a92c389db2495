// What a solution is called with. Its arrays are the worker's own: a run's inputs are copied in
// from the checker's memory, and its outputs back.
#pragma once

#include <optional>
#include <vector>

#include "judge/case_arrays.hpp"
#include "judge/device.hpp"

namespace warpsmith::detail {

class Arguments {
 public:
  struct Access {
    void* shared = nullptr;  ///< The checker's memory.
    bool direct = false;     ///< A trusted solution may work right there, which halves the memory.
    bool host_shapes = false;  ///< Whatever the problem says.
  };

  /// `problem` must outlive it.
  Arguments(const ProblemData& problem, Case test_case, const TrialSettings& settings,
            Access access);

  const ProblemData& problem() const { return m_problem; }
  const Sizes& sizes() const { return m_case.sizes; }
  const TrialSettings& settings() const { return m_settings; }
  const CaseArrays& arrays() const { return m_own ? *m_own : m_shared; }
  /// An input, an output or a shape.
  const Array& array(const std::string& name) const;

  /// Every array, with its bands.
  std::vector<Copy> arriving() const;
  /// The outputs, or in their place the arrays that the solution `returned`, in their order.
  std::vector<Copy> results(const std::vector<const void*>& returned) const;
  /// The inputs, for the checker to see whether they changed. Of the `overwritten`, only the bands.
  std::vector<Copy> leftovers(const std::vector<std::string>& overwritten) const;

 private:
  std::vector<Copy> copies_back(Parameter::Kind kind) const;

  const ProblemData& m_problem;
  Case m_case;
  TrialSettings m_settings;
  CaseArrays m_shared;
  std::optional<CaseArrays> m_own;
  std::map<std::string, Buffer> m_shapes;
};

}  // namespace warpsmith::detail
