// CNRT's versions, errors and devices.
#include <cstdlib>
#include <cstring>

#include "fakes/cambricon/common.hpp"

namespace fake::cambricon {
namespace {

thread_local int last_error = 0;

std::string uuid_text(int card) {
  return print("%02x%02x9001-2153-0000-0000-000000000000", 0x50 + card, card);
}

int attribute_of(const Device& device, int attribute) {
  switch (attribute) {
    case 0x01:
      return isa() / 100;
    case 0x02:
      return 0;
    case 0x04:
    case 0x103:
      return 1;
    case 0x07:
    case 0x08:
      return isa() >= 500 ? 1 : 0;
    case 0x101:
      return 4096;
    case 0x102:
      return 65536;
    case 0x205:
      return 8;
    case 0x206:
      return 4;
    case 0x20a:
      return isa();
    case 0x301:
      return 48 << 20;
    case descriptors_attribute:
      return has_descriptors() ? 1 : 0;
    case 0x402:
      decline(codes().unsupported);
    case 0x403:
      return 3200000;
    case 0x405:
      return static_cast<int>(device.capacity / mib);
    case 0x406:
      return 0x40 + device.card;
    case 0x407:
    case 0x408:
      return 0;
    case 0x109:
      if (fake_generation < 614) decline(632009);
      return 1;  // promises waits across contexts, and says nothing of devices
    default:
      refuse(632009, "attribute %#x is unknown, or moved between versions", attribute);
  }
}

// Writes a whole structure of the size that the release has.
int properties(const char* name, char* structure, std::size_t bytes, int ordinal) {
  return cnrt(name, [&] {
    device(ordinal);
    std::memset(&out(structure), 0x7f, bytes);
    copy_text(structure, 256, device_name());
  });
}

}  // namespace

void enter() {
  handle_faults_with(break_queue);
  start_implicitly([] {
    const char* own = "CN_VISIBLE_DEVICES";
    return visible_cards(std::getenv(own) != nullptr ? own : "MLU_VISIBLE_DEVICES", uuid_text);
  });
}

void remember_failure(int status, const char*) { last_error = status; }

FAKE_API int cnrtGetLibVersion(int* major, int* minor, int* patch) {
  return cnrt(__func__, [&] {
    out(major) = fake_generation / 100;
    out(minor) = fake_generation % 100;
    out(patch) = fake_generation == 600 ? 2 : 1;
  });
}

FAKE_API int cnrtDriverGetVersion(int* major, int* minor, int* patch) {
  return cnrt(__func__, [&] {
    out(major) = 5;
    out(minor) = 10;
    out(patch) = 22;
  });
}

FAKE_API const char* cnrtGetErrorName(int status) {
  return status == 0 ? "cnrtSuccess" : "cnrtErrorFake";
}
FAKE_API const char* cnrtGetErrorStr(int status) {
  return status == 0 ? "success" : status == 100100 ? "out of device memory" : "a fake failure";
}

FAKE_API int cnrtPeekAtLastError() { return last_error; }
FAKE_API int cnrtGetLastError() {
  const int status = last_error;
  last_error = 0;
  return status;
}

FAKE_API int cnrtGetDeviceCount(unsigned* count) {
  return cnrt(__func__, [&] {
    if (fake_generation < 600) refuse(632024, "a 4.x runtime is used as if it were a newer one");
    if (setting("init_error", 0) != 0) decline(static_cast<int>(setting("init_error", 0)));
    if (device_count() == 0) decline(100004);
    out(count) = device_count();
  });
}

FAKE_API int cnrtSetDevice(int ordinal) {
  return cnrt(__func__, [&] { bound_context() = &device(ordinal).primary; });
}

FAKE_API int cnrtGetDevice(int* ordinal) {
  return cnrt(__func__, [&] {
    if (bound_context() == nullptr) decline(100004);
    out(ordinal) = bound_context()->device->ordinal;
  });
}

FAKE_API int cnrtDeviceGetAttribute(int* value, int attribute, int ordinal) {
  return cnrt(__func__, [&] { out(value) = attribute_of(device(ordinal), attribute); });
}

FAKE_API int cnrtGetDeviceProperties(char* structure, int ordinal) {
  return properties(__func__, structure, 256, ordinal);
}
FAKE_API int cnrtGetDeviceProperties_V2(char* structure, int ordinal) {
  return properties(__func__, structure, 1024, ordinal);
}
FAKE_API int cnrtGetDeviceProperties_V3(char* structure, int ordinal) {
  return properties(__func__, structure, 584, ordinal);
}

FAKE_API int cnrtDeviceGetPCIBusId(char* text, int length, int ordinal) {
  return cnrt(__func__, [&] {
    copy_text(text, length, print("0000:%02x:00.0", attribute_of(device(ordinal), 0x406)));
  });
}

FAKE_API int cnrtGetPeerAccessibility(unsigned* can, int ordinal, int peer) {
  return cnrt(__func__, [&] {
    out(can) = &device(ordinal) != &device(peer) && setting("peer", 1) != 0 ? 1 : 0;
  });
}

FAKE_API int cnrtSyncDevice() {
  return cnrt.finishing(__func__, [] {
    for (const auto& queue : queues_of(current_context())) {
      forbid_while_capturing(*queue, capture_forbids);
    }
    wait(current_context());
    current_context();
  });
}

// Only 4.x has these.
FAKE_API int cnrtInit(unsigned) {
  return cnrt(__func__, [] {});
}
FAKE_API int cnrtGetVersion(unsigned* version) {
  return cnrt(__func__, [&] { out(version) = 41001; });
}

}  // namespace fake::cambricon
