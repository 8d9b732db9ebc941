// Compiles only if backends/opencl/clblast.hpp agrees with CLBlast's header.

#include <clblast_c.h>

#include "opencl/clblast.hpp"
#include "support/same_abi.hpp"

namespace oarlock::backend::opencl {

using test::same_abi;

static_assert(clblast_row_major == CLBlastLayoutRowMajor);
static_assert(clblast_plain == CLBlastTransposeNo && clblast_transposed == CLBlastTransposeYes);
static_assert(same_abi<decltype(&CLBlastHgemmWithTempBuffer), ClblastGemm<std::uint16_t>*>);
static_assert(same_abi<decltype(&CLBlastSgemmWithTempBuffer), ClblastGemm<float>*>);
static_assert(same_abi<decltype(&CLBlastDgemmWithTempBuffer), ClblastGemm<double>*>);
static_assert(same_abi<decltype(&CLBlastHgemmStridedBatched), ClblastGemmBatch<std::uint16_t>*>);
static_assert(same_abi<decltype(&CLBlastSgemmStridedBatched), ClblastGemmBatch<float>*>);
static_assert(same_abi<decltype(&CLBlastDgemmStridedBatched), ClblastGemmBatch<double>*>);
static_assert(same_abi<decltype(&CLBlastHgemv), ClblastGemv<std::uint16_t>*>);
static_assert(same_abi<decltype(&CLBlastSgemv), ClblastGemv<float>*>);
static_assert(same_abi<decltype(&CLBlastDgemv), ClblastGemv<double>*>);
static_assert(same_abi<decltype(&CLBlastHGemmTempBufferSize), ClblastScratchBytes*>);
static_assert(same_abi<decltype(&CLBlastSGemmTempBufferSize), ClblastScratchBytes*>);
static_assert(same_abi<decltype(&CLBlastDGemmTempBufferSize), ClblastScratchBytes*>);
static_assert(
    same_abi<decltype(&CLBlastClearCache), decltype(Clblast{}.CLBlastClearCache.function)>);

}  // namespace oarlock::backend::opencl
