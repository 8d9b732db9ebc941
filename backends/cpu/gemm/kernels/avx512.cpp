#include "cpu/gemm/kernels/kernel_set.hpp"

namespace oarlock::backend::cpu {

constinit const KernelSet avx512_kernels = kernel_set("oarlock's AVX-512 kernels");

}  // namespace oarlock::backend::cpu
