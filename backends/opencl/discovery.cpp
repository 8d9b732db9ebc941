#include "opencl/discovery.hpp"

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "base/format.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "common/entry.hpp"
#include "common/pci.hpp"
#include "common/uuid.hpp"
#include "common/vendor_support.hpp"
#include "opencl/clblast.hpp"
#include "opencl/command_buffer.hpp"
#include "opencl/entries.hpp"
#include "opencl/installed_drivers.hpp"

namespace oarlock::backend::opencl {
namespace {

struct Listing {
  std::vector<Listed> devices;
  std::vector<std::string> skipped;  // why, for each platform or device that was
  std::vector<std::string> faults;   // the same, where the user has something to mend
};

/// Of "1.2 CUDA" or "3.1+debian".
OarlockVersion leading_version(std::string_view text) {
  return parse_version(text.substr(0, text.find_first_not_of("0123456789.")));
}

/// Lists the objects that `get` gives; none if it answers `empty`.
template <class Object, class Get, class... Subject>
std::vector<Object> list_all(cl_int empty, const Get& get, Subject... subject) {
  cl_uint count = 0;
  const cl_int status = get.unchecked(subject..., 0, nullptr, &count);
  if (status == empty) return {};
  get.check(status);
  std::vector<Object> objects(count);
  if (count != 0) get(subject..., count, objects.data(), nullptr);
  return objects;
}

void list_platform(cl_platform_id platform, Listing& listing) {
  const auto platform_name = info<std::string>(cl.clGetPlatformInfo, platform, CL_PLATFORM_NAME);
  const std::string name = base::quoted(platform_name);
  const auto ids =
      list_all<cl_device_id>(CL_DEVICE_NOT_FOUND, cl.clGetDeviceIDs, platform, CL_DEVICE_TYPE_ALL);
  if (ids.empty()) listing.skipped.push_back(base::format("platform {} has no device", name));
  for (cl_device_id id : ids) {
    const auto text = [&](cl_device_info what) {
      return info<std::string>(cl.clGetDeviceInfo, id, what);
    };
    const std::string version = text(CL_DEVICE_VERSION);  // "OpenCL 1.2 ..."
    const std::string driver = text(CL_DRIVER_VERSION);
    Listed device{platform, id,
                  leading_version(std::string_view(version).substr(version.find(' ') + 1)),
                  base::format(" {} ", text(CL_DEVICE_EXTENSIONS)),
                  Quirks(platform_name, leading_version(driver))};
    if (device.version.major * 10 + device.version.minor < 12) {
      listing.skipped.push_back(base::format("a device of platform {} has {}, and 1.2 is needed",
                                             name, base::quoted(version)));
    } else if (device.quirks.unusable) {
      listing.faults.push_back(base::format(
          "{} is refused: the clFinish of {} {} returns before the work has ended, which gives "
          "wrong bytes, so install a newer Mesa",
          base::quoted(text(CL_DEVICE_NAME)), platform_name, driver));
    } else if (device.get<cl_bool>(CL_DEVICE_AVAILABLE) == CL_FALSE) {
      listing.skipped.push_back(base::format("a device of platform {} is not available", name));
    } else {
      listing.devices.push_back(std::move(device));
    }
  }
}

Listing list_platforms() {
  Listing listing;
  const auto platforms = list_all<cl_platform_id>(CL_PLATFORM_NOT_FOUND_KHR, cl.clGetPlatformIDs);
  listing.faults = explain_unloaded_drivers(!platforms.empty());
  if (platforms.empty()) listing.skipped.emplace_back("the OpenCL loader found no platform");
  for (cl_platform_id platform : platforms) {
    try {
      list_platform(platform, listing);
    } catch (const Error& error) {
      listing.skipped.push_back(base::format("a platform is broken: {}", error.what()));
    }
  }
  std::stable_partition(listing.devices.begin(), listing.devices.end(),
                        [](const Listed& device) { return !device.is_cpu(); });
  return listing;
}

const Listing* listing = nullptr;

void start(const char** library) {
  start_loader(library);
  listing = new Listing(list_platforms());
  for (const std::string& reason : listing->skipped)
    base::log(LogLevel::info, "opencl: {}", reason);
  // With no device left, these are the backend's problem instead.
  for (const std::string& fault : listing->faults) {
    base::log(listing->devices.empty() ? LogLevel::info : LogLevel::warning, "opencl: {}", fault);
  }
  const auto takes_one_thread = [](const Listed& device) { return device.quirks.takes_one_thread; };
  if (std::ranges::any_of(listing->devices, takes_one_thread)) make_calls_take_turns();
}

void count_devices(std::int32_t /*named*/, std::int32_t* count) {
  *count = static_cast<std::int32_t>(listing->devices.size());
  if (*count != 0) return;
  std::vector<std::string> reasons = listing->skipped;
  reasons.insert(reasons.end(), listing->faults.begin(), listing->faults.end());
  base::fail(ErrorCode::not_found,
             "{}; install the device's OpenCL driver, or PoCL (pocl-opencl-icd) for the CPU",
             base::join(reasons, "; "));
}

/// A driver may list an extension for a device that does not answer its queries.
template <class T>
std::optional<T> ask_extension(const Listed& device, const char* extension, cl_device_info what) {
  T value{};
  const bool known =
      device.has(extension) &&
      cl.clGetDeviceInfo.unchecked(device.id, what, sizeof value, &value, nullptr) == CL_SUCCESS;
  return known ? std::optional(value) : std::nullopt;
}

void describe_extensions(const Listed& device, OarlockBackendDeviceInfo* description) {
  auto warp = ask_extension<cl_int>(device, "cl_nv_device_attribute_query", CL_DEVICE_WARP_SIZE_NV);
  if (!warp) {
    warp = ask_extension<cl_int>(device, "cl_amd_device_attribute_query",
                                 CL_DEVICE_WAVEFRONT_WIDTH_AMD);
  }
  description->warp_size = warp.value_or(0);
  if (const auto bus = ask_extension<cl_device_pci_bus_info_khr>(device, "cl_khr_pci_bus_info",
                                                                 CL_DEVICE_PCI_BUS_INFO_KHR)) {
    put_pci_address(description, bus->pci_domain, bus->pci_bus, bus->pci_device, bus->pci_function);
  }
}

void describe_device(std::int32_t index, OarlockBackendDeviceInfo* description) {
  const Listed& device = listed_device(index);
  put_text(description->name, base::trim(device.get<std::string>(CL_DEVICE_NAME)));
  put_text(description->vendor, device.get<std::string>(CL_DEVICE_VENDOR));
  if (device.has("cl_khr_device_uuid")) {
    put_text(description->uuid,
             uuid_text(device.get<std::array<unsigned char, 16>>(CL_DEVICE_UUID_KHR)));
  }
  description->memory_bytes = device.get<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE);
  description->compute_units = device.get<cl_int>(CL_DEVICE_MAX_COMPUTE_UNITS);
  description->driver_version = leading_version(device.get<std::string>(CL_DRIVER_VERSION));
  description->runtime_version = device.version;
  description->shared_bytes_per_group = device.get<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE);
  describe_extensions(device, description);
  description->rank = device.is_cpu() ? OARLOCK_RANK_CPU_AGAIN : OARLOCK_RANK_PORTABLE;
}

bool has_feature(std::int32_t index, OarlockFeature feature) {
  const Listed& device = listed_device(index);
  const bool has_matrix_unit = device.has("cl_intel_subgroup_matrix_multiply_accumulate");
  switch (feature) {
    case OARLOCK_FEATURE_FP16:
      return device.computes_in(OARLOCK_F16);
    case OARLOCK_FEATURE_FP64:
      return device.computes_in(OARLOCK_F64);
    case OARLOCK_FEATURE_INT8:
      return device.has("cl_khr_integer_dot_product") ||
             device.has("cl_arm_integer_dot_product_int8") || has_matrix_unit;
    case OARLOCK_FEATURE_BF16:
    case OARLOCK_FEATURE_MATRIX_FP16:
    case OARLOCK_FEATURE_MATRIX_INT8:
      return has_matrix_unit;
    case OARLOCK_FEATURE_STREAM_PRIORITY:
      return device.has_priorities();
    case OARLOCK_FEATURE_GRAPHS:
      return CommandBufferCalls::of(device).has_value();
    case OARLOCK_FEATURE_GEMM:
      clblast();
      return device.get<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE) != CL_FALSE;
    case OARLOCK_FEATURE_STREAMS:
    case OARLOCK_FEATURE_ASYNC_COPY:
    case OARLOCK_FEATURE_FILL:
    case OARLOCK_FEATURE_EVENT_TIMING:
    case OARLOCK_FEATURE_PINNED_MEMORY:
    case OARLOCK_FEATURE_PROGRAMS:
      return true;
    default:
      return false;
  }
}

}  // namespace

bool Listed::has(std::string_view extension) const {
  return extensions.find(base::format(" {} ", extension)) != std::string::npos;
}

bool Listed::is_cpu() const {
  return (get<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
}

bool Listed::computes_in(OarlockDataType type) const {
  if (type == OARLOCK_F16) return has("cl_khr_fp16");
  if (type == OARLOCK_F64) return has("cl_khr_fp64");
  return type == OARLOCK_F32;
}

bool Listed::has_priorities() const {
  return version.major >= 2 && has("cl_khr_priority_hints") &&
         cl.clCreateCommandQueueWithProperties.function != nullptr;
}

const Listed& listed_device(int index) { return listing->devices[index]; }

void add_discovery(OarlockBackend& table) {
  table.start = entry<&start>;
  table.count_devices = entry<&count_devices>;
  table.describe_device = entry<&describe_device>;
  table.has_feature = entry<&has_feature>;
}

}  // namespace oarlock::backend::opencl
