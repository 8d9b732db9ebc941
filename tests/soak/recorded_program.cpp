#include "recorded_program.hpp"

#include <algorithm>
#include <cstring>

namespace oarlock::soak {

RecordedProgram::RecordedProgram(Dice& dice, Device device, GraphOptions options)
    : dice_(dice),
      device_(device),
      recording_(device, std::move(options)),
      streams_(1 + static_cast<int>(dice.below(3))) {}

void RecordedProgram::use(View view, Bytes& model) { memories_.push_back({view, model.data()}); }

void RecordedProgram::apply() const {
  for (const auto& effect : effects_) effect();
}

void RecordedProgram::before(int stream, Memory& memory) {
  const int last = std::exchange(memory.last_stream, stream);
  if (last >= 0) recording_.stream(stream).wait(recording_.stream(last));
}

void RecordedProgram::overwrite(int stream, Memory& memory) {
  before(stream, memory);
  Bytes bytes = dice_.bytes(memory.view.size());
  if (dice_.one_in(2)) {
    recording_.stream(stream).upload(memory.view, bytes);
  } else {
    recording_.stream(stream).fill(memory.view, bytes[0]);
    std::ranges::fill(bytes, std::uint8_t{bytes[0]});
  }
  effects_.emplace_back([bytes, model = memory.model] { std::ranges::copy(bytes, model); });
}

void RecordedProgram::copy(int stream, Memory& target, Memory& source, const Stream& through) {
  before(stream, target);
  before(stream, source);
  const std::size_t size = 1 + dice_.below(std::min(target.view.size(), source.view.size()));
  const std::size_t to = dice_.below(target.view.size() - size + 1);
  const std::size_t from = dice_.below(source.view.size() - size + 1);
  const Buffer between = through.allocate(size);
  through.copy(between, source.view.slice(from, size));
  through.copy(target.view.slice(to, size), between);
  effects_.emplace_back(
      [size, to = target.model + to, from = source.model + from] { std::memmove(to, from, size); });
}

void RecordedProgram::add_one(int stream, Memory& memory) {
  if (is_fake(device_)) return recording_.stream(stream).call({}, [] {});  // no task can touch it
  before(stream, memory);
  const auto add = [size = memory.view.size()](std::uint8_t* bytes) {
    std::for_each_n(bytes, size, [](std::uint8_t& byte) { ++byte; });
  };
  recording_.stream(stream).submit({writes(memory.view)}, [add, view = memory.view](Task& task) {
    add(task.data<std::uint8_t>(view));
  });
  effects_.emplace_back([add, model = memory.model] { add(model); });
}

void RecordedProgram::step(std::size_t largest_temporary) {
  const auto stream = static_cast<int>(dice_.below(streams_));
  Memory &one = dice_.among(memories_), &other = dice_.among(memories_);
  const std::size_t choice = dice_.below(10);
  if (choice < 2) {
    Bytes& model = temporary_models_.emplace_back(1 + dice_.below(largest_temporary));
    Buffer buffer = recording_.stream(stream).allocate(model.size());
    const View view = buffer;
    memories_.push_back({view, model.data(), std::move(buffer)});
    overwrite(stream, memories_.back());
  } else if (choice < 4 && one.temporary.size() != 0) {
    std::swap(one, memories_.back());
    memories_.pop_back();
  } else if (choice < 5) {
    add_one(stream, one);
  } else if (choice < 6 && one.temporary.size() + other.temporary.size() == 0) {
    Recording inner(device_);
    copy(stream, one, other, inner.stream());
    recording_.stream(stream).replay(inner.finish());
  } else {
    copy(stream, one, other, recording_.stream(stream));
  }
}

std::optional<Graph> RecordedProgram::record(std::size_t largest_temporary) try {
  for (std::size_t steps = dice_.below(16); steps > 0; --steps) step(largest_temporary);
  return recording_.finish();
} catch (const Error& error) {
  if (error.code() != ErrorCode::out_of_memory) throw;
  return std::nullopt;
}

}  // namespace oarlock::soak
