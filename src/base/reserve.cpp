#include "base/reserve.hpp"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <new>
#include <thread>
#include <utility>

#include "base/spin_lock.hpp"

namespace oarlock::base {
namespace {

// Blocks are powers of two, and each is reused at its own size.
class Reserve {
 public:
  void* take(std::size_t bytes) noexcept {
    if (bytes > storage_.size()) return nullptr;
    const int order = order_of(bytes);
    const std::lock_guard held(lock);
    if (Spare* spare = spares_[order]) return std::exchange(spares_[order], spare->next);
    const std::size_t size = std::size_t{1} << order;
    if (size > storage_.size() - used_) return nullptr;
    return &storage_[std::exchange(used_, used_ + size)];
  }

  bool give(void* block, std::size_t bytes) noexcept {
    const auto offset =
        reinterpret_cast<std::uintptr_t>(block) - reinterpret_cast<std::uintptr_t>(storage_.data());
    if (offset >= storage_.size()) return false;
    const std::lock_guard held(lock);
    Spare*& first = spares_[order_of(bytes)];
    first = ::new (block) Spare{first};
    return true;
  }

  SpinLock lock;

 private:
  struct Spare {
    Spare* next;
  };
  static constexpr int largest_order = 22;
  static constexpr std::size_t smallest = 128;

  static int order_of(std::size_t bytes) noexcept {
    return static_cast<int>(std::bit_width(std::max(bytes, smallest) - 1));
  }

  alignas(smallest) std::array<std::byte, std::size_t{1} << largest_order> storage_{};
  std::array<Spare*, largest_order + 1> spares_{};
  std::size_t used_ = 0;
};

constinit Reserve reserve;  // all zeros, so it takes only addresses until it is used

[[gnu::constructor]] void keep_reserve_whole_across_forks() {
  const auto unlock = [] { reserve.lock.unlock(); };
  ::pthread_atfork([] { reserve.lock.lock(); }, unlock, unlock);
}

bool is_ordinary(std::size_t alignment) { return alignment <= __STDCPP_DEFAULT_NEW_ALIGNMENT__; }

}  // namespace

void* allocate(std::size_t bytes, std::size_t alignment) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(1))) {
    try {
      return is_ordinary(alignment) ? ::operator new(bytes)
                                    : ::operator new(bytes, std::align_val_t(alignment));
    } catch (const std::bad_alloc&) {
      if (!MustNotFail::applies()) throw;
    }
    if (void* block = reserve.take(bytes)) return block;
  }
}

void deallocate(void* block, std::size_t bytes, std::size_t alignment) noexcept {
  if (reserve.give(block, bytes)) return;
  if (is_ordinary(alignment)) return ::operator delete(block);
  ::operator delete(block, std::align_val_t(alignment));
}

}  // namespace oarlock::base
