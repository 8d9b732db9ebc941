#pragma once

#include <oarlock/buffer.hpp>

#include "base/sizes.hpp"
#include "command/entry.hpp"
#include "memory/location.hpp"

namespace oarlock::detail {

/// The size of the pinned chunks that staged bytes pass through.
inline constexpr std::size_t chunk_bytes = 4 * base::mib;

/// A copy between any two memories: by the vendor where it can, otherwise by the host.
class CopyCommand final : public Command {
 public:
  /// The spans have the same rows, and are not empty. `name` is a literal.
  CopyCommand(const char* name, Span destination, Span source);

  std::string_view name() const noexcept override { return name_; }
  Step issue(Work& work) const override;
  void run(Work& work) const override;
  EntryPtr relocated(const Relocation& moved) const override;
  std::optional<OarlockWorkKind> queued_as(Session& session) const override;

 private:
  const char* name_;
  Span destination_, source_;
};

/// The most that the device takes in one copy or fill; a multiple of every pattern.
std::uint64_t transfer_limit(const Session& session) noexcept;

/// Whether the stream's own vendor may be offered a copy for its queue.
bool may_queue_copy(const Work& work, Location destination, Location source);
/// False if the session's backend cannot be told of both sides. Enables what peer access there is.
bool prepare_vendor_copy(Session& session, Location destination, Location source);

/// One blocking write to a device, from any host memory.
void write_to_device(Location destination, const std::byte* source, std::uint64_t bytes);

/// Host memory for an operation that is done with it when it returns.
class Chunk {
 public:
  Chunk(Work& work, std::size_t bytes);
  Chunk(const Chunk&) = delete;
  Chunk& operator=(const Chunk&) = delete;
  ~Chunk();

  Location location;

 private:
  Buffer pinned_;
  std::unique_ptr<std::byte[]> ordinary_;
};

}  // namespace oarlock::detail
