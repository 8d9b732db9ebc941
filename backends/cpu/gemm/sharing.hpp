#pragma once

#include <oarlock/backend.h>

#include "common/host_product.hpp"
#include "cpu/gemm/library.hpp"
#include "cpu/gemm/processor.hpp"

namespace oarlock::backend::cpu {

/// Shares the products out among the stream's threads, and returns when all are done. `library` may
/// be null.
void multiply_on_threads(const OarlockWork& work, const Processor& processor,
                         const GemmLibrary* library, const HostBatch& given);

}  // namespace oarlock::backend::cpu
