// A sanitizer's own operator new checks more than this one could.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)

#include <gtest/gtest.h>

#include <cstdlib>

#include <oarlock/oarlock.hpp>

namespace {
thread_local int allocations = 0;
}

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes == 0 ? 1 : bytes)) return memory;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, std::size_t) noexcept { std::free(memory); }

namespace oarlock::test {
namespace {

// The caller or a worker runs the tasks, so they count for the thread that they are on. A worker
// that starts, or keeps the caller's block for a while, allocates now and then: hence the least.
TEST(Graph, AReplayAllocatesNothing) {
  const Stream stream(Device("cpu"));
  std::vector<Buffer> weights;
  while (weights.size() < 400) weights.push_back(stream.allocate(64));
  std::vector<int> counts(weights.size());
  Recording recording(stream.device());
  auto next = counts.begin();
  for (const Buffer& weight : weights) {
    const Buffer temporary = recording.stream().allocate(64);
    recording.stream().submit({reads(weight), writes(temporary)},
                              [view = View(temporary), &count = *next++](Task& task) {
                                *task.data<int>(view) = count = allocations;
                              });
  }
  const Graph graph = recording.finish();
  ASSERT_GT(allocations, 0);
  int least = INT_MAX;
  for (int replay = 0; replay < 200; ++replay) {
    const int before = allocations;
    stream.replay(graph, {reads(weights[0].slice(0, 8))});
    stream.synchronize();
    least = std::min(least, allocations - before);
    EXPECT_EQ(counts.front(), counts.back());
  }
  EXPECT_EQ(least, 0);
}

}  // namespace
}  // namespace oarlock::test

#endif
