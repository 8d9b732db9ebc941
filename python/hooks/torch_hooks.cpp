// The functions of a PyTorch pluggable allocator. They need neither Python nor PyTorch to build.
#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <string>
#include <unordered_map>

#include <oarlock/pool.hpp>
#include <oarlock/stream.hpp>

#include "torch_errors.hpp"
#include "torch_graphs.hpp"

namespace {

using oarlock::Device;
using oarlock::Pool;
using oarlock::Stream;
using oarlock::hooks::GraphPoolId;

// The peer access that PyTorch enables does not cover the virtual memory that pools map. Declaring
// any of a peer's memory opens all of it.
void open_memory(Device owner, Device user) {
  if (owner == user || !user.can_access(owner)) return;
  const oarlock::Buffer some = Stream(owner).allocate(0);
  Stream(user).submit({oarlock::reads(some)}, [](oarlock::Task& /*task*/) {});
}

/// What PyTorch has asked of one device. torch.py declares this and Statistics too.
struct Tally {
  std::uint64_t tensors, peak_tensors;
  std::uint64_t allocations, frees, allocated_bytes, freed_bytes, refusals;  // since their reset
};

struct Statistics {
  Tally tally;
  std::uint64_t in_use_bytes, peak_in_use_bytes, reserved_bytes, peak_reserved_bytes;
  std::uint64_t driver_allocations;
};

/// For a caller that cannot catch: the failure's message, or null.
template <class Body>
const char* failure_of(Body body) noexcept {
  thread_local char message[1024];
  try {
    body();
    return nullptr;
  } catch (const std::exception& error) {
    std::snprintf(message, sizeof message, "%s", error.what());
    return message;
  }
}

class Allocator {
 public:
  /// Never destroyed: tensors are freed at exit too.
  static Allocator& get() {
    static auto* allocator = new Allocator;
    return *allocator;
  }

  void* allocate(std::size_t bytes, int device, void* native) try {
    if (bytes == 0) return nullptr;
    void* address = graphs.allocate(bytes, device, native);
    if (address == nullptr) address = allocate_outside_graphs(bytes, device, native);
    const std::lock_guard lock(mutex_);
    Tally& tally = tallies_[device];
    tally.peak_tensors = std::max(tally.peak_tensors, ++tally.tensors);
    ++tally.allocations;
    tally.allocated_bytes += bytes;
    return address;
  } catch (const oarlock::Error& error) {
    if (error.code() != oarlock::ErrorCode::out_of_memory) throw;
    const std::lock_guard lock(mutex_);
    ++tallies_[device].refusals;
    oarlock::hooks::throw_out_of_memory(error);
  }

  void free(void* address, std::size_t bytes, int device) {
    const bool of_a_graph = graphs.free(address);
    std::unique_lock lock(mutex_);
    const auto entry = pools_.extract(address);
    if (!entry && !of_a_graph) return;
    Tally& tally = tallies_[device];
    --tally.tensors;
    ++tally.frees;
    tally.freed_bytes += bytes;
    lock.unlock();
    if (entry) entry.mapped().free_raw(address);
  }

  Statistics statistics(int device) {
    const oarlock::PoolStats pool = Device("cuda", device).pool().stats();
    const std::lock_guard lock(mutex_);
    return {tallies_[device],    pool.in_use_bytes,        pool.peak_in_use_bytes,
            pool.reserved_bytes, pool.peak_reserved_bytes, pool.driver_allocations};
  }

  void reset_peaks(int device) {
    Device("cuda", device).pool().reset_peaks();
    const std::lock_guard lock(mutex_);
    Tally& tally = tallies_[device];
    tally.peak_tensors = tally.tensors;
  }

  void reset_totals(int device) {
    const std::lock_guard lock(mutex_);
    Tally& tally = tallies_[device];
    tally.allocations = tally.frees = tally.allocated_bytes = tally.freed_bytes = tally.refusals =
        0;
  }

  // PyTorch names no device, and the stream may be a peer's.
  void record_stream(void* address, void* native) {
    if (graphs.record_stream(address, native)) return;
    std::unique_lock lock(mutex_);
    const auto found = pools_.find(address);
    if (found == pools_.end()) return;  // a tensor over someone else's memory
    const Pool pool = found->second;
    lock.unlock();
    if (native != nullptr) return pool.record_stream(address, find_stream(pool.device(), native));
    for (const int device : devices_in_use())
      pool.record_stream(address, stream_of(device, native));
  }

  void trim() {
    for (const int device : graphs.devices()) {
      if (graphs.reclaim(device)) Device("cuda", device).pool().trim();
    }
    for (const int device : devices_in_use()) Device("cuda", device).pool().trim();
  }

  oarlock::hooks::TorchGraphs graphs;

 private:
  void* allocate_outside_graphs(std::size_t bytes, int device, void* native) {
    const Stream stream = stream_of(device, native);
    const Pool pool = stream.device().pool();
    void* address = nullptr;
    try {
      address = pool.allocate_raw(stream, bytes);
    } catch (const oarlock::Error& error) {
      if (error.code() != oarlock::ErrorCode::out_of_memory || !graphs.reclaim(device)) throw;
      address = pool.allocate_raw(stream, bytes);
    }
    const std::lock_guard lock(mutex_);
    pools_.insert_or_assign(address, pool);
    return address;
  }

  // Adopted for good, since PyTorch never destroys its streams.
  Stream stream_of(int device, void* native) {
    const std::pair key(device, reinterpret_cast<std::uintptr_t>(native));
    std::unique_lock lock(mutex_);
    if (const auto found = streams_.find(key); found != streams_.end()) return found->second;
    lock.unlock();
    Stream stream = Stream::adopt(Device("cuda", device), native, {.name = "PyTorch"});
    const std::vector<int> known = devices_in_use();
    const bool first = !std::binary_search(known.begin(), known.end(), device);
    lock.lock();
    streams_.emplace(key, stream);  // adopting twice gives one stream
    lock.unlock();
    if (!first) return stream;
    for (const int peer : devices_in_use()) {
      open_memory(Device("cuda", peer), stream.device());
      open_memory(stream.device(), Device("cuda", peer));
    }
    return stream;
  }

  Stream find_stream(Device likeliest, void* native) {
    try {
      return stream_of(likeliest.index(), native);
    } catch (const oarlock::Error&) {
      for (const int device : devices_in_use()) {
        try {
          return stream_of(device, native);
        } catch (const oarlock::Error&) {  // not this device's either
        }
      }
      throw;
    }
  }

  std::vector<int> devices_in_use() {
    std::vector<int> devices;
    const std::lock_guard lock(mutex_);
    for (const auto& entry : streams_) devices.push_back(entry.first.first);
    devices.erase(std::unique(devices.begin(), devices.end()), devices.end());
    return devices;
  }

  std::mutex mutex_;
  std::map<std::pair<int, std::uintptr_t>, Stream> streams_;
  std::unordered_map<void*, Pool> pools_;
  std::map<int, Tally> tallies_;
};

}  // namespace

// These throw. PyTorch would take a null result for memory, and turns an exception into its own.
extern "C" {
#pragma GCC visibility push(default)

void* oarlock_torch_allocate(std::size_t bytes, int device, void* stream) {
  return Allocator::get().allocate(bytes, device, stream);
}

void oarlock_torch_free(void* address, std::size_t bytes, int device, void* /*stream*/) noexcept {
  // The caller is a destructor.
  if (const char* failure = failure_of([&] { Allocator::get().free(address, bytes, device); })) {
    std::fprintf(stderr, "oarlock: cannot free a PyTorch tensor: %s\n", failure);
  }
}

void oarlock_torch_record_stream(void* address, void* stream) {
  Allocator::get().record_stream(address, stream);
}

void oarlock_torch_empty_cache() { Allocator::get().trim(); }

void oarlock_torch_set_memory_fraction(double fraction, int index) {
  const Device device("cuda", index);
  const auto total = static_cast<double>(device.memory().driver_total_bytes);
  device.set_memory_limit(static_cast<std::uint64_t>(std::clamp(fraction, 0.0, 1.0) * total));
}

void oarlock_torch_begin_capture(int device, GraphPoolId pool,
                                 oarlock::hooks::IsInCapture is_in_capture) {
  Allocator::get().graphs.begin_capture(device, pool, std::move(is_in_capture));
}

void oarlock_torch_end_capture(int device, GraphPoolId pool) noexcept {
  // The caller may be a destructor.
  const char* failure = failure_of([&] {
    for (const auto& [address, stream] : Allocator::get().graphs.end_capture(device, pool)) {
      Allocator::get().record_stream(address, stream);
    }
  });
  if (failure != nullptr) std::fprintf(stderr, "oarlock: after PyTorch's capture: %s\n", failure);
}

void oarlock_torch_release_pool(int device, GraphPoolId pool) noexcept {
  Allocator::get().graphs.release(device, pool);
}

// torch.py calls the rest itself. Each returns its failure's message, or null.

const char* oarlock_torch_statistics(int device, void* statistics) noexcept {
  return failure_of(
      [&] { *static_cast<Statistics*>(statistics) = Allocator::get().statistics(device); });
}

const char* oarlock_torch_reset_peaks(int device) noexcept {
  return failure_of([&] { Allocator::get().reset_peaks(device); });
}

const char* oarlock_torch_reset_totals(int device) noexcept {
  return failure_of([&] { Allocator::get().reset_totals(device); });
}

#pragma GCC visibility pop
}
