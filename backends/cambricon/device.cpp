#include "cambricon/device.hpp"

#include <atomic>

#include "base/log.hpp"
#include "cambricon/runtime.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::cambricon {
namespace {

Location location_of(int index) { return {device_location, static_cast<std::uint32_t>(index)}; }

PhysicalProperties physical_properties(int index) {
  return {default_allocation, 0, location_of(index), 0, 0};
}

std::uint64_t number_of(const void* address) { return reinterpret_cast<std::uintptr_t>(address); }

bool blames_arguments(int status) {
  constexpr int invalid_argument = 100006, not_supported = 100050;
  return known_status(status) == invalid_argument || known_status(status) == not_supported;
}

class MluMappings final : public Mappings {
 public:
  explicit MluMappings(int index) : index_(index) {}

 private:
  std::uint64_t create(std::uint64_t bytes) override {
    const PhysicalProperties properties = physical_properties(index_);
    std::uint64_t physical = 0;
    driver_must(cndrv().cnMemCreate, &physical, bytes, &properties, 0);
    return physical;
  }
  void release(std::uint64_t physical) override { driver_must(cndrv().cnMemRelease, physical); }
  void attach(std::byte* address, std::uint64_t bytes, std::uint64_t physical) override {
    driver_must(cndrv().cnMemMap, number_of(address), bytes, 0, physical, 0);
  }
  void detach(std::byte* address, std::uint64_t bytes) override {
    driver_must(cndrv().cnMemUnmap, number_of(address), bytes);
  }
  void grant_owner(std::byte* address, std::uint64_t bytes) override {
    const AccessDescription access{location_of(index_), read_and_write, cache_reads_and_writes, 0};
    driver_must(cndrv().cnMemSetAccess, number_of(address), bytes, &access, 1);
  }
  void grant(std::byte*, std::uint64_t, int peer) override {
    base::fail(ErrorCode::unsupported,
               "CNDrv opens mapped memory to its own device alone, not to cambricon:{}; copy the "
               "data instead",
               peer);
  }

  int index_;
};

}  // namespace

bool can_access_peer(std::int32_t index, std::int32_t peer_index) {
  unsigned can = 0;
  return cnrt().cnrtGetPeerAccessibility &&
         succeeded(cnrt().cnrtGetPeerAccessibility(&can, index, peer_index)) && can != 0;
}

bool has_priorities(std::int32_t index) {
  return cnrt().cnrtQueueCreateWithPriority && cnrt().cnrtDeviceGetQueuePriorityRange &&
         attribute_of(index, attribute::priorities) != 0;
}

std::uint64_t page_bytes(std::int32_t index) {
  if (!cndrv().has_virtual_memory()) return 0;
  const PhysicalProperties properties = physical_properties(index);
  std::uint64_t bytes = 0;
  const int status =
      cndrv().cnMemGetAllocationGranularity(&bytes, &properties, minimum_granularity);
  return status == 0 ? bytes : 0;
}

Mlu::Mlu(std::int32_t index)
    : index_(index),
      mappings_(std::make_unique<MluMappings>(index)),
      has_bf16_(attribute_of(index, attribute::bf16) != 0),
      has_untimed_notifiers_(cnrt().cnrtNotifierCreateWithFlags && cnrt().numbers_known()) {
  const Bound bound(this);
  // Selecting a device does not activate its context, which CNDrv's calls need. Freeing null does.
  must(cnrt().cnrtFree, nullptr);
  unsigned count = 0;
  must(cnrt().cnrtGetDeviceCount, &count);
  for (int peer = 0; peer < static_cast<int>(count); ++peer) {
    reaches_.push_back(peer != index && can_access_peer(index, peer));
  }
  if (!cnrt().numbers_known()) verify_directions();
}

void Mlu::verify_directions() const {
  const std::uint64_t sent = 0x0123456789abcdef;
  std::uint64_t received = 0;
  const Scratch scratch(*this, 2 * sizeof(sent));
  write(scratch.address(), 0, &sent, sizeof(sent));
  must(cnrt().cnrtMemcpy, pointer_at(scratch.address(), sizeof(sent)), scratch.address(),
       sizeof(sent), device_to_device);
  read(scratch.address(), sizeof(sent), &received, sizeof(sent));
  if (received == sent) return;
  base::fail(
      ErrorCode::unsupported,
      "{} is CNRT {}, whose copies do not work as CNRT 6's do; use CNToolkit 3, and report this",
      cnrt().path, cnrt().version.major);
}

void Mlu::enter(std::uintptr_t* previous) const {
  int current = 0;
  must(cnrt().cnrtGetDevice, &current);
  if (current != index_) must(cnrt().cnrtSetDevice, index_);
  *previous = current;
}

void Mlu::leave(std::uintptr_t previous) const noexcept {
  const int device = static_cast<int>(previous);
  if (int now = -1; succeeded(cnrt().cnrtGetDevice(&now)) && now == device) return;
  if (succeeded(cnrt().cnrtSetDevice(device))) return;
  base::log(LogLevel::warning, "cambricon: the calling thread's device could not be restored");
}

void Mlu::query_memory(OarlockBackendMemoryInfo* info) const {
  const Bound bound(this);
  std::size_t free = 0, total = 0;
  must(cnrt().cnrtMemGetInfo, &free, &total);
  info->total_bytes = total;
  info->free_bytes = free;
  info->free_bytes_known = 1;
  info->page_bytes = page_bytes(index_);
}

void Mlu::allocate(std::uint64_t bytes, OarlockAllocation* allocation) const {
  const Bound bound(this);
  void* address = nullptr;
  const int status = cnrt().cnrtMalloc(&address, bytes);
  if (known_status(status) == driver_failed) {  // the other answer of a full device
    succeeded(status);
    throw_status("cnrtMalloc", status, {status, ErrorCode::out_of_memory, "out of device memory"});
  }
  if (status != 0) raise("cnrtMalloc", status);
  set_pointer(allocation, address);
}

void Mlu::deallocate(void* allocation, std::uint64_t) const {
  const Bound bound(this);
  must(cnrt().cnrtFree, allocation);
}

void Mlu::write(void* allocation, std::uint64_t offset, const void* source,
                std::uint64_t bytes) const {
  const Bound bound(this);
  must(cnrt().cnrtMemcpy, pointer_at(allocation, offset), source, bytes, host_to_device);
}

void Mlu::read(void* allocation, std::uint64_t offset, void* destination,
               std::uint64_t bytes) const {
  const Bound bound(this);
  must(cnrt().cnrtMemcpy, destination, pointer_at(allocation, offset), bytes, device_to_host);
}

void Mlu::allocate_host(std::uint64_t bytes, OarlockAllocation* allocation) const {
  const Bound bound(this);
  void* address = nullptr;
  must(cnrt().cnrtHostMalloc, &address, bytes);
  set_pointer(allocation, address);
}

void Mlu::deallocate_host(void* allocation, std::uint64_t) const {
  const Bound bound(this);
  must(cnrt().cnrtFreeHost, allocation);
}

bool Mlu::reserve(std::uint64_t bytes, OarlockAllocation* allocation) const {
  if (!cndrv().has_virtual_memory()) return false;
  const Bound bound(this);
  std::uint64_t address = 0;
  if (cndrv().cnMemAddressReserve(&address, bytes, 0, 0, 0) != 0) return false;
  set_pointer(allocation, reinterpret_cast<void*>(address));
  return true;
}

void Mlu::unreserve(void* allocation, std::uint64_t bytes) const {
  const Bound bound(this);
  driver_must(cndrv().cnMemAddressFree, number_of(allocation), bytes);
}

void* Mlu::create_queue(OarlockPriority priority) const {
  const Bound bound(this);
  void* queue = nullptr;
  if (has_priorities(index_)) {
    int least = 0, most = 0;
    must(cnrt().cnrtDeviceGetQueuePriorityRange, &least, &most);
    must(cnrt().cnrtQueueCreateWithPriority, &queue, 0, priority_between(least, most, priority));
  } else {
    must(cnrt().cnrtQueueCreate, &queue);
  }
  return queue;
}

void Mlu::destroy_queue(void* queue) const {
  const Bound bound(this);
  must(cnrt().cnrtQueueDestroy, queue);
}

void Mlu::synchronize_queue(VendorQueue* queue) const {
  const Bound bound(this);
  must(cnrt().cnrtQueueSync, queue->native);
}

void Mlu::is_capturing(VendorQueue* queue, std::int32_t* capturing) const {
  *capturing = 0;
  if (!cnrt().cnrtQueueIsCapturing) return;
  const Bound bound(this);
  int status = not_capturing;
  if (succeeded(cnrt().cnrtQueueIsCapturing(queue->native, &status))) {
    *capturing = status != not_capturing;
  }
}

void Mlu::create_event(std::int32_t timing, void** notifier) {
  const Bound bound(this);
  // Timed notifiers are limited in number, but CNRT 6.0 has no other kind.
  const bool untimed = timing == 0 && has_untimed_notifiers_;
  if (untimed && succeeded(cnrt().cnrtNotifierCreateWithFlags(notifier, untimed_notifier))) return;
  must(cnrt().cnrtNotifierCreate, notifier);
  if (untimed) has_untimed_notifiers_ = false;
}

void Mlu::destroy_event(void* notifier) const {
  const Bound bound(this);
  must(cnrt().cnrtNotifierDestroy, notifier);
}

void Mlu::record_event(void* notifier, VendorQueue* queue) const {
  const Bound bound(this);
  must(cnrt().cnrtPlaceNotifier, notifier, queue->native);
}

void Mlu::query_event(void* notifier, std::int32_t* done) const {
  const Bound bound(this);
  const int status = cnrt().cnrtQueryNotifier(notifier);
  const int known = known_status(status);
  if (known != 0 && known != not_ready && known != busy) raise("cnrtQueryNotifier", status);
  *done = succeeded(status);
}

void Mlu::synchronize_event(void* notifier) const {
  const Bound bound(this);
  must(cnrt().cnrtWaitNotifier, notifier);
}

bool Mlu::wait_event(VendorQueue* queue, Mlu* event_device, void* notifier) const {
  if (event_device != this) return false;  // CNRT promises waits across contexts, not devices
  const Bound bound(this);
  must(cnrt().cnrtQueueWaitNotifier, notifier, queue->native, 0);
  return true;
}

void Mlu::elapsed_time(void* start, void* end, std::int64_t* nanoseconds) const {
  if (!cnrt().cnrtNotifierElapsedTime) {
    base::fail(ErrorCode::unsupported, "{} cannot time notifiers; install a newer CNToolkit",
               cnrt().path);
  }
  const Bound bound(this);
  float milliseconds = 0;
  must(cnrt().cnrtNotifierElapsedTime, start, end, &milliseconds);
  *nanoseconds = nanoseconds_of(milliseconds);
}

bool Mlu::copy(const OarlockWork* work, const OarlockCopy* copy) {
  const Transfer<Mlu> transfer(copy);
  const bool queued = work->queue != nullptr;
  if (!transfer.involves(this)) return false;
  // No manual says that a capture keeps either.
  if ((copy->rows > 1 || transfer.between_peers()) && is_captured(work)) return false;
  if (copy->rows > 1) return queued && copy_rows(work, copy, transfer);
  if (transfer.between_peers()) {
    // Only the source's queue may carry a copy between devices.
    return (!queued || transfer.sender == this) &&
           transfer.sender->copy_to_peer(work, transfer, copy->row_bytes);
  }
  if (queued && (transfer.pageable || !cnrt().cnrtMemcpyAsync)) return false;
  const Bound bound(this);
  const int direction = transfer.direction(host_to_device, device_to_host, device_to_device);
  if (queued) {
    must(cnrt().cnrtMemcpyAsync, transfer.to, transfer.from, copy->row_bytes, native_queue_of(work),
         direction);
  } else {
    must(cnrt().cnrtMemcpy, transfer.to, transfer.from, copy->row_bytes, direction);
  }
  return true;
}

// Only 6.14's header has been seen to promise this in every direction. If it is refused, the
// runtime copies row by row, which also reports a fault.
bool Mlu::copy_rows(const OarlockWork* work, const OarlockCopy* copy,
                    const Transfer<Mlu>& transfer) const {
  if (!cnrt().cnrtMemcpy2DAsync || !cnrt().is_6_14() || transfer.pageable ||
      transfer.between_peers() || copy->row_bytes > copy->source_pitch) {
    return false;
  }
  const Bound bound(this);
  return succeeded(cnrt().cnrtMemcpy2DAsync(
      transfer.to, copy->destination_pitch, transfer.from, copy->source_pitch, copy->row_bytes,
      copy->rows, transfer.direction(host_to_device, device_to_host, device_to_device),
      native_queue_of(work)));
}

bool Mlu::copy_to_peer(const OarlockWork* work, const Transfer<Mlu>& transfer,
                       std::uint64_t bytes) const {
  const Mlu& peer = *transfer.receiver;
  const bool queued = work->queue != nullptr;
  const bool callable = queued ? bool(cnrt().cnrtMemcpyPeerAsync) : bool(cnrt().cnrtMemcpyPeer);
  if (!callable || !reaches_.at(peer.index_)) return false;
  const Bound bound(this);
  const int status =
      queued ? cnrt().cnrtMemcpyPeerAsync(transfer.to, peer.index_, transfer.from, index_, bytes,
                                          native_queue_of(work))
             : cnrt().cnrtMemcpyPeer(transfer.to, peer.index_, transfer.from, index_, bytes);
  // No manual says that these take mapped memory, or how they would refuse it. So any failure is a
  // refusal until the call has taken some. The way through the host also reports a fault.
  static std::atomic<bool> has_taken_mapped[2];
  std::atomic<bool>& proven = has_taken_mapped[queued ? 1 : 0];
  if (status == 0 && proven) return true;
  const bool mapped = mappings_->holds(transfer.from) || peer.mappings_->holds(transfer.to);
  if (status == 0) {
    if (mapped) proven = true;
  } else if (!mapped || (proven && !blames_arguments(status))) {
    raise(queued ? "cnrtMemcpyPeerAsync" : "cnrtMemcpyPeer", status);
  }
  return succeeded(status);
}

bool Mlu::fill(const OarlockWork* work, const OarlockMemory* destination, std::uint64_t bytes,
               const void* pattern, std::uint32_t pattern_bytes) const {
  const bool queued = work->queue != nullptr;
  if (period_of(pattern, pattern_bytes) != 1 || (queued && !cnrt().cnrtMemsetAsync)) return false;
  const Bound bound(this);
  const int value = *static_cast<const unsigned char*>(pattern);
  if (queued) {
    must(cnrt().cnrtMemsetAsync, pointer_to(destination), value, bytes, native_queue_of(work));
  } else {
    must(cnrt().cnrtMemset, pointer_to(destination), value, bytes);
  }
  return true;
}

Scratch::Scratch(const Mlu& mlu, std::uint64_t bytes) : bound_(&mlu) {
  if (bytes != 0) mlu.allocate(bytes, &allocation_);
}

Scratch::~Scratch() {
  if (address() != nullptr) succeeded(cnrt().cnrtFree(address()));
}

}  // namespace oarlock::backend::cambricon
