#include <future>
#include <thread>

#include <oarlock/oarlock.hpp>

#include "support/fails_with.hpp"

namespace oarlock::test {
namespace {

using namespace std::chrono_literals;

/// Holds up the stream's callbacks, from its making until it is opened.
class CallbackGate {
 public:
  explicit CallbackGate(const Stream& stream) {
    stream.record().then([opened = opened_.get_future()](const Error*) { opened.wait(); });
  }
  void open() { opened_.set_value(); }

 private:
  std::promise<void> opened_;
};

TEST(DroppedStream, ItsCallbacksAreStillWaitedForWithItsDevice) {
  const Device device("cpu");
  CallbackGate gate{Stream(device)};
  EXPECT_THAT([&] { device.synchronize(1ms); }, FailsWith(ErrorCode::timeout));
  gate.open();
  device.synchronize();
}

TEST(DroppedStream, ACallbackThatComesAfterItsEndIsWaitedForToo) {
  const Device device("cpu");
  const Event event = Stream(device).record();
  device.synchronize();
  std::promise<void> gate;
  event.then([opened = gate.get_future()](const Error*) { opened.wait(); });
  EXPECT_THAT([&] { device.synchronize(1ms); }, FailsWith(ErrorCode::timeout));
  gate.set_value();
  device.synchronize();
}

TEST(DroppedStream, AFailureThatACallbackIsYetToSeeIsNotLoggedAsUnseen) {
  static std::atomic<int> warnings = 0, seen = 0;
  set_log_handler(LogLevel::warning, [](LogLevel, std::string_view) { ++warnings; });
  std::optional<Stream> stream(Device("cpu"));
  CallbackGate gate(*stream);
  stream->call({}, [] { throw std::runtime_error("boom"); });
  const Event after = stream->record();
  after.then([](const Error* error) { seen += error != nullptr ? 1 : 0; });
  while (!after.done()) std::this_thread::yield();
  stream.reset();
  gate.open();
  shutdown();
  EXPECT_EQ(seen, 1);
  EXPECT_EQ(warnings, 0);
}

}  // namespace
}  // namespace oarlock::test
