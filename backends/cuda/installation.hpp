#pragma once

#include <string>
#include <vector>

#include "base/dynamic_library.hpp"

// Where NVIDIA's libraries and headers are: in pip's wheels, or in a toolkit.
namespace oarlock::backend::cuda {

struct ToolkitLibrary {
  const char* product;             ///< "cuBLAS"
  const char* variable;            ///< "OARLOCK_CUBLAS_LIBRARY"
  std::vector<std::string> names;  ///< Those that the driver can run, newest first.
  const char* package;             ///< Its own folder under nvidia/, where it has one: "cublas".
  /// Whether its wheel's name ends with CUDA's release from 13 on too, as all did before.
  bool wheel_names_release = false;
  /// The stem of a library that must come from the same wheel: "libcublasLt".
  const char* companion = nullptr;
};

/// The variable's file; else a copy already in the process; else a wheel's; else the system's. A
/// process holds one library of each name, so a system's older one, loaded first, would also be
/// given to a framework that was built for the wheel's. Throws ErrorCode::not_found.
base::DynamicLibrary open_toolkit_library(const ToolkitLibrary& library);

/// The folders of cuda_fp16.h and the other headers for kernels, those nearest to NVRTC first.
std::vector<std::string> header_folders(const std::string& nvrtc_folder, int nvrtc_major);

}  // namespace oarlock::backend::cuda
