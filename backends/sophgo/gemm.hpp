#pragma once

#include "common/vendor_support.hpp"
#include "sophgo/device.hpp"

namespace oarlock::backend::sophgo {

/// Throws, with the remedy, unless bmcv is installed and computes products on `chip`.
void require_gemm(std::uint32_t chip);

UniformGemm gemm_types(std::uint32_t chip);
void check_gemm(Tpu* tpu, const OarlockBackendGemm* gemm);
void run_gemm(Tpu* tpu, const OarlockWork* work, const OarlockBackendGemm* gemm);

}  // namespace oarlock::backend::sophgo
