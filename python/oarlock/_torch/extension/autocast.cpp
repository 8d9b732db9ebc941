// Autocast, with the lists of operators that the user's PyTorch has for CUDA. One boxed kernel for
// each list compiles in a fraction of the time of PyTorch's template for each operator.
#include <span>

#include <ATen/autocast_mode.h>

#include "install.hpp"

namespace oarlock::pytorch {
namespace {

constexpr auto device_type = c10::DeviceType::PrivateUse1;
constexpr auto key = c10::DispatchKey::AutocastPrivateUse1;

enum class Policy { lower_precision, float32, float32_result, widest };

bool is_eligible(const c10::IValue& value) {
  return value.isTensor() && at::autocast::is_eligible(value.toTensor(), device_type);
}

void cast(c10::IValue& value, c10::ScalarType type) {
  if (value.isTensor()) {
    value = at::autocast::cached_cast(type, value.toTensor(), device_type);
  } else if (value.isTensorList()) {
    std::vector<at::Tensor> tensors = value.toTensorVector();
    for (at::Tensor& tensor : tensors)
      tensor = at::autocast::cached_cast(type, tensor, device_type);
    value = tensors;
  }
}

template <Policy policy>
void run_with_casts(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard once(key);
  const std::size_t count = op.schema().arguments().size();
  const std::span<c10::IValue> arguments = std::span(*stack).last(count);
  if constexpr (policy == Policy::float32_result) {
    c10::IValue& type = arguments[op.schema().argumentIndexWithName("dtype").value()];
    if (type.isNone() && is_eligible(arguments[0])) type = c10::kFloat;
  } else {
    c10::ScalarType type =
        policy == Policy::float32 ? c10::kFloat : at::autocast::get_autocast_dtype(device_type);
    for (const c10::IValue& value : arguments) {
      if (policy == Policy::widest && is_eligible(value) &&
          value.toTensor().scalar_type() != at::autocast::get_autocast_dtype(device_type)) {
        type = c10::kFloat;
      }
    }
    for (c10::IValue& value : arguments) cast(value, type);
  }
  op.callBoxed(stack);
}

void refuse_unsafe(const c10::OperatorHandle& /*op*/, torch::jit::Stack* /*stack*/) {
  TORCH_CHECK(false,
              "binary_cross_entropy and BCELoss are unsafe to autocast, as under CUDA; use "
              "binary_cross_entropy_with_logits or BCEWithLogitsLoss");
}

template <Policy policy>
void add(torch::Library& aten, std::initializer_list<std::string> names) {
  for (std::string name : names) {  // "softmax, int"
    if (const auto comma = name.find(", "); comma != std::string::npos) name.replace(comma, 2, ".");
    aten.impl(name.c_str(), torch::CppFunction::makeFromBoxedFunction<run_with_casts<policy>>());
  }
}

}  // namespace

void install_autocast() {
  library("_", key).fallback(torch::CppFunction::makeFallthrough());
  torch::Library& aten = library("aten", key);
#define OARLOCK_NAME(...) #__VA_ARGS__,
#define OARLOCK_GIVEN_NAME(function, name, ...) name,
  add<Policy::lower_precision>(aten, {AT_FORALL_LOWER_PRECISION_FP(OARLOCK_NAME)});
  add<Policy::float32>(aten, {AT_FORALL_FP32(OARLOCK_NAME)});
  add<Policy::float32>(aten, {AT_FORALL_DIFFERENT_REDISPATCH_SIGNATURE(OARLOCK_GIVEN_NAME)});
  add<Policy::float32_result>(aten, {AT_FORALL_FP32_SET_OPT_DTYPE(OARLOCK_NAME)});
  add<Policy::widest>(aten, {AT_FORALL_PROMOTE(OARLOCK_NAME)});
  aten.impl("binary_cross_entropy", torch::CppFunction::makeFromBoxedFunction<refuse_unsafe>());
}

}  // namespace oarlock::pytorch
