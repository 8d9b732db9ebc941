// Gives PyTorch the device, and Python the few functions that it calls through ctypes.
#include <pthread.h>
#include <sys/stat.h>

#include <ATen/Context.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>

#include "allocators.hpp"
#include "attention.hpp"
#include "copy.hpp"
#include "device_constructor.hpp"
#include "fallback.hpp"
#include "guard.hpp"
#include "install.hpp"

namespace oarlock::pytorch {
namespace {

using torch::CppFunction;

class Hooks final : public at::PrivateUse1HooksInterface {
 public:
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return !setup.forked; }

  c10::DeviceIndex deviceCount() const override { return guard_.deviceCount(); }
  c10::DeviceIndex getCurrentDevice() const override { return Queues::current_device; }
  void setCurrentDevice(c10::DeviceIndex device) const override { exchangeDevice(device); }
  c10::DeviceIndex exchangeDevice(c10::DeviceIndex device) const override {
    return guard_.exchangeDevice({device_type, device}).index();
  }
  c10::DeviceIndex maybeExchangeDevice(c10::DeviceIndex device) const override {
    return exchangeDevice(device);
  }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex device) const override {
    return DeviceGenerator::default_for(device);
  }
  at::Generator getNewGenerator(c10::DeviceIndex device) const override {
    return DeviceGenerator::make(device);
  }

  at::Device getDeviceFromPtr(void* data) const override {
    const Block* block = blocks.find(data);
    TORCH_CHECK(block != nullptr && !block->pinned(),
                "this is not memory that PyTorch got from oarlock");
    return {device_type, block->tenancy.home->device};
  }
  bool isPinnedPtr(const void* data) const override { return blocks.find_pinned(data) != nullptr; }
  at::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator; }
  void resizePrivateUse1Bytes(const c10::Storage& storage, std::size_t bytes) const override {
    resize_storage(storage, bytes);
  }

 private:
  Guard guard_{device_type};
};

void refuse_layout(const c10::OperatorHandle& op, torch::jit::Stack* /*stack*/) {
  TORCH_CHECK_NOT_IMPLEMENTED(
      false, op.operator_name(),
      ": oarlock has only dense tensors, and no sparse, nested or quantized ones");
}

void install_operators() {
  using c10::DispatchKey;
  library("_", DispatchKey::PrivateUse1).fallback(CppFunction::makeFromBoxedFunction<run_on_cpu>());
  torch::Library& aten = library("aten", DispatchKey::PrivateUse1);
  aten.impl("empty.memory_format", empty);
  aten.impl("empty_strided", empty_strided);
  aten.impl("resize_", resize);
  aten.impl("set_", set_empty);
  aten.impl("set_.source_Storage_storage_offset", set_storage);
  aten.impl("_copy_from", copy_from);
  aten.impl("record_stream", record_stream);
  aten.impl("_has_compatible_shallow_copy_type", can_swap_data);
  library("aten", DispatchKey::AutogradPrivateUse1)
      .impl("_has_compatible_shallow_copy_type", can_swap_data);
  // These have kernels for every device, which fail or which round otherwise than the CPU's.
  for (const char* name : {"convolution", "convolution_backward", "_convolution",
                           "native_layer_norm", "native_group_norm", "addr", "addr.out"}) {
    aten.impl(name, CppFunction::makeFromBoxedFunction<run_on_cpu>());
  }
  // Otherwise resolving the bit would be a copy that asks to resolve the bit.
  for (const DispatchKey key : {DispatchKey::Conjugate, DispatchKey::Negative}) {
    library("aten", key).impl("_copy_from", CppFunction::makeFallthrough());
  }
  for (const DispatchKey key :
       {DispatchKey::SparsePrivateUse1, DispatchKey::SparseCsrPrivateUse1,
        DispatchKey::NestedTensorPrivateUse1, DispatchKey::QuantizedPrivateUse1}) {
    library("_", key).fallback(CppFunction::makeFromBoxedFunction<refuse_layout>());
  }
}

void install_device() {
  c10::impl::registerDeviceGuard(device_type, new Guard(device_type));
  c10::SetAllocator(device_type, &device_allocator);
  at::setHostAllocator(device_type, &pinned_allocator);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
  at::globalContext().lazyInitDevice(device_type);
  install_operators();
  install_attention();
  install_autocast();
  // An operator is the one way to give Python a generator without PyTorch's Python headers.
  auto* ours =
      new torch::Library(torch::Library::FRAGMENT, "oarlock", std::nullopt, __FILE__, __LINE__);
  ours->def("default_generator(int device) -> Generator?", [](std::int64_t device) {
    return DeviceGenerator::default_for(static_cast<c10::DeviceIndex>(device));
  });
  ::pthread_atfork([] { state_mutex.lock(); }, [] { state_mutex.unlock(); },
                   [] {
                     setup.forked = true;
                     state_mutex.unlock();
                   });
}

void make_on_our_device(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  c10::IValue& device =
      *(stack->end() - static_cast<std::ptrdiff_t>(op.schema().arguments().size()) +
        op.schema().argumentIndexWithName("device").value());
  device = c10::Device(device_type,
                       device.isDevice() ? device.toDevice().index() : c10::DeviceIndex{-1});
  op.redispatchBoxed(device_keys, stack);
}

// Every factory ends in one of a few operators. So with those redirected, "cuda" means our device
// on every thread, and inside PyTorch too.
void stand_in_for_cuda() {
  struct Quiet final : c10::WarningHandler {
    void process(const c10::Warning& /*that_a_kernel_is_replaced*/) override {}
  } quiet;
  const c10::WarningUtils::WarningHandlerGuard guard(&quiet);
  setup.type_name = "cuda";
  c10::impl::registerDeviceGuard(c10::kCUDA, new Guard(c10::kCUDA));
  torch::Library& aten = library("aten", c10::DispatchKey::CUDA);
  for (const char* name : {"empty.memory_format", "empty_strided", "tril_indices", "triu_indices",
                           "_efficientzerotensor"}) {
    aten.impl(name, CppFunction::makeFromBoxedFunction<make_on_our_device>());
  }
  for (const auto key : {c10::DispatchKey::SparseCUDA, c10::DispatchKey::SparseCsrCUDA}) {
    torch::Library& sparse = library("aten", key);
    for (const char* name : {"empty.memory_format", "_sparse_coo_tensor_with_dims",
                             "_sparse_coo_tensor_with_dims_and_tensors"}) {
      sparse.impl(name, CppFunction::makeFromBoxedFunction<refuse_layout>());
    }
  }
}

std::string& tally = *new std::string;
bool owns_tally = false;

// Runs after all of Python has ended, so that the races of its exit handlers and threads count.
void fail_if_raced() {
  if (setup.forked) return;
  std::size_t count = reports.count();
  if (struct stat file{}; owns_tally && ::stat(tally.c_str(), &file) == 0) {
    count = std::max<std::size_t>(count, file.st_size);
  }
  if (count == 0) return;
  if (owns_tally) std::fprintf(stderr, "oarlock: found %zu race%s\n", count, count == 1 ? "" : "s");
  try {
    stop_trace();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "oarlock: %s\n", error.what());
  }
  std::fflush(nullptr);
  ::_exit(1);
}

/// Null, or why it failed.
template <class Body>
const char* guarded(Body body) noexcept {
  static thread_local std::string failure;
  try {
    body();
    return nullptr;
  } catch (const c10::Error& error) {
    failure = error.what_without_backtrace();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  return failure.c_str();
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

const char* oarlock_torch_install(const char* const* devices, const char* const* library_folders) {
  return guarded([&] {
    for (; *devices != nullptr; ++devices) setup.devices.emplace_back(*devices);
    TORCH_CHECK(setup.devices.size() <= Queues::most_devices, "oarlock gives PyTorch at most ",
                Queues::most_devices, " devices");
    for (; *library_folders != nullptr; ++library_folders)
      script.add_library_folder(*library_folders);
    install_device();
  });
}

const char* oarlock_torch_stand_in_for_cuda(void* device_class, void* revise_device) {
  return guarded([&] {
    stand_in_for_cuda();
    revise_constructor(device_class, revise_device);
  });
}

const char* oarlock_torch_note_python_for_cuda(const char* operator_name) {
  return guarded([&] {
    const Lock lock(state_mutex);
    with_python_for_cuda.emplace(operator_name);
  });
}

/// PyTorch's own takes no subclass of its Event.
const char* oarlock_torch_elapsed_time(void* start, void* end, double* milliseconds) {
  return guarded([&] { *milliseconds = Guard(device_type).elapsedTime(start, end, -1); });
}

const char* oarlock_torch_print_races(const char* main_file, const char* tally_file, int is_first) {
  return guarded([&] {
    script.set_main_file(main_file);
    reports.print_from_now_on(tally = tally_file);
    owns_tally = is_first != 0;
    std::atexit(fail_if_raced);
  });
}

const char* oarlock_torch_fail_if_raced() { return guarded(fail_if_raced); }

const char* oarlock_torch_enter_backward() {
  return guarded([] { script.enter_backward(); });
}

const char* oarlock_torch_leave_backward() {
  return guarded([] { script.leave_backward(); });
}

/// The file's name lasts for ever.
const char* oarlock_torch_line(const char** file, int* line) {
  return guarded([&] {
    const SourceLine where = script.line();
    *file = where.file;
    *line = where.line;
  });
}

const char* oarlock_torch_set_origin(const char* file, int line) {
  return guarded([&] { Script::origin = {file, line}; });
}

const char* oarlock_torch_give_to_group(int device, int stream) {
  return guarded([&] {
    Queue& queue = queues.get(static_cast<c10::DeviceIndex>(device), stream);
    const Lock lock(state_mutex);
    queue.of_group = true;
  });
}

const char* oarlock_torch_pin(void* address, std::size_t bytes) {
  return guarded([&] { PinnedAllocator::pin(address, bytes); });
}

const char* oarlock_torch_unpin(void* address) {
  return guarded([&] { PinnedAllocator::unpin(address); });
}

/// Work that touches nothing.
const char* oarlock_torch_sleep() {
  return guarded([] { Launch(queues.current(), "_sleep", script.line()).run([] {}); });
}

/// The host reads or writes an array. Its strides are in bytes, and none is negative. With `stamp`,
/// it only asks: that becomes 0 for no race, and otherwise a number that each useful wait changes.
const char* oarlock_torch_touch(const char* operation, const void* address, int write,
                                const std::int64_t* sizes, const std::int64_t* strides, int axes,
                                int element_bytes, const char* type, std::uint64_t* stamp) {
  return guarded([&] {
    if (!race_checking()) return;
    const c10::IntArrayRef shape(sizes, axes);
    const auto race = host_race(
        address, Footprint(shape, c10::IntArrayRef(strides, axes), element_bytes, 1), write != 0);
    if (stamp != nullptr) {
      const Lock lock(state_mutex);
      *stamp = race ? 1 + host_clock.total() : 0;
      return;
    }
    if (!race) return;
    report_host_race(
        *race, {operation, nullptr, write != 0, script.line(), {type, c10::DimVector(shape)}});
    reports.raise();
  });
}
}
#pragma GCC visibility pop

}  // namespace oarlock::pytorch
