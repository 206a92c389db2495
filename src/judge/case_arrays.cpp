#include "judge/case_arrays.hpp"

#include <algorithm>
#include <numeric>

#include "problems/catalog.hpp"

namespace warpsmith::detail {
namespace {

constexpr std::size_t kBandBytes = 16 << 10;
constexpr std::size_t kAlignment = 256;  // As cudaMalloc's.
/// Differs from an input's band, which an overrunning loop may copy into an output's.
constexpr unsigned char kOutputBand = 0xa5;

/// Calls `place(parameter, dtype, size, layout, offset)` for each array. Returns the bytes of all.
template <class Place>
std::size_t lay_out(const ProblemData& problem, const Case& test_case,
                    const TrialSettings& settings, Place place) {
  std::size_t offset = 0;
  for (const Parameter& parameter : problem.parameters) {
    if (!parameter.is_array()) continue;
    const std::vector<Index> extents = parameter.extents(test_case.sizes);
    const Index size = std::reduce(extents.begin(), extents.end(), Index{1}, std::multiplies());
    const DType dtype = dtype_of(parameter, settings.dtype);
    // Reading past an input spoils the result.
    const GuardedArray::Layout layout{
        .band_bytes = settings.guards ? kBandBytes : 0,
        .misaligned = std::ranges::count(test_case.misaligned, parameter.name) > 0,
        .band_value = parameter.kind == Parameter::Kind::input ? kNanBytes : kOutputBand};
    place(parameter, dtype, size, layout, offset);
    offset += (GuardedArray::bytes_for(dtype, size, layout) / kAlignment + 1) * kAlignment;
  }
  return offset;
}

}  // namespace

CaseArrays::CaseArrays(const ProblemData& problem, const Case& test_case,
                       const TrialSettings& settings, void* memory) {
  lay_out(problem, test_case, settings,
          [&](const Parameter& parameter, DType dtype, Index size, GuardedArray::Layout layout,
              std::size_t offset) {
            const std::string& name = parameter.name;
            if (memory == nullptr) {
              m_arrays.try_emplace(name, dtype, size, settings.space, layout);
            } else {
              m_arrays.try_emplace(name, dtype, size, settings.space, layout,
                                   static_cast<char*>(memory) + offset);
            }
            if (parameter.is_read()) m_inputs[name] = at(name).array();
            if (parameter.kind == Parameter::Kind::output) m_outputs[name] = at(name).array();
          });
}

std::size_t CaseArrays::bytes_for(const ProblemData& problem, const Case& test_case,
                                  const TrialSettings& settings) {
  return lay_out(problem, test_case, settings, [](const auto&...) {});
}

}  // namespace warpsmith::detail
