#include "sophgo/runtime.hpp"

#include <dlfcn.h>

#include "base/settings.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::sophgo {
namespace {

constexpr StatusMeaning statuses[] = {
    {1, ErrorCode::vendor, "the device is not ready"},
    {failure, ErrorCode::vendor, "the library or the driver failed; see dmesg"},
    {3, ErrorCode::vendor, "timed out"},
    {4, ErrorCode::vendor, "invalid argument"},
    {5, ErrorCode::out_of_memory, "out of device memory, or at the limit on open files"},
    {6, ErrorCode::vendor, "bad data"},
    {7, ErrorCode::vendor, "busy"},
    {8, ErrorCode::unsupported, "no such feature"},
    {not_supported, ErrorCode::unsupported, "not supported"},
};

Bmlib* loaded = nullptr;

/// The simulator build of bmlib ends the process if it finds no model of a chip. It looks in the
/// process, then where the variable says, then for libcmodel.so.
void require_chip_model(const base::DynamicLibrary& file) {
  if (::dlsym(RTLD_DEFAULT, "cmodel_init") != nullptr) return;
  const auto model = base::DynamicLibrary::open(
      {.variable = "TPUKERNEL_FIRMWARE_PATH",
       .names = {"libcmodel.so"},
       .remedy = base::format(
           "{} is the simulator build, so put a chip's model on the loader's path", file.path())});
  void (*initialize)() = nullptr;
  model.require(initialize, {"cmodel_init"});
}

}  // namespace

void start(const char** library) {
  const auto file = base::DynamicLibrary::open({.variable = "OARLOCK_SOPHGO_LIBRARY",
                                                .names = {"libbmlib.so.0", "libbmlib.so"},
                                                .folders = {"/opt/sophon/libsophon-current/lib"},
                                                .remedy = "install Sophgo's driver and libsophon"});
  loaded = new Bmlib;
  loaded->note(file, library);
  loaded->bind(file);
  loaded->simulator_build = file.find("_ZN17bm_device_manager11get_dev_mgrEv") != nullptr;
  if (loaded->simulator_build) require_chip_model(file);
}

const Bmlib& bmlib() { return *loaded; }

std::unique_lock<std::mutex> take_turn() {
  static std::mutex simulator;
  return bmlib().simulator_build ? std::unique_lock(simulator) : std::unique_lock<std::mutex>();
}

void raise(const char* call, int status) {
  throw_status(call, status, meaning_of(statuses, status));
}

}  // namespace oarlock::backend::sophgo
