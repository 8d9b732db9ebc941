#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include <oarlock/backend.h>

#include "base/spin_lock.hpp"
#include "common/launch_limits.hpp"
#include "opencl/device.hpp"

namespace oarlock::backend::opencl {

/// A launch's arguments go to the kernel's parameters in order, and its shared bytes to a last
/// parameter in local memory, if there is one.
class Kernel {
 public:
  Kernel(const Device& device, Owned<cl_kernel> kernel, std::string name);

  [[nodiscard]] std::uint64_t max_group_size() const;
  void check(const OarlockBackendLaunch& launch);
  void launch(cl_command_queue queue, const OarlockBackendLaunch& launch);
  void record(CommandBuffer& capture, const OarlockBackendLaunch& launch);

 private:
  enum class Takes { value, memory, local_memory, other };

  struct Parameter {
    Takes takes = Takes::other;
    /// A size of value that the driver has accepted.
    std::atomic<std::uint64_t> value_bytes{0};
  };

  /// Calls add(dimensions, global, local) while `kernel` has the launch's arguments.
  template <class Add>
  void with_arguments(cl_kernel kernel, const OarlockBackendLaunch& launch, const Add& add);
  Takes what_it_takes(cl_uint index) const;
  void read_limits();
  void check_shape(const OarlockBackendLaunch& launch) const;
  void check_memory(std::size_t index, const OarlockBackendArgument& argument) const;
  void check_value(std::size_t index, const OarlockBackendArgument& argument);
  [[noreturn]] void refuse(std::size_t index, std::string_view reason) const;

  const Device& device_;
  const Owned<cl_kernel> kernel_;
  const std::string name_;
  std::vector<Parameter> parameters_;
  bool takes_shared_bytes_ = false;
  LaunchLimits limits_;
  std::array<std::size_t, 3> required_group_size_{};  // zeros where any will do
  /// The arguments are state of the kernel object, from the first one set to the enqueue.
  base::SpinLock lock_;
  std::vector<std::shared_ptr<_cl_mem>> held_;  // a kernel object does not hold its buffers
};

}  // namespace oarlock::backend::opencl
