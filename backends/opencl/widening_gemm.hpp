#pragma once

#include <mutex>

#include "common/vendor_support.hpp"
#include "opencl/loader.hpp"

namespace oarlock::backend::opencl {

/// Our own kernels for 16-bit floats. They widen each element as they load it and sum in f32, so
/// they need no extension and no scratch memory. A batch is one launch.
class WideningGemm {
 public:
  WideningGemm(cl_context context, cl_device_id device) : context_(context), device_(device) {}

  /// Any mix of f32, f16 and bf16.
  static bool takes(OarlockDataType c, OarlockDataType a, OarlockDataType b);

  /// No side may span 2^31 elements. The first call compiles the kernels.
  void enqueue(cl_command_queue queue, const StoredGemm& gemm);

 private:
  struct Kernels {
    Owned<cl_kernel> tiles, along_columns, along_rows;
    std::size_t side = 0;  // a group has side * side threads
  };

  Kernels compile(std::size_t side) const;
  Kernels compile_widest() const;

  cl_context context_;
  cl_device_id device_;
  std::mutex mutex_;  // arguments are state of a kernel, from the first one set to the enqueue
  Kernels kernels_;
};

}  // namespace oarlock::backend::opencl
