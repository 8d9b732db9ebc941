// What oarlock.paddle loads: it gives Paddle the device and its kernels.

#include <algorithm>
#include <deque>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

#include <paddle/phi/backends/device_manager.h>
#include <paddle/phi/core/kernel_context.h>

#include "devices.hpp"
#include "errors.hpp"
#include "kernels.hpp"
#include "memory.hpp"
#include "mends.hpp"

namespace oarlock::plugin {
namespace {

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), name) != names.end();
}

bool reaches_whole_allocations(std::string_view name) {
  return name.starts_with("index_elementwise_") || is_among(name, {"set", "strided_copy"});
}

bool follows_strides(std::string_view name) {
  return reaches_whole_allocations(name) || is_among(name, {"contiguous", "depend", "share_data"});
}

bool has_master_weights(std::string_view name) {
  return is_among(name, {"adadelta", "adagrad", "adam", "adamax", "adamw", "asgd", "fused_adam",
                         "lamb", "lars_momentum", "merged_adam", "merged_momentum", "momentum",
                         "nadam", "radam", "rmsprop", "rprop", "sgd"});
}

// Not where the result depends on the type's own bits, or shares memory with an input.
bool can_widen(std::string_view name, const phi::KernelArgsDef& parameters) {
  const auto dense = [](const auto& list) {
    return std::all_of(list.begin(), list.end(), [](const phi::TensorArgDef& parameter) {
      return std::string_view(parameter.type_index.name()).find("DenseTensor") != std::string::npos;
    });
  };
  return dense(parameters.input_defs()) && dense(parameters.output_defs()) &&
         !follows_strides(name) && !name.starts_with("save") && !name.starts_with("load") &&
         !is_among(name, {"check_memory_continue", "coalesce_tensor", "nextafter"});
}

bool can_stage(const phi::KernelKey& key, const phi::Kernel& kernel) {
  return key.backend() == phi::Backend::CPU && key.layout() != phi::DataLayout::STRIDED &&
         kernel.GetKernelRegisteredType() == phi::KernelRegisteredType::FUNCTION &&
         can_read_calls(kernel.args_def());
}

const HostKernel& keep(HostKernel kernel) {
  static auto* const kept = new std::deque<HostKernel>;
  return kept->emplace_back(std::move(kernel));
}

phi::Kernel make_kernel(HostKernel host, const phi::KernelKey& key) {
  const HostKernel& kernel = keep(std::move(host));
  phi::Kernel made(
      [&kernel](phi::KernelContext* context) {
        run_staged(kernel, read_call(kernel.cpu.args_def(), *context));
      },
      make_entry(kernel));
  made.get_kerneltype_forvar_fn_ = kernel.cpu.get_kerneltype_forvar_fn_;
  phi::KernelArgsDef& parameters = *made.mutable_args_def() = kernel.cpu.args_def();
  for (phi::TensorArgDef& input : parameters.input_defs())
    input.backend = phi::Backend::ALL_BACKEND;
  for (phi::TensorArgDef& output : parameters.output_defs()) {
    output.backend = key.backend();
    if (kernel.widened && output.dtype == phi::DataType::FLOAT32) output.dtype = key.dtype();
  }
  return made;
}

void add_kernels_named(const std::string& name, phi::KernelKeyMap& kernels, phi::Backend backend) {
  const auto has = [&](phi::Backend where, phi::DataLayout layout, phi::DataType type) {
    return kernels.find({where, layout, type}) != kernels.end();
  };
  const auto add = [&](const phi::Kernel& cpu, phi::DataLayout layout, phi::DataType type,
                       bool widened) {
    // Paddle has some kernels for every plugin, such as its views, and a vendor's may be there too.
    if (has(phi::Backend::CUSTOM, layout, type) || has(backend, layout, type)) return;
    const phi::KernelKey key(backend, layout, type);
    kernels[key] = make_kernel({cpu, reaches_whole_allocations(name), follows_strides(name),
                                widened, has_master_weights(name), name.ends_with("_grad")},
                               key);
  };

  std::vector<std::pair<phi::KernelKey, phi::Kernel>> on_cpu;
  for (const auto& [key, kernel] : kernels) {
    if (can_stage(key, kernel)) on_cpu.emplace_back(key, kernel);
  }
  for (const auto& [key, kernel] : on_cpu) {
    if (key.dtype() != phi::DataType::FLOAT32 || !can_widen(name, kernel.args_def())) continue;
    for (const phi::DataType half : {phi::DataType::FLOAT16, phi::DataType::BFLOAT16}) {
      if (has_master_weights(name) || !has(phi::Backend::CPU, key.layout(), half)) {
        add(kernel, key.layout(), half, true);
      }
    }
  }
  for (const auto& [key, kernel] : on_cpu) {
    // A float32 master gradient has float16 or bfloat16 ones added to it.
    add(kernel, key.layout(), key.dtype(), name == "add" && key.dtype() == phi::DataType::FLOAT32);
  }
}

// Paddle's operators choose a kernel by their tensors, but a static graph chooses by the current
// device, whatever it is then fed. And a leaf's gradient is added to with the kernel of the place
// where it is, wherever the new one comes from. So the CPU's kernels must check their tensors.
void guard_cpu_kernels_named(const std::string& name, phi::KernelKeyMap& kernels) {
  if (name.starts_with("memcpy")) return;
  for (auto& [key, kernel] : kernels) {
    if (!can_stage(key, kernel)) continue;
    const HostKernel& host = keep({.cpu = kernel,
                                   .reaches_whole_allocations = reaches_whole_allocations(name),
                                   .follows_strides = follows_strides(name),
                                   .serves_cpu = true});
    kernel = phi::Kernel(
        [&host](phi::KernelContext* context) {
          const auto inputs = context->InputsBetween<phi::TensorBase>(0, context->InputsSize());
          if (!any_on_device(inputs)) return host.cpu(context);
          run_staged(host, read_call(host.cpu.args_def(), *context));
        },
        name == "add" ? make_entry(host) : host.cpu.GetVariadicKernelFn<void*>());
    kernel.get_kerneltype_forvar_fn_ = host.cpu.get_kerneltype_forvar_fn_;
    kernel.check_if_onednn_kernel_support_ = host.cpu.check_if_onednn_kernel_support_;
    *kernel.mutable_args_def() = host.cpu.args_def();
  }
}

void add_kernels() {
  const phi::Backend backend = paddle::experimental::StringToBackend(device_type);
  for (auto& [name, kernels] : phi::KernelFactory::Instance().kernels()) {
    add_kernels_named(name, kernels, backend);
    guard_cpu_kernels_named(name, kernels);
  }
}

C_Status get_properties(C_Device device, void* properties) {
  return throwing([&] {
    const DeviceInfo& info = device_at(device->id).info();
    const Version capability = info.compute_capability.value_or(Version{});
    *static_cast<phi::DeviceProp*>(properties) = {info.name,
                                                  capability.major,
                                                  capability.minor,
                                                  info.memory_bytes,
                                                  info.compute_units.value_or(0),
                                                  false,
                                                  false};
  });
}

// The device has nothing of its own to add to a profile; OARLOCK_TRACE shows its work.
void add_profiler(C_DeviceInterface& table) {
  const auto nothing = [](auto...) { return C_SUCCESS; };
  table.profiler_initialize = nothing;
  table.profiler_finalize = nothing;
  table.profiler_prepare_tracing = nothing;
  table.profiler_start_tracing = nothing;
  table.profiler_stop_tracing = nothing;
  table.profiler_collect_trace_data = nothing;
}

template <class T>
void combine(const Stream& stream, const Range& x, float alpha, const Range& y, float beta) {
  std::vector<T> from(x.view.size() / sizeof(T)), to(from.size());
  download(stream, from.data(), x);
  download(stream, to.data(), y);
  for (std::size_t i = 0; i < to.size(); ++i) {
    to[i] =
        static_cast<T>(alpha * static_cast<double>(from[i]) + beta * static_cast<double>(to[i]));
  }
  upload(stream, y, to.data());
}

// y = alpha x + beta y, with which Paddle adds up the gradients of sparse tensors.
C_Status axpby(C_Device device, C_Stream handle, C_DataType type, std::size_t count, float alpha,
               void* x, float beta, void* y) {
  const auto as = [&]<class T>(T, std::size_t parts) {
    const std::size_t bytes = count * parts * sizeof(T);
    combine<T>(stream_of(handle, device->id), find_range(device->id, x, bytes), alpha,
               find_range(device->id, y, bytes), beta);
  };
  return throwing([&] {
    switch (type) {
      case FLOAT16:
        return as(phi::dtype::float16{}, 1);
      case BFLOAT16:
        return as(phi::dtype::bfloat16{}, 1);
      case FLOAT32:
        return as(float{}, 1);
      case FLOAT64:
        return as(double{}, 1);
      case COMPLEX64:
        return as(float{}, 2);
      case COMPLEX128:
        return as(double{}, 2);
      default:
        throw Error(ErrorCode::unsupported, "gradients of integers cannot be added up");
    }
  });
}

void add_device_type(int launched_ranks) {
  auto table = std::make_unique<C_DeviceInterface>();
  table->size = sizeof(C_DeviceInterface);
  table->get_device_properties = get_properties;
  table->blas_axpby = axpby;
  add_devices(*table);
  add_memory(*table);
  add_collectives(*table, launched_ranks);
  add_profiler(*table);

  std::string type = device_type, variant;
  CustomRuntimeParams parameters{};
  parameters.size = sizeof parameters;
  parameters.interface = table.get();
  parameters.version = {PADDLE_CUSTOM_RUNTIME_MAJOR_VERSION, PADDLE_CUSTOM_RUNTIME_MINOR_VERSION,
                        PADDLE_CUSTOM_RUNTIME_PATCH_VERSION};
  parameters.device_type = type.data();
  parameters.sub_device_type = variant.data();
  // Given no handle, Paddle does not unload the library at exit.
  phi::LoadCustomRuntimeLib(parameters, std::move(table), type, nullptr);
}

// Returns null, or what went wrong.
template <class Work>
const char* problem_of(const Work& work) {
  thread_local std::string problem;
  try {
    work();
    return nullptr;
  } catch (const std::exception& error) {
    problem = error.what();
    return problem.c_str();
  }
}

}  // namespace

/// Called once, just before Paddle lists its devices.
extern "C" [[gnu::visibility("default")]] const char* oarlock_paddle_load(int launched_ranks) {
  return problem_of([&] {
    add_device_type(launched_ranks);
    add_kernels();
    mend_paddle();
  });
}

/// Called with Python's lock held.
extern "C" [[gnu::visibility("default")]] const char* oarlock_paddle_pass_gradients_on(
    void* leaf, void* source) {
  return problem_of([&] { pass_gradients_on(leaf, source); });
}

extern "C" [[gnu::visibility("default")]] const char* oarlock_paddle_mark_batch(int opening) {
  return problem_of([&] { mark_batch(opening != 0); });
}

extern "C" [[gnu::visibility("default")]] const char* oarlock_paddle_announce_group(
    int index, int id, const int* members, int count) {
  return problem_of([&] { announce_group(index, id, {members, members + count}); });
}

extern "C" [[gnu::visibility("default")]] const char* oarlock_paddle_finish() {
  return problem_of(finish_streams);
}

/// Paddle's table has no entry for this.
extern "C" [[gnu::visibility("default")]] const char* oarlock_paddle_time_between(
    C_Event start, C_Event end, double* milliseconds) {
  return problem_of([&] {
    *milliseconds = std::chrono::duration<double, std::milli>(time_between(start, end)).count();
  });
}

}  // namespace oarlock::plugin
