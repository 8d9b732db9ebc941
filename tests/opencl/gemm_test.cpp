#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "opencl/fixture.hpp"

namespace oarlock::test {
namespace {

using enum DataType;

/// How many kernels the product launches.
std::int64_t launches(const Stream& stream, Matrix c, Matrix a, Matrix b,
                      GemmOptions options = {}) {
  stream.synchronize();
  const std::int64_t before = oarlock_fake_calls("opencl", "clEnqueueNDRangeKernel");
  gemm(stream, c, a, b, options);
  stream.synchronize();
  return oarlock_fake_calls("opencl", "clEnqueueNDRangeKernel") - before;
}

TEST_F(OpenCl, ClblastMultipliesF32AndOurKernelsWiden16BitFloats) {
  EXPECT_EQ(gemm_support(device, f32, f32, f32), Support::native);
  EXPECT_EQ(gemm_provider(device, f32, f32, f32), "CLBlast");
  EXPECT_EQ(gemm_support(device, f16, f16, f16), Support::emulated);
  EXPECT_THAT(gemm_provider(device, f32, f32, bf16), HasSubstr("oarlock"));
  EXPECT_EQ(oarlock_fake_live("opencl", nullptr), 0);
}

TEST_F(OpenCl, ABatchIsOneLaunchAndTakesNoScratchMemory) {
  const Stream stream(device);
  const Buffer input = stream.allocate(1024), output = stream.allocate(1024);
  stream.zero(input);
  const std::size_t peak = device.pool().stats().peak_in_use_bytes;
  for (const DataType type : {f32, f16}) {
    const Matrix a{input, 5, 5, type, 0, false, 4}, c{output, 5, 5, type, 20, false, 4, 5};
    EXPECT_EQ(launches(stream, c, a, a), 1) << to_string(type);
  }
  EXPECT_EQ(device.pool().stats().peak_in_use_bytes, peak);
}

TEST_F(OpenCl, ABatchBeyondClblastsDirectKernelKeepsItsOffsetsAndStrides) {
  if (ran_in_fresh_process()) return;
  const Stream stream(device);
  // As tuned for a device where every size is beyond it.
  using Override =
      int (*)(cl_device_id, const char*, int, std::size_t, const char**, const std::size_t*);
  const auto tune = reinterpret_cast<Override>(
      dlsym(dlopen("libclblast.so.1", RTLD_NOW), "CLBlastOverrideParameters"));
  ASSERT_NE(tune, nullptr);
  cl_device_id id = nullptr;
  clGetContextInfo(static_cast<cl_context>(device.native_context()), CL_CONTEXT_DEVICES,
                   sizeof(void*), &id, nullptr);
  const char* parameter = "XGEMM_MIN_INDIRECT_SIZE";
  const std::size_t always = 0;
  ASSERT_EQ(tune(id, "GemmRoutine", 32, 1, &parameter, &always), 0);

  constexpr std::int64_t side = 128, elements = side * side, apart = 2 * elements;
  std::vector<float> values(apart + elements, NAN);
  std::fill_n(values.begin(), elements, 1);
  std::fill_n(values.begin() + apart, elements, 2);
  const Buffer input = uploaded(stream, values), output = stream.allocate(apart * sizeof(float));
  const Matrix a{input, side, side, f32, 0, true, 2, apart},
      b{input, side, side, f32, 0, false, 2, apart};
  gemm(stream, {output, side, side, f32, 0, false, 2}, a, b);
  std::vector<float> expected(elements, side);
  expected.resize(2 * elements, 4 * side);
  EXPECT_TRUE(downloaded<float>(stream, output) == expected);
}

TEST_F(OpenCl, A16BitResultIsRoundedToTheNearestEvenAndKeepsNaN) {
  const Stream stream(device);
  const Buffer one = uploaded<float>(stream, {1}), c = stream.allocate(5 * sizeof(std::uint16_t));
  const auto narrowed = [&](DataType type, float step) {
    const Buffer b = uploaded<float>(stream, {1 + step / 2, 1 + step * 3 / 2, 1 + step * 5 / 8,
                                              -3.4028e38F, std::bit_cast<float>(0x7fffffff)});
    gemm(stream, {c, 1, 5, type}, {one, 1, 1}, {b, 1, 5});
    return downloaded<std::uint16_t>(stream, c);
  };
  EXPECT_THAT(narrowed(f16, 0x1p-10F),
              ElementsAre(0x3c00, 0x3c02, 0x3c01, 0xfc00, AllOf(Gt(0x7c00), Lt(0x8000))));
  EXPECT_THAT(narrowed(bf16, 0x1p-7F),
              ElementsAre(0x3f80, 0x3f82, 0x3f81, 0xff80, AllOf(Gt(0x7f80), Lt(0x8000))));
}

// PoCL has no f16 arithmetic, so only another driver reaches CLBlast here.
TEST_F(OpenCl, ReducedPrecisionNeverRoundsAlpha) {
  const Stream stream(device);
  constexpr std::uint16_t sixty_fourth = 0x2400;
  const Buffer input = uploaded(stream, std::vector<std::uint16_t>(16, sixty_fourth));
  const Buffer output = stream.allocate(input.size());
  for (const std::int64_t batch : {1, 4}) {
    const Matrix a{input, 2, 2, f16, 0, false, batch}, c{output, 2, 2, f16, 0, false, batch};
    for (const auto& [alpha, result] : {std::pair{0x1p11, 0x3c00}, {0x1p17, 0x5400}}) {
      gemm(stream, c, a, a, {.alpha = alpha, .allow_reduced_precision = true});
      EXPECT_THAT(downloaded<std::uint16_t>(stream, output.slice(0, batch * 8)), Each(result));
    }
  }
}

}  // namespace
}  // namespace oarlock::test
