#include <thread>

#include "fixture.hpp"

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // which have their own
#define COUNTS_ALLOCATIONS
namespace {
thread_local int heap_allocations = 0;
}
[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++heap_allocations;
  if (void* block = std::malloc(bytes)) return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*bytes*/) noexcept {
  std::free(block);
}
#endif

namespace oarlock::test {
namespace {

class FifoTest : public OneStream {
 protected:
  Fifo::Issuer issuer() {
    const StreamLock lock = stream().monitor.lock();
    return stream().fifo.issuer();
  }
  order::Tick issued() {
    const StreamLock lock = stream().monitor.lock();
    return stream().fifo.issued();
  }
};

TEST_F(FifoTest, TheCallerIssuesWhenItIsEmpty) {
  std::thread::id issued_on;
  const order::Tick tick = enqueue([&](Work& /*work*/) {
    issued_on = std::this_thread::get_id();
    return Step::finished;
  });
  EXPECT_EQ(issued_on, std::this_thread::get_id());
  EXPECT_EQ(issuer(), Fifo::Issuer::none);
  EXPECT_EQ(stream().completed(), tick);
}

TEST_F(FifoTest, NothingOvertakesWorkOnTheHost) {
  const order::Tick held = hold();
  std::vector<order::Tick> order;
  const auto note = [&](Work& work) {
    order.push_back(work.tick);
    return Step::finished;
  };
  enqueue(note);
  const order::Tick last = enqueue(note);
  EXPECT_EQ(issuer(), Fifo::Issuer::running);
  EXPECT_EQ(issued(), held - 1);

  release.open();
  ASSERT_EQ(stream().wait({last}), WaitResult::reached);
  EXPECT_THAT(order, testing::ElementsAre(held + 1, held + 2));
}

TEST_F(FifoTest, WorkOnTheHostStartsOnceTheQueueHasDrained) {
  queue_work();
  std::atomic<bool> ran = false;
  const order::Tick tick = enqueue([](Work& /*work*/) { return Step::needs_host; },
                                   [&](Work& work) { ran = work.queue() == nullptr; });
  vendor.await([](const State& state) { return state.blocked == 1; });
  EXPECT_FALSE(ran);

  vendor.finish_all();
  ASSERT_EQ(stream().wait({tick}), WaitResult::reached);
  EXPECT_TRUE(ran);
}

TEST_F(FifoTest, AParkedHeadIsTriedAgainOnceWoken) {
  const order::Tick tick =
      enqueue([](Work& work) { return work.run.resumed ? Step::finished : Step::parked; });
  EXPECT_EQ(issuer(), Fifo::Issuer::parked);
  EXPECT_EQ(issued(), tick - 1);

  stream().fifo.wake();
  EXPECT_EQ(stream().wait({tick}), WaitResult::reached);
}

TEST_F(FifoTest, AWakeThatComesBeforeTheHeadHasParkedIsNotLost) {
  const order::Tick tick = enqueue([&](Work& work) {
    if (work.run.resumed) return Step::finished;
    stream().fifo.wake();
    return Step::parked;
  });
  EXPECT_EQ(stream().completed(), tick);
  stream().fifo.wake();  // so that the test ends either way
}

TEST_F(FifoTest, AFailureSkipsWorkButNotControlUntilItIsCleared) {
  std::string trail;
  const auto note = [&](char letter) {
    return [&trail, letter](Work& /*work*/) {
      trail += letter;
      return Step::finished;
    };
  };
  const order::Tick failed =
      enqueue([](Work& /*work*/) -> Step { throw Error(ErrorCode::vendor, "boom"); });
  enqueue(note('w'));
  enqueue(note('c'), nullptr, Command::Role::control);
  EXPECT_EQ(stream().failures.at(failed - 1), nullptr);
  EXPECT_NE(stream().failures.at(failed), nullptr);

  stream().clear_error();
  enqueue(note('W'));
  EXPECT_EQ(trail, "cW");
}

TEST_F(FifoTest, EachRunOfOneCommandHasItsOwnState) {
  std::vector<std::int64_t> stages;
  const Scripted command([&](Work& work) {
    stages.push_back(work.run.stage++);
    return Step::finished;
  });
  for (int run = 0; run < 2; ++run) {
    auto entry = std::make_unique<Entry>();
    entry->command = &command;
    stream().enqueue(std::move(entry), nullptr);
  }
  EXPECT_THAT(stages, testing::ElementsAre(0, 0));
}

#ifdef COUNTS_ALLOCATIONS
TEST_F(FifoTest, ASmallFillMakesNoHeapAllocation) {
  const Buffer buffer = handle->allocate_host(256);
  handle->fill(buffer, 0);  // the thread's first entry
  const int before = heap_allocations;
  for (int value = 1; value <= 1000; ++value) handle->fill(buffer, value);
  EXPECT_EQ(heap_allocations, before);
  EXPECT_EQ(*static_cast<const int*>(buffer.data()), 1000);
}
#endif

}  // namespace
}  // namespace oarlock::test
