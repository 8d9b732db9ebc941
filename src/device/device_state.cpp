#include "device/device_state.hpp"

#include <cstring>

#include "base/log.hpp"
#include "device/session.hpp"
#include "device/switches.hpp"
#include "driver/pci.hpp"

namespace oarlock::detail {
namespace {

constinit base::PerProcess<base::Mutex<base::Rank::fields>> known_mutex;

std::vector<DeviceState*>& known_devices() {
  static std::vector<DeviceState*>* all = nullptr;  // under known_mutex
  if (all == nullptr) all = new std::vector<DeviceState*>;
  return *all;
}

DeviceState* find_known(const driver::Backend& backend, int index) {
  for (DeviceState* device : known_devices()) {
    if (&device->backend == &backend && device->index == index) return device;
  }
  return nullptr;
}

[[noreturn]] void throw_absent(const BackendStatus& status, int index) {
  const std::string& name = status.name;
  if (status.device_count == 0) {
    base::fail(ErrorCode::not_found, "there is no {}:{}, because {} has no devices: {}", name,
               index, name, status.problem);
  }
  base::fail(
      ErrorCode::not_found, "there is no {}:{}; there {} {}:0{}", name, index,
      status.device_count == 1 ? "is only" : "are", name,
      status.device_count == 1 ? "" : base::format(" to {}:{}", name, status.device_count - 1));
}

bool needs_library(Feature feature) {
  return feature == Feature::programs || feature == Feature::gemm ||
         feature == Feature::collectives;
}

template <std::size_t Size>
std::string text_of(const char (&field)[Size]) {
  return {field, ::strnlen(field, Size)};
}

}  // namespace

DeviceState& DeviceState::get(driver::Backend& backend, int index) {
  std::unique_lock lock(*known_mutex);
  if (DeviceState* device = find_known(backend, index)) return *device;
  lock.unlock();
  const BackendStatus status = backend.status(/*named=*/true);
  if (index < 0 || index >= status.device_count) throw_absent(status, index);
  auto fresh = std::make_unique<DeviceState>(backend, index);
  lock.lock();
  if (DeviceState* device = find_known(backend, index)) return *device;
  known_devices().push_back(fresh.get());
  return *fresh.release();
}

std::vector<DeviceState*> DeviceState::known() {
  const std::lock_guard lock(*known_mutex);
  return known_devices();
}

DeviceState::DeviceState(driver::Backend& backend, int index)
    : backend(backend), index(index), id(base::format("{}:{}", backend.name(), index)) {
  const OarlockBackendDeviceInfo described = backend.describe(index);
  info = {.name = text_of(described.name),
          .vendor = text_of(described.vendor),
          .architecture = text_of(described.architecture),
          .uuid = text_of(described.uuid),
          .memory_bytes = described.memory_bytes,
          .compute_units = std::nullopt,
          .compute_capability = driver::known_version(described.compute_capability),
          .driver_version = driver::known_version(described.driver_version),
          .runtime_version = driver::known_version(described.runtime_version),
          .simulated = (described.flags & OARLOCK_DEVICE_SIMULATED) != 0};
  if (described.compute_units > 0) info.compute_units = described.compute_units;
  if (described.warp_size > 0) info.warp_size = described.warp_size;
  if (described.shared_bytes_per_group > 0) {
    info.shared_bytes_per_group = described.shared_bytes_per_group;
  }
  info.pci_address = driver::canonical_pci_address(text_of(described.pci_address));
  info.numa_node =
      described.numa_node >= 0 ? described.numa_node : driver::numa_node_at(info.pci_address);
  rank = described.rank;
  host_memory = (described.flags & OARLOCK_DEVICE_HOST_MEMORY) != 0;
  host_tasks = (described.flags & OARLOCK_DEVICE_HOST_TASKS) != 0;
  if ((described.flags & OARLOCK_DEVICE_SEEDED) != 0) seed = described.seed;
}

bool DeviceState::has(Feature feature) {
  const auto slot = static_cast<std::size_t>(feature);
  if (slot >= most_features) return false;
  if (features_[slot] == Answer::unasked) {
    if (slot >= features().size()) return false;
    const std::optional<std::string> reason = backend.why_not(index, feature);
    const std::lock_guard lock(*answers_mutex_);
    if (features_[slot] == Answer::unasked) {
      reasons_[slot] = reason.value_or("");
      // A library that is missing now may be installed, or loaded by someone else, later.
      const bool may_come = needs_library(feature) && !reasons_[slot].empty();
      if (!may_come) features_[slot] = reason ? Answer::no : Answer::yes;
    }
  }
  return features_[slot] == Answer::yes;
}

void DeviceState::require(Feature feature) {
  if (has(feature)) return;
  const std::lock_guard lock(*answers_mutex_);
  const std::string& reason = reasons_[static_cast<std::size_t>(feature)];
  base::fail(ErrorCode::unsupported, "{} does not support {}{}{}", id, to_string(feature),
             reason.empty() ? "" : ": ", reason);
}

bool DeviceState::can_access(DeviceState& peer) {
  if (&peer == this) return true;
  if (&peer.backend != &backend) return false;
  const std::lock_guard lock(*mutex_);
  for (const auto& [known, answer] : peers_) {
    if (known == &peer) return answer;
  }
  return peers_.emplace_back(&peer, backend.can_access_peer(index, peer.index)).second;
}

Lease DeviceState::if_open() {
  const std::lock_guard lock(*mutex_);
  if (lease_ && lease_->inherited()) {
    backend.check_callable(id);
    inherited_.push_back(std::move(lease_));
  }
  return lease_;
}

Lease DeviceState::open() {
  read_diagnostic_settings();
  const std::lock_guard lock(*mutex_);
  if (Lease lease = if_open()) return lease;
  auto counted = std::make_shared<std::shared_ptr<Session>>();  // a count of its own
  const auto& session = *counted = std::make_shared<Session>(*this);
  try {
    note_library("");
    session->memory = open_memory(*session);
  } catch (...) {
    session->reaper.drain_finished();
    session->driver.close();
    throw;
  }
  lease_ = Lease(counted, session.get());
  counted.reset();  // before another thread can count the leases
  {
    const std::lock_guard briefly(*answers_mutex_);
    latest_ = session;
  }
  base::log(LogLevel::info, "opened {} ({})", id, info.name);
  return lease_;
}

std::shared_ptr<Session> DeviceState::latest_session() {
  const std::lock_guard lock(*answers_mutex_);
  return latest_.lock();
}

void DeviceState::note_library(std::string_view name) {
  const std::lock_guard lock(*answers_mutex_);
  if (backend.fork_safe() || std::ranges::find(libraries_, name) != libraries_.end()) return;
  libraries_.emplace_back(name);
  base::arm_exit_hook();
}

bool DeviceState::close_if_unleased(const Lease& mine, Function<bool()> close) {
  const std::lock_guard lock(*mutex_);
  if (lease_ != mine) return true;
  if (lease_.use_count() > 2 || !close()) return false;
  lease_.reset();
  return true;
}

DeviceState*& current_device_slot() noexcept {
  static constinit thread_local DeviceState* current = nullptr;
  return current;
}

}  // namespace oarlock::detail
