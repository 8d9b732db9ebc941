#include "capi/handles.hpp"
#include "ticket/ticket.hpp"

using namespace oarlock;
using namespace oarlock::capi;

static_assert(OARLOCK_TICKET_MAX_BYTES == Ticket::max_bytes &&
              OARLOCK_TICKET_MAX_DESCRIPTORS == Ticket::max_descriptors);

OarlockStatus oarlock_buffer_ticket(OarlockBuffer* buffer, OarlockTicket** ticket) {
  return guarded([&] { OARLOCK_GIVE(ticket, OARLOCK_OF(buffer).share()); });
}

OarlockStatus oarlock_buffer_open(OarlockStream* stream, OarlockTicket* ticket,
                                  OarlockBuffer** buffer) {
  return guarded([&] {
    OARLOCK_GIVE(buffer, Buffer::open(OARLOCK_OF(stream), detail::copy_of(OARLOCK_OF(ticket))));
  });
}

OarlockStatus oarlock_event_ticket(OarlockEvent* event, OarlockTicket** ticket) {
  return guarded([&] { OARLOCK_GIVE(ticket, OARLOCK_OF(event).share()); });
}

OarlockStatus oarlock_event_open(OarlockTicket* ticket, OarlockEvent** event) {
  return guarded([&] { OARLOCK_GIVE(event, Event::open(detail::copy_of(OARLOCK_OF(ticket)))); });
}

OarlockStatus oarlock_ticket_create(const void* bytes, size_t size, const int* descriptors,
                                    size_t count, OarlockTicket** ticket) {
  return guarded([&] {
    const auto* start = static_cast<const std::byte*>(size == 0 ? bytes : OARLOCK_NEED(bytes));
    OARLOCK_GIVE(ticket, Ticket(std::span(start, size), OARLOCK_SPAN(descriptors, count)));
  });
}

void oarlock_ticket_destroy(OarlockTicket* ticket) { delete ticket; }

OarlockStatus oarlock_ticket_send(OarlockTicket* ticket, int socket, int64_t timeout) {
  return guarded([&] { OARLOCK_OF(ticket).send(socket, timeout_from(timeout)); });
}

OarlockStatus oarlock_ticket_receive(int socket, int64_t timeout, OarlockTicket** ticket) {
  return guarded([&] { OARLOCK_GIVE(ticket, Ticket::receive(socket, timeout_from(timeout))); });
}

OarlockStatus oarlock_ticket_bytes(OarlockTicket* ticket, const void** bytes, size_t* size) {
  return guarded([&] {
    const auto own = OARLOCK_OF(ticket).bytes();
    std::tie(*OARLOCK_NEED(bytes), *OARLOCK_NEED(size)) = std::pair(own.data(), own.size());
  });
}

OarlockStatus oarlock_ticket_descriptors(OarlockTicket* ticket, const int** descriptors,
                                         size_t* count) {
  return guarded([&] {
    const auto own = OARLOCK_OF(ticket).descriptors();
    std::tie(*OARLOCK_NEED(descriptors), *OARLOCK_NEED(count)) = std::pair(own.data(), own.size());
  });
}

OarlockStatus oarlock_ticket_device(OarlockTicket* ticket, OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, OARLOCK_OF(ticket).device()); });
}
