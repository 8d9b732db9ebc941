// What the running Python task or callback has declared.
#pragma once

#include "bindings.hpp"

namespace oarlock::python {

/// From the package's Blocks or Strided, or None for all of a view.
Part part_of(nb::handle part);

/// It keeps no buffer alive.
class Declared {
 public:
  /// From two iterables of Buffers, or of pairs of a Buffer and a part. Needs the interpreter lock.
  Declared(nb::handle reads, nb::handle writes);

  [[nodiscard]] const std::vector<Access>& accesses() const noexcept { return accesses_; }
  /// Whether some of the memory is declared as read, and no one write holds it all.
  [[nodiscard]] bool only_reads(const Memory& memory) const;

 private:
  struct Place {
    std::weak_ptr<Buffer> owner;
    std::size_t offset = 0;
  };

  std::vector<Access> accesses_;
  std::vector<Place> places_;  // one for each access
};

/// Marks the calling thread as running code with those declarations, which may be null.
class Running {
 public:
  enum class As {
    task,
    helper,  ///< In a parallel loop of that task's. The library cannot tell what would wait for it.
  };

  Running(const Declared* declared, As as) noexcept
      : declared_(declared), as_(as), outer_(std::exchange(innermost, this)) {}
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { innermost = outer_; }

  [[nodiscard]] static const Declared* declared() noexcept {
    return innermost != nullptr ? innermost->declared_ : nullptr;
  }
  [[nodiscard]] static bool helps_task() noexcept {
    return declared() != nullptr && innermost->as_ == As::helper;
  }

 private:
  static inline thread_local const Running* innermost = nullptr;

  const Declared* declared_;
  As as_;
  const Running* outer_;
};

}  // namespace oarlock::python
