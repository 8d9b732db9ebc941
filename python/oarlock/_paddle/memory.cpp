#include "memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "devices.hpp"
#include "errors.hpp"

namespace oarlock::plugin {

/// One of Paddle's allocations.
struct Block {
  /// Work that may not have ended, or that failed.
  struct Use {
    std::size_t begin, end;
    bool write;
    std::uint64_t stream;
    Event event;
  };

  Block(const Stream& stream, std::size_t bytes)
      : buffer(stream.allocate(bytes, {.label = "paddle"})),
        invented(stream.device().supports(Feature::pointers) == Support::none),
        address(invented ? mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
                         : buffer.data()) {
    if (address == MAP_FAILED) throw std::bad_alloc();
  }
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() {
    if (invented) munmap(address, buffer.size());
  }

  Buffer buffer;
  bool invented;  // Paddle needs an address even where the device's memory has none
  void* address;
  std::mutex mutex;
  std::vector<Use> uses;
};

namespace {

using Blocks = std::map<std::uintptr_t, std::shared_ptr<Block>>;

struct Memory {
  std::mutex mutex;
  std::map<int, Blocks> devices;
};

Memory& memory() {
  static auto* const all = new Memory;
  return *all;
}

std::uintptr_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

Range find_in(const Blocks& blocks, std::uintptr_t address, std::size_t bytes) {
  const auto after = blocks.upper_bound(address);
  if (after == blocks.begin()) return {};
  const auto& [start, block] = *std::prev(after);
  const std::size_t offset = address - start, size = block->buffer.size();
  if (offset > size || bytes > size - offset) return {};
  return {block, offset, block->buffer.slice(offset, bytes)};
}

void* allocate(int index, std::size_t bytes) {
  if (bytes == 0) return nullptr;
  const auto block = std::make_shared<Block>(own_stream(index), bytes);
  const std::lock_guard lock(memory().mutex);
  memory().devices[index][number_of(block->address)] = block;
  return block->address;
}

void deallocate(int index, const void* address) {
  Blocks::node_type freed;  // dropped outside the lock
  const std::lock_guard lock(memory().mutex);
  freed = memory().devices[index].extract(number_of(address));
}

bool succeeded(const Event& event) {
  try {
    if (!event.done()) return false;
    event.synchronize();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void wait_for_conflicts(const Stream& stream, const Range& range, bool write) {
  if (!range.block) return;
  Block& block = *range.block;
  std::unique_lock lock(block.mutex);
  const std::vector<Block::Use> uses = block.uses;
  lock.unlock();
  for (const Block::Use& use : uses) {
    if (succeeded(use.event)) {
      const std::lock_guard again(block.mutex);
      std::erase_if(block.uses, [&](const Block::Use& other) { return other.event == use.event; });
    } else if (use.stream != stream.id() && (write || use.write) && range.offset < use.end &&
               use.begin < range.offset + range.view.size()) {
      stream.wait(use.event);
    }
  }
}

void note_use(const Stream& stream, const Range& range, bool write, const Event& event) {
  if (!range.block) return;
  const Block::Use use{range.offset, range.offset + range.view.size(), write, stream.id(), event};
  const std::lock_guard lock(range.block->mutex);
  std::erase_if(range.block->uses, [&](const Block::Use& earlier) {
    return earlier.stream == use.stream && (use.write || !earlier.write) &&
           use.begin <= earlier.begin && earlier.end <= use.end;
  });
  range.block->uses.push_back(use);
}

// Paddle's copies block when they name no stream.
template <class Work>
C_Status on_stream(C_Device device, C_Stream handle, const Work& work) {
  return throwing([&] {
    const Stream stream = stream_of(handle, device->id);
    work(stream);
    if (handle == nullptr) stream.synchronize();
  });
}

C_Status copy_in(C_Device device, C_Stream handle, void* to, const void* from, std::size_t bytes) {
  return on_stream(device, handle, [&](const Stream& stream) {
    upload(stream, find_range(device->id, to, bytes), from);
  });
}

C_Status copy_out(C_Device device, C_Stream handle, void* to, const void* from, std::size_t bytes) {
  return on_stream(device, handle, [&](const Stream& stream) {
    download(stream, to, find_range(device->id, from, bytes));
  });
}

C_Status copy_across(C_Device to_device, C_Device from_device, C_Stream handle, void* to,
                     const void* from, std::size_t bytes) {
  return on_stream(to_device, handle, [&](const Stream& stream) {
    copy(stream, find_range(to_device->id, to, bytes), find_range(from_device->id, from, bytes));
  });
}

void add_copies(C_DeviceInterface& table) {
  table.async_memory_copy_h2d = copy_in;
  table.async_memory_copy_d2h = copy_out;
  table.async_memory_copy_p2p = copy_across;
  table.async_memory_copy_d2d = [](C_Device device, auto... rest) {
    return copy_across(device, device, rest...);
  };
  table.memory_copy_h2d = [](C_Device device, auto... rest) {
    return copy_in(device, nullptr, rest...);
  };
  table.memory_copy_d2h = [](C_Device device, auto... rest) {
    return copy_out(device, nullptr, rest...);
  };
  table.memory_copy_p2p = [](C_Device to, C_Device from, auto... rest) {
    return copy_across(to, from, nullptr, rest...);
  };
  table.memory_copy_d2d = [](C_Device device, auto... rest) {
    return copy_across(device, device, nullptr, rest...);
  };
  table.device_memory_set = [](C_Device device, void* to, unsigned char value, std::size_t bytes) {
    return on_stream(device, nullptr, [&](const Stream& stream) {
      const Range range = find_range(device->id, to, bytes);
      if (bytes != 0) in_order(stream, {range}, {}, [&] { stream.fill(range.view, value); });
    });
  };
}

}  // namespace

Range find_range(int index, const void* address, std::size_t bytes) {
  if (bytes == 0) return {};
  const std::lock_guard lock(memory().mutex);
  Range range = find_in(memory().devices[index], number_of(address), bytes);
  for (const auto& [other, blocks] : memory().devices) {
    if (!range.block) range = find_in(blocks, number_of(address), bytes);
  }
  if (range.block) return range;
  char text[32];
  std::snprintf(text, sizeof text, "%p", address);
  throw Error(ErrorCode::invalid_argument,
              "the " + std::to_string(bytes) + " bytes at " + text +
                  " are not in the device's memory; a tensor is elsewhere, or is too small");
}

void in_order(const Stream& stream, std::initializer_list<Range> written,
              std::initializer_list<Range> read, Function<void()> enqueue) {
  for (const Range& range : written) wait_for_conflicts(stream, range, true);
  for (const Range& range : read) wait_for_conflicts(stream, range, false);
  enqueue();
  const Event event = stream.record();
  for (const Range& range : read) note_use(stream, range, false, event);
  for (const Range& range : written) note_use(stream, range, true, event);
}

void upload(const Stream& stream, const Range& destination, const void* source) {
  if (!destination.block) return;
  const std::span bytes(static_cast<const std::byte*>(source), destination.view.size());
  in_order(stream, {destination}, {}, [&] { stream.upload(destination.view, bytes); });
}

void download(const Stream& stream, void* destination, const Range& source) {
  if (!source.block) return;
  wait_for_conflicts(stream, source, false);
  stream.download(std::span(static_cast<std::byte*>(destination), source.view.size()), source.view);
}

void copy(const Stream& stream, const Range& destination, const Range& source) {
  const std::size_t bytes = source.view.size();
  const std::size_t distance =
      std::max(destination.offset, source.offset) - std::min(destination.offset, source.offset);
  const bool same_block = destination.block == source.block;
  if (bytes == 0 || (same_block && distance == 0)) return;
  in_order(stream, {destination}, {source}, [&] {
    if (!same_block || distance >= bytes) return stream.copy(destination.view, source.view);
    const Buffer between = stream.allocate(bytes);
    stream.copy(between, source.view);
    stream.copy(destination.view, between);
  });
}

void add_memory(C_DeviceInterface& table) {
  table.device_memory_allocate = [](C_Device device, void** address, std::size_t bytes) {
    return throwing([&] { *address = allocate(device->id, bytes); });
  };
  table.device_memory_deallocate = [](C_Device device, void* address, std::size_t) {
    return printing([&] { deallocate(device->id, address); });
  };
  table.device_memory_stats = [](C_Device device, std::size_t* total, std::size_t* available) {
    return throwing([&] {
      const MemoryInfo info = device_at(device->id).memory();
      *total = info.total_bytes;
      *available = info.available_bytes;
    });
  };
  table.device_min_chunk_size = [](C_Device, std::size_t* bytes) {
    *bytes = 256;
    return C_SUCCESS;
  };
  add_copies(table);
}

}  // namespace oarlock::plugin
