#pragma once

#include <functional>
#include <string>
#include <vector>

#include "core/memory.hpp"
#include "judge/trial.hpp"

namespace warpsmith::testing {

using Change = std::function<void(const std::string& name, const Array& input)>;

/// Writes the outputs that the reference gives for copies of the inputs, which `change` gets first.
inline void solve(const detail::Trial& trial, const Change& change = {}) {
  std::vector<Buffer> copies;
  detail::Arrays inputs = trial.arrays().inputs();
  const detail::Arrays outputs = trial.arrays().outputs();
  for (auto& [name, input] : inputs) {
    input = copies.emplace_back(detail::copy_to(input.space, input)).array();
    if (change) change(name, input);
  }
  detail::Expected expected(trial.problem(), trial.sizes(), outputs.begin()->second.space);
  expected.reset(inputs, outputs);
  expected.store();
}

}  // namespace warpsmith::testing
