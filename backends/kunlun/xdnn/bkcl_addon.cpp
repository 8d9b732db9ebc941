#include "bkcl_addon.h"

#include <cstring>

#if __has_include(<xpu/bkcl.h>)
#include <xpu/bkcl.h>
#else
#include <bkcl.h>
#endif

namespace {

OarlockBkclResult result_of(const char* call, BKCLResult_t status) {
  if (status == BKCL_SUCCESS) return {};
  const char* meaning = "internal error";
  if (status == BKCL_INVALID_ARGUMENT) meaning = "invalid argument";
  if (status == BKCL_RUNTIME_ERROR) meaning = "a call into the runtime failed";
  if (status == BKCL_SYSTEM_ERROR) meaning = "a system call failed; it needs a network interface";
  return {call, meaning, static_cast<int>(status)};
}

#define CALL(function, ...) result_of(#function, function(__VA_ARGS__))

BKCLContext_t context_of(void* communicator) { return static_cast<BKCLContext_t>(communicator); }

OarlockBkclResult make_id(void* id) {
  BKCLUniqueId made{};
  const OarlockBkclResult result = CALL(bkcl_get_unique_id, &made);
  std::memcpy(id, &made, sizeof made);
  return result;
}

OarlockBkclResult create(const void* id, int rank, int size, void** communicator) {
  BKCLUniqueId copy;
  std::memcpy(&copy, id, sizeof copy);
  BKCLContext_t made = nullptr;
  const OarlockBkclResult result = CALL(bkcl_init_rank, &made, rank, size, &copy);
  *communicator = made;
  return result;
}

OarlockBkclResult describe(void* communicator, int* rank, int* size) {
  const OarlockBkclResult result = CALL(bkcl_comm_user_rank, context_of(communicator), rank);
  return result.call != nullptr ? result : CALL(bkcl_comm_count, context_of(communicator), size);
}

OarlockBkclResult abort_now(void* communicator) {
  return CALL(bkcl_comm_abort, context_of(communicator));
}

OarlockBkclResult destroy(void* communicator) {
  return CALL(bkcl_destroy_context, context_of(communicator));
}

OarlockBkclResult run(const OarlockBackendCollective* call, void* to, void* from, void* queue) {
  constexpr BKCLDataType types[] = {BKCL_FLOAT, BKCL_FLOAT64, BKCL_FLOAT16, BKCL_BFLOAT16,
                                    BKCL_UINT8, BKCL_UINT8,   BKCL_INT32,   BKCL_INT64};
  constexpr BKCLOp reductions[] = {BKCL_ADD, BKCL_PRODUCT, BKCL_MIN, BKCL_MAX};
  const BKCLDataType type = types[call->type];
  const BKCLOp how = reductions[call->reduction];
  BKCLContext_t ranks = context_of(call->communicator);
  auto stream = static_cast<XPUStream>(queue);
  const size_t sent = call->source_count, received = call->destination_count;
  const auto send = [&] { return CALL(bkcl_send, ranks, from, sent, call->to, type, stream); };
  const auto receive = [&] {
    return CALL(bkcl_recv, ranks, to, received, call->from, type, stream);
  };
  switch (call->kind) {
    case OARLOCK_ALL_REDUCE:
      return CALL(bkcl_all_reduce, ranks, from, to, sent, type, how, stream);
    case OARLOCK_REDUCE_SCATTER:
      return CALL(bkcl_reduce_scatter, ranks, from, to, received, type, how, stream);
    case OARLOCK_ALL_GATHER:
      return CALL(bkcl_all_gather, ranks, from, sent, to, type, stream);
    case OARLOCK_BROADCAST:
      return CALL(bkcl_broadcast, ranks, from, to, sent, type, call->root, stream);
    case OARLOCK_SEND:
      return send();
    case OARLOCK_RECEIVE:
      return receive();
    default:
      OarlockBkclResult result = result_of("bkcl_group_start", bkcl_group_start());
      if (result.call != nullptr) return result;
      result = send();
      if (result.call == nullptr) result = receive();
      const OarlockBkclResult ended = result_of("bkcl_group_end", bkcl_group_end());
      return result.call != nullptr ? result : ended;
  }
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const OarlockBkcl* oarlock_bkcl() {
  static const OarlockBkcl functions{sizeof(OarlockBkcl),
                                     sizeof(BKCLUniqueId),
                                     make_id,
                                     create,
                                     describe,
                                     abort_now,
                                     destroy,
                                     run};
  return &functions;
}
