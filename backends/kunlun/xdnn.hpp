#pragma once

#include "kunlun/device.hpp"

// The entries that need the XDNN add-on, which is loaded on first use.
namespace oarlock::backend::kunlun {

/// Throws, with the remedy, unless the add-on is there and has a matrix product.
void require_gemm();

bool describe_gemm(std::int32_t index, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info);
void check_gemm(Xpu* xpu, const OarlockBackendGemm* gemm);
void run_gemm(Xpu* xpu, const OarlockWork* work, const OarlockBackendGemm* gemm);

void create_handle(Xpu* xpu, VendorQueue* queue, const char* library, void** handle);
void destroy_handle(Xpu* xpu, const char* library, void* handle);
void prepare_handle(Xpu* xpu, const OarlockWork* work, VendorQueue* queue, const char* library,
                    void* handle, std::int32_t lent);

}  // namespace oarlock::backend::kunlun
