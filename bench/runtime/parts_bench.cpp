// Declaring many blocks, and copying many pieces, on cpu.
#include <numeric>
#include <random>

#include "raw_api.hpp"

namespace oarlock::bench {
namespace {

// `count` of the first `among` numbers, in no order.
std::vector<std::int32_t> some_of(std::size_t among, std::size_t count, unsigned seed) {
  std::vector<std::int32_t> numbers(among);
  std::iota(numbers.begin(), numbers.end(), 0);
  std::shuffle(numbers.begin(), numbers.end(), std::mt19937(seed));
  numbers.resize(count);
  return numbers;
}

// The mean time to make a Blocks and submit a task with it. Every task names other blocks. Two
// streams take turns, each with every other block of the cache, and neither waits for the other or
// is waited for. So the checker forgets nothing, and must compare their blocks.
double microseconds_to_declare(Device device, std::size_t count) {
  constexpr std::size_t block_bytes = 64, tasks = 64;
  const Stream streams[] = {Stream(device), Stream(device)};
  const Buffer cache = streams[0].allocate(8 * count * block_bytes);
  std::vector<std::vector<std::int32_t>> tables;
  for (unsigned task = 0; task < tasks; ++task) {
    for (std::int32_t& index : tables.emplace_back(some_of(4 * count, count, task))) {
      index = 2 * index + static_cast<std::int32_t>(task % 2);
    }
  }
  std::vector<double> rounds(5);
  for (double& round : rounds) {
    const auto start = std::chrono::steady_clock::now();
    for (std::size_t task = 0; task < tasks; ++task) {
      streams[task % 2].submit({writes(cache, Blocks(block_bytes, tables[task]))}, [](Task&) {});
    }
    const std::chrono::duration<double, std::micro> time = std::chrono::steady_clock::now() - start;
    round = time.count() / tasks;
    device.synchronize();
  }
  std::sort(rounds.begin(), rounds.end());
  return rounds[rounds.size() / 2];
}

void measure_blocks(Device device, bool checking, double target) {
  set_race_checking(checking);
  const double few = microseconds_to_declare(device, 4096);
  const double many = microseconds_to_declare(device, 100'000);
  set_race_checking(false);
  const double scaled = target * 100'000 / 4096;
  const char* state = checking ? "on" : "off";
  std::printf("4,096 blocks, checking %-11s %9.1f us %22s time < %.0f us: %s\n", state, few, "",
              target, few < target ? "met" : "MISSED");
  std::printf("100,000 blocks, checking %-9s %9.1f us %21.2f  time < %.0f us: %s\n", state, many,
              many / 100'000 / (few / 4096), scaled, many < scaled ? "met" : "MISSED");
}

void measure_pieces(Device device) {
  constexpr std::size_t count = 4096, bytes = 16 << 10;
  const Stream stream(device);
  const Buffer to = stream.allocate(count * bytes), from = stream.allocate(count * bytes);
  stream.fill(from, 1.F);
  const auto destinations = some_of(count, count, 1), sources = some_of(count, count, 2);
  std::vector<Piece> pieces;
  for (std::size_t index = 0; index < count; ++index) {
    pieces.push_back({destinations[index] * bytes, sources[index] * bytes, bytes});
  }
  const Pairing pairing = pair_up(
      31,
      [&] {
        stream.copy_pieces(to, from, pieces);
        stream.synchronize();
      },
      [&] {
        stream.copy(to, from);
        stream.synchronize();
      });
  print_rate("4,096 pieces, beside one copy", pairing, 1e-9 * count * bytes, "GB/s", 0.8);
}

}  // namespace
}  // namespace oarlock::bench

int main() {
  return oarlock::bench::run_on_first_device("cpu", [](oarlock::Device cpu) {
    oarlock::bench::measure_blocks(cpu, false, 20);
    oarlock::bench::measure_blocks(cpu, true, 1000);
    oarlock::bench::measure_pieces(cpu);
  });
}
