#pragma once

#include <oarlock/backend.h>

namespace oarlock::backend::cpu {

/// Throws ErrorCode::unsupported if OARLOCK_CPU_LIBRARY names a file that is of no use.
void require_gemm();
/// False unless `library` is the one in use.
bool gemm_library_version(const char* library, OarlockVersion* version);

void add_gemm(OarlockBackend& table);

}  // namespace oarlock::backend::cpu
