#include "judge/profile.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

#include "judge/mutate.hpp"
#include "warpsmith/error.hpp"

namespace warpsmith::detail {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Counters = std::map<std::string, std::string>;

const std::string kMemory = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
const std::string kCompute = "sm__throughput.avg.pct_of_peak_sustained_elapsed";

/// As Nsight Compute writes it, for launches that differ only in their names and times.
std::string log_of(const Counters& counters,
                   const std::vector<std::string>& launches = {R"("k","2,500")"}) {
  std::string header = R"("Kernel Name","gpu__time_duration.sum")", units = R"("","ns")", values;
  for (const auto& [name, value] : counters) {
    header += ",\"" + name + '"';
    units += ",\"%\"";
    values += ",\"" + value + '"';
  }
  std::string log = "==PROF== Connected to process 7\n" + header + "\r\n" + units + "\n";
  for (const std::string& launch : launches) log += launch + values + "\n";
  return log;
}

Counters waiting() {
  return {{kMemory, "31.5"},
          {kCompute, "n/a"},
          {"smsp__average_warps_issue_stalled_barrier_per_issue_active.ratio", "9"},
          {"smsp__average_warps_issue_stalled_wait_per_issue_active.ratio", "2"},
          {"sm__warps_active.avg.pct_of_peak_sustained_active", "22"},
          {"sm__maximum_warps_per_active_cycle_pct", "25"},
          {"launch__waves_per_multiprocessor", "8"},
          {"launch__grid_size", "33"},
          {"launch__occupancy_limit_registers", "4"},
          {"launch__occupancy_limit_shared_mem", "2"},
          {"launch__occupancy_limit_blocks", "32"},
          {"launch__occupancy_limit_warps", "8"}};
}

TEST(Profile, NamesTheBusiestUnitAndWhatIsWasted) {
  const Counters counters = {{kMemory, "88"},
                             {kCompute, "12"},
                             {"gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed", "40"},
                             {"lts__throughput.avg.pct_of_peak_sustained_elapsed", "88"},
                             {"memory_l2_theoretical_sectors_local", "3,000"},
                             {"memory_l2_theoretical_sectors_global", "1,000"},
                             {"derived__memory_l2_theoretical_sectors_global_excessive", "500"},
                             {"derived__memory_l1_wavefronts_shared_excessive", "1"},
                             {"memory_l1_wavefronts_shared", "100"}};
  EXPECT_THAT(diagnosis(log_of(counters)),
              ElementsAre("k takes 2.5 us.", HasSubstr("bound by L2: memory is at 88%"),
                          HasSubstr("75% of its memory traffic is to the stack"),
                          HasSubstr("50% of its global memory traffic is wasted")));
  const char* fp64 = "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_elapsed";
  EXPECT_THAT(diagnosis(log_of({{kMemory, "61"}, {kCompute, "85"}, {fp64, "85"}})).back(),
              HasSubstr("bound by FP64 arithmetic"));
}

TEST(Profile, SaysWhyAKernelWaits) {
  Counters counters = waiting();
  EXPECT_THAT(diagnosis(log_of(counters)),
              ElementsAre("k takes 2.5 us.", HasSubstr("bound by latency"),
                          "Its warps wait longest for barriers.",
                          "Occupancy is 22%, and is held to 25% by shared memory."));
  counters["launch__waves_per_multiprocessor"] = "0.12";
  EXPECT_THAT(diagnosis(log_of(counters)).back(), HasSubstr("grid of 33 fills 12% of the GPU"));
}

TEST(Profile, TakesTheKernelWithTheMostTimeInAll) {
  const std::string twice = R"x("f(int, int)","3000")x";
  EXPECT_EQ(diagnosis(log_of({}, {twice, R"("g","4000")", twice}))[0],
            "f(int, int) takes 6.0 us, which is 60% of the time of all 3 launches.");
}

TEST(Profile, SaysWhyThereIsNone) {
  for (const auto& [log, words] : Counters{{"", "saw no kernel"},
                                           {"==ERROR== ERR_NVGPUCTRPERM - ...", "may not read"},
                                           {"==PROF== a\n==ERROR== No driver\n", "No driver"}}) {
    EXPECT_THAT([text = log] { diagnosis(text); }, ThrowsMessage<Error>(HasSubstr(words)));
  }
}

TEST(Profile, AFuzzedLogIsReadOrRefused) {
  Random random(1, 0);
  const std::string log = log_of(waiting());
  int read = 0;
  for (int turn = 0; turn < 2000; ++turn) {
    try {
      EXPECT_THAT(diagnosis(testing::mutated(log, "\",\n-.e09", random)).at(1),
                  HasSubstr("It is bound by"));
      ++read;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("saw no kernel"));
    }
  }
  EXPECT_GT(read, 200);
  EXPECT_LT(read, 2000);
}

}  // namespace
}  // namespace warpsmith::detail
