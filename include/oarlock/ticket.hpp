#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include <oarlock/device.hpp>
#include <oarlock/types.hpp>

namespace oarlock {

/// The right to open one buffer or event. It holds descriptors, so only a process that is given
/// them has that right. Move-only. Whatever is not a whole ticket with its own descriptors is
/// ErrorCode::invalid_argument.
class OARLOCK_API Ticket {
 public:
  /// No ticket of any release has more.
  static constexpr std::size_t max_bytes = 1024, max_descriptors = 4;

  /// For other ways of passing it. Duplicates the descriptors, which must keep their order.
  Ticket(std::span<const std::byte> bytes, std::span<const int> descriptors);
  Ticket(Ticket&& other) noexcept;
  Ticket& operator=(Ticket&& other) noexcept;
  ~Ticket();

  /// Over a connected Unix socket of the caller's, any number of times. A closed peer is
  /// ErrorCode::invalid_argument, never SIGPIPE.
  void send(int socket, Timeout timeout = {}) const;
  /// Reads one ticket, and nothing that follows it.
  [[nodiscard]] static Ticket receive(int socket, Timeout timeout = {});

  [[nodiscard]] std::span<const std::byte> bytes() const { return bytes_; }
  /// They belong to the ticket, and are closed on exec.
  [[nodiscard]] std::span<const int> descriptors() const { return descriptors_; }

  /// For a buffer's ticket: the device that has the memory, as this process numbers it.
  [[nodiscard]] Device device() const;

 private:
  std::vector<std::byte> bytes_;
  std::vector<int> descriptors_;
};

}  // namespace oarlock
