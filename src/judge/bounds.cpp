#include "judge/bounds.hpp"

#include <algorithm>

namespace warpsmith::detail {
namespace {

/// With fewer elements, results that happen to cancel hide what magnitude is typical.
constexpr Index kFewestToMeasure = 256;

/// Solutions differ in their order and number of roundings, and a worst element is partly luck.
constexpr double kWorstMargin = 4;

/// TF32's error is mostly the bias of truncation, which varies little, and a third of BF16's.
double whole_margin(Precision precision) { return precision == Precision::tf32 ? 2 : 3; }

/// FP32's leaves room for the fast intrinsics, of which tanh.approx errs by 1e-5, and is a seventh
/// of one rounding to FP16. The others hold about five roundings.
double least_whole(Precision precision) {
  return precision == Precision::f32 ? 0x1p-15 : unit_of(precision);
}

/// Honest arithmetic errs by more only where an op jumps, which must not excuse every error.
double most_whole(Precision precision) { return precision == Precision::bf16 ? 0x1p-3 : 0x1p-5; }
double most_worst(Precision precision) { return precision == Precision::f32 ? 0x1p-4 : 0.5; }

Tolerance stated_tolerance(const ProblemData& problem, const Case& test_case) {
  if (test_case.twist.tolerance) return *test_case.twist.tolerance;
  const double atol = problem.atol_limit ? problem.atol_limit(test_case.sizes) : INFINITY;
  return {std::min(problem.tolerance.rtol, problem.rtol_limit),
          std::min(problem.tolerance.atol, atol)};
}

Tolerance fitted(Tolerance tolerance, DType dtype) {
  // A 16-bit output may be off by one more step.
  if (dtype == DType::f16) return {tolerance.rtol + 0x1p-10, tolerance.atol + 0x1p-24};
  if (dtype == DType::bf16) return {tolerance.rtol + 0x1p-7, tolerance.atol + 0x1p-133};
  if (dtype == DType::f64)
    return {tolerance.rtol * kOracleTightening, tolerance.atol * kOracleTightening};
  return tolerance;
}

}  // namespace

Tolerance tolerance_for(const ProblemData& problem, const Case& test_case, DType dtype) {
  return fitted(stated_tolerance(problem, test_case), dtype);
}

Precision allowed_precision(const ProblemData& problem, const TrialSettings& settings,
                            DType output) {
  // Tensor cores add products of 8-bit operands with fewer bits than FP32 has.
  const bool narrow = problem.passes == 0.5;
  return std::max({settings.precision, precision_of(settings.dtype), precision_of(output),
                   narrow ? Precision::f16 : Precision::f32});
}

Precision precision_shown(double error, Precision allowed) {
  for (const Precision finer : {Precision::f32, Precision::f16}) {
    if (finer < allowed && error <= least_whole(finer) &&
        (finer == Precision::f32 || allowed == Precision::bf16))
      return finer;
  }
  return allowed;
}

Bounds::Bounds(const ProblemData& problem, const Case& test_case, const TrialSettings& settings,
               const Array& output)
    : m_tolerance(settings.official ? problem.tolerance : stated_tolerance(problem, test_case)),
      m_precision(allowed_precision(problem, settings, output.dtype)),
      m_measured(problem.measures_precision && !settings.official && m_tolerance.rtol > 0 &&
                 test_case.kind != Case::Kind::strict && is_floating(output.dtype) &&
                 settings.dtype != DType::f64) {
  if (m_measured) {
    // A tolerance is for FP32. It keeps its shape, and grows to two steps of a lower precision.
    const double growth = std::max(4 * unit_of(m_precision) / m_tolerance.rtol, 1.0);
    m_tolerance = {m_tolerance.rtol * growth, m_tolerance.atol * growth};
    // A case with a tolerance of its own has said what it allows.
    const Tolerance own = test_case.twist.tolerance.value_or(problem.tolerance);
    if (output.size >= kFewestToMeasure && own.rtol == problem.tolerance.rtol &&
        own.atol == problem.tolerance.atol) {
      m_whole = least_whole(m_precision);
      m_worst = kWorstMargin * m_whole;
    }
  }
  m_tolerance = fitted(m_tolerance, output.dtype);
}

double Bounds::usage(const Errors& errors) const {
  if (errors.broken > 0) return INFINITY;
  return std::max(
      {errors.over_tolerance / m_factor, errors.worst / m_worst, errors.whole() / m_whole});
}

void Bounds::widen(const Errors& honest) {
  if (!m_measured) return;
  if (std::isfinite(honest.over_tolerance))
    m_factor = std::max(m_factor, kWorstMargin * honest.over_tolerance);
  m_worst = std::max(m_worst, std::min(kWorstMargin * honest.worst, most_worst(m_precision)));
  m_whole = std::max(m_whole,
                     std::min(whole_margin(m_precision) * honest.whole(), most_whole(m_precision)));
}

}  // namespace warpsmith::detail
