// The bytes that pass between processes. Both are of one machine, so numbers are in its own order.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <oarlock/error.hpp>

namespace oarlock::detail {

/// Text that is cut to fit, and may lack its null.
template <std::size_t Size>
struct FixedText {
  std::array<char, Size> letters{};

  static FixedText of(std::string_view text) noexcept {
    FixedText fixed;
    text.copy(fixed.letters.data(), Size);
    return fixed;
  }
  [[nodiscard]] std::string_view view() const noexcept {
    const std::string_view all(letters.data(), Size);
    return all.substr(0, all.find('\0'));
  }
  bool operator==(const FixedText&) const = default;
};

/// All of a ticket's bytes. The checksum finds accidents, not forgeries, so whoever opens a ticket
/// must be safe with any numbers in it.
struct TicketFields {
  enum class Kind : std::uint16_t { buffer = 1, event = 2 };
  /// Which file a descriptor names.
  struct File {
    std::uint64_t device = 0, inode = 0;
    bool operator==(const File&) const = default;
  };
  /// Random, and the same in every ticket for one thing.
  using Token = std::array<std::uint64_t, 2>;

  static constexpr std::array<char, 8> this_format{'o', 'a', 'r', 'l', 'o', 'c', 'k', '1'};
  static constexpr std::uint64_t most_bytes = std::uint64_t{1} << 56;
  static constexpr std::uint64_t most_alignment = std::uint64_t{1} << 32;

  std::array<char, 8> format = this_format;
  Kind kind{};
  std::uint16_t descriptor_count = 0;
  std::int32_t process = 0;  ///< The maker, for messages.
  std::array<File, 2> files{};
  Token token{};

  // Of a buffer.
  std::uint64_t bytes = 0, mapped_bytes = 0, alignment = 0;
  FixedText<32> backend{};
  FixedText<64> device{}, label{};

  std::uint64_t checksum = 0;

  /// Throws ErrorCode::invalid_argument unless the bytes are a whole ticket.
  static TicketFields read(std::span<const std::byte> bytes);
  /// The same, unless a ticket can begin with these.
  static void check_start(std::span<const std::byte> bytes);
  void seal() noexcept { checksum = sum(); }

 private:
  [[nodiscard]] std::uint64_t sum() const noexcept {  // FNV-1a
    std::uint64_t hash = 0xcbf29ce484222325;
    const auto all = std::as_bytes(std::span(this, 1));
    for (const std::byte byte : all.first(all.size() - sizeof checksum)) {
      hash = (hash ^ std::to_integer<std::uint64_t>(byte)) * 0x100000001b3;
    }
    return hash;
  }
};

/// How a shared event ended. Only the first size() bytes are sent.
class OutcomeMessage {
 public:
  /// Null for success.
  void write(const Error* failure) noexcept;
  /// The failure in a message of that size, which may be junk.
  [[nodiscard]] std::optional<Error> read(std::size_t size, std::int32_t process) const;
  [[nodiscard]] std::size_t size() const noexcept;

 private:
  static constexpr std::uint32_t mark = 0x656e6f64;

  std::uint32_t mark_;
  std::int32_t code_;
  std::int64_t vendor_code_;
  std::array<char, 2032> text_;
};

}  // namespace oarlock::detail
