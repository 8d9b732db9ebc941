#include <random>
#include <thread>

#include <oarlock/oarlock.hpp>

#include "support.hpp"

namespace oarlock::test {
namespace {

constexpr std::size_t page = 2 * mib;

View pages(const Buffer& buffer, std::size_t first, std::size_t count = 1) {
  return buffer.slice(first * page, count * page);
}

std::uint8_t first_byte(const Stream& stream, View view) {
  std::uint8_t byte[1];
  stream.download(byte, view.slice(0, 1));
  return byte[0];
}

class Reservation : public testing::Test {
 protected:
  void TearDown() override { set_race_checking(false); }

  Device device = sim::add_device({.memory_bytes = 256 * mib});
  Stream stream{device}, other{device};
  Pool pool{device};
};

TEST_F(Reservation, GrowsToWithin8MiBOfTheDevicesLimit) {
  device.set_memory_limit(200 * mib);
  (void)stream.allocate(90 * mib);
  const Buffer cache = pool.reserve(stream, 64 * gib), small = stream.allocate(kib);
  std::size_t size = 0;
  while (stream.try_commit(cache.slice(size, 3 * mib))) {
    stream.fill(cache.slice(size, 1), static_cast<std::uint8_t>(size / mib));
    size += 3 * mib;
  }
  EXPECT_GE(size, 192 * mib);
  EXPECT_LE(device.memory().reserved_bytes, 200 * mib);
  EXPECT_EQ(first_byte(stream, cache.slice(99 * mib, 1)), 99);
}

TEST_F(Reservation, GivesItsPagesToAnyPoolOnceTheirWorkHasEnded) {
  Buffer cache = pool.reserve(stream, gib);
  for (const bool drop : {false, true}) {
    stream.commit(cache.slice(0, 200 * mib));
    const Hold hold(other);
    other.zero(cache.slice(0, 8));
    drop ? void(cache = {}) : stream.decommit(cache);
    EXPECT_FALSE(device.pool().try_allocate(stream, 200 * mib, {.wait = false}));
    hold.open();
    EXPECT_EQ(stream.allocate(200 * mib).size(), 200 * mib);
  }
}

TEST_F(Reservation, GivesBackALastPageThatReachesPastItsEnd) {
  const Buffer model = pool.reserve(stream, 9 * mib, {.label = "model", .page_bytes = 4 * mib});
  stream.commit(model);
  EXPECT_EQ(model.committed_bytes(), 9 * mib);
  EXPECT_EQ(pool.usage().at(0).bytes, 12 * mib);
  EXPECT_EQ(pool.stats().driver_pieces, 3U);
  stream.decommit(model);
  stream.synchronize();
  EXPECT_EQ(device.memory().driver_free_bytes, 256 * mib);
}

TEST_F(Reservation, RefusesBadSizesAndStaleViews) {
  EXPECT_THAT([&] { (void)pool.reserve(stream, gib, {.page_bytes = 3 * mib}); },
              FailsWith(ErrorCode::invalid_argument, "3145728", "multiple"));
  for (const std::size_t bytes : {std::size_t{1} << 60, SIZE_MAX}) {
    EXPECT_THAT([&] { (void)pool.reserve(stream, bytes); },
                FailsWith(ErrorCode::out_of_memory, "addresses"));
  }
  EXPECT_THAT([&] { (void)pool.reserve(Stream(Device("cpu")), gib); },
              FailsWith(ErrorCode::invalid_argument, "own device"));
  EXPECT_EQ(pool.reserve(stream, 0).committed_bytes(), 0U);
  Buffer cache = pool.reserve(stream, gib);
  const View stale = cache;
  stream.commit(cache.slice(5, 0));
  EXPECT_THAT([&] { stream.commit(cache); }, FailsWith(ErrorCode::out_of_memory, "commit 1 GiB"));
  EXPECT_EQ(pool.stats().peak_reserved_bytes, 0U);
  cache = {};
  EXPECT_THAT([&] { stream.commit(stale); }, FailsWith(ErrorCode::invalid_argument, "stale"));
  EXPECT_THAT([&] { stream.decommit(stale); }, FailsWith(ErrorCode::invalid_argument, "stale"));
}

TEST_F(Reservation, UndoesACommitThatTheDriverFailsPartWayThrough) {
  const Buffer cache = pool.reserve(stream, gib);
  stream.commit(pages(cache, 1));
  sim::inject_fault(device, ErrorCode::vendor, 1);
  EXPECT_THAT([&] { stream.commit(pages(cache, 0, 3)); }, FailsWith(ErrorCode::vendor, "injected"));
  EXPECT_EQ(cache.committed_bytes(), page);
  EXPECT_EQ(device.memory().driver_free_bytes, 256 * mib - page);
  stream.commit(pages(cache, 0, 3));
}

TEST_F(Reservation, DecommitClearsTheHistoryOfItsPagesAlone) {
  set_race_checking(true);
  const Buffer cache = pool.reserve(stream, gib);
  stream.commit(pages(cache, 0, 2));
  stream.submit({writes(pages(cache, 0, 2))}, [](Task&) {});
  other.decommit(pages(cache, 0));
  other.commit(pages(cache, 0));
  other.zero(cache.slice(0, 8));
  EXPECT_THAT([&] { other.zero(cache.slice(page, 8)); }, FailsWith(ErrorCode::race, "race"));
}

TEST_F(Reservation, ATaskReachesEachCommittedPageThroughTheWholeView) {
  const Buffer cache = pool.reserve(stream, 64 * gib);
  for (const std::size_t index : {7, 30000}) {
    stream.commit(pages(cache, index));
    stream.submit({writes(cache)}, [index, all = View(cache)](Task& task) {
      task.data<char>(all)[index * page] = 5;
    });
    EXPECT_EQ(first_byte(stream, pages(cache, index)), 5);
  }
}

TEST_F(Reservation, GemmSkipsTheUncommittedPagesBetweenRowsAndMatrices) {
  const Buffer cache = pool.reserve(stream, gib), one = stream.allocate(4),
               out = stream.allocate(8);
  stream.fill(one, 2.F);
  for (const std::size_t index : {0, 2}) {
    stream.commit(pages(cache, index));
    stream.fill(cache.slice(index * page, 4), 1.F + static_cast<float>(index));
  }
  const std::int64_t far = 2 * page / sizeof(float);
  std::array<float, 2> result{};
  gemm(stream, {out, 2, 1}, {.data = cache, .rows = 2, .columns = 1, .row_stride = far},
       {one, 1, 1});
  stream.download(result, out);
  EXPECT_EQ(result, (std::array{2.F, 6.F}));
  const auto batch = [&](std::int64_t stride) {
    gemm(stream, {.data = out, .rows = 1, .columns = 1, .batch = 2}, {one, 1, 1},
         {.data = cache, .rows = 1, .columns = 1, .batch = 2, .batch_stride = stride});
  };
  stream.zero(out);
  batch(far);
  stream.download(result, out);
  EXPECT_EQ(result, (std::array{2.F, 6.F}));
  EXPECT_THAT([&] { batch(far / 2); }, FailsWith(ErrorCode::invalid_argument, "not committed"));
}

TEST_F(Reservation, AGraphOverAWholeReservationIsRefusedWhileThatSleeps) {
  const Buffer model = pool.reserve(stream, gib, {.label = "model"});
  stream.commit(pages(model, 0, 2));
  Recording recording(device);
  recording.stream().submit(
      {reads(model)}, [](Task&) {}, "forward");
  const Graph graph = recording.finish();
  stream.decommit(pages(model, 1));
  stream.replay(graph);
  stream.decommit(model);
  EXPECT_THAT([&] { stream.replay(graph); },
              FailsWith(ErrorCode::invalid_argument, "forward", "\"model\""));
  stream.commit(pages(model, 0));
  stream.replay(graph);
  stream.synchronize();
}

TEST_F(Reservation, OutlivesItsPoolAndStreamServesAPeerAndHoldsOffAReset) {
  const Device own = sim::add_device();
  Buffer cache = Pool(own).reserve(Stream(own), gib);
  {
    const Stream later(own);
    later.commit(pages(cache, 3));
    const Buffer adopted = Buffer::adopt(later, pages(cache, 3).data(), 1);
    later.fill(adopted, std::uint8_t{7});
    stream.wait(later);
    stream.submit({writes(cache)},
                  [all = View(cache)](Task& task) { ++task.data<char>(all)[3 * page]; });
    EXPECT_EQ(first_byte(stream, pages(cache, 3)), 8);
  }
  EXPECT_THAT([&] { own.reset(); }, FailsWith(ErrorCode::invalid_argument, "1 buffer"));
  stream.submit({reads(cache)}, [](Task&) {});
  cache = {};
  own.reset();
  EXPECT_EQ(own.memory().reserved_bytes, 0U);
}

TEST(ReservationOnCpu, ACallFromBeforeADecommitStillHasItsPages) {
  const Device cpu("cpu");
  const Stream stream(cpu);
  const Buffer cache = Pool(cpu).reserve(stream, 64 * gib);
  const View byte = cache.slice(gib, 1);
  stream.commit(byte);
  const Hold hold(stream);
  stream.call({writes(byte)}, [byte] { byte.host<char>()[0] = 1; });
  stream.decommit(cache);
  EXPECT_THAT([&] { (void)byte.host<char>(); },
              FailsWith(ErrorCode::invalid_argument, "not committed"));
  stream.commit(byte);
  hold.open();
  byte.host<char>()[0] = 2;  // waits for the call
  stream.synchronize();
  EXPECT_EQ(first_byte(stream, byte), 2);
}

// Work that ran on an unmapped page would crash on cpu, and fail its stream on sim.
TEST(ReservationOnThreads, WorkIsEitherRefusedOrWaitedFor) {
  for (const Device device : {Device("cpu"), sim::add_device()}) {
    const Stream stream(device), filler(device);
    const Pool pool(device, {.limit_bytes = page});
    const Buffer cache = pool.reserve(stream, 2 * page);
    std::jthread fills([&](const std::stop_token& stop) {
      for (std::size_t turn = 0; !stop.stop_requested(); ++turn) {
        try {
          filler.zero(cache.slice(turn % 2 * page, 8));
        } catch (const Error& error) {
          EXPECT_EQ(error.code(), ErrorCode::invalid_argument) << error.what();
        }
        filler.synchronize();
      }
    });
    for (std::size_t turn = 0; turn < 200; ++turn) {
      stream.commit(pages(cache, turn % 2));
      stream.decommit(cache);
    }
  }
}

TEST_F(Reservation, AgreesWithAModelOfItsPages) {
  constexpr std::size_t count = 24;
  const Buffer cache = pool.reserve(stream, count * page);
  std::array<bool, count> committed{};
  std::mt19937 random(1);
  std::optional<Hold> hold;
  for (int step = 0; step < 2000; ++step) {
    const std::size_t first = random() % count;
    const std::size_t length = 1 + random() % std::min<std::size_t>(count - first, 6);
    const bool commits = random() % 3 != 0;
    commits ? stream.commit(pages(cache, first, length))
            : stream.decommit(pages(cache, first, length));
    std::fill_n(committed.begin() + first, length, commits);
    if (step % 50 == 0) hold ? hold.reset() : void(hold.emplace(stream));

    const std::vector<std::int32_t> indices{static_cast<int>(random() % count),
                                            static_cast<int>(random() % count)};
    bool taken = true;
    try {
      other.call({reads(cache, Blocks(page, indices))}, [] {});
    } catch (const Error&) {
      taken = false;
    }
    ASSERT_EQ(taken, committed[indices[0]] && committed[indices[1]]) << step;
    ASSERT_EQ(cache.committed_bytes(), std::ranges::count(committed, true) * page) << step;
  }
  hold.reset();
  pool.trim();
  EXPECT_EQ(pool.stats().reserved_bytes, cache.committed_bytes());
  EXPECT_EQ(pool.stats().in_use_bytes, cache.committed_bytes());
}

TEST(Guarantee, IsKeptFromOtherPoolsUntilItsPoolGoes) {
  for (const bool virtual_memory : {true, false}) {
    const Device device = sim::add_device({.memory_bytes = 64 * mib});
    const Stream stream(device);
    std::optional<Pool> kept(
        Pool(device, {.virtual_memory = virtual_memory, .guaranteed_bytes = 24 * mib}));
    EXPECT_THAT([&] { (void)stream.allocate(42 * mib); },
                FailsWith(ErrorCode::out_of_memory, "guaranteed"));
    {
      const Buffer rest = stream.allocate(40 * mib);
      EXPECT_FALSE(kept->try_allocate(stream, 26 * mib));
      EXPECT_EQ(device.memory().driver_free_bytes, 0U);
      EXPECT_TRUE(kept->try_allocate(stream, 24 * mib));
    }
    EXPECT_TRUE(kept->try_allocate(stream, 50 * mib));
    kept->trim();
    EXPECT_LE(device.memory().driver_free_bytes, 40 * mib);
    EXPECT_TRUE(device.pool().try_allocate(stream, 40 * mib));
    kept.reset();
    EXPECT_TRUE(device.pool().try_allocate(stream, 64 * mib));
  }
}

TEST(Guarantee, ServesItsPoolsReservations) {
  const Device device = sim::add_device({.memory_bytes = 64 * mib});
  const Stream stream(device);
  const Pool kept(device, {.guaranteed_bytes = 24 * mib});
  const Buffer cache = kept.reserve(stream, gib);
  for (std::size_t index = 0; index < 12; ++index) stream.commit(pages(cache, index));
  EXPECT_EQ(kept.stats().peak_reserved_bytes, 24 * mib);
  stream.decommit(cache);
  EXPECT_FALSE(device.pool().try_allocate(stream, 42 * mib));
  const Buffer rest = stream.allocate(40 * mib);
  stream.commit(pages(cache, 100, 12));
}

TEST(Guarantee, ThatDoesNotFitIsRefusedAndTakesNothing) {
  const Device device = sim::add_device({.memory_bytes = 64 * mib});
  EXPECT_THAT([&] { Pool(device, {.limit_bytes = mib, .guaranteed_bytes = 2 * mib}); },
              FailsWith(ErrorCode::invalid_argument, "guaranteed", "limit"));
  const Pool first(device, {.guaranteed_bytes = 40 * mib});
  EXPECT_THAT([&] { Pool(device, {.guaranteed_bytes = 40 * mib}); },
              FailsWith(ErrorCode::out_of_memory, "cannot guarantee 40 MiB"));
  EXPECT_EQ(device.memory().reserved_bytes, 40 * mib);
  EXPECT_EQ(device.pools(), std::vector{first});
}

TEST(NoWait, FailsWhereAHostThatRunsAheadWouldBeHeldBack) {
  const Device device = sim::add_device();
  const Stream stream(device), reader(device);
  const Pool pool(device);
  const Hold hold(reader);
  int served = 0;
  while (const auto buffer = pool.try_allocate(stream, 100 * mib, {.wait = false})) {
    reader.call({reads(*buffer)}, [] {});
    ++served;
  }
  EXPECT_EQ(served, 3);
  hold.open();
  reader.synchronize();
  EXPECT_TRUE(pool.try_allocate(stream, 100 * mib, {.wait = false}));
}

TEST(FindRaw, GivesARangeWhoseWorkDelaysReuse) {
  const Device device = sim::add_device();
  const Stream stream(device), other(device);
  const Pool pool(device);
  auto* const first = static_cast<char*>(pool.allocate_raw(stream, 1000));
  const View view = pool.find_raw(first + 10, 990).value();
  auto* const second = static_cast<char*>(pool.allocate_raw(stream, 1000));
  EXPECT_EQ(view.data(), first + 10);
  EXPECT_EQ(pool.find_raw(second + 999, 1).value().data(), second + 999);
  EXPECT_FALSE(pool.find_raw(first + 10, 991));
  EXPECT_FALSE(pool.find_raw(first + 10, SIZE_MAX));
  EXPECT_FALSE(pool.find_raw(nullptr, 0));
  const Hold hold(other);
  other.zero(view);
  pool.free_raw(first);
  EXPECT_FALSE(pool.find_raw(first, 1));
  EXPECT_GE(pool.stats().pending_bytes, 1000U);
}

}  // namespace
}  // namespace oarlock::test
