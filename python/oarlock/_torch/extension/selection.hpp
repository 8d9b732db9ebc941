// An operator that indexes a tensor touches only the elements that its indices name.
//
// Every form of indexing comes down to a tensor of coordinates for each of some axes. Times the
// strides and summed, those are where the touched slices start. So the cost follows the indices,
// and not the size of the tensor.
#pragma once

#include <ATen/ops/arange.h>
#include <c10/util/accumulate.h>

#include "launch.hpp"
#include "rules.hpp"

namespace oarlock::pytorch {

/// Indices are CPU tensors. One that the kernel will refuse may throw.
class Selector {
 public:
  explicit Selector(const at::Tensor& indexed) : indexed_(indexed), slice_(indexed.sizes()) {}

  void along(std::int64_t axis, const at::Tensor& index) {
    axis = c10::maybe_wrap_dim(axis, indexed_.dim(), /*wrap_scalar=*/false);
    const at::Tensor steps = wrapped(index, indexed_.size(axis)).mul(indexed_.stride(axis));
    starts_ = starts_.defined() ? starts_.add(steps) : steps;
    slice_[axis] = 1;
  }

  /// As `x[a, :, mask]`, with an undefined tensor for a colon.
  void by_list(const std::vector<at::Tensor>& indices) {
    std::int64_t axis = 0;
    for (const at::Tensor& index : indices) {
      if (!index.defined()) {
        ++axis;
      } else if (Rule::is_mask(index)) {
        for (const at::Tensor& coordinates : index.nonzero().unbind(1)) along(axis++, coordinates);
      } else {
        along(axis++, index);
      }
    }
  }

  /// As gather: on every other axis, an element's coordinate is its own place in the index.
  void by_element(std::int64_t axis, const at::Tensor& index) {
    TORCH_CHECK(index.dim() == indexed_.dim());
    along(axis, index);
    axis = c10::maybe_wrap_dim(axis, index.dim());
    for (std::int64_t other = 0; other < index.dim(); ++other) {
      if (other == axis) continue;
      TORCH_CHECK(index.size(other) <= indexed_.size(other));
      slice_[other] = index.size(other);
      if (index.stride(other) == 0 || index.size(other) == 1) continue;
      c10::DimVector sizes(index.dim(), 1);
      sizes[other] = index.size(other);
      along(other, at::arange(index.size(other), c10::kLong).view(sizes));
    }
  }

  /// As take, which counts the elements in row-major order.
  void by_position(const at::Tensor& index) {
    at::Tensor rest = wrapped(index, indexed_.numel());
    for (std::int64_t axis = indexed_.dim() - 1; axis >= 0; --axis) {
      along(axis, rest.remainder(indexed_.size(axis)));
      rest = rest.div(indexed_.size(axis), "floor");
    }
  }

  /// None if it is the whole tensor.
  [[nodiscard]] std::optional<Selection> finish() const {
    if (!starts_.defined()) return std::nullopt;
    const at::Tensor starts = starts_.contiguous();
    const auto* first = starts.const_data_ptr<std::int64_t>();
    Selection selection{slice_, {first, first + starts.numel()}};
    if (!sort_if_dense(selection.starts)) return selection;
    const auto selected = c10::multiply_integers(slice_) * std::ssize(selection.starts);
    return selected == indexed_.numel() ? std::nullopt : std::optional(std::move(selection));
  }

 private:
  /// Drops repeats too. The checker's own sort would cost many times the kernel.
  static bool sort_if_dense(std::vector<std::int64_t>& starts) {
    if (starts.empty()) return false;
    const std::size_t end = *std::max_element(starts.begin(), starts.end()) + 1;
    if (end / 16 > starts.size()) return false;
    std::vector<bool> present(end);
    for (const std::int64_t start : starts) present[start] = true;
    starts.clear();
    for (std::size_t start = 0; start < end; ++start) {
      if (present[start]) starts.push_back(static_cast<std::int64_t>(start));
    }
    return true;
  }

  /// From 0 to `size`, and without the repeats of an expanded axis.
  static at::Tensor wrapped(at::Tensor index, std::int64_t size) {
    TORCH_CHECK(index.scalar_type() == c10::kLong || index.scalar_type() == c10::kInt);
    for (std::int64_t axis = 0; axis < index.dim(); ++axis) {
      if (index.stride(axis) == 0 && index.size(axis) > 1) index = index.narrow(axis, 0, 1);
    }
    index = index.to(c10::kLong, false, /*copy=*/true, c10::MemoryFormat::Contiguous);
    for (std::int64_t& position : std::span(index.mutable_data_ptr<std::int64_t>(),
                                            static_cast<std::size_t>(index.numel()))) {
      TORCH_CHECK(position >= -size && position < size);
      if (position < 0) position += size;
    }
    return index;
  }

  const at::Tensor& indexed_;
  c10::DimVector slice_;
  at::Tensor starts_;
};

inline std::optional<Selection> select(Rule::Indexing form, Values values,
                                       const std::vector<at::Tensor>& indices) try {
  const at::Tensor& indexed = values[0].toTensor();
  Selector selector(indexed);
  switch (form) {
    case Rule::Indexing::none:
      break;
    case Rule::Indexing::by_list:
      selector.by_list(indices);
      break;
    case Rule::Indexing::by_mask:
      selector.by_list({indices[0].expand(indexed.sizes())});
      break;
    case Rule::Indexing::by_row:
      selector.along(0, indices[0]);
      break;
    case Rule::Indexing::by_axis:
      selector.along(values[1].toInt(), indices[0]);
      break;
    case Rule::Indexing::by_element:
      selector.by_element(values[1].toInt(), indices[0]);
      break;
    case Rule::Indexing::by_position:
      selector.by_position(indices[0]);
      break;
  }
  return selector.finish();
} catch (const c10::Error&) {
  return std::nullopt;  // the kernel says what is wrong, in the words that the script expects
}

/// What the operator selects of its first argument, which in place is its `out` too. It reads the
/// indices in a task of its own.
inline std::optional<Selection> selection_of(const Rule& rule, const c10::FunctionSchema& schema,
                                             Values values, Queue& queue, SourceLine where) {
  const Rule::Indexing form =
      race_checking() ? rule.indexing(schema, values) : Rule::Indexing::none;
  if (form == Rule::Indexing::none || values[0].toTensor().numel() == 0) return std::nullopt;
  const c10::IValue& given = values[values[1].isInt() ? 2 : 1];  // after the axis, if there is one
  std::vector<at::Tensor> indices;
  for (const c10::IValue& index : given.isList() ? given.toListRef() : c10::ArrayRef(given)) {
    indices.push_back(index.isTensor() ? index.toTensor() : at::Tensor());
  }
  Launch launch(queue, rule.name, where);
  for (const at::Tensor& index : indices) {
    if (on_device(index)) launch.add(index, false);
  }
  std::optional<Selection> selection;
  launch.run([&] {
    std::size_t next = 0;
    for (at::Tensor& index : indices) {
      if (on_device(index)) index = launch.mirror(next++);
    }
    selection = select(form, values, indices);
  });
  return selection;
}

}  // namespace oarlock::pytorch
