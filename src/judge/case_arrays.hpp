// The inputs and outputs of one case, laid out alike in the checker and in every worker.
#pragma once

#include <map>
#include <string>

#include "judge/guarded_array.hpp"
#include "judge/precision.hpp"

namespace warpsmith::detail {

struct TrialSettings {
  DType dtype = DType::f32;
  Space space = Space::host;
  bool zero_outputs = false;
  /// Off under compute-sanitizer, which takes a band for part of the array.
  bool guards = true;
  bool official = false;
  Precision precision = Precision::f32;  ///< The lowest allowed, where an array's type is no lower.
};

/// A NaN in every floating type.
inline constexpr unsigned char kNanBytes = 0xff;

class CaseArrays {
 public:
  /// One after another in `memory`, or without it each in memory of its own.
  CaseArrays(const ProblemData& problem, const Case& test_case, const TrialSettings& settings,
             void* memory = nullptr);

  /// What `memory` must hold.
  static std::size_t bytes_for(const ProblemData& problem, const Case& test_case,
                               const TrialSettings& settings);

  const GuardedArray& at(const std::string& name) const { return m_arrays.at(name); }
  /// Those that a solution reads, and those that it writes.
  Arrays inputs() const { return m_inputs; }
  Arrays outputs() const { return m_outputs; }

 private:
  std::map<std::string, GuardedArray> m_arrays;
  Arrays m_inputs;
  Arrays m_outputs;
};

}  // namespace warpsmith::detail
