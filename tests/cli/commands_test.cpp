#include "run.hpp"

namespace oarlock::test {
namespace {

using ::testing::HasSubstr;

nlohmann::json item_with(const nlohmann::json& list, const char* key, const char* value) {
  for (const auto& item : list) {
    if (item.at(key) == value) return item;
  }
  throw std::runtime_error(list.dump() + " lacks " + value);
}

std::vector<std::string> quick_demo(const char* device, const char* option = "--seconds=0") {
  std::vector<std::string> words{"demo", "--device", device, "--batch=3", option};
  if (words.back() != "--seconds=0") words.emplace_back("--seconds=0");
  return words;
}

TEST(Info, DescribesDevicesTheSelectionAndBackends) {
  const auto info = json_from({"info"}, {"OARLOCK_SIM=devices=2,memory=3GiB,without=fill+gemm",
                                         "OARLOCK_DEVICES=sim:1,cpu"});
  EXPECT_EQ(info.at("selected"), nlohmann::json::array({"sim:1", "cpu:0"}));
  const auto sim = item_with(info.at("devices"), "id", "sim:0");
  EXPECT_EQ(sim.at("memory_bytes"), 3ULL << 30);
  EXPECT_EQ(sim.at("simulated"), true);
  for (const char* unknown : {"warp_size", "numa_node", "shared_bytes_per_group"}) {
    EXPECT_TRUE(sim.at(unknown).is_null()) << unknown;
  }
  EXPECT_EQ(sim.at("pci_address"), "");
  EXPECT_EQ(sim.at("features").at("streams"), "native");
  EXPECT_EQ(sim.at("features").at("fill"), "emulated");
  EXPECT_EQ(sim.at("features").at("gemm"), "none");
  EXPECT_EQ(item_with(info.at("backends"), "name", "sim").at("device_count"), 2);
  for (const auto& backend : info.at("backends")) {
    EXPECT_EQ(backend.at("device_count") == 0, !backend.at("problem").get<std::string>().empty())
        << backend;
  }
}

TEST(Info, SaysWhatMultipliesEachType) {
  const auto devices = json_from({"info"}, {"OARLOCK_SIM=devices=1,without=bf16"}).at("devices");
  const auto on_cpu = item_with(devices, "id", "cpu:0").at("gemm");
  EXPECT_EQ(on_cpu.size(), 9);
  EXPECT_THAT(item_with(on_cpu, "c", "f64").at("provider").get<std::string>(),
              HasSubstr("kernels"));
  EXPECT_EQ(item_with(devices, "id", "sim:0").at("gemm").size(), 6);
  EXPECT_THAT(run_oarlock({"info"}).out,
              ::testing::ContainsRegex("gemm +[^\n]*f32 by bf16[^\n]*: "));
}

TEST(Info, MarksTheDefaultAndSaysWhyABackendIsAbsent) {
  const Ended ended = run_oarlock({"info"}, {"OARLOCK_DEVICES=cpu"});
  EXPECT_EQ(ended.status, 0);
  EXPECT_THAT(ended.out, ::testing::ContainsRegex("cpu:0 [^\n]*\\(default\\)"));
  EXPECT_THAT(ended.out, ::testing::ContainsRegex("sim +absent .*OARLOCK_SIM"));
}

TEST(Demo, VerifiesOnTheCpu) {
  const Ended ended = run_oarlock(quick_demo("cpu"));
  EXPECT_EQ(ended.status, 0);
  EXPECT_THAT(ended.out, ::testing::ContainsRegex("verified +yes"));
  EXPECT_EQ(ended.err, "") << "progress is for terminals";
}

TEST(Demo, VerifiesUnderHostileScheduling) {
  const auto demo = json_from(quick_demo("sim"), {"OARLOCK_SIM=seed=1"});
  EXPECT_EQ(demo.at("device"), "sim:0");
  EXPECT_EQ(demo.at("verified"), true);
  EXPECT_EQ(demo.at("activation"), "task");
  EXPECT_GT(demo.at("worst_error"), 0) << "f32 cannot equal the reference exactly";
  EXPECT_GT(demo.at("samples_per_second"), 0);
  EXPECT_GE(demo.at("peak_reserved_bytes"), demo.at("peak_in_use_bytes"));
}

TEST(Demo, ActivatesOnTheHostWhereTasksCannotTouchMemoryOrWhenAsked) {
  for (const auto& demo :
       {json_from(quick_demo("sim"), {"OARLOCK_SIM=seed=2,without=pointers+streams"}),
        json_from(quick_demo("sim", "--host-activation"))}) {
    EXPECT_EQ(demo.at("activation"), "host");
    EXPECT_EQ(demo.at("verified"), true);
  }
}

TEST(Demo, SaysWhichDeviceItPassedOverAndWhy) {
  const Environment settings{"OARLOCK_SIM=without=gemm", "OARLOCK_DEVICES=sim:0,cpu"};
  const std::vector<std::string> words{"demo", "--batch=3", "--seconds=0"};
  EXPECT_THAT(run_oarlock(words, settings).out, HasSubstr("Passed over sim:0"));
  const auto demo = json_from(words, settings);
  EXPECT_EQ(demo.at("device"), "cpu:0");
  ASSERT_EQ(demo.at("passed_over").size(), 1U);
  EXPECT_EQ(demo.at("passed_over")[0].at("device"), "sim:0");
  EXPECT_THAT(demo.at("passed_over")[0].at("reason").get<std::string>(), HasSubstr("gemm"));
}

TEST(Demo, FailsClearlyWithoutGemmOrMemory) {
  const auto no_gemm = json_from(quick_demo("sim"), {"OARLOCK_SIM=without=gemm"}, 1).at("error");
  EXPECT_EQ(no_gemm.at("code"), "unsupported");
  EXPECT_THAT(no_gemm.at("message").get<std::string>(), HasSubstr("needs gemm"));
  EXPECT_EQ(json_from(quick_demo("sim"), {"OARLOCK_MEMORY_LIMIT=1MiB"}, 1).at("error").at("code"),
            "out_of_memory");
}

TEST(Check, CountsItsTestsAndGivesEachSkipAReason) {
  const auto check =
      json_from({"check", "--device", "sim", "--filter", "gemm:"}, {"OARLOCK_SIM=without=gemm"});
  EXPECT_GT(check.at("passed"), 0);
  EXPECT_EQ(check.at("failed"), 0);
  EXPECT_GT(check.at("skipped"), 0);
  EXPECT_EQ(check.at("passed").get<int>() + check.at("skipped").get<int>(),
            check.at("tests").size());
  EXPECT_THAT(item_with(check.at("tests"), "outcome", "skipped").at("detail").get<std::string>(),
              HasSubstr("gemm"));
}

TEST(Check, ExitsWithOneWhenATestFails) {
  const auto check = json_from({"check", "--device", "sim", "--filter", "fill: larger"},
                               {"OARLOCK_SIM=memory=4MiB"}, 1);
  EXPECT_EQ(check.at("failed"), 1);
  EXPECT_THAT(check.at("tests").at(0).at("detail").get<std::string>(), HasSubstr("out_of_memory"));
}

TEST(Check, RefusesAFilterThatMatchesNothing) {
  expect_bad_input({"check", "--device", "cpu", "--filter", "unicorn"}, "unicorn");
}

TEST(Bench, MeasuresEachSelectedDevice) {
  const auto devices =
      json_from({"bench", "--size", "16k", "--milliseconds", "0"}, {"OARLOCK_DEVICES=sim:0,cpu"})
          .at("devices");
  ASSERT_EQ(devices.size(), 2);
  EXPECT_EQ(devices[0].at("id"), "sim:0");
  EXPECT_GT(devices[0].at("gemm_flops_per_second"), 0);
  for (const auto& device : devices) {
    EXPECT_EQ(device.at("transfer_bytes"), 16384);
    EXPECT_GT(device.at("fill_and_wait_seconds"), 0);
    EXPECT_GT(device.at("upload_bytes_per_second"), 0);
  }
}

TEST(Bench, MeasuresItsDevicesInTheShellOfATrainingJob) {
  const auto report = json_from({"bench", "--size", "16k", "--milliseconds", "0"},
                                {"OARLOCK_DEVICES=cpu", "RANK=1", "WORLD_SIZE=4"});
  EXPECT_EQ(report.at("devices").size(), 1);
}

TEST(Bench, RefusesABadSize) {
  expect_bad_input({"bench", "--size", "2GBx"}, "2GBx");
  expect_bad_input({"bench", "--size", "0"}, "--size");
}

}  // namespace
}  // namespace oarlock::test
