#pragma once

#include <oarlock/error.hpp>

#include "base/descriptor.hpp"

namespace oarlock::detail {

/// The sending end of the socket that carries one event's outcome. Readers take its closing without
/// a message for the end of this process, so a forked child closes its copy at once.
class Outlet {
 public:
  /// Sets `inlet` to the readers' end.
  explicit Outlet(base::Descriptor& inlet);
  Outlet(const Outlet&) = delete;
  Outlet& operator=(const Outlet&) = delete;
  ~Outlet();

  /// Once, with null for success. Never blocks.
  void send(const Error* failure) const noexcept;

 private:
  static void watch_for_forks();

  base::Descriptor socket_;
  Outlet* previous_ = nullptr;
  Outlet* next_ = nullptr;
};

/// Becomes ready when this process ends. It covers the children that are made without the C
/// library's fork, and so keep the outlets open. Empty where the system has none: before Linux 5.3.
base::Descriptor watch_on_this_process();

}  // namespace oarlock::detail
