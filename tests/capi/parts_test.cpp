#include "capi/owned.hpp"

namespace oarlock::test {
namespace {

TEST_F(CApi, DeclaresPartsThatTheCheckerTellsApart) {
  ASSERT_OK(oarlock_set_race_checking(1));
  CStream other;
  ASSERT_OK(oarlock_stream_create(device, nullptr, other.out()));
  const int32_t odd[] = {3, 1};
  Owned<OarlockBlocks, oarlock_blocks_destroy> blocks;
  ASSERT_OK(oarlock_blocks_create(4, odd, 2, 0, blocks.out()));
  const OarlockStrided even{2, 4, 8}, first_two{2, 4, 0};
  const OarlockPartAccess mine{OARLOCK_WRITES(view), blocks, nullptr};
  const OarlockTaskFunction task = [](OarlockTask*, void*) -> OarlockStatus { return OARLOCK_OK; };
  ASSERT_OK(oarlock_stream_submit_parts(stream, &mine, 1, task, nullptr, nullptr, nullptr));
  const auto call = [&](OarlockBlocks* indices, const OarlockStrided* rows) {
    const OarlockPartAccess access{OARLOCK_READS(view), indices, rows};
    return oarlock_stream_call_parts(
        other, &access, 1, [](void*) -> OarlockStatus { return OARLOCK_OK; }, nullptr, nullptr,
        nullptr);
  };
  EXPECT_EQ(call(nullptr, &even), OARLOCK_OK);
  EXPECT_EQ(call(nullptr, &first_two), OARLOCK_ERROR_RACE);
  EXPECT_THAT(oarlock_last_error(), ::testing::HasSubstr("block 1"));
  EXPECT_EQ(call(nullptr, nullptr), OARLOCK_ERROR_RACE);
  EXPECT_EQ(call(blocks, &even), OARLOCK_ERROR_INVALID_ARGUMENT);
  ASSERT_OK(oarlock_set_race_checking(0));
}

TEST_F(CApi, RunsWorkAtOnceAndCollectsItsRaces) {
  ASSERT_OK(oarlock_set_race_checking(1));
  ASSERT_OK(oarlock_collect_races(1));
  CStream other;
  ASSERT_OK(oarlock_stream_create(device, nullptr, other.out()));
  const OarlockPartAccess access{OARLOCK_WRITES(view), nullptr, nullptr};
  const OarlockTaskFunction count = [](OarlockTask*, void* runs) -> OarlockStatus {
    ++*static_cast<int*>(runs);
    return OARLOCK_OK;
  };
  int runs = 0;
  EXPECT_EQ(oarlock_stream_run(stream, &access, 1, count, &runs, nullptr, "first"), OARLOCK_OK);
  EXPECT_EQ(oarlock_stream_run(other, &access, 1, count, &runs, nullptr, "second"), OARLOCK_OK);
  EXPECT_EQ(runs, 2);
  ASSERT_OK(oarlock_collect_races(0));
  ASSERT_OK(oarlock_set_race_checking(0));

  auto report = tagged<OarlockRaceReport>();
  int32_t found = 0;
  ASSERT_OK(oarlock_next_race(&report, &found));
  ASSERT_EQ(found, 1);
  EXPECT_STREQ(report.earlier_operation, "first");
  EXPECT_STREQ(report.operation, "second");
  EXPECT_EQ(report.end, sizeof(Floats));
  ASSERT_OK(oarlock_next_race(&report, &found));
  EXPECT_EQ(found, 0);
}

TEST_F(CApi, CopiesPiecesFromMemoryThatItPinned) {
  Floats values{1, 2, 3, 4};
  auto options = tagged<OarlockAdoptOptions>();
  options.kind = OARLOCK_MEMORY_HOST;
  options.pin = 1;
  CBuffer host;
  ASSERT_OK(oarlock_buffer_adopt(stream, values.data(), sizeof values, &options, host.out()));
  const OarlockPiece pieces[] = {{0, 12, 4}, {4, 0, 12}};
  ASSERT_OK(oarlock_stream_copy_pieces(stream, view, oarlock_buffer_view(host), pieces, 2));
  EXPECT_EQ(downloaded(view), (Floats{4, 1, 2, 3}));
  host.out();
  ASSERT_OK(oarlock_stream_synchronize(stream, OARLOCK_FOREVER));
}

}  // namespace
}  // namespace oarlock::test
