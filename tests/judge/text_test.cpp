#include "core/text.hpp"

#include <gtest/gtest.h>

namespace warpsmith::detail {
namespace {

TEST(Text, LeavesOutLongTemplateArguments) {
  const std::string longer = "<Config<128>, " + std::string(100, 'x') + ", Tuple<1, 2>>";
  EXPECT_EQ(without_long_templates("at <unnamed>::f" + longer + "(T<2>)+0x23 in a.cu:7"),
            "at <unnamed>::f<...>(T<2>)+0x23 in a.cu:7");
  EXPECT_EQ(without_long_templates("f" + longer + ", g" + longer), "f<...>, g<...>");
  for (const std::string& unmatched : {"a > b < " + std::string(100, 'x'), std::string(">>")}) {
    EXPECT_EQ(without_long_templates(unmatched), unmatched);
  }
}

}  // namespace
}  // namespace warpsmith::detail
