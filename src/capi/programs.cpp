#include "capi/handles.hpp"

namespace oarlock::capi {
namespace {

Matrix matrix_from(const OarlockMatrix* given) {
  const OarlockMatrix matrix = read(given);
  return {.data = from_c(matrix.data),
          .rows = matrix.rows,
          .columns = matrix.columns,
          .type = type_from(matrix.type),
          .row_stride = matrix.row_stride,
          .transpose = matrix.transpose != 0,
          .batch = matrix.batch != 0 ? matrix.batch : 1,
          .batch_stride = matrix.batch_stride};
}

Dim dim_from(const uint64_t (&sizes)[3]) { return {sizes[0], sizes[1], sizes[2]}; }

template <class CArgument, class CAccess>
void launch_from_c(OarlockStream* stream, OarlockKernel* kernel, const OarlockLaunchShape* shape,
                   const CArgument* arguments, size_t argument_count, const CAccess* also,
                   size_t also_count) {
  const OarlockLaunchShape given = read(OARLOCK_NEED(shape));
  base::SmallVector<Access, 8> memory;
  base::SmallVector<KernelArgument, 12> list;
  memory.reserve(argument_count);  // the list points into it
  for (const CArgument& argument : OARLOCK_SPAN(arguments, argument_count)) {
    if (argument.access != nullptr) {
      list.push_back({&memory.push_back(from_c(*argument.access))});
    } else {
      list.push_back(
          {nullptr, {static_cast<const std::byte*>(OARLOCK_NEED(argument.value)), argument.bytes}});
    }
  }
  OARLOCK_OF(stream).launch_with(
      AccessList(OARLOCK_SPAN(also, also_count)), OARLOCK_OF(kernel),
      {dim_from(given.groups), dim_from(given.group_size), static_cast<size_t>(given.shared_bytes)},
      list);
}

}  // namespace
}  // namespace oarlock::capi

using namespace oarlock;
using namespace oarlock::capi;

OarlockStatus oarlock_program_compile(OarlockDevice* device, const char* source,
                                      const OarlockProgramOptions* options,
                                      OarlockProgram** program) {
  return guarded([&] {
    const OarlockProgramOptions given = read(options);
    ProgramOptions own;
    for (const char* flag : OARLOCK_SPAN(given.flags, given.flag_count))
      own.flags.emplace_back(OARLOCK_NEED(flag));
    OARLOCK_GIVE(program, Program::compile(OARLOCK_OF(device), OARLOCK_NEED(source), own));
  });
}

OarlockStatus oarlock_program_load(OarlockDevice* device, const void* binary, size_t bytes,
                                   OarlockProgram** program) {
  return guarded([&] {
    const std::span image(static_cast<const std::byte*>(OARLOCK_NEED(binary)), bytes);
    OARLOCK_GIVE(program, Program::load(OARLOCK_OF(device), image));
  });
}

OarlockStatus oarlock_program_share(OarlockProgram* program, OarlockProgram** same) {
  return guarded([&] { OARLOCK_GIVE(same, OARLOCK_OF(program)); });
}

OarlockStatus oarlock_program_identity(OarlockProgram* program, size_t* identity) {
  return guarded([&] { *OARLOCK_NEED(identity) = identity_of(OARLOCK_OF(program)); });
}

void oarlock_program_destroy(OarlockProgram* program) { delete program; }

OarlockStatus oarlock_program_device(OarlockProgram* program, OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, OARLOCK_OF(program).device()); });
}

OarlockStatus oarlock_program_binary(OarlockProgram* program, uint8_t* items, size_t capacity,
                                     size_t* count) {
  return guarded([&] {
    write_list(items, capacity, count, OARLOCK_OF(program).binary(),
               [](std::byte byte) { return static_cast<uint8_t>(byte); });
  });
}

OarlockStatus oarlock_program_kernel(OarlockProgram* program, const char* name,
                                     OarlockKernel** kernel) {
  return guarded([&] { OARLOCK_GIVE(kernel, OARLOCK_OF(program).kernel(OARLOCK_NEED(name))); });
}

OarlockStatus oarlock_kernel_host(const char* name, OarlockHostKernelFunction body, void* data,
                                  OarlockRelease release, OarlockKernel** kernel) {
  UserData owned(data, release);
  return guarded([&] {
    auto run = [body = OARLOCK_NEED(body), owned = std::move(owned)](const HostLaunch& launch) {
      OarlockThreadPool threads{{launch.threads}};
      const auto& [groups, size, shared_bytes] = launch.shape;
      const OarlockHostLaunch theirs{
          sizeof theirs, {groups.x, groups.y, groups.z}, {size.x, size.y, size.z},
          shared_bytes,  launch.arguments.data(),        launch.arguments.size(),
          &threads};
      const CallbackScope scope;
      scope.finish(body(&theirs, owned.get()));
    };
    OARLOCK_GIVE(kernel, Kernel::host(OARLOCK_NEED(name), std::move(run)));
  });
}

OarlockStatus oarlock_kernel_share(OarlockKernel* kernel, OarlockKernel** same) {
  return guarded([&] { OARLOCK_GIVE(same, OARLOCK_OF(kernel)); });
}

OarlockStatus oarlock_kernel_identity(OarlockKernel* kernel, size_t* identity) {
  return guarded([&] { *OARLOCK_NEED(identity) = identity_of(OARLOCK_OF(kernel)); });
}

void oarlock_kernel_destroy(OarlockKernel* kernel) { delete kernel; }

OarlockStatus oarlock_kernel_name(OarlockKernel* kernel, const char** name) {
  return guarded([&] { *OARLOCK_NEED(name) = lasting(OARLOCK_OF(kernel).name()); });
}

OarlockStatus oarlock_kernel_max_group_size(OarlockKernel* kernel, uint64_t* threads) {
  return guarded([&] { *OARLOCK_NEED(threads) = OARLOCK_OF(kernel).max_group_size(); });
}

OarlockStatus oarlock_stream_launch(OarlockStream* stream, OarlockKernel* kernel,
                                    const OarlockLaunchShape* shape,
                                    const OarlockKernelArgument* arguments, size_t argument_count,
                                    const OarlockAccess* also, size_t also_count) {
  return guarded(
      [&] { launch_from_c(stream, kernel, shape, arguments, argument_count, also, also_count); });
}

OarlockStatus oarlock_stream_launch_parts(OarlockStream* stream, OarlockKernel* kernel,
                                          const OarlockLaunchShape* shape,
                                          const OarlockPartKernelArgument* arguments,
                                          size_t argument_count, const OarlockPartAccess* also,
                                          size_t also_count) {
  return guarded(
      [&] { launch_from_c(stream, kernel, shape, arguments, argument_count, also, also_count); });
}

OarlockStatus oarlock_gemm(OarlockStream* stream, const OarlockMatrix* c, const OarlockMatrix* a,
                           const OarlockMatrix* b, double alpha, double beta,
                           const OarlockGemmOptions* options) {
  return guarded([&] {
    const OarlockGemmOptions given = read(options);
    gemm(OARLOCK_OF(stream), matrix_from(OARLOCK_NEED(c)), matrix_from(OARLOCK_NEED(a)),
         matrix_from(OARLOCK_NEED(b)),
         {alpha, beta, given.allow_reduced_precision != 0, or_empty(given.label)}, callers_line());
  });
}

OarlockStatus oarlock_gemm_support(OarlockDevice* device, OarlockDataType c, OarlockDataType a,
                                   OarlockDataType b, OarlockSupport* support) {
  return guarded([&] {
    *OARLOCK_NEED(support) = static_cast<OarlockSupport>(
        gemm_support(OARLOCK_OF(device), type_from(c), type_from(a), type_from(b)));
  });
}

OarlockStatus oarlock_gemm_provider(OarlockDevice* device, OarlockDataType c, OarlockDataType a,
                                    OarlockDataType b, const char** provider) {
  return guarded([&] {
    *OARLOCK_NEED(provider) =
        lasting(gemm_provider(OARLOCK_OF(device), type_from(c), type_from(a), type_from(b)));
  });
}
