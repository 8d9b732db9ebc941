// PyTorch's device memory and pinned memory, from oarlock's default pools.
#pragma once

#include <ATen/core/CachingHostAllocator.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/util/FunctionRef.h>

#include "storage.hpp"

namespace oarlock::pytorch {

inline void free_block(void* address) { blocks.remove(address); }

inline Buffer allocate_or_raise(c10::function_ref<Buffer()> allocate) {
  try {
    Buffer buffer;
    without_python_lock([&] { buffer = allocate(); });
    return buffer;
  } catch (const Error& error) {
    TORCH_CHECK_WITH(OutOfMemoryError, error.code() != ErrorCode::out_of_memory,
                     setup.type_name == "cuda" ? "CUDA" : "oarlock", " out of memory. ",
                     error.what());
    throw;
  }
}

class DeviceAllocator final : public c10::DeviceAllocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    const Queue& queue = queues.current();
    const c10::Device device(device_type, queue.device);
    if (bytes == 0) return {nullptr, device};
    constexpr std::size_t unit = 512;  // as CUDA's statistics count
    const std::size_t rounded = std::max(bytes, (bytes + unit - 1) / unit * unit);
    void* address =
        blocks.add(allocate_or_raise([&] { return queue.stream.allocate(rounded); }), &queue);
    return {address, address, free_block, device};
  }
  c10::DeleterFnPtr raw_deleter() const override { return free_block; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    if (bytes == 0) return;
    Queue& queue = queues.current();
    const auto borrow = [&](const void* address) {
      const c10::Device device(device_type, queue.device);
      return c10::Storage(c10::Storage::use_byte_size_t(), bytes,
                          c10::DataPtr(const_cast<void*>(address), device));
    };
    copy_bytes(queue, "clone", borrow(to), borrow(from), bytes);
  }

  bool initialized() override { return true; }
  void emptyCache(c10::MempoolId_t /*pool*/) override {
    for (const Device& device : setup.devices) without_python_lock([&] { device.pool().trim(); });
    const Lock lock(state_mutex);
    reuse_model.empty();
  }
  void recordStream(const c10::DataPtr& data, c10::Stream stream) override {
    blocks.record_stream(data.get(), stream);
  }

  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex index) override {
    const c10::DeviceIndex device = Queues::checked(index);
    const PoolStats ours = setup.devices[device].pool().stats();
    const auto set = [](auto& figures, std::uint64_t current, std::uint64_t peak) {
      figures[0].current = static_cast<std::int64_t>(current);
      figures[0].peak = static_cast<std::int64_t>(peak);
    };
    c10::CachingDeviceAllocator::DeviceStats theirs;
    for (auto* used : {&theirs.allocated_bytes, &theirs.active_bytes, &theirs.requested_bytes}) {
      set(*used, ours.in_use_bytes, ours.peak_in_use_bytes);
    }
    set(theirs.reserved_bytes, ours.reserved_bytes, ours.peak_reserved_bytes);
    const Lock lock(state_mutex);
    const PoolStats& before = at_reset_[device];
    theirs.allocation[0].allocated =
        static_cast<std::int64_t>(ours.allocations - before.allocations);
    theirs.num_ooms = static_cast<std::int64_t>(ours.refusals - before.refusals);
    theirs.num_device_alloc =
        static_cast<std::int64_t>(ours.driver_allocations - before.driver_allocations);
    return theirs;
  }
  void resetAccumulatedStats(c10::DeviceIndex index) override {
    const c10::DeviceIndex device = Queues::checked(index);
    const PoolStats now = setup.devices[device].pool().stats();
    const Lock lock(state_mutex);
    at_reset_[device] = now;
  }
  void resetPeakStats(c10::DeviceIndex device) override {
    setup.devices[Queues::checked(device)].pool().reset_peaks();
  }
  std::pair<std::size_t, std::size_t> getMemoryInfo(c10::DeviceIndex device) override {
    const MemoryInfo memory = setup.devices[Queues::checked(device)].memory();
    return {memory.available_bytes, memory.total_bytes};
  }

 private:
  std::array<PoolStats, Queues::most_devices> at_reset_{};
};

class PinnedAllocator final : public at::HostAllocator {
 public:
  c10::DataPtr allocate(std::size_t bytes) override {
    if (bytes == 0) return {nullptr, c10::kCPU};
    const Stream& host = stream();
    void* address =
        blocks.add(allocate_or_raise([&] { return host.allocate_host(bytes); }), nullptr);
    return {address, address, free_block, c10::kCPU};
  }
  /// As cudaHostRegister.
  static void pin(void* address, std::size_t bytes) {
    TORCH_CHECK(blocks.find(address) == nullptr, "this memory is pinned already");
    blocks.add(Buffer::adopt(stream(), address, bytes, {.kind = MemoryKind::host, .pin = true}),
               nullptr, /*registered=*/true);
  }
  static void unpin(void* address) {
    if (const Block* block = blocks.find(address); block != nullptr && block->registered)
      free_block(address);
  }
  c10::DeleterFnPtr raw_deleter() const override { return free_block; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  // The pool already waits for each copy that names the buffer.
  bool record_event(void* address, void* /*context*/, c10::Stream /*stream*/) override {
    return blocks.find_pinned(address) != nullptr;
  }
  void empty_cache() override { pool().trim(); }
  at::HostStats get_stats() override {
    const PoolStats ours = pool().stats();
    at::HostStats theirs;
    theirs.active_bytes.current = static_cast<std::int64_t>(ours.in_use_bytes);
    theirs.active_bytes.peak = static_cast<std::int64_t>(ours.peak_in_use_bytes);
    theirs.allocated_bytes.current = static_cast<std::int64_t>(ours.reserved_bytes);
    theirs.allocated_bytes.peak = static_cast<std::int64_t>(ours.peak_reserved_bytes);
    return theirs;
  }
  void reset_accumulated_stats() override {}  // get_stats gives no totals
  void reset_peak_stats() override { pool().reset_peaks(); }

 private:
  // It has no work, so that a buffer waits for nothing but its own copies.
  static const Stream& stream() {
    Queues::checked(0);
    static const Stream& host = *new Stream(setup.devices[0], {.name = "pinned memory"});
    return host;
  }
  static Pool pool() { return setup.devices[0].pool(MemoryKind::host); }
};

inline DeviceAllocator& device_allocator = *new DeviceAllocator;
inline PinnedAllocator& pinned_allocator = *new PinnedAllocator;

}  // namespace oarlock::pytorch
