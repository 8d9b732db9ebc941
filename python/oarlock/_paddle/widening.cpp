// Most of Paddle's CPU kernels lack float16 and bfloat16, which mixed precision needs. For those
// the float32 kernel runs, and its results are rounded once.

#include <algorithm>
#include <deque>
#include <map>

#include <paddle/phi/common/bfloat16.h>
#include <paddle/phi/common/float16.h>

#include "kernels.hpp"

namespace oarlock::plugin {
namespace {

bool is_half(phi::DataType type) {
  return type == phi::DataType::FLOAT16 || type == phi::DataType::BFLOAT16;
}

const phi::DenseTensor* as_half(const phi::TensorBase* tensor) {
  const auto* dense = dynamic_cast<const phi::DenseTensor*>(tensor);
  return dense != nullptr && is_half(dense->dtype()) ? dense : nullptr;
}

bool has_values(const phi::DenseTensor& tensor) {
  return tensor.Holder() && tensor.numel() >= 0 &&
         tensor.numel() * phi::SizeOf(tensor.dtype()) + tensor.offset() <= tensor.Holder()->size();
}

template <class To, class From>
void convert(phi::DenseTensor& to, const phi::DenseTensor& from) {
  to.Resize(from.dims());
  auto* const result =
      static_cast<To*>(to.mutable_data(phi::CPUPlace(), phi::CppTypeToDataType<To>::Type()));
  if (from.numel() == 0) return;
  const auto* const values = static_cast<const From*>(from.data());
  std::transform(values, values + from.numel(), result,
                 [](From value) { return static_cast<To>(static_cast<float>(value)); });
}

phi::DenseTensor widen(const phi::DenseTensor& half) {
  phi::DenseTensor wide(
      std::shared_ptr<phi::Allocation>(),
      phi::DenseTensorMeta(phi::DataType::FLOAT32, half.dims(), half.layout(), half.lod()));
  if (!has_values(half)) return wide;
  if (half.dtype() == phi::DataType::FLOAT16) {
    convert<float, phi::dtype::float16>(wide, half);
  } else {
    convert<float, phi::dtype::bfloat16>(wide, half);
  }
  return wide;
}

void narrow(phi::DenseTensor& half, const phi::DenseTensor& wide) {
  if (!has_values(wide)) return;
  if (wide.dtype() != phi::DataType::FLOAT32) {
    half.ShareDataWith(wide);  // the kernel chose another type, as a comparison in place does
  } else if (half.dtype() == phi::DataType::FLOAT16) {
    convert<phi::dtype::float16, float>(half, wide);
  } else {
    convert<phi::dtype::bfloat16, float>(half, wide);
  }
}

}  // namespace

void run_widened(const HostKernel& kernel, Call call) {
  if (!kernel.widened) return run_on_cpu(kernel.cpu, call);
  std::deque<phi::DenseTensor> made;
  std::map<const phi::TensorBase*, phi::DenseTensor*> wide;
  const auto widened = [&](const phi::DenseTensor& half) {
    phi::DenseTensor*& found = wide[&half];
    if (found == nullptr) found = &made.emplace_back(widen(half));
    return found;
  };

  // The float32 kernels know nothing of master weights, so they update those as the parameters.
  if (kernel.has_master_weights) {
    const auto& masters = call.outputs.back();
    for (std::size_t i = 0; i < masters.size(); ++i) {
      auto* const master = dynamic_cast<phi::DenseTensor*>(masters[i]);
      if (master == nullptr || !master->initialized() || is_half(master->dtype())) continue;
      wide[call.inputs.front().at(i)] = wide[call.outputs.front().at(i)] = master;
    }
  }

  for (auto& list : call.inputs) {
    for (const phi::TensorBase*& input : list) {
      if (const phi::DenseTensor* half = as_half(input)) input = widened(*half);
    }
  }
  for (phi::Attribute& attribute : call.attributes) {
    auto* const type = paddle::get_if<phi::DataType>(&attribute);
    if (type != nullptr && is_half(*type)) *type = phi::DataType::FLOAT32;
  }
  std::vector<phi::DenseTensor*> results;
  for (auto& list : call.outputs) {
    for (phi::TensorBase*& output : list) {
      if (as_half(output) == nullptr) continue;
      output = widened(*results.emplace_back(static_cast<phi::DenseTensor*>(output)));
    }
  }

  run_on_cpu(kernel.cpu, call);
  for (phi::DenseTensor* result : results) narrow(*result, *wide[result]);
}

}  // namespace oarlock::plugin
