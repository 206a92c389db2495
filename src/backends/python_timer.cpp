// The judge's GPU timer for python/warpsmith/_aot/trials.py. Not part of the stable interface.
#include <cstdio>

#include "judge/device.hpp"

namespace warpsmith::detail {

/// Times `launch` with cold caches, for as many runs as the judge would. Writes the median, or
/// prints an error and returns false.
extern "C" bool warpsmith_time_launch(void (*launch)(), double* median_us) {
  try {
    static const std::unique_ptr<Device> device = make_cuda_device();
    std::vector<double> samples;
    double spent_s = 0;
    do {
      samples.push_back(device->time({launch}).us);
      spent_s += 1e-6 * samples.back();
    } while (needs_more_runs(summarize(samples), spent_s));
    *median_us = summarize(samples).median_us;
    return true;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return false;
  }
}

}  // namespace warpsmith::detail
