#pragma once

#include <cstddef>
#include <string_view>

#include <oarlock/buffer.hpp>
#include <oarlock/cpu.hpp>
#include <oarlock/device.hpp>

namespace oarlock {

namespace detail {
class Work;
}

/// What submitted code receives. Valid until that code returns; the threads of a parallel loop
/// inside it may share it.
class OARLOCK_API Task {
 public:
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  [[nodiscard]] Device device() const;
  /// The vendor's stream, or null where the device has none.
  [[nodiscard]] void* native_stream() const;
  /// A vendor library's handle, owned by this stream and bound to it: "cublas", "cnnl", "mluop".
  /// Ask for it in each task: its workspace is this task's.
  [[nodiscard]] void* handle(std::string_view library) const;

  /// The address this task may use for any part of a view that it declared, or of its workspace,
  /// even if the Buffer has gone since.
  template <class T = void>
  [[nodiscard]] T* data(View view) const {
    return static_cast<T*>(address(view));
  }
  /// The same, where memory is not a pointer: the vendor's allocation, and the offset in it.
  [[nodiscard]] void* native_memory(View view) const;
  [[nodiscard]] std::size_t native_offset(View view) const;

  /// Scratch memory from the device's pool; each lasts until the task's work ends. At a limit it
  /// waits for frees that do not depend on this task.
  [[nodiscard]] View workspace(std::size_t bytes) const;
  /// The stream's thread pool, for devices whose tasks do the work themselves.
  [[nodiscard]] const cpu::ThreadPool& threads() const;

 private:
  friend class detail::Work;
  explicit Task(detail::Work& work) noexcept : work_(work) {}

  void* address(View view) const;

  detail::Work& work_;
};

}  // namespace oarlock
