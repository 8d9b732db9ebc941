#include "capi/owned.hpp"

namespace oarlock::test {
namespace {

TEST_F(CApi, ReservesCommitsAndDecommits) {
  auto memory = tagged<OarlockMemoryInfo>();
  ASSERT_OK(oarlock_device_memory(device, &memory));
  const size_t page = memory.page_bytes;
  auto limits = tagged<OarlockPoolOptions>();
  limits.limit_bytes = limits.guaranteed_bytes = 2 * page;
  CPool pool;
  ASSERT_OK(oarlock_pool_create(device, &limits, pool.out()));
  const OarlockReserveOptions options{sizeof options, "cache", 2 * page};
  CBuffer cache;
  ASSERT_OK(oarlock_pool_reserve(pool, stream, 8 * page, &options, cache.out()));
  const OarlockView all = oarlock_buffer_view(cache);
  OarlockView start{};
  ASSERT_OK(oarlock_view_slice(all, 0, 1, &start));
  ASSERT_OK(oarlock_stream_commit(stream, start));
  int32_t committed = 1;
  ASSERT_OK(oarlock_stream_try_commit(stream, all, &committed));
  EXPECT_EQ(committed, 0);

  OarlockUsage* usage = nullptr;
  ASSERT_OK(oarlock_pool_usage(pool, &usage));
  size_t count = 0;
  ASSERT_OK(oarlock_usage_count(usage, &count));
  auto label = tagged<OarlockLabelUsage>();
  ASSERT_OK(oarlock_usage_at(usage, count - 1, &label));
  EXPECT_STREQ(label.label, "cache");
  EXPECT_EQ(label.bytes, 2 * page);
  EXPECT_EQ(oarlock_usage_at(usage, count, &label), OARLOCK_ERROR_INVALID_ARGUMENT);
  oarlock_usage_destroy(usage);

  ASSERT_OK(oarlock_stream_decommit(stream, all));
  size_t bytes = 1;
  ASSERT_OK(oarlock_view_committed_bytes(all, &bytes));
  EXPECT_EQ(bytes, 0U);
}

TEST_F(CApi, ListsPoolsAndFindsRawMemory) {
  CPool pool;
  size_t count = 0;
  ASSERT_OK(oarlock_device_pools(device, pool.out(), 1, &count));
  ASSERT_EQ(count, 1U);
  auto options = tagged<OarlockAllocateOptions>();
  options.no_wait = 1;
  void* address = nullptr;
  ASSERT_OK(oarlock_pool_allocate_raw(pool, stream, 64, &options, &address));
  OarlockView found{};
  int32_t is_found = 0;
  ASSERT_OK(oarlock_pool_find_raw(pool, static_cast<char*>(address) + 8, 16, &found, &is_found));
  EXPECT_TRUE(is_found == 1 && found.size == 16);
  ASSERT_OK(oarlock_pool_free_raw(pool, address));
  ASSERT_OK(oarlock_pool_find_raw(pool, address, 16, &found, &is_found));
  EXPECT_EQ(is_found, 0);
}

}  // namespace
}  // namespace oarlock::test
