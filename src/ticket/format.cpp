#include "ticket/format.hpp"

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>

#include <oarlock/ticket.hpp>

#include "base/format.hpp"

namespace oarlock::detail {

static_assert(sizeof(TicketFields) == 256 && sizeof(TicketFields) <= Ticket::max_bytes &&
              std::has_unique_object_representations_v<TicketFields>);

void TicketFields::check_start(std::span<const std::byte> bytes) {
  const auto wanted = std::as_bytes(std::span(this_format));
  const auto [ours, theirs] = std::ranges::mismatch(wanted, bytes);
  if (ours == wanted.end() || theirs == bytes.end()) return;
  base::fail(ErrorCode::invalid_argument, "{}",
             ours + 1 == wanted.end()
                 ? "the ticket is of another release of oarlock; use one release in both processes"
                 : "these bytes are not a ticket; pass those of Ticket::bytes or Ticket::send");
}

TicketFields TicketFields::read(std::span<const std::byte> bytes) {
  if (bytes.size() > Ticket::max_bytes) {
    base::fail(ErrorCode::invalid_argument, "a ticket has at most {} bytes, not {}",
               Ticket::max_bytes, bytes.size());
  }
  check_start(bytes);
  TicketFields fields;
  if (bytes.size() != sizeof fields) {
    base::fail(ErrorCode::invalid_argument, "the ticket {}: it has {} bytes, and should have {}",
               bytes.size() < sizeof fields ? "is cut short" : "is too long", bytes.size(),
               sizeof fields);
  }
  std::memcpy(&fields, bytes.data(), sizeof fields);
  const bool is_buffer = fields.kind == Kind::buffer && fields.descriptor_count == 1 &&
                         fields.bytes <= fields.mapped_bytes && fields.mapped_bytes != 0 &&
                         fields.mapped_bytes <= most_bytes &&
                         std::has_single_bit(fields.alignment) &&
                         fields.alignment <= most_alignment;
  const bool is_event =
      fields.kind == Kind::event && (fields.descriptor_count == 1 || fields.descriptor_count == 2);
  if (fields.checksum != fields.sum() || (!is_buffer && !is_event)) {
    base::fail(ErrorCode::invalid_argument, "the ticket is damaged; pass its bytes on unchanged");
  }
  return fields;
}

void OutcomeMessage::write(const Error* failure) noexcept {
  mark_ = mark;
  code_ = failure != nullptr ? static_cast<std::int32_t>(failure->code()) : 0;
  vendor_code_ = failure != nullptr ? failure->vendor_code() : 0;
  if (failure != nullptr && code_ == 0) code_ = static_cast<std::int32_t>(ErrorCode::task_failed);
  const std::string_view text = failure != nullptr ? failure->what() : "";
  std::size_t kept = std::min(text.size(), text_.size() - 1);
  while (kept != 0 && kept < text.size() && (text[kept] & 0xc0) == 0x80) --kept;  // whole letters
  text_[text.copy(text_.data(), kept)] = '\0';
}

std::size_t OutcomeMessage::size() const noexcept {
  return offsetof(OutcomeMessage, text_) + std::strlen(text_.data());
}

std::optional<Error> OutcomeMessage::read(std::size_t size, std::int32_t process) const {
  constexpr std::size_t head = offsetof(OutcomeMessage, text_);
  if (size < head || size > sizeof *this || mark_ != mark) {
    return Error(ErrorCode::invalid_argument,
                 base::format("process {} sent something else than its event's outcome", process));
  }
  if (code_ == 0) return std::nullopt;
  const bool known = code_ > 0 && code_ <= static_cast<std::int32_t>(ErrorCode::interrupted);
  return Error(
      known ? static_cast<ErrorCode>(code_) : ErrorCode::task_failed,
      base::format("in process {}: {}", process, std::string_view(text_.data(), size - head)),
      vendor_code_);
}

}  // namespace oarlock::detail
