#include "memory/shared_memory.hpp"

#include <map>

#include "base/descriptor.hpp"
#include "base/sizes.hpp"

namespace oarlock::detail {
namespace {

/// By all of the ticket's bytes, so that one that differs in anything gets no other's mapping.
class SharedMappings {
 public:
  std::shared_ptr<SharedMemory> find(const Ticket& ticket) {
    const Key key = key_of(ticket);
    const std::lock_guard lock(mutex_);
    const auto found = known_.find(key);
    return found != known_.end() ? found->second.lock() : nullptr;
  }
  /// Returns the one to use, which is another's if two threads opened the memory at once.
  std::shared_ptr<SharedMemory> add(const std::shared_ptr<SharedMemory>& fresh) {
    const std::lock_guard lock(mutex_);
    std::weak_ptr<SharedMemory>& slot = known_[key_of(fresh->ticket())];
    if (auto earlier = slot.lock()) return earlier;
    slot = fresh;
    return fresh;
  }
  void forget(const Ticket& ticket) noexcept {
    const std::lock_guard lock(mutex_);
    const auto found = known_.find(key_of(ticket));
    if (found != known_.end() && found->second.expired()) known_.erase(found);
  }

 private:
  using Key = std::array<std::byte, sizeof(TicketFields)>;

  static Key key_of(const Ticket& ticket) noexcept {
    Key key{};
    std::ranges::copy(ticket.bytes(), key.begin());
    return key;
  }

  base::Mutex<base::Rank::fields> mutex_;
  std::map<Key, std::weak_ptr<SharedMemory>> known_;
};
constinit base::PerProcess<SharedMappings> shared_mappings;

}  // namespace

SharedMemory::SharedMemory(Session& session, std::uint64_t mapped_bytes)
    : session_(session.shared_from_this()),
      mapped_bytes_(mapped_bytes),
      region_{
          .session = &session, .kind = MemoryKind::device, .on_host = session.device.host_memory} {}

SharedMemory::~SharedMemory() {
  if (ticket_) shared_mappings->forget(*ticket_);
  if (region_.handle == nullptr) return;
  session_->driver.call_if_possible(&OarlockBackend::close_shared, region_.handle, mapped_bytes_);
}

void SharedMemory::place(const OarlockAllocation& allocation) noexcept {
  region_.handle = allocation.handle;
  region_.address = allocation.address;
  region_.native = allocation.native;
}

std::uint64_t SharedMemory::mapped_bytes_for(Session& session, std::uint64_t bytes) {
  std::uint64_t granule = 0;
  session.driver.call(&OarlockBackend::shared_granularity, &granule);
  return base::round_up(std::max<std::uint64_t>(bytes + session.limits.padding_bytes, 1),
                        std::max<std::uint64_t>(granule, 1));
}

std::shared_ptr<SharedMemory> SharedMemory::create(Session& session, TicketFields fields) {
  fields.kind = TicketFields::Kind::buffer;
  name_device(fields, session.device);
  const auto memory = std::make_shared<SharedMemory>(session, fields.mapped_bytes);
  auto allocation = driver::sized<OarlockAllocation>();
  int number = -1;
  session.driver.call(&OarlockBackend::create_shared, fields.mapped_bytes, fields.alignment,
                      &number, &allocation);
  const base::Descriptor descriptor(number);
  memory->place(allocation);
  memory->ticket_ = make_ticket(fields, {&number, 1});
  return shared_mappings->add(memory);
}

std::shared_ptr<SharedMemory> SharedMemory::open(Session& session, Ticket ticket) {
  if (auto known = shared_mappings->find(ticket)) return known;
  const TicketFields fields = TicketFields::read(ticket.bytes());
  if (fields.mapped_bytes != mapped_bytes_for(session, fields.bytes)) {
    base::fail(ErrorCode::invalid_argument,
               "{}: the ticket is damaged: a buffer of {} bytes does not take {}",
               session.device.id, fields.bytes, fields.mapped_bytes);
  }
  const auto memory = std::make_shared<SharedMemory>(session, fields.mapped_bytes);
  auto allocation = driver::sized<OarlockAllocation>();
  session.driver.call(&OarlockBackend::open_shared, ticket.descriptors()[0], fields.mapped_bytes,
                      fields.alignment, &allocation);
  memory->place(allocation);
  memory->ticket_ = std::move(ticket);
  return shared_mappings->add(memory);
}

}  // namespace oarlock::detail
