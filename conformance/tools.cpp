#include "tools.hpp"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <exception>
#include <mutex>
#include <thread>

namespace oarlock::conformance {

bool has(Device device, Feature feature) { return device.supports(feature) != Support::none; }

void need(Device device, Feature feature) {
  if (!has(device, feature)) skip("the device lacks " + std::string(to_string(feature)));
}

void need_tasks_on_the_host(Device device) {
  if (device.backend() != "cpu" && device.backend() != "sim") {
    skip("this device's tasks cannot touch its memory from the host");
  }
  need(device, Feature::pointers);
}

Device sibling_of(Device device) {
  if (devices(device.backend()).size() > 1) {
    for (const Device other : selected_devices()) {
      if (other.backend() == device.backend() && other != device) return other;
    }
  }
  skip("no second " + std::string(device.backend()) + " device is selected");
}

Device spare_accelerator() {
  static const Device spare = sim::add_device({.memory_bytes = 256 * mib});
  return spare;
}

Device stranger_to(Device device) {
  return device.backend() == "cpu" ? spare_accelerator() : Device("cpu");
}

std::size_t Random::below(std::size_t bound) {
  state_ = state_ * 6364136223846793005U + 1442695040888963407U;
  return (state_ >> 33) % bound;
}

Bytes noise(std::size_t size, unsigned seed) {
  constexpr std::size_t period = 8191;
  Bytes bytes(size);
  std::uint8_t* data = bytes.data();
  Random random(seed);
  for (std::size_t at = 0; at < size && at < period; ++at) data[at] = random.below(256);
  for (std::size_t at = period; at < size; at += period) {
    std::memcpy(data + at, data, std::min(period, size - at));
  }
  return bytes;
}

Buffer buffer_of(const Stream& stream, const Bytes& bytes, MemoryKind kind) {
  Buffer buffer =
      kind == MemoryKind::host ? stream.allocate_host(bytes.size()) : stream.allocate(bytes.size());
  stream.upload(buffer, bytes);
  return buffer;
}

Bytes contents(const Stream& stream, View view) {
  Bytes bytes(view.size());
  stream.download(bytes, view);
  return bytes;
}

void check_same(const Bytes& actual, const Bytes& expected, SourceLine where) {
  check_equal(actual.size(), expected.size(), "the size", where);
  if (actual == expected) return;
  const auto at =
      std::mismatch(actual.begin(), actual.end(), expected.begin()).first - actual.begin();
  fail("byte " + describe(at) + " of " + describe(actual.size()) + " is " + describe(actual[at]) +
           ", not " + describe(expected[at]),
       where);
}

void check_holds(const Stream& stream, View view, const Bytes& expected, SourceLine where) {
  check_same(contents(stream, view), expected, where);
}

Place place_of(View view) {
  if (!has(view.device(), Feature::pointers)) return {view.native_memory(), view.native_offset()};
  return {nullptr, reinterpret_cast<std::uintptr_t>(view.data())};
}

Place place_of(const Task& task, View view) {
  if (!has(task.device(), Feature::pointers)) {
    return {task.native_memory(view), task.native_offset(view)};
  }
  return {nullptr, reinterpret_cast<std::uintptr_t>(task.data(view))};
}

bool overlap(Place first, Place second, std::size_t bytes) {
  return first.first == second.first && first.second < second.second + bytes &&
         second.second < first.second + bytes;
}

struct Gate::State {
  std::mutex mutex;
  std::condition_variable opened;
  bool open = false;
};

Gate::Gate() : state_(std::make_shared<State>()) {}

void Gate::open() const {
  const std::lock_guard lock(state_->mutex);
  state_->open = true;
  state_->opened.notify_all();
}

bool Gate::pass(Timeout at_most) const {
  std::unique_lock lock(state_->mutex);
  const auto is_open = [&] { return state_->open; };
  if (at_most) return state_->opened.wait_for(lock, *at_most, is_open);
  state_->opened.wait(lock, is_open);
  return true;
}

Hold::Hold(const Stream& stream, Timeout at_most) {
  stream.call({}, [gate = gate_, at_most] { gate.pass(at_most); });
}

struct Trail::State {
  std::mutex mutex;
  std::string text;
};

Trail::Trail() : state_(std::make_shared<State>()) {}

void Trail::add(std::string_view step) const {
  const std::lock_guard lock(state_->mutex);
  state_->text += step;
}

std::string Trail::text() const {
  const std::lock_guard lock(state_->mutex);
  return state_->text;
}

Function<void()> Trail::call(const std::string& step) const {
  return [*this, step] { add(step); };
}

Function<void(Task&)> Trail::task(const std::string& step) const {
  return [*this, step](Task&) { add(step); };
}

Function<void(const Error*)> Trail::outcome() const {
  return [*this](const Error* error) { add(error != nullptr ? to_string(error->code()) : "ok"); };
}

void break_stream(const Stream& stream) {
  stream.submit({}, [](Task&) { throw std::runtime_error("boom"); });
}

void give_a_moment(const Stream& stream) {
  const auto error = error_from(ATTEMPT(stream.synchronize(a_moment)));
  if (error && error->code() != ErrorCode::timeout) throw Error(*error);
}

void poll_until(const Stream& stream, Function<bool()> condition, SourceLine where) {
  for (const auto deadline = Clock::now() + patience; !condition();) {
    if (Clock::now() > deadline) fail("what the test waits for here never happened", where);
    static_cast<void>(stream.done());
    std::this_thread::sleep_for(50us);
  }
}

void on_threads(int count, Function<void(int)> body) {
  const Gate start;
  std::vector<std::exception_ptr> errors(count);
  std::vector<std::thread> threads(count);
  for (int index = 0; index < count; ++index) {
    threads[index] = std::thread([&, index] {
      try {
        start.pass();
        body(index);
      } catch (...) {
        errors[index] = std::current_exception();
      }
    });
  }
  start.open();
  for (std::thread& thread : threads) thread.join();
  for (const std::exception_ptr& error : errors) {
    if (error) std::rethrow_exception(error);
  }
}

}  // namespace oarlock::conformance
