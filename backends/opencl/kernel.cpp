#include "opencl/kernel.hpp"

#include <algorithm>
#include <limits>
#include <mutex>

#include "base/format.hpp"
#include "opencl/command_buffer.hpp"
#include "opencl/memory.hpp"

namespace oarlock::backend::opencl {

Kernel::Kernel(const Device& device, Owned<cl_kernel> kernel, std::string name)
    : device_(device),
      kernel_(std::move(kernel)),
      name_(std::move(name)),
      parameters_(info<cl_uint>(cl.clGetKernelInfo, kernel_.get(), CL_KERNEL_NUM_ARGS)) {
  read_limits();  // first, since setting a local argument adds to the local memory in use
  for (cl_uint i = 0; i < parameters_.size(); ++i) parameters_[i].takes = what_it_takes(i);
  takes_shared_bytes_ = !parameters_.empty() && parameters_.back().takes == Takes::local_memory;
}

Kernel::Takes Kernel::what_it_takes(cl_uint index) const {
  const auto& get = cl.clGetKernelArgInfo;
  cl_kernel_arg_address_qualifier space = 0;
  const cl_int status = get.unchecked(kernel_.get(), index, CL_KERNEL_ARG_ADDRESS_QUALIFIER,
                                      sizeof space, &space, nullptr);
  if (status == CL_KERNEL_ARG_INFO_NOT_AVAILABLE) {
    // As after loading a binary. Local memory alone takes no value of any size, and a buffer
    // takes none of a handle's size.
    const auto takes_nothing_of = [&](std::size_t bytes) {
      return cl.clSetKernelArg.unchecked(kernel_.get(), index, bytes, nullptr) == CL_SUCCESS;
    };
    if (takes_nothing_of(3 * sizeof(void*))) return Takes::local_memory;
    return takes_nothing_of(sizeof(void*)) ? Takes::memory : Takes::value;
  }
  get.check(status);
  const auto type = info<std::string>(get, kernel_.get(), index, CL_KERNEL_ARG_TYPE_NAME);
  const auto access = info<cl_kernel_arg_access_qualifier>(get, kernel_.get(), index,
                                                           CL_KERNEL_ARG_ACCESS_QUALIFIER);
  if (access != CL_KERNEL_ARG_ACCESS_NONE || type == "sampler_t" || type == "queue_t") {
    return Takes::other;
  }
  if (space == CL_KERNEL_ARG_ADDRESS_LOCAL) return Takes::local_memory;
  return space == CL_KERNEL_ARG_ADDRESS_PRIVATE ? Takes::value : Takes::memory;
}

void Kernel::read_limits() {
  const Listed& listed = device_.listed;
  const auto& get = cl.clGetKernelWorkGroupInfo;
  const auto sizes = listed.get<std::array<std::size_t, 16>>(CL_DEVICE_MAX_WORK_ITEM_SIZES);
  const auto local_bytes = listed.get<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE);
  const auto fixed_bytes = info<cl_ulong>(get, kernel_.get(), listed.id, CL_KERNEL_LOCAL_MEM_SIZE);
  limits_.groups.fill(std::numeric_limits<std::uint32_t>::max());
  std::copy_n(sizes.begin(), 3, limits_.group_size.begin());
  limits_.group_threads =
      info<std::size_t>(get, kernel_.get(), listed.id, CL_KERNEL_WORK_GROUP_SIZE);
  limits_.shared_bytes = local_bytes - std::min(local_bytes, fixed_bytes);
  required_group_size_ = info<std::array<std::size_t, 3>>(get, kernel_.get(), listed.id,
                                                          CL_KERNEL_COMPILE_WORK_GROUP_SIZE);
}

std::uint64_t Kernel::max_group_size() const {
  const auto& [x, y, z] = required_group_size_;
  return x != 0 ? x * y * z : limits_.most_along_x();
}

void Kernel::refuse(std::size_t index, std::string_view reason) const {
  base::fail(ErrorCode::invalid_argument, "argument {} of kernel \"{}\" {}", index, name_, reason);
}

void Kernel::check_shape(const OarlockBackendLaunch& launch) const {
  limits_.check(name_, launch);
  const auto& required = required_group_size_;
  if (required[0] != 0 && !std::equal(required.begin(), required.end(), launch.group_size)) {
    base::fail(ErrorCode::invalid_argument, "kernel \"{}\" requires a group size of {} x {} x {}",
               name_, required[0], required[1], required[2]);
  }
  if (takes_shared_bytes_ && launch.shared_bytes == 0) {
    base::fail(ErrorCode::invalid_argument,
               "kernel \"{}\" ends with a __local parameter; give its size as shared_bytes", name_);
  }
}

void Kernel::check_memory(std::size_t index, const OarlockBackendArgument& argument) const {
  if (argument.memory == nullptr) refuse(index, "is a buffer: pass reads(view) or writes(view)");
  if (argument.bytes == 0) return;
  const OarlockMemory& memory = *argument.memory;
  if (memory.host != nullptr || memory.device != &device_) {
    refuse(index, "is not in this device's memory; copy it there");
  }
  if (const std::uint64_t excess = memory.offset % device_.alignment; excess != 0) {
    refuse(index, base::format("starts {} bytes past a multiple of {}, the alignment that this "
                               "device needs; pass an aligned slice, and the offset as a value",
                               excess, device_.alignment));
  }
}

void Kernel::check_value(std::size_t index, const OarlockBackendArgument& argument) {
  if (argument.memory != nullptr) refuse(index, "is a plain value, but was given memory");
  if (parameters_[index].value_bytes == argument.bytes) return;
  const std::lock_guard lock(lock_);
  const cl_int status =
      cl.clSetKernelArg.unchecked(kernel_.get(), index, argument.bytes, argument.value);
  if (status == CL_INVALID_ARG_SIZE) {
    refuse(index,
           base::format("was given a value of {} bytes, which is not its size", argument.bytes));
  }
  cl.clSetKernelArg.check(status);
  parameters_[index].value_bytes = argument.bytes;
}

void Kernel::check(const OarlockBackendLaunch& launch) {
  check_shape(launch);
  check_argument_count(name_, parameters_.size() - (takes_shared_bytes_ ? 1 : 0), launch);
  for (std::size_t i = 0; i < launch.argument_count; ++i) {
    if (parameters_[i].takes == Takes::memory) {
      check_memory(i, *launch.arguments[i]);
    } else if (parameters_[i].takes == Takes::value) {
      check_value(i, *launch.arguments[i]);
    } else {
      refuse(i,
             "is an image, a sampler, or local memory that does not come last; enqueue this kernel "
             "through Stream::submit");
    }
  }
}

template <class Add>
void Kernel::with_arguments(cl_kernel kernel, const OarlockBackendLaunch& launch, const Add& add) {
  std::size_t global[3], local[3];
  for (std::size_t axis = 0; axis < 3; ++axis) {
    local[axis] = launch.group_size[axis];
    global[axis] = launch.groups[axis] * local[axis];
  }
  const cl_uint dimensions = global[2] > 1 || required_group_size_[0] != 0 ? 3
                             : global[1] > 1                               ? 2
                                                                           : 1;

  const std::lock_guard lock(lock_);
  const auto let_go = [](auto* held) { held->clear(); };
  const std::unique_ptr<decltype(held_), decltype(let_go)> until_enqueued(&held_);
  for (cl_uint i = 0; i < launch.argument_count; ++i) {
    const OarlockBackendArgument& argument = *launch.arguments[i];
    if (argument.memory == nullptr) {
      cl.clSetKernelArg(kernel, i, argument.bytes, argument.value);
      continue;
    }
    cl_mem memory = nullptr;
    if (argument.bytes != 0) {
      memory = held_.emplace_back(window_on(*argument.memory, argument.bytes).memory).get();
    }
    cl.clSetKernelArg(kernel, i, sizeof(void*), &memory);
  }
  if (takes_shared_bytes_) {
    cl.clSetKernelArg(kernel, launch.argument_count, launch.shared_bytes, nullptr);
  }
  add(dimensions, global, local);
}

void Kernel::launch(cl_command_queue queue, const OarlockBackendLaunch& launch) {
  with_arguments(kernel_.get(), launch,
                 [&](cl_uint dimensions, const std::size_t* global, const std::size_t* local) {
                   cl.clEnqueueNDRangeKernel(queue, kernel_.get(), dimensions, nullptr, global,
                                             local, 0, nullptr, nullptr);
                 });
}

void Kernel::record(CommandBuffer& capture, const OarlockBackendLaunch& launch) {
  cl_kernel kernel = capture.kernel_to_record(kernel_.get(), name_);
  with_arguments(kernel, launch,
                 [&](cl_uint dimensions, const std::size_t* global, const std::size_t* local) {
                   for (const auto& memory : held_) capture.hold(memory);
                   capture.add_kernel(kernel, dimensions, global, local);
                 });
}

}  // namespace oarlock::backend::opencl
