#pragma once

#include "base/free_list.hpp"
#include "command/command.hpp"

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
struct OneShot final : Entry {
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

}  // namespace oarlock::detail
