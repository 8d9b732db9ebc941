#include <algorithm>
#include <thread>

#include "fresh.hpp"

namespace oarlock::test {
namespace {

struct Possessions {
  explicit Possessions(Device device) : context(device), pool(device) {
    stream.upload(buffer, noise(mib));
    stream.copy(host, buffer);
    event = stream.record({.timing = true});
  }

  Context context;
  Stream stream = context.compute();
  Pool pool;
  Buffer buffer = pool.allocate(stream, mib), host = stream.allocate_host(mib);
  Event event;
};

std::optional<Possessions> made_before_main;  // so it is destroyed after oarlock's exit hook

TEST(Exit, StaticAndThreadLocalObjectsAreSafe) {
  on_each_device([](Device device) {
    made_before_main.emplace(device);
    static const Possessions in_function(device);
    const auto keep_for_this_thread = [&] { thread_local const Possessions own(device); };
    keep_for_this_thread();
    std::thread(keep_for_this_thread).join();
  });
}

void keep_busy(const Stream& stream, View view) {
  stream.zero(view);
  stream.record().then([stream, view](const Error*) { keep_busy(stream, view); });
}

TEST(Exit, WorkThatNeverEndsDoesNotHoldItUp) {
  on_each_device([](Device device) {
    const Stream stream(device);
    static const Buffer buffer = stream.allocate(kib);
    keep_busy(stream, buffer);
    give_a_moment(stream);
  });
}

TEST(Exit, ACallbackThatNeverReturnsDoesNotHoldItUp) {
  in_fresh_process({}, [] {
    const Stream stream(Device("sim"));
    const Gate entered;
    stream.call({}, [entered] {
      entered.open();
      Gate().pass();
    });
    const Buffer buffer = buffer_of(stream, noise(kib));
    entered.pass();
  });
}

TEST(Exit, ATaskMayCallIt) {
  const Ended ended = run_child([] {
    const Stream stream(Device("cpu"));
    stream.submit({}, [](Task&) { std::exit(7); });
    stream.synchronize();
    return 0;
  });
  EXPECT_EQ(ended.status, 7) << ended.err;
}

// Made before main, so it is destroyed after oarlock's exit hook has stopped the workers.
struct LateCode {
  ~LateCode() {
    if (body) body();
  }
  std::function<void()> body;
} after_the_hook;

// Opens the gate as exit begins, so that work behind it is still queued then.
void open_at_exit(const Gate& gate) {
  struct Opener {
    Gate gate;
    ~Opener() { gate.open(); }
  };
  thread_local const Opener opener{gate};
}

void hold_until_exit(const Stream& stream) {
  const Gate exiting;
  open_at_exit(exiting);
  stream.call({}, [exiting] {
    exiting.pass();
    Gate().pass(a_moment);
  });
}

void for_each_setting(const std::function<void(const Environment&, const char*)>& body) {
  body({}, "cpu");
  body({"OARLOCK_SIM=devices=1"}, "sim");
  body({"OARLOCK_SIM=seed=1"}, "sim");
}

TEST(Exit, ItFinishesQueuedWorkBeforeAnyStaticObjectGoes) {
  for_each_setting([](const Environment& settings, const char* id) {
    const Ended ended = in_fresh_process(settings, [id] {
      const Stream first{Device(id)}, second{Device(id)};
      hold_until_exit(first);
      static LateCode made_after_the_hook{[] { std::printf("destroyed"); }};
      const Buffer source = buffer_of(first, {7}), host = second.allocate_host(1);
      second.wait(first);
      second.copy(host, source);
      second.call({reads(host)}, [byte = host.data<char>()] { std::printf("saved %d ", *byte); });
      second.record().then([](const Error*) { std::printf("told "); });
    });
    EXPECT_EQ(ended.out + ended.err, "saved 7 told destroyed");
  });
}

TEST(Exit, ACallbackThatCallsItLetsItsOwnStreamFinish) {
  for_each_setting([](const Environment& settings, const char* id) {
    const Ended ended = in_fresh_process(settings, [id] {
      const Stream stream{Device(id)};
      const Gate enqueued, exiting;
      stream.record().then([=](const Error*) {
        enqueued.pass();
        open_at_exit(exiting);
        std::exit(0);
      });
      stream.call({}, [exiting] {
        exiting.pass();
        Gate().pass(a_moment);
      });
      stream.call({}, [] { std::printf("saved"); });
      enqueued.open();
      stream.synchronize();
    });
    EXPECT_EQ(ended.out + ended.err, "saved");
  });
}

TEST(Exit, ItSaysWhatItDroppedAfterAStallOrAFailure) {
  const auto leave_with = [](int status) {
    return run_child([status] {
      const Stream stream(Device("cpu"), {.name = "saver"}), other(Device("cpu"));
      const Gate entered;
      stream.call({}, [entered] {
        entered.open();
        Gate().pass();
      });
      stream.call(
          {}, [] {}, "checkpoint");
      other.wait(stream);
      entered.pass();
      return status;
    });
  };
  for (const int status : {0, 3}) {
    const Ended ended = leave_with(status);
    EXPECT_EQ(ended.status, status);
    EXPECT_THAT(ended.err,
                testing::ContainsRegex("dropped.*saver.*1 queued operation.*checkpoint"));
    EXPECT_EQ(std::ranges::count(ended.err, '\n'), 1) << ended.err;
  }
}

TEST(Exit, AFailingOneRunsNoQueuedWork) {
  const Ended ended = run_child([] {
    const Stream stream(sim::add_device({.seed = 1}));  // which runs nothing until it is waited for
    stream.call({}, [] { std::printf("ran"); });
    return 1;
  });
  EXPECT_EQ(ended.out, "");
  EXPECT_THAT(ended.err, HasSubstr("exit dropped"));
}

TEST(Exit, ItTellsOfAFailureThatNobodySaw) {
  const Ended ended = in_fresh_process({}, [] {
    const Stream stream(Device("cpu"));
    after_the_hook.body = [stream] {};
    hold_until_exit(stream);
    break_stream(stream);
  });
  EXPECT_THAT(ended.err, HasSubstr("boom"));
}

TEST(Exit, ALateDestructorFindsEarlierWorkDoneOrFailed) {
  for_each_setting([](const Environment& settings, const char* id) {
    const Ended ended = in_fresh_process(settings, [id] {
      static char byte = 0;
      const Stream good{Device(id)}, bad{Device(id)};
      static_cast<void>(good.native());
      hold_until_exit(good);
      bad.wait(good);
      break_stream(bad);
      const Buffer source = buffer_of(good, {7});
      const Buffer target = Buffer::adopt(good, &byte, 1, {.kind = MemoryKind::host});
      good.copy(target, source);
      after_the_hook.body = [good, bad] {
        good.synchronize();
        std::printf("%d %s", byte, error_from(ATTEMPT(bad.synchronize())) ? "threw" : "returned");
      };
    });
    EXPECT_EQ(ended.out, "7 threw");
  });
}

TEST(Exit, WorkOfALateDestructorIsDoneOrItsWaitThrows) {
  using Wait = void (*)(const Stream&);
  for (const Wait wait : {Wait([](const Stream& stream) { stream.synchronize(); }),
                          Wait([](const Stream& stream) { stream.record().synchronize(patience); }),
                          Wait([](const Stream& stream) { stream.device().synchronize(); }),
                          Wait([](const Stream&) { shutdown(); })}) {
    for_each_setting([wait](const Environment& settings, const char* id) {
      const Ended ended = in_fresh_process(settings, [=] {
        const Stream first{Device(id)}, second{Device(id)};
        const auto buffer = std::make_shared<Buffer>(first.allocate(mib));
        use(Device(id));
        after_the_hook.body = [=] {
          bool ran = false;
          first.zero(*buffer);
          second.wait(first);
          second.call({}, [&] { ran = true; });
          std::printf("%s", error_from(ATTEMPT(wait(second))) ? "threw" : ran ? "done" : "lied");
        };
      });
      EXPECT_EQ(ended.out, std::string_view(id) == "cpu" ? "done" : "threw");
    });
  }
}

TEST(Exit, AThreadThatIsStillWaitingDoesNotChangeTheStatus) {
  const Ended ended = run_child([] {
    const Stream stream(Device("sim"));
    const Gate started;
    std::thread([stream, started, buffer = stream.allocate(kib)] {
      for (;; started.open()) {
        stream.zero(buffer);
        stream.synchronize();
      }
    }).detach();
    started.pass();
    after_the_hook.body = [] { Gate().pass(10 * a_moment); };
    return 5;
  });
  EXPECT_EQ(ended.status, 5) << ended.err;
}

TEST(Shutdown, WaitsForWorkGivesMemoryBackAndAllowsAFreshStart) {
  on_each_device([](Device device) {
    const Trail trail;
    {
      const Stream stream = current_context(device).compute();
      const Buffer buffer = buffer_of(stream, noise(mib));
      stream.call({}, [] { Gate().pass(a_moment); });
      stream.call({reads(buffer)}, trail.call("ran"));
    }
    shutdown();
    EXPECT_EQ(trail.text(), "ran");
    shutdown();
    EXPECT_EQ(device.memory().reserved_bytes, 0);
    use(device);
  });
}

TEST(Shutdown, LeavesHeldObjectsWorkingAndGivesBackTheRest) {
  on_each_device([](Device device) {
    const Stream stream(device);
    const Buffer kept = buffer_of(stream, noise(kib));
    static_cast<void>(stream.allocate(128 * mib));
    shutdown();
    EXPECT_LT(device.memory().reserved_bytes, 128 * mib);
    check_holds(stream, kept, noise(kib));
  });
}

TEST(Shutdown, FromACallbackIsADeadlockError) {
  on_each_device([](Device device) {
    const Stream stream(device);
    stream.call({}, [] { shutdown(); });
    EXPECT_THAT(ATTEMPT(stream.synchronize()), FailsWith(ErrorCode::deadlock));
  });
}

}  // namespace
}  // namespace oarlock::test
