// What the fakes' own tests share.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>

#include <stdexcept>
#include <string>

#include "fakes/control.h"

namespace fakes_test {

inline constexpr void* null = nullptr;

// Arguments must have the exact types of the vendor's parameters.
struct Library {
  explicit Library(const std::string& path)
      : handle(dlopen((OARLOCK_FAKES_DIR "/" + path).c_str(), RTLD_NOW)) {}

  bool has(const char* name) const { return dlsym(handle, name) != nullptr; }

  template <class Result = int, class... Arguments>
  Result call(const char* name, Arguments... arguments) const {
    void* function = handle != nullptr ? dlsym(handle, name) : nullptr;
    if (function == nullptr) throw std::runtime_error(std::string(name) + " is missing");
    return reinterpret_cast<Result (*)(Arguments...)>(function)(arguments...);
  }

  template <class... Arguments>
  void must(const char* name, Arguments... arguments) const {
    EXPECT_EQ(call(name, arguments...), 0) << name;
  }

  // For a call whose first parameter receives what it makes.
  template <class... Arguments>
  void* make(const char* name, Arguments... arguments) const {
    void* made = nullptr;
    must(name, &made, arguments...);
    return made;
  }

  void* handle;
};

class Fake : public testing::Test {
 protected:
  Fake(const char* vendor, const char* path) : vendor(vendor), library(path) {}
  ~Fake() override {
    EXPECT_STREQ(oarlock_fake_violation_text(vendor), "");
    oarlock_fake_reset(vendor);
  }

  std::string take_violations() const {
    std::string text = oarlock_fake_violation_text(vendor);
    oarlock_fake_reset(vendor);
    return text;
  }

  const char* vendor;
  Library library;
};

}  // namespace fakes_test
