// CNDrv's versions, names, virtual memory and callbacks.
#include <cstring>

#include "fakes/cambricon/common.hpp"

namespace fake::cambricon {

struct AllocationProperties {
  int type, handle_type, location_type;
  std::uint32_t ordinal;
  std::uint8_t compression, security;
};

struct AccessGrant {
  int location_type;
  std::uint32_t ordinal;
  int access, cache, cache_pinned;
};

namespace {

// A device is a 64-bit handle, not its ordinal.
constexpr std::uint64_t first_device = 0x1'0000'0100;
constexpr int posix_descriptor = 1;

void require_driver_started() {
  if (!started()) refuse(100002, "cnInit has not been called");
  enter();
}

constexpr Codes cndrv_codes = {.invalid_value = 100006,
                               .invalid_handle = 100006,
                               .invalid_device = 100005,
                               .no_context = 100201,
                               .wrong_context = 100201,
                               .out_of_memory = 100100,
                               .unsupported = 100050,
                               .failed = 999991,
                               .lost = 100060,
                               .forked = 100002,
                               .exited = 100002};
constexpr Library cndrv = {"cambricon", cndrv_codes, require_driver_started};
constexpr Library unstarted_cndrv = {"cambricon", cndrv_codes};

int give_version(const char* name, const int (&version)[3], int* major, int* minor, int* patch) {
  return unstarted_cndrv(name, [&] {
    out(major) = version[0];
    out(minor) = version[1];
    out(patch) = version[2];
  });
}

Device& allocating_device(const AllocationProperties* properties) {
  require(out(properties).type == 1 &&
              (properties->handle_type == 0 ||
               (properties->handle_type == posix_descriptor && has_descriptors())) &&
              properties->location_type == 1 && properties->compression == 0 &&
              properties->security == 0,
          "the properties must ask for plain memory on a device");
  return device(properties->ordinal);
}

}  // namespace

FAKE_API int cnInit(unsigned flags) {
  return unstarted_cndrv(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    if (setting("init_error", 0) != 0) decline(static_cast<int>(setting("init_error", 0)));
    enter();
    if (device_count() == 0) decline(100004);
  });
}

FAKE_API int cnGetLibVersion(int* major, int* minor, int* patch) {
  return give_version(__func__, {2, fake_generation >= 614 ? 15 : 0, 5}, major, minor, patch);
}
FAKE_API int cnGetDriverVersion(int* major, int* minor, int* patch) {
  return give_version(__func__, {5, 10, 22}, major, minor, patch);
}
FAKE_API int cnDriverGetVersion(int* major, int* minor, int* patch) {
  return give_version(__func__, {2, 16, 0}, major, minor, patch);
}

FAKE_API int cnGetErrorName(int status, const char** name) {
  *name = status == 0 ? "CN_SUCCESS" : "CN_ERROR_FAKE";
  return 0;
}

FAKE_API int cnDeviceGet(std::uint64_t* handle, int ordinal) {
  return cndrv(__func__, [&] { out(handle) = first_device + device(ordinal).ordinal; });
}

FAKE_API int cnDeviceGetName(char* name, unsigned length, std::uint64_t handle) {
  return cndrv(__func__, [&] {
    device(static_cast<std::int64_t>(handle - first_device));
    require(length > device_name().size(), "the buffer is too short");
    copy_text(name, length, device_name());
  });
}

FAKE_API int cnDeviceGetUuid(unsigned char* uuid, std::uint64_t handle) {
  return cndrv(__func__, [&] {
    const auto number =
        static_cast<unsigned char>(device(static_cast<std::int64_t>(handle - first_device)).card);
    const unsigned char bytes[16] = {
        static_cast<unsigned char>(0x50 + number), number, 0x90, 0x01, 0x21, 0x53};
    std::memcpy(&out(uuid), bytes, sizeof(bytes));
  });
}

FAKE_API int cnDeviceGetAttribute(int* value, int attribute, std::uint64_t handle) {
  return cndrv(__func__, [&] {
    device(static_cast<std::int64_t>(handle - first_device));
    if (attribute != descriptors_attribute || fake_generation < 614) decline(codes().invalid_value);
    out(value) = has_descriptors() ? 1 : 0;
  });
}

FAKE_API int cnMemGetAllocationGranularity(std::uint64_t* bytes,
                                           const AllocationProperties* properties,
                                           int recommended) {
  return cndrv(__func__, [&] {
    allocating_device(properties);
    require(recommended == 0 || recommended == 1, "the option is unknown");
    out(bytes) = page_size();
  });
}

FAKE_API int cnMemAddressReserve(Address* address, std::uint64_t bytes, std::uint64_t alignment,
                                 Address, std::uint64_t flags) {
  return cndrv(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    out(address) = reserve(bytes, alignment);
  });
}

FAKE_API int cnMemAddressFree(Address address, std::uint64_t bytes) {
  return cndrv.finishing(__func__, [&] { free_reservation(address, bytes); });
}

FAKE_API int cnMemCreate(void** handle, std::uint64_t bytes, const AllocationProperties* properties,
                         std::uint64_t flags) {
  return cndrv(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    out(handle) = create_physical(use(allocating_device(properties)), bytes,
                                  {.exportable = out(properties).handle_type != 0});
  });
}

FAKE_API int cnMemExportToShareableHandle(int* descriptor, void* handle, int type,
                                          std::uint64_t flags) {
  return cndrv(__func__, [&] {
    require(descriptor != nullptr && type == posix_descriptor && flags == 0,
            "a result, the descriptor type and flags of 0 are needed");
    *descriptor = export_physical(handle);
  });
}

// Whether the descriptor goes by value is unknown, so a personality takes its address.
FAKE_API int cnMemImportFromShareableHandle(void** handle, const int* descriptor, int type) {
  return cndrv(__func__, [&] {
    require(handle != nullptr && type == posix_descriptor,
            "a result and the descriptor type are needed");
    if (!has_descriptors()) decline(codes().unsupported);
    const bool by_value = address_of(descriptor) <= mib;
    if (by_value == (setting_text("mode", "") == "descriptor_by_address"))
      decline(codes().invalid_value);
    *handle = import_physical(by_value ? static_cast<int>(address_of(descriptor)) : *descriptor);
  });
}

FAKE_API int cnMemRelease(void* handle) {
  return cndrv.finishing(__func__, [&] { release_physical(handle); });
}

FAKE_API int cnMemMap(Address address, std::uint64_t bytes, std::uint64_t offset, void* handle,
                      std::uint64_t flags) {
  return cndrv(__func__, [&] {
    require((offset | flags) == 0, "the offset and the flags must be 0");
    map(address, bytes, handle);
  });
}

FAKE_API int cnMemUnmap(Address address, std::uint64_t bytes) {
  return cndrv.finishing(__func__, [&] {
    const auto mappings = mappings_in(address, bytes);
    require(mappings.size() == 1, "each call unmaps one whole mapping");
    unmap(*mappings[0]);
  });
}

FAKE_API int cnMemSetAccess(Address address, std::uint64_t bytes, const AccessGrant* grant,
                            std::uint64_t grants) {
  return cndrv(__func__, [&] {
    require(grants == 1 && out(grant).location_type == 1, "there must be one grant, to a device");
    require(grant->cache >= 0 && grant->cache <= 3 && (grant->cache_pinned & ~1) == 0,
            "the cache fields are out of range");
    require(grant->access == 0 || grant->access == 1, "the access is unknown");
    for (Block* mapping : mappings_in(address, bytes)) {
      require(mapping->owner == &device(grant->ordinal), "only the owner can be granted memory");
      set_access(*mapping, *mapping->owner, true, grant->access == 1);
    }
    if (grant->cache != 3) count(Counter::uncached_grants);
  });
}

FAKE_API int cnQueueAddCallback(void* queue, void (*function)(void*, int, void*), void* data,
                                unsigned flags) {
  return cndrv(__func__, [&] {
    require(function != nullptr && flags == 0, "a function and flags of 0 are needed");
    forbid_while_capturing(queue_for_work(queue), capture_forbids);
    submit_callback(queue_for_work(queue),
                    [=](bool lost) { function(queue, lost ? cndrv_codes.lost : 0, data); });
  });
}

}  // namespace fake::cambricon
