#include "cpu/gemm/kernels/kernel_set.hpp"

namespace oarlock::backend::cpu {

constinit const KernelSet avx2_kernels = kernel_set("oarlock's AVX2 kernels");

}  // namespace oarlock::backend::cpu
