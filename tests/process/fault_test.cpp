#include <thread>

#include "fresh.hpp"

namespace oarlock::test {
namespace {

/// Reaches most of a driver's entries, and checks its own result.
void workload(Device device) {
  const Stream first(device), second(device);
  const Buffer source = buffer_of(first, noise(kib)), result = second.allocate(3 * mib);
  const Buffer host = second.allocate_host(kib);
  const Event start = first.record({.timing = true});
  first.submit({reads(source)}, [](Task& task) { CHECK(task.handle("sim") != nullptr); });
  second.wait(first);
  second.zero(result);
  second.copy(host, source);
  second.call({reads(host)}, [] {});
  second.copy(result.slice(0, kib), host);
  CHECK(second.record({.timing = true}).since(start) >= 0ns);
  check_holds(second, result.slice(0, kib), noise(kib));
}

/// Fails each driver call of the workload in turn, until the workload ends before the fault.
void sweep(ErrorCode code, const sim::DeviceOptions& options) {
  const Device device = sim::add_device(options);
  int failures = 0;
  for (int after = 0, clean_in_a_row = 0; clean_in_a_row < 10 && after < 300; ++after) {
    SCOPED_TRACE("after " + std::to_string(after) + " calls");
    sim::inject_fault(device, code, after);
    const auto error = error_from(ATTEMPT(workload(device)));
    sim::inject_fault(device, code, UINT64_MAX);
    clean_in_a_row = error ? 0 : clean_in_a_row + 1;
    if (error) {
      ++failures;
      ASSERT_EQ(error->code(), code) << error->what();
      EXPECT_THAT(error->what(), HasSubstr(device.id()));
    }
    if (code != ErrorCode::device_lost) workload(device);
    device.reset();  // refuses if an object has leaked, and the device complains of its own
    ASSERT_EQ(device.memory().driver_free_bytes, options.memory_bytes);
    device.reset();
  }
  EXPECT_GT(failures, 0);
}

void sweep_each_kind_of_device(ErrorCode code) {
  in_fresh_process({}, [&] { sweep(code, {}); });
  in_fresh_process({}, [&] { sweep(code, {.seed = 1}); });
  in_fresh_process({}, [&] {
    sweep(code, {.without = {Feature::streams, Feature::virtual_memory, Feature::pinned_memory}});
  });
}

TEST(Fault, OfAnyOneDriverCallIsReportedLeaksNothingAndLeavesTheDeviceUsable) {
  sweep_each_kind_of_device(ErrorCode::vendor);
}

TEST(Fault, OfMemoryAtAnyDriverCallIsOvercomeOrReported) {
  sweep_each_kind_of_device(ErrorCode::out_of_memory);
}

TEST(Fault, ThatLosesTheDeviceAtAnyDriverCallIsReportedAndAResetRecovers) {
  sweep_each_kind_of_device(ErrorCode::device_lost);
}

TEST(Fault, ALostDeviceReleasesEveryWaiterStaysLostAndSparesOtherDevices) {
  in_fresh_process({}, [] {
    const Device device = sim::add_device();
    const Stream stream(device), waiter(Device("cpu"));
    const Buffer buffer = stream.allocate(kib);
    const Trail trail;
    const Hold hold(stream);
    stream.zero(buffer);
    const Event event = stream.record();
    event.then(trail.outcome());
    waiter.wait(event);
    sim::inject_fault(device, ErrorCode::device_lost);
    const auto lost = FailsWith(ErrorCode::device_lost);
    on_threads(4, [&](int thread) {
      if (thread == 0) hold.release();
      EXPECT_THAT(ATTEMPT(thread % 2 == 0 ? event.synchronize() : waiter.synchronize()), lost);
    });
    while (!event.done()) std::this_thread::yield();  // from then on, synchronize awaits callbacks
    EXPECT_THAT(ATTEMPT(stream.synchronize()), lost);
    EXPECT_EQ(trail.text(), "device_lost");
    static_cast<void>(error_from(ATTEMPT(stream.clear_error())));
    EXPECT_THAT(ATTEMPT(stream.synchronize()), lost);
    EXPECT_THAT(ATTEMPT(use(device)), lost);
    use(Device("cpu"));
    use(sim::add_device());
  });
}

TEST(Fault, OnALostDeviceSynchronizeStillAwaitsTheCallbacksOfWorkThatHasEnded) {
  for (const char* setting : {"OARLOCK_SIM=devices=1", "OARLOCK_SIM=seed=1"}) {
    in_fresh_process({setting}, [] {
      const Device device("sim");
      const Stream stream(device);
      const Event event = stream.record();
      event.synchronize();
      sim::inject_fault(device, ErrorCode::device_lost);
      EXPECT_THAT(ATTEMPT(device.memory()), FailsWith(ErrorCode::device_lost));
      const Gate waiting;
      const Trail trail;
      event.then([=](const Error*) {
        waiting.pass();
        trail.add("called");
      });
      const InterruptGuard while_waiting([&] {
        waiting.open();
        return false;
      });
      EXPECT_THAT(ATTEMPT(stream.synchronize()), FailsWith(ErrorCode::device_lost));
      EXPECT_EQ(trail.text(), "called");
      waiting.open();
    });
  }
}

TEST(Fault, ADownloadThatWasSkippedFailsEvenIfTheErrorIsClearedMeanwhile) {
  in_fresh_process({}, [] {
    // On an adopted stream the download waits as soon as its copy is enqueued.
    const Stream stream = Stream::adopt(sim::add_device(), nullptr);
    const Buffer source = buffer_of(stream, noise(kib));
    const Gate started, cleared;
    const std::jthread failing([&] {
      stream.call({}, [=] {
        started.open();
        cleared.pass();
        throw std::runtime_error("no bytes");
      });
    });
    started.pass();
    const InterruptGuard while_waiting([&] {
      stream.clear_error();
      cleared.open();
      return false;
    });
    EXPECT_THAT([&] { stream.download(Bytes(kib), source); },
                FailsWith(ErrorCode::task_failed, "no bytes"));
  });
}

TEST(Fault, AnInterruptedRecordStreamNeverClaimsThatTheStreamIsOrdered) {
  in_fresh_process({}, [] {
    const Device device = sim::add_device();
    const Stream owner(device), adopted = Stream::adopt(device, nullptr);
    const Pool pool(device);
    const Hold hold(owner);
    pool.free_raw(pool.allocate_raw(owner, kib));
    void* const reused = pool.allocate_raw(owner, kib);
    {
      const InterruptGuard at_once([] { return true; });
      for (int attempt = 0; attempt < 2; ++attempt) {
        EXPECT_THAT([&] { pool.record_stream(reused, adopted); },
                    FailsWith(ErrorCode::interrupted));
      }
    }
    hold.release();
    pool.record_stream(reused, adopted);
    pool.free_raw(reused);
  });
}

TEST(Fault, ATaskThatAsksForWorkspaceDoesNotHoldUpTheDefaultPoolsInitialBytes) {
  in_fresh_process({"OARLOCK_POOL=initial=48MiB"}, [] {
    const Device device = sim::add_device({.memory_bytes = 64 * mib});
    const Stream stream(device);
    const Pool other(device);
    const Gate waiting;
    {
      const Buffer pending = other.allocate(stream, 32 * mib);
      stream.submit({writes(pending)}, [=](Task& task) {
        waiting.pass();
        (void)task.workspace(kib);
      });
    }
    const InterruptGuard while_waiting([&] {
      waiting.open();
      return false;
    });
    EXPECT_EQ(device.pool().stats().reserved_bytes, 48 * mib);
    EXPECT_THAT([&] { stream.synchronize(); }, FailsWith(ErrorCode::out_of_memory, "initial"));
  });
}

}  // namespace
}  // namespace oarlock::test
