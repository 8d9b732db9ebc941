#include "fresh.hpp"

namespace oarlock::test {
namespace {

void throw_from_a_callback() {
  const Stream stream(Device("cpu"));
  stream.record().then([](const Error*) { throw std::runtime_error("100% {broken}"); });
  stream.synchronize();
}

TEST(Log, OrdinaryWorkPrintsNothing) {
  const Ended ended = in_fresh_process({}, [] {
    use(Device("cpu"));
    use(Device("sim"));
    EXPECT_FALSE(backends().empty());
    shutdown();
  });
  EXPECT_EQ(ended.out + ended.err, "");
}

TEST(Log, WhatACallbackThrowsGoesToStandardErrorAsItIs) {
  EXPECT_THAT(in_fresh_process({}, throw_from_a_callback).err, HasSubstr("100% {broken}"));
}

TEST(Log, TheSettingChoosesTheLevel) {
  const auto log_at = [](const std::string& level) {
    return in_fresh_process({"OARLOCK_LOG=" + level, "OARLOCK_PLUGINS=/no/such/plugin.so"},
                            [] { use(Device("cpu")); })
        .err;
  };
  EXPECT_THAT(log_at("Warning"), HasSubstr("/no/such/plugin.so"));
  EXPECT_EQ(log_at("error"), "");
}

TEST(Log, AHandlerReplacesStandardErrorAndMayCallOarlockAndThrow) {
  const Ended ended = in_fresh_process({}, [] {
    const Trail trail;
    set_log_handler(LogLevel::warning, [trail](LogLevel, std::string_view message) {
      use(Device("sim"));
      trail.add(message);
      throw std::runtime_error("from the handler");
    });
    throw_from_a_callback();
    EXPECT_THAT(trail.text(), HasSubstr("100% {broken}"));
  });
  EXPECT_EQ(ended.err, "");
}

TEST(Log, AHandlerMayAskAboutTheDeviceWhoseCleanUpLogged) {
  in_fresh_process({}, [] {
    const Device device = sim::add_device();
    const Stream stream(device);
    const Gate handled;
    set_log_handler(LogLevel::warning, [=](LogLevel, std::string_view message) {
      if (message.find("unmap") == std::string_view::npos) return;
      EXPECT_EQ(device.memory().reserved_bytes, 0);
      handled.open();
      // Next the pool would give back addresses that the failure left mapped, which sim reports.
      (void)Gate().pass(30s);
    });
    {
      const Pool pool(device);
      (void)pool.allocate(stream, kib);
      stream.synchronize();
      sim::inject_fault(device, ErrorCode::vendor);
    }
    EXPECT_TRUE(handled.pass(30s));
  });
}

TEST(Log, TwoThreadsMayOpenTwoDevicesWhileEachHandlerAsksAboutTheOther) {
  in_fresh_process({}, [] {
    const Device devices[] = {sim::add_device(), sim::add_device()};
    const Gate logging[2];
    thread_local int own = 0;
    set_log_handler(LogLevel::info, [=](LogLevel, std::string_view message) {
      if (!message.starts_with("opened")) return;
      logging[own].open();
      EXPECT_TRUE(logging[1 - own].pass(patience));
      EXPECT_GT(devices[1 - own].memory().total_bytes, 0);
    });
    on_threads(2, [&](int index) { static_cast<void>(devices[own = index].memory()); });
  });
}

TEST(Log, AnEmptyHandlerGoesBackToStandardError) {
  const Ended ended = in_fresh_process({}, [] {
    set_log_handler(LogLevel::debug, [](LogLevel, std::string_view) {});
    set_log_handler(LogLevel::warning, {});
    throw_from_a_callback();
  });
  EXPECT_THAT(ended.err, HasSubstr("100% {broken}"));
}

}  // namespace
}  // namespace oarlock::test
