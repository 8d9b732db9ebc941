#include "kunlun/xpuml.hpp"

#include "base/log.hpp"
#include "common/vendor_support.hpp"
#include "kunlun/runtime.hpp"

namespace oarlock::backend::kunlun {
namespace {

struct Xpuml {
  OARLOCK_SYMBOLS(OARLOCK_XPUML_FUNCTIONS)

  bool started = false;
};

const Xpuml& xpuml() {
  static const Xpuml functions = [] {
    Xpuml api;
    try {
      api.bind(open_beside(xre().folder, {.names = {"libxpuml.so.1", "libxpuml.so"}}));
      api.started = api.xpumlInit() == 0;
    } catch (const Error& error) {
      base::log(LogLevel::info, "kunlun: free memory will be estimated: {}", error.what());
    }
    return api;
  }();
  return functions;
}

}  // namespace

// XPUML has an order of its own, and ignores XPU_VISIBLE_DEVICES. That of 2022 does not say which
// card is which, so it serves only a machine that has one.
MemoryGauge::MemoryGauge(int device) {
  const Xpuml& api = xpuml();
  const auto wanted = attribute_of(device, attribute::physical_id);
  unsigned count = 0;
  if (!wanted || !api.started || api.xpumlDeviceGetCount(&count) != 0) return;
  const auto is_wanted = [&](void* card) {
    if (!api.xpumlDeviceGetId) return count == 1;
    int id = -1;
    return api.xpumlDeviceGetId(card, &id) == 0 && static_cast<std::uint64_t>(id) == *wanted;
  };
  for (unsigned i = 0; i < count && !card_; ++i) {
    void* card = nullptr;
    if (api.xpumlDeviceGetHandleByIndex(i, &card) == 0 && is_wanted(card)) card_ = card;
  }
}

std::optional<std::uint64_t> MemoryGauge::free_bytes(std::uint64_t total_bytes) const {
  MemoryRecord record{};
  if (!card_ || xpuml().xpumlDeviceGetMemoryInfo(*card_, &record) != 0 ||
      record.total_bytes != total_bytes || record.free_bytes > total_bytes) {
    return std::nullopt;
  }
  return record.free_bytes;
}

}  // namespace oarlock::backend::kunlun
