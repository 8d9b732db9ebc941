// The library's threads, as the rest of the process sees them.
#include <dlfcn.h>
#include <spawn.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <future>

#include "fresh.hpp"

namespace {

std::atomic<bool> threads_refused{false};
std::atomic<int> mask_changes{0}, mask_changes_off_main{0};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int pthread_create(pthread_t* thread,
                                                             const pthread_attr_t* attributes,
                                                             void* (*body)(void*),
                                                             void* argument) noexcept {
  static const auto real =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  return threads_refused ? EAGAIN : real(thread, attributes, body, argument);
}

extern "C" [[gnu::visibility("default")]] int pthread_sigmask(int how, const sigset_t* wanted,
                                                              sigset_t* before) noexcept {
  static const auto real =
      reinterpret_cast<decltype(&pthread_sigmask)>(dlsym(RTLD_NEXT, "pthread_sigmask"));
  ++mask_changes;
  if (gettid() != getpid()) ++mask_changes_off_main;
  return real(how, wanted, before);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace oarlock::test {
namespace {

TEST(NoThreads, EveryKindOfWaitRunsTheWorkOfOtherStreamsAndTheCallbacks) {
  on_each_device([](Device device) {
    threads_refused = true;
    const Stream first(device), second(device), third(device);
    const auto check = [&](const std::function<void()>& wait) {
      const Trail trail;
      first.call({}, trail.call("first "));
      second.wait(first);
      second.submit({}, trail.task("second"));
      third.wait(second);
      wait();
      EXPECT_EQ(trail.text(), "first second");
    };
    check([&] { third.synchronize(); });
    check([&] { third.record().synchronize(patience); });
    check([&] { poll_until(third, [&] { return third.done(); }); });
    check([&] {
      const InterruptGuard guard([] { return false; });
      device.synchronize();
    });
    const Trail trail;
    first.record().then(trail.outcome());
    first.synchronize();
    EXPECT_EQ(trail.text(), "ok");
    use(device);
  });
}

TEST(NoThreads, APoolsWaitsRunTheWorkThatHoldsItsMemory) {
  on_each_device([](Device device) {
    threads_refused = true;
    constexpr std::size_t mib = 1 << 20;
    const Stream stream(device), reader(device);
    for (const Pool& pool : {Pool(device, {.limit_bytes = 32 * mib}), Pool(device)}) {
      for (int step = 0; step < 40; ++step) {
        const Buffer buffer = pool.allocate(stream, 16 * mib);
        reader.call({reads(buffer)}, [] {});
      }
      EXPECT_LE(pool.stats().peak_reserved_bytes, 320 * mib);
      pool.trim();
      EXPECT_EQ(pool.stats().reserved_bytes, 0U);
    }
  });
}

TEST(NoThreads, RanksMeet) {
  on_each_device([](Device device) {
    threads_refused = true;
    const auto ranks = Communicator::local({device, device}, {patience});
    const Stream streams[] = {Stream(device), Stream(device)};
    const Buffer sums[] = {buffer_of(streams[0], {1, 0, 0, 0}),
                           buffer_of(streams[1], {2, 0, 0, 0})};
    for (const int rank : {0, 1}) {
      ranks[rank].all_reduce(streams[rank], sums[rank], sums[rank], DataType::i32, Reduction::sum);
    }
    for (const int rank : {0, 1}) check_holds(streams[rank], sums[rank], {3, 0, 0, 0});
  });
}

TEST(NoThreads, AWaitTriesTheStartAgain) {
  in_fresh_process({}, [] {
    const Stream blocked(Device("cpu")), opener(Device("cpu"));
    const Gate gate;
    threads_refused = true;
    blocked.call({}, [gate] { gate.pass(); });  // on the waiter, this would never end
    opener.call({}, [gate] { gate.open(); });
    threads_refused = false;
    blocked.synchronize(patience);
  });
}

// How a process that this thread starts ends when it is sent SIGTERM.
bool sigterm_ends_a_child() {
  const char* words[] = {"sleep", "20", nullptr};
  pid_t child = 0;
  posix_spawnp(&child, "sleep", nullptr, nullptr, const_cast<char**>(words), environ);
  int status = 0;
  return child > 0 && kill(child, SIGTERM) == 0 && waitpid(child, &status, 0) == child &&
         WIFSIGNALED(status);
}

template <class Enqueue>
bool on_our_thread(Enqueue enqueue, bool (*question)()) {
  const auto answer = std::make_shared<std::promise<bool>>();
  auto future = answer->get_future();
  enqueue([answer, question] { answer->set_value(question()); });
  return future.get();
}

TEST(Signals, AProcessThatUserCodeStartsCanBeEnded) {
  in_fresh_process({}, [] {
    const Stream stream(Device("cpu"));
    const auto call = [&](auto body) { stream.call({}, body); };
    const auto then = [&](auto body) { stream.record().then([body](const Error*) { body(); }); };
    EXPECT_TRUE(on_our_thread(call, sigterm_ends_a_child));
    EXPECT_TRUE(on_our_thread(then, sigterm_ends_a_child));

    const cpu::ThreadPool threads({.threads = 2});
    if (threads.placement().threads < 2) return;
    const Gate both[2];
    threads.parallel_for(2, [&](std::size_t index, std::size_t /*end*/) {
      both[index].open();
      if (both[1 - index].pass(patience)) {
        EXPECT_TRUE(sigterm_ends_a_child());
      }
    });
  });
}

bool blocks_sigusr1(pid_t thread) {
  std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
  for (std::string word; status >> word && word != "SigBlk:";) {
  }
  std::uint64_t mask = 0;
  status >> std::hex >> mask;
  return (mask >> (SIGUSR1 - 1) & 1) != 0;
}

TEST(Signals, OneThatTheProgramBlocksLaterStillReachesItsSigwait) {
  in_fresh_process({}, [] {
    const Stream stream(Device("cpu"));
    std::promise<pid_t> started;
    stream.call({}, [&] { started.set_value(gettid()); });
    const pid_t worker = started.get_future().get();
    poll_until(stream, [&] { return blocks_sigusr1(worker); });  // once it is idle

    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &awaited, nullptr);
    const Gate entered, leave;
    stream.call({}, [=] {
      entered.open();
      leave.pass();
    });
    entered.pass();
    kill(getpid(), SIGUSR1);  // which would end the process if the worker took it
    int received = 0;
    sigwait(&awaited, &received);
    EXPECT_EQ(received, SIGUSR1);
    leave.open();
  });
}

TEST(Signals, AWorkerThatRunsNoUserCodeUnblocksNone) {
  in_fresh_process({}, [] {
    const Stream stream(Device("cpu"), {.threads = cpu::ThreadPool({.threads = 1})});
    const Buffer buffer = stream.allocate(8 * mib);  // too much to zero on the caller
    stream.zero(buffer);
    poll_until(stream, [&] { return stream.done(); });
    EXPECT_EQ(mask_changes_off_main, 0);
  });
}

TEST(Signals, TasksMakeNoSystemCallForThem) {
  in_fresh_process({}, [] {
    constexpr int tasks = 2000;
    const Stream stream(Device("cpu"));
    const Hold hold(stream);
    for (int task = 0; task < tasks; ++task) stream.call({}, [] {});
    const Gate ended;
    stream.record().then([ended](const Error*) { ended.open(); });
    mask_changes = 0;
    hold.release();
    ended.pass();
    EXPECT_LT(mask_changes, tasks / 10);
  });
}

}  // namespace
}  // namespace oarlock::test
