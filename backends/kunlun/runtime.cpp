#include "kunlun/runtime.hpp"

#include <unistd.h>

#include <cstdlib>

#include "base/settings.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::kunlun {
namespace {

using enum ErrorCode;

// Below 700, XRE 4 means an errno and XRE 5 something else, so those stay unexplained.
constexpr StatusMeaning statuses[] = {
    {not_ready, vendor, "not ready"},
    {701, vendor, "no such device"},
    {702, vendor, "the runtime did not start; check that the driver is loaded"},
    {703, not_found, "no device; check the driver and XPU_VISIBLE_DEVICES"},
    {704, vendor, "the driver does not match the runtime; install a matching pair"},
    {no_memory, out_of_memory, "no free range of device memory is large enough"},
    {706, out_of_memory, "out of host memory"},
    {707, vendor, "invalid argument"},
    {708, not_found, "no such kernel"},
    {709, vendor, "a library could not be loaded"},
    {710, vendor, "a symbol could not be loaded"},
    {711, vendor, "the simulator failed"},
    {not_supported, unsupported, "not supported"},
    {713, device_lost, "an earlier error left the device unusable"},
    {714, device_lost, "a kernel raised an exception"},
    {715, device_lost, "a kernel timed out"},
    {716, vendor, "busy"},
    {717, vendor, "the stream was already closed"},
    {718, device_lost, "an uncorrectable ECC error"},
    {719, device_lost, "the device overheated"},
    {720, device_lost, "a fault reached this event or stream"},
    {800, vendor, "unexpected state"},
    {801, device_lost, "the device is being reset"},
    {802, device_lost, "a hardware exception"},
    {803, vendor, "the device's memory did not start"},
    {804, vendor, "the device did not start"},
    {805, device_lost, "the device's peer is being reset"},
    {806, vendor, "too many devices"},
    {unknown_request, unsupported, "the driver does not know this request"},
    {808, device_lost, "a DMA transfer timed out"},
    {809, vendor, "a DMA transfer was aborted, often for a bad address"},
    {810, vendor, "the firmware has not started"},
    {811, vendor, "the firmware is too old; update it"},
    {812, vendor, "a PCIe error"},
    {813, vendor, "bad host address"},
    {814, vendor, "interrupted"},
};

Xre* loaded = nullptr;

}  // namespace

bool simulator_mode() { return base::setting("XPU_SIMULATOR_MODE").value_or("0") != "0"; }

void start(const char** library) {
  refuse_if_hidden({"XPU_VISIBLE_DEVICES"});
  std::vector<std::string> folders = folders_under({"KUNLUN_HOME"}, "xre/so");
  // Loading XRE without its driver is reported to freeze a machine, so we do not go looking.
  if (simulator_mode() || ::access("/dev/xpuctrl", F_OK) == 0) {
    folders.insert(folders.end(),
                   {"/usr/local/xpu/so", "/usr/local/xpu/lib64", "/usr/local/xre/so"});
  }
  const auto file = base::DynamicLibrary::open(
      {.variable = "OARLOCK_KUNLUN_LIBRARY",
       .names = {"libxpurt.so.2", "libxpurt.so.1", "libxpurt.so"},
       .folders = folders,
       .remedy = "install the Kunlunxin driver and XRE 4 or 5 and put it on the loader's path"});
  loaded = new Xre;
  loaded->note(file, library);
  loaded->bind(file);
}

const Xre& xre() { return *loaded; }

void raise(const char* call, int status) {
  StatusMeaning meaning = meaning_of(statuses, std::abs(status));
  // Once a fault has spread, other calls answer "not supported". A wait names the fault.
  if (std::abs(status) == not_supported) {
    const StatusMeaning fault = meaning_of(statuses, std::abs(xre().xpu_wait(nullptr)));
    if (fault.code == device_lost) meaning = fault;
  }
  throw_status(call, status, meaning);
}

bool is_refusal(int status) {
  return std::abs(status) == not_supported || std::abs(status) == unknown_request;
}

std::optional<std::uint64_t> attribute_of(int device, int attribute) {
  std::uint64_t value = 0;
  if (xre().xpu_device_get_attr(&value, attribute, device) != 0) return std::nullopt;
  return value;
}

Model model_of(int device) {
  static constexpr const char* cards[] = {"K200",    "K100",     "R200",      "R300",
                                          "R200-8F", "R200-8FS", "R100",      "R200 debug board",
                                          "R420",    "RG800",    "RG800-PRO", "RM80"};
  // From model 200, each of these cards has four SR-IOV forms.
  static constexpr int shared_cards[] = {2, 3, 4, 5, 9, 10};
  static constexpr const char* forms[] = {"PF", "VF", "VF 1/2", "VF 1/3"};

  const auto reported = attribute_of(device, attribute::model);
  if (!reported) return {"XPU"};
  const std::uint64_t model = *reported;
  const int generation = model < 2 ? 1 : model < 300 ? 2 : model < 600 ? 3 : 0;
  if (model < std::size(cards)) return {cards[model], generation};
  if (model >= 200 && model < 200 + 4 * std::size(shared_cards)) {
    return {base::format("{} {}", cards[shared_cards[(model - 200) / 4]], forms[model % 4]), 2};
  }
  return {model == 300 ? "KL3" : base::format("XPU model {}", model), generation};
}

}  // namespace oarlock::backend::kunlun
