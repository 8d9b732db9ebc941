#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "cuda/declarations.hpp"

namespace oarlock::backend::cuda {

/// One device's mappings, and the peers that may use them. Peer access between contexts does not
/// cover mapped memory, so each peer is granted each mapping, present and future.
///
/// The device's context must be current in map, adopt, unmap, move and share_with.
class VirtualMemory {
 public:
  explicit VirtualMemory(CUdevice device);

  /// 0 where the device has no virtual memory.
  [[nodiscard]] std::uint64_t page_bytes() const { return page_bytes_; }
  [[nodiscard]] const PhysicalMemory& properties() const { return physical_; }

  void map(CUdeviceptr start, std::uint64_t bytes, std::uint64_t piece_bytes);
  /// Maps one piece that was made elsewhere, and takes its handle over even if it throws.
  void adopt(CUdeviceptr start, std::uint64_t bytes, PhysicalHandle memory);
  void unmap(CUdeviceptr start, std::uint64_t bytes);
  /// One piece. If this throws, what is left of it is at `from`, for unmap.
  void move(CUdeviceptr to, CUdeviceptr from);

  void share_with(const std::shared_ptr<const CUdevice>& peer);
  [[nodiscard]] bool is_shared_with(CUdevice peer) const;

 private:
  struct Piece {
    std::uint64_t bytes = 0;
    PhysicalHandle memory = 0;  // kept, so that it outlives its mapping in a move
    bool mapped = false;
  };

  void grant_all(CUdeviceptr start, std::uint64_t bytes) const;
  /// Goes on past a piece that fails, and returns the status of the first.
  int remove(CUdeviceptr start, std::uint64_t bytes);

  PhysicalMemory physical_{};
  std::size_t page_bytes_ = 0;

  std::mutex mapping_mutex_;             // held across driver calls
  std::map<CUdeviceptr, Piece> pieces_;  // by their starts
  mutable std::mutex peers_mutex_;       // never is; a change to peers_ takes both
  std::vector<std::weak_ptr<const CUdevice>> peers_;
};

}  // namespace oarlock::backend::cuda
