#include <gtest/gtest.h>

#include <cmath>

#include "judge/mutate.hpp"
#include "judge/report.hpp"
#include "judge/result_file.hpp"
#include "judge/result_json.hpp"
#include "judge/shard.hpp"
#include "refuses.hpp"
#include "report/markup.hpp"
#include "report/page.hpp"

namespace warpsmith::detail {
namespace {

using ::testing::HasSubstr;

Row timed_row(const char* label, double time_us, double floor_us, double peer_us) {
  return {.label = label,
          .timing = {time_us, time_us / 100, 9},
          .bytes = 4096,
          .floor_us = floor_us,
          .peers = {{"pytorch", {peer_us, 0.1, 9}}}};
}

RunResult sample_run() {
  RunResult run{.about = {{"gpu", "Test GPU"}},
                .dtype = "f32",
                .timer = "cold",
                .seed = "7",
                .complete = true};
  run.ceilings["gpu"] = {3, 2, 3e6, 7e8};
  run.ops.push_back({.op = "a",
                     .family = "f",
                     .backend = "cuda",
                     .rows = {timed_row("n=1", 10, 10, 20), timed_row("n=2", 40, 10, 20)}});
  run.ops.push_back(
      {.op = "b", .family = "f", .backend = "cuda", .rows = {timed_row("n=1", 80, 10, 320)}});
  run.ops.push_back({.op = "c",
                     .family = "f",
                     .backend = "cuda",
                     .solution = "=cmd|\"x\",y.cu",
                     .outcome = {Verdict::wrong, "line\nbreak \x1b[31m",
                                 Mismatch{"y", 3, NAN, -INFINITY, 2, INFINITY}},
                     .rows = {timed_row("n=1", 1, 10, 20)}});
  return run;
}

/// `whole` dealt out as --shard does.
std::vector<Part> split_up(const RunResult& whole, int count) {
  Shard shard{.count = count, .request = {{"cases", "all"}}};
  for (const OpResult& op : whole.ops) shard.ops.emplace_back(op.op, op.family);
  std::vector<Part> parts;
  for (; shard.index <= count; ++shard.index) {
    Part& part = parts.emplace_back(Part{"part-" + std::to_string(shard.index), whole});
    part.run.shard = shard;
    part.run.ops.clear();
  }
  for (std::size_t i = 0; i < whole.ops.size(); ++i)
    parts[part_of(i, count) - 1].run.ops.push_back(whole.ops[i]);
  return parts;
}

TEST(Statistics, OutliersMoveNeitherMedianNorSpread) {
  const Timing timing = summarize({10, 11, 9, 10, 5000});
  EXPECT_EQ(timing.median_us, 10);
  EXPECT_NEAR(timing.spread_us, 1.4826, 1e-9);
  EXPECT_EQ(summarize({1, 2, 3, 4}).median_us, 2.5);
}

TEST(Statistics, NoisyCasesGetMoreRunsWithinTheBudget) {
  EXPECT_TRUE(needs_more_runs({100, 0, 2}, 99));
  EXPECT_FALSE(needs_more_runs({100, 0.1, 9}, 0));
  EXPECT_TRUE(needs_more_runs({100, 5, 9}, 0));
  EXPECT_FALSE(needs_more_runs({100, 5, 9}, 2));
  EXPECT_FALSE(needs_more_runs({100, 5, 30}, 0));
}

TEST(Statistics, TheFloorIsTheLargestOfThree) {
  const Ceilings ceilings{3, 2, 1000, 50};
  EXPECT_EQ(floor_us(ceilings, {10}), 3);
  EXPECT_EQ(floor_us(ceilings, {8000, 4000, 100}), 10);
  EXPECT_EQ(floor_us(ceilings, {8000, 4000, 1000}), 22);
  const Ceilings cached{3, 2, 1000, 50, 3000};
  EXPECT_EQ(floor_us(cached, {8000, 4000}), 7);
  EXPECT_EQ(floor_us(cached, {8000, 1000}), 9);
  EXPECT_EQ(warm_floor_us(cached, {8000, 1000}), 5);
  EXPECT_TRUE(skips_repeats(31, 2980));
  EXPECT_FALSE(skips_repeats(1, 9));
  EXPECT_TRUE(is_slower_than_peer(104.1, 100));
  EXPECT_FALSE(is_slower_than_peer(103.9, 100));
}

TEST(Results, AFamilyIsTheMeanOfItsPassingOpsMeans) {
  const FamilyFigures figures = family_figures(sample_run()).at(0);
  EXPECT_EQ(figures.ops, 2);
  EXPECT_NEAR(figures.share, 0.25, 1e-12);  // Of 0.5 and 0.125.
  EXPECT_NEAR(figures.ratios.at("pytorch"), 2, 1e-12);
}

TEST(Results, TheTableIsSlowestFirstAndHasNoEscapes) {
  const std::string text = report_text(sample_run(), false);
  EXPECT_LT(text.find("80.00"), text.find("40.00"));
  EXPECT_EQ(text.find('\x1b'), std::string::npos);
  EXPECT_THAT(text, HasSubstr("3 ops: 2 pass, 1 wrong, 0 stub"));
}

TEST(Results, CsvKeepsUsersTextAsText) {
  EXPECT_THAT(csv_text(sample_run()), HasSubstr(R"(,"'=cmd|""x"",y.cu",)"));
}

TEST(Results, JsonReadsBackWhole) {
  const std::string text = json_text(sample_run());
  EXPECT_EQ(json_text(parse_results(text)), text);
  EXPECT_TRUE(std::isnan(parse_results(text).ops[2].outcome.mismatch.value_or(Mismatch{}).got));
}

TEST(Results, OtherFilesAreRefusedByName) {
  EXPECT_THAT([] { parse_results("[1]"); }, testing::refuses("not a result file"));
  EXPECT_THAT([] { parse_results(R"({"format": "warpsmith-results", "format_version": 99})"); },
              testing::refuses("version is 99"));
  EXPECT_THAT([] { parse_results(json_text(sample_run()).substr(0, 500)); },
              testing::refuses("not a whole"));
  EXPECT_THAT([] { parse_results(std::string(100000, '[')); }, testing::refuses("nested"));
}

TEST(Results, AValueOfTheWrongTypeIsNamedByItsKey) {
  Json json = Json::parse(json_text(sample_run()));
  json["ops"][0]["rows"][0]["time_us"] = "fast";
  EXPECT_THAT([&] { parse_results(json.dump()); },
              testing::refuses(R"(ops[0].rows[0].time_us is "fast", but must be a number)"));
  json.erase("timer");
  EXPECT_THAT([&] { parse_results(json.dump()); }, testing::refuses("it lacks timer"));
}

TEST(Results, ThePrecisionAndTheRuleAreKept) {
  RunResult run = sample_run();
  run.rule = "tf32";
  run.ops[0].accuracy = run.ops[0].rows[0].accuracy = {3e-4, "tf32"};
  run.ops[0].flags = {"a flag"};
  EXPECT_EQ(json_text(parse_results(json_text(run))), json_text(run));
  EXPECT_THAT(report_text(run, false), HasSubstr("tf32 3e-04"));
}

TEST(Results, FuzzedFilesAreRefusedOrUsable) {
  const std::string whole = json_text(split_up(sample_run(), 1)[0].run);
  Random random(2, 0);
  int accepted = 0;
  for (int i = 0; i < 4000; ++i) {
    try {
      const RunResult run =
          parse_results(testing::mutated(whole, "0123456789-e.\"{}[],: ", random));
      EXPECT_FALSE(compare_runs(run, run).regressed);
      const std::string page = html_page(merge({{"fuzzed", run}}).run);
      for (const char* broken : {":nan", "nan,", "Mnan", ":-nan", ":inf", "Minf"})
        EXPECT_EQ(page.find(broken), std::string::npos) << broken;
      ++accepted;
    } catch (const Error& error) {
      EXPECT_STRNE(error.what(), "");
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST(Comparison, OnlyAChangeBeyondTheSpreadCounts) {
  const auto after = [](double time_us, double spread_us) {
    RunResult run = sample_run();
    run.ops[1].rows[0].timing = {time_us, spread_us, 9};
    return compare_runs(sample_run(), run);
  };
  EXPECT_TRUE(after(88, 0.5).regressed);
  EXPECT_FALSE(after(88, 10).regressed);
  EXPECT_THAT(after(70, 0.5).text, HasSubstr("1 faster, 0 slower, 2 too close"));
}

TEST(Comparison, AnOpThatStopsPassingIsARegression) {
  RunResult after = sample_run();
  after.ops[0].outcome.verdict = Verdict::stub;
  after.about["gpu"] = "Another";
  const Comparison comparison = compare_runs(sample_run(), after);
  EXPECT_TRUE(comparison.regressed);
  EXPECT_THAT(comparison.text, HasSubstr("the GPUs differ"));
}

TEST(Comparison, RunsWithoutACommonCaseAreRefused) {
  RunResult after = sample_run();
  for (OpResult& op : after.ops) op.rows = {timed_row("n=9", 1e6, 10, 20)};
  EXPECT_THAT([&] { compare_runs(sample_run(), after); }, testing::refuses("no timed case"));
}

TEST(Comparison, AnOpMeetsItsOwnBackEndFirst) {
  RunResult after = sample_run();
  after.ops.insert(after.ops.begin(), after.ops[0]);
  after.ops[0].backend = "triton";
  after.ops[0].rows[0].timing.median_us = 99;
  EXPECT_FALSE(compare_runs(sample_run(), after).regressed);
  after.ops.erase(after.ops.begin() + 1);
  EXPECT_THAT(compare_runs(sample_run(), after).text,
              HasSubstr("back ends differ: cuda and triton"));
}

TEST(Shards, AnyPartsInAnyOrderGiveTheWholeRunOrNameWhatIsMissing) {
  Random random(3, 0);
  for (int trial = 0; trial < 200; ++trial) {
    RunResult whole = sample_run();
    for (Index extra = random.integer(0, 20); extra > 0; --extra)
      whole.ops.push_back({.op = std::to_string(extra), .family = "g"});
    const auto count = static_cast<int>(random.integer(1, 9));
    std::vector<Part> parts = split_up(whole, count);
    for (Part& part : parts) part.run = parse_results(json_text(part.run));
    const Index last = random.integer(0, count - 1);
    std::swap(parts[last], parts.back());
    ASSERT_EQ(json_text(merge(parts).run), json_text(whole));
    if (count == 1) continue;

    parts.pop_back();
    const Merged merged = merge(parts);
    EXPECT_FALSE(merged.run.complete);
    ASSERT_EQ(merged.gaps.size(), 1);
    EXPECT_THAT(merged.gaps[0], HasSubstr("part " + std::to_string(last + 1) + " of"));
    for (Index i = 0; i < std::ssize(whole.ops); ++i)
      EXPECT_EQ(merged.run.ops.at(i).outcome.verdict == Verdict::skipped, i % count == last);
  }
}

TEST(Shards, PartsThatDoNotBelongTogetherAreRefused) {
  const auto refusal = [](const char* cause,
                          const std::function<void(RunResult&, Shard&)>& change) {
    std::vector<Part> parts = split_up(sample_run(), 2);
    RunResult& run = parts[1].run;
    if (run.shard) change(run, *run.shard);
    EXPECT_THAT([&] { merge(parts); }, testing::refuses(cause));
  };
  refusal("their GPUs", [](RunResult& run, Shard&) { run.about["gpu"] = "Another"; });
  refusal("their commits", [](RunResult& run, Shard&) { run.about["commit"] = "abc"; });
  refusal("their dtypes", [](RunResult& run, Shard&) { run.dtype = "f16"; });
  refusal("their timers", [](RunResult& run, Shard&) { run.timer = "warm"; });
  refusal("only one is a part", [](RunResult& run, Shard&) { run.shard.reset(); });
  refusal("does not hold the ops", [](RunResult& run, Shard&) { run.ops.clear(); });
  refusal("parts of 2 and of 3", [](RunResult&, Shard& shard) { shard.count = 3; });
  refusal("both are part 1", [](RunResult&, Shard& shard) { shard.index = 1; });
  refusal("different lists", [](RunResult&, Shard& shard) { shard.ops.pop_back(); });
  refusal("different cases", [](RunResult&, Shard& shard) { shard.request.clear(); });
}

TEST(Shards, WholeRunsMergeUnlessTheyOverlap) {
  RunResult other = sample_run();
  EXPECT_THAT([&] { merge({{"1", sample_run()}, {"2", other}}); },
              testing::refuses("both judge a"));
  for (OpResult& op : other.ops) op.backend = "triton";
  other.seed = "8";
  const RunResult both = merge({{"1", sample_run()}, {"2", other}}).run;
  EXPECT_EQ(family_figures(both).size(), 2);
  EXPECT_EQ(both.seed, "7, 8");
}

TEST(Shards, FuzzedTextIsRefusedOrInRange) {
  EXPECT_THAT([] { parse_shard("0/4", "--shard"); }, testing::refuses("--array=1-4"));
  Random random(4, 0);
  int accepted = 0;
  for (int i = 0; i < 4000; ++i) {
    try {
      const Shard shard = parse_shard(testing::mutated("12/345", "0123456789/-+ .", random), "it");
      EXPECT_TRUE(shard.index >= 1 && shard.index <= shard.count && shard.count <= kMostShards);
      ++accepted;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("it is "));
    }
  }
  EXPECT_GT(accepted, 100);
}

TEST(Page, FiguresKeepThreeDigits) {
  EXPECT_EQ(figure(0.012345), "0.0123");
  EXPECT_EQ(figure(9.996), "10.0");
  EXPECT_EQ(figure(999.6), "1,000");
  EXPECT_EQ(figure(1234567.8), "1,234,568");
}

}  // namespace
}  // namespace warpsmith::detail
