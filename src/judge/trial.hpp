// One case in the checker: fresh inputs for each run, and the verdict on what a run left.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "core/files.hpp"
#include "judge/bounds.hpp"
#include "judge/expected.hpp"
#include "judge/result.hpp"

namespace warpsmith::detail {

class Trial {
 public:
  /// `problem` must outlive it. The arrays lie in `memory`, or without it in memory of their own.
  Trial(const ProblemData& problem, Case test_case, const TrialSettings& settings,
        void* memory = nullptr);

  const ProblemData& problem() const { return m_problem; }
  const Sizes& sizes() const { return m_case.sizes; }
  const CaseArrays& arrays() const { return m_arrays; }
  const Array& array(const std::string& name) const { return m_arrays.at(name).array(); }

  /// Draws the inputs of a run and poisons the outputs.
  void prepare(std::uint64_t seed, Index run);
  /// Checks the guard bands and the inputs.
  Outcome verify_untouched();
  /// Checks those, and then the outputs. To `explain` wrong outputs takes more runs of the
  /// reference.
  Outcome verify(bool explain = true);
  /// Of the outputs that were last verified.
  const Accuracy& accuracy() const { return m_accuracy; }
  std::uint64_t output_checksum();
  /// Saves the inputs, the outputs and their wanted values as .npy files.
  void dump(const fs::path& folder);

 private:
  using BoundsByOutput = std::map<std::string, Bounds>;
  using ErrorsByOutput = std::map<std::string, Errors>;

  /// The outputs against the bounds of one precision.
  struct Finding {
    BoundsByOutput bounds;
    ErrorsByOutput errors;
    std::optional<std::string> culprit;  ///< The first output that is outside its bounds.
    double usage = 0;                    ///< Its share of them.
  };

  std::uint64_t checksum_of(const std::string& name);
  double typical_of(const Expected::Piece& piece);
  ErrorsByOutput errors_of(const Arrays& outputs, const BoundsByOutput& bounds);
  ErrorsByOutput honest_errors(const TrialSettings& settings, const BoundsByOutput& bounds,
                               int draw);
  Finding judge_outputs(const TrialSettings& settings);
  Outcome describe(const std::string& output, const Finding& finding);
  std::string lower_precision_text();

  const ProblemData& m_problem;
  Case m_case;
  TrialSettings m_settings;
  CaseArrays m_arrays;
  Arrays m_inputs;  ///< As they were before the run.
  std::map<std::string, Buffer> m_overwritten;
  std::map<std::string, std::uint64_t> m_input_checksums;
  std::uint64_t m_disturbing_seed = 0;
  Workspace m_generating;
  Workspace m_inspecting;
  Expected m_expected;
  Accuracy m_accuracy;
};

}  // namespace warpsmith::detail
