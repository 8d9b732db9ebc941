#include <numeric>

#include "opencl/fixture.hpp"

namespace oarlock::test {
namespace {

TEST_F(OpenCl, AMisalignedSliceIsRefusedWithTheAlignmentAndTheStreamGoesOn) {
  const Stream stream(device);
  const Kernel add = program().kernel("add");
  const Buffer buffer = uploaded<int>(stream, {1, 2});
  EXPECT_THAT([&] { stream.launch(add, {}, writes(buffer.slice(4, 4)), 1); },
              FailsWith(ErrorCode::invalid_argument, "argument 0", "4 bytes past", "128"));
  stream.launch(add, {}, writes(buffer), 10);
  EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(11, 2));
}

TEST_F(OpenCl, SubBuffersAreReusedAndBounded) {
  constexpr std::size_t slices = 3000, step = 128;
  const Stream stream(device);
  const Kernel add = program().kernel("add");
  const Buffer buffer = uploaded(stream, std::vector<int>(slices * step / 4));
  const auto add_to_first = [&](std::size_t count) {
    for (std::size_t i = 0; i < count; ++i) {
      stream.launch(add, {}, writes(buffer.slice(i * step, 4)), 1);
    }
  };
  add_to_first(10);
  const std::int64_t made = calls("clCreateSubBuffer");
  add_to_first(10);
  EXPECT_EQ(calls("clCreateSubBuffer"), made);
  add_to_first(slices);
  EXPECT_LT(oarlock_fake_live("opencl", "memory"), 1100);
  const std::vector<int> values = downloaded<int>(stream, buffer);
  EXPECT_EQ(std::accumulate(values.begin(), values.end(), 0), slices + 20);
}

TEST_F(OpenCl, SharedBytesSizeALastLocalParameterFromSourceAndFromABinary) {
  const Stream stream(device);
  for (const Program& each : {program(), Program::load(device, program().binary())}) {
    const Kernel reverse = each.kernel("reverse");
    const Buffer buffer = uploaded<int>(stream, {1, 2, 3, 4, 5, 6});
    stream.launch(reverse, {.groups = 2, .group_size = 3, .shared_bytes = 12}, writes(buffer));
    EXPECT_THAT([&] { stream.launch(reverse, {}, writes(buffer)); },
                FailsWith(ErrorCode::invalid_argument, "shared_bytes"));
    EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(3, 2, 1, 6, 5, 4));
  }
}

TEST_F(OpenCl, ALaunchHasThreeDimensionsAndKeepsToARequiredGroupSize) {
  const Stream stream(device);
  const Kernel place = program().kernel("place");
  EXPECT_EQ(place.max_group_size(), 2);
  const Buffer buffer = stream.allocate(8 * sizeof(int));
  EXPECT_THAT([&] { stream.launch(place, {}, writes(buffer)); },
              FailsWith(ErrorCode::invalid_argument, "2 x 1 x 1"));
  stream.launch(place, {.groups = {1, 2, 2}, .group_size = 2}, writes(buffer));
  EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(0, 0, 0, 0, 1, 1, 1, 1));
}

TEST_F(OpenCl, AValueIsNeverTakenForAHandle) {
  const Stream stream(device);
  const Program compiled = program();
  const Buffer pinned = stream.allocate_host(4);
  const std::uint64_t not_a_handle = 0xdeadbeef;
  EXPECT_THAT([&] { stream.launch(compiled.kernel("add"), {}, not_a_handle, 1); },
              FailsWith(ErrorCode::invalid_argument, "reads(view)"));
  EXPECT_THAT([&] { stream.launch(compiled.kernel("sample"), {}, not_a_handle); },
              FailsWith(ErrorCode::invalid_argument, "sampler"));
  EXPECT_THAT([&] { stream.launch(compiled.kernel("add"), {}, writes(pinned), 1); },
              FailsWith(ErrorCode::invalid_argument));
}

TEST_F(OpenCl, CompilerFlagsArePassedOnAndABadOneIsNamed) {
  const char* source = "kernel void NAME() {}";
  EXPECT_EQ(Program::compile(device, source, {.flags = {"-DNAME=chosen"}}).kernel("chosen").name(),
            "chosen");
  EXPECT_THAT(
      [&] { static_cast<void>(Program::compile(device, source, {.flags = {"-nonsense"}})); },
      FailsWith(ErrorCode::invalid_argument, "-nonsense"));
}

TEST_F(OpenCl, AnUnknownKernelIsAnErrorThatListsTheKnownOnes) {
  EXPECT_THAT([&] { static_cast<void>(program().kernel("ad")); },
              FailsWith(ErrorCode::not_found, "\"ad\"", "add", "reverse"));
}

TEST_F(OpenCl, ABinaryCutShortOrDamagedIsRefusedAndTheDriversOwnIsTaken) {
  std::vector<std::byte> binary = program().binary();
  for (const std::size_t size :
       {std::size_t{3}, std::size_t{20}, binary.size() / 2, binary.size() - 1}) {
    EXPECT_THAT([&] { static_cast<void>(Program::load(device, std::span(binary).first(size))); },
                FailsWith(ErrorCode::invalid_argument, "cut short"));
  }
  EXPECT_EQ(Program::load(device, std::span(binary).subspan(24)).kernel("add").name(), "add");
  binary[100] ^= std::byte{1};
  EXPECT_THAT([&] { static_cast<void>(Program::load(device, binary)); },
              FailsWith(ErrorCode::invalid_argument, "damaged"));
}

TEST_F(OpenCl, WorkIsFlushedSoonWithoutAWaitYetNotAfterEveryCommand) {
  const Stream stream(device);
  const Buffer buffer = stream.allocate(4);
  stream.synchronize();
  const std::int64_t before = calls("clFlush");
  stream.zero(buffer);
  EXPECT_EQ(calls("clFlush") - before, 1);
  for (int i = 1; i < 320; ++i) stream.zero(buffer);
  EXPECT_THAT(calls("clFlush") - before, AllOf(Ge(10), Le(20)));
}

}  // namespace
}  // namespace oarlock::test
