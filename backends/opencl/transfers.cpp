#include <algorithm>
#include <array>

#include "common/entry.hpp"
#include "opencl/command_buffer.hpp"
#include "opencl/device.hpp"
#include "opencl/entries.hpp"
#include "opencl/memory.hpp"

namespace oarlock::backend::opencl {
namespace {

/// One side of a copy.
struct Side {
  Side(const OarlockMemory& start, std::uint64_t row_pitch, const OarlockCopy& copy)
      : memory(start),
        pitch(copy.rows == 1 ? copy.row_bytes : row_pitch),
        span((copy.rows - 1) * pitch + copy.row_bytes) {}

  /// Where a rectangle starts. Its first row may run past the pitch, which OpenCL allows.
  [[nodiscard]] std::array<std::size_t, 3> origin() const { return {window.offset, 0, 0}; }

  const OarlockMemory& memory;
  const std::size_t pitch, span;
  Window window;
};

/// Two ranges of one allocation that interleave, or nearly touch, must share one sub-buffer.
void open_windows(const Device& device, Side& to, Side& from) {
  if (to.memory.allocation == from.memory.allocation && to.memory.host == nullptr) {
    const bool to_first = to.memory.offset < from.memory.offset;
    Side &low = to_first ? to : from, &high = to_first ? from : to;
    const std::size_t distance = high.memory.offset - low.memory.offset;
    if (distance < low.span + high.memory.offset % device.alignment) {
      low.window = window_on(low.memory, std::max(low.span, distance + high.span));
      high.window = {low.window.memory, low.window.offset + distance};
      return;
    }
  }
  for (Side* side : {&to, &from}) {
    if (side->memory.host == nullptr) side->window = window_on(side->memory, side->span);
  }
}

void add_rows_singly(cl_command_queue queue, const Side& to, const Side& from,
                     const OarlockCopy& copy) {
  for (std::size_t row = 0; row < copy.rows; ++row) {
    cl.clEnqueueCopyBuffer(queue, from.window.get(), to.window.get(),
                           from.window.offset + row * from.pitch, to.window.offset + row * to.pitch,
                           copy.row_bytes, 0, nullptr, nullptr);
  }
}

void add_plain_copy(cl_command_queue queue, const Side& to, const Side& from,
                    const OarlockCopy& copy) {
  if (from.memory.host != nullptr) {
    cl.clEnqueueWriteBuffer(queue, to.window.get(), CL_FALSE, to.window.offset, to.span,
                            from.memory.host, 0, nullptr, nullptr);
  } else if (to.memory.host != nullptr) {
    cl.clEnqueueReadBuffer(queue, from.window.get(), CL_FALSE, from.window.offset, to.span,
                           to.memory.host, 0, nullptr, nullptr);
  } else {
    add_rows_singly(queue, to, from, copy);
  }
}

void add_strided_copy(const Device& device, cl_command_queue queue, const Side& to,
                      const Side& from, const OarlockCopy& copy) {
  const std::array<std::size_t, 3> region{static_cast<std::size_t>(copy.row_bytes),
                                          static_cast<std::size_t>(copy.rows), 1};
  const auto to_origin = to.origin(), from_origin = from.origin();
  const bool needs_detour = device.listed.quirks.crashes_on_rectangles;
  const auto& write = cl.clEnqueueWriteBufferRect;
  const auto write_from = [&](const void* source) {
    return write.unchecked(queue, to.window.get(), CL_FALSE, to_origin.data(), from_origin.data(),
                           region.data(), to.pitch, 0, from.pitch, 0, source, 0, nullptr, nullptr);
  };
  if (from.memory.host != nullptr) {
    write.check(write_from(from.memory.host));
  } else if (to.memory.host != nullptr) {
    cl.clEnqueueReadBufferRect(queue, from.window.get(), CL_FALSE, from_origin.data(),
                               to_origin.data(), region.data(), from.pitch, 0, to.pitch, 0,
                               to.memory.host, 0, nullptr, nullptr);
  } else if (to.window.memory == from.window.memory && (to.pitch != from.pitch || needs_detour)) {
    add_rows_singly(queue, to, from, copy);  // one memory object has only one pitch
  } else if (needs_detour) {
    void* mapped = cl.clEnqueueMapBuffer(queue, from.window.get(), CL_FALSE, CL_MAP_READ, 0U,
                                         from.window.offset + from.span, 0U, nullptr, nullptr);
    const cl_int status = write_from(mapped);
    cl.clEnqueueUnmapMemObject(queue, from.window.get(), mapped, 0, nullptr, nullptr);
    write.check(status);
  } else {
    const cl_int status = cl.clEnqueueCopyBufferRect.unchecked(
        queue, from.window.get(), to.window.get(), from_origin.data(), to_origin.data(),
        region.data(), from.pitch, 0, to.pitch, 0, 0, nullptr, nullptr);
    // The rows are disjoint, but rusticl misjudges neighbouring sub-buffers with unequal pitches.
    if (status == CL_MEM_COPY_OVERLAP) return add_rows_singly(queue, to, from, copy);
    cl.clEnqueueCopyBufferRect.check(status);
  }
}

void record_copy(const Device& device, CommandBuffer& capture, const Side& to, const Side& from,
                 const OarlockCopy& copy) {
  capture.hold(to.window.memory);
  capture.hold(from.window.memory);
  if (copy.rows > 1 && !device.listed.quirks.crashes_on_rectangles &&
      (to.window.memory != from.window.memory || to.pitch == from.pitch)) {
    return capture.add_rectangle(to.window, to.pitch, from.window, from.pitch, copy.row_bytes,
                                 copy.rows);
  }
  for (std::size_t row = 0; row < copy.rows; ++row) {
    capture.add_copy(to.window.get(), to.window.offset + row * to.pitch, from.window.get(),
                     from.window.offset + row * from.pitch, copy.row_bytes);
  }
}

void add_copy(const Device& device, const OarlockWork& work, const OarlockCopy& copy) {
  Side to(*copy.destination, copy.destination_pitch, copy);
  Side from(*copy.source, copy.source_pitch, copy);
  open_windows(device, to, from);
  if (CommandBuffer* capture = capture_of(work))
    return record_copy(device, *capture, to, from, copy);
  issue(device, work.queue, [&](cl_command_queue queue) {
    copy.rows == 1 ? add_plain_copy(queue, to, from, copy)
                   : add_strided_copy(device, queue, to, from, copy);
  });
}

OarlockMemory moved_on(OarlockMemory memory, std::uint64_t bytes) {
  memory.offset += bytes;
  if (memory.host != nullptr) memory.host = static_cast<char*>(memory.host) + bytes;
  return memory;
}

bool can_copy(const Device& device, const OarlockWork& work, const OarlockMemory& memory) {
  if (memory.host != nullptr && capture_of(work) != nullptr)
    return false;  // it has no such command
  if (memory.device == &device) return true;
  // A GPU's driver may block on host memory that it did not pin.
  return memory.host != nullptr && (work.queue == nullptr || device.is_cpu);
}

bool copy_memory(Device* device, const OarlockWork* work, const OarlockCopy* copy) {
  if (!can_copy(*device, *work, *copy->destination) || !can_copy(*device, *work, *copy->source)) {
    return false;
  }
  if (copy->rows == 1) {
    add_copy(*device, *work, *copy);
    return true;
  }
  // The runtime has bounded the bytes, but not the gaps between the rows.
  const std::uint64_t pitch = std::max(copy->destination_pitch, copy->source_pitch);
  const std::uint64_t most_rows = std::max<std::uint64_t>(longest_transfer / pitch, 1);
  for (std::uint64_t row = 0; row < copy->rows; row += most_rows) {
    const OarlockMemory to = moved_on(*copy->destination, row * copy->destination_pitch);
    const OarlockMemory from = moved_on(*copy->source, row * copy->source_pitch);
    add_copy(*device, *work,
             {sizeof *copy, &to, &from, copy->row_bytes, std::min(most_rows, copy->rows - row),
              copy->destination_pitch, copy->source_pitch});
  }
  return true;
}

void write_memory(Device* device, Allocation* allocation, std::uint64_t offset, const void* source,
                  std::uint64_t bytes) {
  const Window to = allocation->window(offset, bytes);
  issue(*device, nullptr, [&](cl_command_queue queue) {
    cl.clEnqueueWriteBuffer(queue, to.get(), CL_FALSE, to.offset, bytes, source, 0, nullptr,
                            nullptr);
  });
}

void read_memory(Device* device, Allocation* allocation, std::uint64_t offset, void* destination,
                 std::uint64_t bytes) {
  const Window from = allocation->window(offset, bytes);
  issue(*device, nullptr, [&](cl_command_queue queue) {
    cl.clEnqueueReadBuffer(queue, from.get(), CL_FALSE, from.offset, bytes, destination, 0, nullptr,
                           nullptr);
  });
}

/// OpenCL fills only at multiples of the pattern's size. Elsewhere the aligned middle takes the
/// pattern rotated, and the ends are filled byte by byte.
void fill_memory(Device* device, const OarlockWork* work, const OarlockMemory* destination,
                 std::uint64_t bytes, const unsigned char* pattern, std::uint32_t period) {
  const Window to = window_on(*destination, bytes);
  const std::size_t head = (period - to.offset % period) % period;
  const std::size_t middle = head == 0 ? bytes : bytes - period;
  std::array<unsigned char, 8> rotated{};
  std::rotate_copy(pattern, pattern + head, pattern + period, rotated.begin());
  const auto each_part = [&](const auto& fill) {
    if (middle != 0) fill(rotated.data(), period, head, middle);
    for (std::size_t i = 0; i < bytes - middle; ++i)
      fill(pattern + i, 1, i < head ? i : middle + i, 1);
  };
  if (CommandBuffer* capture = capture_of(*work)) {
    capture->hold(to.memory);
    return each_part([&](const void* value, std::size_t size, std::size_t at, std::size_t length) {
      capture->add_fill(to.get(), to.offset + at, length, value, size);
    });
  }
  issue(*device, work->queue, [&](cl_command_queue queue) {
    each_part([&](const void* value, std::size_t size, std::size_t at, std::size_t length) {
      cl.clEnqueueFillBuffer(queue, to.get(), value, size, to.offset + at, length, 0, nullptr,
                             nullptr);
    });
  });
}

}  // namespace

void add_transfers(OarlockBackend& table) {
  table.write = entry<&write_memory>;
  table.read = entry<&read_memory>;
  table.copy = entry<&copy_memory>;
  table.fill = entry<&fill_memory>;
}

}  // namespace oarlock::backend::opencl
