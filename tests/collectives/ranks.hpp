#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <functional>
#include <ostream>
#include <thread>
#include <vector>

#include <oarlock/oarlock.hpp>

#include "support/fails_with.hpp"

namespace oarlock::test {

using namespace std::chrono_literals;
using Numbers = std::vector<std::int32_t>;

struct Rank {
  explicit Rank(const Communicator& communicator)
      : communicator(communicator), stream(communicator.device()), index(communicator.rank()) {}

  /// A buffer that lasts as long as the rank.
  template <class T>
  View holding(const std::vector<T>& values) {
    const View view = buffers.emplace_back(stream.allocate(values.size() * sizeof(T)));
    stream.upload(view, values);
    return view;
  }
  template <class T = std::int32_t>
  [[nodiscard]] std::vector<T> contents(View view) const {
    std::vector<T> values(view.size() / sizeof(T));
    stream.download(values, view);
    return values;
  }
  void sum(View view) const {
    communicator.all_reduce(stream, view, view, DataType::i32, Reduction::sum);
  }
  /// For FailsWith.
  [[nodiscard]] std::function<void()> finishing() const {
    return [this] { stream.synchronize(60s); };
  }

  Communicator communicator;
  Stream stream;
  int index;
  std::vector<Buffer> buffers;
};

/// Those ranks of one communicator that are in this process.
using Ranks = std::vector<Rank>;

inline Ranks ranks_of(const std::vector<Communicator>& communicators) {
  return {communicators.begin(), communicators.end()};
}

struct CheckingOn {
  CheckingOn() { set_race_checking(true); }
  CheckingOn(const CheckingOn&) = delete;
  CheckingOn& operator=(const CheckingOn&) = delete;
  ~CheckingOn() { set_race_checking(before); }

  const bool before = race_checking();
};

inline void await(const std::function<bool()>& condition) {
  while (!condition()) std::this_thread::sleep_for(1ms);
}

/// Each rank sends to the next before it receives.
inline void expect_circle_found(Ranks& ranks) {
  for (Rank& rank : ranks) {
    const int next = (rank.index + 1) % rank.communicator.size();
    rank.communicator.send(rank.stream, rank.holding(Numbers(2)), next);
  }
  for (const Rank& rank : ranks) {
    EXPECT_THAT(rank.finishing(),
                FailsWith(ErrorCode::invalid_argument, "rank 0 called send of 8 bytes to rank 1",
                          "rank 1 called send", "bytes to rank 0"));
  }
}

/// A way to make ranks.
struct Group {
  const char* name;
  const char* engine;
  std::function<std::vector<Communicator>(CommunicatorOptions)> make;
  /// Returns once the other processes have called it too.
  std::function<void()> meet = [] {};

  friend void PrintTo(const Group& group, std::ostream* out) { *out << group.name; }
};

/// What every engine promises. Each program instantiates it with its own groups.
class Collectives : public testing::TestWithParam<Group> {
 protected:
  Ranks make(CommunicatorOptions options = {60s});
  [[nodiscard]] bool through_the_host() const;
  void TearDown() override;

  int size = 0;
};

/// Hooks for the program's vendors, if it has any.
void expect_vendors_untroubled();

}  // namespace oarlock::test
