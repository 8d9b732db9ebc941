// HCCL. It has no abort, so queued work that waits for a dead peer ends by HCCL_EXEC_TIMEOUT.
// aclrtStreamAbort is no substitute: it only pauses the running task, so its memory stays in use,
// and it discards the events that other streams wait for.
#include "ascend/collectives.hpp"

#include <map>
#include <mutex>

#include "ascend/device.hpp"
#include "ascend/hccl_abi.hpp"
#include "ascend/runtime.hpp"
#include "base/process.hpp"
#include "common/collectives.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::ascend {
namespace hccl {
namespace {

struct Library {
  OARLOCK_SYMBOLS(OARLOCK_HCCL_FUNCTIONS)
};

const Library& api() {
  static const Library loaded = [] {
    Library functions;
    functions.bind(open_beside(acl().folder, {.variable = "OARLOCK_HCCL_LIBRARY",
                                              .names = {"libhccl.so"},
                                              .remedy = "install CANN's HCCL package"}));
    return functions;
  }();
  return loaded;
}

constexpr StatusMeaning statuses[] = {
    {1, ErrorCode::vendor, "invalid argument"},
    {3, ErrorCode::vendor, "a memory operation failed"},
    {5, ErrorCode::unsupported, "not supported on this chip"},
    {9, ErrorCode::timeout, "a peer did not come within HCCL_CONNECT_TIMEOUT"},
    {11, ErrorCode::vendor, "no connection to a peer; check HCCL_IF_IP"},
    {21, ErrorCode::vendor, "a peer failed"},
    {24, ErrorCode::out_of_memory, "out of memory; lower HCCL_BUFFSIZE"},
};

[[noreturn]] void raise(const char* call, int status) {
  const char* text = api().HcclGetErrorString ? api().HcclGetErrorString(status) : nullptr;
  throw_status(call, status, meaning_of(statuses, status), text != nullptr ? text : "");
}
constexpr Checked<raise> must;

/// A device takes the calls of all its communicators from one thread at a time.
class Exclusive {
 public:
  explicit Exclusive(const Npu* npu) : lock_(mutex_of(npu->context())), bound_(npu) {}

 private:
  struct Mutexes {
    std::mutex mutex;
    std::map<void*, std::mutex> by_context;
  };

  static std::mutex& mutex_of(void* context) {
    static constinit base::PerProcess<Mutexes> all;
    const std::lock_guard lock(all->mutex);
    return all->by_context[context];
  }

  std::lock_guard<std::mutex> lock_;
  Bound<Npu> bound_;
};

void make_id(Npu* npu, void* id, std::size_t* bytes) {
  const Bound bound(npu);
  write_id<RootInfo>(id, bytes, [](RootInfo* made) { must(api().HcclGetRootInfo, made); });
}

void create(Npu* npu, const void* id, std::int32_t rank, std::int32_t size, void** made) {
  const Exclusive exclusive(npu);
  must(api().HcclCommInitRootInfo, size, static_cast<const RootInfo*>(id), rank, made);
}

void describe(Npu* npu, void* communicator, std::int32_t* rank, std::int32_t* size) {
  const Bound bound(npu);
  must(api().HcclGetRankId, communicator, reinterpret_cast<std::uint32_t*>(rank));
  must(api().HcclGetRankSize, communicator, reinterpret_cast<std::uint32_t*>(size));
}

void poll(Npu* npu, void* communicator, std::int32_t* /*busy*/) {
  if (!api().HcclGetCommAsyncError) return;
  const Bound bound(npu);
  int state = 0;
  must(api().HcclGetCommAsyncError, communicator, &state);
  if (state != 0) raise("HcclGetCommAsyncError", state);
}

void destroy(Npu* npu, void* communicator) {
  const Bound bound(npu);
  must(api().HcclCommDestroy, communicator);
}

int type_of(const OarlockBackendCollective& call) {
  if (call.kind > OARLOCK_REDUCE_SCATTER) return uint8_type;
  const Chip& chip = acl().chip;
  const TypeNumbers numbers{float32_type, chip.family == "950" ? float64_type : lacking,
                            float16_type, chip.bf16 ? bfloat16_type : lacking,
                            int8_type,    lacking,
                            int32_type,   chip.family == "310p" ? lacking : int64_type};
  return type_number(numbers, call, "HCCL on this chip");
}

bool check(Npu* /*npu*/, const OarlockBackendCollective* call) {
  type_of(*call);
  if (call->type == OARLOCK_BF16 && call->reduction == OARLOCK_PRODUCT) {
    base::fail(ErrorCode::unsupported,
               "HCCL has no product of bf16; convert the data to f32 first");
  }
  if (acl().chip.family == "310p" && call->kind >= OARLOCK_BROADCAST) {
    base::fail(ErrorCode::unsupported,
               "HCCL has no broadcast, send or receive on a 310P; use all_gather");
  }
  // The manual promises the other operations in place, but not this one.
  return call->kind != OARLOCK_ALL_REDUCE ||
         pointer_to(call->destination) != pointer_to(call->source);
}

void run(Npu* npu, VendorQueue* queue, const OarlockBackendCollective* call) {
  const Exclusive exclusive(npu);
  const Library& hccl = api();
  void* const from = pointer_if_any(call->source);
  void* const to = pointer_if_any(call->destination);
  void* const ranks = call->communicator;
  const std::uint64_t sent = call->source_count, received = call->destination_count;
  const int type = type_of(*call), how = reduction_numbers.at(call->reduction);
  switch (call->kind) {
    case OARLOCK_ALL_REDUCE:
      return must(hccl.HcclAllReduce, from, to, sent, type, how, ranks, queue->native);
    case OARLOCK_REDUCE_SCATTER:
      return must(hccl.HcclReduceScatter, from, to, received, type, how, ranks, queue->native);
    case OARLOCK_ALL_GATHER:
      return must(hccl.HcclAllGather, from, to, sent, type, ranks, queue->native);
    case OARLOCK_BROADCAST:
      return must(hccl.HcclBroadcast, to, sent, type, call->root, ranks, queue->native);
    case OARLOCK_SEND:
      return must(hccl.HcclSend, from, sent, type, call->to, ranks, queue->native);
    case OARLOCK_RECEIVE:
      return must(hccl.HcclRecv, to, received, type, call->from, ranks, queue->native);
    default:
      Item items[] = {{sending, from, sent, type, static_cast<std::uint32_t>(call->to)},
                      {receiving, to, received, type, static_cast<std::uint32_t>(call->from)}};
      must(hccl.HcclBatchSendRecv, items, 2, ranks, queue->native);
  }
}

}  // namespace
}  // namespace hccl

void require_collectives() {
  if (acl().chip.embedded) base::fail(ErrorCode::unsupported, "HCCL does not serve a 310B");
  hccl::api();
}

void add_collectives(OarlockBackend& table) {
  table.collectives_library = "hccl";
  table.make_communicator_id = entry<&hccl::make_id>;
  table.create_communicator = entry<&hccl::create>;
  table.describe_communicator = entry<&hccl::describe>;
  table.poll_communicator = entry<&hccl::poll>;
  table.destroy_communicator = entry<&hccl::destroy>;
  table.check_collective = entry<&hccl::check>;
  table.collective = entry<&hccl::run>;
}

}  // namespace oarlock::backend::ascend
