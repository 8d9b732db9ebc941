// What an operator's schema does not say about it.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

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

class Rule {
 public:
  /// How its second and third arguments select parts of its first.
  enum class Indexing { none, by_axis, by_list };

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
        indexing(is({"index", "_index_put_impl_"}) ? Indexing::by_list
                 : is({"index_select", "index_copy", "index_add", "index_fill_"})
                     ? Indexing::by_axis
                     : Indexing::none),
        takes_cpu_tensors(is({"index", "_index_put_impl_", "_ctc_loss", "_ctc_loss_backward"})),
        waits_for_kernel(
            is({"_local_scalar_dense", "equal", "nonzero", "masked_select", "bincount", "_unique",
                "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive",
                "_ctc_loss", "_ctc_loss_backward", "_linalg_eigh", "_linalg_svd", "_linalg_eigvals",
                "linalg_eig", "linalg_eigvals", "linalg_matrix_exp"})),
        only_describes_(is({"set_", "is_set_to", "resize_", "empty", "empty_strided"})) {}

  /// Views and the like, whose CPU kernels work on any device.
  [[nodiscard]] bool touches_no_data(const c10::FunctionSchema& schema) const {
    if (only_describes_) return true;
    const c10::AliasInfo* alias =
        schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
    return alias != nullptr && !alias->isWrite();
  }

  /// Whether the operator itself touches CPU tensors, and not only through other operators.
  [[nodiscard]] bool touches_on_cpu(const c10::OperatorHandle& op) const {
    if (is({"copy_", "item", "convolution"})) return true;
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

  /// Whether under CUDA the host waits for the current stream before the kernel is launched.
  [[nodiscard]] bool waits_first(const c10::FunctionSchema& schema, Values values) const {
    if (name == "repeat_interleave") return find(schema, values, "output_size")->isNone();
    if (name == "histc") {
      return find(schema, values, "min")->toScalar().toDouble() ==
             find(schema, values, "max")->toScalar().toDouble();
    }
    if (name == "masked_fill_" || name == "index_fill_") {
      const c10::IValue& value = *find(schema, values, "value");
      return value.isTensor() && !value.toTensor().is_cpu();
    }
    return name == "_index_put_impl_" && index_put_waits(schema, values);
  }

  const std::string name;
  const Indexing indexing;
  const bool takes_cpu_tensors;  ///< Other operators take only scalars from the CPU.
  const bool waits_for_kernel;   ///< Under CUDA the host does, to learn a size or a value.

 private:
  [[nodiscard]] bool is(std::initializer_list<std::string_view> names) const {
    return std::find(names.begin(), names.end(), name) != names.end();
  }
  static const c10::IValue* find(const c10::FunctionSchema& schema, Values values,
                                 std::string_view argument) {
    const std::optional<int> index = schema.argumentIndexWithName(argument);
    return index ? &values[*index] : nullptr;
  }
  static bool is_given(const c10::IValue& value) {
    return value.isTensor() && value.toTensor().defined();
  }

  // An index from the CPU is copied, and a mask is counted, except in `x[mask] = number`.
  static bool index_put_waits(const c10::FunctionSchema& schema, Values values) {
    int indices = 0, masks = 0, from_cpu = 0;
    for_each_tensor(*find(schema, values, "indices"), [&](const at::Tensor& index) {
      ++indices;
      masks += index.scalar_type() == c10::kBool || index.scalar_type() == c10::kByte ? 1 : 0;
      from_cpu += index.is_cpu() ? 1 : 0;
    });
    const bool fills = indices == 1 && find(schema, values, "values")->toTensor().numel() == 1 &&
                       !find(schema, values, "accumulate")->toBool();
    return from_cpu > 0 || (masks > 0 && !fills);
  }

  const bool only_describes_;
};

}  // namespace oarlock::pytorch
