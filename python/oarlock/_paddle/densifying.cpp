// Paddle's operators make a view dense before they call a kernel. Its code that calls a plugin's
// kernels directly does not: it would add a transposed gradient as if it were not transposed.

#include <map>

#include "kernels.hpp"

namespace oarlock::plugin {
namespace {

const phi::DenseTensor* as_view(const phi::TensorBase* tensor) {
  const auto* dense = dynamic_cast<const phi::DenseTensor*>(tensor);
  const bool is_view = dense != nullptr && dense->initialized() && dense->numel() > 0 &&
                       dense->strides().size() == dense->dims().size() &&
                       !dense->meta().is_contiguous();
  return is_view ? dense : nullptr;
}

void run_named(const std::string& name, phi::DataType type, const Call& call) {
  const phi::KernelKey key(phi::Backend::CPU, phi::DataLayout::ALL_LAYOUT, type);
  run_on_cpu(phi::KernelFactory::Instance().SelectKernelOrThrowError(name, key).kernel, call);
}

void gather(phi::DenseTensor& dense, const phi::DenseTensor& view) {
  run_named("contiguous", view.dtype(), {.inputs = {{&view}}, .outputs = {{&dense}}});
}

void scatter(phi::DenseTensor& view, const phi::DenseTensor& dense) {
  if (dense.dims() != view.dims() || dense.dtype() != view.dtype()) {
    view.ShareDataWith(dense);
    return;
  }
  run_named("strided_copy", view.dtype(),
            {.inputs = {{&dense}},
             .attributes = {common::vectorize(view.dims()), common::vectorize(view.strides()),
                            static_cast<std::int64_t>(view.offset())},
             .outputs = {{&view}}});
}

}  // namespace

void run_dense(const HostKernel& kernel, Call call) {
  if (kernel.follows_strides) return run_widened(kernel, std::move(call));
  std::map<const phi::TensorBase*, phi::DenseTensor> copies;
  const auto copy_of = [&](const phi::DenseTensor& view) {
    const auto [found, is_new] = copies.try_emplace(&view);
    if (is_new) gather(found->second, view);
    return &found->second;
  };
  for (auto& list : call.inputs) {
    for (const phi::TensorBase*& input : list) {
      if (const phi::DenseTensor* view = as_view(input)) input = copy_of(*view);
    }
  }
  std::vector<phi::DenseTensor*> results;
  for (auto& list : call.outputs) {
    for (phi::TensorBase*& output : list) {
      if (as_view(output) == nullptr) continue;
      output = copy_of(*results.emplace_back(static_cast<phi::DenseTensor*>(output)));
    }
  }
  run_widened(kernel, std::move(call));
  for (phi::DenseTensor* result : results) scatter(*result, copies[result]);
}

}  // namespace oarlock::plugin
