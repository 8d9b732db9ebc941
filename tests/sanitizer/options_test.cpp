#include <dlfcn.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

namespace {

std::uintptr_t offset_in_page(const void* address) {
  return reinterpret_cast<std::uintptr_t>(address) % 4096;
}

// Without the preset's intercept_tls_get_addr=0, GCC 12's runtime takes the 16 bytes before such a
// block for its size and start, and dies. Any test that loads a driver can meet that by chance.
TEST(SanitizerOptions, AllowAThreadLocalBlockSixteenBytesIntoAPage) {
  void* library = dlopen(THREAD_LOCAL_LIBRARY, RTLD_NOW);
  ASSERT_NE(library, nullptr) << dlerror();
  const auto address = reinterpret_cast<int* (*)()>(dlsym(library, "thread_local_address"));
  ASSERT_NE(address, nullptr) << dlerror();

  // As a size and a start, these span nearly all of the address space.
  using Neighbour = std::array<std::uintptr_t, 2>;
  const Neighbour contents{reinterpret_cast<std::uintptr_t>(library), 4096};
  std::vector<std::unique_ptr<Neighbour>> neighbours;
  neighbours.reserve(4096);
  std::thread([&] {
    // The first pages hold blocks that were freed, which come back in any order.
    while (neighbours.size() < 1024 || offset_in_page(neighbours.back().get()) != 0)
      neighbours.push_back(std::make_unique<Neighbour>(contents));
    const int* block = address();
    if (offset_in_page(block) != 16) GTEST_SKIP() << "This runtime's heap has another layout";
    EXPECT_EQ(*block, 0);
  }).join();
}

}  // namespace
