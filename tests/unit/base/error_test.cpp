#include <gtest/gtest.h>

#include <oarlock/error.hpp>

namespace oarlock {
namespace {

TEST(Error, ACopyHasTheSameCodesAndATextOfItsOwn) {
  const Error first(ErrorCode::vendor, "it failed", 7);
  const std::vector<Error> copied{first};
  Error assigned(ErrorCode::race, "another");
  assigned = first;
  for (const Error* copy : {&copied[0], static_cast<const Error*>(&assigned)}) {
    EXPECT_EQ(copy->code(), ErrorCode::vendor);
    EXPECT_EQ(copy->vendor_code(), 7);
    EXPECT_STREQ(copy->what(), "it failed");
    EXPECT_NE(copy->what(), first.what());
  }
}

}  // namespace
}  // namespace oarlock
