#include <string_view>

#include "base/format.hpp"
#include "base/sizes.hpp"
#include "base/text.hpp"
#include "common/entry.hpp"
#include "common/vendor_support.hpp"
#include "cuda/device.hpp"
#include "cuda/entries.hpp"
#include "cuda/libraries.hpp"
#include "cuda/memory.hpp"

namespace oarlock::backend::cuda {
namespace {

CUstream stream_for_handle(const Device& device, const Queue* queue) {
  return queue != nullptr ? queue->stream : device.blocking_stream;
}

/// `set_up` also undoes what an earlier stream's tasks did to it.
template <class Create, class SetUp>
void* take_handle(SpareHandles& spares, const Create& create, const SetUp& set_up) {
  void* handle = spares.take(create);
  try {
    set_up(handle);
  } catch (...) {
    spares.give_back(handle);
    throw;
  }
  return handle;
}

void set_up_cublas(void* handle, CUstream stream) {
  const Cublas& api = cublas();
  api.cublasSetStream_v2(handle, stream);
  api.cublasSetMathMode(handle, CUBLAS_DEFAULT_MATH);
  api.cublasSetPointerMode_v2(handle, CUBLAS_POINTER_MODE_HOST);
  if (api.cublasSetAtomicsMode) api.cublasSetAtomicsMode(handle, CUBLAS_ATOMICS_NOT_ALLOWED);
  if (api.cublasSetSmCountTarget) api.cublasSetSmCountTarget(handle, 0);
}

[[noreturn]] void fail_for_unknown_library(std::string_view library) {
  base::fail(ErrorCode::not_found, "there is no library {}; CUDA has cublas, cublaslt and cudnn",
             base::quoted(library));
}

void create_handle(Device* device, Queue* queue, std::string_view library, void** handle) {
  const RelaxedScope scope(*device);
  CUstream stream = stream_for_handle(*device, queue);
  if (library == "cublas") {
    *handle = take_handle(device->spare_cublas, cublas().cublasCreate_v2,
                          [&](void* taken) { set_up_cublas(taken, stream); });
  } else if (library == "cudnn") {
    *handle = take_handle(device->spare_cudnn, cudnn().cudnnCreate,
                          [&](void* taken) { cudnn().cudnnSetStream(taken, stream); });
  } else if (library == "cublaslt") {  // its calls take the stream and the workspace themselves
    *handle = device->spare_cublaslt.take(cublaslt().cublasLtCreate);
  } else {
    fail_for_unknown_library(library);
  }
}

// Its stream is about to be destroyed and its workspace reused, so it is made to forget both.
void give_back_handle(Device* device, std::string_view library, void* handle) {
  const RelaxedScope scope(*device, std::nothrow);
  if (library == "cublas") {
    cublas().cublasSetStream_v2.unchecked(handle, device->blocking_stream);
    device->spare_cublas.give_back(handle);
  } else if (library == "cudnn") {
    cudnn().cudnnSetStream.unchecked(handle, device->blocking_stream);
    device->spare_cudnn.give_back(handle);
  } else {
    device->spare_cublaslt.give_back(handle);
  }
}

void give_workspace(const Device& device, const OarlockWork* work, void* handle) {
  const std::uint64_t bytes = (device.architecture >= 90 ? 32 : 8) * base::mib;
  const OarlockMemory workspace = workspace_of(work, bytes);
  const ContextScope scope(device);
  cublas().cublasSetWorkspace_v2(handle, to_pointer(address_of(workspace)), bytes);
}

void bind_lent_handle(const Device& device, CUstream stream, std::string_view library,
                      void* handle) {
  const ContextScope scope(device);
  if (library == "cublas") {
    CUstream bound = nullptr;  // setting it, even to the same one, drops the owner's workspace
    cublas().cublasGetStream_v2(handle, &bound);
    if (bound != stream) cublas().cublasSetStream_v2(handle, stream);
  } else if (library == "cudnn") {
    cudnn().cudnnSetStream(handle, stream);
  } else if (library != "cublaslt") {
    fail_for_unknown_library(library);
  }
}

// A lent handle gets no workspace: its owner would go on using it after the pool took it back.
void prepare_handle(Device* device, const OarlockWork* work, Queue* queue, std::string_view library,
                    void* handle, std::int32_t lent) {
  if (lent != 0) {
    bind_lent_handle(*device, stream_for_handle(*device, queue), library, handle);
  } else if (library == "cublas") {
    give_workspace(*device, work, handle);
  }
}

}  // namespace

void destroy_spare_handles(const Device& device) {
  for (void* handle : device.spare_cublas.all()) cublas().cublasDestroy_v2.unchecked(handle);
  for (void* handle : device.spare_cudnn.all()) cudnn().cudnnDestroy.unchecked(handle);
  for (void* handle : device.spare_cublaslt.all()) cublaslt().cublasLtDestroy.unchecked(handle);
}

void add_handles(OarlockBackend& table) {
  table.create_handle = entry<&create_handle>;
  table.destroy_handle = entry<&give_back_handle>;
  table.prepare_handle = entry<&prepare_handle>;
}

}  // namespace oarlock::backend::cuda
