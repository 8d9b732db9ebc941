// Compiles only if backends/opencl/clblast.hpp agrees with CLBlast's header, and
// command_buffer_abi.hpp with the revision that the Khronos header declares.

#define CL_ENABLE_BETA_EXTENSIONS

#include <clblast_c.h>

#include "opencl/clblast.hpp"
#include "opencl/command_buffer_abi.hpp"
#include "sdk_check/compare.hpp"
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

#ifdef CL_KHR_COMMAND_BUFFER_EXTENSION_NAME
template <class Ours, class Theirs>
constexpr bool serves = sdk::calls_as(std::add_pointer_t<Ours>{}, Theirs{}, Need::required);
template <class... Properties>
constexpr bool transfers_agree = serves<RecordCopy<Properties...>, clCommandCopyBufferKHR_fn>&&
    serves<RecordRectangle<Properties...>, clCommandCopyBufferRectKHR_fn>&&
        serves<RecordFill<Properties...>, clCommandFillBufferKHR_fn>;

static_assert(transfers_agree<> || transfers_agree<CommandProperties>);
static_assert(serves<CreateCommandBuffer, clCreateCommandBufferKHR_fn>);
static_assert(serves<UseCommandBuffer, clFinalizeCommandBufferKHR_fn>);
static_assert(serves<UseCommandBuffer, clReleaseCommandBufferKHR_fn>);
static_assert(serves<EnqueueCommandBuffer, clEnqueueCommandBufferKHR_fn>);
static_assert(serves<RecordKernel, clCommandNDRangeKernelKHR_fn>);
static_assert(command_buffer_capabilities == CL_DEVICE_COMMAND_BUFFER_CAPABILITIES_KHR);
static_assert(command_buffer_queue_properties ==
              CL_DEVICE_COMMAND_BUFFER_REQUIRED_QUEUE_PROPERTIES_KHR);
static_assert(can_be_pending_twice == CL_COMMAND_BUFFER_CAPABILITY_SIMULTANEOUS_USE_KHR);
static_assert(command_buffer_flags == CL_COMMAND_BUFFER_FLAGS_KHR);
static_assert(may_be_pending_twice == CL_COMMAND_BUFFER_SIMULTANEOUS_USE_KHR);
static_assert(incompatible_queue == CL_INCOMPATIBLE_COMMAND_QUEUE_KHR);
#endif

}  // namespace oarlock::backend::opencl
