// Making and reading tickets, for the buffers and events that they stand for.
#pragma once

#include <oarlock/ticket.hpp>

#include "device/device_state.hpp"
#include "ticket/format.hpp"

namespace oarlock::detail {

/// Fills in the fields that all kinds have. The descriptors are duplicated.
Ticket make_ticket(TicketFields fields, std::span<const int> descriptors);
inline Ticket copy_of(const Ticket& ticket) { return {ticket.bytes(), ticket.descriptors()}; }

/// These two throw, in the name of `call`, for a ticket that was moved from or is of another kind.
void check_not_moved(const Ticket& ticket, std::string_view call);
TicketFields fields_of(const Ticket& ticket, TicketFields::Kind kind, std::string_view call);

/// Names the device in a way that does not depend on which others a process can see.
void name_device(TicketFields& fields, const DeviceState& device);
[[nodiscard]] bool names_device(const TicketFields& fields, const DeviceState& device);
/// Throws ErrorCode::invalid_argument if this process cannot see it.
DeviceState& find_named_device(const TicketFields& fields);

}  // namespace oarlock::detail
