#pragma once

#include <cstddef>
#include <cstdint>

// The part of CNCL that we call. Every enum is an int, and every handle a void*.
namespace oarlock::backend::cambricon::cncl {

inline constexpr int float16_type = 0x10, bfloat16_type = 0x11, float32_type = 0x12;
inline constexpr int int8_type = 0x20, int32_type = 0x22, int64_type = 0x23, uint8_type = 0x30;
inline constexpr int in_progress = 0x06;

/// The SDK's constant for its size leaves the hash out.
struct CliqueId {
  char bytes[128];
  std::uint64_t hash;
};

}  // namespace oarlock::backend::cambricon::cncl

// clang-format off
#define OARLOCK_CNCL_FUNCTIONS(X) \
  X(cnclGetLibVersion, required, int(int*, int*, int*)) \
  X(cnclGetCliqueId, required, int(CliqueId*)) \
  X(cnclInitComms, required, int(void**, int, const int*, const int*, int, CliqueId*)) \
  X(cnclFreeComm, required, int(void*)) \
  X(cnclAbortComm, required, int(void*)) \
  X(cnclGetCommAsyncError, optional, int(void*)) \
  X(cnclGetCommCount, required, int(int*, void*)) \
  X(cnclGetCommRank, required, int(int*, void*)) \
  X(cnclGetCommDevice, required, int(int*, void*)) \
  X(cnclAllReduce, required, int(const void*, void*, size_t, int, int, void*, void*)) \
  X(cnclReduceScatter, required, int(const void*, void*, size_t, int, int, void*, void*)) \
  X(cnclAllGather, required, int(const void*, void*, size_t, int, void*, void*)) \
  X(cnclBroadcast, required, int(const void*, void*, size_t, int, int, void*, void*)) \
  X(cnclSend, required, int(void*, size_t, int, int, void*, void*)) \
  X(cnclRecv, required, int(void*, size_t, int, int, void*, void*)) \
  X(cnclGroupStart, optional, int()) \
  X(cnclGroupEnd, optional, int())
// clang-format on
