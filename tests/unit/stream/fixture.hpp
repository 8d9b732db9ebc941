#pragma once

#include <functional>
#include <future>

#include <oarlock/oarlock.hpp>

#include "command/work.hpp"
#include "manual_vendor.hpp"
#include "stream/live_stream.hpp"
#include "support/fails_with.hpp"

namespace oarlock::test {

using namespace detail;
using namespace std::chrono_literals;
using State = ManualVendor::State;

class Gate {
 public:
  void open() { opened_.set_value(); }
  void pass() const { passed_.wait(); }

 private:
  std::promise<void> opened_;
  std::shared_future<void> passed_ = opened_.get_future();
};

/// A command that does as a test says. With no `on_issue` it needs the host.
class Scripted : public Command {
 public:
  using Issue = std::function<Step(Work&)>;

  explicit Scripted(Issue on_issue, std::function<void(Work&)> on_run = {}, Role role = Role::work)
      : Command(role), on_issue_(std::move(on_issue)), on_run_(std::move(on_run)) {
    host_only = !on_issue_;
  }

  std::string_view name() const noexcept override { return "scripted"; }
  Step issue(Work& work) const override { return on_issue_(work); }
  void run(Work& work) const override { on_run_(work); }

 private:
  Issue on_issue_;
  std::function<void(Work&)> on_run_;
};

/// One stream of a device that is opened afresh for each test.
class OneStream : public testing::Test {
 protected:
  void TearDown() override {
    vendor.change([](State& state) { state.capturing = false; });
    vendor.finish_all();
    handle.reset();
    device.reset();
    EXPECT_EQ(vendor.now().events_alive, 0);
    vendor.change([](State& state) { state = {}; });
  }

  LiveStream& stream() { return LiveStream::of(*handle); }
  template <class... Args>
  order::Tick enqueue(Args... args) {
    return stream().enqueue(one_shot<Scripted>(std::move(args)...), nullptr);
  }
  /// Work that stays in the vendor's queue until ManualVendor::finish_all.
  order::Tick queue_work() {
    return enqueue([](Work& /*work*/) {
      vendor.change([](State& state) { ++state.queued; });
      return Step::queued;
    });
  }
  /// Work that holds up the FIFO, on a worker, from now until `release` opens.
  order::Tick hold() {
    const order::Tick tick = enqueue(nullptr, [this](Work& /*work*/) {
      holding.open();
      release.pass();
    });
    holding.pass();
    return tick;
  }

  const Device device{"manual"};
  std::optional<Stream> handle{std::in_place, device};
  Gate holding, release;
};

}  // namespace oarlock::test
