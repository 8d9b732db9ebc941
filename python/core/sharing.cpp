#include "bindings.hpp"

namespace oarlock::python {
namespace {

Ticket another(const Ticket& ticket) { return {ticket.bytes(), ticket.descriptors()}; }

Ticket ticket_of_buffer(const Memory& memory) {
  const Memory kept = memory;
  static_cast<void>(kept.view.kind());  // refuses one that is closed
  if (!kept.owner || kept.view.size() != kept.owner->size()) {
    throw Error(ErrorCode::invalid_argument,
                "a part of a buffer cannot be shared, since the other process would get the rest "
                "too; share the whole buffer, and slice it there");
  }
  return without_lock([&] { return kept.owner->share(); });
}

std::size_t open_buffer(Memory& memory, const Stream& stream, Ticket ticket) {
  Buffer buffer = without_lock([&] { return Buffer::open(stream, std::move(ticket)); });
  memory.owner = std::make_shared<Buffer>(std::move(buffer));
  memory.view = *memory.owner;
  return memory.view.size();
}

}  // namespace

void bind_sharing(nb::module_& module) {
  nb::class_<Ticket>(module, "Ticket")
      .def_static("make",
                  [](nb::handle data, const std::vector<int>& descriptors) {
                    return Ticket(Bytes(data).span(), descriptors);
                  })
      .def_static("of_buffer", ticket_of_buffer)
      .def_static(
          "of_event", [](const Event& event) { return event.share(); }, unlocked)
      .def_static(
          "receive",
          [](int socket, Seconds seconds) { return Ticket::receive(socket, timeout_of(seconds)); },
          nb::arg(), nb::arg().none(), unlocked)
      .def(
          "send",
          [](const Ticket& ticket, int socket, Seconds seconds) {
            ticket.send(socket, timeout_of(seconds));
          },
          nb::arg(), nb::arg().none(), unlocked)
      .def("data",
           [](const Ticket& ticket) {
             return nb::bytes(ticket.bytes().data(), ticket.bytes().size());
           })
      .def("descriptors",
           [](const Ticket& ticket) {
             return std::vector<int>(ticket.descriptors().begin(), ticket.descriptors().end());
           })
      .def("device", &Ticket::device, unlocked)
      .def("open_buffer",
           [](const Ticket& ticket, Memory& memory, const Stream& stream) {
             return open_buffer(memory, stream, another(ticket));
           })
      .def(
          "open_event", [](const Ticket& ticket) { return Event::open(another(ticket)); },
          unlocked);
}

}  // namespace oarlock::python
