// AscendCL's start-up, devices and contexts.
#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "fakes/ascend/common.hpp"

namespace fake::ascend {

struct Utilization {
  std::int32_t cube, vector, cpu, memory;
  void* extension;
};

namespace {

constexpr Library uninitialized_acl = {"ascend", acl_codes, nullptr, remember_failure};

std::uint64_t init_references = 0;
bool finalized = false, bad_device_list = false;

// Contexts are never freed, so their addresses serve as handles.
std::deque<Context>& explicit_contexts() {
  static auto* const contexts = new std::deque<Context>;
  return *contexts;
}

Context& context_named(const void* handle) {
  require(handle != nullptr, "a thread cannot go back to having no context");
  for (int ordinal = 0; ordinal < device_count(); ++ordinal) {
    Context& context = device(ordinal).primary;
    if (&context == handle && context.references > 0) return context;
  }
  for (Context& context : explicit_contexts()) {
    if (&context == handle && context.references > 0) return context;
  }
  refuse(codes().no_context, "%p is not a live context", handle);
}

void destroy_context(Context& context) {
  wait(context);
  for (const auto& queue : queues_of(context)) {
    queue->fault = 0;
    queue->flags = 0;
    if (queue->handle != nullptr && !queue->destroyed) destroy_queue(*queue);
  }
  context.references = 0;
  context.stops_on_failure = false;
  context.fault = 0;
  count_live("context", -1);
  if (bound_context() == &context) bound_context() = nullptr;
}

void synchronize_context(std::int32_t timeout_ms) {
  const Context& context = current_context();
  for (const auto& queue : queues_of(context)) forbid_while_capturing(*queue, stream_captured);
  if (!wait(context, timeout_ms)) decline(507046);
  check_health(context);
  int first_fault = 0;
  for (const auto& queue : queues_of(context)) {
    const int fault = take_fault(*queue);
    if (first_fault == 0) first_fault = fault;
  }
  answer(first_fault);
}

void initialize() {
  init_references = 1;
  handle_faults_with(handle_failed_task);
  if (started()) return;
  auto cards = visible_cards("ASCEND_RT_VISIBLE_DEVICES");
  bad_device_list =
      cards.empty() || has_repeats(cards) || !std::is_sorted(cards.begin(), cards.end());
  if (bad_device_list) cards.clear();
  start(cards);
}

// Whether it answers for a device that is not open is unknown.
std::int64_t device_figure(std::uint32_t ordinal, int attribute) {
  const Device& asked = device(ordinal);
  if (!asked.opened) decline(codes().no_context);
  switch (attribute) {
    case 1:
      return 6;
    case 101:
    case 102:
      return 20;
    case 201:
      return 40;
    case 202:
      return setting_text("chip", "").starts_with("Ascend950") ? 32 : 0;
    case 204:
      return setting_text("chip", "").starts_with("Ascend950") ? 216 * kib : 0;
    case 301:
      return static_cast<std::int64_t>(asked.capacity);
    case 302:
      return 192 * mib;
    case 402:
      return asked.card;
    case 501:
      return 0;
    default:
      decline(invalid_parameter);
  }
}

std::string cann_version() {
  return print("%d.%d.0", fake_generation / 100, fake_generation / 10 % 10);
}

}  // namespace

void check_initialized() {
  if (init_references == 0) refuse(100001, "aclInit has not been called, or was undone");
}

FAKE_API int aclInit(const char*) {
  return uninitialized_acl(__func__, [] {
    if (finalized && fake_generation < 850) refuse(100002, "this release initialises only once");
    if (!started() && setting("torch_npu", 0) != 0) initialize();
    if (init_references > 0) {
      init_references += fake_generation >= 850 ? 1 : 0;
      decline(100002);
    }
    initialize();
  });
}

FAKE_API int aclFinalize() {
  return uninitialized_acl.finishing(__func__, [] {
    if (init_references == 0) refuse(100037, "it is finalised already");
    init_references = 0;
    finalized = true;
  });
}

FAKE_API int aclFinalizeReference(std::uint64_t* remaining) {
  return acl.finishing(__func__, [&] {
    finalized = --init_references == 0;
    if (remaining != nullptr) *remaining = init_references;
  });
}

FAKE_API int aclrtGetVersion(std::int32_t* major, std::int32_t* minor, std::int32_t* patch) {
  return uninitialized_acl(__func__, [&] {
    out(major) = 1;
    out(minor) = fake_generation >= 900   ? 17
                 : fake_generation >= 850 ? 16
                 : fake_generation >= 810 ? 13
                                          : 8;
    out(patch) = 0;
  });
}

FAKE_API int aclsysGetCANNVersion(int package, char* version) {
  return uninitialized_acl(__func__, [&] {
    require(package >= 0 && package <= 7, "the package is unknown");
    std::memset(&out(version), 0, 512);
    copy_text(version, 128, package == 7 ? "25.0.1" : cann_version());
    copy_text(version + 128, 64, print("%d", package == 7 ? 25 : fake_generation / 100));
    copy_text(version + 192, 64, print("%d", package == 7 ? 0 : fake_generation / 10 % 10));
  });
}

FAKE_API int aclsysGetVersionStr(const char* package, char* version) {
  return uninitialized_acl(__func__, [&] {
    std::memset(&out(version), 0, 128);
    copy_text(version, 128, std::strcmp(&out(package), "driver") == 0 ? "25.0.1" : cann_version());
  });
}

FAKE_API int aclrtGetDeviceCount(std::uint32_t* count) {
  return acl(__func__, [&] {
    if (setting("init_error", 0) != 0) decline(static_cast<int>(setting("init_error", 0)));
    if (bad_device_list) decline(207004);
    out(count) = device_count();
  });
}

FAKE_API int aclrtSetDevice(std::int32_t ordinal) {
  return acl(__func__, [&] {
    Context& context = use(device(ordinal)).primary;
    if (context.references++ == 0) count_live("context", 1);
    bound_context() = &context;
  });
}

FAKE_API int aclrtGetDevice(std::int32_t* ordinal) {
  return acl(__func__, [&] {
    if (bound_context() == nullptr) decline(codes().no_context);
    out(ordinal) = bound_context()->device->ordinal;
  });
}

FAKE_API int aclrtGetLogicDevIdByUserDevId(std::int32_t ordinal, std::int32_t* number) {
  return acl(__func__, [&] { out(number) = device(ordinal).card; });
}

FAKE_API int aclrtGetUserDevIdByLogicDevId(std::int32_t number, std::int32_t* ordinal) {
  return acl(__func__, [&] {
    if (number < 0 || number >= card_count() || card(number).ordinal < 0) {
      decline(codes().invalid_device);
    }
    out(ordinal) = card(number).ordinal;
  });
}

FAKE_API int aclrtResetDevice(std::int32_t ordinal) {
  return acl.finishing(__func__, [&] {
    Context& context = device(ordinal).primary;
    if (context.references == 0) refuse(507007, "the device is reset more often than it was set");
    if (context.references == 1) return destroy_context(context);
    --context.references;
  });
}

FAKE_API int aclrtResetDeviceForce(std::int32_t) {
  return acl(__func__, [] { refuse(207006, "a forced reset wrecks the device's other users"); });
}

FAKE_API int aclrtCreateContext(void** handle, std::int32_t ordinal) {
  return acl(__func__, [&] {
    Device& owner = use(device(ordinal));
    Context& context = explicit_contexts().emplace_back();
    context.device = &owner;
    context.references = 1;
    count_live("context", 1);
    out(handle) = bound_context() = &context;
  });
}

FAKE_API int aclrtDestroyContext(void* handle) {
  return acl.finishing(__func__, [&] {
    Context& context = context_named(handle);
    require(&context != &context.device->primary, "a default context cannot be destroyed");
    destroy_context(context);
  });
}

FAKE_API int aclrtSetCurrentContext(void* handle) {
  return acl(__func__, [&] { bound_context() = &context_named(handle); });
}

FAKE_API int aclrtGetCurrentContext(void** handle) {
  return acl(__func__, [&] {
    if (bound_context() == nullptr || bound_context()->references == 0) decline(codes().no_context);
    out(handle) = bound_context();
  });
}

FAKE_API int aclrtSynchronizeDevice() {
  return acl.finishing(__func__, [] { synchronize_context(-1); });
}

FAKE_API int aclrtSynchronizeDeviceWithTimeout(std::int32_t timeout_ms) {
  return acl.finishing(__func__, [&] { synchronize_context(timeout_ms); });
}

FAKE_API const char* aclrtGetSocName() {
  static char name[64];
  const int status = acl(__func__, [] {
    if (soc_name() != name) copy_text(name, sizeof(name), soc_name());
  });
  return status == 0 ? name : nullptr;
}

FAKE_API int aclrtGetRunMode(int* mode) {
  return acl(__func__, [&] { out(mode) = family() == Family::b310 ? 0 : 1; });
}

FAKE_API int aclGetDeviceCapability(std::uint32_t ordinal, int item, std::int64_t* value) {
  return acl(__func__, [&] {
    require(item >= 0 && item <= 2, "the item is unknown");
    out(value) = device_figure(ordinal, item == 0 ? 101 : item == 1 ? 201 : 302);
  });
}

FAKE_API int aclrtGetDeviceInfo(std::uint32_t ordinal, int attribute, std::int64_t* value) {
  return acl(__func__, [&] { out(value) = device_figure(ordinal, attribute); });
}

FAKE_API int aclrtDeviceGetUuid(std::int32_t ordinal, unsigned char* uuid) {
  return acl(__func__, [&] {
    if (!is_recent_chip()) decline(not_supported);
    std::memset(&out(uuid), 0xa5, 16);
    uuid[15] = static_cast<unsigned char>(device(ordinal).card);
  });
}

FAKE_API int aclrtDeviceGetPCIBusId(std::int32_t ordinal, char* text, std::int32_t length) {
  return acl(__func__, [&] {
    require(length >= 13, "the buffer must hold 13 bytes");
    if (!is_recent_chip()) decline(not_supported);
    copy_text(text, length, print("0000:%02x:00.0", 0xc1 + device(ordinal).card));
  });
}

FAKE_API int aclrtGetDeviceUtilizationRate(std::int32_t ordinal, Utilization* utilization) {
  return acl(__func__, [&] {
    device(ordinal);
    require(out(utilization).extension == nullptr, "the extension must be null");
    *utilization = {7, -1, 0, -1, nullptr};
  });
}

FAKE_API int aclrtDeviceCanAccessPeer(std::int32_t* can, std::int32_t ordinal, std::int32_t peer) {
  return acl(__func__, [&] {
    require(&device(ordinal) != &device(peer), "the devices must differ");
    if (family() == Family::b310) decline(not_supported);
    out(can) = setting("peer", 1) != 0 ? 1 : 0;
  });
}

FAKE_API int aclrtDeviceEnablePeerAccess(std::int32_t peer, std::uint32_t flags) {
  return acl(__func__, [&] {
    Device& own = current_device();
    require(&device(peer) != &own, "the peer must be another device");
    if (flags != 0) refuse(200006, "the flags must be 0");
    if (setting("peer", 1) == 0) refuse(not_supported, "the devices cannot reach each other");
    if ((own.peers & device(peer).bit()) != 0) decline(codes().failed);  // the result is unknown
    own.peers |= device(peer).bit();
  });
}

FAKE_API int aclrtDeviceDisablePeerAccess(std::int32_t peer) {
  return acl(__func__, [&] { current_device().peers &= ~device(peer).bit(); });
}

}  // namespace fake::ascend
