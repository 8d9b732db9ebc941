#pragma once

#include <memory>
#include <optional>
#include <unordered_set>
#include <vector>

#include "opencl/command_buffer_abi.hpp"
#include "opencl/device.hpp"
#include "opencl/memory.hpp"

namespace oarlock::backend::opencl {

/// One device's cl_khr_command_buffer.
struct CommandBufferCalls {
  template <class Signature>
  using Call = CheckedSymbol<&fail_in_opencl, Signature>;

  /// Nullopt if the device lacks it, or reports a revision whose signatures we do not know.
  static std::optional<CommandBufferCalls> of(const Listed& device);

  Creator<CreateCommandBuffer> create{"clCreateCommandBufferKHR"};
  Call<UseCommandBuffer> finalize{"clFinalizeCommandBufferKHR"};
  Call<UseCommandBuffer> release{"clReleaseCommandBufferKHR"};
  Call<EnqueueCommandBuffer> enqueue{"clEnqueueCommandBufferKHR"};
  Call<RecordKernel> kernel{"clCommandNDRangeKernelKHR"};

  template <class... Properties>
  struct Transfers {
    Call<RecordCopy<Properties...>> copy{"clCommandCopyBufferKHR"};
    Call<RecordRectangle<Properties...>> rectangle{"clCommandCopyBufferRectKHR"};
    Call<RecordFill<Properties...>> fill{"clCommandFillBufferKHR"};
  };
  /// Only one of the two is bound.
  Transfers<> early;
  Transfers<CommandProperties> late;
};

/// A capture, and then its graph. Its commands run in the order that they were recorded in.
class CommandBuffer {
 public:
  explicit CommandBuffer(const Device& device);
  CommandBuffer(const CommandBuffer&) = delete;
  CommandBuffer& operator=(const CommandBuffer&) = delete;
  ~CommandBuffer();

  /// For each memory object that a command names.
  void hold(const std::shared_ptr<_cl_mem>& memory) { held_.insert(memory); }
  /// Where to set a launch's arguments. PoCL 3.1 reads them at each replay, so under the early
  /// revisions each command has a kernel object of its own, which makes replays a little slower.
  cl_kernel kernel_to_record(cl_kernel shared, const std::string& name);
  void add_kernel(cl_kernel kernel, cl_uint dimensions, const std::size_t* global,
                  const std::size_t* local);
  void add_copy(cl_mem to, std::size_t to_offset, cl_mem from, std::size_t from_offset,
                std::size_t bytes);
  void add_rectangle(const Window& to, std::size_t to_pitch, const Window& from,
                     std::size_t from_pitch, std::size_t row_bytes, std::size_t rows);
  void add_fill(cl_mem to, std::size_t offset, std::size_t bytes, const void* pattern,
                std::size_t pattern_bytes);
  void finalize() { calls_.finalize(native_); }

  void enqueue(cl_command_queue queue);

 private:
  template <class Early, class Late, class... Arguments>
  void add_transfer(const Early& early, const Late& late, Arguments... arguments);

  const CommandBufferCalls calls_;
  const Owned<cl_command_queue> own_queue_;
  std::unordered_set<std::shared_ptr<_cl_mem>> held_;
  std::vector<Owned<cl_kernel>> kernels_;
  void* native_ = nullptr;
};

/// Where the work is to be recorded instead of enqueued, or null.
inline CommandBuffer* capture_of(const OarlockWork& work) {
  return work.queue != nullptr ? static_cast<Queue*>(work.queue)->capture : nullptr;
}

}  // namespace oarlock::backend::opencl
