#include "opencl/memory.hpp"

#include "base/format.hpp"
#include "common/entry.hpp"
#include "opencl/device.hpp"
#include "opencl/entries.hpp"

namespace oarlock::backend::opencl {
namespace {

constexpr std::size_t most_sub_buffers = 1024;

/// OpenCL's way to pinned memory is a buffer that stays mapped.
struct Pinned {
  Owned<cl_mem> buffer;
  void* address;
};

void query_memory(Device* device, OarlockBackendMemoryInfo* memory) {
  memory->total_bytes = device->listed.get<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE);
  memory->max_allocation_bytes = device->listed.get<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE);
  memory->alignment_bytes = device->alignment;
  memory->max_transfer_bytes = longest_transfer;
}

/// While memory is being allocated, a lack of resources is a lack of memory.
template <class Allocate>
void allocating(Allocate&& allocate) {
  try {
    allocate();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::vendor || error.vendor_code() != CL_OUT_OF_RESOURCES) throw;
    throw Error(ErrorCode::out_of_memory, error.what(), error.vendor_code());
  }
}

void allocate(Device* device, std::uint64_t bytes, OarlockAllocation* allocation) {
  allocating([&] {
    Owned<cl_mem> buffer(
        cl.clCreateBuffer(device->context.get(), CL_MEM_READ_WRITE, bytes, nullptr));
    // A driver may look for the memory only at its first use, which is too late for the pool.
    issue(*device, nullptr, [&](cl_command_queue queue) {
      const char zero = 0;
      cl.clEnqueueFillBuffer(queue, buffer.get(), &zero, 1, 0, 1, 0, nullptr, nullptr);
    });
    allocation->native = buffer.get();
    allocation->handle = new Allocation(std::move(buffer), bytes, 0, device->alignment);
  });
}

void deallocate(Device* /*device*/, Allocation* allocation, std::uint64_t /*bytes*/) {
  delete allocation;
}

bool allocate_host(Device* device, std::uint64_t bytes, OarlockAllocation* allocation) {
  if (bytes > device->listed.get<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE)) return false;
  allocating([&] {
    auto pinned = std::make_unique<Pinned>();
    pinned->buffer.reset(cl.clCreateBuffer(
        device->context.get(), CL_MEM_READ_WRITE | CL_MEM_ALLOC_HOST_PTR, bytes, nullptr));
    pinned->address =
        cl.clEnqueueMapBuffer(device->blocking_queue.get(), pinned->buffer.get(), CL_TRUE,
                              CL_MAP_READ | CL_MAP_WRITE, 0U, bytes, 0U, nullptr, nullptr);
    allocation->native = allocation->address = pinned->address;
    allocation->handle = pinned.release();
  });
  return true;
}

void deallocate_host(Device* device, Pinned* allocation, std::uint64_t /*bytes*/) {
  const std::unique_ptr<Pinned> pinned(allocation);
  issue(*device, nullptr, [&](cl_command_queue queue) {
    cl.clEnqueueUnmapMemObject(queue, pinned->buffer.get(), pinned->address, 0, nullptr, nullptr);
  });
}

void adopt_memory(Device* device, cl_mem buffer, std::uint64_t bytes,
                  OarlockAllocation* allocation) {
  const auto& get = cl.clGetMemObjectInfo;
  if (info<cl_context>(get, buffer, CL_MEM_CONTEXT) != device->context.get() ||
      info<cl_mem_object_type>(get, buffer, CL_MEM_TYPE) != CL_MEM_OBJECT_BUFFER) {
    base::fail(ErrorCode::invalid_argument,
               "can adopt only a cl_mem that is a buffer, made in Device::native_context()");
  }
  if (const auto size = info<std::size_t>(get, buffer, CL_MEM_SIZE); bytes > size) {
    base::fail(ErrorCode::invalid_argument, "cannot adopt {} bytes of a cl_mem that has {}", bytes,
               size);
  }
  auto* parent = info<cl_mem>(get, buffer, CL_MEM_ASSOCIATED_MEMOBJECT);
  cl_mem root = parent != nullptr ? parent : buffer;
  const auto root_bytes = info<std::size_t>(get, root, CL_MEM_SIZE);
  const auto start = info<std::size_t>(get, buffer, CL_MEM_OFFSET);
  cl.clRetainMemObject(root);
  allocation->handle = new Allocation(Owned<cl_mem>(root), root_bytes, start, device->alignment);
  allocation->native = buffer;
}

void forget_memory(Device* /*device*/, Allocation* allocation) { delete allocation; }

void locate_memory(Device* /*device*/, Allocation* allocation, const void** whole,
                   std::uint64_t* offset) {
  *whole = allocation->root();
  *offset = allocation->start();
}

}  // namespace

Allocation::Allocation(Owned<cl_mem> root, std::uint64_t root_bytes, std::uint64_t start,
                       std::uint64_t alignment)
    : root_(std::move(root)), root_bytes_(root_bytes), start_(start), alignment_(alignment) {}

Window Allocation::window(std::uint64_t offset, std::uint64_t bytes) {
  const std::size_t lead = (start_ + offset) % alignment_;
  const cl_buffer_region region{static_cast<std::size_t>(start_ + offset - lead),
                                static_cast<std::size_t>(lead + bytes)};
  if (region.size == root_bytes_) return {root_, lead};

  const std::lock_guard lock(mutex_);
  const std::pair<std::uint64_t, std::uint64_t> key(region.origin, region.size);
  const auto next = sub_buffers_.lower_bound(key);
  if (next != sub_buffers_.end() && next->first == key) return {next->second, lead};
  // A neighbour is the likeliest to be left over from a buffer that has gone. The driver keeps it
  // for as long as queued work needs it.
  if (sub_buffers_.size() == most_sub_buffers) {
    sub_buffers_.erase(next != sub_buffers_.end() ? next : sub_buffers_.begin());
  }
  Owned<cl_mem> made(cl.clCreateSubBuffer(root_.get(), 0U, CL_BUFFER_CREATE_TYPE_REGION, &region));
  return {sub_buffers_.emplace(key, std::move(made)).first->second, lead};
}

void add_memory(OarlockBackend& table) {
  table.query_memory = entry<&query_memory>;
  table.allocate = entry<&allocate>;
  table.deallocate = entry<&deallocate>;
  table.allocate_host = entry<&allocate_host>;
  table.deallocate_host = entry<&deallocate_host>;
  table.adopt_memory = entry<&adopt_memory>;
  table.forget_memory = entry<&forget_memory>;
  table.locate_memory = entry<&locate_memory>;
}

}  // namespace oarlock::backend::opencl
