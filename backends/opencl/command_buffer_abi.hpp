#pragma once

#include <CL/cl.h>

#include <cstddef>

// What we call of cl_khr_command_buffer. A Khronos header declares only one revision, or none, and
// the signatures changed in 0.9.5. A buffer is a void*, and a sync point a cl_uint.
namespace oarlock::backend::opencl {

inline constexpr cl_device_info command_buffer_capabilities = 0x12A9;
inline constexpr cl_device_info command_buffer_queue_properties = 0x12AA;
inline constexpr cl_bitfield can_be_pending_twice = 1 << 2;
inline constexpr cl_ulong command_buffer_flags = 0x1293, may_be_pending_twice = 1;
inline constexpr cl_int incompatible_queue = -1140;

using CreateCommandBuffer = void*(cl_uint, const cl_command_queue*, const cl_ulong*, cl_int*);
using UseCommandBuffer = cl_int(void*);
using EnqueueCommandBuffer = cl_int(cl_uint, cl_command_queue*, void*, cl_uint, const cl_event*,
                                    cl_event*);

/// The buffer and a queue come first. The sync points to follow, its own, and a handle come last.
template <class... Own>
using RecordCommand = cl_int(void*, cl_command_queue, Own..., cl_uint, const cl_uint*, cl_uint*,
                             void**);

using CommandProperties = const cl_ulong*;
using RecordKernel = RecordCommand<CommandProperties, cl_kernel, cl_uint, const std::size_t*,
                                   const std::size_t*, const std::size_t*>;

// These take CommandProperties from 0.9.5, and nothing in their place before.
template <class... Properties>
using RecordCopy =
    RecordCommand<Properties..., cl_mem, cl_mem, std::size_t, std::size_t, std::size_t>;
template <class... Properties>
using RecordRectangle =
    RecordCommand<Properties..., cl_mem, cl_mem, const std::size_t*, const std::size_t*,
                  const std::size_t*, std::size_t, std::size_t, std::size_t, std::size_t>;
template <class... Properties>
using RecordFill =
    RecordCommand<Properties..., cl_mem, const void*, std::size_t, std::size_t, std::size_t>;

}  // namespace oarlock::backend::opencl
