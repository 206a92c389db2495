#include "backends/metal/user_shader.hpp"

#include <gmock/gmock.h>

#include "judge/mutate.hpp"
#include "judge/solution.hpp"
#include "refuses.hpp"

namespace warpsmith::detail::metal {
namespace {

const ProblemData& example() {
  static const ProblemData data = Problem("example")
                                      .input("x", {"shape"}, uniform(0, 1))
                                      .output("y", {"n"})
                                      .size("n")
                                      .scalar("alpha")
                                      .shape("shape", Space::host)
                                      .rank("ndim", "shape")
                                      .edge("", {10, 0.5, {3, 5, 7}})
                                      .data();
  return data;
}

Index value_of(const std::string& formula) {
  const std::string text = "f(" + formula + ")";
  FormulaReader reader(text, example());
  const Formula read = reader.call("f", 1, 1)[0];
  reader.expect_end();
  return read(example().cases[0].sizes);
}

Plan plan_of(const std::string& text) {
  const TemporaryFolder folder;
  write_file(folder.path() / "mine.metal", text);
  const Arguments given(example(), example().cases[0], {}, {});
  return Recipe(SourceFile(folder.path() / "mine.metal"), example()).plan(given);
}

TEST(MetalFormula, FollowsTheRulesOfC) {
  EXPECT_EQ(value_of("2 + 3 * n - 8 / 3 % 5 - 1"), 29);
  EXPECT_EQ(value_of("(2+3)*n"), 50);
  EXPECT_EQ(value_of("count(x) / shape[ndim - 1]"), 15);
  EXPECT_EQ(value_of("min(ceil_div(n, 3), max(9, 1))"), 4);
}

TEST(MetalFormula, DividesUpForEverySign) {
  for (int a = -9; a <= 9; ++a) {
    for (const int b : {-4, -1, 1, 3}) {
      const auto text = [](int value) { return "20 - " + std::to_string(20 - value); };
      EXPECT_EQ(value_of("ceil_div(" + text(a) + ", " + text(b) + ")"), std::ceil(1.0 * a / b));
    }
  }
}

TEST(MetalFormula, NamesWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {{"m", "no parameter m, only x, y, n"},
                                                       {"x", "count(x)"},
                                                       {"count(n)", "takes an array"},
                                                       {"alpha", "not a whole number"},
                                                       {"shape[3]", "no axis 3"},
                                                       {"n / (n - 10)", "divides by 0"},
                                                       {"4294967296 * 4294967296", "64 bits"},
                                                       {"99999999999999999999", "64 bits"},
                                                       {"sqrt(n)", "no function sqrt"},
                                                       {"min(1)", "takes 2 values"},
                                                       {"1.5", "expected ')' at '.5)'"},
                                                       {std::string(600, '('), "longer than 500"}};
  for (const auto& bad : cases)
    EXPECT_THAT([&] { value_of(bad.first); }, testing::refuses(bad.second)) << bad.first;
}

constexpr const char* kTwoLaunches =
    "// warpsmith: scratch(4 * n)\r\n"
    "  //warpsmith:launch first groups(n, 2) threads(8, 4, 2)  // why\n"
    "// warpsmith: launch second groups(1) threads(32)";

TEST(MetalRecipe, GivesEachLaunchTheParametersAndTheScratch) {
  const Plan plan = plan_of(kTwoLaunches);
  ASSERT_EQ(plan.launches.size(), 2);
  const KernelLaunch& first = plan.launches[0];
  EXPECT_EQ(first.kernel, "first");
  EXPECT_EQ(first.groups, (Extent{10, 2, 1}));
  EXPECT_EQ(first.threads, (Extent{8, 4, 2}));
  EXPECT_EQ(plan.scratch.at(0).array().size, 40);
  EXPECT_THAT(first.arguments,
              ::testing::ElementsAre(::testing::_, ::testing::_, constant(Index{10}),
                                     constant(0.5F), constant(std::array<Index, 3>{3, 5, 7}),
                                     constant(Index{3}), Argument(plan.scratch[0].array().data)));
  EXPECT_EQ(plan.launches[1].arguments, first.arguments);
}

TEST(MetalRecipe, NamesTheLineOfAFault) {
  const std::pair<std::string, std::string> cases[] = {
      {"kernel void solution() {}", "mine.metal: it needs a line"},
      {"\n// warpsmith: lunch a groups(1) threads(1)", "mine.metal:2: expected 'launch'"},
      {"// warpsmith: launch a groups(1)", "mine.metal:1: expected 'threads'"},
      {"// warpsmith: launch a groups(1, 1, 1, 1) threads(1)", "takes 1 to 3 values"},
      {"// warpsmith: launch a groups(1 - n) threads(1)", "mine.metal:1: groups is -9"},
      {"// warpsmith: launch a groups(16777216) threads(256)", "from 0 to 16777215"},
      {kTwoLaunches + std::string("\n// warpsmith: scratch(1)"), "mine.metal:4: there is already"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { plan_of(bad.first); },
                ::testing::ThrowsMessage<Stopped>(::testing::HasSubstr(bad.second)));
  }
}

TEST(MetalRecipe, AnyLineIsPlannedOrABuildError) {
  const std::string line =
      "// warpsmith: launch a groups(ceil_div(count(x), shape[ndim - 1]) * n, 2) threads(n % 7)";
  int planned = 0;
  for (Index seed = 0; seed < 3000; ++seed) {
    Random random(3, seed);
    try {
      planned += std::ssize(plan_of(testing::mutated(line, "()[],+-*/%09n ", random)).launches);
    } catch (const Stopped& stopped) {
      EXPECT_EQ(stopped.verdict, Verdict::build_error);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("zero bytes"));
    }
  }
  EXPECT_GT(planned, 50);
}

}  // namespace
}  // namespace warpsmith::detail::metal
