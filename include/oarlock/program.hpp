#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include <oarlock/buffer.hpp>
#include <oarlock/cpu.hpp>
#include <oarlock/device.hpp>
#include <oarlock/function.hpp>
#include <oarlock/handle.hpp>

namespace oarlock {

namespace detail {
struct KernelState;
class ProgramState;
}  // namespace detail

struct Dim {
  std::uint64_t x = 1, y = 1, z = 1;

  Dim() = default;
  template <std::integral X, std::integral Y = int, std::integral Z = int>
  Dim(X x, Y y = 1, Z z = 1)
      : x(static_cast<std::uint64_t>(x)),
        y(static_cast<std::uint64_t>(y)),
        z(static_cast<std::uint64_t>(z)) {}
};

struct LaunchShape {
  Dim groups{}, group_size{};
  std::size_t shared_bytes = 0;
};

/// What a kernel can take by value. Memory is passed as reads(view) or writes(view) instead.
template <class T>
concept KernelValue =
    std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_array_v<T> &&
    !std::is_null_pointer_v<T> && !std::is_same_v<T, View> && !std::is_same_v<T, Access>;

/// One argument of Stream::launch_with: memory, or bytes that the launch copies.
struct KernelArgument {
  const Access* access = nullptr;
  std::span<const std::byte> value{};

  static KernelArgument of(const Access& access) noexcept { return {&access}; }
  template <KernelValue T>
  static KernelArgument of(const T& value) noexcept {
    return {nullptr, std::as_bytes(std::span<const T, 1>(&value, 1))};
  }
};

/// What the body of a Kernel::host receives. Valid until the body returns.
struct HostLaunch {
  LaunchShape shape;
  /// For memory, its address, as Task::data gives it. For a value, the address of a copy.
  std::span<void* const> arguments;
  const cpu::ThreadPool& threads;
};

/// An entry point of a Program, which it keeps alive, or host code. A default one cannot be
/// launched.
class OARLOCK_API Kernel : public detail::Handle<detail::KernelState> {
 public:
  Kernel() noexcept : Handle(nullptr) {}
  /// A kernel for the devices whose tasks do the work themselves, so that one `launch` serves cpu,
  /// sim and a GPU. `body` runs once for each launch, and several streams may run it at once. On
  /// other devices the launch throws ErrorCode::unsupported.
  [[nodiscard]] static Kernel host(std::string name, Function<void(const HostLaunch&)> body);

  [[nodiscard]] std::string_view name() const;
  /// The most threads in a group that this kernel can be launched with, which may be fewer than
  /// another kernel of the device takes. They fit along x, unless the kernel requires a shape.
  /// Throws ErrorCode::unsupported for the kernel of a plugin that does not say.
  [[nodiscard]] std::uint64_t max_group_size() const;

 private:
  friend struct detail::Internal;
  using Handle::Handle;
};

struct ProgramOptions {
  std::vector<std::string> flags{};
};

/// Device code. It stays loaded until its handles, its kernels and their queued launches are gone.
class OARLOCK_API Program : public detail::Handle<detail::ProgramState> {
 public:
  /// CUDA C++ or OpenCL C. A failure carries the compiler's log.
  [[nodiscard]] static Program compile(Device device, std::string_view source,
                                       ProgramOptions options = {});
  [[nodiscard]] static Program load(Device device, std::span<const std::byte> binary);

  [[nodiscard]] Device device() const;
  /// Throws ErrorCode::not_found.
  [[nodiscard]] Kernel kernel(std::string_view name) const;
  /// What load() takes, on the same kind of device.
  [[nodiscard]] std::vector<std::byte> binary() const;

 private:
  friend struct detail::Internal;
  using Handle::Handle;
};

}  // namespace oarlock

template <>
struct std::hash<oarlock::Kernel> : oarlock::detail::HandleHash {};
template <>
struct std::hash<oarlock::Program> : oarlock::detail::HandleHash {};
