#include "opencl/command_buffer.hpp"

#include <array>
#include <vector>

namespace oarlock::backend::opencl {
namespace {

/// 0 where the device does not say.
cl_version command_buffer_revision(const Listed& device) {
  const auto ask = [&](std::size_t bytes, void* list, std::size_t* needed) {
    return cl.clGetDeviceInfo.unchecked(device.id, CL_DEVICE_EXTENSIONS_WITH_VERSION, bytes, list,
                                        needed) == CL_SUCCESS;
  };
  std::size_t bytes = 0;
  if (!device.has("cl_khr_command_buffer") || !ask(0, nullptr, &bytes)) return 0;
  std::vector<cl_name_version> extensions(bytes / sizeof(cl_name_version));
  if (!ask(extensions.size() * sizeof(cl_name_version), extensions.data(), nullptr)) return 0;
  for (const cl_name_version& extension : extensions) {
    if (std::string_view(extension.name) == "cl_khr_command_buffer") return extension.version;
  }
  return 0;
}

/// A replay may be enqueued while the last is pending, and our queues have no properties.
bool command_buffers_suit(const Listed& device) {
  const auto ask = [&](cl_device_info what) {
    cl_bitfield bits = 0;
    cl.clGetDeviceInfo.unchecked(device.id, what, sizeof bits, &bits, nullptr);
    return bits;
  };
  return (ask(command_buffer_capabilities) & can_be_pending_twice) != 0 &&
         ask(command_buffer_queue_properties) == 0;
}

CommandBufferCalls required_calls(const Listed& device) {
  if (const auto calls = CommandBufferCalls::of(device)) return *calls;
  throw Error(ErrorCode::unsupported, "the driver no longer offers cl_khr_command_buffer");
}

}  // namespace

std::optional<CommandBufferCalls> CommandBufferCalls::of(const Listed& device) {
  if (!cl.clGetExtensionFunctionAddressForPlatform || device.quirks.misreports_command_buffers) {
    return std::nullopt;
  }
  const cl_version revision = command_buffer_revision(device);
  const bool early = revision >= CL_MAKE_VERSION(0, 9, 0) && revision < CL_MAKE_VERSION(0, 9, 5);
  const bool late =
      (revision >= CL_MAKE_VERSION(0, 9, 5) && revision <= CL_MAKE_VERSION(0, 9, 8)) ||
      revision == CL_MAKE_VERSION(1, 0, 0);
  if (!(early || late) || !command_buffers_suit(device)) return std::nullopt;

  const auto bind = [&](auto&... symbols) {
    const auto find = [&](auto& symbol) {
      symbol.function = reinterpret_cast<decltype(symbol.function)>(
          cl.clGetExtensionFunctionAddressForPlatform(device.platform, symbol.name));
      return bool(symbol);
    };
    return (find(symbols) && ...);
  };
  CommandBufferCalls calls;
  const bool whole =
      bind(calls.create, calls.finalize, calls.release, calls.enqueue, calls.kernel) &&
      (early ? bind(calls.early.copy, calls.early.rectangle, calls.early.fill)
             : bind(calls.late.copy, calls.late.rectangle, calls.late.fill));
  return whole ? std::optional(calls) : std::nullopt;
}

CommandBuffer::CommandBuffer(const Device& device)
    : calls_(required_calls(device.listed)), own_queue_(device.make_queue(0)) {
  const cl_ulong properties[] = {command_buffer_flags, may_be_pending_twice, 0};
  cl_command_queue queue = own_queue_.get();
  native_ = calls_.create(1U, &queue, properties);
}

CommandBuffer::~CommandBuffer() { calls_.release.unchecked(native_); }

cl_kernel CommandBuffer::kernel_to_record(cl_kernel shared, const std::string& name) {
  if (!calls_.early.copy) return shared;
  auto* program = info<cl_program>(cl.clGetKernelInfo, shared, CL_KERNEL_PROGRAM);
  Owned<cl_kernel> own(cl.clCreateKernel(program, name.c_str()));
  return kernels_.emplace_back(std::move(own)).get();
}

void CommandBuffer::add_kernel(cl_kernel kernel, cl_uint dimensions, const std::size_t* global,
                               const std::size_t* local) {
  calls_.kernel(native_, nullptr, nullptr, kernel, dimensions, nullptr, global, local, 0, nullptr,
                nullptr, nullptr);
}

template <class Early, class Late, class... Arguments>
void CommandBuffer::add_transfer(const Early& early, const Late& late, Arguments... arguments) {
  if (early) {
    early(native_, nullptr, arguments..., 0, nullptr, nullptr, nullptr);
  } else {
    late(native_, nullptr, nullptr, arguments..., 0, nullptr, nullptr, nullptr);
  }
}

void CommandBuffer::add_copy(cl_mem to, std::size_t to_offset, cl_mem from, std::size_t from_offset,
                             std::size_t bytes) {
  add_transfer(calls_.early.copy, calls_.late.copy, from, to, from_offset, to_offset, bytes);
}

void CommandBuffer::add_rectangle(const Window& to, std::size_t to_pitch, const Window& from,
                                  std::size_t from_pitch, std::size_t row_bytes, std::size_t rows) {
  const std::array<std::size_t, 3> to_origin{to.offset, 0, 0}, from_origin{from.offset, 0, 0};
  const std::array<std::size_t, 3> region{row_bytes, rows, 1};
  constexpr std::size_t one_slice = 0;
  add_transfer(calls_.early.rectangle, calls_.late.rectangle, from.get(), to.get(),
               from_origin.data(), to_origin.data(), region.data(), from_pitch, one_slice, to_pitch,
               one_slice);
}

void CommandBuffer::add_fill(cl_mem to, std::size_t offset, std::size_t bytes, const void* pattern,
                             std::size_t pattern_bytes) {
  add_transfer(calls_.early.fill, calls_.late.fill, to, pattern, pattern_bytes, offset, bytes);
}

void CommandBuffer::enqueue(cl_command_queue queue) {
  const cl_int status = calls_.enqueue.unchecked(1, &queue, native_, 0, nullptr, nullptr);
  if (status != incompatible_queue) return calls_.enqueue.check(status);
  // A queue with a priority, or an adopted one that is profiled, hands over to the buffer's own.
  cl_event before = nullptr, after = nullptr;
  cl.clEnqueueMarkerWithWaitList(queue, 0, nullptr, &before);
  const Owned<cl_event> start(before);
  cl.clFlush(queue);
  calls_.enqueue(0, nullptr, native_, 1, &before, &after);
  const Owned<cl_event> end(after);
  try {
    cl.clFlush(own_queue_.get());
    cl.clEnqueueBarrierWithWaitList(queue, 1, &after, nullptr);
  } catch (...) {  // nothing else would keep its memory until it has run
    cl.clWaitForEvents.unchecked(1, &after);
    throw;
  }
}

}  // namespace oarlock::backend::opencl
