#pragma once

#include <chrono>
#include <memory>
#include <mutex>
#include <vector>

#include <oarlock/function.hpp>

#include "base/reserve.hpp"
#include "cpu/pool/layout.hpp"

namespace oarlock::cpu {

/// Threads that stand in for callers who may not be on the chosen cores. Each caller gets one to
/// itself, so none waits for another. One that has been idle for a while ends.
class Runners : public std::enable_shared_from_this<Runners> {
 public:
  explicit Runners(std::chrono::nanoseconds spin) : spin_(spin) {}

  /// Runs `body` on the cores of `layout`, waits, and rethrows. If there is no thread to be had,
  /// records that as a failure to bind and runs it on the caller.
  void run(const Layout& layout, Function<void()>& body);

  /// Tells the threads to end. Does not wait for them.
  void dismiss() noexcept;

 private:
  struct Runner;

  std::shared_ptr<Runner> take();
  void serve(const std::shared_ptr<Runner>& runner);

  const std::chrono::nanoseconds spin_;
  std::mutex mutex_;
  base::Vector<std::shared_ptr<Runner>> idle_;
};

}  // namespace oarlock::cpu
