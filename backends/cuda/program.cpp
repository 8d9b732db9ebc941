#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/format.hpp"
#include "base/small_vector.hpp"
#include "base/text.hpp"
#include "common/entry.hpp"
#include "common/launch_limits.hpp"
#include "cuda/compiler.hpp"
#include "cuda/device.hpp"
#include "cuda/entries.hpp"
#include "cuda/image.hpp"
#include "cuda/memory.hpp"

namespace oarlock::backend::cuda {
namespace {

struct Kernel {
  std::string name;
  CUfunction function = nullptr;
  LaunchLimits limits;
  /// Shared memory beyond this needs the kernel to opt in first.
  std::atomic<std::uint64_t> shared_bytes_allowed{0};
  /// Drivers before 12.4 do not tell.
  std::optional<std::vector<std::size_t>> parameter_bytes;
};

struct Program {
  std::string image;  // a string, since the driver reads PTX up to a null
  CUmodule module = nullptr;
  std::mutex mutex;
  std::map<std::string, std::unique_ptr<Kernel>> kernels;
};

const char* remedy_for_image(int status) {
  switch (status) {
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_INVALID_PTX:
    case CUDA_ERROR_INVALID_SOURCE:
      return "give valid PTX, a cubin or a fat binary";
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
      return "build it for this architecture";
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
      return "its PTX is newer than the driver, so update the driver or give a cubin";
    default:
      return nullptr;
  }
}

Program* load_image(const Device& device, std::string image) {
  auto program = std::make_unique<Program>();
  program->image = std::move(image);
  std::string log(16 << 10, '\0');
  int options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void* values[] = {log.data(), reinterpret_cast<void*>(log.size() - 1)};
  const RelaxedScope scope(device);
  const auto& load = driver.cuModuleLoadDataEx;
  const int status = load.unchecked(&program->module, program->image.c_str(), 2, options, values);
  if (const char* remedy = remedy_for_image(status)) {
    throw Error(ErrorCode::invalid_argument,
                base::format("cannot load the binary on this sm_{} GPU; {} ({}){}{}",
                             device.architecture, remedy, describe_status(load.name, status),
                             log[0] != '\0' ? ":\n" : "", log.c_str()),
                status);
  }
  load.check(status);
  return program.release();
}

void compile_program(Device* device, const char* source, const char* const* flags,
                     std::size_t flag_count, void** program) {
  *program = load_image(*device, compile(source, {flags, flag_count}, device->architecture));
}

void load_program(Device* device, const char* binary, std::size_t bytes, void** program) {
  check_image_is_whole({binary, bytes});
  *program = load_image(*device, std::string(binary, bytes));
}

void unload_program(void* dropped) {
  const std::unique_ptr<Program> program(static_cast<Program*>(dropped));
  driver.cuModuleUnload(program->module);
}

void destroy_program(Device* device, Program* program) {
  const RelaxedScope scope(*device, std::nothrow);
  device->releases.release(unload_program, program);
}

void program_binary(Device* /*device*/, Program* program, const void** binary, std::size_t* bytes) {
  *binary = program->image.data();
  *bytes = program->image.size();
}

std::vector<std::size_t> parameter_bytes_of(CUfunction function) {
  std::vector<std::size_t> sizes;
  for (;;) {
    std::size_t offset = 0, bytes = 0;
    const int status = driver.cuFuncGetParamInfo.unchecked(function, sizes.size(), &offset, &bytes);
    if (status == CUDA_ERROR_INVALID_VALUE) return sizes;  // past the last one
    driver.cuFuncGetParamInfo.check(status);
    sizes.push_back(bytes);
  }
}

void read_limits(const Device& device, Kernel& kernel) {
  const auto of_device = [&](int attribute) -> std::uint64_t {
    return attribute_of(device.handle, attribute);
  };
  const auto of_kernel = [&](int attribute) -> std::uint64_t {
    int value = 0;
    driver.cuFuncGetAttribute(&value, attribute, kernel.function);
    return value;
  };
  const std::uint64_t fixed = of_kernel(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  const std::uint64_t usual =
      std::max(fixed, of_device(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK));
  const std::uint64_t most =
      std::max(usual, of_device(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
  kernel.shared_bytes_allowed = usual - fixed;
  kernel.limits = {
      .groups = {of_device(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X),
                 of_device(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y),
                 of_device(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z)},
      .group_size = {of_device(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X),
                     of_device(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y),
                     of_device(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z)},
      .group_threads = of_kernel(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
      .shared_bytes = most - fixed,
  };
}

std::unique_ptr<Kernel> make_kernel(const Device& device, CUmodule module, const char* name) {
  auto kernel = std::make_unique<Kernel>();
  kernel->name = name;
  const RelaxedScope scope(device);
  const int status = driver.cuModuleGetFunction.unchecked(&kernel->function, module, name);
  if (status == CUDA_ERROR_NOT_FOUND) {
    base::fail(ErrorCode::not_found,
               "the program has no kernel {}; declare it extern \"C\", or give its mangled name",
               base::quoted(name));
  }
  driver.cuModuleGetFunction.check(status);
  read_limits(device, *kernel);
  if (driver.cuFuncGetParamInfo) kernel->parameter_bytes = parameter_bytes_of(kernel->function);
  return kernel;
}

void find_kernel(Device* device, Program* program, const char* name, void** kernel) {
  const std::lock_guard lock(program->mutex);
  auto found = program->kernels.find(name);
  if (found == program->kernels.end()) {
    found = program->kernels.emplace(name, make_kernel(*device, program->module, name)).first;
  }
  *kernel = found->second.get();
}

void max_group_size(Device* /*device*/, Kernel* kernel, std::uint64_t* threads) {
  *threads = kernel->limits.most_along_x();
}

void check_argument(const Device& device, const Kernel& kernel, std::size_t index,
                    const OarlockBackendArgument& argument) {
  const OarlockMemory* memory = argument.memory;
  const std::size_t bytes = memory != nullptr ? sizeof(CUdeviceptr) : argument.bytes;
  if (kernel.parameter_bytes && (*kernel.parameter_bytes)[index] != bytes) {
    base::fail(ErrorCode::invalid_argument,
               "argument {} of kernel \"{}\" has {} bytes, but was given {} of {} bytes", index,
               kernel.name, (*kernel.parameter_bytes)[index],
               memory != nullptr ? "an address" : "a value", bytes);
  }
  if (memory == nullptr || memory->device != nullptr || argument.bytes == 0) return;
  const ContextScope scope(device);
  if (!is_pinned(*memory, argument.bytes)) {
    base::fail(ErrorCode::invalid_argument,
               "argument {} of kernel \"{}\" is host memory that is not pinned; copy it to the "
               "device, or take it from Stream::allocate_host",
               index, kernel.name);
  }
}

void check_launch(Device* device, const OarlockBackendLaunch* launch) {
  Kernel& kernel = *static_cast<Kernel*>(launch->kernel);
  kernel.limits.check(kernel.name, *launch);
  if (kernel.parameter_bytes) {
    check_argument_count(kernel.name, kernel.parameter_bytes->size(), *launch);
  }
  for (std::size_t i = 0; i < launch->argument_count; ++i) {
    check_argument(*device, kernel, i, *launch->arguments[i]);
  }
  if (launch->shared_bytes > kernel.shared_bytes_allowed) {
    const RelaxedScope scope(*device);
    driver.cuFuncSetAttribute(kernel.function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                              static_cast<int>(kernel.limits.shared_bytes));
    kernel.shared_bytes_allowed = kernel.limits.shared_bytes;
  }
}

void launch_kernel(Device* device, const OarlockWork* work, const OarlockBackendLaunch* launch) {
  base::SmallVector<CUdeviceptr, 16> addresses;
  base::SmallVector<void*, 16> values;
  addresses.reserve(launch->argument_count);  // the values point into it
  for (std::size_t i = 0; i < launch->argument_count; ++i) {
    const OarlockBackendArgument& argument = *launch->arguments[i];
    values.push_back(argument.memory != nullptr ? &addresses.push_back(address_of(*argument.memory))
                                                : const_cast<void*>(argument.value));
  }
  const std::uint64_t *groups = launch->groups, *size = launch->group_size;
  issue(*device, work->queue, [&](CUstream stream) {
    driver.cuLaunchKernel(static_cast<Kernel*>(launch->kernel)->function, groups[0], groups[1],
                          groups[2], size[0], size[1], size[2], launch->shared_bytes, stream,
                          launch->argument_count != 0 ? values.data() : nullptr, nullptr);
  });
}

}  // namespace

void add_program(OarlockBackend& table) {
  table.compile_program = entry<&compile_program>;
  table.load_program = entry<&load_program>;
  table.destroy_program = entry<&destroy_program>;
  table.program_binary = entry<&program_binary>;
  table.find_kernel = entry<&find_kernel>;
  table.max_group_size = entry<&max_group_size>;
  table.check_launch = entry<&check_launch>;
  table.launch = entry<&launch_kernel>;
}

}  // namespace oarlock::backend::cuda
