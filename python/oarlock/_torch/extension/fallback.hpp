// Any operator, as a task that runs its CPU kernel.
//
// Only the kernel knows the sizes of its results. So it makes those in the CPU's memory, and a
// second task puts them in the device's. Most operators reach this with their results allocated.
#pragma once

#include "cpu_kernel.hpp"
#include "generator.hpp"
#include "rules.hpp"
#include "selection.hpp"
#include "storage.hpp"

namespace oarlock::pytorch {

class OperatorCall {
 public:
  OperatorCall(const c10::OperatorHandle& op, const Rule& rule, torch::jit::Stack arguments)
      : op_(op),
        schema_(op.schema()),
        rule_(rule),
        arguments_(std::move(arguments)),
        queue_(queues.current(common_device())),
        where_(script.line()),
        computing_(queue_, rule.name, where_),
        storing_(queue_, rule.name, where_) {}

  torch::jit::Stack run() {
    if (rule_.waits_first(schema_, given())) wait();
    if (rule_.counts_masks(schema_, given())) fetch_masks();
    declare_arguments();
    torch::jit::Stack values;
    computing_.run([&] {
      std::size_t next = 0;
      for (std::size_t index = 0; index < arguments_.size(); ++index) {
        values.push_back(for_cpu(index, next));
      }
      call_cpu_kernel(op_, values);
    });
    if (rule_.waits_for_kernel) wait();
    for (const Written& written : written_) follow_resize(written);
    for (std::size_t index = 0; index < values.size(); ++index) {
      const bool is_argument = schema_.returns()[index].alias_info() != nullptr;
      values[index] = with_tensors(values[index], [&](const at::Tensor& result) {
        return is_argument ? argument_behind(result) : place(result);
      });
    }
    if (!transfers_.empty()) storing_.run([&] { store(); });
    return values;
  }

 private:
  void wait() const {
    if (!in_gradient_that_waits_only_here()) queue_.synchronize();
  }

  struct Written {
    at::Tensor tensor;
    std::size_t operand;
  };
  /// Into an operand of the same sizes and strides. Without a source, the bytes are there already.
  struct Transfer {
    std::size_t operand;
    at::Tensor source;
  };

  [[nodiscard]] Values given() const { return arguments_; }

  [[nodiscard]] c10::DeviceIndex common_device() const {
    std::optional<c10::Device> common, stray;
    const auto meet = [&](c10::Device device) {
      if (!common && device.type() == device_type) common = device;
      if (device != common) stray = device;
    };
    for (std::size_t index = 0; index < arguments_.size(); ++index) {
      for_each_tensor(arguments_[index], [&](const at::Tensor& tensor) {
        const bool may_stay = tensor.is_cpu() && (tensor.dim() == 0 || rule_.takes_cpu_tensors) &&
                              !Rule::writes(schema_, index, given());
        if (!may_stay) meet(tensor.device());
      });
    }
    for (const c10::IValue& value : arguments_) {
      if (!common && value.isDevice()) meet(value.toDevice());
    }
    const auto name = [](c10::Device device) {
      return device.type() == device_type ? device_name(device.index()) : device.str();
    };
    TORCH_CHECK(!stray || !common,
                "Expected all tensors to be on the same device, but found at least two devices, ",
                name(*common), " and ", name(*stray), "! (in ", rule_.name, ")");
    return common ? common->index() : c10::DeviceIndex{-1};
  }

  // The host waits between the use of a mask and the use of the tensor that it selects from.
  void fetch_masks() {
    arguments_[1] = with_tensors(arguments_[1], [&](const at::Tensor& mask) {
      if (!on_device(mask) || !Rule::is_mask(mask)) return mask;
      Launch launch(queue_, rule_.name, where_);
      launch.add(mask, false);
      at::Tensor fetched;
      launch.run([&] { fetched = launch.mirror(0).clone(); });
      queue_.synchronize();
      return fetched;
    });
  }

  void declare_arguments() {
    const std::optional<Selection> selection =
        selection_of(rule_, schema_, given(), queue_, where_);
    for (std::size_t index = 0; index < arguments_.size(); ++index) {
      for_each_tensor(arguments_[index], [&](const at::Tensor& tensor) {
        if (!on_device(tensor)) return;
        const bool write = Rule::writes(schema_, index, given());
        const bool selected =
            selection && (index == 0 || (write && tensor.is_same(arguments_[0].toTensor())));
        const Selection nothing{c10::DimVector(tensor.dim(), 1), {}};
        const Selection* only = selected ? &*selection : nullptr;
        if (!write && rule_.ignores(schema_, index, given())) only = &nothing;
        const std::size_t operand = computing_.add(tensor, write, only);
        if (write || schema_.arguments()[index].alias_info() != nullptr) {
          written_.push_back({tensor, operand});
        }
      });
    }
  }

  c10::IValue for_cpu(std::size_t index, std::size_t& next_operand) const {
    const c10::IValue& value = arguments_[index];
    if (value.isDevice()) return c10::Device(c10::kCPU);
    if (value.isGenerator() || (value.isNone() && is_generator(schema_.arguments()[index]))) {
      const at::Generator generator =
          value.isNone() ? DeviceGenerator::default_for(queue_.device) : value.toGenerator();
      TORCH_CHECK(generator.device().type() == device_type, "Expected a '", setup.type_name,
                  "' device type for generator but found '", generator.device().type(), "'");
      return generator.get<DeviceGenerator>()->on_cpu;
    }
    return with_tensors(value, [&](const at::Tensor& tensor) {
      return on_device(tensor) ? computing_.mirror(next_operand++) : tensor;
    });
  }
  static bool is_generator(const c10::Argument& argument) {
    const auto* optional = argument.type()->castRaw<c10::OptionalType>();
    return optional != nullptr &&
           optional->getElementType()->kind() == c10::TypeKind::GeneratorType;
  }

  // A kernel may resize its `out` arguments.
  void follow_resize(const Written& written) {
    const at::Tensor& tensor = written.tensor;
    const at::Tensor& mirror = computing_.mirror(written.operand);
    const bool moved = computing_.has_moved(written.operand);
    if (tensor.is_conj() != mirror.is_conj()) tensor._set_conj(mirror.is_conj());
    if (!moved && tensor.sizes() == mirror.sizes() && tensor.strides() == mirror.strides()) return;
    make_room(tensor.storage(), mirror.sizes(), mirror.strides(), mirror.itemsize(),
              mirror.storage_offset());
    tensor.unsafeGetTensorImpl()->set_sizes_and_strides(mirror.sizes(), mirror.strides(),
                                                        mirror.storage_offset());
    transfers_.push_back({storing_.add(tensor, true), moved ? mirror : at::Tensor()});
  }

  [[nodiscard]] at::Tensor argument_behind(const at::Tensor& result) const {
    for (const Written& written : written_) {
      if (computing_.mirror(written.operand).is_same(result)) return written.tensor;
    }
    return result;
  }

  at::Tensor place(const at::Tensor& result) {
    TORCH_CHECK_NOT_IMPLEMENTED(
        result.layout() == c10::kStrided && !result.is_quantized() && !result.is_nested(),
        rule_.name, ": oarlock has only dense tensors, and no sparse, nested or quantized ones");
    at::Tensor placed =
        allocate_strided(result.sizes(), result.strides(), result.scalar_type(), queue_.device);
    placed._set_conj(result.is_conj());
    placed._set_neg(result.is_neg());
    transfers_.push_back({storing_.add(placed, true), result});
    return placed;
  }

  void store() const {
    for (const auto& [operand, source] : transfers_) {
      if (!source.defined() || source.numel() == 0) continue;
      auto* to = static_cast<std::byte*>(storing_.mirror(operand).data_ptr());
      const Footprint footprint = footprint_of(source);
      if (source._is_zerotensor()) {
        std::memset(to, 0, footprint.extent());
        continue;
      }
      const auto* from = static_cast<const std::byte*>(source.const_data_ptr());
      footprint.for_each_run([&](std::size_t offset) {
        std::memcpy(to + offset, from + offset, footprint.run_bytes());
        return true;
      });
    }
  }

  const c10::OperatorHandle& op_;
  const c10::FunctionSchema& schema_;
  const Rule& rule_;
  torch::jit::Stack arguments_;
  Queue& queue_;
  const SourceLine where_;
  Launch computing_, storing_;
  std::vector<Written> written_;
  std::vector<Transfer> transfers_;
};

/// Operators whose kernel for CUDA is Python, and so can run on our tensors. Hold the lock.
inline std::set<std::string>& with_python_for_cuda = *new std::set<std::string>;

inline bool has_python_for_cuda(const c10::OperatorHandle& op) {
  const std::string name = c10::toString(op.operator_name());
  const Lock lock(state_mutex);
  return with_python_for_cuda.contains(name);
}

inline void run_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  if (!op.hasKernelForDispatchKey(c10::DispatchKey::CPU) &&
      !op.hasKernelForDispatchKey(c10::DispatchKey::CompositeExplicitAutograd)) {
    TORCH_CHECK_NOT_IMPLEMENTED(
        has_python_for_cuda(op), op.operator_name(),
        " cannot run on oarlock, which runs PyTorch's CPU kernels: it has none");
    return op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CUDA), stack);
  }
  const Rule& rule = Rule::of(op);
  if (rule.touches_no_data(op.schema())) {
    return op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
  }
  const auto first = stack->end() - static_cast<std::ptrdiff_t>(op.schema().arguments().size());
  OperatorCall call(op, rule,
                    {std::make_move_iterator(first), std::make_move_iterator(stack->end())});
  stack->erase(first, stack->end());
  for (c10::IValue& result : call.run()) stack->push_back(std::move(result));
  reports.raise();
}

}  // namespace oarlock::pytorch
