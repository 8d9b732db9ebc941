#pragma once

#include "base/free_list.hpp"
#include "command/command.hpp"
#include "command/slabs.hpp"

namespace oarlock::detail {

/// A command, and one run of it: what a FIFO holds. Entries come from per-thread caches of blocks.
class Entry {
 public:
  virtual ~Entry() = default;

  static void* operator new(std::size_t bytes) {  // NOLINT(misc-new-delete-overloads)
    if (bytes <= small) return base::BlockCache<small>::allocate();
    if (bytes <= medium) return base::BlockCache<medium>::allocate();
    return bytes <= large ? base::BlockCache<large>::allocate() : ::operator new(bytes);
  }
  static void operator delete(void* block, std::size_t bytes) noexcept {
    if (bytes <= small) return base::BlockCache<small>::deallocate(block);
    if (bytes <= medium) return base::BlockCache<medium>::deallocate(block);
    bytes <= large ? base::BlockCache<large>::deallocate(block) : ::operator delete(block);
  }

  const Command* command = nullptr;
  Run run;
  Entry* next = nullptr;

 private:
  // Room for a fill or a copy, for a task, and for a launch.
  static constexpr std::size_t small = 256, medium = 640, large = 1536;
};
using EntryPtr = std::unique_ptr<Entry>;

/// An entry that holds its command by value, so that the two take one block.
template <class Kind>
struct OneShot : Entry {
  template <class... Args>
  explicit OneShot(Args&&... args) : own(std::forward<Args>(args)...) {
    command = &own;
    run.on_host = own.host_only;
  }

  const Kind own;
};

template <class Kind, class... Args>
std::unique_ptr<OneShot<Kind>> one_shot(Args&&... args) {
  return std::make_unique<OneShot<Kind>>(std::forward<Args>(args)...);
}

/// An entry that a graph keeps, in its slabs.
template <class Kind>
struct Kept final : OneShot<Kind> {
  using OneShot<Kind>::OneShot;

  template <class... Args>
  static std::unique_ptr<OneShot<Kind>> make(Slabs& slabs, Args&&... args) {
    static_assert(alignof(Kept) <= Slabs::alignment);
    void* block = slabs.allocate(sizeof(Kept));
    try {
      return std::unique_ptr<OneShot<Kind>>(::new (block) Kept(std::forward<Args>(args)...));
    } catch (...) {
      Slabs::deallocate(block);
      throw;
    }
  }
  // NOLINTNEXTLINE(misc-new-delete-overloads): make() is its `new`.
  static void operator delete(void* block) noexcept { Slabs::deallocate(block); }
};

/// Makes the copies of a graph's commands that have their temporaries elsewhere.
class Mover final : public Relocation {
 public:
  Mover(const Relocation& places, Slabs& slabs) noexcept : places_(places), slabs_(slabs) {}

  Location operator()(Location location) const noexcept override { return places_(location); }
  template <class Kind, class... Args>
  [[nodiscard]] EntryPtr make(Args&&... args) const {
    return Kept<Kind>::make(slabs_, std::forward<Args>(args)...);
  }

 private:
  const Relocation& places_;
  Slabs& slabs_;
};

}  // namespace oarlock::detail
