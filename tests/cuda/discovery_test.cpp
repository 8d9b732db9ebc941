#include <dlfcn.h>

#include <filesystem>
#include <fstream>

#include "cuda/fixture.hpp"

namespace oarlock::test {
namespace {

std::string fake_folder(const std::string& name) { return OARLOCK_FAKES_DIR "/" + name; }

BackendStatus cuda_status() {
  static_cast<void>(devices("cuda"));
  for (const BackendStatus& status : backends()) {
    if (status.name == "cuda") return status;
  }
  return {};
}

/// The same calm answer each time, and the CPU works.
template <class... Texts>
void expect_no_gpus_because(const Texts&... texts) {
  const BackendStatus status = cuda_status();
  EXPECT_EQ(status.device_count, 0);
  EXPECT_THAT(status.problem, AllOf(HasSubstr(texts)...));
  EXPECT_EQ(cuda_status().problem, status.problem);
  EXPECT_THAT([] { static_cast<void>(Device("cuda:0")); }, FailsWith(ErrorCode::not_found));
  const Stream stream(Device("cpu"));
  const Buffer buffer = uploaded<int>(stream, {7});
  EXPECT_THAT(downloaded<int>(stream, buffer), ElementsAre(7));
}

/// backends() lists every backend, and OpenCL is not the subject here.
bool ran_afresh(Environment environment) {
  environment.emplace_back("OARLOCK_OPENCL_LIBRARY=/nonexistent");
  return ran_in_fresh_process(environment);
}

std::vector<std::string> uuids() {
  std::vector<std::string> found;
  for (const Device& device : devices("cuda")) found.push_back(device.info().uuid);
  return found;
}

TEST(CudaDiscovery, ReportsWhatTheDriverSaysAndOpensNoDevice) {
  if (ran_afresh({"OARLOCK_FAKE=devices=3,memory=6g"})) return;
  ASSERT_THAT(devices("cuda"), SizeIs(3));
  const Device last("gpu:2");
  const DeviceInfo& info = last.info();
  EXPECT_EQ(last.id(), "cuda:2");
  EXPECT_EQ(info.memory_bytes, 6144 * mib);
  EXPECT_EQ(info.warp_size, 32);
  EXPECT_EQ(info.shared_bytes_per_group, 227U << 10);
  EXPECT_EQ(info.pci_address, "0000:12:00.0");
  EXPECT_TRUE(!info.name.empty() && info.compute_units > 0);
  EXPECT_EQ(info.driver_version, (Version{13, 0, 0}));
  EXPECT_THAT(info.uuid, MatchesRegex("GPU-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"));
  ASSERT_TRUE(info.compute_capability);
  EXPECT_EQ(info.architecture, "sm_" + std::to_string(info.compute_capability->major) +
                                   std::to_string(info.compute_capability->minor));
  EXPECT_EQ(last.supports(Feature::virtual_memory), Support::native);
  EXPECT_TRUE(last.can_access(Device("cuda:0")));
  EXPECT_EQ(default_device().id(), "cuda:0");
  EXPECT_EQ(cuda_status().library, fake_folder("cuda/libcuda.so.1"));
  EXPECT_EQ(oarlock_fake_opened("cuda"), 0U);
}

TEST(CudaDiscovery, UsingTheCpuLoadsNoDriver) {
  if (ran_afresh({})) return;
  Stream(Device("cpu")).synchronize();
  EXPECT_EQ(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), nullptr);
}

TEST(CudaDiscovery, VisibleDevicesIsAppliedOnceEvenIfSetAfterLoading) {
  if (ran_afresh({"OARLOCK_FAKE=devices=3"})) return;
  setenv("CUDA_VISIBLE_DEVICES", "2,0", 1);
  ASSERT_THAT(devices("cuda"), SizeIs(2));
  const Stream stream(Device("cuda:0"));
  EXPECT_EQ(oarlock_fake_opened("cuda"), 0b100U);
}

TEST(CudaDiscovery, VisibleDevicesMayHoldAUuidOrItsPrefix) {
  if (const char* expected = std::getenv("EXPECTED_UUID")) {
    EXPECT_THAT(uuids(), ElementsAre(expected));
    return;
  }
  const std::string uuid = uuids().at(1);
  for (const std::string& value : {uuid, uuid.substr(0, 12)}) {
    EXPECT_TRUE(ran_afresh({"CUDA_VISIBLE_DEVICES=" + value, "EXPECTED_UUID=" + uuid}));
  }
}

TEST(CudaDiscovery, BlankVisibleDevicesMeansNoGpus) {
  if (ran_afresh({"CUDA_VISIBLE_DEVICES="}) && ran_afresh({"CUDA_VISIBLE_DEVICES=  "}) &&
      ran_afresh({"CUDA_VISIBLE_DEVICES=-1"})) {
    return;
  }
  expect_no_gpus_because("CUDA_VISIBLE_DEVICES");
}

TEST(CudaDiscovery, TheLaunchersVariableSelectsGpus) {
  if (ran_afresh({"OARLOCK_FAKE=devices=3", "FLAGS_selected_gpus=2,0"})) return;
  EXPECT_THAT(selected_devices(), ElementsAre(Device("cuda:2"), Device("cuda:0")));
}

TEST(CudaDiscovery, AMissingDriverIsExplained) {
  if (ran_afresh({"OARLOCK_CUDA_LIBRARY=/nonexistent/libcuda.so.1"})) return;
  expect_no_gpus_because("/nonexistent/libcuda.so.1", "OARLOCK_CUDA_LIBRARY");
}

/// A folder beside the fakes', for one test's own arrangement of files.
std::string empty_folder(const std::string& name) {
  std::string folder = fake_folder(name);
  if (std::getenv("IN_FRESH_PROCESS") == nullptr) std::filesystem::remove_all(folder);
  std::filesystem::create_directories(folder);
  return folder;
}

TEST(CudaDiscovery, AnEmptyFileInTheDriversPlaceIsExplained) {
  const std::string folder = empty_folder("cuda_empty_file");
  std::ofstream(folder + "/libcuda.so.1").flush();
  if (ran_afresh({"LD_LIBRARY_PATH=" + folder})) return;
  expect_no_gpus_because(folder + "/libcuda.so.1");
}

TEST(CudaDiscovery, TheToolkitsStubIsExplained) {
  const std::string real_stub = "/usr/local/cuda/lib64/stubs/libcuda.so";
  if (ran_afresh({"LD_LIBRARY_PATH=" + fake_folder("cuda_stub")})) {
    if (std::filesystem::exists(real_stub)) {
      EXPECT_TRUE(ran_afresh({"OARLOCK_CUDA_LIBRARY=" + real_stub}));
    }
    return;
  }
  expect_no_gpus_because("/libcuda.so", "link-time stub", "34");
}

TEST(CudaDiscovery, TheVersionedNameWinsOverAStubBesideIt) {
  const std::string folder = empty_folder("cuda_stub_beside");
  std::error_code already_there;
  std::filesystem::create_symlink(fake_folder("cuda_stub/libcuda.so.1"), folder + "/libcuda.so",
                                  already_there);
  if (ran_afresh({"LD_LIBRARY_PATH=" + folder + ":" + fake_folder("cuda")})) return;
  ASSERT_TRUE(std::filesystem::exists(folder + "/libcuda.so"));
  EXPECT_THAT(devices("cuda"), SizeIs(2));
}

TEST(CudaDiscovery, ADriverBeforeTwelveIsExplained) {
  if (ran_afresh({"LD_LIBRARY_PATH=" + fake_folder("cuda11")})) return;
  expect_no_gpus_because("cuda11/libcuda.so.1", "12.0");
}

TEST(CudaDiscovery, ABrokenInstallationIsExplained) {
  if (ran_afresh({"OARLOCK_FAKE=init_error=803"})) return;
  expect_no_gpus_because("803", "kernel module");
}

TEST(CudaDiscovery, KunlunsImitationIsNotListedAsAGpu) {
  if (ran_afresh({"LD_LIBRARY_PATH=" + fake_folder("kunlun_cuda")})) return;
  expect_no_gpus_because("Kunlun");
}

TEST(CudaDiscovery, WithoutItsLibrariesTheDeviceStillWorks) {
  if (ran_afresh({"OARLOCK_CUBLAS_LIBRARY=/nonexistent", "OARLOCK_NVRTC_LIBRARY=/nonexistent"})) {
    return;
  }
  const Device gpu("cuda:0");
  const Stream stream(gpu);
  const Buffer a = uploaded<float>(stream, {2}), c = uploaded<float>(stream, {1});
  EXPECT_EQ(gpu.supports(Feature::gemm), Support::none);
  EXPECT_EQ(gpu.library_version("cublas"), std::nullopt);
  EXPECT_THAT(([&] {
                gemm(stream, {c, 1, 1}, {a, 1, 1}, {a, 1, 1});
              }),
              FailsWith(ErrorCode::unsupported, "OARLOCK_CUBLAS_LIBRARY"));
  EXPECT_THAT([&] { static_cast<void>(Program::compile(gpu, "//")); },
              FailsWith(ErrorCode::not_found, "OARLOCK_NVRTC_LIBRARY"));
  stream.launch(fake_kernel(gpu, "saxpy"), {}, 1, 3.0F, reads(a), writes(c));
  EXPECT_THAT(downloaded<float>(stream, c), ElementsAre(7));
}

TEST(CudaDiscovery, ALibraryThatAppearsLaterIsFound) {
  const std::string folder = empty_folder("cuda_late");
  if (ran_afresh({"OARLOCK_CUBLAS_LIBRARY=" + folder + "/libcublas.so.13",
                  "OARLOCK_NCCL_LIBRARY=" + folder + "/libnccl.so.2"})) {
    return;
  }
  const Device gpu("cuda:0");
  const Stream stream(gpu);
  const Buffer a = uploaded<float>(stream, {2}), c = stream.allocate(4);
  const auto square = [&] { gemm(stream, {c, 1, 1}, {a, 1, 1}, {a, 1, 1}); };
  EXPECT_THAT(square, FailsWith(ErrorCode::unsupported));
  EXPECT_EQ(gpu.supports(Feature::collectives), Support::emulated);
  for (const char* file : {"/libcublas.so.13", "/libnccl.so.2"}) {
    std::filesystem::create_symlink(fake_folder("cuda") + file, folder + file);
  }
  square();
  EXPECT_THAT(downloaded<float>(stream, c), ElementsAre(4));
  EXPECT_EQ(gpu.supports(Feature::collectives), Support::native);
}

}  // namespace
}  // namespace oarlock::test
