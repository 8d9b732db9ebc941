#pragma once

#include <string>
#include <string_view>

#include <oarlock/constants.h>

#include "opencl/loader.hpp"
#include "opencl/quirks.hpp"

namespace oarlock::backend::opencl {

/// A device as its platform lists it. Lasts for ever.
struct Listed {
  cl_platform_id platform;
  cl_device_id id;
  OarlockVersion version;
  std::string extensions;
  Quirks quirks;

  template <class T>
  [[nodiscard]] T get(cl_device_info name) const {
    return info<T>(cl.clGetDeviceInfo, id, name);
  }
  [[nodiscard]] bool has(std::string_view extension) const;
  [[nodiscard]] bool is_cpu() const;
  [[nodiscard]] bool computes_in(OarlockDataType type) const;
  [[nodiscard]] bool has_priorities() const;
};

const Listed& listed_device(int index);

}  // namespace oarlock::backend::opencl
