#include "bindings/takeover/imports.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include <dlfcn.h>

#include "refuses.hpp"

namespace warpsmith::detail::takeover {
namespace {

pid_t no_process() { return -7; }

// One copy of importer.cpp binds at its first call, and the other's table is made read-only.
TEST(Import, RedirectsOneLibrarysCallsAndPutsThemBack) {
  for (const char* path : {LAZY_IMPORTER, EAGER_IMPORTER}) {
    SCOPED_TRACE(path);
    EXPECT_THAT([&] { Import(path, "getpid"); }, testing::refuses("is not loaded"));
    auto* const ask = reinterpret_cast<pid_t (*)()>(dlsym(dlopen(path, RTLD_LAZY), "ask"));
    EXPECT_THAT([&] { Import(path, "getppid"); }, testing::refuses("does not import getppid"));

    const Import import(path, "getpid");
    import.redirect(reinterpret_cast<void*>(no_process));
    EXPECT_EQ(reinterpret_cast<pid_t (*)()>(import.original())(), getpid());
    EXPECT_EQ(ask(), -7);
    import.redirect(import.original());
    EXPECT_EQ(ask(), getpid());
  }
}

}  // namespace
}  // namespace warpsmith::detail::takeover
