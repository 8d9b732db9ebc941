// The clocks and the checker under a `new` that counts, and that can fail.
#include <malloc.h>

#include <atomic>
#include <future>
#include <numeric>

#include "diagnostics/checking.hpp"

namespace {
std::atomic<std::int64_t> heap_bytes{0};
thread_local int news_until_failure = 0;  // 0 is never
}  // namespace

// liboarlock's own allocations come here too.
[[gnu::visibility("default"), gnu::noinline]] void* operator new(std::size_t bytes) {
  if (news_until_failure != 0 && --news_until_failure == 0) throw std::bad_alloc();
  void* block = std::malloc(bytes);
  if (block == nullptr) throw std::bad_alloc();
  heap_bytes += ::malloc_usable_size(block);
  return block;
}
[[gnu::visibility("default"), gnu::noinline]] void* operator new(
    std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept try {
  return ::operator new(bytes);
} catch (const std::bad_alloc&) {
  return nullptr;
}
[[gnu::visibility("default"), gnu::noinline]] void operator delete(void* block) noexcept {
  heap_bytes -= ::malloc_usable_size(block);
  std::free(block);
}
[[gnu::visibility("default"), gnu::noinline]] void operator delete(void* block,
                                                                   std::size_t /*bytes*/) noexcept {
  ::operator delete(block);
}

namespace oarlock::test {
namespace {

class RaceHeap : public WithRaceChecking {
 protected:
  void hold(const Stream& stream) {
    gate = {};
    stream.call({}, [opened = gate.get_future()] { opened.wait(); });
  }

  /// Whether the action met the failure, which is that of its `number`th `new`.
  template <class Action>
  static bool fail_new(int number, Action action) {
    news_until_failure = number;
    try {
      action();
    } catch (const std::bad_alloc&) {
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::out_of_memory) << error.what();
    }
    return std::exchange(news_until_failure, 0) == 0;
  }

  const Device cpu{"cpu"};
  const Stream first{cpu}, second{cpu};
  std::promise<void> gate;
};

// Flat clocks would take 8 * 3,000 bytes for each stream, and more with the checker's.
TEST_F(RaceHeap, AChainOfStreamsTakesLittleForEachAndItsEndFollowsItsStart) {
  constexpr std::int64_t count = 3000;
  const Buffer data = first.allocate(2 * count);
  hold(first);
  const std::int64_t before = heap_bytes;
  Stream last = first;
  for (std::int64_t index = 0; index < count; ++index) {
    const Stream next(cpu);
    next.wait(last);
    next.zero(data.slice(2 * index, 1));
    last = next;
  }
  EXPECT_LT((heap_bytes - before) / count, 12'000);
  EXPECT_NO_THROW(last.zero(data));
  EXPECT_THAT([&] { second.zero(data); }, FailsWith(ErrorCode::race));
  gate.set_value();
  cpu.synchronize();
  EXPECT_NO_THROW(second.zero(data));
}

TEST_F(RaceHeap, AColumnTakesTheSameWhateverItsRows) {
  constexpr std::size_t rows = 1024, columns = 200;
  const Buffer matrix = first.allocate(rows * columns), column = first.allocate(rows);
  const std::int64_t before = heap_bytes;
  for (std::size_t at = 0; at < columns; ++at) {
    first.copy(matrix.slice(at, matrix.size() - at), column, {rows, 1, columns, 0});
  }
  EXPECT_LT(heap_bytes - before, static_cast<std::int64_t>(1000 * columns));
}

TEST_F(RaceHeap, AnOperationThatRanOutOfMemoryLeavesNoUseAndErasesNone) {
  const std::string label(100, 'x');  // too long to be kept without a `new`
  int number = 1;
  for (bool enqueued = false; !enqueued; ++number) {
    const Buffer one = first.allocate(64), other = first.allocate(64);
    hold(first);
    first.zero(one);
    fail_new(number, [&] {
      first.call(
          {writes(one), writes(other), reads(other)}, [] {}, label);
      enqueued = true;
    });
    if (!enqueued) {
      EXPECT_THAT([&] { second.zero(one); }, FailsWith(ErrorCode::race));
      EXPECT_NO_THROW(second.zero(other));
    }
    gate.set_value();
    cpu.synchronize();
  }
  EXPECT_GT(number, 4);
}

TEST_F(RaceHeap, AdoptedMemoryIsReleasedOnceAfterItsWorkWhicheverNewFails) {
  std::array<char, 64> memory{};
  int number = 1;
  for (bool failed = true; failed; ++number) {
    std::promise<char> released;
    bool adopted = false, filled = false;
    memory[0] = 0;
    hold(second);
    failed = fail_new(number, [&] {
      const Buffer buffer = Buffer::adopt(first, memory.data(), memory.size(),
                                          {.release = [&] { released.set_value(memory[0]); }});
      adopted = true;
      second.fill(buffer, char{1});
      filled = true;
    });
    gate.set_value();
    cpu.synchronize();
    if (adopted) {
      EXPECT_EQ(released.get_future().get(), filled ? 1 : 0);
    }
  }
  EXPECT_GT(number, 4);
}

}  // namespace
}  // namespace oarlock::test
