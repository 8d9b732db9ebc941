#include "driver/backend.hpp"

#include <algorithm>
#include <cstring>

#include "base/log.hpp"
#include "base/text.hpp"
#include "driver/host.hpp"

namespace oarlock::driver {
namespace {

void check_table(const OarlockBackend& table) {
  if (table.name == nullptr || !is_backend_name(table.name)) {
    base::fail(ErrorCode::invalid_argument,
               "the backend's name {} is not lower-case letters, digits and underscores; check it "
               "and struct_size",
               base::quoted(table.name != nullptr ? table.name : ""));
  }
  const auto require = [&](bool present, const char* entry) {
    if (present) return;
    base::fail(ErrorCode::invalid_argument, "the backend {} lacks the required entry {}",
               table.name, entry);
  };
  require(table.count_devices != nullptr, "count_devices");
  require(table.describe_device != nullptr, "describe_device");
  require(table.open_device != nullptr, "open_device");
  require(table.allocate != nullptr, "allocate");
  require(table.deallocate != nullptr, "deallocate");
  require(table.write != nullptr, "write");
  require(table.read != nullptr, "read");
}

// An entry is of no use without the others of its group.
void drop_incomplete_groups(OarlockBackend& table) {
  if (table.synchronize_queue == nullptr) table.create_queue = nullptr;
  if (table.create_queue == nullptr) table.adopt_queue = nullptr;
  if (table.create_queue == nullptr || table.record_event == nullptr ||
      table.synchronize_event == nullptr) {
    table.create_event = nullptr;
  }
  if (table.create_event == nullptr) table.elapsed_time = nullptr;
  if (table.map == nullptr || table.unmap == nullptr || table.unreserve == nullptr) {
    table.reserve = nullptr;
  }
  if (table.deallocate_host == nullptr) table.allocate_host = nullptr;
  if (table.shared_granularity == nullptr || table.open_shared == nullptr ||
      table.close_shared == nullptr) {
    table.create_shared = nullptr;
  }
  if (table.find_kernel == nullptr) table.launch = nullptr;
  if (table.create_queue == nullptr || table.collectives_library == nullptr ||
      table.make_communicator_id == nullptr || table.create_communicator == nullptr) {
    table.collective = nullptr;
  }
  if (table.create_queue == nullptr || table.can_capture == nullptr ||
      table.mark_capture == nullptr || table.wait_in_capture == nullptr ||
      table.end_capture == nullptr || table.discard_capture == nullptr ||
      table.launch_graph == nullptr || table.destroy_graph == nullptr) {
    table.begin_capture = nullptr;
  }
}

bool has_entries_for(const OarlockBackend& table, Feature feature) {
  switch (feature) {
    case Feature::streams:
    case Feature::stream_priority:
      return table.create_queue != nullptr;
    case Feature::async_copy:
      return table.create_queue != nullptr && table.copy != nullptr;
    case Feature::fill:
      return table.fill != nullptr;
    case Feature::event_timing:
      return table.elapsed_time != nullptr;
    case Feature::virtual_memory:
      return table.reserve != nullptr;
    case Feature::pinned_memory:
      return table.allocate_host != nullptr;
    case Feature::shareable_memory:
      return table.create_shared != nullptr;
    case Feature::programs:
      return table.launch != nullptr;
    case Feature::gemm:
      return table.gemm != nullptr;
    case Feature::collectives:
      return table.collective != nullptr;
    case Feature::graphs:
      return table.begin_capture != nullptr;
    default:
      return true;
  }
}

// As take_failure, for an answer that is remembered. That the host had no memory just then says
// nothing about the devices, so it is thrown.
Error take_lasting_failure(OarlockStatus status) {
  const Error error = take_failure(status, {});
  if (is_host_shortage(error)) throw Error(error);
  return error;
}

}  // namespace

bool is_backend_name(std::string_view name) {
  return !name.empty() && name[0] > '9' &&
         name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") == std::string_view::npos;
}

std::optional<Version> known_version(OarlockVersion version) {
  if (version.major < 0) return std::nullopt;
  return Version{version.major, std::max(version.minor, 0), std::max(version.patch, 0)};
}

Backend::Backend(const OarlockBackend& table, std::string plugin_path) {
  std::memcpy(&table_, &table, std::min(table.struct_size, sizeof table_));
  check_table(table_);
  drop_incomplete_groups(table_);
  status_.name = name_ = table_.name;
  status_.library = std::move(plugin_path);
}

Backend::Backend(std::string name, std::string plugin_path, std::string problem)
    : name_(std::move(name)),
      phase_(Phase::broken),
      status_{name_, 0, std::move(plugin_path), std::move(problem)} {}

bool Backend::answers_to(std::string_view lower_case_name) const {
  for (const char* const* alias = table_.aliases; alias != nullptr && *alias != nullptr; ++alias) {
    if (lower_case_name == *alias) return true;
  }
  return lower_case_name == name_;
}

void Backend::start() {
  // These two are what a child sees if the process forks meanwhile.
  status_.problem = "the process forked while this backend was starting";
  phase_ = Phase::broken;
  started_in_ = base::fork_generation();
  const char* library = nullptr;
  const OarlockStatus result = table_.start != nullptr ? table_.start(&library) : OARLOCK_OK;
  status_.problem.clear();
  const bool may_pass =
      result == OARLOCK_ERROR_INVALID_ARGUMENT || result == OARLOCK_ERROR_OUT_OF_MEMORY;
  if (may_pass) phase_ = Phase::unstarted;
  if (result == OARLOCK_OK) phase_ = Phase::started;
  if (library != nullptr && *library != '\0') status_.library = library;
  if (result == OARLOCK_OK) return;
  const Error error = take_lasting_failure(result);
  status_.problem = error.what();
  if (error.code() == ErrorCode::invalid_argument) throw Error(error);
  phase_ = Phase::broken;
}

BackendStatus Backend::status(bool named) {
  const base::HeldLog held_log;
  const std::lock_guard lock(*mutex_);
  const bool starting = phase_ == Phase::unstarted && (fork_safe() || !base::exiting());
  if (starting) start();
  if (phase_ != Phase::started || !callable()) return status_;

  std::int32_t count = 0;
  const OarlockStatus result = table_.count_devices(named ? 1 : 0, &count);
  if (result == OARLOCK_OK) {
    status_.device_count = std::max(status_.device_count, count);
    status_.problem = status_.device_count == 0 ? "no device was found" : "";
  } else {
    const Error error = take_lasting_failure(result);
    if (status_.device_count == 0) status_.problem = error.what();
  }
  if (starting && !fork_safe()) base::arm_exit_hook();
  return status_;
}

OarlockBackendDeviceInfo Backend::describe(int index) {
  const std::string subject = base::format("{}:{}", name_, index);
  check_callable(subject);
  auto info = sized<OarlockBackendDeviceInfo>();
  info.compute_capability = info.driver_version = info.runtime_version = {-1, 0, 0};
  const base::HeldLog held_log;
  info.numa_node = -1;
  const OarlockStatus result = table_.describe_device(index, &info);
  if (result != OARLOCK_OK) throw take_failure(result, subject);
  return info;
}

std::optional<std::string> Backend::why_not(int index, Feature feature) {
  // Tasks on the host can reach such a backend's memory only through its addresses.
  if (feature == Feature::pointers && table_.has_feature == nullptr &&
      table_.task_address == nullptr && (describe(index).flags & OARLOCK_DEVICE_HOST_TASKS) != 0) {
    return std::nullopt;
  }
  if (feature == Feature::shareable_memory) return why_not_shareable(index);
  if (table_.has_feature == nullptr || !has_entries_for(table_, feature)) return "";
  check_callable(name_);
  const base::HeldLog held_log;
  const OarlockStatus result = table_.has_feature(index, static_cast<OarlockFeature>(feature));
  if (result == OARLOCK_DECLINED) return "";
  if (result != OARLOCK_OK) return take_lasting_failure(result).what();
  // These may have loaded another of the vendor's libraries.
  if (feature >= Feature::programs && !fork_safe()) base::arm_exit_hook();
  return std::nullopt;
}

// A backend is asked even if it lacks the entries, since it may know why it does.
std::optional<std::string> Backend::why_not_shareable(int index) {
  constexpr Feature feature = Feature::shareable_memory;
  OarlockStatus result = OARLOCK_DECLINED;
  if (table_.has_feature != nullptr) {
    check_callable(name_);
    const base::HeldLog held_log;
    result = table_.has_feature(index, static_cast<OarlockFeature>(feature));
  }
  if (result == OARLOCK_OK && has_entries_for(table_, feature)) return std::nullopt;
  return base::format("{}; share memory of cpu instead, and copy to and from that",
                      result > OARLOCK_OK ? take_failure(result, {}).what()
                                          : "its driver cannot export memory as a descriptor");
}

std::optional<Version> Backend::library_version(int index, const std::string& library) {
  if (table_.library_version == nullptr) return std::nullopt;
  check_callable(name_);
  OarlockVersion version{-1, 0, 0};
  const base::HeldLog held_log;
  const OarlockStatus result = table_.library_version(index, library.c_str(), &version);
  if (result == OARLOCK_OK) return known_version(version);
  if (result != OARLOCK_DECLINED)
    base::log(LogLevel::info, "{}", take_failure(result, name_).what());
  return std::nullopt;
}

std::optional<OarlockBackendGemmInfo> Backend::describe_gemm(int index, DataType c, DataType a,
                                                             DataType b) {
  if (table_.describe_gemm == nullptr) return std::nullopt;
  check_callable(name_);
  auto info = sized<OarlockBackendGemmInfo>();
  const OarlockStatus result =
      table_.describe_gemm(index, static_cast<OarlockDataType>(c), static_cast<OarlockDataType>(a),
                           static_cast<OarlockDataType>(b), &info);
  if (result > OARLOCK_OK) throw take_failure(result, name_);
  return result == OARLOCK_OK ? std::optional(info) : std::nullopt;
}

bool Backend::can_access_peer(int index, int peer_index) {
  if (table_.can_access_peer == nullptr) return false;
  check_callable(name_);
  const OarlockStatus result = table_.can_access_peer(index, peer_index);
  if (result > OARLOCK_OK) throw take_failure(result, name_);
  return result == OARLOCK_OK;
}

void Backend::throw_uncallable(std::string_view subject) const {
  if (started_in_ != base::fork_generation()) {
    base::fail(ErrorCode::forked,
               "{}: the {} backend was started before this process was forked; fork before using "
               "it, or start the child with exec",
               subject, name_);
  }
  base::fail(ErrorCode::device_lost, "{}: the process is exiting, and the driver may have gone",
             subject);
}

}  // namespace oarlock::driver
