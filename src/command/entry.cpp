#include "command/entry.hpp"

#include "base/free_list.hpp"

namespace oarlock::detail {
namespace {

// Room for a fill or a copy, for a task, and for a launch.
constexpr std::size_t small_entry = 256, medium_entry = 576, large_entry = 1408;

}  // namespace

void* Entry::operator new(std::size_t bytes) {  // NOLINT(misc-new-delete-overloads)
  if (bytes <= small_entry) return base::BlockCache<small_entry>::allocate();
  if (bytes <= medium_entry) return base::BlockCache<medium_entry>::allocate();
  if (bytes <= large_entry) return base::BlockCache<large_entry>::allocate();
  return ::operator new(bytes);
}

void Entry::operator delete(void* block, std::size_t bytes) noexcept {
  if (bytes <= small_entry) return base::BlockCache<small_entry>::deallocate(block);
  if (bytes <= medium_entry) return base::BlockCache<medium_entry>::deallocate(block);
  if (bytes <= large_entry) return base::BlockCache<large_entry>::deallocate(block);
  ::operator delete(block);
}

}  // namespace oarlock::detail
