#include <algorithm>

#include "support.hpp"

namespace oarlock::test {
namespace {

void load_altered(const char* alteration) {
  ::setenv("ALTERATION", alteration, 1);
  load_plugin(module_path("altered"));
}

BackendStatus status_of(const std::string& name) {
  const std::vector<BackendStatus> all = backends();
  const auto found = std::find_if(all.begin(), all.end(),
                                  [&](const BackendStatus& status) { return status.name == name; });
  return found != all.end() ? *found : BackendStatus{};
}

TEST(Plugin, WithOnlyTheRequiredEntriesIsAWholeDevice) {
  in_fresh_process([] {
    load_plugin(module_path("example"));
    EXPECT_EQ(Device("example:1").supports(Feature::streams), Support::emulated);
    EXPECT_EQ(Device("example:1").supports(Feature::pointers), Support::native);
    EXPECT_TRUE(fills_and_copies(Device("example:1")));
  });
}

TEST(Plugin, WithOnlyASingleGemmGetsBatchesOneByOneAndIsAskedForItsTypes) {
  in_fresh_process([] {
    using enum oarlock::DataType;
    load_altered("single_gemm");
    const Device device("altered:0");
    const Stream stream(device);
    const Buffer input = uploaded(stream, std::vector<float>{2, 3, 4}), c = stream.allocate(12);
    const Matrix three{.data = input, .rows = 1, .columns = 1, .batch = 3};

    gemm(stream, {.data = c, .rows = 1, .columns = 1, .batch = 3}, three, three);

    EXPECT_THAT(downloaded<float>(stream, c), testing::ElementsAre(4, 9, 16));
    EXPECT_EQ(gemm_support(device, f32, f32, f32), Support::native);
    EXPECT_EQ(gemm_provider(device, f32, f32, f32), "altered");
    EXPECT_EQ(gemm_support(device, f16, f16, f16), Support::none);
    EXPECT_EQ(gemm_support(device, f32, f32, bf16), Support::none);
    EXPECT_THAT(
        [&] {
          gemm(stream, {c, 1, 1}, {input, 1, 1}, {input, 1, 1, bf16});
        },
        FailsWith(ErrorCode::unsupported, "f32 and bf16"));
  });
}

TEST(Plugin, MayBeLoadedTwice) {
  in_fresh_process([] {
    load_plugin(module_path("example"));
    load_plugin(module_path("example"));
    EXPECT_EQ(devices("example").size(), 2);
  });
}

TEST(Plugin, InTheSettingLoadsEvenAfterABrokenOne) {
  in_fresh_process([] {
    ::setenv("OARLOCK_PLUGINS", (module_path("absent") + "," + module_path("example")).c_str(), 1);
    EXPECT_EQ(status_of("example").device_count, 2);
    EXPECT_EQ(status_of("example").library, module_path("example"));
    EXPECT_THAT(status_of("absent.so").problem, HasSubstr("OARLOCK_PLUGINS"));
  });
}

TEST(Plugin, ThatIsMissingIsNotFound) {
  EXPECT_THAT([] { load_plugin(module_path("absent")); },
              FailsWith(ErrorCode::not_found, "absent.so"));
}

TEST(Plugin, WithoutTheEntryPointIsRefused) {
  EXPECT_THAT([] { load_plugin(module_path("plain_cblas")); },
              FailsWith(ErrorCode::invalid_argument, "oarlock_backend"));
}

TEST(Plugin, WithABadTableIsRefusedAndLeavesNoTrace) {
  const auto refused = [](const char* alteration, const char* reason) {
    EXPECT_THAT([&] { load_altered(alteration); },
                FailsWith(ErrorCode::invalid_argument, "altered.so", reason));
  };
  refused("no_table", "table");
  refused("no_read", "required entry read");
  refused("too_short", "required entry write");
  refused("bad_name", "My:Device");
  refused("named_cpu", "cpu is taken");

  EXPECT_THAT([] { Device("altered"); }, FailsWith(ErrorCode::not_found));
  EXPECT_TRUE(fills_and_copies(Device("cpu")));
}

TEST(Plugin, BuiltAgainstAnOlderHeaderIsReadOnlyToItsSize) {
  in_fresh_process([] {
    load_altered("older");
    EXPECT_TRUE(fills_and_copies(Device("altered")));
  });
}

TEST(Plugin, BuiltAgainstANewerHeaderWorks) {
  in_fresh_process([] {
    load_altered("newer");
    EXPECT_TRUE(fills_and_copies(Device("altered")));
  });
}

TEST(Plugin, ThatCannotStartSaysWhy) {
  in_fresh_process([] {
    load_altered("no_driver");
    EXPECT_EQ(status_of("altered").library, "libvendor.so.1");
    EXPECT_THAT([] { Device("altered"); },
                FailsWith(ErrorCode::not_found, "install the vendor's driver"));
  });
}

}  // namespace
}  // namespace oarlock::test
