#include "player.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <stdexcept>
#include <thread>

#include "recorded_program.hpp"

namespace oarlock::soak {
namespace {

bool on_host(const Buffer& buffer) {
  return buffer.kind() == MemoryKind::host || buffer.device().backend() == "cpu";
}

/// The work of a task or call: checks what it finds, and may leave other bytes.
struct Visit {
  Bytes expected, replacement;

  Visit(Dice& dice, std::uint8_t* model, std::size_t size, bool write)
      : expected(model, model + size), replacement(dice.bytes(write ? size : 0)) {
    std::copy(replacement.begin(), replacement.end(), model);
  }
  void operator()(std::uint8_t* bytes, std::string_view who) const {
    require_bytes(bytes, expected, who);
    std::copy(replacement.begin(), replacement.end(), bytes);
  }
};

// Under a limit, the program's buffers may really leave no room.
void scribble_on_workspace(Task& task, std::size_t bytes, bool limited) try {
  std::memset(task.data(task.workspace(bytes)), 1, bytes);
} catch (const Error& error) {
  require(limited && error.code() == ErrorCode::out_of_memory, error.what());
}

}  // namespace

Player::Player(Stage& stage, std::uint64_t seed)
    : stage_(stage), dice_(seed), order_(dice_, choose_streams()) {}

std::vector<Stream> Player::choose_streams() {
  std::vector<Stream> streams = stage_.streams;
  for (std::size_t own = 1 + dice_.below(most_streams - streams.size()); own > 0; --own) {
    streams.emplace_back(dice_.among(stage_.devices));
  }
  return streams;
}

std::size_t Player::any_stream() {
  if (dice_.one_in(3)) last_stream_ = dice_.below(order_.streams.size());
  return last_stream_;
}

std::optional<std::size_t> Player::stream_for(const Buffer& buffer) {
  const std::size_t first = any_stream();
  for (std::size_t step = 0; step < order_.streams.size(); ++step) {
    const std::size_t stream = (first + step) % order_.streams.size();
    if (order_.streams[stream].device() == buffer.device()) return stream;
  }
  return std::nullopt;
}

Player::Part Player::any_part() {
  Modelled& whole = dice_.among(buffers_);
  if (dice_.one_in(2)) return {whole, 0, whole.model.size()};
  const std::size_t offset = dice_.below(whole.model.size());
  return {whole, offset, 1 + dice_.below(whole.model.size() - offset)};
}

Access Player::declare(Part part, bool write) {
  Access access{part.view(), write};
  std::size_t bytes = (part.size + 23) / 24;
  while (part.size % bytes != 0) bytes = std::min(2 * bytes, part.size);
  if (dice_.one_in(4)) {
    std::vector<std::int32_t> indices(part.size / bytes);
    std::iota(indices.rbegin(), indices.rend(), 0);
    access.part = Blocks(bytes, indices);
  } else if (dice_.one_in(4)) {
    access.part = Strided{part.size / bytes, bytes};
  }
  return access;
}

Modelled Player::take_any() {
  Modelled& chosen = dice_.among(buffers_);
  if (&chosen != &buffers_.back()) std::swap(chosen, buffers_.back());
  Modelled taken = std::move(buffers_.back());
  buffers_.pop_back();
  return taken;
}

template <class Body>
auto Player::counted(Body body) {
  ++*stage_.owed;
  return [owed = stage_.owed, body = std::move(body)](auto&&... arguments) {
    body(arguments...);
    --*owed;
  };
}

std::optional<Buffer> Player::new_buffer(std::size_t size) {
  const Stream& stream = order_.streams[any_stream()];
  if (dice_.one_in(16)) {
    auto* memory = new std::uint8_t[size];
    return Buffer::adopt(stream, memory, size,
                         {.kind = MemoryKind::host,
                          .release = counted([memory, size] {
                            std::memset(memory, 0xdd, size);
                            delete[] memory;
                          }),
                          .pin = dice_.one_in(2)});
  }
  if (dice_.one_in(5)) return stream.allocate_host(size);
  const bool own = pool_ && pool_->device() == stream.device();
  const AllocateOptions options{
      .alignment = dice_.one_in(16) ? 4 * kib : 0,
      .shareable =
          dice_.one_in(32) && stream.device().supports(Feature::shareable_memory) != Support::none};
  if (options.shareable && dice_.one_in(2)) {
    const auto made = stream.device().pool().try_allocate(stream, size, options);
    return made ? std::optional(Buffer::open(stream, made->share())) : std::nullopt;
  }
  if (own) return pool_->try_allocate(stream, size, options);
  if (stage_.limited) return stream.device().pool().try_allocate(stream, size, options);
  return stream.allocate(size, options);
}

void Player::allocate() {
  const std::size_t size = 1 + dice_.below(stage_.largest_buffer >> dice_.below(4));
  if (dice_.one_in(24)) return reserve(size);
  std::optional<Buffer> buffer = new_buffer(size);
  if (!buffer) {
    ++stage_.refusals;
    if (!buffers_.empty()) free();
    return;
  }
  buffers_.push_back({std::move(*buffer), Bytes(size)});
  const Part all{buffers_.back(), 0, size};
  ++stage_.operations;
  dice_.one_in(2) ? fill(all) : upload(all);
}

void Player::reserve(std::size_t size) {
  const Stream& stream = order_.streams[any_stream()];
  if (stream.device().supports(Feature::virtual_memory) == Support::none) return;
  buffers_.push_back({stream.device().pool().reserve(stream, size), Bytes(size), {}, true});
  renew(buffers_.back());
}

// Forgets all earlier uses, so only the library keeps the new contents from those that are pending.
void Player::renew(Modelled& reservation) {
  order_.streams[any_stream()].decommit(reservation.buffer);
  reservation.uses = {};
  const Stream& stream = order_.streams[any_stream()];
  try {
    if (!stream.try_commit(reservation.buffer)) stream.commit(reservation.buffer);
  } catch (const Error& error) {
    require(stage_.limited && error.code() == ErrorCode::out_of_memory, error.what());
    ++stage_.refusals;
    if (&reservation != &buffers_.back()) std::swap(reservation, buffers_.back());
    return buffers_.pop_back();
  }
  fill({reservation, 0, reservation.model.size()});
}

// Often with a reader still to come, on any stream, which memory reused too early would upset.
void Player::free() {
  Modelled doomed = take_any();
  if (dice_.one_in(2)) return;
  const Part all{doomed, 0, doomed.model.size()};
  if (!buffers_.empty() && dice_.one_in(2)) {
    copy(all);
  } else {
    task(all);
  }
  ++stage_.operations;
}

void Player::upload(Part part) {
  const std::size_t stream = any_stream();
  const Bytes bytes = dice_.bytes(part.size);
  order_.before(stream, part.whole.uses, true);
  order_.streams[stream].upload(part.view(), bytes);
  std::copy(bytes.begin(), bytes.end(), part.model());
}

void Player::download(Part part) {
  const std::size_t stream = any_stream();
  Bytes bytes(part.size);
  order_.before(stream, part.whole.uses, false);
  order_.streams[stream].download(bytes, part.view());
  require_bytes(bytes.data(), part.expected(), "a download");
}

void Player::fill(Part part) {
  const auto stream = on_host(part.whole.buffer) ? any_stream() : stream_for(part.whole.buffer);
  if (!stream) return upload(part);
  order_.before(*stream, part.whole.uses, true);
  const auto with = [&](auto pattern) {
    order_.streams[*stream].fill(part.view(), pattern);
    for (std::size_t at = 0; at < part.size; at += sizeof pattern) {
      std::memcpy(part.model() + at, &pattern, sizeof pattern);
    }
  };
  const std::uint64_t bits = dice_.roll() * std::uint64_t{0x100000001b3};
  if (part.size % 8 == 0) return with(bits);
  if (part.size % 4 == 0) return with(static_cast<std::uint32_t>(bits));
  if (part.size % 2 == 0) return with(static_cast<std::uint16_t>(bits));
  with(static_cast<std::uint8_t>(bits));
}

void Player::copy(Part part) {
  Part target = any_part();
  if (&target.whole == &part.whole) return fill(part);
  part.size = target.size = std::min(part.size, target.size);
  if (dice_.one_in(4)) return copy_rows(target, part);
  if (dice_.one_in(4)) return copy_pieces(target, part);
  const std::size_t stream = any_stream();
  order_.before(stream, part.whole.uses, false);
  order_.before(stream, target.whole.uses, true);
  order_.streams[stream].copy(target.view(), part.view());
  std::memcpy(target.model(), part.model(), part.size);
}

void Player::copy_rows(Part target, Part source) {
  const std::size_t count = 1 + dice_.below(std::min(source.size, dice_.one_in(16) ? 100UL : 6UL));
  const std::size_t widest = source.size / count;
  const std::size_t bytes = 1 + dice_.below(widest);
  const auto pitch = [&] {
    return dice_.one_in(3) ? bytes : widest - dice_.below(widest - bytes + 1);
  };
  const Rows rows{count, bytes, pitch(), pitch()};
  const std::size_t stream = any_stream();
  order_.before(stream, source.whole.uses, false);
  order_.before(stream, target.whole.uses, true);
  order_.streams[stream].copy(target.view(), source.view(), rows);
  for (std::size_t row = 0; row < count; ++row) {
    std::memcpy(target.model() + row * rows.destination_pitch,
                source.model() + row * rows.source_pitch, bytes);
  }
}

void Player::copy_pieces(Part target, Part source) {
  const std::size_t count = 1 + dice_.below(std::min(source.size, dice_.one_in(8) ? 40UL : 6UL));
  const std::size_t slot = source.size / count;
  std::vector<Piece> pieces;
  for (std::size_t index = count; index-- > 0;) {
    const std::size_t origin = dice_.one_in(2) ? index : dice_.below(count);
    pieces.push_back({index * slot, origin * slot, dice_.one_in(2) ? slot : 1 + dice_.below(slot)});
  }
  const std::size_t stream = any_stream();
  order_.before(stream, source.whole.uses, false);
  order_.before(stream, target.whole.uses, true);
  order_.streams[stream].copy_pieces(target.view(), source.view(), pieces);
  for (const auto& [to, from, bytes] : pieces) {
    std::memcpy(target.model() + to, source.model() + from, bytes);
  }
}

void Player::task(Part part) {
  const auto stream = stream_for(part.whole.buffer);
  if (!stream) return download(part);
  const View view = part.view();
  const bool write = dice_.one_in(2);
  order_.before(*stream, part.whole.uses, write);
  const Stream& chosen = order_.streams[*stream];
  const Access access = declare(part, write);
  if (is_fake(chosen.device())) {  // its tasks cannot touch memory
    return chosen.submit({access}, counted([](Task& /*task*/) {}));
  }
  const bool scratch = dice_.one_in(4), limited = stage_.limited;
  chosen.submit({access},
                counted([=, visit = Visit(dice_, part.model(), part.size, write)](Task& task) {
                  if (scratch) scribble_on_workspace(task, view.size(), limited);
                  visit(task.data<std::uint8_t>(view), "a task");
                }));
}

void Player::call(Part part) {
  if (!on_host(part.whole.buffer)) return task(part);
  const std::size_t stream = any_stream();
  const bool write = dice_.one_in(2);
  order_.before(stream, part.whole.uses, write);
  const Access access = declare(part, write);
  order_.streams[stream].call(
      {access},
      counted([bytes = part.view().data<std::uint8_t>(),
               visit = Visit(dice_, part.model(), part.size, write)] { visit(bytes, "a call"); }));
}

void Player::touch_on_host(Part part) {
  if (!on_host(part.whole.buffer)) return download(part);
  order_.before(Ordering::host, part.whole.uses, true);
  Visit(dice_, part.model(), part.size, true)(part.view().host<std::uint8_t>().data(), "the host");
}

// The callback owns a buffer, so that frees come from the library's threads too.
void Player::callback() {
  Buffer held = dice_.one_in(2) ? take_any().buffer : Buffer();
  order_.mark(any_stream()).then(counted([held = std::move(held)](const Error* error) {
    if (error != nullptr) give_up(error->what());
  }));
}

// Two graphs, perhaps in the same memory, which are dropped while their replays are pending.
void Player::replay() {
  std::optional<Graph> earlier;
  for (int graphs = 0; graphs < 2; ++graphs) {
    Modelled &one = dice_.among(buffers_), &other = dice_.among(buffers_);
    const Device device = one.buffer.device();
    if (one.buffer.kind() == MemoryKind::host || !stream_for(one.buffer)) return;
    if (earlier && (earlier->device() != device || dice_.one_in(4))) earlier.reset();
    RecordedProgram program(dice_, device, {.share_memory = earlier, .native = !dice_.one_in(4)});
    std::vector<Modelled*> named{&one};
    if (&other != &one && other.buffer.device() == device) named.push_back(&other);
    for (Modelled* each : named) program.use(each->buffer, each->model);
    earlier = program.record(stage_.largest_buffer / 4);
    require(earlier || stage_.limited, "a graph found no memory on a device without a limit");
    for (std::size_t replays = earlier ? 1 + dice_.below(2) : 0; replays > 0; --replays) {
      const std::size_t stream = stream_for(one.buffer).value();
      for (Modelled* each : named) order_.before(stream, each->uses, true);
      order_.streams[stream].replay(*earlier);
      program.apply();
    }
  }
}

void Player::pass_buffer() {
  const std::size_t stream = any_stream();
  Modelled given = take_any();
  order_.before(stream, given.uses, true);
  Stage::Parcel parcel{std::move(given), order_.mark(stream)};
  {
    const std::lock_guard lock(stage_.mutex);
    if (stage_.parcels.size() < 2) return stage_.parcels.push_back(std::move(parcel));
    std::swap(parcel, dice_.among(stage_.parcels));
  }
  const std::size_t receiver = any_stream();
  order_.streams[receiver].wait(dice_.one_in(2) ? parcel.ready : Event::open(parcel.ready.share()));
  parcel.contents.uses = {};
  order_.note(receiver, parcel.contents.uses, true);
  buffers_.push_back(std::move(parcel.contents));
}

// The failure must reach this stream's waiter, and no stream that reuses its memory.
void Player::fail_beside() {
  const Stream& neighbour = order_.streams[any_stream()];
  const Stream doomed(neighbour.device());
  doomed.wait(neighbour);
  doomed.call({}, [] { throw std::runtime_error("on purpose"); });
  if (const auto scratch = doomed.device().pool().try_allocate(doomed, 1 + dice_.below(kib))) {
    doomed.zero(*scratch);
  }
  doomed.record().then(counted([](const Error* error) {
    require(error != nullptr && error->code() == ErrorCode::task_failed, "a failure was lost");
  }));
}

// Clearing lets later work run, and hides nothing from a wait for earlier work.
void Player::fail_and_clear() {
  const Stream& neighbour = order_.streams[any_stream()];
  const Stream stream(neighbour.device());
  stream.wait(neighbour);
  stream.call({}, [] { throw std::runtime_error("on purpose"); });
  const Event failed = stream.record();
  stream.clear_error();
  stream.call({}, counted([] {}));
  stream.synchronize();
  try {
    failed.synchronize();
    give_up("clear_error hid a failure from an earlier event");
  } catch (const Error& error) {
    require(error.code() == ErrorCode::task_failed, error.what());
  }
}

// The host then runs far ahead of this stream.
void Player::slow_down() {
  order_.streams[any_stream()].call(
      {}, counted([] { std::this_thread::sleep_for(std::chrono::milliseconds(2)); }));
}

void Player::tend() {
  const std::size_t stream = any_stream();
  const Device device = order_.streams[stream].device();
  switch (dice_.below(8)) {
    case 0:
      return order_.replace(stream);
    case 1:
      pool_ = Pool(device, {.limit_bytes = (4 + dice_.below(8)) * stage_.largest_buffer,
                            .virtual_memory = dice_.one_in(2)});
      return;
    case 2:
      return device.pool(MemoryKind(dice_.below(2))).trim();
    case 3:
      return fail_beside();
    case 4:
      static_cast<void>(order_.streams[stream].done());
      return;
    case 5:
      return fail_and_clear();
    case 6:
      return slow_down();
    default:
      const MemoryInfo memory = device.memory();
      require(memory.reserved_bytes <= memory.total_bytes, "the pools have passed the limit");
  }
}

void Player::step() {
  const std::size_t choice = dice_.below(100);
  if (buffers_.empty() || (choice < 24 && buffers_.size() < most_buffers)) return allocate();
  if (choice < 40) {
    Modelled& chosen = dice_.among(buffers_);
    return chosen.reserved ? renew(chosen) : free();
  }
  if (choice < 41) return replay();
  if (choice < 62) return copy(any_part());
  if (choice < 68) return fill(any_part());
  if (choice < 73) return upload(any_part());
  if (choice < 83) return task(any_part());
  if (choice < 88) return call(any_part());
  if (choice < 90) return download(any_part());
  if (choice < 91) return touch_on_host(any_part());
  if (choice < 94) return callback();
  if (choice < 96) return pass_buffer();
  if (choice < 98) return tend();
  order_.mark(any_stream());
}

void Player::play(std::size_t operations) {
  for (; stage_.operations < operations; ++stage_.operations) {
    step();
    note_progress();
  }
  for (Modelled& left : buffers_) {
    if (dice_.one_in(2)) download({left, 0, left.model.size()});
  }
}

}  // namespace oarlock::soak
