#pragma once

#include <cstdint>

// The part of HCCL that we call. Every enum is an int, and every handle a void*.
namespace oarlock::backend::ascend::hccl {

inline constexpr int int8_type = 0, int32_type = 2, float16_type = 3, float32_type = 4;
inline constexpr int int64_type = 5, uint8_type = 7, float64_type = 10, bfloat16_type = 11;
inline constexpr int sending = 0, receiving = 1;

struct RootInfo {
  char bytes[4108];
};

struct Item {
  int direction;
  void* buffer;
  std::uint64_t count;
  int type;
  std::uint32_t peer;
};

}  // namespace oarlock::backend::ascend::hccl

// clang-format off
#define OARLOCK_HCCL_FUNCTIONS(X) \
  X(HcclGetRootInfo, required, int(RootInfo*)) \
  X(HcclCommInitRootInfo, required, int(uint32_t, const RootInfo*, uint32_t, void**)) \
  X(HcclCommDestroy, required, int(void*)) \
  X(HcclGetRankSize, required, int(void*, uint32_t*)) \
  X(HcclGetRankId, required, int(void*, uint32_t*)) \
  X(HcclGetCommAsyncError, optional, int(void*, int*)) \
  X(HcclGetErrorString, optional, const char*(int)) \
  X(HcclAllReduce, required, int(void*, void*, uint64_t, int, int, void*, void*)) \
  X(HcclReduceScatter, required, int(void*, void*, uint64_t, int, int, void*, void*)) \
  X(HcclAllGather, required, int(void*, void*, uint64_t, int, void*, void*)) \
  X(HcclBroadcast, required, int(void*, uint64_t, int, uint32_t, void*, void*)) \
  X(HcclSend, required, int(void*, uint64_t, int, uint32_t, void*, void*)) \
  X(HcclRecv, required, int(void*, uint64_t, int, uint32_t, void*, void*)) \
  X(HcclBatchSendRecv, required, int(Item*, uint32_t, void*, void*))
// clang-format on
