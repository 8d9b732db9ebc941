#include "host_faults.hpp"

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#include <oarlock/device.hpp>

namespace oarlock::soak {
namespace {

std::atomic<bool> armed{false}, lasting{false}, ours_alone{false};
std::atomic<std::int64_t> calls_left{0};
std::atomic<unsigned> refusal_period{0}, thread_starts{0};
thread_local int spared = 0;

const void* library_of(const void* address) {
  Dl_info info{};
  dladdr(address, &info);
  return info.dli_fbase;
}

void* allocate(std::size_t bytes, std::size_t alignment, const void* caller) {
  static const void* const ours = library_of(dlsym(RTLD_NEXT, "oarlock_shutdown"));
  if (armed && spared == 0 && (!ours_alone || library_of(caller) == ours)) {
    const std::int64_t left = --calls_left;
    if (left == 0 || (left < 0 && lasting)) throw std::bad_alloc();
  }
  void* block = nullptr;
  if (posix_memalign(&block, alignment, bytes == 0 ? 1 : bytes) != 0) throw std::bad_alloc();
  return block;
}

}  // namespace

NewFailure::NewFailure(std::int64_t nth, Kind kind, bool only_ours) {
  calls_left = nth;
  lasting = kind == Kind::from_then_on;
  ours_alone = only_ours;
  armed = true;
}

bool NewFailure::end() noexcept {
  armed = false;
  return calls_left <= 0;
}

void refuse_threads(unsigned period) { refusal_period = period; }

Spared::Spared() noexcept { ++spared; }
Spared::~Spared() { --spared; }

}  // namespace oarlock::soak

#pragma GCC visibility push(default)

void* operator new(std::size_t bytes) {
  return oarlock::soak::allocate(bytes, alignof(std::max_align_t), __builtin_return_address(0));
}
void* operator new(std::size_t bytes, std::align_val_t alignment) {
  return oarlock::soak::allocate(bytes, static_cast<std::size_t>(alignment),
                                 __builtin_return_address(0));
}
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept try {
  return oarlock::soak::allocate(bytes, alignof(std::max_align_t), __builtin_return_address(0));
} catch (const std::bad_alloc&) {
  return nullptr;
}
void operator delete(void* block) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { std::free(block); }
void operator delete(void* block, std::align_val_t /*alignment*/) noexcept { std::free(block); }
void operator delete(void* block, std::size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
  std::free(block);
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int pthread_create(pthread_t* thread, const pthread_attr_t* attributes,
                              void* (*body)(void*), void* argument) noexcept {
  using namespace oarlock::soak;
  static const auto real =
      reinterpret_cast<decltype(&pthread_create)>(dlsym(RTLD_NEXT, "pthread_create"));
  const unsigned period = refusal_period;
  if (period != 0 && spared == 0 && thread_starts++ % period == 0) return EAGAIN;
  return real(thread, attributes, body, argument);
}

#pragma GCC visibility pop
