// A device's life: opening, closing, peers and faults.
#include "device.hpp"

#include <cstdio>

#include "common/entry.hpp"

namespace oarlock::backend::sim {

Device::Device(int index, DeviceOptions options)
    : index_(index),
      options_(std::move(options)),
      default_queue_(std::make_shared<Queue>(Queue{&engine_, nullptr})) {}

bool Device::can_access(const Device& peer) const {
  const auto takes_part = [](const Device& device) {
    return device.has(Feature::async_copy) && device.has(Feature::pointers);
  };
  return takes_part(*this) && takes_part(peer);
}

void Device::describe(OarlockBackendDeviceInfo* info) const {
  std::snprintf(info->name, sizeof info->name, "Simulated accelerator");
  std::snprintf(info->vendor, sizeof info->vendor, "oarlock");
  info->memory_bytes = options_.memory_bytes;
  info->rank = OARLOCK_RANK_SIMULATOR;
  info->flags = OARLOCK_DEVICE_HOST_TASKS | OARLOCK_DEVICE_SIMULATED;
  if (options_.seed) info->flags |= OARLOCK_DEVICE_SEEDED;
  info->seed = options_.seed.value_or(0);
}

void Device::open() {
  driver_call("open_device");
  scheduler::restart(engine_, options_.seed);
  open_ = true;
}

void Device::close() {
  scheduler::drain(engine_);
  const std::size_t allocations = allocations_.clear(), queues = queues_.clear();
  const std::size_t events = events_.clear(), handles = handles_.clear();
  if (const std::size_t graphs = graphs_.clear() + captures_.clear(); graphs != 0) {
    complain(base::format("closed with {} graphs or captures left", graphs));
  }
  open_ = lost_ = false;
  used_bytes_ = 0;
  if (allocations + queues + events + handles != 0) {
    complain(base::format("closed with {} allocations, {} queues, {} events and {} handles left",
                          allocations, queues, events, handles));
  }
  const std::lock_guard lock(mutex_);
  peers_.clear();
}

void Device::enter(std::uintptr_t* previous) {
  driver_call("enter_device");
  *previous = 0;
}

void Device::enable_peer(Device* peer) {
  driver_call("enable_peer");
  if (!can_access(*peer)) {
    base::fail(ErrorCode::unsupported, "sim:{} cannot use the memory of sim:{}", index_,
               peer->index_);
  }
  const std::lock_guard lock(mutex_);
  peers_.insert(peer);
}

void Device::inject_fault(ErrorCode code, std::uint64_t after) {
  const std::lock_guard lock(mutex_);
  fault_ = Fault{code, after};
}

void Device::driver_call(const char* entry, const Mark& goal) {
  std::optional<ErrorCode> due;
  if (!lost_) {
    const std::lock_guard lock(mutex_);
    if (fault_ && fault_->after-- == 0) {
      due = fault_->code;
      fault_.reset();
    }
  }
  if (due == ErrorCode::device_lost && open_) lost_ = true;
  // Whoever hears of a failure may free the memory at once, so the work must have ended.
  if (lost_) {
    scheduler::drain(engine_);
    throw_if_lost(entry);
  }
  if (!due) return;
  scheduler::wait(goal);
  base::fail(*due, "{} failed with an injected {} fault", entry, to_string(*due));
}

void Device::throw_if_lost(const char* entry) const {
  if (lost_) {
    base::fail(ErrorCode::device_lost,
               "{} failed: the device was lost to an injected fault; reset it", entry);
  }
}

void Device::require(Feature feature) const {
  if (!has(feature)) {
    base::fail(ErrorCode::unsupported, "this device was made without {}", to_string(feature));
  }
}

void Device::complain(const std::string& fault) const {
  if (!lost_) host->log(OARLOCK_LOG_ERROR, base::format("sim:{}: {}", index_, fault).c_str());
}

}  // namespace oarlock::backend::sim
