#pragma once

#include <string_view>
#include <utility>

#include <oarlock/constants.h>

namespace oarlock::backend::opencl {

/// The faults of particular drivers. A release that was not tried counts as having the fault.
struct Quirks {
  Quirks(std::string_view platform, OarlockVersion driver)
      : crashes_on_rectangles(platform == "Portable Computing Language" &&
                              std::pair(driver.major, driver.minor) < std::pair(7, 1)),
        finishes_early(platform == "rusticl" && driver.major < 25),
        unusable(platform == "rusticl" && driver.major == 22),
        takes_one_thread(platform == "Oclgrind"),
        misreports_command_buffers(platform == "Intel(R) OpenCL" && driver.major < 2026) {}

  /// On a rectangular copy between sub-buffers, as PoCL 3.1, 5.0 and 6.0 do.
  bool crashes_on_rectangles;
  /// clFinish ignores what clFlush has already sent, as in rusticl 22.
  bool finishes_early;
  /// That release also has no clock, and aborts on a bad binary.
  bool unusable;
  /// It runs kernels inside the calls that flush or wait, and aborts if two threads do.
  bool takes_one_thread;
  /// Intel's runtime calls its cl_khr_command_buffer 1.0.0, which need not tell its signatures.
  bool misreports_command_buffers;
};

}  // namespace oarlock::backend::opencl
