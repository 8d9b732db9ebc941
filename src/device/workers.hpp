#pragma once

#include <memory>

#include <oarlock/function.hpp>

// The library's threads. They are made on demand and end when idle, and a job that blocks never
// keeps another from starting.
namespace oarlock::detail {

class Job {
 public:
  virtual void run_job() noexcept = 0;

 protected:
  ~Job() = default;
};

void post(std::shared_ptr<Job> job) noexcept;
/// Takes back a job that is next in line, and says whether it did. The caller keeps `job` alive.
bool withdraw(const Job& job) noexcept;
/// `job` must not throw.
void post(Function<void()> job) noexcept;

/// Whether a job waits for a thread that the system would not start.
bool workers_are_short() noexcept;
enum class Staffing { enough, too_few, none };
/// Tries again to start that thread.
Staffing send_for_worker() noexcept;
/// Runs the next job on the caller, and says whether there was one.
bool run_next_job() noexcept;

}  // namespace oarlock::detail
