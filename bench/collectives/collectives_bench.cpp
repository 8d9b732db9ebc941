// All-reduce on cpu, with its synchronize, beside MPI_Allreduce called directly on the same
// buffers. Started by itself, it runs two ranks under mpirun. The ranks must repeat in step, so it
// keeps its own time.
#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include <oarlock/oarlock.hpp>

namespace {

using namespace oarlock;
using Clock = std::chrono::steady_clock;

/// The mean seconds of a call, on the slowest rank.
template <class Call>
double time_turn(int calls, Call call) {
  MPI_Barrier(MPI_COMM_WORLD);
  const auto start = Clock::now();
  for (int index = 0; index < calls; ++index) call();
  double seconds = std::chrono::duration<double>(Clock::now() - start).count() / calls;
  MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return seconds;
}

void compare(const Communicator& world, std::size_t bytes, bool in_place) {
  constexpr int turns = 15;
  const int calls = static_cast<int>(std::clamp<std::size_t>((8 << 20) / bytes, 1, 1000));
  const Stream stream(world.device());
  const Buffer source = stream.allocate(bytes), other = stream.allocate(bytes);
  const View result = in_place ? source : other;
  stream.zero(source);
  stream.zero(other);
  stream.synchronize();
  const void* const input = in_place ? MPI_IN_PLACE : source.data();
  void* const output = result.data();

  std::vector<double> ours, theirs;
  for (int turn = 0; turn < turns; ++turn) {
    ours.push_back(time_turn(calls, [&] {
      world.all_reduce(stream, result, source, DataType::f32, Reduction::sum);
      stream.synchronize();
    }));
    theirs.push_back(time_turn(calls, [&] {
      MPI_Allreduce(input, output, static_cast<int>(bytes / sizeof(float)), MPI_FLOAT, MPI_SUM,
                    MPI_COMM_WORLD);
    }));
  }
  std::ranges::sort(ours);
  std::ranges::sort(theirs);
  const double our_time = ours[turns / 2] * 1e6, their_time = theirs[turns / 2] * 1e6;
  if (world.rank() != 0) return;
  std::printf("%8s %-9s %12.2f %12.2f %+12.2f %11.2f\n", format_bytes(bytes).c_str(),
              in_place ? "in place" : "", our_time, their_time, our_time - their_time,
              their_time / our_time);
}

}  // namespace

int main(int /*count*/, char** words) {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr && std::getenv("PMI_SIZE") == nullptr) {
    for (const char* permit : {"OMPI_ALLOW_RUN_AS_ROOT", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
                               "OMPI_MCA_hwloc_base_use_hwthreads_as_cpus"}) {
      setenv(permit, "1", 0);
    }
    setenv("OMPI_MCA_btl", "self,vader", 0);
    setenv("OMPI_MCA_oob_tcp_if_include", "lo", 0);
    setenv("OMPI_MCA_plm", "isolated", 0);
    execl(MPIRUN, MPIRUN, "-n", "2", words[0], nullptr);
    std::perror(MPIRUN);
    return 1;
  }
  const Communicator world = Communicator::world(Device("cpu"));
  if (world.rank() == 0) {
    std::printf("%d ranks%11s %12s %12s %12s %11s\n", world.size(), "", "oarlock, us", "MPI, us",
                "more, us", "rate / MPI");
  }
  for (const std::size_t bytes : {8, 4 << 10, 64 << 10, 256 << 10, 1 << 20, 64 << 20})
    compare(world, bytes, false);
  compare(world, 64 << 20, true);
}
