#include "kunlun/device.hpp"

#include <cerrno>
#include <cstdlib>

#include <oarlock/types.hpp>

#include "base/log.hpp"
#include "base/sizes.hpp"
#include "kunlun/runtime.hpp"

namespace oarlock::backend::kunlun {
namespace {

// Longer copies have failed on XRE 5.
constexpr std::uint64_t longest_transfer = 256 * base::mib;

int current_raw_id() {
  int id = 0;
  must(xre().xpu_current_device, &id);
  return id;
}

int raw_id_of(std::int32_t index) {
  const int previous = current_raw_id();
  must(xre().xpu_set_device, index);
  int id = index;
  const int status = xre().xpu_current_device(&id);
  if (status != 0 || id != previous) must(xre().xpu_set_device, previous);
  if (status != 0) raise("xpu_current_device", status);
  return id;
}

/// A stream that has met a fault answers new work with "not supported". A wait names the fault.
template <class... Parameters>
void submit(void* stream, const Symbol<int(Parameters...)>& symbol,
            std::type_identity_t<Parameters>... arguments) {
  const int status = symbol(arguments...);
  if (std::abs(status) == not_supported) must(xre().xpu_wait, stream);
  if (status != 0) raise(symbol.name, status);
}

}  // namespace

bool is_simulated(std::int32_t index) {
  return simulator_mode() ||
         (current_raw_id() >= first_simulator_id && raw_id_of(index) >= first_simulator_id);
}

bool has_pinned_memory(int generation) {
  return xre().xpu_host_alloc && xre().xpu_host_free && generation != 1;
}

Xpu::Xpu(std::int32_t index)
    : index_(index),
      raw_id_(raw_id_of(index)),
      generation_(model_of(index).generation),
      total_bytes_(attribute_of(index, attribute::memory_bytes).value_or(0)) {
  if (raw_id_ < first_simulator_id) gauge_.emplace(index);
}

void Xpu::enter(std::uintptr_t* previous) const {
  const int current = current_raw_id();
  if (current != raw_id_) must(xre().xpu_set_device, raw_id_);
  *previous = current;
}

void Xpu::leave(std::uintptr_t previous) const noexcept {
  const int id = static_cast<int>(previous);
  if (int now = -1; xre().xpu_current_device(&now) == 0 && now == id) return;
  if (xre().xpu_set_device(id) == 0) return;
  base::log(LogLevel::warning, "kunlun: the calling thread's device could not be restored");
}

void Xpu::query_memory(OarlockBackendMemoryInfo* info) const {
  const auto free = gauge_ ? gauge_->free_bytes(total_bytes_) : std::nullopt;
  info->total_bytes = info->max_allocation_bytes = total_bytes_;
  info->free_bytes = free.value_or(0);
  info->free_bytes_known = free.has_value();
  info->granularity_bytes = 32 * base::kib;
  info->max_transfer_bytes = longest_transfer;
}

void Xpu::allocate(std::uint64_t bytes, OarlockAllocation* allocation) const {
  if (total_bytes_ != 0 && bytes > total_bytes_) {  // which is reported to hang a K200
    base::fail(ErrorCode::out_of_memory, "{} is more than the card's {}", format_bytes(bytes),
               format_bytes(total_bytes_));
  }
  const Bound bound(this);
  void* address = nullptr;
  int status = xre().xpu_malloc(&address, bytes, main_memory);
  // On XPU2 only the slower, huge kind may cross a multiple of 4 GiB.
  const bool may_cross = std::abs(status) == no_memory || bytes > 4 * base::gib;
  if (status != 0 && generation_ == 2 && may_cross &&
      xre().xpu_malloc(&address, bytes, huge_memory) == 0) {
    status = 0;
  }
  if (status != 0) raise("xpu_malloc", status);
  set_pointer(allocation, address);
}

void Xpu::deallocate(void* allocation, std::uint64_t) const {
  const Bound bound(this);
  must(xre().xpu_free, allocation);
}

void Xpu::write(void* allocation, std::uint64_t offset, const void* source,
                std::uint64_t bytes) const {
  const Bound bound(this);
  must(xre().xpu_memcpy, pointer_at(allocation, offset), source, bytes, host_to_device);
}

void Xpu::read(void* allocation, std::uint64_t offset, void* destination,
               std::uint64_t bytes) const {
  const Bound bound(this);
  must(xre().xpu_memcpy, destination, pointer_at(allocation, offset), bytes, device_to_host);
}

bool Xpu::allocate_host(std::uint64_t bytes, OarlockAllocation* allocation) const {
  if (!has_pinned_memory(generation_)) return false;
  const Bound bound(this);
  void* address = nullptr;
  const int status = xre().xpu_host_alloc(&address, bytes, 0);
  if (is_refusal(status)) return false;
  if (status != 0) raise("xpu_host_alloc", status);
  set_pointer(allocation, address);
  return true;
}

void Xpu::deallocate_host(void* allocation, std::uint64_t) const {
  const Bound bound(this);
  must(xre().xpu_host_free, allocation);
}

bool Xpu::pin_host(void* address, std::uint64_t bytes, std::int32_t) const {
  if (!has_pinned_memory(generation_) || !xre().xpu_host_register || !xre().xpu_host_unregister) {
    return false;
  }
  const Bound bound(this);
  const int status = xre().xpu_host_register(address, bytes, 0);
  if (status == 0) return true;
  // The call has no flag for read-only pages, and what it says of them is unknown.
  for (const int refusal : {bad_argument, already_pinned, EINVAL, EFAULT, EPERM, EACCES}) {
    if (std::abs(status) == refusal) return false;
  }
  if (!is_refusal(status)) raise("xpu_host_register", status);
  return false;
}

void Xpu::unpin_host(void* address) const {
  const Bound bound(this);
  must(xre().xpu_host_unregister, address);
}

void* Xpu::create_queue(OarlockPriority) const {
  const Bound bound(this);
  void* stream = nullptr;
  must(xre().xpu_stream_create, &stream);
  return stream;
}

void Xpu::destroy_queue(void* stream) const {
  const Bound bound(this);
  must(xre().xpu_stream_destroy, stream);
}

void Xpu::synchronize_queue(VendorQueue* queue) const {
  const Bound bound(this);
  must(xre().xpu_wait, queue->native);
}

bool Xpu::create_event(std::int32_t, void** event) const {
  const Xre& api = xre();
  const bool has_events = api.xpu_event_create && api.xpu_event_destroy && api.xpu_event_record &&
                          api.xpu_event_wait && api.xpu_stream_wait_event;
  if (!has_events || generation_ == 1) return false;  // XPU1's driver handles no events
  const Bound bound(this);
  const int status = api.xpu_event_create(event);
  if (status != 0 && !is_refusal(status)) raise("xpu_event_create", status);
  return status == 0;
}

void Xpu::destroy_event(void* event) const {
  const Bound bound(this);
  must(xre().xpu_event_destroy, event);
}

void Xpu::record_event(void* event, VendorQueue* queue) const {
  const Bound bound(this);
  submit(queue->native, xre().xpu_event_record, event, queue->native);
}

bool Xpu::query_event(void* event, std::int32_t* done) const {
  if (!xre().xpu_event_query) return false;
  const Bound bound(this);
  const int status = xre().xpu_event_query(event);
  if (status != 0 && std::abs(status) != not_ready) raise("xpu_event_query", status);
  *done = status == 0;
  return true;
}

void Xpu::synchronize_event(void* event) const {
  const Bound bound(this);
  must(xre().xpu_event_wait, event);
}

bool Xpu::wait_event(VendorQueue* queue, Xpu* event_device, void* event) const {
  if (event_device != this) return false;  // its id could name some other event here
  const Bound bound(this);
  submit(queue->native, xre().xpu_stream_wait_event, queue->native, event);
  return true;
}

bool Xpu::copy(const OarlockWork* work, const OarlockCopy* copy) {
  const Transfer<Xpu> transfer(copy);
  const bool queued = work->queue != nullptr;
  if (copy->rows > 1 || !transfer.involves(this)) return false;
  // xpu_memcpy and xpu_memcpy_peer wait for no stream, so they cannot stand in for queued work.
  if (queued && (!xre().xpu_memcpy_async || transfer.pageable || transfer.between_peers())) {
    return false;
  }
  if (transfer.between_peers()) return transfer.sender->copy_to_peer(transfer, copy->row_bytes);
  const Bound bound(this);
  const int direction = transfer.direction(host_to_device, device_to_host, device_to_device);
  if (queued) {
    void* stream = native_queue_of(work);
    submit(stream, xre().xpu_memcpy_async, transfer.to, transfer.from, copy->row_bytes, direction,
           stream);
  } else {
    must(xre().xpu_memcpy, transfer.to, transfer.from, copy->row_bytes, direction);
  }
  return true;
}

bool Xpu::copy_to_peer(const Transfer<Xpu>& transfer, std::uint64_t bytes) {
  const int peer = transfer.receiver->index_;
  const std::uint64_t bit = std::uint64_t{1} << peer % 64;
  // Whether the call takes a simulator's ordinals or its raw ids is unknown.
  if (!xre().xpu_memcpy_peer || raw_id_ != index_ || (unreachable_ & bit) != 0) return false;
  const Bound bound(this);
  const int status = xre().xpu_memcpy_peer(peer, transfer.to, index_, transfer.from, bytes);
  if (is_refusal(status) || std::abs(status) == EINVAL) {
    unreachable_ |= bit;
    return false;
  }
  if (status != 0) raise("xpu_memcpy_peer", status);
  must(xre().xpu_wait, nullptr);  // in case the runtime queued it on the default stream
  return true;
}

}  // namespace oarlock::backend::kunlun
