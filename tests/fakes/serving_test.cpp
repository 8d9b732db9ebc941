// The rules of batched copies, shared memory and pinning in place.
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "fakes/fixture.hpp"

namespace fakes_test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::size_t one_item = 1, host_page = 64 << 10;

struct CudaServing : FakeCuda {
  void map_anew(void* physical, int access) {
    const int grant[3] = {1, 0, access};
    memory[0] = library.make("cuMemAddressReserve", page, nothing, nothing, nothing);
    library.must("cuMemMap", memory[0], page, nothing, physical, nothing);
    library.must("cuMemSetAccess", memory[0], page, grant, one_item);
  }
};

TEST_F(CudaServing, ABatchIsOneCallOfIndependentCopies) {
  upload(0, {1, 2, 3, 4});
  auto* base = static_cast<float*>(memory[0]);
  float *to[] = {base + 2, base + 3}, *from[] = {base + 1, base};
  const std::size_t sizes[] = {4, 4};
  const int attributes[6] = {1};
  const auto batch = [&](void* stream) {
    return library.call("cuMemcpyBatchAsync_v2", to, from, sizes, std::size_t{2}, attributes,
                        &nothing, one_item, stream);
  };
  ASSERT_EQ(batch(streams[0]), 0);
  EXPECT_THAT(download(0), ElementsAre(1, 2, 2, 1));
  EXPECT_EQ(batch(nullptr), 1);
  EXPECT_THAT(take_violations(), HasSubstr("legacy stream"));
  from[1] = to[0];
  EXPECT_EQ(batch(streams[0]), 1);
  EXPECT_THAT(take_violations(), HasSubstr("reads what one writes"));
  void* graph = nullptr;
  library.must("cuStreamBeginCapture_v2", streams[0], 2);
  EXPECT_EQ(batch(streams[0]), 900);
  library.must("cuStreamEndCapture", streams[0], &graph);
  EXPECT_THAT(take_violations(), HasSubstr("cannot be captured"));
  EXPECT_TRUE(Library("cuda128/libcuda.so.1").has("cuMemcpyBatchAsync"));
  EXPECT_FALSE(Library("cuda128/libcuda.so.1").has("cuMemcpyBatchAsync_v2"));
  EXPECT_FALSE(Library("cuda12/libcuda.so.1").has("cuMemcpyBatchAsync"));
}

TEST_F(CudaServing, OnlyMemoryMadeForItIsExportedAndBothSidesSeeTheSameBytes) {
  const int plain[8] = {1, 0, 1, 0}, shareable[8] = {1, 1, 1, 0, 0, 0, 0x100};
  int descriptor = -1;
  void* none = nullptr;
  EXPECT_EQ(library.call("cuMemExportToShareableHandle", &descriptor,
                         library.make("cuMemCreate", page, plain, nothing), 1, nothing),
            1);
  EXPECT_THAT(take_violations(), HasSubstr("handle type"));
  void* physical = library.make("cuMemCreate", page, shareable, nothing);
  EXPECT_EQ(oarlock_fake_count(vendor, "rdma_allocations"), 1);
  library.must("cuMemExportToShareableHandle", &descriptor, physical, 1, nothing);
  void* imported = library.make("cuMemImportFromShareableHandle", std::intptr_t{descriptor}, 1);
  close(descriptor);
  EXPECT_EQ(library.call("cuMemImportFromShareableHandle", &none, std::intptr_t{STDERR_FILENO}, 1),
            1);
  map_anew(physical, 3);
  EXPECT_THAT(download(0), Each(testing::Lt(-1e30F)));
  upload(0, {1, 2, 3, 4});
  map_anew(imported, 1);
  EXPECT_THAT(download(0), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(clear(), 1);
  EXPECT_THAT(take_violations(), HasSubstr("read-only"));
}

TEST_F(CudaServing, ReadOnlyPagesArePinnedOnlyWithTheFlagAndOnlyOnce) {
  void* pages = mmap(nullptr, host_page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  EXPECT_EQ(library.call("cuMemHostRegister_v2", pages, host_page, 0), 1);
  library.must("cuMemHostRegister_v2", pages, host_page, 8);
  EXPECT_EQ(library.call("cuMemHostRegister_v2", pages, bytes, 8), 712);
  library.must("cuMemcpyHtoDAsync_v2", memory[0], pages, bytes, streams[0]);
  EXPECT_THAT(download(0), Each(0));
  EXPECT_EQ(library.call("cuMemcpyDtoHAsync_v2", pages, memory[0], bytes, streams[0]), 1);
  EXPECT_THAT(take_violations(), HasSubstr("read-only"));
  munmap(pages, host_page);
  library.must("cuMemHostUnregister", pages);
  EXPECT_THAT(take_violations(), HasSubstr("unmapped first"));
}

struct DescriptorMessage {
  DescriptorMessage() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = sizeof(control);
    *first() = {
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  }
  cmsghdr* first() { return reinterpret_cast<cmsghdr*>(control); }

  char byte = 0;
  iovec part = {&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header = {};
};

TEST(CambriconServingDeathTest, SharedMemoryOutlivesTheProcessThatMadeIt) {
  in_a_new_process([] {
    const Library driver("cambricon/libcndrv.so"), runtime("cambricon/libcnrt.so");
    const int properties[5] = {1, 1, 1, 0}, grant[5] = {1, 0, 0, 3};
    const auto mapped = [&](void* physical) {
      void* address = driver.make("cnMemAddressReserve", page, nothing, nothing, nothing);
      driver.must("cnMemMap", address, page, nothing, physical, nothing);
      driver.must("cnMemSetAccess", address, page, grant, one_item);
      return address;
    };
    int ends[2], descriptor = -1;
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    DescriptorMessage message;
    const pid_t maker = fork();
    driver.must("cnInit", 0);
    if (maker == 0) {
      void* physical = driver.make("cnMemCreate", page, properties, nothing);
      driver.must("cnMemExportToShareableHandle", &descriptor, physical, 1, nothing);
      runtime.must("cnrtMemset", mapped(physical), 42, page);
      std::memcpy(CMSG_DATA(message.first()), &descriptor, sizeof(descriptor));
      sendmsg(ends[1], &message.header, 0);
      raise(SIGKILL);
    }
    close(ends[1]);
    ASSERT_EQ(waitpid(maker, nullptr, 0), maker);
    ASSERT_EQ(recvmsg(ends[0], &message.header, 0), 1);
    std::memcpy(&descriptor, CMSG_DATA(message.first()), sizeof(descriptor));
    void* address =
        mapped(driver.make("cnMemImportFromShareableHandle", std::intptr_t{descriptor}, 1));
    close(descriptor);
    char byte = 0;
    runtime.must("cnrtMemcpy", &byte, address, sizeof(byte), 2);
    EXPECT_EQ(byte, 42);
  });
}

struct AscendServing : Fake {
  AscendServing() : Fake("ascend", "ascend/libascendcl.so") {}
};

TEST_F(AscendServing, ABatchCrossesTheBusAndABadEntryLeavesTheEarlierOnesQueued) {
  library.call("aclInit", null);
  library.must("aclrtSetDevice", 0);
  void *stream = library.make("aclrtCreateStream"), *memory = library.make("aclrtMalloc", bytes, 0);
  auto* host = static_cast<char*>(library.make("aclrtMallocHost", bytes));
  library.must("aclrtMemset", memory, bytes, 5, bytes);
  void *to[] = {host, host + 1}, *from[] = {memory, memory};
  const std::size_t sizes[] = {1, 0};
  int attributes[8] = {0, 0, 0, 1};
  std::size_t failed = 0;
  const auto batch = [&] {
    return library.call("aclrtMemcpyBatchAsync", to, sizes, from, sizes, std::size_t{2}, attributes,
                        &nothing, one_item, &failed, stream);
  };
  EXPECT_EQ(batch(), 107000);
  EXPECT_EQ(failed, 1);
  library.must("aclrtSynchronizeStream", stream);
  EXPECT_EQ(*host, 5);
  attributes[1] = 1;
  EXPECT_EQ(batch(), 100000);
  EXPECT_THAT(take_violations(), HasSubstr("from the host to the device"));
  EXPECT_FALSE(Library("ascend8/libascendcl.so").has("aclrtMemcpyBatchAsync"));
}

}  // namespace
}  // namespace fakes_test
