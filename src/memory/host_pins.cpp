#include "memory/host_pins.hpp"

#include <map>
#include <set>

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/sizes.hpp"

namespace oarlock::detail {

struct HostPin::VendorPin {
  std::uint64_t end = 0;
  std::shared_ptr<Session> session;
  bool read_only = false;
  std::set<const HostPin*> holders;

  /// The program may have unmapped what no holder covers, and the addresses may mean other pages.
  [[nodiscard]] bool still_has(std::uint64_t first, std::uint64_t last) const noexcept {
    return std::ranges::any_of(holders, [&](const HostPin* holder) {
      return holder->begin_ <= first && last <= holder->end_;
    });
  }
};

struct HostPin::List {
  using Key = std::pair<std::uintptr_t, std::uint64_t>;  // the backend, and the first byte
  using Pins = std::map<Key, VendorPin>;

  static Key key(const driver::Backend* backend, std::uint64_t address) noexcept {
    return {reinterpret_cast<std::uintptr_t>(backend), address};
  }
  /// The first that overlaps the range, or the end.
  Pins::iterator find(const driver::Backend* backend, std::uint64_t begin, std::uint64_t end) {
    const Key start = key(backend, begin);
    auto found = pins.upper_bound(start);
    if (found != pins.begin()) {
      const auto before = std::prev(found);
      if (before->first.first == start.first && before->second.end > begin) return before;
    }
    return found != pins.end() && found->first < key(backend, end) ? found : pins.end();
  }
  void erase(Pins::iterator pin) noexcept {
    Pins::node_type gone;
    const std::lock_guard lock(shape);
    gone = pins.extract(pin);
    count = pins.size();
  }

  base::Mutex<base::Rank::pinning> changing;
  base::Mutex<base::Rank::fields>
      shape;  // to add or drop a pin, both; so no copy waits for a driver
  Pins pins;
  std::atomic<std::size_t> count{0};
};

HostPin::List& HostPin::list() {
  static constinit base::PerProcess<List> all;
  return *all;
}

HostPin::HostPin(const driver::Backend& backend, void* data, std::uint64_t bytes) noexcept
    : backend_(&backend), data_(reinterpret_cast<std::uintptr_t>(data)) {
  const std::uint64_t alignment = std::max<std::uint64_t>(backend.table().pin_alignment, 1);
  begin_ = base::round_down(data_, alignment);
  end_ = base::round_up(data_ + bytes, alignment);
}

std::shared_ptr<HostPin> HostPin::make(Session& session, void* data, std::uint64_t bytes,
                                       bool read_only) {
  if (session.driver.table().pin_host == nullptr) return nullptr;
  auto pin = std::make_shared<HostPin>(session.device.backend, data, bytes);
  std::vector<std::shared_ptr<Session>> makers;
  bool held = pin->begin_ < pin->end_ && pin->hold_all(session, read_only, makers);
  for (const auto& maker : makers) {
    held &= pin->other_devices_.emplace_back(maker->device.if_open()).get() == maker.get();
  }
  if (held) return pin;
  base::log(LogLevel::info,
            "{} cannot pin the {} at {}, so copies with it will go through the host",
            session.device.id, format_bytes(bytes), static_cast<const void*>(data));
  return nullptr;
}

bool HostPin::hold_all(Session& session, bool read_only,
                       std::vector<std::shared_ptr<Session>>& makers) {
  const std::lock_guard lock(list().changing);
  for (std::uint64_t next = begin_; next < end_;) {
    if (next != begin_) seams_.push_back(next - data_);
    const auto found = list().find(backend_, next, end_);
    const std::uint64_t gap_end = found != list().pins.end() ? found->first.second : end_;
    if (gap_end > next) {
      if (!pin_gap(session, next, gap_end, read_only)) return false;
      next = gap_end;
      continue;
    }
    VendorPin& shared = found->second;
    if ((shared.read_only && !read_only) || !shared.still_has(next, std::min(end_, shared.end))) {
      return false;
    }
    if (shared.session.get() != &session) makers.push_back(shared.session);
    shared.holders.insert(this);
    next = shared.end;
  }
  return true;
}

bool HostPin::pin_gap(Session& session, std::uint64_t begin, std::uint64_t end, bool read_only) {
  VendorPin fresh{end, session.shared_from_this(), read_only, {this}};
  std::unique_lock shape(list().shape);
  const auto pin = list().pins.emplace(List::key(backend_, begin), std::move(fresh)).first;
  list().count = list().pins.size();
  shape.unlock();
  try {
    if (session.driver.try_call(&OarlockBackend::pin_host, reinterpret_cast<void*>(begin),
                                end - begin, read_only ? 1 : 0)) {
      return true;
    }
  } catch (...) {
    list().erase(pin);
    if (driver::current_error(ErrorCode::vendor).code() != ErrorCode::out_of_memory) throw;
    return false;  // pinning only makes it faster
  }
  list().erase(pin);
  return false;
}

void HostPin::release() noexcept {
  if (released_) return;  // without waiting for another thread's pinning
  std::vector<Lease> leases;
  const std::lock_guard lock(list().changing);
  leases.swap(other_devices_);
  for (std::uint64_t next = begin_; next < end_;) {
    const auto found = list().find(backend_, next, end_);
    if (found == list().pins.end()) break;
    VendorPin& pin = found->second;
    next = pin.end;
    if (pin.holders.erase(this) == 0 || !pin.holders.empty()) continue;
    if (pin.session->driver.handle() != nullptr) {
      pin.session->driver.call_if_possible(&OarlockBackend::unpin_host,
                                           reinterpret_cast<void*>(found->first.second));
    }
    list().erase(found);
  }
  released_ = true;
}

std::uint64_t before_next_seam(Location start, std::uint64_t bytes) noexcept {
  const std::span<const std::uint64_t> seams = start.region->seams;
  const auto next = std::upper_bound(seams.begin(), seams.end(), start.offset);
  return next == seams.end() ? bytes : std::min(bytes, *next - start.offset);
}

bool must_bypass_vendor(const driver::Backend& backend, Location start, std::uint64_t bytes) {
  if (!start.on_host()) return false;
  if (start.region->handle != nullptr && &start.owner().device.backend == &backend) {
    return before_next_seam(start, bytes) < bytes;
  }
  HostPin::List& list = HostPin::list();
  if (list.count == 0) return false;
  const auto begin = reinterpret_cast<std::uintptr_t>(start.address());
  const std::lock_guard lock(list.shape);
  return list.find(&backend, begin, begin + bytes) != list.pins.end();
}

}  // namespace oarlock::detail
