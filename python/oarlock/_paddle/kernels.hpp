#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include <paddle/phi/core/attribute.h>
#include <paddle/phi/core/dense_tensor.h>
#include <paddle/phi/core/device_context.h>
#include <paddle/phi/core/kernel_factory.h>

namespace oarlock::plugin {

/// One of the device's kernels: a CPU kernel of Paddle's, run on copies of the tensors.
struct HostKernel {
  phi::Kernel cpu;
  /// Its attributes say where it reads and writes, which may be anywhere in a tensor's allocation.
  bool reaches_whole_allocations = false;
  /// Nearly all take their tensors for dense instead.
  bool follows_strides = false;
  /// `cpu` is for float32, and stands in for float16 or bfloat16.
  bool widened = false;
  /// An optimizer: its last output, if there, is the float32 original of its first.
  bool has_master_weights = false;
  bool is_gradient = false;
  /// It stands in for the CPU's own kernel, so its new results stay on the CPU.
  bool serves_cpu = false;
};

[[nodiscard]] bool is_ours(const phi::Place& place);
[[nodiscard]] bool any_on_device(const std::vector<const phi::TensorBase*>& tensors);

/// A kernel's arguments. Each input and output is a list, and an absent one is a single null.
struct Call {
  const phi::DeviceContext* context = nullptr;
  std::vector<std::vector<const phi::TensorBase*>> inputs{};
  std::vector<phi::Attribute> attributes{};
  std::vector<std::vector<phi::TensorBase*>> outputs{};
};

/// Whether both of the following can read a call of this kernel.
[[nodiscard]] bool can_read_calls(const phi::KernelArgsDef& parameters);
/// Paddle's static graphs pass a kernel its arguments in a context.
[[nodiscard]] Call read_call(const phi::KernelArgsDef& parameters, phi::KernelContext& context);
/// Its eager mode calls a function with the kernel's own signature. This makes such a function,
/// which calls run_staged. `kernel` must live for ever.
[[nodiscard]] void* make_entry(const HostKernel& kernel);

/// Copies the device's tensors to the host, runs the kernel, and copies back what it wrote. Tensors
/// keep their allocations, so a write shows through every view.
void run_staged(const HostKernel& kernel, Call call);
/// These take tensors on the host. Each adapts the call in one way, and hands it to the next.
void run_dense(const HostKernel& kernel, Call call);
void run_widened(const HostKernel& kernel, Call call);
void run_on_cpu(const phi::Kernel& kernel, const Call& call);

}  // namespace oarlock::plugin
