// A contestant is a process of its own, so that no library meets another's threads or symbols.
// beside_peers.py writes a line for each turn, and reads back the median seconds of one run.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <cstring>
#include <functional>
#include <iostream>
#include <random>
#include <sstream>
#include <string>
#include <vector>

namespace oarlock::bench {

/// `batch` products of m by k and k by n. With `transposed`, the weights are stored n by k.
struct Case {
  std::string type;
  std::int64_t m = 0, n = 0, k = 0, transposed = 0, batch = 0;

  [[nodiscard]] std::size_t input_bytes() const { return type == "f32" ? 4 : type == "i8" ? 1 : 2; }
  [[nodiscard]] std::size_t a_bytes() const { return batch * m * k * input_bytes(); }
  [[nodiscard]] std::size_t b_bytes() const { return batch * k * n * input_bytes(); }
  [[nodiscard]] std::size_t c_bytes() const {
    return batch * m * n * (type == "i8" ? 4 : input_bytes());
  }

  /// Random values of moderate size, since constants draw less power and so run faster.
  void fill(void* memory, std::size_t bytes) const {
    const std::uint32_t kept = type == "i8" ? ~0U : type == "f32" ? 0x80ffffff : 0x80ff80ff;
    const std::uint32_t set = type == "i8" ? 0 : type == "f32" ? 0x3f000000 : 0x3f003f00;
    static std::mt19937 random;
    std::vector<std::uint32_t> words(262147);
    for (std::uint32_t& word : words) word = (random() & kept) | set;
    for (std::size_t at = 0, most = words.size() * 4; at < bytes; at += most) {
      std::memcpy(static_cast<char*>(memory) + at, words.data(), std::min(most, bytes - at));
    }
  }
};

using Run = std::function<void()>;

inline int take_turns(Run (*prepare)(const Case&)) {
  using Clock = std::chrono::steady_clock;
  Run run;
  for (std::string line, prepared; std::getline(std::cin, line); prepared = line) {
    if (line != prepared) {
      Case next;
      std::istringstream(line) >> next.type >> next.m >> next.n >> next.k >> next.transposed >>
          next.batch;
      run = nullptr;
      run = prepare(next);
      run();
    }
    std::vector<double> seconds;
    for (const auto end = Clock::now() + std::chrono::milliseconds(20); Clock::now() < end;) {
      const auto start = Clock::now();
      run();
      seconds.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    std::ranges::sort(seconds);
    std::cout << seconds[(seconds.size() - 1) / 2] << std::endl;
  }
  return 0;
}

}  // namespace oarlock::bench
