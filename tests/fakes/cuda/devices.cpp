// The driver's start-up, devices and contexts.
#include <cstring>

#include "fakes/cuda/common.hpp"

namespace fake::cuda {
namespace {

constexpr int no_device = 100;

struct ContextStack {
  Context* below[32];
  int depth;
};
thread_local ContextStack context_stack = {};

std::string uuid_text(int card) {
  return print("GPU-%02x%02xc0de-0102-0304-0506-0708090a0b0c", 0xa0 + card, card);
}

int attribute_of(const Device& device, int attribute) {
  const bool imitated = fake_generation == imitation;
  switch (attribute) {
    case 1:
    case 2:
    case 3:
      return 1024;  // threads in a block, and along x and y
    case 4:
      return 64;
    case 5:
    case 11:
      return 0x7fffffff;  // blocks along x; pitch
    case 6:
    case 7:
      return 65535;
    case 8:
      return 48 << 10;  // shared memory
    case 9:
    case 12:
    case 82:
      return 65536;  // constant memory; registers
    case 10:
      return 32;  // warp
    case 13:
      return 1980000;  // kHz
    case 16:
      return 132;  // multiprocessors
    case 33:
      return (imitated ? 0x60 : 0x10) + device.card;  // PCI bus, as Kunlun's for its cards
    case 36:
      return 2619000;  // memory kHz
    case 37:
      return 5120;  // bus width
    case 38:
      return 50 << 20;  // L2
    case 39:
      return 2048;
    case 40:
      return 3;  // copy engines
    case 75:
      return static_cast<int>(setting("chip", 90) / 10);
    case 76:
      return static_cast<int>(setting("chip", 90) % 10);
    case 81:
      return 228 << 10;
    case 97:
      return 227 << 10;  // shared memory on request
    case 102:
      return static_cast<int>(setting("virtual_memory", 1));
    case 103:
      return setting("virtual_memory", 1) != 0 && setting("sharing", 1) != 0 ? 1 : 0;
    case 110:
    case 116:
      return static_cast<int>(setting("rdma", 1));
    case 113:
      return static_cast<int>(setting("read_only_pinning", 1));
    case 106:
      return 32;
    case 131:
    case 134:
      return -1;  // NUMA nodes
    case 15:
    case 19:
    case 31:
    case 32:
    case 41:
    case 78:
    case 83:
    case 89:
    case 90:
    case 95:
    case 99:
    case 115:
      return 1;
    default:
      return 0;
  }
}

void destroy_primary(Context& context) {
  if (context.device->used != 0) violation("the primary context is reset with memory allocated");
  context.references = 0;
  context.device->peers = 0;
  count_live("context", -1);
}

void synchronize_context(const Context& context) {
  for (const auto& queue : queues_of(context)) forbid_while_capturing(*queue, capture_unsupported);
  spin_until_idle(context);
  use(*context.device);
}

Context& context_or_current(const void* handle) {
  return handle != nullptr ? context_named(handle) : current_context();
}

}  // namespace

FAKE_API int cuInit(unsigned flags) {
  return unstarted_driver(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    if (setting("init_error", 0) != 0) decline(static_cast<int>(setting("init_error", 0)));
    if (!started()) {
      const auto cards = visible_cards("CUDA_VISIBLE_DEVICES", uuid_text);
      if (has_repeats(cards)) decline(codes().invalid_device);
      start(cards);
    }
    if (device_count() == 0) decline(no_device);
  });
}

FAKE_API int cuDriverGetVersion(int* version) {
  return unstarted_driver(__func__, [&] { out(version) = fake_generation / 10 * 10; });
}

FAKE_API int cuDeviceGetCount(int* count) {
  return driver(__func__, [&] { out(count) = device_count(); });
}

FAKE_API int cuDeviceGet(int* result, int ordinal) {
  return driver(__func__, [&] { out(result) = device(ordinal).ordinal; });
}

FAKE_API int cuDeviceGetName(char* name, int length, int ordinal) {
  return driver(__func__,
                [&] { copy_text(name, length, print("Fake GPU %d", device(ordinal).card)); });
}

FAKE_API int cuDeviceGetUuid_v2(unsigned char* uuid, int ordinal) {
  return driver(__func__, [&] {
    const auto number = static_cast<unsigned char>(device(ordinal).card);
    const unsigned char bytes[16] = {static_cast<unsigned char>(0xa0 + number),
                                     number,
                                     0xc0,
                                     0xde,
                                     1,
                                     2,
                                     3,
                                     4,
                                     5,
                                     6,
                                     7,
                                     8,
                                     9,
                                     10,
                                     11,
                                     12};
    std::memcpy(&out(uuid), bytes, sizeof(bytes));
  });
}

FAKE_API int cuDeviceGetPCIBusId(char* text, int length, int ordinal) {
  return driver(__func__, [&] {
    copy_text(text, length, print("0000:%02X:00.0", attribute_of(device(ordinal), 33)));
  });
}

FAKE_API int cuDeviceTotalMem_v2(std::size_t* bytes, int ordinal) {
  return driver(__func__, [&] { out(bytes) = device(ordinal).capacity; });
}

FAKE_API int cuDeviceGetAttribute(int* value, int attribute, int ordinal) {
  return driver(__func__, [&] {
    if (attribute < 1 || attribute > (fake_generation >= 13000 ? 147 : 129)) decline(1);
    out(value) = attribute_of(device(ordinal), attribute);
  });
}

FAKE_API int cuDeviceCanAccessPeer(int* can, int ordinal, int peer) {
  return driver(__func__, [&] {
    out(can) = &device(ordinal) != &device(peer) && setting("peer", 1) != 0 ? 1 : 0;
  });
}

FAKE_API int cuDevicePrimaryCtxRetain(void** result, int ordinal) {
  return driver(__func__, [&] {
    Context& context = use(device(ordinal)).primary;
    out(result) = &context;
    if (context.references++ == 0) count_live("context", 1);
  });
}

FAKE_API int cuDevicePrimaryCtxRelease_v2(int ordinal) {
  return driver.finishing(__func__, [&] {
    Context& context = context_named(&device(ordinal).primary);
    if (--context.references == 0) destroy_primary(context);
  });
}

FAKE_API int cuDevicePrimaryCtxGetState(int ordinal, unsigned* flags, int* active) {
  return driver(__func__, [&] {
    out(flags) = 0;
    out(active) = device(ordinal).primary.references > 0 ? 1 : 0;
  });
}

FAKE_API int cuDevicePrimaryCtxReset_v2(int) {
  return driver(__func__, [] { refuse(800, "a reset wrecks the primary context's other users"); });
}

FAKE_API int cuDevicePrimaryCtxSetFlags_v2(int, unsigned) {
  return driver(__func__,
                [] { refuse(800, "the primary context's flags are its other users' too"); });
}

FAKE_API int cuCtxGetCurrent(void** context) {
  return driver(__func__, [&] { out(context) = bound_context(); });
}

FAKE_API int cuCtxSetCurrent(void* handle) {
  return driver(__func__, [&] {
    if (handle != nullptr) {
      bound_context() = &context_named(handle);
    } else {
      bound_context() =
          context_stack.depth > 0 ? context_stack.below[--context_stack.depth] : nullptr;
    }
  });
}

FAKE_API int cuCtxPushCurrent_v2(void* handle) {
  return driver(__func__, [&] {
    Context& context = context_named(handle);
    require(context_stack.depth < 32, "contexts are pushed and never popped");
    if (bound_context() != nullptr) context_stack.below[context_stack.depth++] = bound_context();
    bound_context() = &context;
  });
}

FAKE_API int cuCtxPopCurrent_v2(void** popped) {
  return driver.finishing(__func__, [&] {
    if (bound_context() == nullptr) refuse(codes().no_context, "there is no context to pop");
    if (popped != nullptr) *popped = bound_context();
    bound_context() =
        context_stack.depth > 0 ? context_stack.below[--context_stack.depth] : nullptr;
  });
}

FAKE_API int cuCtxGetDevice_v2(int* ordinal, void* handle) {
  return driver(__func__, [&] {
    if (handle == nullptr && bound_context() == nullptr) decline(codes().no_context);
    out(ordinal) = context_named(handle != nullptr ? handle : bound_context()).device->ordinal;
  });
}
FAKE_API int cuCtxGetDevice(int* ordinal) { return cuCtxGetDevice_v2(ordinal, nullptr); }

FAKE_API int cuCtxSynchronize_v2(void* handle) {
  return driver.finishing(__func__, [&] { synchronize_context(context_or_current(handle)); });
}
FAKE_API int cuCtxSynchronize() { return cuCtxSynchronize_v2(nullptr); }

FAKE_API int cuCtxEnablePeerAccess(void* peer_context, unsigned flags) {
  return driver(__func__, [&] {
    Device& own = current_device();
    const Device& peer = *context_named(peer_context).device;
    require(flags == 0 && &peer != &own, "the flags must be 0 and the peer another device");
    if (setting("peer", 1) == 0) decline(217);
    if ((own.peers & peer.bit()) != 0) decline(704);
    own.peers |= peer.bit();
  });
}

FAKE_API int cuCtxDisablePeerAccess(void* peer_context) {
  return driver(__func__, [&] {
    const std::uint64_t peer = context_named(peer_context).device->bit();
    if ((current_device().peers & peer) == 0) decline(705);
    current_device().peers &= ~peer;
  });
}

}  // namespace fake::cuda
