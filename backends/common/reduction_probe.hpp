#pragma once

#include <map>
#include <mutex>
#include <set>
#include <tuple>
#include <vector>

#include "base/log.hpp"
#include "base/process.hpp"
#include "common/collectives.hpp"

namespace oarlock::backend {

/// For a library whose reductions differ by release, and which cannot be asked about them: each is
/// tried once, on a communicator of one rank, so that what it lacks can be refused at the call.
/// The parameters are the backend's entries.
template <class Device, auto MakeId, auto Create, auto Run, auto Destroy>
class ReductionProbe {
 public:
  /// Before a communicator is used on the device. If the trial itself fails, nothing is refused.
  static void learn(Device* device) {
    if (lacks(device, {}).has_value()) return;
    try {
      std::set<Way> refused = ReductionProbe(device).try_all();
      const std::lock_guard lock(findings->mutex);
      findings->by_device.emplace(device->index(), std::move(refused));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::device_lost) throw;
      base::log(LogLevel::warning, "the library's reductions are unknown: {}", error.what());
    }
  }

  static void check(const Device* device, const OarlockBackendCollective& call,
                    std::string_view library) {
    if (!lacks(device, {call.kind, call.type, call.reduction}).value_or(false)) return;
    constexpr std::array names{"sum", "product", "min", "max"};
    base::fail(ErrorCode::unsupported,
               "this release of {} has no {} of {}; use another type, or all_gather the data",
               library, names.at(call.reduction), to_string(static_cast<DataType>(call.type)));
  }

  ReductionProbe(const ReductionProbe&) = delete;
  ReductionProbe& operator=(const ReductionProbe&) = delete;

 private:
  using Way = std::tuple<OarlockCollectiveKind, OarlockDataType, OarlockReduction>;
  struct Findings {
    std::mutex mutex;
    std::map<std::int32_t, std::set<Way>> by_device;
  };
  static inline constinit base::PerProcess<Findings> findings;
  static constexpr std::uint64_t side_bytes = 512;

  static std::optional<bool> lacks(const Device* device, const Way& way) {
    const std::lock_guard lock(findings->mutex);
    const auto found = findings->by_device.find(device->index());
    if (found == findings->by_device.end()) return std::nullopt;
    return found->second.contains(way);
  }

  explicit ReductionProbe(Device* device) : device_(device) {}
  ~ReductionProbe() {
    const auto undo = [](const void* made, auto step) {
      try {
        if (made != nullptr) step();
      } catch (const Error&) {  // the rest must still be given back
      }
    };
    undo(queue_.native, [&] { device_->synchronize_queue(&queue_); });
    undo(alone_, [&] { Destroy(device_, alone_); });
    undo(queue_.native, [&] { device_->destroy_queue(queue_.native); });
    undo(memory_.handle, [&] { device_->deallocate(memory_.handle, 2 * side_bytes); });
  }

  std::set<Way> try_all() {
    std::size_t bytes = 0;
    MakeId(device_, nullptr, &bytes);
    std::vector<std::byte> id(bytes);
    MakeId(device_, id.data(), &bytes);
    Create(device_, id.data(), 0, 1, &alone_);
    queue_.native = device_->create_queue(OARLOCK_PRIORITY_NORMAL);
    device_->allocate(2 * side_bytes, &memory_);

    std::set<Way> refused;
    for (const OarlockCollectiveKind kind : {OARLOCK_ALL_REDUCE, OARLOCK_REDUCE_SCATTER}) {
      for (OarlockDataType type = OARLOCK_F32; type <= OARLOCK_I64; ++type) {
        for (OarlockReduction how = OARLOCK_SUM; how <= OARLOCK_MAX; ++how) {
          // Twice, so that a passing fault is not taken for a refusal.
          if (!works({kind, type, how}) && !works({kind, type, how}))
            refused.emplace(kind, type, how);
        }
      }
    }
    return refused;
  }

  bool works(const Way& way) {
    try {
      run(way);
      return true;
    } catch (const Error&) {
      run({OARLOCK_ALL_REDUCE, OARLOCK_F32, OARLOCK_SUM});  // which throws if nothing works now
      return false;
    }
  }

  void run(const Way& way) {
    OarlockMemory source{};
    source.allocation = memory_.handle;
    OarlockMemory destination = source;
    destination.offset = side_bytes;
    OarlockBackendCollective call{};
    call.communicator = alone_;
    std::tie(call.kind, call.type, call.reduction) = way;
    call.destination = &destination;
    call.source = &source;
    call.destination_count = call.source_count = side_bytes / sizeof(double);
    Run(device_, &queue_, &call);
  }

  Device* device_;
  void* alone_ = nullptr;
  VendorQueue queue_;
  OarlockAllocation memory_{};
};

}  // namespace oarlock::backend
