// Look-up by name and version, and the texts of errors.
#include <dlfcn.h>

#include "fakes/cuda/common.hpp"

namespace fake::cuda {
namespace {

struct Since {
  std::string_view name;
  int version;
};

// When a function became its "_v2" form, where that was not with 64-bit sizes in 3.2.
constexpr Since revisions[] = {
    {"cuCtxGetDevice", 13000},         {"cuCtxSynchronize", 13000},
    {"cuStreamGetCtx", 12050},         {"cuGetProcAddress", 12000},
    {"cuDeviceGetUuid", 9020},         {"cuDevicePrimaryCtxRelease", 7000},
    {"cuDevicePrimaryCtxReset", 7000}, {"cuDevicePrimaryCtxSetFlags", 7000},
    {"cuCtxPushCurrent", 4000},        {"cuCtxPopCurrent", 4000},
    {"cuStreamDestroy", 4000},         {"cuEventDestroy", 4000},
    {"cuMemHostRegister", 6050},       {"cuStreamBeginCapture", 10010},
    {"cuMemcpyBatchAsync", 13000},     {"cuStreamGetCaptureInfo", 11030},
    {"cuGraphExecUpdate", 12000},      {"cuGraphGetEdges", 12030}};

// When the functions with a prefix first appeared. The first match counts.
constexpr Since introductions[] = {{"cuStreamGetDevice", 12080},
                                   {"cuMemcpyBatchAsync", 12080},
                                   {"cuGraphInstantiateWithParams", 12000},
                                   {"cuGraphInstantiateWithFlags", 11040},
                                   {"cuGraphUpload", 11010},
                                   {"cuGraphExecUpdate", 10020},
                                   {"cuGraph", 10000},
                                   {"cuMemExport", 10020},
                                   {"cuMemImport", 10020},
                                   {"cuStreamGetCaptureInfo", 10010},
                                   {"cuStreamBeginCapture", 10000},
                                   {"cuFuncLoad", 12040},
                                   {"cuFuncGetParamInfo", 12040},
                                   {"cuStreamGetId", 12000},
                                   {"cuLaunchKernelEx", 11060},
                                   {"cuMemAllocAsync", 11020},
                                   {"cuMemFreeAsync", 11020},
                                   {"cuEventRecordWithFlags", 11010},
                                   {"cuMemRetainAllocationHandle", 11000},
                                   {"cuMemGetAccess", 10020},
                                   {"cuMemAddress", 10020},
                                   {"cuMemCreate", 10020},
                                   {"cuMemRelease", 10020},
                                   {"cuMemMap", 10020},
                                   {"cuMemUnmap", 10020},
                                   {"cuMemSetAccess", 10020},
                                   {"cuMemGetAllocation", 10020},
                                   {"cuThreadExchange", 10010},
                                   {"cuLaunchHostFunc", 10000},
                                   {"cuStreamIsCapturing", 10000},
                                   {"cuStreamEndCapture", 10000},
                                   {"cuStreamGetCtx", 9020},
                                   {"cuFuncSetAttribute", 9000},
                                   {"cuDevicePrimaryCtx", 7000},
                                   {"cuPointerGetAttributes", 7000},
                                   {"cuGetError", 6000},
                                   {"cuStreamCreateWithPriority", 5050},
                                   {"cuCtxGetStreamPriorityRange", 5050},
                                   {"cuLaunchKernel", 4000},
                                   {"cuCtxSetCurrent", 4000},
                                   {"cuCtxGetCurrent", 4000},
                                   {"cuMemcpyPeer", 4000},
                                   {"cuMemcpyAsync", 4000}};

void* own_symbol(const std::string& name) {
  Dl_info info = {};
  dladdr(revisions, &info);
  void* library = dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  void* symbol = dlsym(library, name.c_str());
  dlclose(library);
  return symbol;
}

int introduced_in(std::string_view name) {
  for (const Since& entry : introductions) {
    if (name.starts_with(entry.name)) return entry.version;
  }
  return 2000;
}

int wrong_signature() {
  return driver("an old signature", [] {
    refuse(codes().invalid_value, "the function was fetched for a version with another signature");
  });
}

void* symbol_for(const std::string& name, int version) {
  int revised_in = 3020;
  for (const Since& revision : revisions) {
    if (revision.name == name) revised_in = revision.version;
  }
  if (name == "cuStreamGetCaptureInfo" && version >= 12030) return own_symbol(name + "_v3");
  void* plain = own_symbol(name);
  void* revised = own_symbol(name + "_v2");
  if (revised == nullptr) return plain;
  if (version >= revised_in) return revised;
  return plain != nullptr ? plain : reinterpret_cast<void*>(wrong_signature);
}

struct ErrorText {
  int code;
  const char *name, *text;
};

constexpr ErrorText error_texts[] = {
    {0, "CUDA_SUCCESS", "no error"},
    {1, "CUDA_ERROR_INVALID_VALUE", "invalid argument"},
    {2, "CUDA_ERROR_OUT_OF_MEMORY", "out of memory"},
    {3, "CUDA_ERROR_NOT_INITIALIZED", "not initialised"},
    {4, "CUDA_ERROR_DEINITIALIZED", "shutting down"},
    {100, "CUDA_ERROR_NO_DEVICE", "no device"},
    {101, "CUDA_ERROR_INVALID_DEVICE", "invalid device"},
    {200, "CUDA_ERROR_INVALID_IMAGE", "invalid image"},
    {201, "CUDA_ERROR_INVALID_CONTEXT", "invalid context"},
    {304, "CUDA_ERROR_OPERATING_SYSTEM", "a system call failed"},
    {400, "CUDA_ERROR_INVALID_HANDLE", "invalid handle"},
    {500, "CUDA_ERROR_NOT_FOUND", "symbol not found"},
    {600, "CUDA_ERROR_NOT_READY", "not ready"},
    {700, "CUDA_ERROR_ILLEGAL_ADDRESS", "illegal memory access"},
    {712, "CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED", "pinned already"},
    {713, "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED", "not pinned"},
    {801, "CUDA_ERROR_NOT_SUPPORTED", "not supported"},
    {803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH", "the driver's parts do not match"},
    {900, "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "not allowed during a capture"},
    {901, "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED", "an earlier error spoilt the capture"}};

int describe(int code, const char* ErrorText::*field, const char** result) {
  *result = nullptr;
  for (const ErrorText& entry : error_texts) {
    if (entry.code == code) *result = entry.*field;
  }
  return *result != nullptr ? 0 : driver_codes.invalid_value;
}

}  // namespace

FAKE_API int cuGetErrorName(int code, const char** name) {
  return describe(code, &ErrorText::name, name);
}

FAKE_API int cuGetErrorString(int code, const char** text) {
  return describe(code, &ErrorText::text, text);
}

FAKE_API int cuGetProcAddress_v2(const char* name, void** function, int version,
                                 std::uint64_t flags, int* found) {
  void* symbol = name != nullptr ? symbol_for(name, version) : nullptr;
  return unstarted_driver.uncounted(__func__, [&] {
    const std::string_view base = &out(name);
    if (version > fake_generation) decline(codes().invalid_value);
    if (flags != 1) violation("%s is fetched without the legacy-stream flag", name);
    const bool known = symbol != nullptr && !base.ends_with("_v2") && !base.ends_with("_v3");
    const bool too_new = version < introduced_in(base);
    out(function) = known && !too_new ? symbol : nullptr;
    if (found != nullptr) *found = !known ? 1 : too_new ? 2 : 0;
  });
}

// The way to the driver's private interfaces, of which the fake has none. The real NVRTC asks for
// one, and reads the table's size whatever the answer.
FAKE_API int cuGetExportTable(const void** table, const void* /*id*/) {
  static const std::size_t empty_table[64] = {};
  *table = empty_table;
  return 500;  // CUDA_ERROR_NOT_FOUND
}

FAKE_API int cuGetProcAddress(const char* name, void** function, int version, std::uint64_t flags) {
  return cuGetProcAddress_v2(name, function, version, flags, nullptr);
}

}  // namespace fake::cuda
