#include "opencl/fixture.hpp"
#include "support/machine_tree.hpp"

namespace oarlock::test {
namespace {

std::string opencl_problem() {
  for (const BackendStatus& status : backends()) {
    if (status.name == "opencl") return status.problem;
  }
  return "no such backend";
}

TEST(OpenClDiscovery, TheCpuThroughOpenClRanksAfterTheCpuAndCudaBeforeBoth) {
  std::vector<std::string> ids;
  for (const Device& device : devices()) ids.emplace_back(device.id());
  EXPECT_THAT(ids, ElementsAre("cuda:0", "cuda:1", "cpu:0", "opencl:0", "opencl:1"));
}

TEST(OpenClDiscovery, ListingReportsWhatTheDriverSaysAndMakesNoContext) {
  if (ran_in_fresh_process()) return;
  const Device device("opencl:1");
  EXPECT_THAT(device.info().name, Not(IsEmpty()));
  EXPECT_GT(device.info().memory_bytes, 0U);
  EXPECT_GE(device.info().shared_bytes_per_group, 32768U);
  EXPECT_EQ(device.info().warp_size, std::nullopt);
  EXPECT_GE(device.info().runtime_version, (Version{1, 2, 0}));
  EXPECT_EQ(device.supports(Feature::pointers), Support::none);
  EXPECT_EQ(device.supports(Feature::streams), Support::native);
  EXPECT_GT(oarlock_fake_calls("opencl", "clGetDeviceInfo"), 0);
  EXPECT_EQ(oarlock_fake_calls("opencl", "clCreateContext"), 0);
}

TEST(OpenClDiscovery, ALoaderWithNoPlatformIsExplained) {
  if (ran_in_fresh_process({"OARLOCK_FAKE_OPENCL=mode=no_platform"}) &&
      ran_in_fresh_process({"OCL_ICD_VENDORS=/nonexistent"})) {
    return;
  }
  EXPECT_THAT(devices("opencl"), IsEmpty());
  EXPECT_THAT(opencl_problem(), HasSubstr("no platform"));
}

TEST(OpenClDiscovery, AnEmptyPlatformBeforeAGoodOneIsSkipped) {
  if (ran_in_fresh_process({"OARLOCK_FAKE_OPENCL=mode=empty_platform"})) return;
  EXPECT_THAT(devices("opencl"), SizeIs(2));
  EXPECT_EQ(opencl_problem(), "");
}

TEST(OpenClDiscovery, Rusticl22IsRefusedWithTheReason) {
  if (ran_in_fresh_process({"OARLOCK_FAKE_OPENCL=chip=rusticl22"})) return;
  EXPECT_THAT(devices("opencl"), IsEmpty());
  EXPECT_THAT(opencl_problem(),
              AllOf(HasSubstr("rusticl 22.3.6"), HasSubstr("clFinish"), HasSubstr("newer Mesa")));
}

TEST(OpenClDiscovery, EachDriverThatDoesNotLoadIsNamedWithTheReason) {
  if (ran_in_fresh_process()) return;
  const Tree folder;
  folder.put("gone.icd", "libgone.so.1");
  folder.put("junk.so", std::string(100, 'x'));
  folder.put("junk.icd", folder.root() / "junk.so");
  folder.put("windows.icd", "libm.so.6\r");
  folder.put("blank.icd", "");
  folder.put("plain.icd", "libm.so.6");
  folder.put("off.icd.disabled", "liboff.so");
  setenv("OCL_ICD_VENDORS", folder.root().c_str(), 1);
  EXPECT_THAT(opencl_problem(),
              AllOf(ContainsRegex("gone.icd[^;]*libgone.so.1: cannot open shared object"),
                    ContainsRegex("junk.icd[^;]*junk.so: invalid ELF header"),
                    ContainsRegex("windows.icd[^;]*carriage return"),
                    ContainsRegex("blank.icd[^;]*names no library"),
                    ContainsRegex("plain.icd[^;]*offers no platform"), Not(HasSubstr("liboff"))));
}

TEST(OpenClDiscovery, OneDriverThatTheLoaderWasToldToUseIsNamed) {
  if (ran_in_fresh_process({"OCL_ICD_VENDORS=/nonexistent/libdriver.so"})) return;
  EXPECT_THAT(opencl_problem(), HasSubstr("/nonexistent/libdriver.so: cannot open"));
}

TEST(OpenClDiscovery, ADriverThatDoesNotLoadBesideOneThatDoesIsAWarning) {
  if (ran_in_fresh_process()) return;
  const Tree folder;
  folder.put("gpu.icd", "libgone.so.1");
  std::filesystem::copy(std::getenv("OCL_ICD_VENDORS"), folder.root());
  setenv("OCL_ICD_VENDORS", folder.root().c_str(), 1);
  ::testing::internal::CaptureStderr();
  EXPECT_THAT(devices("opencl"), SizeIs(2));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              AllOf(ContainsRegex("warning.*gpu.icd.*libgone.so.1"), Not(HasSubstr("pocl.icd"))));
  EXPECT_EQ(opencl_problem(), "");
}

TEST(OpenClDiscovery, AMissingLoaderIsExplained) {
  if (ran_in_fresh_process({"OARLOCK_OPENCL_LIBRARY=/nonexistent"})) return;
  EXPECT_THAT(opencl_problem(), HasSubstr("OARLOCK_OPENCL_LIBRARY"));
}

TEST(OpenClDiscovery, WithoutClblastOnlyGemmIsMissing) {
  if (ran_in_fresh_process({"OARLOCK_CLBLAST_LIBRARY=/nonexistent"})) return;
  const Stream stream(Device("opencl:0"));
  const Buffer a = uploaded<float>(stream, {2}), c = uploaded<float>(stream, {1});
  EXPECT_EQ(stream.device().supports(Feature::gemm), Support::none);
  EXPECT_THAT(([&] {
                gemm(stream, {c, 1, 1}, {a, 1, 1}, {a, 1, 1});
              }),
              FailsWith(ErrorCode::unsupported, "OARLOCK_CLBLAST_LIBRARY"));
  EXPECT_THAT(downloaded<float>(stream, c), ElementsAre(1));
}

}  // namespace
}  // namespace oarlock::test
