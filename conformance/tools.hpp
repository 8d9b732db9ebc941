// What the tests share. Work captures the handles here by value, so a test that ends early leaves
// nothing dangling.
#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "harness.hpp"

namespace oarlock::conformance {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using Bytes = std::vector<std::uint8_t>;

inline constexpr std::size_t kib = 1024, mib = 1024 * kib;
/// Two staging chunks and a ragged piece of a third.
inline constexpr std::size_t several_chunks = 8 * mib + 4099;
/// How long to wait for what must happen, and how long to give what must not.
inline constexpr auto patience = 20s;
inline constexpr auto a_moment = 5ms;

// ---- Devices ----

[[nodiscard]] bool has(Device device, Feature feature);
/// Each of these skips the test unless the device qualifies.
void need(Device device, Feature feature);
void need_tasks_on_the_host(Device device);
/// Another selected device of the same backend.
[[nodiscard]] Device sibling_of(Device device);
/// A simulated accelerator of the suite's own.
[[nodiscard]] Device spare_accelerator();
/// A device of another backend.
[[nodiscard]] Device stranger_to(Device device);

// ---- Bytes ----

/// The same numbers on every machine.
class Random {
 public:
  explicit Random(std::uint64_t seed) : state_(seed) {}
  std::size_t below(std::size_t bound);

 private:
  std::uint64_t state_;
};

/// Bytes that differ by seed, and whose period divides no power of two.
[[nodiscard]] Bytes noise(std::size_t size, unsigned seed = 0);
[[nodiscard]] Buffer buffer_of(const Stream& stream, const Bytes& bytes,
                               MemoryKind kind = MemoryKind::device);
[[nodiscard]] Bytes contents(const Stream& stream, View view);
void check_same(const Bytes& actual, const Bytes& expected, SourceLine where = SourceLine::here());
void check_holds(const Stream& stream, View view, const Bytes& expected,
                 SourceLine where = SourceLine::here());

/// Where a range starts: an allocation and an offset, or null and an address.
using Place = std::pair<void*, std::uintptr_t>;
[[nodiscard]] Place place_of(View view);
[[nodiscard]] Place place_of(const Task& task, View view);
[[nodiscard]] bool overlap(Place first, Place second, std::size_t bytes);
/// Wraps `owner`'s memory again, as if another library had allocated it. Where there are no
/// pointers that is the vendor's whole allocation, up to the end of `owner`.
[[nodiscard]] Buffer adopt_memory_of(const Stream& stream, View owner, AdoptOptions options = {});

// ---- Order ----

/// Turns the race checker on for a scope.
class Checking {
 public:
  Checking() { set_race_checking(true); }
  Checking(const Checking&) = delete;
  Checking& operator=(const Checking&) = delete;
  ~Checking() { set_race_checking(was_on_); }

 private:
  const bool was_on_ = race_checking();
};

class Gate {
 public:
  Gate();
  void open() const;
  /// Waits until it is open, and says whether it is.
  bool pass(Timeout at_most = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Keeps later work on a stream from starting, until it is released or destroyed. With `at_most`
/// it also ends by itself, for tests whose own thread may rightly be made to wait.
class Hold {
 public:
  explicit Hold(const Stream& stream, Timeout at_most = {});
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold() { release(); }
  void release() const { gate_.open(); }

 private:
  Gate gate_;
};

/// A record of what ran, in order, from any thread.
class Trail {
 public:
  Trail();
  void add(std::string_view step) const;
  [[nodiscard]] std::string text() const;
  /// Each adds `step` when it is called.
  [[nodiscard]] Function<void()> call(const std::string& step) const;
  [[nodiscard]] Function<void(Task&)> task(const std::string& step) const;
  /// Adds the name of the error's code, or "ok".
  [[nodiscard]] Function<void(const Error*)> outcome() const;
  /// Whether any other copy, or a function made above, is still alive.
  [[nodiscard]] bool captured() const { return state_.use_count() > 1; }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Enqueues a task that throws "boom".
void break_stream(const Stream& stream);
/// Lets work that wrongly does not wait show itself.
void give_a_moment(const Stream& stream);
/// Polls `stream`, which a seeded device needs in order to advance, until the condition holds.
void poll_until(const Stream& stream, Function<bool()> condition,
                SourceLine where = SourceLine::here());
/// Runs body(0) to body(count - 1), each on a new thread, and rethrows the first exception.
void on_threads(int count, Function<void(int)> body);

}  // namespace oarlock::conformance
