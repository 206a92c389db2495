#include "judge/trial.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "core/memory.hpp"
#include "core/npy.hpp"
#include "judge/pattern.hpp"
#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

using Kind = Parameter::Kind;

unsigned char poison_for(DType dtype) { return is_floating(dtype) ? kNanBytes : 0x9b; }

bool is_poison(const Array& array, Index i) {
  const auto* const bytes = static_cast<const unsigned char*>(slice(array, i, 1).data);
  return std::count(bytes, bytes + size_of(array.dtype), poison_for(array.dtype)) ==
         size_of(array.dtype);
}

/// Whether one more honest result might show that an output's errors are honest too. Those of a few
/// elements, or of a running sum, differ widely from draw to draw.
bool is_worth_another_draw(int draws, double usage, const Array& output, const Arrays& inputs) {
  if (std::isinf(usage)) return false;
  if (output.size >= 4096) return draws == 0 || (draws < 6 && usage < 4);
  const bool cheap =
      std::ranges::all_of(inputs, [](const auto& input) { return input.second.size <= 4096; });
  return draws < 2 || (cheap ? draws < 32 && usage < 64 : draws < 6 && usage < 16);
}

}  // namespace

Trial::Trial(const ProblemData& problem, Case test_case, const TrialSettings& settings,
             void* memory)
    : m_problem(problem),
      m_case(std::move(test_case)),
      m_settings(settings),
      m_arrays(problem, m_case, settings, memory),
      m_inputs(m_arrays.inputs()),
      m_generating(settings.space),
      m_inspecting(settings.space),
      m_expected(problem, m_case.sizes, settings.space) {
  for (const Parameter& parameter : problem.parameters) {
    if (!parameter.in_place) continue;
    Array& input = m_inputs.at(parameter.name);
    input = m_overwritten.try_emplace(parameter.name, input.dtype, input.size, input.space)
                .first->second.array();
  }
}

void Trial::prepare(std::uint64_t seed, Index run) {
  Random seeds(mix(seed), run);
  m_disturbing_seed = seeds.bits();
  for (const Parameter& parameter : m_problem.parameters) {
    if (!parameter.is_array()) continue;
    const Array& target = array(parameter.name);
    m_arrays.at(parameter.name).fill();
    if (!parameter.is_read()) {
      set_bytes(target.data, target.space, m_settings.zero_outputs ? 0 : poison_for(target.dtype),
                target.bytes());
      continue;
    }
    const std::vector<Index> extents = parameter.extents(sizes());
    m_generating.rewind();
    generator_of(parameter, m_case)(
        {target, extents.empty() ? 1 : extents.back(), seeds.bits(), run, sizes(), m_generating});
    if (parameter.in_place) {
      copy_array(m_inputs.at(parameter.name), target);
    } else {
      m_input_checksums[parameter.name] = checksum_of(parameter.name);
    }
  }
}

std::uint64_t Trial::checksum_of(const std::string& name) {
  m_inspecting.rewind();
  return checksum(array(name), m_inspecting);
}

std::uint64_t Trial::output_checksum() {
  std::uint64_t total = 0;
  for (const auto& output : m_arrays.outputs()) total = mix(total + checksum_of(output.first));
  return total;
}

Outcome Trial::verify_untouched() {
  for (const Parameter& parameter : m_problem.parameters) {
    if (!parameter.is_array()) continue;
    if (const std::optional<Index> index = m_arrays.at(parameter.name).find_trespass()) {
      return {Verdict::wrong, fmt::format("wrote outside {}, at index {} of {} elements",
                                          parameter.name, *index, array(parameter.name).size)};
    }
  }
  for (const auto& [name, before] : m_input_checksums) {
    if (checksum_of(name) != before)
      return {Verdict::wrong, fmt::format("changed its input {}", name)};
  }
  return {};
}

Outcome Trial::verify(bool explain) {
  m_expected.reset(m_inputs, m_arrays.outputs());
  if (Outcome outcome = verify_untouched(); outcome.verdict != Verdict::pass) return outcome;

  const Finding finding = judge_outputs(m_settings);
  m_accuracy = {};
  for (const auto& [name, errors] : finding.errors) {
    if (errors.whole() > m_accuracy.error)
      m_accuracy = {errors.whole(), std::string(name_of(precision_shown(
                                        errors.whole(), finding.bounds.at(name).precision())))};
  }
  if (!finding.culprit) return {};
  const std::string& output = *finding.culprit;
  if (!explain) return {Verdict::wrong, output + " is outside its bounds", Mismatch{output}};
  Outcome outcome = describe(output, finding);
  const Bounds& bounds = finding.bounds.at(output);
  if (bounds.is_measured() && bounds.precision() < Precision::bf16)
    outcome.detail += lower_precision_text();
  return outcome;
}

double Trial::typical_of(const Expected::Piece& piece) {
  const DType dtype = array(piece.output).dtype;
  m_inspecting.rewind();
  return is_floating(dtype) ? typical_magnitude(piece.wants, piece.count, dtype, m_inspecting) : 0;
}

Trial::ErrorsByOutput Trial::errors_of(const Arrays& outputs, const BoundsByOutput& bounds) {
  ErrorsByOutput errors;
  for (const auto& output : outputs) errors[output.first] = {};
  m_expected.visit([&](const Expected::Piece& piece) {
    const double typical = typical_of(piece);
    errors[piece.output] =
        errors[piece.output] + measure(slice(outputs.at(piece.output), piece.first, piece.count),
                                       piece.wants, bounds.at(piece.output).tolerance(), typical,
                                       m_inspecting);
  });
  return errors;
}

/// Honest arithmetic is the reference on inputs that are off by a rounding, with its sums in FP32
/// one term after another, and its outputs rounded.
Trial::ErrorsByOutput Trial::honest_errors(const TrialSettings& settings,
                                           const BoundsByOutput& bounds, int draw) {
  Random seeds(m_disturbing_seed, draw);
  std::vector<Buffer> buffers;
  const auto copies_of = [&](Arrays arrays) {
    for (auto& [name, array] : arrays)
      array = buffers.emplace_back(copy_to(array.space, array)).array();
    return arrays;
  };
  const Arrays inputs = copies_of(m_inputs), outputs = copies_of(m_arrays.outputs());
  for (const auto& [name, input] : inputs) {
    // A lower precision rounds the inputs by itself, which is enough where there are many.
    const Precision own = precision_of(input.dtype);
    disturb(input, std::max(settings.precision, own), settings.precision <= own || input.size < 256,
            seeds.bits());
  }
  Expected honest(m_problem, sizes(), settings.space);
  honest.reset(inputs, outputs, true);
  honest.store();
  for (const auto& [name, output] : outputs) {
    if (settings.precision != Precision::tf32) disturb(output, settings.precision, false, 0);
  }
  return errors_of(outputs, bounds);
}

Trial::Finding Trial::judge_outputs(const TrialSettings& settings) {
  Finding finding;
  for (const auto& [name, output] : m_arrays.outputs())
    finding.bounds.try_emplace(name, m_problem, m_case, settings, output);
  finding.errors = errors_of(m_arrays.outputs(), finding.bounds);
  // Most results are within the tightest bounds, and the rest need not be measured.
  for (int draws = 0;; ++draws) {
    finding.culprit.reset();
    for (const Parameter& parameter : m_problem.parameters) {
      if (parameter.kind != Kind::output || finding.culprit) continue;
      finding.usage = finding.bounds.at(parameter.name).usage(finding.errors.at(parameter.name));
      if (finding.usage > 1) finding.culprit = parameter.name;
    }
    if (!finding.culprit || !finding.bounds.at(*finding.culprit).is_measured()) return finding;
    const bool may_overflow =
        settings.precision == Precision::f16 && settings.dtype != DType::f16 && draws == 0;
    if (!may_overflow &&
        !is_worth_another_draw(draws, finding.usage, array(*finding.culprit), m_inputs))
      return finding;
    for (const auto& [name, honest] : honest_errors(settings, finding.bounds, draws)) {
      // Values beyond FP16's range, large or small, say nothing of a solution that may use it.
      if (may_overflow && m_case.kind != Case::Kind::timed &&
          (honest.broken > 0 || honest.whole() > 0x1p-6))
        return {finding.bounds};
      finding.bounds.at(name).widen(honest);
    }
  }
}

Outcome Trial::describe(const std::string& output, const Finding& finding) {
  const Array& whole = array(output);
  const Bounds& bounds = finding.bounds.at(output);
  const std::vector<Index> extents =
      std::ranges::find(m_problem.parameters, output, &Parameter::name)->extents(sizes());
  const Buffer marks(DType::u8, whole.size, whole.space);
  Suspects suspects;
  Want want{};
  ElementBound bound = bounds.each(0);
  m_expected.visit([&](const Expected::Piece& piece) {
    if (piece.output != output) return;
    const ElementBound own = bounds.each(typical_of(piece));
    Suspects here = mark_wrong(slice(whole, piece.first, piece.count), piece.wants, own,
                               slice(marks.array(), piece.first, piece.count), m_inspecting);
    here.first += piece.first;
    suspects = suspects + here;
    if (suspects.first != here.first) return;
    want = m_inspecting.read(piece.wants + (here.first - piece.first));
    bound = own;
  });

  const Buffer got = copy_to(Space::host, slice(whole, suspects.first, 1));
  const Mismatch found{
      output,         suspects.first,      got.array().get(0), value_of(want, whole.dtype),
      suspects.count, suspects.worst_error};
  Miss miss = miss_of(got.array(), 0, want, bound.tolerance);
  // A NaN has no bound of its own, so it is shown that of a number in its place.
  if (!std::isfinite(miss.error) && std::isfinite(want.value))
    miss = {0, bound.tolerance.atol + bound.tolerance.rtol * std::fabs(want.value) + want.slack, 0,
            std::fabs(want.value)};
  const double allowed = bound.allowed(miss);
  const bool poisoned = is_poison(got.array(), 0);

  std::string text = fmt::format(
      "{}{}: got {:.9g}{}, wanted {:.9g} {}", output, coordinates_text(found.index, extents),
      found.got, poisoned ? " (not written, or made from unwritten memory)" : "", found.wanted,
      allowed > 0 ? fmt::format("within {:.3g}", allowed) : "exactly");
  if (found.count > 0) {
    const std::string where = found.count > 1 ? pattern_text(marks.array(), extents) : "";
    text += fmt::format("; {} of {} wrong{}{}; worst error {:.3g}", found.count, whole.size,
                        where.empty() ? "" : ", in ", where, found.worst_error);
  }
  if (const double error = finding.errors.at(output).whole(); error > bounds.whole())
    text += fmt::format("; as a whole the relative error is {:.3g}, and {:.3g} is allowed", error,
                        bounds.whole());
  return {Verdict::wrong, text, found};
}

std::string Trial::lower_precision_text() {
  for (const Precision lower : {Precision::tf32, Precision::bf16}) {
    TrialSettings settings = m_settings;
    settings.precision = lower;
    if (lower <= std::max(m_settings.precision, precision_of(m_settings.dtype))) continue;
    if (lower == Precision::tf32 && m_settings.dtype == DType::f16) continue;
    const Finding finding = judge_outputs(settings);
    if (std::isinf(finding.usage)) break;
    if (finding.culprit) continue;
    return lower == Precision::bf16
               ? ". That is the precision of BF16, which --precision bf16 allows"
               : ". That is the precision of TF32 or FP16, not of FP32; --precision tf32 or f16 "
                 "allows it";
  }
  return {};
}

void Trial::dump(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail("cannot make ", folder.string(), ": ", error.message());
  std::map<std::string, Buffer> wanted;
  for (const auto& [name, output] : m_arrays.outputs())
    wanted.try_emplace(name, is_floating(output.dtype) ? DType::f64 : output.dtype, output.size,
                       output.space);
  m_expected.visit([&](const Expected::Piece& piece) {
    store(slice(wanted.at(piece.output).array(), piece.first, piece.count), piece.wants);
  });
  for (const Parameter& parameter : m_problem.parameters) {
    const std::string& name = parameter.name;
    const auto save = [&](const char* ending, const Array& values) {
      write_npy(folder / (name + ending), values, parameter.extents(sizes()));
    };
    if (parameter.is_read()) save(".npy", m_inputs.at(name));
    if (parameter.kind != Kind::output) continue;
    save(".got.npy", array(name));
    save(".expected.npy", wanted.at(name).array());
  }
}

}  // namespace warpsmith::detail
