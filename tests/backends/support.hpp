#pragma once

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include <oarlock/oarlock.hpp>

#include "support/fails_with.hpp"

namespace oarlock::test {

using testing::Each;
using testing::HasSubstr;

inline constexpr std::size_t mib = std::size_t{1} << 20, gib = mib << 10;

inline std::string module_path(const std::string& name) { return MODULE_FOLDER "/" + name + ".so"; }

/// Ends a child process, with the test's failures on stderr.
[[noreturn]] inline void exit_with_verdict() {
  const testing::TestResult& result =
      *testing::UnitTest::GetInstance()->current_test_info()->result();
  for (int index = 0; index < result.total_part_count(); ++index) {
    const testing::TestPartResult& part = result.GetTestPartResult(index);
    std::fprintf(stderr, "line %d: %s\n", part.line_number(), part.message());
  }
  ::_exit(result.Failed() ? 1 : 0);
}

/// For what happens once in a process: settings, and loading libraries.
inline void in_fresh_process(Function<void()> body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((body(), exit_with_verdict()), testing::ExitedWithCode(0), "");
}

/// A number from /proc/self/status, such as "VmRSS:", which is in KiB.
inline std::int64_t process_status(const std::string& field) {
  std::ifstream status("/proc/self/status");
  std::int64_t value = -1;
  for (std::string word; value < 0 && status >> word;) {
    if (word == field) status >> value;
  }
  return value;
}

inline std::int64_t resident_mib() { return process_status("VmRSS:") / 1024; }

template <class T>
Buffer uploaded(const Stream& stream, const std::vector<T>& values) {
  Buffer buffer = stream.allocate(values.size() * sizeof(T));
  stream.upload(buffer, values);
  return buffer;
}

template <class T>
std::vector<T> downloaded(const Stream& stream, View view) {
  std::vector<T> values(view.size() / sizeof(T));
  stream.download(values, view);
  return values;
}

/// However few cores this machine has.
inline Stream stream_with_threads(int threads) {
  cpu::Topology machine = cpu::Topology::host();
  machine.quota.reset();
  while (static_cast<int>(machine.cpus.size()) < threads) {
    machine.cpus.push_back({.id = machine.cpus.back().id + 1});
    machine.kinds.front().cpus.push_back(machine.cpus.back().id);
  }
  return Stream(Device("cpu"),
                {.threads = cpu::ThreadPool({.threads = threads, .topology = machine})});
}

/// A square of ones times itself gives `side` everywhere.
inline bool multiplies(const Stream& stream, std::int64_t side) {
  const Buffer ones = uploaded(stream, std::vector<float>(side * side, 1));
  const Buffer result = stream.allocate(ones.size());
  gemm(stream, {result, side, side}, {ones, side, side}, {ones, side, side});
  return downloaded<float>(stream, result) == std::vector<float>(side * side, side);
}

inline bool fills_and_copies(Device device) {
  const Stream stream(device);
  const Buffer from = stream.allocate(4096), to = stream.allocate(4096);
  const Buffer staged = stream.allocate_host(4096);
  stream.fill(from, std::uint32_t{0x01020304});
  stream.copy(staged, from);
  stream.copy(to, staged);
  return downloaded<std::uint32_t>(stream, to) == std::vector<std::uint32_t>(1024, 0x01020304);
}

}  // namespace oarlock::test
