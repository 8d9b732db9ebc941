#pragma once

#include "cambricon/device.hpp"

namespace oarlock::backend::cambricon {

/// Throws, with the remedy, unless CNNL is installed with its matrix product.
void require_gemm();

bool describe_gemm(std::int32_t index, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info);
void check_gemm(Mlu* mlu, const OarlockBackendGemm* gemm);
void run_gemm(Mlu* mlu, const OarlockWork* work, const OarlockBackendGemm* gemm);
bool run_gemm_batch(Mlu* mlu, const OarlockWork* work, const OarlockBackendGemmBatch* batch);

}  // namespace oarlock::backend::cambricon
