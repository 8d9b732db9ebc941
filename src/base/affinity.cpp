#include "base/affinity.hpp"

#include <sched.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <exception>

#include "base/openmp.hpp"

namespace oarlock::base {

CpuMask::CpuMask(std::span<const int> ids) noexcept {
  for (const int id : ids) {
    if (id >= 0 && id < cpu_id_limit) words_[id / word_bits] |= 1UL << id % word_bits;
  }
}

CpuMask CpuMask::of(int thread) noexcept {
  CpuMask mask;
  ::sched_getaffinity(thread, sizeof(Words), reinterpret_cast<cpu_set_t*>(mask.words_.data()));
  return mask;
}

CpuMask CpuMask::of_this_thread() noexcept { return of(0); }

CpuMask CpuMask::of_process() noexcept {
  const CpuMask main_thread = of(::getpid());
  try {
    return undo_openmp_binding(main_thread);
  } catch (const std::exception&) {
    return main_thread;
  }
}

int CpuMask::bind_this_thread() const noexcept {
  const auto* set = reinterpret_cast<const cpu_set_t*>(words_.data());
  return ::sched_setaffinity(0, sizeof(Words), set) == 0 ? 0 : errno;
}

bool CpuMask::has(int id) const noexcept {
  return id >= 0 && id < cpu_id_limit && (words_[id / word_bits] >> id % word_bits & 1) != 0;
}

bool CpuMask::within(const CpuMask& other) const noexcept {
  unsigned long any = 0;
  unsigned long outside = 0;
  for (std::size_t word = 0; word < words_.size(); ++word) {
    any |= words_[word];
    outside |= words_[word] & ~other.words_[word];
  }
  return any != 0 && outside == 0;
}

std::vector<int> CpuMask::ids() const {
  std::vector<int> ids;
  for (std::size_t word = 0; word < words_.size(); ++word) {
    for (unsigned long bits = words_[word]; bits != 0; bits &= bits - 1) {
      ids.push_back(static_cast<int>(word) * word_bits + std::countr_zero(bits));
    }
  }
  return ids;
}

int CpuMask::count() const noexcept {
  int count = 0;
  for (const unsigned long word : words_) count += std::popcount(word);
  return count;
}

}  // namespace oarlock::base
