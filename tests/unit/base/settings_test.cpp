#include <cstdlib>

#include "base/settings.hpp"
#include "base/sizes.hpp"
#include "support/fails_with.hpp"

namespace oarlock::test {
namespace {

TEST(Sizes, AreExact) {
  EXPECT_EQ(parse_bytes("512"), 512U);
  EXPECT_EQ(parse_bytes("64k"), 65536U);
  EXPECT_EQ(parse_bytes(" '1.5 GiB' "), 1610612736U);
  EXPECT_EQ(parse_bytes("1.5GB"), 1500000000U);
  EXPECT_EQ(parse_bytes("1TiB"), 1099511627776U);
  EXPECT_EQ(parse_bytes("20.4gib"), 21904333209U);
  EXPECT_EQ(parse_bytes("15.999999999999999999999EiB"), UINT64_MAX);
  EXPECT_EQ(parse_bytes("18446744073709551615"), UINT64_MAX);
}

TEST(Sizes, ThatAreMalformedOrTooLargeAreNamed) {
  for (const std::string text : {"16EiB", "-1", "nan", "2GBx", "", ".", "1,5G", "1e9", "1 2"}) {
    EXPECT_THAT([&] { (void)parse_bytes(text); }, FailsWith(ErrorCode::invalid_argument, text));
  }
  EXPECT_THAT([] { (void)parse_bytes(std::string(400, '9')); },
              FailsWith(ErrorCode::invalid_argument, "too large"));
}

TEST(Sizes, AreNeverRoundedAway) {
  for (const std::string text : {"0.5", "1.5", "2.5B", "0.0001k", "4.000"}) {
    EXPECT_THAT([&] { (void)parse_bytes(text); }, FailsWith(ErrorCode::invalid_argument, text));
  }
  EXPECT_EQ(parse_bytes("4096.0"), 4096U);
  EXPECT_EQ(parse_bytes("0.0GiB"), 0U);
}

TEST(Shares, KeepEveryDigit) {
  const auto of_most = [](const char* text) {
    return base::Share::parse(text).value().of(UINT64_MAX);
  };
  for (const char* half : {"0.5", ".50", "5e-1", "50%", "050.0 %"}) {
    EXPECT_EQ(of_most(half), UINT64_MAX / 2) << half;
  }
  EXPECT_EQ(of_most("1.0"), UINT64_MAX);
  EXPECT_EQ(of_most("0.99999999999999999999"), UINT64_MAX - 1);
  EXPECT_EQ(of_most("0.000000000000001%"), 184U);
  for (const char* text :
       {"", ".", "%", "2", "1.01", "100.00001%", "0.5k", "-0.5", "1e-", "1e-999"}) {
    EXPECT_FALSE(base::Share::parse(text)) << text;
  }
}

TEST(Sizes, PrintInBinaryUnits) {
  EXPECT_EQ(format_bytes(0), "0 B");
  EXPECT_EQ(format_bytes(1000), "1000 B");
  EXPECT_EQ(format_bytes(3584 * base::mib), "3.5 GiB");
  EXPECT_EQ(format_bytes(base::gib - 1), "1 GiB");
  EXPECT_EQ(format_bytes(UINT64_MAX), "16 EiB");
}

TEST(Options, ForgiveSpacesCaseQuotesAndEmptyItems) {
  const auto options = base::parse_options("\" Size = '1 G',, seed=7, \"", {"size", "seed"});
  ASSERT_EQ(options.size(), 2U);
  EXPECT_EQ(options[0].key, "size");
  EXPECT_EQ(options[0].value, "1 G");
  EXPECT_EQ(options[1].value, "7");
}

TEST(Options, NameAnUnknownOrRepeatedKey) {
  EXPECT_THAT([] { base::parse_options("sede=7", {"seed"}); },
              FailsWith(ErrorCode::invalid_argument, "sede=7", "seed"));
  EXPECT_THAT([] { base::parse_options("seed=7,seed=8", {"seed"}); },
              FailsWith(ErrorCode::invalid_argument, "twice"));
}

TEST(Settings, NameTheVariableAndTheBadPart) {
  ::setenv("OARLOCK_TEST_SIZE", "lots", 1);
  EXPECT_THAT([] { base::read_setting("OARLOCK_TEST_SIZE", parse_bytes); },
              FailsWith(ErrorCode::invalid_argument, "OARLOCK_TEST_SIZE", "lots"));
}

TEST(Settings, AreRefusedPastTheirLengthLimit) {
  ::setenv("OARLOCK_TEST_LONG", std::string(32768, '0').c_str(), 1);
  EXPECT_EQ(base::read_setting("OARLOCK_TEST_LONG", parse_bytes), 0U);
  ::setenv("OARLOCK_TEST_LONG", std::string(32769, '0').c_str(), 1);
  EXPECT_THAT([] { base::read_setting("OARLOCK_TEST_LONG", parse_bytes); },
              FailsWith(ErrorCode::invalid_argument, "OARLOCK_TEST_LONG", "32768"));
}

}  // namespace
}  // namespace oarlock::test
