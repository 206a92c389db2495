#pragma once

#include <cstdint>

#include "warpsmith/deploy/detail/bundle.hpp"

namespace warpsmith::deploy::detail {

/// The argument as the kernel reads it, in the low bytes. Throws if its kind or range is wrong.
std::uint64_t encode(const Formal& formal, const Argument& argument);

/// Which hint or assumption the arguments break, if any. Throws if they do not match the signature.
std::optional<std::string> misfit(const Image& image, std::span<const Argument> arguments);

}  // namespace warpsmith::deploy::detail
