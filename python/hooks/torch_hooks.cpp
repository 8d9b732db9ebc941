// The functions of a PyTorch pluggable allocator. They need neither Python nor PyTorch to build.
#include <algorithm>
#include <cstdio>
#include <map>
#include <mutex>
#include <unordered_map>

#include <oarlock/pool.hpp>
#include <oarlock/stream.hpp>

namespace {

using oarlock::Device;
using oarlock::Pool;
using oarlock::Stream;

// The peer access that PyTorch enables does not cover the virtual memory that pools map. Declaring
// any of a peer's memory opens all of it.
void open_memory(Device owner, Device user) {
  if (owner == user || !user.can_access(owner)) return;
  const oarlock::Buffer some = Stream(owner).allocate(0);
  Stream(user).submit({oarlock::reads(some)}, [](oarlock::Task& /*task*/) {});
}

class Allocator {
 public:
  /// Never destroyed: tensors are freed at exit too.
  static Allocator& get() {
    static auto* allocator = new Allocator;
    return *allocator;
  }

  void* allocate(std::size_t bytes, int device, void* native) {
    if (bytes == 0) return nullptr;
    const Stream stream = stream_of(device, native);
    const Pool pool = stream.device().pool();
    void* address = pool.allocate_raw(stream, bytes);
    const std::lock_guard lock(mutex_);
    pools_.insert_or_assign(address, pool);
    return address;
  }

  void free(void* address) {
    std::unique_lock lock(mutex_);
    const auto entry = pools_.extract(address);
    lock.unlock();
    if (entry) entry.mapped().free_raw(address);
  }

  // PyTorch names no device, and the stream may be a peer's.
  void record_stream(void* address, void* native) {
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
    for (const int device : devices_in_use()) Device("cuda", device).pool().trim();
  }

 private:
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
};

}  // namespace

// These throw. PyTorch would take a null result for memory, and turns an exception into its own.
extern "C" {
#pragma GCC visibility push(default)

void* oarlock_torch_allocate(std::size_t bytes, int device, void* stream) {
  return Allocator::get().allocate(bytes, device, stream);
}

void oarlock_torch_free(void* address, std::size_t /*bytes*/, int /*device*/,
                        void* /*stream*/) noexcept {
  try {
    Allocator::get().free(address);
  } catch (const std::exception& error) {  // the caller is a destructor
    std::fprintf(stderr, "oarlock: cannot free a PyTorch tensor: %s\n", error.what());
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

#pragma GCC visibility pop
}
