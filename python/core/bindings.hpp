// What the parts of oarlock._core share. The module is private: its functions take positional
// arguments and numbers, and the package's classes give them names, defaults and documentation.
#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <memory>

#include <oarlock/oarlock.hpp>

#include "interpreter.hpp"

namespace oarlock::python {

/// The base of the package's Buffer. Slices and exports share the owner.
struct Memory {
  std::shared_ptr<Buffer> owner;
  View view;
  std::size_t offset = 0;  ///< Of the view, in the owner.
};

/// The bytes of a C-contiguous object with the buffer protocol. Made and dropped with the lock.
class Bytes {
 public:
  explicit Bytes(nb::handle object, bool writable = false);
  Bytes(Bytes&& other) noexcept : buffer_(std::exchange(other.buffer_, {})) {}
  Bytes& operator=(Bytes&&) = delete;
  ~Bytes() { PyBuffer_Release(&buffer_); }

  [[nodiscard]] std::span<std::byte> span() const {
    return {static_cast<std::byte*>(buffer_.buf), static_cast<std::size_t>(buffer_.len)};
  }

 private:
  Py_buffer buffer_{};
};

using Address = std::uintptr_t;
using Seconds = std::optional<double>;

inline Address address_of(const void* pointer) { return reinterpret_cast<Address>(pointer); }
inline void* pointer_at(Address address) { return reinterpret_cast<void*>(address); }
inline nb::bytes bytes_of(const std::vector<std::byte>& bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

template <class Call>
auto without_lock(Call call) {
  const Unlocked released;
  return call();
}

template <class Handle>
nb::class_<Handle> bind_handle(nb::module_& module, const char* name) {
  return nb::class_<Handle>(module, name).def("identity", [](const Handle& handle) {
    return std::hash<Handle>{}(handle);
  });
}

inline Timeout timeout_of(Seconds seconds) {
  constexpr double for_ever = 1e9;
  if (!seconds || *seconds >= for_ever) return {};
  if (*seconds >= 0) return std::chrono::nanoseconds(static_cast<std::int64_t>(*seconds * 1e9));
  throw Error(ErrorCode::invalid_argument,
              "a timeout is seconds from 0 up, or None, not " + std::to_string(*seconds));
}

template <class Waitable>
void synchronize(const Waitable& waitable, Seconds seconds) {
  without_lock([&] { waitable.synchronize(timeout_of(seconds)); });
}

void bind_cpu(nb::module_& module);
void bind_devices(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_graphs(nb::module_& module);
void bind_memory(nb::module_& module);
void bind_operations(nb::module_& module);
void bind_packages(nb::module_& module);
void bind_parts(nb::module_& module);
void bind_sharing(nb::module_& module);
void bind_streams(nb::module_& module);

}  // namespace oarlock::python

namespace nanobind::detail {

/// Copies the view while the lock is held, so that another thread may close the Buffer.
template <>
struct type_caster<oarlock::View> {
  NB_TYPE_CASTER(oarlock::View, const_name("Buffer"))

  bool from_python(handle source, std::uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    oarlock::python::Memory* memory = nullptr;
    if (!try_cast(source, memory) || memory == nullptr) return false;
    value = memory->view;
    return true;
  }
};

}  // namespace nanobind::detail
