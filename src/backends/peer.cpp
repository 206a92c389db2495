#include "backends/peer.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "backends/installation.hpp"
#include "backends/native.hpp"
#include "backends/python.hpp"

namespace warpsmith::detail {
namespace {

bool is_pytorch(std::string_view peer) { return peer == "pytorch" || peer == "torch.compile"; }

fs::path peer_library(std::string_view name) {
  return library_path(fmt::format("warpsmith_peer_{}", name));
}

}  // namespace

bool is_peer(std::string_view name) { return std::ranges::count(kPeerNames, name) > 0; }

std::optional<std::string> why_missing(std::string_view peer, Space space) {
  if (is_pytorch(peer)) return why_no_python();
  if (space == Space::host) return "it runs only on the GPU";
  if (!fs::exists(peer_library(peer))) return "the CUDA toolkit did not have it at build time";
  return std::nullopt;
}

Contestant make_peer(std::string_view name, const ProblemData& problem, Space space,
                     const Setup& setup) {
  Contestant peer{.name = std::string(name), .space = space, .trusted = true};
  if (is_pytorch(name)) {
    peer.worker = python_worker();
    peer.solution = {{"runner", name}};
  } else {
    peer.worker = native_worker("cuda");
    peer.worker.environment["WARPSMITH_PEER_PRECISION"] = name_of(setup.precision);
    peer.solution = {{"library", peer_library(name).string()},
                     {"symbol", library_symbol(problem, setup.dtype)}};
  }
  peer.worker = on_chosen_gpu(peer.worker, space, setup);
  return peer;
}

}  // namespace warpsmith::detail
