// How far an output may be off. docs/judging.md has the rule in words.
#pragma once

#include "judge/case_arrays.hpp"
#include "judge/inspect.hpp"

namespace warpsmith::detail {

/// The case's own tolerance or the problem's, adjusted to what `dtype` can hold.
Tolerance tolerance_for(const ProblemData& problem, const Case& test_case, DType dtype);

/// The lowest precision at which a solution may compute `output`.
Precision allowed_precision(const ProblemData& problem, const TrialSettings& settings,
                            DType output);

/// The finest precision that a relative error is as small as, if that is finer than `allowed`.
Precision precision_shown(double error, Precision allowed);

class Bounds {
 public:
  /// As tight as they are before any error of honest arithmetic is known.
  Bounds(const ProblemData& problem, const Case& test_case, const TrialSettings& settings,
         const Array& output);

  const Tolerance& tolerance() const { return m_tolerance; }
  Precision precision() const { return m_precision; }
  /// Whether they follow honest arithmetic, or are fixed.
  bool is_measured() const { return m_measured; }
  double whole() const { return m_whole; }
  /// Where the typical magnitude is `typical`.
  ElementBound each(double typical) const { return {m_tolerance, m_factor, m_worst, typical}; }

  /// The most that `errors` use of any bound. Up to 1 they pass.
  double usage(const Errors& errors) const;
  /// Makes room for the errors that an honest result had.
  void widen(const Errors& honest);

 private:
  Tolerance m_tolerance;
  Precision m_precision;
  bool m_measured;
  double m_factor = 1;  ///< Of the tolerance.
  double m_worst = INFINITY;
  double m_whole = INFINITY;
};

}  // namespace warpsmith::detail
