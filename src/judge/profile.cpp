#include "judge/profile.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <map>
#include <span>

#include "core/text.hpp"
#include "warpsmith/error.hpp"

namespace warpsmith::detail {
namespace {

/// The profiler runs each launch about twenty times.
constexpr std::size_t kMostLaunches = 64;
/// Nsight Compute's own rules take a unit below this share of its peak to be waiting.
constexpr double kBusyPercent = 60;
constexpr double kWorthTelling = 0.1;

constexpr const char* kDuration = "gpu__time_duration.sum";
constexpr const char* kName = "Kernel Name";

/// The cells of a line in which each is quoted.
std::vector<std::string> cells_of(std::string_view line) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (const char c : trimmed(line)) {
    if (c == '"') {
      quoted = !quoted;
    } else if (c == ',' && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += c;
    }
  }
  return cells;
}

struct Launch {
  std::map<std::string, std::string> cells;

  /// 0 for a counter that this GPU lacks.
  double operator[](const std::string& counter) const {
    const auto found = cells.find(counter);
    std::string digits = found == cells.end() ? "" : found->second;
    std::erase(digits, ',');
    const double value = std::strtod(digits.c_str(), nullptr);
    return value > 0 && value < 1e30 ? value : 0;
  }
};

/// Under the header lies a line of units, which has no duration.
std::vector<Launch> launches_in(std::string_view log) {
  std::vector<std::string> header;
  std::vector<Launch> launches;
  for (const std::string_view line : split(log, "\n")) {
    const std::vector<std::string> cells = cells_of(line);
    if (std::ranges::count(cells, kName) > 0) header = cells;
    if (cells.size() != header.size()) continue;
    Launch launch;
    for (std::size_t i = 0; i < cells.size(); ++i) launch.cells[header[i]] = cells[i];
    if (launch[kDuration] > 0) launches.push_back(std::move(launch));
  }
  return launches;
}

std::string why_empty(std::string_view log) {
  if (log.find("ERR_NVGPUCTRPERM") != std::string_view::npos)
    return "this user may not read the GPU's counters; see "
           "https://developer.nvidia.com/ERR_NVGPUCTRPERM";
  constexpr std::string_view kError = "==ERROR== ";
  for (const std::string_view line : split(log, "\n")) {
    if (line.starts_with(kError))
      return fmt::format("Nsight Compute says: {}", trimmed(line.substr(kError.size(), 300)));
  }
  return "Nsight Compute saw no kernel";
}

struct Counter {
  const char* name;
  const char* meaning;
};

constexpr Counter kMemories[] = {
    {"gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed", "DRAM"},
    {"lts__throughput.avg.pct_of_peak_sustained_elapsed", "L2"},
    {"l1tex__throughput.avg.pct_of_peak_sustained_active", "L1 and shared memory"}};

constexpr Counter kPipes[] = {
    {"sm__inst_issued.avg.pct_of_peak_sustained_elapsed", "issuing instructions"},
    {"sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed", "the tensor cores"},
    {"sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed", "FP64 arithmetic"},
    {"sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_elapsed", "FP32 arithmetic"},
    {"sm__pipe_alu_cycles_active.avg.pct_of_peak_sustained_elapsed",
     "integer and logic operations"},
    {"sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_elapsed",
     "special functions and conversions"},
    {"sm__inst_executed_pipe_lsu.avg.pct_of_peak_sustained_elapsed", "issuing loads and stores"}};

constexpr Counter kStalls[] = {
    {"smsp__average_warps_issue_stalled_long_scoreboard_per_issue_active.ratio",
     "loads from global or local memory"},
    {"smsp__average_warps_issue_stalled_short_scoreboard_per_issue_active.ratio",
     "shared memory or special functions"},
    {"smsp__average_warps_issue_stalled_barrier_per_issue_active.ratio", "barriers"},
    {"smsp__average_warps_issue_stalled_membar_per_issue_active.ratio", "memory fences"},
    {"smsp__average_warps_issue_stalled_lg_throttle_per_issue_active.ratio",
     "room in the queue of loads and stores"},
    {"smsp__average_warps_issue_stalled_mio_throttle_per_issue_active.ratio",
     "room in the queue to shared memory"},
    {"smsp__average_warps_issue_stalled_math_pipe_throttle_per_issue_active.ratio",
     "a busy arithmetic pipe"},
    {"smsp__average_warps_issue_stalled_wait_per_issue_active.ratio",
     "the results of their own arithmetic"},
    {"smsp__average_warps_issue_stalled_no_instruction_per_issue_active.ratio",
     "instructions to be fetched"},
    {"smsp__average_warps_issue_stalled_imc_miss_per_issue_active.ratio", "the constant cache"},
    {"smsp__average_warps_issue_stalled_gmma_per_issue_active.ratio", "wgmma"}};

constexpr Counter kBlockLimits[] = {{"launch__occupancy_limit_registers", "registers"},
                                    {"launch__occupancy_limit_shared_mem", "shared memory"},
                                    {"launch__occupancy_limit_blocks", "the small blocks"},
                                    {"launch__occupancy_limit_warps", "the size of a block"}};

const Counter& highest(const Launch& launch, std::span<const Counter> counters) {
  return *std::ranges::max_element(counters, {},
                                   [&](const Counter& counter) { return launch[counter.name]; });
}

std::string occupancy_text(const Launch& launch) {
  std::string text = fmt::format("Occupancy is {:.0f}%",
                                 launch["sm__warps_active.avg.pct_of_peak_sustained_active"]);
  const double waves = launch["launch__waves_per_multiprocessor"];
  const double most = launch["sm__maximum_warps_per_active_cycle_pct"];
  if (waves < 1)
    return text + fmt::format(", and its grid of {:.0f} fills {:.0f}% of the GPU.",
                              launch["launch__grid_size"], 100 * waves);
  if (most > 90) return text + ".";
  const Counter& limit = *std::ranges::min_element(
      kBlockLimits, {}, [&](const Counter& counter) { return launch[counter.name]; });
  return text + fmt::format(", and is held to {:.0f}% by {}.", most, limit.meaning);
}

void add_limit(const Launch& launch, std::vector<std::string>& lines) {
  const double memory = launch["gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"];
  const double compute = launch["sm__throughput.avg.pct_of_peak_sustained_elapsed"];
  const bool waits = std::max(memory, compute) < kBusyPercent;
  const char* limit = waits               ? "latency"
                      : memory >= compute ? highest(launch, kMemories).meaning
                                          : highest(launch, kPipes).meaning;
  lines.push_back(
      fmt::format("It is bound by {}: memory is at {:.0f}% of its peak, and compute at {:.0f}%.",
                  limit, memory, compute));
  if (!waits) return;
  if (const Counter& stall = highest(launch, kStalls); launch[stall.name] > 0)
    lines.push_back(fmt::format("Its warps wait longest for {}.", stall.meaning));
  lines.push_back(occupancy_text(launch));
}

void add_waste(const Launch& launch, std::vector<std::string>& lines) {
  const auto tell = [&](double part, double whole, const char* what) {
    if (whole > 0 && part >= kWorthTelling * whole)
      lines.push_back(fmt::format("{:.0f}% of its {}.", 100 * part / whole, what));
  };
  const double local = launch["memory_l2_theoretical_sectors_local"];
  const double global = launch["memory_l2_theoretical_sectors_global"];
  tell(
      local, local + global,
      "memory traffic is to the stack: spilled registers, or an array that is indexed at run time");
  tell(launch["derived__memory_l2_theoretical_sectors_global_excessive"], global,
       "global memory traffic is wasted, as its accesses are not coalesced");
  tell(launch["derived__memory_l1_wavefronts_shared_excessive"],
       launch["memory_l1_wavefronts_shared"], "shared memory's cycles go to bank conflicts");
}

}  // namespace

Command under_profiler(Command worker, const std::string& profiler, const fs::path& log) {
  std::vector<std::string> words = {profiler,
                                    "--profile-from-start=off",
                                    "--clock-control=none",
                                    fmt::format("--launch-count={}", kMostLaunches),
                                    "--csv",
                                    "--page=raw",
                                    "--print-units=base",
                                    "--log-file=" + log.string()};
  for (const char* section : {"SpeedOfLight", "LaunchStats", "Occupancy", "ComputeWorkloadAnalysis",
                              "WarpStateStats", "SourceCounters"})
    words.push_back(fmt::format("--section={}", section));
  worker.arguments.insert(worker.arguments.begin(), words.begin(), words.end());
  worker.environment["LC_ALL"] = "C.UTF-8";  // It writes numbers as the locale does.
  return worker;
}

std::vector<std::string> diagnosis(std::string_view log) {
  const std::vector<Launch> launches = launches_in(log);
  if (launches.empty()) fail(why_empty(log));
  std::map<std::string, double> kernel_ns;
  double total_ns = 0;
  for (const Launch& launch : launches) {
    kernel_ns[launch.cells.at(kName)] += launch[kDuration];
    total_ns += launch[kDuration];
  }
  // The longest launch of the kernel that takes longest in all.
  const Launch& launch = *std::ranges::max_element(launches, {}, [&](const Launch& other) {
    return std::pair(kernel_ns[other.cells.at(kName)], other[kDuration]);
  });
  const std::string& name = launch.cells.at(kName);
  std::string first = fmt::format(
      "{} takes {:.1f} us", without_long_templates(name.substr(0, 1000)), kernel_ns[name] / 1e3);
  if (launches.size() > 1)
    first += fmt::format(", which is {:.0f}% of the time of {} {} launches",
                         100 * kernel_ns[name] / total_ns,
                         launches.size() < kMostLaunches ? "all" : "the first", launches.size());
  std::vector<std::string> lines = {first + "."};
  add_limit(launch, lines);
  add_waste(launch, lines);
  return lines;
}

}  // namespace warpsmith::detail
