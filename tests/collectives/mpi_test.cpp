// Real MPI on this machine, over shared memory and loopback only.
#include <gmock/gmock.h>

#include "support/process.hpp"

namespace oarlock::test {
namespace {

using testing::HasSubstr;
using Words = std::vector<std::string>;

Ended run_mpi(int ranks, const Words& program, Environment environment = {}) {
  Words words{
      MPIRUN, "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--timeout", "100",
      "-n",   std::to_string(ranks)};
  words.insert(words.end(), program.begin(), program.end());
  environment.insert(
      environment.begin(),
      {"OMPI_MCA_pml=ob1", "OMPI_MCA_btl=self,vader", "OMPI_MCA_btl_tcp_if_include=lo",
       "OMPI_MCA_oob_tcp_if_include=lo", "OMPI_MCA_plm=isolated", "OMPI_MCA_mpi_yield_when_idle=1",
       "OMPI_MCA_btl_vader_single_copy_mechanism=none", "OMPI_MCA_memory=^patcher",
       "OARLOCK_FAKE=strict=1,devices=3"});
  return run_program(words, environment);
}

void expect_ranks_pass(int ranks, const std::string& filter, const Environment& environment = {}) {
  const Ended ended =
      run_mpi(ranks, {MPI_RANK, "--gtest_color=no", "--gtest_filter=" + filter}, environment);
  EXPECT_EQ(ended.status, 0) << ended.out << ended.err;
  EXPECT_THAT(ended.out, testing::ContainsRegex("PASSED +\\] [1-9]"));
}

TEST(UnderMpirun, TwoRanksKeepEveryPromise) {
  std::string gate = testing::TempDir() + "gate-XXXXXX";
  close(mkstemp(gate.data()));
  expect_ranks_pass(2, "Late.*:Mpi/*:Always.*", {"GATE=" + gate});
}

TEST(UnderMpirun, ThreeRanksOnUnlikeDevicesKeepEveryPromise) {
  expect_ranks_pass(3, "NativeWorld.*:Mpi/*-*Timeout*", {"MIXED=1"});
}

TEST(UnderMpirun, FourRanksOverTcpKeepEveryPromise) {
  expect_ranks_pass(4, "Mpi/*-*Timeout*", {"OMPI_MCA_btl=self,tcp"});
}

TEST(UnderMpirun, WorldStartsAVendorsLibrary) { expect_ranks_pass(1, "Single.*"); }

TEST(UnderMpirun, AProgramMayOwnMpi) { expect_ranks_pass(2, "OwnMpi.*"); }

TEST(UnderMpirun, KillingARankMidOperationFailsTheOthersAndHangsNobody) {
  const Ended ended = run_mpi(3, {"--enable-recovery", MPI_RANK, "--gtest_filter=Killed.*"});
  EXPECT_THAT(ended.out, HasSubstr("rank 0 survived")) << ended.err;
  EXPECT_THAT(ended.out, HasSubstr("rank 2 survived"));
  EXPECT_THAT(ended.err, testing::Not(HasSubstr("time limit")));
  EXPECT_THAT(ended.err, testing::Not(HasSubstr("finalising")));
}

TEST(UnderMpirun, ARankThatExitsWithAFailureEndsTheJob) {
  const Ended ended = run_mpi(2, {MPI_RANK, "--gtest_filter=Exits.*"});
  EXPECT_EQ(ended.status, 3) << ended.out << ended.err;
  EXPECT_THAT(ended.err, testing::Not(HasSubstr("time limit")));
}

TEST(UnderMpirun, AMissingPluginIsAnErrorAndNotASingleRank) {
  for (const char* launcher : {"OMPI_COMM_WORLD_SIZE=2", "SLURM_STEP_NUM_TASKS=2", "PMIX_RANK=0"}) {
    const Ended ended = run_program({MPI_RANK, "--gtest_filter=Always.TheRanks*"},
                                    {launcher, "OARLOCK_MPI_LIBRARY=/absent/plugin.so"});
    EXPECT_EQ(ended.status, 1);
    EXPECT_THAT(ended.out, HasSubstr("needs the MPI plugin"));
  }
}

TEST(UnderMpirun, PyTorchsVariablesMayRepeatOrLagItsOwn) {
  for (const char* size : {"WORLD_SIZE=1", "WORLD_SIZE=2"}) {
    expect_ranks_pass(2, "Always.TheRanks*", {"RANK=0", size});
  }
}

TEST(UnderAnotherLauncher, WorldIsAnErrorWithTheRemedyAndNotASingleRank) {
  const std::pair<Environment, const char*> cases[] = {
      {{"RANK=1", "WORLD_SIZE=2"}, "Communicator::join"},
      {{"PADDLE_TRAINER_ID=0", "PADDLE_TRAINERS_NUM=2"}, "Communicator::join"},
      {{"PMI_RANK=0", "PMI_SIZE=2"}, "use the launcher of the MPI"},
      {{"PMI_RANK=1"}, "use the launcher of the MPI"},
      {{"PMI_RANK=0", "MPI_LOCALNRANKS=2"}, "use the launcher of the MPI"},
      {{"SLURM_PROCID=0", "SLURM_STEP_NUM_TASKS=2"}, "--mpi=pmix"},
      {{"SLURM_PROCID=0", "SLURM_NTASKS=2", "SLURM_STEP_ID=0"}, "--mpi=pmix"},
      {{"SLURM_PROCID=1", "SLURM_NTASKS=2"}, "--mpi=pmix"}};
  for (auto [environment, remedy] : cases) {
    environment.insert(environment.end(), {"OMPI_MCA_ess_singleton_isolated=1", "OMPI_MCA_pml=ob1",
                                           "OMPI_MCA_btl=self"});
    const Ended ended = run_program({MPI_RANK, "--gtest_filter=Always.TheRanks*"}, environment);
    EXPECT_EQ(ended.status, 1) << environment[0] << ended.err;
    EXPECT_THAT(ended.out, HasSubstr(remedy)) << environment[0];
  }
}

#ifdef OARLOCK_COMMAND
TEST(UnderMpirun, BenchReportsAllReduceBySizeOnce) {
  const Ended ended = run_mpi(2, {OARLOCK_COMMAND, "bench", "--device", "cpu", "--size", "100k",
                                  "--milliseconds", "1", "--json"});
  EXPECT_EQ(ended.status, 0) << ended.err;
  for (const char* text : {"\"ranks\": 2", "\"bytes\": 8,", "\"bytes\": 102400", "bus_bytes_per"}) {
    EXPECT_THAT(ended.out, HasSubstr(text));
  }
  EXPECT_EQ(ended.out.find("\"ranks\""), ended.out.rfind("\"ranks\""));
}
#endif

#ifdef EXAMPLE
TEST(UnderMpirun, TheTensorParallelExampleMatchesOneDevice) {
  const Ended ended = run_mpi(2, {EXAMPLE, "cpu"});
  EXPECT_EQ(ended.status, 0) << ended.err;
  EXPECT_THAT(ended.out, HasSubstr("rank 1 of 2 on cpu:0 through mpi: matches"));
}
#endif

}  // namespace
}  // namespace oarlock::test
