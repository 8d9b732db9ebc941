// The C API's opaque types, and conversions of its plain ones.
#pragma once

#include <cstring>
#include <tuple>
#include <variant>

#include <oarlock/oarlock.hpp>

#include "base/small_vector.hpp"
#include "capi/boundary.hpp"
#include "device/internal.hpp"

namespace oarlock::capi {

template <class Value>
struct Boxed {
  Value value;
};

}  // namespace oarlock::capi

struct OarlockBlocks : oarlock::capi::Boxed<oarlock::Blocks> {};
struct OarlockBuffer : oarlock::capi::Boxed<oarlock::Buffer> {};
struct OarlockCommunicator : oarlock::capi::Boxed<oarlock::Communicator> {};
struct OarlockContext : oarlock::capi::Boxed<oarlock::Context> {};
struct OarlockEvent : oarlock::capi::Boxed<oarlock::Event> {};
struct OarlockGraph : oarlock::capi::Boxed<oarlock::Graph> {};
struct OarlockKernel : oarlock::capi::Boxed<oarlock::Kernel> {};
struct OarlockPool : oarlock::capi::Boxed<oarlock::Pool> {};
struct OarlockProgram : oarlock::capi::Boxed<oarlock::Program> {};
struct OarlockRecording : oarlock::capi::Boxed<oarlock::Recording> {};
struct OarlockStream : oarlock::capi::Boxed<oarlock::Stream> {};
struct OarlockTask : oarlock::capi::Boxed<oarlock::Task&> {};
struct OarlockThreadPool : oarlock::capi::Boxed<oarlock::cpu::ThreadPool> {};
struct OarlockTicket : oarlock::capi::Boxed<oarlock::Ticket> {};
struct OarlockGuard {
  std::variant<oarlock::DeviceGuard, oarlock::ContextGuard, oarlock::InterruptGuard> guard;
};

/// The C++ object behind a handle, which must not be null.
#define OARLOCK_OF(handle) ::oarlock::capi::unbox(OARLOCK_NEED(handle))
/// Sets an output handle. It is checked first, so that nothing is done for a caller who gets an
/// error.
#define OARLOCK_GIVE(output, value) \
  ::oarlock::capi::give(OARLOCK_NEED(output), [&] { return value; })

namespace oarlock::capi {

template <class Value>
Value& unbox(Boxed<Value>* handle) noexcept {
  return handle->value;
}
inline Device unbox(OarlockDevice* device) noexcept {
  return detail::Internal::wrap(*reinterpret_cast<detail::DeviceState*>(device));
}

inline OarlockDevice* to_c(Device device) noexcept {
  return reinterpret_cast<OarlockDevice*>(&detail::Internal::state(device));
}

template <class Box, class Make>
void give(Box** output, Make make) {
  *output = new Box{{make()}};
}
template <class Make>
void give(OarlockDevice** output, Make make) {
  *output = to_c(make());
}

inline OarlockView to_c(View view) noexcept {
  return {{reinterpret_cast<std::uintptr_t>(detail::Internal::record(view)),
           detail::Internal::generation(view), detail::Internal::offset(view)},
          view.size()};
}
inline View from_c(const OarlockView& view) noexcept {
  return detail::Internal::view(reinterpret_cast<detail::BufferRecord*>(view.opaque[0]),
                                view.opaque[1], view.opaque[2], view.size);
}
inline Access from_c(const OarlockAccess& access) noexcept {
  return {from_c(access.view), access.write != 0, {access.file, access.line}};
}
inline Access from_c(const OarlockPartAccess& given) {
  if (given.blocks != nullptr && given.strided != nullptr) {
    throw Error(ErrorCode::invalid_argument,
                "an OarlockPartAccess has both blocks and strided; give each an access of its own");
  }
  Access access = from_c(given.access);
  if (given.blocks != nullptr) access.part = given.blocks->value;
  if (const OarlockStrided* rows = given.strided) {
    access.part = Strided{rows->count, rows->bytes, rows->pitch};
  }
  return access;
}

template <class Handle>
std::size_t identity_of(const Handle& handle) noexcept {
  return std::hash<Handle>{}(handle);
}

template <class Guard, class Argument>
void give_guard(OarlockGuard** output, Argument&& argument) {
  *output = new OarlockGuard{
      decltype(OarlockGuard::guard)(std::in_place_type<Guard>, std::forward<Argument>(argument))};
}

class AccessList : public base::SmallVector<Access, 8> {
 public:
  template <class CAccess>
  explicit AccessList(std::span<const CAccess> accesses) {
    for (const CAccess& access : accesses) push_back(from_c(access));
  }
};

inline MemoryKind kind_from(OarlockMemoryKind kind) {
  return enum_from(kind, MemoryKind::device, MemoryKind::host, "OarlockMemoryKind");
}
inline DataType type_from(OarlockDataType type) {
  return enum_from(type, DataType::f32, DataType::i64, "OarlockDataType");
}
inline Feature feature_from(OarlockFeature feature) {
  return enum_from(feature, features().front(), features().back(), "OarlockFeature");
}

inline AllocateOptions from_c(const OarlockAllocateOptions* given) {
  const OarlockAllocateOptions options = read(given);
  return {.alignment = options.alignment,
          .label = or_empty(options.label),
          .wait = options.no_wait == 0,
          .shareable = options.shareable != 0};
}

inline StreamOptions from_c(const OarlockStreamOptions* given) {
  const OarlockStreamOptions options = read(given);
  return {
      .name = std::string(or_empty(options.name)),
      .priority = enum_from(options.priority, Priority::low, Priority::high, "OarlockPriority"),
      .threads = options.threads != nullptr ? std::optional(options.threads->value) : std::nullopt};
}

/// For adoptions, whose release does not run if they fail.
inline Function<void()> release_from(OarlockRelease release, void* data) {
  if (release == nullptr) return nullptr;
  return [release, data] { release(data); };
}

}  // namespace oarlock::capi
