#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include <oarlock/backend.h>

#include "opencl/loader.hpp"

namespace oarlock::backend::opencl {

/// The most that one command moves or spans. Drivers that count bytes in 32 bits fail from 2 GiB
/// on.
inline constexpr std::uint64_t longest_transfer = std::uint64_t{1} << 30;

/// A memory object that holds a range, which starts `offset` bytes into it.
struct Window {
  std::shared_ptr<_cl_mem> memory;
  std::size_t offset = 0;

  [[nodiscard]] cl_mem get() const { return memory.get(); }
};

/// One buffer, which a pool shares out among streams. OpenCL leaves it undefined to change one
/// memory object from two queues at once, so work touches it only through sub-buffers.
class Allocation {
 public:
  /// The range of `root` that starts at `start`. `root` is no sub-buffer: those do not nest.
  Allocation(Owned<cl_mem> root, std::uint64_t root_bytes, std::uint64_t start,
             std::uint64_t alignment);

  /// The offset is 0 if the range starts where the device lets a sub-buffer start.
  Window window(std::uint64_t offset, std::uint64_t bytes);
  [[nodiscard]] cl_mem root() const noexcept { return root_.get(); }
  [[nodiscard]] std::uint64_t start() const noexcept { return start_; }

 private:
  const std::shared_ptr<_cl_mem> root_;
  const std::uint64_t root_bytes_, start_, alignment_;
  std::mutex mutex_;
  /// By start and size. A workload that repeats finds all of its own here.
  std::map<std::pair<std::uint64_t, std::uint64_t>, std::shared_ptr<_cl_mem>> sub_buffers_;
};

inline Window window_on(const OarlockMemory& memory, std::uint64_t bytes) {
  return static_cast<Allocation*>(memory.allocation)->window(memory.offset, bytes);
}

}  // namespace oarlock::backend::opencl
