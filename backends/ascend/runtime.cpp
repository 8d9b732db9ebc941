#include "ascend/runtime.hpp"

#include "base/format.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::ascend {
namespace {

using enum ErrorCode;

constexpr StatusMeaning task_faults[] = {
    {507011, vendor, "a model failed"},
    {507013, vendor, "a DMA transfer failed"},
    {507014, vendor, "an AI core timed out"},
    {507015, vendor, "an AI core raised an exception"},
    {507016, vendor, "an AI core trapped"},
    {507017, vendor, "an AI CPU timed out"},
    {507018, vendor, "an AI CPU raised an exception"},
    {507034, vendor, "a vector core timed out"},
    {507035, vendor, "a vector core raised an exception"},
    {507048, vendor, "an FFTS+ task timed out"},
    {507049, vendor, "an FFTS+ task raised an exception"},
};

constexpr StatusMeaning other_statuses[] = {
    {100000, vendor, "invalid argument"},
    {100001, vendor, "AscendCL is not initialised"},
    {100037, vendor, "AscendCL was already finalised"},
    {107000, vendor, "invalid argument"},
    {107001, vendor, "no such device"},
    {107002, vendor, "the thread has no context"},
    {107003, vendor, "the stream belongs to another context"},
    {107006, vendor, "the event has no timestamp"},
    {107008, vendor, "misaligned address"},
    {107017, vendor, "invalid handle"},
    {107019, vendor, "a wait timed out"},
    {107020, vendor, "a task timed out"},
    {107022, device_lost, "the device's tasks were aborted"},
    {107023, device_lost, "the stream was aborted"},
    {107027, unsupported, "the stream is being captured"},
    {107030, unsupported, "not allowed during a capture"},
    {161001, vendor, "null argument"},
    {161002, unsupported, "the operator refuses this type or shape"},
    {200000, out_of_memory, "out of host memory"},
    {200001, unsupported, "this call is not supported"},
    {200006, unsupported, "this feature is not supported"},
    {207000, unsupported, "this feature is not supported"},
    {207001, out_of_memory, "out of memory"},
    {207002, vendor, "the memory could not be freed"},
    {207004, not_found, "no usable device; check the driver and ASCEND_RT_VISIBLE_DEVICES"},
    {207005, vendor, "a resource could not be allocated"},
    {207006, vendor, "no permission; check access to /dev/davinci*"},
    {207007, vendor, "the device has no events left"},
    {207008, vendor, "the device has no streams left"},
    {207018, out_of_memory, "out of device memory"},
    {361001, vendor, "a runtime call inside the operator failed"},
    {500000, vendor, "internal error"},
    {500001, vendor, "internal error"},
    {500003, vendor, "the runtime failed"},
    {500004, vendor, "the driver failed"},
    {507000, vendor, "internal error"},
    {507002, vendor, "the stream is full"},
    {507007, vendor, "the context could not be released"},
    {507008, vendor, "the chip is unknown to this release of CANN"},
    {507010, device_lost, "the device's heartbeat was lost"},
    {507033, vendor, "the device would not open"},
    {507046, vendor, "a wait for a stream timed out"},
    {507047, vendor, "a wait for an event timed out"},
    {507053, device_lost, "a fault in device memory"},
    {507054, device_lost, "an uncorrectable ECC error"},
    {507055, device_lost, "a suspected fault in device memory"},
    {507056, device_lost, "a link failed"},
    {507057, device_lost, "a suspected fault in another device"},
    {507899, vendor, "internal error in the driver"},
    {507903, vendor, "the capture was invalidated"},
    {561000, vendor, "internal error in the operator"},
    {561002, vendor, "the operator could not be tiled"},
    {561003, unsupported, "no kernel was found; install CANN's kernel package for this chip"},
    {561103, vendor, "internal error in the operator"},
    {561107, unsupported, "ASCEND_OPP_PATH is not set; source CANN's set_env.sh"},
    {561112, unsupported, "no kernels are installed; install CANN's kernel package for this chip"},
};

Acl* loaded = nullptr;

StatusMeaning meaning(int status) {
  return is_task_fault(status) ? meaning_of(task_faults, status)
                               : meaning_of(other_statuses, status);
}

std::string recent_text() {
  const char* text = acl().aclGetRecentErrMsg();
  return text != nullptr ? text : "";
}

/// The answers that we get on a healthy machine, by asking what it can do.
bool is_refusal(int status) {
  constexpr int refusals[] = {no_context, no_such_device, not_supported, no_timestamp,
                              timestamps_reversed};
  return std::ranges::find(refusals, status) != std::end(refusals);
}

Chip identify(const char* soc) {
  const std::string name = soc != nullptr ? soc : "";
  // "Ascend910B" with no digit after it is of the first generation.
  const bool a2 = name.starts_with("Ascend910B") && name != "Ascend910B";
  if (a2) return {.name = name, .family = "a2", .bf16 = true};
  if (name.starts_with("Ascend910_9")) return {.name = name, .family = "a3", .bf16 = true};
  if (name.starts_with("Ascend950")) return {.name = name, .family = "950", .bf16 = true};
  if (name.starts_with("Ascend910")) return {name, "910a", false, false};
  if (name.starts_with("Ascend310P")) return {name, "310p", false, false};
  if (name.starts_with("Ascend310B")) return {.name = name, .family = "310b", .embedded = true};
  return {.name = name, .family = ""};
}

/// A package has a number in CANN 8.1 and a name from 8.5.
OarlockVersion package_version(int number, std::string name) {
  PackageVersion version{};
  const Acl& api = acl();
  if (!api.aclsysGetCANNVersion || !succeeded(api.aclsysGetCANNVersion(number, &version))) {
    if (api.aclsysGetVersionStr) succeeded(api.aclsysGetVersionStr(name.data(), version.text));
  }
  return parse_version(text_in(version.text));
}

}  // namespace

bool Acl::has_virtual_memory() const {
  return aclrtReserveMemAddress && aclrtReleaseMemAddress && aclrtMallocPhysical &&
         aclrtFreePhysical && aclrtMapMem && aclrtUnmapMem && !chip.embedded;
}

void start(const char** library) {
  refuse_if_hidden({"ASCEND_RT_VISIBLE_DEVICES"});
  std::vector<std::string> folders =
      folders_under({"ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME"}, "lib64");
  folders.emplace_back("/usr/local/Ascend/cann/lib64");
  folders.emplace_back("/usr/local/Ascend/ascend-toolkit/latest/lib64");
  const auto file = base::DynamicLibrary::open(
      {.variable = "OARLOCK_ASCEND_LIBRARY",
       .names = {"libascendcl.so", "libacl_rt.so"},
       .folders = folders,
       .remedy = "install the Ascend driver and CANN 7 or later and source its set_env.sh"});
  loaded = new Acl;
  loaded->note(file, library);
  loaded->bind(file);

  const int status = acl().aclInit(nullptr);
  if (status != already_initialized && status != 0) raise("aclInit", status);
  loaded->chip = identify(acl().aclrtGetSocName());
}

const Acl& acl() { return *loaded; }

OarlockVersion cann_version() { return package_version(cann_package, "runtime"); }
OarlockVersion driver_version() { return package_version(driver_package, "driver"); }

void raise(const char* call, int status) {
  throw_status(call, status, meaning(status), recent_text());
}

void raise_lost(const char* call, int status) {
  throw_status(call, status, {status, device_lost, meaning(status).text}, recent_text());
}

bool succeeded(int status) {
  if (status != 0 && !is_refusal(status)) acl().aclGetRecentErrMsg();
  return status == 0;
}

bool is_task_fault(int status) {
  return std::any_of(std::begin(task_faults), std::end(task_faults),
                     [&](const StatusMeaning& fault) { return fault.status == status; });
}

}  // namespace oarlock::backend::ascend
