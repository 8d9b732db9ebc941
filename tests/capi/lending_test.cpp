#include "capi/owned.hpp"

namespace oarlock::test {
namespace {

TEST_F(CApi, LendsABufferAfterTheWorkOfAnotherStream) {
  auto options = tagged<OarlockSimOptions>();
  options.seeded = 1;  // so work runs only when something waits for it
  ASSERT_OK(oarlock_sim_add_device(&options, &device));
  CStream writer;
  ASSERT_OK(oarlock_stream_create(device, nullptr, writer.out()));
  const float two = 2;
  ASSERT_OK(oarlock_stream_fill(writer, view, &two, sizeof two));
  ASSERT_OK(oarlock_hand_over(view, stream, stream));
  EXPECT_EQ(downloaded(view), (Floats{2, 2, 2, 2}));

  CBuffer unrelated;
  ASSERT_OK(oarlock_stream_allocate_host(stream, 16, nullptr, unrelated.out()));
  const OarlockView host = oarlock_buffer_view(unrelated);
  void* address = nullptr;
  ASSERT_OK(oarlock_view_host(host, 1, &address));
  *static_cast<float*>(address) = 0;
  ASSERT_OK(oarlock_stream_fill(writer, host, &two, sizeof two));
  ASSERT_OK(oarlock_record_use(view, writer));
  ASSERT_OK(oarlock_synchronize_uses(view, OARLOCK_FOREVER));
  EXPECT_EQ(*static_cast<float*>(address), 2);
}

}  // namespace
}  // namespace oarlock::test
