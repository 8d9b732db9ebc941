#pragma once

#include <cstddef>
#include <cstring>

#include <memory>

#include <oarlock/buffer.hpp>
#include <oarlock/device.hpp>
#include <oarlock/handle.hpp>

namespace oarlock::detail {

struct Internal {
  template <class State>
  static const std::shared_ptr<State>& state(const Handle<State>& handle) noexcept {
    return handle.state_;
  }
  template <class Public, class State>
  static Public wrap(std::shared_ptr<State> state) noexcept {
    return Public(std::move(state));
  }

  static DeviceState& state(Device device) noexcept { return *device.state_; }
  static Device wrap(DeviceState& state) noexcept { return Device(&state); }

  static BufferRecord* record(const View& view) noexcept { return view.record_; }
  static std::uint64_t generation(const View& view) noexcept { return view.generation_; }
  static std::size_t offset(const View& view) noexcept { return view.offset_; }
  static View view(BufferRecord* record, std::uint64_t generation, std::size_t offset,
                   std::size_t size) noexcept {
    View view;
    view.record_ = record;
    view.generation_ = generation;
    view.offset_ = offset;
    view.size_ = size;
    return view;
  }
  static Buffer wrap(BufferRecord& record, std::uint64_t generation, std::size_t size) noexcept {
    Buffer buffer;
    buffer.view_ = view(&record, generation, 0, size);
#if __SIZEOF_POINTER__ == 8
    // The caller's move reads it in halves, and a load that spans two fresh stores stalls.
    using Half [[gnu::vector_size(16)]] = std::uint64_t;
    static_assert(sizeof(View) == 2 * sizeof(Half) && offsetof(View, size_) == 24);
    const Half first{reinterpret_cast<std::uintptr_t>(&record), generation}, second{0, size};
    auto* bytes = reinterpret_cast<std::byte*>(&buffer.view_);
    std::memcpy(bytes, &first, sizeof first);
    std::memcpy(bytes + sizeof first, &second, sizeof second);
#endif
    return buffer;
  }

  /// Stream::fill, for a pattern whose size is known only at run time.
  template <class AnyStream>
  static void fill(const AnyStream& stream, View destination, const void* pattern,
                   std::size_t bytes, SourceLine where) {
    stream.fill_bytes(destination, pattern, bytes, where);
  }
};

}  // namespace oarlock::detail
