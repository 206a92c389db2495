#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "judge/result.hpp"

namespace warpsmith::detail {

using Json = nlohmann::ordered_json;

/// Bytes that are not UTF-8, as a file name may have, become U+FFFD.
std::string dump(const Json& json, int indent = -1);

void to_json(Json& json, const Outcome& outcome);
void from_json(const Json& json, Outcome& outcome);
void to_json(Json& json, const Accuracy& accuracy);
void from_json(const Json& json, Accuracy& accuracy);
void to_json(Json& json, const KernelUse& kernel);
void from_json(const Json& json, KernelUse& kernel);
void to_json(Json& json, const Ceilings& ceilings);
void from_json(const Json& json, Ceilings& ceilings);

}  // namespace warpsmith::detail
