#include "cambricon/runtime.hpp"

#include <optional>
#include <string_view>

#include "base/log.hpp"
#include "base/settings.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::cambricon {
namespace {

using enum ErrorCode;

constexpr const char* library_variable = "OARLOCK_CAMBRICON_LIBRARY";

// CNRT 6 and CNDrv 2 share these numbers.
constexpr StatusMeaning statuses[] = {
    {not_ready, vendor, "not ready"},
    {100002, vendor, "the runtime could not start"},
    {100004, not_found, "no device; check the driver and CN_VISIBLE_DEVICES"},
    {100005, vendor, "no such device"},
    {100006, vendor, "invalid argument"},
    {100009, vendor, "the driver does not match the libraries; install a matching pair"},
    {100010, out_of_memory, "out of host memory"},
    {100013, vendor, "the visible devices are of mixed generations; set CN_VISIBLE_DEVICES"},
    {100014, vendor, "invalid handle"},
    {100050, unsupported, "not supported"},
    {100051, vendor, "not permitted"},
    {100060, device_lost, "a task failed, which leaves its queue invalid"},
    {no_memory, out_of_memory, "out of device memory"},
    {100101, out_of_memory, "over this process's limit of device memory"},
    {100128, device_lost, "a kernel failed an assertion"},
    {100132, device_lost, "a kernel trapped"},
    {100133, device_lost, "a kernel trapped"},
    {100201, vendor, "the thread has no context"},
    {100360, unsupported, "not allowed during a capture"},
    {100361, vendor, "the capture was invalidated"},
    {632006, vendor, "the object belongs to another device"},
    {632009, vendor, "no such attribute"},
    {632013, vendor, "invalid direction"},
    {busy, vendor, "busy"},
    {driver_failed, vendor, "a call into the driver failed"},
    {632019, vendor, "no context"},
    {632020, unsupported, "the driver lacks a function; install a newer driver"},
    {999991, vendor, "unknown error"},
};

constexpr struct {
  std::string_view name;
  int status;
} status_names[] = {
    {"cnrtErrorNotReady", not_ready},    {"cnrtErrorBusy", busy},
    {"cnrtErrorNoMem", no_memory},       {"cnrtErrorCndrvFuncCall", driver_failed},
    {"cnrtErrorNoDevice", 100004},       {"cnrtErrorSysNoMem", 100010},
    {"cnrtErrorNotSupport", 100050},     {"cnrtErrorQueue", 100060},
    {"cnrtErrorAssert", 100128},         {"cnrtErrorKernelTrap", 100132},
    {"cnrtErrorKernelUserTrap", 100133},
};

/// A kernel's fault has many numbers, and each leaves its queue invalid.
StatusMeaning meaning(int status) {
  const StatusMeaning listed = meaning_of(statuses, status);
  const bool is_fault =
      status == 100121 || (status >= 100123 && status <= 100138) || status == 100200;
  if (!is_fault || listed.code == device_lost) return listed;
  return {status, device_lost, "a kernel failed"};
}

Cnrt* runtime = nullptr;
Cndrv* driver = nullptr;

std::optional<base::DynamicLibrary> open_driver(const std::string& folder,
                                                const std::vector<std::string>& folders) {
  try {
    const base::LibrarySearch search{.names = {"libcndrv.so"}, .folders = folders};
    return folder.empty() ? base::DynamicLibrary::open(search) : open_beside(folder, search);
  } catch (const Error& error) {
    base::log(LogLevel::debug, "cambricon: {}", error.what());
    return std::nullopt;
  }
}

/// CNRT 4 and 5 give other meanings to the same status numbers, so nothing else may be called.
OarlockVersion supported_version(const base::DynamicLibrary& file) {
  OarlockVersion version{-1, 0, 0};
  decltype(Cnrt::cnrtGetLibVersion) query{"cnrtGetLibVersion"};
  query.bind(file, Need::optional);
  if (query) {
    if (const int status = query(&version.major, &version.minor, &version.patch); status != 0) {
      throw_status(query.name, status, meaning_of(statuses, status));
    }
  }
  if (version.major >= 6) return version;
  if (!query && file.find("cnrtGetVersion") == nullptr) query.bind(file, Need::required);
  base::fail(unsupported,
             "{} is CNRT {}, which is too old; install CNToolkit 3 or later, which has CNRT 6 and "
             "serves MLU300 and newer cards",
             file.path(),
             query ? base::format("{}.{}", version.major, version.minor) : "5 or earlier");
}

void start_driver(const base::DynamicLibrary& file) {
  try {
    Cndrv found;
    found.bind(file);
    driver_must(found.cnInit, 0);
    driver_must(found.cnGetLibVersion, &found.version.major, &found.version.minor,
                &found.version.patch);
    *driver = found;
  } catch (const Error& error) {
    base::log(LogLevel::debug, "cambricon: going without CNDrv: {}", error.what());
  }
}

}  // namespace

bool Cndrv::has_virtual_memory() const {
  // The layouts of its structs have been seen for CNDrv 2 only.
  return version.major == 2 && cnMemGetAllocationGranularity && cnMemAddressReserve &&
         cnMemAddressFree && cnMemCreate && cnMemRelease && cnMemMap && cnMemUnmap &&
         cnMemSetAccess;
}

void start(const char** library) {
  refuse_if_hidden({"CN_VISIBLE_DEVICES", "MLU_VISIBLE_DEVICES"});
  std::vector<std::string> folders = folders_under({"NEUWARE_HOME"}, "lib64");
  folders.emplace_back("/usr/local/neuware/lib64");

  // CNRT needs CNDrv, and their folder may be off the loader's path.
  const std::string chosen = base::setting(library_variable).value_or("");
  const auto driver_file = open_driver(chosen.substr(0, chosen.rfind('/') + 1), folders);
  const auto file = base::DynamicLibrary::open(
      {.variable = library_variable,
       .names = {"libcnrt.so"},
       .folders = folders,
       .remedy = "install the Cambricon driver and CNToolkit 3 or later and set NEUWARE_HOME"});
  runtime = new Cnrt;
  driver = new Cndrv;
  runtime->note(file, library);
  runtime->version = supported_version(file);
  runtime->bind(file);
  runtime->cnrtGetDeviceProperties.prefer(runtime->cnrtGetDeviceProperties_V2);
  runtime->cnrtGetDeviceProperties.prefer(runtime->cnrtGetDeviceProperties_V3);
  runtime->cnrtMemcpyAsync.prefer(runtime->cnrtMemcpyAsync_V2);
  runtime->cnrtMemcpyAsync.prefer(runtime->cnrtMemcpyAsync_V3);
  if (driver_file) start_driver(*driver_file);
}

const Cnrt& cnrt() { return *runtime; }
const Cndrv& cndrv() { return *driver; }

int known_status(int status) {
  if (status == 0 || cnrt().numbers_known()) return status;
  const char* name = cnrt().cnrtGetErrorName ? cnrt().cnrtGetErrorName(status) : nullptr;
  for (const auto& known : status_names) {
    if (name != nullptr && known.name == name) return known.status;
  }
  return -1;
}

void raise(const char* call, int status) {
  succeeded(status);
  const char* text = cnrt().cnrtGetErrorStr(status);
  throw_status(call, status, meaning(known_status(status)), text != nullptr ? text : "");
}

void raise_driver(const char* call, int status) {
  throw_status(call, status, meaning_of(statuses, status));
}

bool succeeded(int status) {
  if (status != 0) cnrt().cnrtGetLastError();
  return status == 0;
}

int attribute_of(int device, int attribute) {
  int value = 0;
  return succeeded(cnrt().cnrtDeviceGetAttribute(&value, attribute, device)) ? value : 0;
}

}  // namespace oarlock::backend::cambricon
