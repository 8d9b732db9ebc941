#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <vector>

namespace oarlock::backend {

/// One device's mapped virtual memory, for vendors that map, unmap and open to peers one whole
/// piece at a time. The caller has made the device current. Thread-safe.
class Mappings {
 public:
  Mappings() = default;
  Mappings(const Mappings&) = delete;
  Mappings& operator=(const Mappings&) = delete;
  virtual ~Mappings() = default;

  /// All or nothing.
  void map(std::byte* start, std::uint64_t bytes, std::uint64_t piece_bytes);
  /// Maps one piece that was made elsewhere, and takes its handle over even if it throws.
  void adopt(std::byte* start, std::uint64_t bytes, std::uint64_t physical);
  /// Gives back every piece, even if one fails; then throws the first failure.
  void unmap(std::byte* start, std::uint64_t bytes);
  /// One piece. If this throws, what is left of it is at `from`, for unmap.
  void move(std::byte* to, std::byte* from);

  [[nodiscard]] bool holds(const std::byte* address) const;
  /// Lets device `peer` use the pieces under one range.
  void share(const std::byte* start, std::uint64_t bytes, int peer);
  /// Lets device `peer` use every piece, now and later.
  void share_all(int peer);

 protected:
  /// Returns the handle of new physical memory.
  virtual std::uint64_t create(std::uint64_t bytes) = 0;
  virtual void release(std::uint64_t physical) = 0;
  virtual void attach(std::byte* address, std::uint64_t bytes, std::uint64_t physical) = 0;
  virtual void detach(std::byte* address, std::uint64_t bytes) = 0;
  /// Whatever an attached piece needs before its own device can use it.
  virtual void grant_owner(std::byte* address, std::uint64_t bytes) = 0;
  virtual void grant(std::byte* address, std::uint64_t bytes, int peer) = 0;

 private:
  struct Piece {
    std::uint64_t bytes, physical = 0;
    bool created = false, attached = false;
    std::vector<int> peers{};
  };
  using Pieces = std::map<std::byte*, Piece, std::less<>>;

  [[nodiscard]] Pieces::const_iterator piece_at(const std::byte* address) const;
  void open(std::byte* address, Piece& piece);
  void share_piece(std::byte* address, Piece& piece, int peer);
  void remove(std::byte* start, std::uint64_t bytes);

  mutable std::mutex mutex_;
  Pieces pieces_;
  std::vector<int> peers_;
};

}  // namespace oarlock::backend
