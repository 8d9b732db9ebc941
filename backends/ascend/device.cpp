#include "ascend/device.hpp"

#include <atomic>
#include <set>
#include <utility>

#include "ascend/access.hpp"
#include "ascend/clear.hpp"
#include "ascend/contexts.hpp"
#include "ascend/runtime.hpp"
#include "base/sizes.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::ascend {
namespace {

constexpr std::uint64_t huge_page_bytes = 2 * base::mib;
// Manuals up to CANN 8.0 demand this of an asynchronous copy, and none says when that ended.
constexpr std::uint64_t async_alignment = 64;
constexpr std::uint64_t widest_row = 5'000'000, most_rows = 5'242'880;

PhysicalProperties physical_properties(std::int32_t index) {
  return {0, 0, hbm_huge_pages, {static_cast<std::uint32_t>(index), device_location}, 0};
}

/// Of virtual memory, or 0 where there is none. The device is current.
std::uint64_t page_bytes(std::int32_t index) {
  if (!acl().has_virtual_memory()) return 0;
  const auto& query = acl().aclrtMemGetAllocationGranularity;
  if (!query) return huge_page_bytes;
  PhysicalProperties properties = physical_properties(index);
  std::size_t bytes = 0;
  return succeeded(query(&properties, minimum_granularity, &bytes)) ? bytes : 0;
}

/// An event tells of a task's fault only once that has stopped the whole context.
[[noreturn]] void raise_from_event(const char* call, int status) {
  if (is_task_fault(status)) raise_lost(call, status);
  raise(call, status);
}
constexpr Checked<raise_from_event> must_of_event;

/// Peer access is never disabled, since another library may rely on it, and enabling it twice may
/// fail. So once it has worked, a failure means that it is still on.
bool enable_access(std::int32_t index, std::int32_t peer_index) {
  static std::mutex mutex;
  static auto& enabled = *new std::set<std::pair<int, int>>;
  const std::lock_guard lock(mutex);
  if (succeeded(acl().aclrtDeviceEnablePeerAccess(peer_index, 0))) {
    enabled.emplace(index, peer_index);
  }
  return enabled.contains({index, peer_index});
}

class NpuMappings final : public Mappings {
 public:
  explicit NpuMappings(std::int32_t index) : properties_(physical_properties(index)) {}

 private:
  std::uint64_t create(std::uint64_t bytes) override {
    void* physical = nullptr;
    must(acl().aclrtMallocPhysical, &physical, bytes, &properties_, 0);
    return reinterpret_cast<std::uintptr_t>(physical);
  }
  void release(std::uint64_t physical) override {
    must(acl().aclrtFreePhysical, reinterpret_cast<void*>(physical));
  }
  void attach(std::byte* address, std::uint64_t bytes, std::uint64_t physical) override {
    must(acl().aclrtMapMem, address, bytes, 0, reinterpret_cast<void*>(physical), 0);
  }
  void detach(std::byte* address, std::uint64_t) override { must(acl().aclrtUnmapMem, address); }
  void grant_owner(std::byte*, std::uint64_t) override {}
  void grant(std::byte* address, std::uint64_t bytes, int peer) override {
    grant_access(address, bytes, peer);
  }

  PhysicalProperties properties_;
};

std::atomic<std::uint64_t> next_serial{0};

}  // namespace

bool can_access_peer(std::int32_t index, std::int32_t peer_index) {
  std::int32_t can = 0;
  return !acl().chip.embedded &&
         succeeded(acl().aclrtDeviceCanAccessPeer(&can, index, peer_index)) && can != 0;
}

Npu::Npu(std::int32_t index)
    : index_(index), serial_(next_serial++), mappings_(std::make_unique<NpuMappings>(index)) {
  context_ = open_context(index);
}

Npu::~Npu() { close_context(index_, context_); }

void Npu::enter(std::uintptr_t* previous) const {
  *previous = reinterpret_cast<std::uintptr_t>(bind_context(context_));
}

void Npu::leave(std::uintptr_t previous) const noexcept {
  restore_context(reinterpret_cast<void*>(previous));
}

bool Npu::reaches(const Npu& peer) {
  const std::lock_guard lock(links_mutex_);
  if (std::ranges::find(links_, peer.serial_) != links_.end()) return true;
  const Bound bound(this);
  const bool open = can_access_peer(index_, peer.index_) && enable_access(index_, peer.index_);
  if (open) links_.push_back(peer.serial_);  // a refusal may be a passing fault, so it is not kept
  return open;
}

void Npu::enable_peer(Npu* peer) {
  if (!reaches(*peer) || !peer->reaches(*this)) {
    base::fail(
        ErrorCode::unsupported,
        "aclrtDeviceEnablePeerAccess would not join devices {} and {}; copy the data instead",
        index_, peer->index_);
  }
  if (!acl().aclrtMemSetAccess) return;
  const Bound bound(peer);
  peer->mappings_->share_all(index_);
}

void Npu::query_memory(OarlockBackendMemoryInfo* info) const {
  const Bound bound(this);
  std::size_t free = 0, total = 0;
  must(acl().aclrtGetMemInfo, hbm_memory, &free, &total);
  info->total_bytes = total;
  info->free_bytes = free;
  info->free_bytes_known = total != 0;
  info->granularity_bytes = huge_page_bytes;
  info->page_bytes = page_bytes(index_);
  info->alignment_bytes = 64;
  info->padding_bytes = 32;  // which aclrtMallocAlign32 leaves to us
}

void Npu::allocate(std::uint64_t bytes, OarlockAllocation* allocation) const {
  const Bound bound(this);
  void* address = nullptr;
  must(acl().aclrtMallocAlign32, &address, bytes, huge_pages_first);
  set_pointer(allocation, address);
}

void Npu::deallocate(void* allocation, std::uint64_t) const {
  const Bound bound(this);
  must(acl().aclrtFree, allocation);
}

void Npu::write(void* allocation, std::uint64_t offset, const void* source,
                std::uint64_t bytes) const {
  const Bound bound(this);
  must(acl().aclrtMemcpy, pointer_at(allocation, offset), bytes, source, bytes, host_to_device);
}

void Npu::read(void* allocation, std::uint64_t offset, void* destination,
               std::uint64_t bytes) const {
  const Bound bound(this);
  must(acl().aclrtMemcpy, destination, bytes, pointer_at(allocation, offset), bytes,
       device_to_host);
}

void Npu::allocate_host(std::uint64_t bytes, OarlockAllocation* allocation) const {
  const Bound bound(this);
  void* address = nullptr;
  must(acl().aclrtMallocHost, &address, bytes);
  set_pointer(allocation, address);
}

void Npu::deallocate_host(void* allocation, std::uint64_t) const {
  must(acl().aclrtFreeHost, allocation);
}

bool Npu::pin_host(void* address, std::uint64_t bytes, std::int32_t read_only) const {
  if (!acl().aclrtHostRegister || !acl().aclrtHostUnregister) return false;
  const Bound bound(this);
  // It refuses older chips, and pages that the kernel will not pin, with no one status for that.
  if (const auto& pin = acl().aclrtHostRegisterV2) {
    constexpr std::uint32_t flags = pin_mapped | pin_locked;
    return (read_only != 0 && succeeded(pin(address, bytes, flags | pin_read_only))) ||
           succeeded(pin(address, bytes, flags));
  }
  void* on_device = nullptr;
  return succeeded(acl().aclrtHostRegister(address, bytes, mapped_host_memory, &on_device));
}

void Npu::unpin_host(void* address) const {
  const Bound bound(this);
  must(acl().aclrtHostUnregister, address);
}

bool Npu::reserve(std::uint64_t bytes, OarlockAllocation* allocation) const {
  if (!acl().has_virtual_memory()) return false;
  const Bound bound(this);
  constexpr std::uint64_t huge_pages = 1;
  void* address = nullptr;
  if (!succeeded(acl().aclrtReserveMemAddress(&address, bytes, 0, nullptr, huge_pages))) {
    return false;
  }
  set_pointer(allocation, address);
  return true;
}

void Npu::unreserve(void* allocation, std::uint64_t) const {
  const Bound bound(this);
  must(acl().aclrtReleaseMemAddress, allocation);
}

void* Npu::create_queue(OarlockPriority priority) const {
  const Bound bound(this);
  void* stream = nullptr;
  must(acl().aclrtCreateStreamWithConfig, &stream, priority_between(7, 0, priority), 0);
  return stream;
}

void Npu::destroy_queue(void* stream) const {
  const Bound bound(this);
  must(acl().aclrtDestroyStream, stream);
}

void Npu::synchronize_queue(VendorQueue* queue) const {
  const Bound bound(this);
  const auto& wait = acl().aclrtSynchronizeStream;
  const int status = wait(queue->native);
  if (status == 0) return;
  // The wait clears a task's fault, unless someone has put the context into stop mode, as torch_npu
  // does. A query tells which, and unlike a second wait cannot use up a later task's fault.
  int state = 0;
  if (is_task_fault(status) && acl().aclrtStreamQuery(queue->native, &state) != 0) {
    raise_lost(wait.name, status);
  }
  raise(wait.name, status);
}

// In stop mode a fault sticks to the context, where a query finds it. An event's wait may not: it
// also returns once the runtime has discarded the work behind the fault.
bool Npu::check_queue(VendorQueue* queue) const {
  if (!acl().aclrtGetStreamAttribute || queue->native == nullptr) return false;
  const Bound bound(this);
  StreamAttribute mode{};
  const int asked = acl().aclrtGetStreamAttribute(queue->native, failure_mode_attribute, &mode);
  if (!succeeded(asked) || mode.failure_mode != stop_on_failure) return false;
  const auto& query = acl().aclrtStreamQuery;
  int state = 0;
  const int status = query(queue->native, &state);
  if (is_task_fault(status)) raise_lost(query.name, status);
  if (status != 0) raise(query.name, status);
  return true;
}

void Npu::is_capturing(VendorQueue* queue, std::int32_t* capturing) {
  *capturing = 0;
  if (!acl().aclmdlRICaptureGetInfo || !can_capture_ || queue->native == nullptr) return;
  const Bound bound(this);
  int state = not_capturing;
  void* graph = nullptr;
  const int status = acl().aclmdlRICaptureGetInfo(queue->native, &state, &graph);
  if (status == not_supported) can_capture_ = false;
  *capturing = succeeded(status) && state != not_capturing;
}

void Npu::create_event(std::int32_t timing, void** event) const {
  const Bound bound(this);
  if (acl().aclrtCreateEventExWithFlag) {
    must(acl().aclrtCreateEventExWithFlag, event, event_waitable | (timing != 0 ? event_timed : 0));
  } else {
    // CANN 7 promises no order if this is recorded again while a record of it, or a wait for it, is
    // still queued. The runtime never does that.
    must(acl().aclrtCreateEvent, event);
  }
}

void Npu::destroy_event(void* event) const {
  const Bound bound(this);
  must(acl().aclrtDestroyEvent, event);
}

void Npu::record_event(void* event, VendorQueue* queue) const {
  const Bound bound(this);
  must(acl().aclrtRecordEvent, event, queue->native);
}

void Npu::query_event(void* event, std::int32_t* done) const {
  int state = 0;
  must_of_event(acl().aclrtQueryEventStatus, event, &state);
  *done = state == event_complete;
}

void Npu::synchronize_event(void* event) const {
  must_of_event(acl().aclrtSynchronizeEvent, event);
}

bool Npu::wait_event(VendorQueue* queue, Npu* event_device, void* event) const {
  // For another device's event, some chips report success and do not wait.
  if (event_device != this) return false;
  const Bound bound(this);
  must(acl().aclrtStreamWaitEvent, queue->native, event);
  return true;
}

void Npu::elapsed_time(void* start, void* end, std::int64_t* nanoseconds) const {
  const Bound bound(this);
  float milliseconds = 0;
  const int status = acl().aclrtEventElapsedTime(&milliseconds, start, end);
  if (status == no_timestamp && !succeeded(status)) {
    throw_status("aclrtEventElapsedTime", status,
                 {status, ErrorCode::unsupported,
                  "these events cannot be compared; record both on one stream, or use CANN 9"});
  }
  if (status != 0 && status != timestamps_reversed) raise("aclrtEventElapsedTime", status);
  if (!succeeded(status)) {
    must(acl().aclrtEventElapsedTime, &milliseconds, end, start);
    milliseconds = -milliseconds;
  }
  *nanoseconds = nanoseconds_of(milliseconds);
}

bool Npu::copy(const OarlockWork* work, const OarlockCopy* copy) {
  const Transfer<Npu> transfer(copy);
  const bool queued = work->queue != nullptr;
  if (!transfer.involves(this)) return false;
  if (transfer.between_peers() && is_captured(work)) return false;
  if (queued && (transfer.pageable || !is_aligned(transfer.to, async_alignment) ||
                 !is_aligned(transfer.from, async_alignment))) {
    return false;
  }
  if (copy->rows > 1) return copy_rows(work, copy, transfer);
  if (transfer.between_peers()) {
    Npu &receiver = *transfer.receiver, &sender = *transfer.sender;
    if (!receiver.reaches(sender) || !sender.reaches(receiver)) return false;
    // Mapped memory crosses devices only by the asynchronous call.
    if (!queued &&
        (receiver.mappings_->holds(transfer.to) || sender.mappings_->holds(transfer.from))) {
      return false;
    }
  }
  const Bound bound(this);
  const int kind = transfer.direction(host_to_device, device_to_host, device_to_device);
  const std::uint64_t bytes = copy->row_bytes;
  if (queued) {
    must(acl().aclrtMemcpyAsync, transfer.to, bytes, transfer.from, bytes, kind,
         native_queue_of(work));
  } else {
    must(acl().aclrtMemcpy, transfer.to, bytes, transfer.from, bytes, kind);
  }
  return true;
}

bool Npu::copy_pieces(const OarlockWork* work, const OarlockCopyPieces* copy) {
  const Transfer<Npu> transfer(copy);
  // A batch goes to the device or to the host. Whether a capture keeps one is unknown.
  if (!acl().aclrtMemcpyBatchAsync || !takes_batches_ || work->queue == nullptr ||
      transfer.pageable || !transfer.involves(this) ||
      (transfer.receiver != nullptr && transfer.sender != nullptr)) {
    return false;
  }
  std::vector<void*> to(copy->count), from(copy->count);
  std::vector<std::size_t> sizes(copy->count);
  for (std::size_t index = 0; index < copy->count; ++index) {
    to[index] = transfer.to + copy->pieces[index].destination;
    from[index] = transfer.from + copy->pieces[index].source;
    sizes[index] = copy->pieces[index].bytes;
    if (!is_aligned(to[index], async_alignment) || !is_aligned(from[index], async_alignment)) {
      return false;
    }
  }
  std::int32_t capturing = 0;
  is_capturing(static_cast<VendorQueue*>(work->queue), &capturing);
  if (capturing != 0) return false;
  const Location here{static_cast<std::uint32_t>(index_), device_location}, host{0, host_location};
  BatchAttribute attribute{
      transfer.receiver == this ? here : host, transfer.sender == this ? here : host, {}};
  std::size_t first_copy = 0, failed_copy = 0;
  const Bound bound(this);
  const int status =
      acl().aclrtMemcpyBatchAsync(to.data(), sizes.data(), from.data(), sizes.data(), copy->count,
                                  &attribute, &first_copy, 1, &failed_copy, native_queue_of(work));
  if (status != 0 && status != not_supported) raise("aclrtMemcpyBatchAsync", status);
  if (status != 0) takes_batches_ = false;
  return status == 0;
}

bool Npu::copy_rows(const OarlockWork* work, const OarlockCopy* copy,
                    const Transfer<Npu>& transfer) {
  const int kind = transfer.direction(host_to_device, device_to_host, device_to_device);
  if (kind == device_to_device || copy->row_bytes > widest_row || copy->rows > most_rows ||
      copy->row_bytes > copy->source_pitch) {
    return false;
  }
  // CANN 8.5 refuses rows on the default stream.
  if (work->queue != nullptr && native_queue_of(work) == nullptr) return false;
  const Bound bound(this);
  if (work->queue != nullptr) {
    must(acl().aclrtMemcpy2dAsync, transfer.to, copy->destination_pitch, transfer.from,
         copy->source_pitch, copy->row_bytes, copy->rows, kind, native_queue_of(work));
  } else {
    must(acl().aclrtMemcpy2d, transfer.to, copy->destination_pitch, transfer.from,
         copy->source_pitch, copy->row_bytes, copy->rows, kind);
  }
  return true;
}

bool Npu::fill(const OarlockWork* work, const OarlockMemory* destination, std::uint64_t bytes,
               const void* pattern, std::uint32_t pattern_bytes) const {
  if (period_of(pattern, pattern_bytes) != 1) return false;
  const Bound bound(this);
  const int value = *static_cast<const unsigned char*>(pattern);
  std::byte* const start = pointer_to(destination);
  if (work->queue == nullptr) {
    must(acl().aclrtMemset, start, bytes, value, bytes);
    return true;
  }
  const auto fill_from_host = [&](std::byte* from, std::byte* to) {
    const auto size = static_cast<std::size_t>(to - from);
    if (size != 0) must(acl().aclrtMemsetAsync, from, size, value, size, native_queue_of(work));
  };
  const std::span cleared =
      value == 0 ? clear_on_device(work, {start, bytes}) : std::span(start, 0);
  fill_from_host(start, cleared.data());
  fill_from_host(cleared.data() + cleared.size(), start + bytes);
  return true;
}

}  // namespace oarlock::backend::ascend
