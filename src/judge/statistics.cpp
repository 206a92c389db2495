#include "judge/statistics.hpp"

#include <algorithm>
#include <cmath>

namespace warpsmith::detail {
namespace {

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

/// Of the median, for normally distributed runs.
double standard_error(const Timing& timing) {
  return 1.2533 * timing.spread_us / std::sqrt(std::max(timing.runs, 1));
}

double busy_us(const Ceilings& ceilings, double bytes, double flops) {
  return std::max(bytes / ceilings.bytes_per_us,
                  ceilings.flops_per_us > 0 ? flops / ceilings.flops_per_us : 0);
}

}  // namespace

Timing summarize(const std::vector<double>& samples_us) {
  if (samples_us.empty()) return {};
  const double middle = median(samples_us);
  std::vector<double> deviations = samples_us;
  for (double& value : deviations) value = std::fabs(value - middle);
  return {middle, 1.4826 * median(deviations), static_cast<int>(samples_us.size())};
}

bool needs_more_runs(const Timing& timing, double spent_s) {
  constexpr int kFewest = 3, kUsual = 9, kMost = 30;
  constexpr double kWantedError = 0.005;
  if (timing.runs < kFewest) return true;
  if (timing.runs >= kMost || spent_s > kCaseBudgetSeconds) return false;
  return timing.runs < kUsual || standard_error(timing) > kWantedError * timing.median_us;
}

double floor_us(const Ceilings& ceilings, const Work& work) {
  const double bytes = work.bytes - std::min(work.written, ceilings.cache_bytes);
  return std::max(ceilings.empty_us, ceilings.launch_us + busy_us(ceilings, bytes, work.flops));
}

double warm_floor_us(const Ceilings& ceilings, const Work& work) {
  constexpr double kCacheSpeedUp = 16;  // More than any GPU's L2 has over its memory.
  const double bytes = std::max(work.bytes - ceilings.cache_bytes, work.bytes / kCacheSpeedUp);
  return std::max(busy_us(ceilings, bytes, work.flops), 1e-3);
}

bool skips_repeats(double loop_us, double single_us) { return single_us > 4 * loop_us + 20; }

bool is_slower_than_peer(double time_us, double peer_us) { return time_us > 1.03 * peer_us + 1; }

Change compare_timings(const Timing& before, const Timing& after) {
  // Separate runs also differ in ways that neither's spread shows, such as where buffers lie.
  const double drift_us = 0.02 * before.median_us + 0.25;
  const double margin_us = 3 * std::hypot(standard_error(before), standard_error(after)) + drift_us;
  const double change_us = after.median_us - before.median_us;
  if (std::fabs(change_us) <= margin_us) return Change::too_close;
  return change_us < 0 ? Change::faster : Change::slower;
}

double geometric_mean(const std::vector<double>& values) {
  double sum = 0;
  for (const double value : values) sum += std::log(value);
  return values.empty() ? 0 : std::exp(sum / static_cast<double>(values.size()));
}

}  // namespace warpsmith::detail
