#pragma once

#include <map>

#include "order/history.hpp"

namespace oarlock::order {

/// Where the buffers lie, so that those over the same memory share one history.
///
/// Buffers that overlap, directly or through others, form a patch. Most patches are one buffer. A
/// patch's history is kept by address, so it does not matter which buffer a use came through.
class MemoryMap {
  struct Patch;

 public:
  /// A set of addresses: the host's, a device's, or the offsets in one allocation of a device.
  using Space = std::pair<std::uintptr_t, std::uintptr_t>;

  /// A buffer's place in the map. It must leave before it is destroyed.
  class Tenant {
   public:
    Tenant() = default;
    Tenant(const Tenant&) = delete;
    Tenant& operator=(const Tenant&) = delete;

    [[nodiscard]] History& history() const noexcept { return patch_->history; }
    [[nodiscard]] std::uint64_t begin() const noexcept { return begin_; }
    /// Never reused.
    [[nodiscard]] std::uint64_t id() const noexcept { return id_; }

   private:
    friend MemoryMap;
    Patch* patch_ = nullptr;
    std::uint64_t begin_ = 0, end_ = 0, id_ = 0;
  };

  /// For a range that is not empty. If it throws, nothing has changed.
  void enter(Tenant& tenant, Space space, std::uint64_t begin, std::uint64_t end);
  /// Its addresses may now come to mean other memory, so their uses are forgotten. Unless the
  /// memory was `freed`, those that another buffer still holds are not.
  void leave(Tenant& tenant, bool freed) noexcept;
  void clear_histories() noexcept;

 private:
  struct Tenancy {
    Tenant* tenant;

    [[nodiscard]] std::uint64_t rank() const noexcept { return tenant->id_; }
    void changed_below() const noexcept {}
  };
  using Tenants = BytesTree<Tenancy>;
  using Start = std::pair<Space, std::uint64_t>;

  struct Patch {
    History history;
    Tenants tenants;
    Start start;
    std::uint64_t end = 0;

    [[nodiscard]] std::size_t size() const noexcept { return history.size() + tenants.size(); }
    void absorb(Patch& other) noexcept;
    void forget_vacant(std::uint64_t from, std::uint64_t until) noexcept;
  };

  std::map<Start, Patch> patches_;  // no two overlap
  std::uint64_t last_id_ = 0;
};

}  // namespace oarlock::order
