// An operator that indexes one axis touches only the slices that its index names.
#pragma once

#include "launch.hpp"
#include "rules.hpp"

namespace oarlock::pytorch {

/// Reads the index, in a task of its own. None for an index that the kernel will refuse.
inline std::optional<Selection> select(const at::Tensor& indexed, std::int64_t axis,
                                       const at::Tensor& index, Launch launch) {
  if (axis < 0) axis += indexed.dim();
  const bool integers = index.scalar_type() == c10::kLong || index.scalar_type() == c10::kInt;
  if (axis < 0 || axis >= indexed.dim() || !integers || indexed.numel() == 0) return std::nullopt;
  Selection selection{static_cast<std::size_t>(axis), {}};
  if (on_device(index)) launch.add(index, false);
  launch.run([&] {
    const at::Tensor values =
        (on_device(index) ? launch.mirror(0) : index).to(c10::kLong).contiguous();
    const auto* first = values.const_data_ptr<std::int64_t>();
    selection.positions.assign(first, first + values.numel());
  });
  const std::int64_t size = indexed.size(axis);
  for (std::int64_t& position : selection.positions) {
    if (position < -size || position >= size) return std::nullopt;
    if (position < 0) position += size;
  }
  return selection;
}

/// What the operator selects of its first argument, which in place is its `out` too.
inline std::optional<Selection> selection_of(const Rule& rule, Values values, Queue& queue,
                                             SourceLine where) {
  if (rule.indexing == Rule::Indexing::none || !race_checking()) return std::nullopt;
  const at::Tensor& indexed = values[0].toTensor();
  if (rule.indexing == Rule::Indexing::by_list) {
    std::optional<std::size_t> axis;
    const auto indices = values[1].toListRef();
    for (std::size_t at = 0; at < indices.size(); ++at) {
      if (!indices[at].isTensor() || !indices[at].toTensor().defined()) continue;
      if (std::exchange(axis, at)) return std::nullopt;
    }
    if (!axis) return std::nullopt;
    return select(indexed, static_cast<std::int64_t>(*axis), indices[*axis].toTensor(),
                  {queue, rule.name, where});
  }
  // Out of place, these copy the rest.
  const bool copies = rule.name != "index_select" && !rule.name.ends_with('_') &&
                      !(values.back().isTensor() && values.back().toTensor().is_same(indexed));
  if (copies) return std::nullopt;
  return select(indexed, values[1].toInt(), values[2].toTensor(), {queue, rule.name, where});
}

}  // namespace oarlock::pytorch
