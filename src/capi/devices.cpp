#include "base/format.hpp"
#include "capi/handles.hpp"

namespace oarlock::capi {
namespace {

OarlockVersion version_to_c(const std::optional<Version>& version) {
  return version ? OarlockVersion{version->major, version->minor, version->patch}
                 : OarlockVersion{-1, 0, 0};
}

void write_devices(OarlockDevice** items, size_t capacity, size_t* count,
                   const std::vector<Device>& list) {
  write_list(items, capacity, count, list, [](Device device) { return capi::to_c(device); });
}

}  // namespace
}  // namespace oarlock::capi

using namespace oarlock;
using namespace oarlock::capi;

int32_t oarlock_feature_count() { return static_cast<int32_t>(features().size()); }

const char* oarlock_feature_name(OarlockFeature feature) {
  return to_string(static_cast<Feature>(feature)).data();
}

const char* oarlock_support_name(OarlockSupport support) {
  return to_string(static_cast<Support>(support)).data();
}

const char* oarlock_data_type_name(OarlockDataType type) {
  return to_string(static_cast<DataType>(type)).data();
}

const char* oarlock_reduction_name(OarlockReduction reduction) {
  return to_string(static_cast<Reduction>(reduction)).data();
}

OarlockStatus oarlock_size_of(OarlockDataType type, size_t* bytes) {
  return guarded([&] { *OARLOCK_NEED(bytes) = size_of(type_from(type)); });
}

OarlockStatus oarlock_backend_count(size_t* count) {
  return guarded([&] { *OARLOCK_NEED(count) = backends().size(); });
}

OarlockStatus oarlock_backend_status(size_t index, OarlockBackendStatus* status) {
  return guarded([&] {
    const std::vector<BackendStatus> all = backends();
    if (index >= all.size()) {
      base::fail(ErrorCode::invalid_argument, "there is no backend {}; there are {}", index,
                 all.size());
    }
    const BackendStatus& one = all[index];
    write(OARLOCK_NEED(status),
          {0, lasting(one.name), lasting(one.library), lasting(one.problem), one.device_count});
  });
}

OarlockStatus oarlock_devices(OarlockDevice** items, size_t capacity, size_t* count) {
  return guarded([&] { write_devices(items, capacity, count, devices()); });
}

OarlockStatus oarlock_devices_of(const char* backend, OarlockDevice** items, size_t capacity,
                                 size_t* count) {
  return guarded([&] { write_devices(items, capacity, count, devices(OARLOCK_NEED(backend))); });
}

OarlockStatus oarlock_selected_devices(OarlockDevice** items, size_t capacity, size_t* count) {
  return guarded([&] { write_devices(items, capacity, count, selected_devices()); });
}

OarlockStatus oarlock_default_device(OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, default_device()); });
}

OarlockStatus oarlock_device_find(const char* id, OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, Device(OARLOCK_NEED(id))); });
}

OarlockStatus oarlock_load_plugin(const char* path) {
  return guarded([&] { load_plugin(OARLOCK_NEED(path)); });
}

OarlockStatus oarlock_prepare_exit(int32_t success) {
  return guarded([&] {
    if (oarlock::prepare_exit(success != 0) || success == 0) return;
    throw oarlock::Error(oarlock::ErrorCode::timeout,
                         "queued work was dropped; call oarlock_shutdown first to finish it");
  });
}

OarlockStatus oarlock_shutdown() {
  return guarded([&] { oarlock::shutdown(); });
}

OarlockStatus oarlock_device_info(OarlockDevice* device, OarlockDeviceInfo* info) {
  return guarded([&] {
    const Device own = OARLOCK_OF(device);
    const DeviceInfo& from = own.info();
    write(OARLOCK_NEED(info),
          {0, own.id().data(), lasting(own.backend()), from.name.c_str(), from.vendor.c_str(),
           from.architecture.c_str(), from.uuid.c_str(), from.memory_bytes, own.index(),
           from.compute_units.value_or(0), version_to_c(from.compute_capability),
           version_to_c(from.driver_version), version_to_c(from.runtime_version),
           from.simulated ? 1 : 0, from.warp_size.value_or(0), from.numa_node.value_or(-1),
           from.shared_bytes_per_group.value_or(0), from.pci_address.c_str()});
  });
}

OarlockStatus oarlock_device_supports(OarlockDevice* device, OarlockFeature feature,
                                      OarlockSupport* support) {
  return guarded([&] {
    *OARLOCK_NEED(support) =
        static_cast<OarlockSupport>(OARLOCK_OF(device).supports(feature_from(feature)));
  });
}

OarlockStatus oarlock_device_libraries(OarlockDevice* device, const char** items, size_t capacity,
                                       size_t* count) {
  return guarded(
      [&] { write_list(items, capacity, count, OARLOCK_OF(device).libraries(), lasting); });
}

OarlockStatus oarlock_device_library_version(OarlockDevice* device, const char* library,
                                             OarlockVersion* version) {
  return guarded([&] {
    *OARLOCK_NEED(version) =
        version_to_c(OARLOCK_OF(device).library_version(OARLOCK_NEED(library)));
  });
}

OarlockStatus oarlock_device_can_access(OarlockDevice* device, OarlockDevice* peer, int32_t* can) {
  return guarded(
      [&] { *OARLOCK_NEED(can) = OARLOCK_OF(device).can_access(OARLOCK_OF(peer)) ? 1 : 0; });
}

OarlockStatus oarlock_device_memory(OarlockDevice* device, OarlockMemoryInfo* info) {
  return guarded([&] {
    const MemoryInfo from = OARLOCK_OF(device).memory();
    write(OARLOCK_NEED(info), {0, from.total_bytes, from.available_bytes, from.driver_total_bytes,
                               from.driver_free_bytes, from.reserved_bytes,
                               from.max_allocation_bytes, from.granularity_bytes, from.page_bytes});
  });
}

OarlockStatus oarlock_device_set_memory_limit(OarlockDevice* device, uint64_t bytes) {
  return guarded([&] {
    OARLOCK_OF(device).set_memory_limit(bytes == OARLOCK_NO_LIMIT ? std::nullopt
                                                                  : std::optional(bytes));
  });
}

OarlockStatus oarlock_device_set_memory_reserve(OarlockDevice* device, uint64_t bytes) {
  return guarded([&] { OARLOCK_OF(device).set_memory_reserve(bytes); });
}

OarlockStatus oarlock_device_pool(OarlockDevice* device, OarlockMemoryKind kind,
                                  OarlockPool** pool) {
  return guarded([&] { OARLOCK_GIVE(pool, OARLOCK_OF(device).pool(kind_from(kind))); });
}

OarlockStatus oarlock_device_set_pool(OarlockDevice* device, OarlockPool* pool) {
  return guarded([&] { OARLOCK_OF(device).set_pool(OARLOCK_OF(pool)); });
}

OarlockStatus oarlock_device_native_context(OarlockDevice* device, void** context) {
  return guarded([&] { *OARLOCK_NEED(context) = OARLOCK_OF(device).native_context(); });
}

OarlockStatus oarlock_device_synchronize(OarlockDevice* device, int64_t timeout) {
  return guarded([&] { OARLOCK_OF(device).synchronize(timeout_from(timeout)); });
}

OarlockStatus oarlock_device_reset(OarlockDevice* device) {
  return guarded([&] { OARLOCK_OF(device).reset(); });
}

OarlockStatus oarlock_current_device(OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, current_device()); });
}

OarlockStatus oarlock_set_current_device(OarlockDevice* device) {
  return guarded([&] { set_current_device(OARLOCK_OF(device)); });
}

OarlockStatus oarlock_device_guard(OarlockDevice* device, OarlockGuard** guard) {
  return guarded([&] { give_guard<DeviceGuard>(OARLOCK_NEED(guard), OARLOCK_OF(device)); });
}

OarlockStatus oarlock_interrupt_guard(OarlockInterruptFunction check, void* data,
                                      OarlockRelease release, OarlockGuard** guard) {
  UserData owned(data, release);
  return guarded([&] {
    Function<bool()> ask = [check = OARLOCK_NEED(check), owned = std::move(owned)] {
      return check(owned.get()) != 0;
    };
    give_guard<InterruptGuard>(OARLOCK_NEED(guard), std::move(ask));
  });
}

void oarlock_guard_destroy(OarlockGuard* guard) { delete guard; }
