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

}  // namespace oarlock::detail
