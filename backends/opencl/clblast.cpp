#include "opencl/clblast.hpp"

#include <memory>

#include "base/dynamic_library.hpp"
#include "base/process.hpp"

namespace oarlock::backend::opencl {
namespace {

const Clblast* load_clblast() {
  const auto library = base::DynamicLibrary::open({
      .variable = "OARLOCK_CLBLAST_LIBRARY",
      .names = {"libclblast.so.1", "libclblast.so"},
      .remedy = "install CLBlast (libclblast1)",
  });
  base::arm_exit_hook();
  auto api = std::make_unique<Clblast>();
  const auto require = [&](auto&... functions) { (functions.bind(library, Need::required), ...); };
  require(api->f16.gemm, api->f16.scratch_bytes, api->f32.gemm, api->f32.scratch_bytes,
          api->f64.gemm, api->f64.scratch_bytes, api->f16.gemv, api->f32.gemv, api->f64.gemv,
          api->CLBlastClearCache);
  const auto find = [&](auto&... functions) { (functions.bind(library, Need::optional), ...); };
  find(api->f16.gemm_batch, api->f32.gemm_batch, api->f64.gemm_batch);
  return api.release();
}

}  // namespace

const Clblast& clblast() {
  static const Clblast* api = load_clblast();
  return *api;
}

}  // namespace oarlock::backend::opencl
