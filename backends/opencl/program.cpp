#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "base/format.hpp"
#include "base/log.hpp"
#include "base/text.hpp"
#include "common/entry.hpp"
#include "opencl/command_buffer.hpp"
#include "opencl/device.hpp"
#include "opencl/entries.hpp"
#include "opencl/kernel.hpp"
#include "opencl/sealed_binary.hpp"

namespace oarlock::backend::opencl {
namespace {

struct Program {
  Owned<cl_program> native;
  std::mutex mutex{};
  std::string binary{};  // fetched when asked for, which may compile further
  std::map<std::string, std::unique_ptr<Kernel>> kernels{};
};

Program* build(const Device& device, Owned<cl_program> program, const std::string& options) {
  const cl_int status = cl.clBuildProgram.unchecked(program.get(), 1, &device.listed.id,
                                                    options.c_str(), nullptr, nullptr);
  const auto raw_log = info<std::string>(cl.clGetProgramBuildInfo, program.get(), device.listed.id,
                                         CL_PROGRAM_BUILD_LOG);
  const std::string_view log = base::trim(raw_log);
  if (status == CL_BUILD_PROGRAM_FAILURE || status == CL_INVALID_BINARY) {
    throw Error(ErrorCode::invalid_argument, base::format("the program does not compile:\n{}", log),
                status);
  }
  if (status == CL_INVALID_BUILD_OPTIONS) {
    throw Error(ErrorCode::invalid_argument,
                base::format("the compiler refuses the flags {}:\n{}", base::quoted(options), log),
                status);
  }
  if (status == CL_COMPILER_NOT_AVAILABLE) {
    throw Error(ErrorCode::unsupported, "the device has no compiler; use Program::load", status);
  }
  cl.clBuildProgram.check(status);
  if (!log.empty()) base::log(LogLevel::info, "OpenCL compiler: {}", log);
  return new Program{std::move(program)};
}

void compile_program(Device* device, const char* source, const char* const* flags,
                     std::size_t flag_count, void** program) {
  std::vector<std::string> options(flags, flags + flag_count);
  options.emplace_back("-cl-kernel-arg-info");
  Owned<cl_program> native(
      cl.clCreateProgramWithSource(device->context.get(), 1U, &source, nullptr));
  *program = build(*device, std::move(native), base::join(options, " "));
}

void load_program(Device* device, const char* given, std::size_t bytes, void** program) {
  const std::string_view unsealed = unseal({given, bytes});
  const auto* binary = reinterpret_cast<const unsigned char*>(unsealed.data());
  const std::size_t size = unsealed.size();
  const auto& create = cl.clCreateProgramWithBinary;
  cl_int status = CL_SUCCESS;
  Owned<cl_program> native(create.unchecked(device->context.get(), 1, &device->listed.id, &size,
                                            &binary, nullptr, &status));
  if (status == CL_INVALID_BINARY || status == CL_INVALID_VALUE) {
    throw Error(ErrorCode::invalid_argument,
                base::format("these {} bytes are not a binary for this device and driver; compile "
                             "the source again",
                             bytes),
                status);
  }
  if (status != CL_SUCCESS) fail_in_opencl(create.name, status);
  *program = build(*device, std::move(native), "");
}

void destroy_program(Device* /*device*/, Program* program) { delete program; }

void program_binary(Device* /*device*/, Program* program, const void** binary, std::size_t* bytes) {
  const std::lock_guard lock(program->mutex);
  if (program->binary.empty()) {
    cl_program native = program->native.get();
    std::string fetched(info<std::size_t>(cl.clGetProgramInfo, native, CL_PROGRAM_BINARY_SIZES),
                        '\0');
    char* destination = fetched.data();
    cl.clGetProgramInfo(native, CL_PROGRAM_BINARIES, sizeof destination, &destination, nullptr);
    program->binary = seal(fetched);
  }
  *binary = program->binary.data();
  *bytes = program->binary.size();
}

Owned<cl_kernel> create_kernel(cl_program program, const char* name) {
  cl_int status = CL_SUCCESS;
  Owned<cl_kernel> kernel(cl.clCreateKernel.unchecked(program, name, &status));
  if (status == CL_INVALID_KERNEL_NAME) {
    const auto list = info<std::string>(cl.clGetProgramInfo, program, CL_PROGRAM_KERNEL_NAMES);
    const auto names = base::split(list, ";");
    base::fail(ErrorCode::not_found, "the program has no kernel {}; it has {}", base::quoted(name),
               names.empty() ? "none" : base::join({names.begin(), names.end()}));
  }
  if (status != CL_SUCCESS) fail_in_opencl(cl.clCreateKernel.name, status);
  return kernel;
}

void find_kernel(Device* device, Program* program, const char* name, void** kernel) {
  const std::lock_guard lock(program->mutex);
  if (!program->kernels.contains(name)) {
    program->kernels.emplace(
        name, std::make_unique<Kernel>(*device, create_kernel(program->native.get(), name), name));
  }
  *kernel = program->kernels.at(name).get();
}

void max_group_size(Device* /*device*/, Kernel* kernel, std::uint64_t* threads) {
  *threads = kernel->max_group_size();
}

void check_launch(Device* /*device*/, const OarlockBackendLaunch* launch) {
  static_cast<Kernel*>(launch->kernel)->check(*launch);
}

void launch_kernel(Device* device, const OarlockWork* work, const OarlockBackendLaunch* launch) {
  Kernel& kernel = *static_cast<Kernel*>(launch->kernel);
  if (CommandBuffer* capture = capture_of(*work)) return kernel.record(*capture, *launch);
  issue(*device, work->queue, [&](cl_command_queue queue) { kernel.launch(queue, *launch); });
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

}  // namespace oarlock::backend::opencl
