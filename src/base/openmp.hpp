#pragma once

#include "base/affinity.hpp"

namespace oarlock::base {

/// Told to bind, OpenMP divides the processors that the job was given into places, and pins the
/// main thread to the first. If `main_thread` is such a place, this gives all of them. Otherwise,
/// as after the program has chosen a mask of its own, it gives `main_thread`.
CpuMask undo_openmp_binding(const CpuMask& main_thread);

}  // namespace oarlock::base
