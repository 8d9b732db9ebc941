// What every processor of the architecture has.
#include "cpu/gemm/kernels/kernel_set.hpp"

namespace oarlock::backend::cpu {

#if defined(__aarch64__)
constinit const KernelSet baseline_kernels = kernel_set("oarlock's NEON kernels");
#elif defined(__x86_64__)
constinit const KernelSet baseline_kernels = kernel_set("oarlock's SSE2 kernels");
#else
constinit const KernelSet baseline_kernels = kernel_set("oarlock's portable kernels");
#endif

}  // namespace oarlock::backend::cpu
