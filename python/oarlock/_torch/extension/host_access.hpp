// The host touching pinned memory, which a copy may still be using.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/accumulate.h>

#include "launch.hpp"
#include "rules.hpp"

namespace oarlock::pytorch {

/// The race that the access would be; none unless `address` is pinned.
inline std::optional<RaceReport> host_race(const void* address, const Footprint& footprint,
                                           bool write) {
  const Block* block = blocks.find_pinned(address);
  if (block == nullptr || footprint.extent() == 0) return std::nullopt;
  const std::size_t start = block->offset_of(address);
  if (footprint.extent() > block->buffer.size() - start) return std::nullopt;
  const Collecting collecting;
  const auto look = [&](std::size_t offset, std::size_t bytes) {
    const View view = block->buffer.slice(start + offset, bytes);
    write ? void(view.host<std::byte>()) : void(view.host<const std::byte>());
    return next_race();
  };
  std::optional<RaceReport> race = look(0, footprint.extent());
  if (race) {  // it may lie in a gap
    footprint.for_each_run(
        [&](std::size_t offset) { return !(race = look(offset, footprint.run_bytes())); });
  }
  return race;
}

inline void report_host_race(const RaceReport& race, const Use& use) {
  const Lock lock(state_mutex);
  reports.add_unordered(race, use, /*pinned=*/true);
}

/// Where a plain CPU tensor starts; null for any other.
inline const void* host_address(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.is_cpu() || !tensor.has_storage() || tensor.is_nested() ||
      tensor.key_set().has_any(c10::python_ks)) {
    return nullptr;
  }
  const void* start = tensor.storage().unsafeGetStorageImpl()->_mutable_data_ptr_no_checks().get();
  if (start == nullptr) return nullptr;
  return static_cast<const std::byte*>(start) + tensor.storage_offset() * tensor.itemsize();
}

inline void touch_on_host(const at::Tensor& tensor, bool write, std::string_view operation) {
  const void* address = race_checking() ? host_address(tensor) : nullptr;
  if (address == nullptr) return;
  if (const auto race = host_race(address, footprint_of(tensor), write)) {
    report_host_race(*race, {operation, nullptr, write, script.line(), shape_of(tensor)});
  }
}

inline bool outgrows_storage(const at::Tensor& tensor, const c10::IValue& sizes) {
  return sizes.isIntList() &&
         (tensor.storage_offset() + c10::multiply_integers(sizes.toIntVector())) *
                 tensor.itemsize() >
             tensor.storage().nbytes();
}

/// Sees every operator of every thread, the parts of composite ones included.
inline std::unique_ptr<at::ObserverContext> observe_operator(const at::RecordFunction& call) {
  bool names_pinned = false, names_device = false;
  for (const c10::IValue& value : call.inputs()) {
    for_each_tensor(value, [&](const at::Tensor& tensor) {
      const void* address = host_address(tensor);
      names_pinned |= address != nullptr && blocks.find_pinned(address) != nullptr;
      names_device |= on_device(tensor);
    });
  }
  const auto name = names_pinned ? call.operator_name() : std::nullopt;
  const auto found = name ? c10::Dispatcher::singleton().findSchema(*name) : std::nullopt;
  if (!found) return nullptr;
  const Rule& rule = Rule::of(*found);
  if (rule.name == "resize_" && outgrows_storage(call.inputs()[0].toTensor(), call.inputs()[1])) {
    touch_on_host(call.inputs()[0].toTensor(), false, rule.name);
  }
  if (!rule.touches_on_cpu(*found) || (names_device && rule.name == "copy_")) return nullptr;
  for (std::size_t index = rule.reads_sizes_on_host ? 1 : 0; index < call.inputs().size();
       ++index) {
    const bool write =
        Rule::writes(found->schema(), index, Values(call.inputs().data(), call.inputs().size()));
    for_each_tensor(call.inputs()[index], [&](const at::Tensor& tensor) {
      // Beside tensors on a device, only a scalar is read by the host. An index is copied there.
      if (!names_device || tensor.dim() == 0 || rule.reads_sizes_on_host) {
        touch_on_host(tensor, write, rule.name);
      }
    });
  }
  return nullptr;
}

/// It slows every operator, so it starts with the first copy that the host does not wait for.
inline void observe_host_operators() {
  [[maybe_unused]] static const auto handle =
      at::addGlobalCallback(at::RecordFunctionCallback(observe_operator)
                                .needsInputs(true)
                                .scopes({at::RecordScope::FUNCTION}));
}

}  // namespace oarlock::pytorch
