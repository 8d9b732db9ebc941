// One task that declares some tensors, and computes on them with PyTorch's CPU kernels.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/record_function.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/LocalDispatchKeySet.h>
#include <c10/util/FunctionRef.h>

#include "blocks.hpp"
#include "footprint.hpp"

namespace oarlock::pytorch {

inline bool on_device(const at::Tensor& tensor) {
  return tensor.defined() && tensor.device().type() == device_type;
}
inline Shape shape_of(const at::Tensor& tensor) {
  return {std::string(c10::getDtypeNames(tensor.scalar_type()).first),
          c10::DimVector(tensor.sizes())};
}
inline Footprint footprint_of(const at::Tensor& tensor) {
  return {tensor.sizes(), tensor.strides(), tensor.itemsize(), tensor.itemsize()};
}

/// Some slices of a tensor, all of the same sizes.
struct Selection {
  c10::DimVector sizes;
  std::vector<std::int64_t> starts;  ///< In elements, from the tensor's first.
};

class Launch {
 public:
  /// `operation` must last for ever.
  Launch(Queue& queue, std::string_view operation, SourceLine where)
      : queue_(queue), operation_(operation), where_(where) {}

  /// For a tensor on a device or in pinned memory. Returns its number for mirror().
  std::size_t add(const at::Tensor& tensor, bool write, const Selection* only = nullptr) {
    const c10::Storage& storage = tensor.storage();
    const void* start = write ? storage.mutable_data() : storage.data();
    const Footprint footprint = footprint_of(tensor);
    const std::size_t offset = tensor.storage_offset() * tensor.itemsize();
    const std::size_t extent = footprint.extent();
    TORCH_CHECK(extent == 0 || offset + extent <= storage.nbytes(), operation_,
                ": a tensor of shape ", tensor.sizes(), " needs ", offset + extent,
                " bytes, but its storage has ", storage.nbytes(), "; it was freed or resized");
    Operand& operand = operands_.emplace_back(Operand{tensor, write});
    operand.touched = extent != 0 && (only == nullptr || !only->starts.empty());
    if (storage.nbytes() == 0) return operands_.size() - 1;
    operand.block = blocks.find(start);
    TORCH_CHECK(operand.block != nullptr, operation_, ": a tensor of shape ", tensor.sizes(),
                " on ", tensor.device(), " is not in memory that PyTorch got from oarlock");
    const std::size_t begin = operand.block->offset_of(start);
    operand.storage = operand.block->buffer.slice(
        begin, std::min(storage.nbytes(), operand.block->buffer.size() - begin));
    const auto touch = [&](std::size_t from, Part part) {
      declare(
          {operand.storage.slice(offset + from, extent - from), write, where_, std::move(part)});
    };
    if (only != nullptr) {
      Footprint(only->sizes, tensor.strides(), tensor.itemsize(), tensor.itemsize())
          .for_each_part(only->starts, tensor.itemsize(), touch);
    } else if (extent != 0) {
      footprint.for_each_part(touch);
    }
    // This touches nothing, but lets the task ask where the whole storage is.
    if (only != nullptr || extent != storage.nbytes()) {
      declare({operand.storage, false, where_, Strided{1, 0, 0}});
    }
    return operands_.size() - 1;
  }

  /// A CPU tensor over the operand's bytes, made as the task starts. Only the kernel may touch its
  /// data, unless it has_moved.
  [[nodiscard]] const at::Tensor& mirror(std::size_t operand) const {
    return operands_[operand].mirror;
  }
  /// Whether the kernel has given the mirror larger memory of the CPU's own.
  [[nodiscard]] bool has_moved(std::size_t operand) const {
    return mirror(operand).storage().data() != operands_[operand].address;
  }

  /// Returns once the kernel has run, and throws what it threw. The checker counts no wait.
  void run(c10::function_ref<void()> kernel) {
    // A wait that the device's loss ends may return before the task has run or been dropped.
    const auto progress = std::make_shared<Progress>();
    const auto work = [this, kernel, progress](Task& task) {
      const Lock lock(progress->mutex);
      if (!progress->abandoned) compute(task, kernel);
    };
    const Collecting collecting;
    without_python_lock([&] {
      try {
        queue_.stream.run(accesses_, work, operation_, where_);
      } catch (...) {
        const Lock lock(progress->mutex);
        progress->abandoned = true;
        throw;
      }
    });
    note_uses();
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Operand {
    at::Tensor tensor;
    bool write;
    bool touched = false;
    Block* block = nullptr;
    View storage{};
    void* address = nullptr;
    at::Tensor mirror{};
  };
  struct Progress {
    std::mutex mutex;
    bool abandoned = false;
  };

  void declare(Access access) {
    accesses_.push_back(std::move(access));
    owners_.push_back(operands_.size() - 1);
  }

  // A kernel's error is the script's to catch, so it must not fail the stream.
  void compute(Task& task, c10::function_ref<void()> kernel) noexcept try {
    const c10::impl::ForceDispatchKeyGuard only_the_cpu(
        c10::default_included_set, c10::default_excluded_set | c10::python_ks |
                                       c10::autograd_dispatch_keyset_with_ADInplaceOrView);
    const at::DisableRecordFunctionGuard unobserved;
    make_mirrors(task);
    kernel();
  } catch (...) {
    failure_ = std::current_exception();
  }

  // Kernels look for overlaps by comparing tensors and storages, so mirrors share what theirs do.
  void make_mirrors(Task& task) {
    std::unordered_map<const void*, const Operand*> made;
    for (Operand& operand : operands_) {
      const at::Tensor& tensor = operand.tensor;
      if (operand.block != nullptr) operand.address = task.data(operand.storage);
      if (const auto [same, is_new] = made.emplace(tensor.unsafeGetTensorImpl(), &operand);
          !is_new) {
        operand.mirror = same->second->mirror;
        continue;
      }
      const auto [kin, is_new] = made.emplace(tensor.storage().unsafeGetStorageImpl(), &operand);
      c10::Storage storage =
          is_new ? c10::Storage(c10::Storage::use_byte_size_t(), operand.storage.size(),
                                c10::DataPtr(operand.address, c10::kCPU), c10::GetCPUAllocator(),
                                /*resizable=*/true)
                 : kin->second->mirror.storage();
      operand.mirror = at::detail::make_tensor<c10::TensorImpl>(
          std::move(storage), c10::DispatchKeySet(c10::DispatchKey::CPU), tensor.dtype());
      c10::TensorImpl& mirror = *operand.mirror.unsafeGetTensorImpl();
      mirror.set_sizes_and_strides(tensor.sizes(), tensor.strides(), tensor.storage_offset());
      mirror._set_conj(tensor.is_conj());
      mirror._set_neg(tensor.is_neg());
      if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) mirror.set_wrapped_number(true);
    }
  }

  void note_uses() {
    const Lock lock(state_mutex);
    const std::uint64_t tick = queue_.clock.advance(queue_.number);
    queue_.poll.restart();
    if (!race_checking()) return;
    const auto use_of = [&](const Operand& operand) {
      return Use{operation_, &queue_, operand.write, where_, shape_of(operand.tensor), tick};
    };
    while (const std::optional<RaceReport> race = next_race()) {
      const Operand& operand = operands_[owners_[race->access]];
      reports.add_unordered(*race, use_of(operand), operand.block->pinned());
    }
    for (const Operand& operand : operands_) {
      if (!operand.touched || operand.block->pinned()) continue;
      operand.block->tenancy.note(use_of(operand));
    }
  }

  Queue& queue_;
  const std::string_view operation_;
  const SourceLine where_;
  std::vector<Operand> operands_;
  std::vector<Access> accesses_;
  std::vector<std::size_t> owners_;  // of each access, its operand
  std::exception_ptr failure_;
};

}  // namespace oarlock::pytorch
