// One contestant on one case. A run is three steps: the checker draws, the worker runs, and the
// checker judges.
#pragma once

#include <string>
#include <vector>

#include "judge/case_arrays.hpp"
#include "judge/worker_client.hpp"

namespace warpsmith::detail {

/// A solution or a peer, ready to run.
struct Contestant {
  std::string name;
  Space space = Space::host;
  Command worker;
  Json solution;  ///< For the worker's SolutionFactory.
  /// Part of warpsmith or a peer: it shares one process over all ops, may decline a case, and gets
  /// shapes on the host.
  bool trusted = false;
  bool repeatable = false;  ///< Must give the same bits twice.
  std::string device;       ///< Names a GPU that works in the host's memory: "metal".
  /// False where its time would say nothing, as in an interpreter. It is then only checked.
  bool timeable = true;

  bool on_gpu() const { return space == Space::device || !device.empty(); }
};

/// A request to the checker, whose failures are no solution's fault. Throws OutOfMemory or Error.
WorkerClient::Reply ask_checker(WorkerClient& checker, Json request, Space space);

/// A case as the checker holds it.
struct LoadedCase {
  WorkerClient* checker;
  Json request;  ///< What loads it, with the checker's memory once that is known.
  TrialSettings settings;
  bool alternates;
  bool in_place;  ///< A loop then changes its own inputs.
  fs::path dump;
};

inline constexpr int kWarmUps = 3;
inline constexpr int kWarmRuns = 100;

class Runner {
 public:
  /// A `peer` is checked only by `check`, and not while it is timed.
  Runner(const Contestant& contestant, WorkerClient& worker, LoadedCase& loaded, Seconds limit,
         bool peer)
      : m_contestant(&contestant),
        m_worker(&worker),
        m_case(&loaded),
        m_limit(limit),
        m_peer(peer) {}

  const Contestant& contestant() const { return *m_contestant; }
  LoadedCase& loaded() const { return *m_case; }
  /// Whether it works right in the checker's memory.
  static bool is_direct(const Contestant& contestant, const TrialSettings& settings);

  WorkerClient::Reply load(bool timing);
  void unload();
  /// One run on new inputs, and a second on the same if they must give the same bits.
  Outcome check();
  /// Adds `count` cold samples.
  Outcome time_cold(int count);
  /// Adds one sample, the mean of the classic loop.
  Outcome time_warm();
  /// True if that cannot be told.
  bool has_own_kernel();
  /// Those of one more run. Throws if they cannot be listed.
  std::vector<KernelUse> kernels();
  /// One more run, for the profiler that wraps the worker.
  Outcome profile();

  int runs() const { return m_runs; }
  const std::vector<double>& samples() const { return m_samples; }
  Seconds spent() const { return m_spent; }
  /// How many of the samples include waits for the device.
  int waited() const { return m_waited; }
  /// The quickest warm-up, each of which had new inputs.
  double single_us() const { return m_single_us; }
  const Accuracy& accuracy() const { return m_accuracy; }
  const std::string& preview() const { return m_preview; }

 private:
  struct Run {
    Outcome outcome;
    Json figures;  ///< The worker's and the checker's.
  };

  Index next_run();
  /// Without a `timer` it is not timed, and without `checks` not judged.
  Run run(Index number, const Json& timer, const Json& checks);
  /// Has the worker run on public inputs for a tool, and judges nothing.
  WorkerClient::Reply observe(const char* verb);
  WorkerClient::Reply ask_worker(Json request, Seconds limit);

  const Contestant* m_contestant;
  WorkerClient* m_worker;
  LoadedCase* m_case;
  Seconds m_limit;
  bool m_peer;
  int m_runs = 0;
  std::vector<double> m_samples;
  Seconds m_spent{0};
  int m_waited = 0;
  double m_single_us = INFINITY;
  Accuracy m_accuracy;
  std::string m_preview;
};

}  // namespace warpsmith::detail
