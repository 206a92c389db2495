// The arithmetic of timing, apart from any device.
#pragma once

#include <vector>

namespace warpsmith::detail {

struct Timing {
  double median_us = 0;
  /// The standard deviation of a run, estimated from the median absolute deviation so that a few
  /// disturbed runs do not count.
  double spread_us = 0;
  int runs = 0;
};

Timing summarize(const std::vector<double>& samples_us);

inline constexpr double kCaseBudgetSeconds = 1;

/// Whether more runs are worth their time, after `spent_s` seconds on this case.
bool needs_more_runs(const Timing& timing, double spent_s);

/// What the hardware gives any kernel. The rates are peaks on a CUDA GPU, and elsewhere measured.
struct Ceilings {
  double empty_us = 0;
  double launch_us = 0;
  double bytes_per_us = 0;  ///< Read plus written.
  double flops_per_us = 0;  ///< Of FP16 on tensor cores; 0 if not known.
  double cache_bytes = 0;   ///< Of the last cache; 0 if not known.
};

/// The least that a case takes.
struct Work {
  double bytes = 0;
  double written = 0;  ///< Of those bytes.
  double flops = 0;    ///< As FP16 ones on tensor cores.
};

/// For a cold run, which may end with as much of its output in the cache as that holds.
double floor_us(const Ceilings& ceilings, const Work& work);
/// For the mean of runs back to back, whose launches overlap and whose inputs may be cached too.
double warm_floor_us(const Ceilings& ceilings, const Work& work);

/// Whether a loop on the same inputs is too fast beside one run on new inputs in a warm cache.
bool skips_repeats(double loop_us, double single_us);

/// By more than 3% + 1 us.
bool is_slower_than_peer(double time_us, double peer_us);

enum class Change { faster, slower, too_close };
Change compare_timings(const Timing& before, const Timing& after);

/// 0 for no values.
double geometric_mean(const std::vector<double>& values);

}  // namespace warpsmith::detail
