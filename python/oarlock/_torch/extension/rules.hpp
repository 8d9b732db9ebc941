// What an operator's schema does not say about it.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/function.h>

#include "queues.hpp"

namespace oarlock::pytorch {

using Values = std::span<const c10::IValue>;

template <class Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isTensorList() || value.isOptionalTensorList()) {
    for (const c10::IValue& item : value.toListRef()) for_each_tensor(item, visit);
  }
}

/// These gradients have one formula for CUDA, and another for us that brings values to the host.
/// Python that runs meanwhile is a hook's, whose waits are real.
inline bool in_gradient_that_waits_only_here() {
  const auto node = torch::autograd::get_current_node();
  if (!node) return false;
  const std::string name = node->name();
  return (name == "MaxBackward1" || name == "MinBackward1" || name == "MedianBackward0" ||
          name == "NanmedianBackward0") &&
         !Script::is_running_here();
}

class Rule {
 public:
  /// How its second and third arguments select parts of its first; see Selector.
  enum class Indexing { none, by_list, by_mask, by_row, by_axis, by_element, by_position };

  static const Rule& of(const c10::OperatorHandle& op) {
    static auto& rules = *new std::unordered_map<std::string, Rule>;
    const std::string& name = op.operator_name().name;
    const Lock lock(state_mutex);
    return rules.try_emplace(name, name).first->second;
  }

  explicit Rule(const std::string& qualified)
      : name(qualified.starts_with("aten::") || qualified.starts_with("oarlock::")
                 ? qualified.substr(qualified.find(':') + 2)
                 : qualified),
        built_in(qualified.starts_with("aten::")),
        takes_cpu_tensors(is({"index", "_index_put_impl_", "_ctc_loss", "_ctc_loss_backward"})),
        reads_sizes_on_host(is({"_pack_padded_sequence", "tensor_split", "ctc_loss"})),
        waits_for_kernel(is({"_local_scalar_dense",
                             "equal",
                             "nonzero",
                             "bincount",
                             "_unique",
                             "_unique2",
                             "unique_dim",
                             "unique_consecutive",
                             "unique_dim_consecutive",
                             "_ctc_loss",
                             "_ctc_loss_backward",
                             "_linalg_eigh",
                             "_linalg_svd",
                             "_linalg_eigvals",
                             "linalg_eig",
                             "linalg_eigvals",
                             "linalg_matrix_exp",
                             "linalg_lstsq",
                             "cholesky",
                             "cholesky_inverse"})),
        only_describes_(is({"set_", "is_set_to", "resize_", "empty", "empty_strided"})),
        scales_by_beta_(is({"addmm", "addmv", "addr", "addbmm", "baddbmm"})),
        indexing_(form_of_indexing()) {}

  /// Views and the like, whose CPU kernels work on any device.
  [[nodiscard]] bool touches_no_data(const c10::FunctionSchema& schema) const {
    if (only_describes_) return true;
    const c10::AliasInfo* alias =
        schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
    return alias != nullptr && !alias->isWrite();
  }

  /// Whether the operator itself touches CPU tensors, and not only through other operators.
  [[nodiscard]] bool touches_on_cpu(const c10::OperatorHandle& op) const {
    if (is({"copy_", "item", "convolution"}) || reads_sizes_on_host) return true;
    return op.hasKernelForDispatchKey(c10::DispatchKey::CPU) && !touches_no_data(op.schema());
  }

  static bool writes(const c10::FunctionSchema& schema, std::size_t index, Values values) {
    const c10::Argument& argument = schema.arguments()[index];
    const std::string& name = schema.name();
    if (argument.name() == "running_mean" || argument.name() == "running_var") {
      if (name == "aten::batch_norm_update_stats") return true;
      if (const c10::IValue* training = find(schema, values, "training")) return training->toBool();
    }
    // A fused optimizer writes gradients only to unscale them.
    if (argument.name() == "grads" && name.starts_with("aten::_fused_")) {
      if (const c10::IValue* scale = find(schema, values, "grad_scale")) return is_given(*scale);
    }
    return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
  }

  /// Whether the kernel leaves the argument's elements alone.
  [[nodiscard]] bool ignores(const c10::FunctionSchema& schema, std::size_t index,
                             Values values) const {
    if (scales_by_beta_) return index == 0 && find(schema, values, "beta")->toScalar().equal(0);
    return name == "native_batch_norm_backward" && find(schema, values, "train")->toBool() &&
           schema.arguments()[index].name().starts_with("running_");
  }

  /// Whether under CUDA the host waits for the current stream before the kernel is launched.
  [[nodiscard]] bool waits_first(const c10::FunctionSchema& schema, Values values) const {
    if (name == "repeat_interleave") return find(schema, values, "output_size")->isNone();
    if (name == "segment_reduce") {
      return is_given(*find(schema, values, "lengths")) &&
             !find(schema, values, "unsafe")->toBool();
    }
    if (name == "histc") {
      return find(schema, values, "min")->toScalar().toDouble() ==
             find(schema, values, "max")->toScalar().toDouble();
    }
    if (name == "masked_fill_" || name == "index_fill_") {
      const c10::IValue& value = *find(schema, values, "value");
      return value.isTensor() && !value.toTensor().is_cpu();
    }
    if (name != "_index_put_impl_") return false;
    // An index or a value that is on the CPU is copied.
    bool from_cpu = values[2].toTensor().is_cpu() && !fills_under_a_mask(schema, values);
    for_each_tensor(values[1], [&](const at::Tensor& index) { from_cpu |= index.is_cpu(); });
    return from_cpu;
  }

  /// Whether CUDA makes indices of any mask in the second argument, for which the host waits.
  [[nodiscard]] bool counts_masks(const c10::FunctionSchema& schema, Values values) const {
    const Indexing form = indexing(schema, values);
    return form == Indexing::by_list || form == Indexing::by_mask;
  }

  /// None where CUDA's kernel touches all of the first argument.
  [[nodiscard]] Indexing indexing(const c10::FunctionSchema& schema, Values values) const {
    if (indexing_ == Indexing::none) return indexing_;
    if (name == "_index_put_impl_" && fills_under_a_mask(schema, values)) return Indexing::none;
    const c10::IValue* reduce = find(schema, values, "reduce");
    if (reduce != nullptr && reduce->toStringRef() == "mean") return Indexing::none;
    // Out of place, those that write start with a copy.
    const bool copies = is({"index_copy", "index_add", "index_reduce", "scatter", "scatter_add",
                            "scatter_reduce"}) &&
                        !(writes(schema, values.size() - 1, values) &&
                          values.back().toTensor().is_same(values[0].toTensor()));
    return copies ? Indexing::none : indexing_;
  }

  static bool is_mask(const at::Tensor& index) {
    return index.scalar_type() == c10::kBool || index.scalar_type() == c10::kByte;
  }

  const std::string name;
  const bool built_in;             ///< A collective may have the name of one, as gather has.
  const bool takes_cpu_tensors;    ///< Other operators take only scalars from the CPU.
  const bool reads_sizes_on_host;  ///< From its arguments after the first, with no operator.
  const bool waits_for_kernel;     ///< Under CUDA the host does, to learn a size or a value.

 private:
  [[nodiscard]] bool is(std::initializer_list<std::string_view> names) const {
    return built_in && std::find(names.begin(), names.end(), name) != names.end();
  }
  static const c10::IValue* find(const c10::FunctionSchema& schema, Values values,
                                 std::string_view argument) {
    const std::optional<int> index = schema.argumentIndexWithName(argument);
    return index ? &values[*index] : nullptr;
  }
  static bool is_given(const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined();
  }

  // masked_fill_ and masked_scatter_ are absent because CUDA's kernels store every element, the
  // unmasked ones with the value that they have just loaded. Disjoint masks lose updates.
  [[nodiscard]] Indexing form_of_indexing() const {
    if (is({"index", "_index_put_impl_"})) return Indexing::by_list;
    if (is({"masked_select"})) return Indexing::by_mask;
    if (is({"_embedding_bag", "_embedding_bag_forward_only", "embedding_renorm_"})) {
      return Indexing::by_row;
    }
    if (is({"index_select", "index_copy", "index_add", "index_reduce", "index_fill_"})) {
      return Indexing::by_axis;
    }
    if (is({"gather", "scatter", "scatter_add", "scatter_reduce"})) return Indexing::by_element;
    return is({"take", "put_"}) ? Indexing::by_position : Indexing::none;
  }

  // `x[mask] = number`, which under CUDA is masked_fill_.
  static bool fills_under_a_mask(const c10::FunctionSchema& schema, Values values) {
    int indices = 0, masks = 0;
    for_each_tensor(*find(schema, values, "indices"), [&](const at::Tensor& index) {
      ++indices;
      masks += is_mask(index) ? 1 : 0;
    });
    const at::Tensor& value = find(schema, values, "values")->toTensor();
    return indices == 1 && masks == 1 && value.numel() == 1 && value.is_cpu() &&
           !find(schema, values, "accumulate")->toBool();
  }

  const bool only_describes_, scales_by_beta_;
  const Indexing indexing_;
};

}  // namespace oarlock::pytorch
