// Calling an operator's CPU kernel, on CPU tensors.
#pragma once

#include "rules.hpp"

namespace oarlock::pytorch {

/// The value with each tensor replaced. A list is copied, since the caller may share it.
template <class Replace>
c10::IValue with_tensors(const c10::IValue& value, const Replace& replace) {
  if (value.isTensor()) return value.toTensor().defined() ? replace(value.toTensor()) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList list = value.toList().copy();
  for (std::size_t index = 0; index < list.size(); ++index) {
    list.set(index, with_tensors(list.get(index), replace));
  }
  return list;
}

inline bool is_16_bit_float(const at::Tensor& tensor) {
  return tensor.scalar_type() == c10::kHalf || tensor.scalar_type() == c10::kBFloat16;
}

/// With float32 copies in the place of the tensors of type `narrow`.
inline void call_widened(const c10::OperatorHandle& op, c10::ScalarType narrow,
                         torch::jit::Stack& values) {
  std::vector<std::pair<at::Tensor, at::Tensor>> written;
  for (std::size_t index = 0; index < values.size(); ++index) {
    const bool write = Rule::writes(op.schema(), index, values);
    values[index] = with_tensors(values[index], [&](const at::Tensor& tensor) {
      if (tensor.scalar_type() != narrow) return tensor;
      at::Tensor wide = tensor.to(c10::kFloat);
      if (write) written.emplace_back(tensor, wide);
      return wide;
    });
  }
  op.callBoxed(&values);
  for (const auto& [tensor, wide] : written) tensor.resize_(wide.sizes()).copy_(wide);
  for (std::size_t index = 0; index < values.size(); ++index) {
    const bool is_argument = op.schema().returns()[index].alias_info() != nullptr;
    values[index] = with_tensors(values[index], [&](const at::Tensor& result) {
      for (const auto& [tensor, wide] : written) {
        if (wide.is_same(result)) return tensor;
      }
      return !is_argument && result.scalar_type() == c10::kFloat ? result.to(narrow) : result;
    });
  }
}

/// Some kernels take 16-bit floats only under CUDA, and there compute in float32. Those of linear
/// algebra take them nowhere.
inline void call_cpu_kernel(const c10::OperatorHandle& op, torch::jit::Stack& values) {
  std::optional<c10::ScalarType> narrow;
  for (const c10::IValue& value : values) {
    for_each_tensor(value, [&](const at::Tensor& tensor) {
      if (is_16_bit_float(tensor)) narrow = tensor.scalar_type();
    });
  }
  if (!narrow) return op.callBoxed(&values);
  torch::jit::Stack given = values;
  try {
    op.callBoxed(&values);
  } catch (const c10::NotImplementedError&) {
    const std::string& name = op.schema().name();
    if (!name.starts_with("aten::") || name.find("linalg") != std::string::npos) throw;
    values = std::move(given);
    call_widened(op, *narrow, values);
  }
}

}  // namespace oarlock::pytorch
