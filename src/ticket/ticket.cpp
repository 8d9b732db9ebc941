#include "ticket/ticket.hpp"

#include <sys/stat.h>

#include <random>

#include "base/descriptor.hpp"
#include "base/text.hpp"
#include "device/internal.hpp"
#include "driver/registry.hpp"

namespace oarlock {
namespace detail {
namespace {

TicketFields::File file_of(int descriptor) {
  struct stat status = {};
  if (::fstat(descriptor, &status) != 0) {
    const int reason = errno;
    base::fail_in_system(base::format("put descriptor {} in a ticket", descriptor), reason);
  }
  return {status.st_dev, status.st_ino};
}

TicketFields::Token random_token() {
  std::random_device source;
  const auto draw = [&] { return std::uint64_t{source()} << 32 | source(); };
  return {draw(), draw()};
}

std::string identity_of(const DeviceState& device) {
  if (!device.info.uuid.empty()) return device.info.uuid;
  return device.info.pci_address.empty() ? device.id : device.info.pci_address;
}

}  // namespace

Ticket make_ticket(TicketFields fields, std::span<const int> descriptors) {
  fields.process = ::getpid();
  fields.token = random_token();
  for (const int descriptor : descriptors) {
    fields.files.at(fields.descriptor_count++) = file_of(descriptor);
  }
  fields.seal();
  return {std::as_bytes(std::span(&fields, 1)), descriptors};
}

void check_not_moved(const Ticket& ticket, std::string_view call) {
  if (!ticket.bytes().empty()) return;
  base::fail(ErrorCode::invalid_argument, "{}: the Ticket was moved from", call);
}

TicketFields fields_of(const Ticket& ticket, TicketFields::Kind kind, std::string_view call) {
  check_not_moved(ticket, call);
  const TicketFields fields = TicketFields::read(ticket.bytes());
  if (fields.kind == kind) return fields;
  base::fail(ErrorCode::invalid_argument, "{}: the ticket is {}", call,
             fields.kind == TicketFields::Kind::event ? "an event's; use Event::open"
                                                      : "a buffer's; use Buffer::open");
}

void name_device(TicketFields& fields, const DeviceState& device) {
  fields.backend = decltype(fields.backend)::of(device.backend.name());
  fields.device = decltype(fields.device)::of(identity_of(device));
}

bool names_device(const TicketFields& fields, const DeviceState& device) {
  TicketFields named;
  name_device(named, device);
  return named.backend == fields.backend && named.device == fields.device;
}

DeviceState& find_named_device(const TicketFields& fields) {
  for (driver::Backend* backend : driver::all_backends()) {
    if (decltype(fields.backend)::of(backend->name()) != fields.backend) continue;
    const int count = backend->status(/*named=*/true).device_count;
    for (int index = 0; index < count; ++index) {
      DeviceState& device = DeviceState::get(*backend, index);
      if (names_device(fields, device)) return device;
    }
  }
  base::fail(ErrorCode::invalid_argument,
             "the ticket is for memory of the {} device {}, which this process cannot see; make "
             "it visible to both processes",
             base::quoted(fields.backend.view()), base::quoted(fields.device.view()));
}

}  // namespace detail

using namespace detail;

Ticket::Ticket(std::span<const std::byte> bytes, std::span<const int> descriptors) {
  const TicketFields fields = TicketFields::read(bytes);
  if (descriptors.size() != fields.descriptor_count) {
    base::fail(ErrorCode::invalid_argument,
               "the ticket has {} descriptor{}, but came with {}; pass on all of "
               "Ticket::descriptors, and no others",
               fields.descriptor_count, fields.descriptor_count == 1 ? "" : "s",
               descriptors.size());
  }
  std::vector<base::Descriptor> copies;
  for (const int descriptor : descriptors) {
    if (file_of(descriptor) != fields.files[copies.size()]) {
      base::fail(ErrorCode::invalid_argument,
                 "descriptor {} is not the ticket's own; pass on Ticket::descriptors, in order",
                 descriptor);
    }
    base::Descriptor copy(::fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    if (!copy) base::fail_in_system("duplicate a ticket's descriptor");
    copies.push_back(std::move(copy));
  }
  bytes_.assign(bytes.begin(), bytes.end());
  descriptors_.reserve(copies.size());
  for (base::Descriptor& copy : copies) descriptors_.push_back(copy.release());
}

Ticket::Ticket(Ticket&& other) noexcept = default;

Ticket& Ticket::operator=(Ticket&& other) noexcept {
  Ticket taken(std::move(other));
  bytes_.swap(taken.bytes_);
  descriptors_.swap(taken.descriptors_);
  return *this;
}

Ticket::~Ticket() {
  for (const int descriptor : descriptors_) ::close(descriptor);
}

Device Ticket::device() const {
  return Internal::wrap(
      find_named_device(fields_of(*this, TicketFields::Kind::buffer, "Ticket::device")));
}

}  // namespace oarlock
