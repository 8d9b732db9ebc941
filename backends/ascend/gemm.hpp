#pragma once

#include "ascend/device.hpp"

namespace oarlock::backend::ascend {

/// Throws, with the remedy, unless this chip and this installation have aclnn's matrix operators.
void require_gemm();

bool describe_gemm(std::int32_t index, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info);
void check_gemm(Npu* npu, const OarlockBackendGemm* gemm);
void run_gemm(Npu* npu, const OarlockWork* work, const OarlockBackendGemm* gemm);
bool run_gemm_batch(Npu* npu, const OarlockWork* work, const OarlockBackendGemmBatch* batch);

}  // namespace oarlock::backend::ascend
