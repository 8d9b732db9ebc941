#include "cpu/gemm/scratch.hpp"

#include <sched.h>

#include <array>
#include <atomic>
#include <new>

#include "common/host_pages.hpp"

namespace oarlock::backend::cpu {
namespace {

std::atomic<std::byte*>& spare_scratch() {
  struct alignas(128) Spare {
    std::atomic<std::byte*> start{nullptr};
  };
  static constinit std::array<Spare, 256> spares{};
  return spares[static_cast<unsigned>(::sched_getcpu()) % spares.size()].start;
}

}  // namespace

Scratch::Scratch() : start_(spare_scratch().exchange(nullptr)) {
  if (start_ == nullptr) start_ = take_huge_pages(bytes, PROT_READ | PROT_WRITE);
  if (start_ == nullptr) throw std::bad_alloc();
}

Scratch::~Scratch() { give_back_pages(spare_scratch().exchange(start_), bytes); }

}  // namespace oarlock::backend::cpu
