// Paddle has a fallback to the CPU of its own, which this replaces. Paddle's gives an operator's
// result new memory even where it works in place, so views stop sharing; and the code that calls
// kernels directly ignores it, and runs CPU kernels on device addresses.

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>

#include <paddle/phi/backends/context_pool.h>
#include <paddle/phi/backends/custom/custom_context.h>
#include <paddle/phi/core/selected_rows.h>
#include <paddle/phi/core/sparse_coo_tensor.h>
#include <paddle/phi/core/sparse_csr_tensor.h>
#include <paddle/phi/core/tensor_array.h>

#include "devices.hpp"
#include "errors.hpp"
#include "kernels.hpp"
#include "memory.hpp"

namespace oarlock::plugin {
namespace {

using Holder = std::shared_ptr<phi::Allocation>;

/// Bytes of an allocation.
struct Extent {
  std::int64_t begin = 0, end = 0;

  [[nodiscard]] std::size_t size() const { return end > begin ? end - begin : 0; }
  [[nodiscard]] bool covers(Extent other) const { return begin <= other.begin && other.end <= end; }
  void include(Extent other) {
    if (other.size() == 0) return;
    *this = size() == 0 ? other : Extent{std::min(begin, other.begin), std::max(end, other.end)};
  }
};

Extent whole(const phi::Allocation& allocation) {
  return {0, static_cast<std::int64_t>(allocation.size())};
}

// What a kernel may touch, whether it follows the tensor's strides or takes it for dense.
Extent extent_of(const phi::DenseTensor& tensor) {
  const phi::DenseTensorMeta& meta = tensor.meta();
  const Extent all = whole(*tensor.Holder());
  if (meta.dtype == phi::DataType::UNDEFINED || meta.dims.size() < 0) return all;
  std::int64_t count = 1, lowest = 0, highest = 0;
  for (int i = 0; i < meta.dims.size(); ++i) {
    if (meta.dims[i] <= 0) return meta.dims[i] == 0 ? Extent{} : all;
    count *= meta.dims[i];
    const std::int64_t reach = i < meta.strides.size() ? (meta.dims[i] - 1) * meta.strides[i] : 0;
    (reach < 0 ? lowest : highest) += reach;
  }
  const auto element = static_cast<std::int64_t>(phi::SizeOf(meta.dtype));
  const auto offset = static_cast<std::int64_t>(meta.offset);
  return {std::max(all.begin, offset + lowest * element),
          std::min(all.end, offset + std::max(count, highest + 1) * element)};
}

template <class Visit>
void for_each_dense(phi::TensorBase* tensor, const Visit& visit) {
  if (auto* dense = dynamic_cast<phi::DenseTensor*>(tensor)) {
    if (dense->Holder()) visit(*dense);
  } else if (auto* rows = dynamic_cast<phi::SelectedRows*>(tensor)) {
    for_each_dense(rows->mutable_value(), visit);
  } else if (auto* array = dynamic_cast<phi::TensorArray*>(tensor)) {
    for (phi::DenseTensor& item : *array) for_each_dense(&item, visit);
  } else if (auto* coo = dynamic_cast<phi::SparseCooTensor*>(tensor)) {
    for_each_dense(coo->mutable_indices(), visit);
    for_each_dense(coo->mutable_values(), visit);
  } else if (auto* csr = dynamic_cast<phi::SparseCsrTensor*>(tensor)) {
    for_each_dense(csr->mutable_crows(), visit);
    for_each_dense(csr->mutable_cols(), visit);
    for_each_dense(csr->mutable_values(), visit);
  }
}

// Another tensor on the same memory.
std::shared_ptr<phi::TensorBase> alias_of(const phi::TensorBase* tensor) {
  if (const auto* dense = dynamic_cast<const phi::DenseTensor*>(tensor)) {
    return std::make_shared<phi::DenseTensor>(*dense);
  }
  if (const auto* rows = dynamic_cast<const phi::SelectedRows*>(tensor)) {
    auto alias = std::make_shared<phi::SelectedRows>(rows->rows(), rows->height());
    *alias->mutable_value() = rows->value();
    return alias;
  }
  if (const auto* array = dynamic_cast<const phi::TensorArray*>(tensor)) {
    return std::make_shared<phi::TensorArray>(*array);
  }
  if (const auto* coo = dynamic_cast<const phi::SparseCooTensor*>(tensor)) {
    auto alias = std::make_shared<phi::SparseCooTensor>(*coo);
    alias->SetIndicesDict(coo->GetIndicesDict());
    return alias;
  }
  if (const auto* csr = dynamic_cast<const phi::SparseCsrTensor*>(tensor)) {
    return std::make_shared<phi::SparseCsrTensor>(*csr);
  }
  throw Error(ErrorCode::unsupported,
              "an operator was given a " + tensor->type_info().name() + ", which needs the CPU");
}

void set_holder(phi::DenseTensor& tensor, const Holder& holder) {
  tensor.MoveMemoryHolder();  // or Paddle compares the size with a shape that may be the result's
  tensor.ResetHolder(holder);
}

const phi::CustomContext& context_at(const phi::Place& place) {
  return static_cast<phi::CustomContext&>(*phi::DeviceContextPool::Instance().Get(place));
}

Stream stream_at(const phi::Place& place) {
  return stream_of(static_cast<C_Stream>(context_at(place).stream()), place.GetDeviceId());
}

std::byte* address_in(const phi::Allocation& allocation, Extent extent) {
  return static_cast<std::byte*>(allocation.ptr()) + extent.begin;
}

Range range_in(const phi::Allocation& device, Extent extent) {
  return find_range(device.place().GetDeviceId(), address_in(device, extent), extent.size());
}

void copy_to_device(const phi::Allocation& device, const phi::Allocation& host, Extent extent) {
  if (extent.size() == 0) return;
  upload(stream_at(device.place()), range_in(device, extent), address_in(host, extent));
}

// Zeroed host memory. A large one costs only the pages that are touched, as for one row of many.
Holder allocate_on_host(std::size_t bytes) {
  constexpr std::size_t large = 1 << 20, alignment = 64;
  void* address = nullptr;
  phi::Allocation::DeleterFnPtr release = nullptr;
  if (bytes >= large) {
    address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (address == MAP_FAILED) throw std::bad_alloc();
    release = [](phi::Allocation* self) { munmap(self->ptr(), self->size()); };
  } else if (bytes != 0) {
    address = std::memset(operator new (bytes, std::align_val_t{alignment}), 0, bytes);
    release = [](phi::Allocation* self) {
      operator delete (self->ptr(), std::align_val_t{alignment});
    };
  }
  phi::Allocation memory(address, bytes, release, phi::CPUPlace());
  return std::make_shared<phi::Allocation>(std::move(memory));
}

Holder allocate_on_device(const phi::Place& place, std::size_t bytes) {
  phi::DenseTensor tensor;
  tensor.Resize({static_cast<std::int64_t>(bytes)});
  context_at(place).Alloc(&tensor, phi::DataType::UINT8);
  return tensor.Holder();
}

/// An allocation of the device's and its stand-in on the host, in which tensors keep their offsets.
struct Mirror {
  Holder device, host;
  Extent fetched{};
  std::vector<std::byte> before{};  // the fetched bytes
  std::vector<Extent> results{};    // outputs that lie beyond them

  void fetch() {
    if (fetched.size() == 0) return;
    std::byte* const first = address_in(*host, fetched);
    download(stream_at(device->place()), first, range_in(*device, fetched));
    before.assign(first, first + fetched.size());
  }

  // Found by comparing, because some kernels write to what they declare as inputs.
  [[nodiscard]] Extent changed() const {
    constexpr std::int64_t step = 4096;
    Extent found;
    for (std::int64_t at = fetched.begin; at < fetched.end; at += step) {
      const Extent piece{at, std::min(at + step, fetched.end)};
      if (std::memcmp(address_in(*host, piece), &before[at - fetched.begin], piece.size()) != 0) {
        found.include(piece);
      }
    }
    return found;
  }

  void store() const {
    copy_to_device(*device, *host, changed());
    for (const Extent result : results) copy_to_device(*device, *host, result);
  }
};

/// Puts one call's tensors on the host for as long as it lives.
class Stage {
 public:
  explicit Stage(const Call& call) : place_(call.context->GetPlace()) {
    for (const auto& list : call.outputs) outputs_.insert(outputs_.end(), list.begin(), list.end());
  }
  Stage(const Stage&) = delete;
  Stage& operator=(const Stage&) = delete;
  ~Stage() {
    for_each_output([&](phi::DenseTensor& tensor) {
      const auto found = by_host_.find(tensor.Holder().get());
      if (found == by_host_.end() || !found->second.device) return;
      set_holder(tensor, found->second.device);
    });
  }

  void fetch(Call& call, bool whole_allocations) {
    const auto move = [&](phi::DenseTensor& tensor) { move_to_host(tensor, whole_allocations); };
    // Other threads may be reading the inputs, so the kernel gets aliases. Kernels tell that they
    // work in place by comparing addresses, so an input that is an output stays itself.
    for (auto& list : call.inputs) {
      for (const phi::TensorBase*& input : list) {
        if (input == nullptr || std::count(outputs_.begin(), outputs_.end(), input) != 0) continue;
        std::shared_ptr<phi::TensorBase>& alias = aliases_[input];
        if (!alias) alias = alias_of(input);
        for_each_dense(alias.get(), move);
        input = alias.get();
      }
    }
    for_each_output(move);
    for (auto& [host, mirror] : by_host_) mirror.fetch();
  }

  // A kernel's gradients come in the order of the inputs that they belong to.
  void keep_gradients_of_cpu_tensors(const Call& call) {
    for (std::size_t i = 0; i < std::min(call.inputs.size(), call.outputs.size()); ++i) {
      for (std::size_t j = 0; j < std::min(call.inputs[i].size(), call.outputs[i].size()); ++j) {
        const auto* input = dynamic_cast<const phi::DenseTensor*>(call.inputs[i][j]);
        const auto* gradient = dynamic_cast<const phi::DenseTensor*>(call.outputs[i][j]);
        if (input == nullptr || gradient == nullptr || !gradient->Holder()) continue;
        if (staying_.contains(input->Holder().get()) && input->place() == phi::CPUPlace() &&
            input->dims() == gradient->dims() && input->dtype() == gradient->dtype() &&
            !by_host_.contains(gradient->Holder().get())) {
          staying_.emplace(gradient->Holder().get(), gradient->Holder());
        }
      }
    }
  }

  void keep_new_results() {
    for_each_output([&](const phi::DenseTensor& tensor) {
      const Holder& host = tensor.Holder();
      if (!by_host_.contains(host.get())) staying_.emplace(host.get(), host);
    });
  }

  void store() {
    for_each_output([&](const phi::DenseTensor& tensor) {
      const Holder& host = tensor.Holder();
      if (staying_.contains(host.get()) || host->place() != phi::CPUPlace()) return;
      Mirror& mirror = by_host_.try_emplace(host.get(), Mirror{nullptr, host}).first->second;
      const Extent extent = extent_of(tensor);
      if (extent.size() != 0 && !mirror.fetched.covers(extent)) mirror.results.push_back(extent);
    });
    // All the memory comes first, so that running out of it changes nothing on the device.
    for (auto& [host, mirror] : by_host_) {
      if (mirror.device) continue;
      Extent used;
      for (const Extent result : mirror.results) used.include(result);
      mirror.device = allocate_on_device(place_, used.end);
      mirror.results = {used};
    }
    for (const auto& [host, mirror] : by_host_) mirror.store();
  }

 private:
  template <class Visit>
  void for_each_output(const Visit& visit) {
    for (phi::TensorBase* output : outputs_) for_each_dense(output, visit);
  }

  void move_to_host(phi::DenseTensor& tensor, bool whole_allocation) {
    const Holder holder = tensor.Holder();
    if (by_host_.contains(holder.get())) return;
    // A parameter that awaits its initializer has an allocation of no place.
    if (holder->place() == phi::CPUPlace() ||
        holder->place().GetType() == phi::AllocationType::UNDEFINED) {
      staying_.emplace(holder.get(), holder);
      return;
    }
    if (!is_ours(holder->place())) {
      throw Error(ErrorCode::invalid_argument, "an operator was given a tensor on " +
                                                   holder->place().DebugString() +
                                                   "; move it to this device first");
    }
    if (by_device_.empty()) place_ = holder->place();
    Mirror*& mirror = by_device_[holder.get()];
    if (mirror == nullptr) {
      const Holder host = allocate_on_host(holder->size());
      mirror = &by_host_.emplace(host.get(), Mirror{holder, host}).first->second;
    }
    mirror->fetched.include(whole_allocation ? whole(*holder) : extent_of(tensor));
    set_holder(tensor, mirror->host);
  }

  phi::Place place_;  // for new results: that of the first tensor on a device
  std::vector<phi::TensorBase*> outputs_;
  std::map<const phi::TensorBase*, std::shared_ptr<phi::TensorBase>> aliases_;
  std::map<const phi::Allocation*, Mirror> by_host_;
  std::map<const phi::Allocation*, Mirror*> by_device_;
  std::map<const phi::Allocation*, Holder> staying_;  // what was on the host from the start
};

}  // namespace

bool is_ours(const phi::Place& place) {
  return place.GetType() == phi::AllocationType::CUSTOM && place.GetDeviceType() == device_type;
}

bool any_on_device(const std::vector<const phi::TensorBase*>& tensors) {
  bool found = false;
  for (const phi::TensorBase* tensor : tensors) {
    for_each_dense(const_cast<phi::TensorBase*>(tensor),
                   [&](const phi::DenseTensor& dense) { found = found || is_ours(dense.place()); });
  }
  return found;
}

void run_staged(const HostKernel& kernel, Call call) {
  if (kernel.serves_cpu && std::none_of(call.inputs.begin(), call.inputs.end(), any_on_device)) {
    return run_on_cpu(kernel.cpu, call);
  }
  // A write through a view copies back the bytes between its elements too, which would undo
  // another thread's write to them.
  static auto* const one_at_a_time = new std::recursive_mutex;
  throwing([&] {
    Stage stage(call);  // outlives the lock: freeing a NumPy array's memory takes Python's
    const std::lock_guard lock(*one_at_a_time);
    stage.fetch(call, kernel.reaches_whole_allocations);
    run_dense(kernel, call);
    if (kernel.is_gradient) stage.keep_gradients_of_cpu_tensors(call);
    if (kernel.serves_cpu) stage.keep_new_results();
    stage.store();
  });
}

}  // namespace oarlock::plugin
