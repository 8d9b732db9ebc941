// NCCL. Its communicators are made non-blocking, which is what makes aborting them safe.
#include "common/collectives.hpp"

#include "common/symbols.hpp"
#include "cuda/device.hpp"
#include "cuda/entries.hpp"
#include "cuda/installation.hpp"
#include "cuda/libraries.hpp"
#include "cuda/nccl_declarations.hpp"

namespace oarlock::backend::cuda {
namespace nccl {
namespace {

struct Library {
  OARLOCK_SYMBOLS(OARLOCK_NCCL_FUNCTIONS)
};

Library load() {
  Library functions;
  functions.bind(open_toolkit_library({.product = "NCCL",
                                       .variable = "OARLOCK_NCCL_LIBRARY",
                                       .names = {"libnccl.so.2"},
                                       .package = "nccl",
                                       .wheel_names_release = true}));
  return functions;
}

const Library& api() { return loaded<&load>(); }

void raise(const char* call, int status) {
  if (status == in_progress) return;
  const char* detail = api().ncclGetLastError ? api().ncclGetLastError(nullptr) : nullptr;
  const bool detailed = detail != nullptr && *detail != '\0';
  throw Error(ErrorCode::vendor,
              base::format("{} gave {}, {}{}{}", call, status, api().ncclGetErrorString(status),
                           detailed ? ": " : "", detailed ? detail : ""),
              status);
}
constexpr Checked<raise> must;

void make_id(Device* device, void* id, std::size_t* bytes) {
  const RelaxedScope scope(*device);
  write_id<UniqueId>(id, bytes, [](UniqueId* made) { must(api().ncclGetUniqueId, made); });
}

void create(Device* device, const void* id, std::int32_t rank, std::int32_t size, void** made) {
  const RelaxedScope scope(*device);
  Config config{.blocking = 0};
  try {
    must(api().ncclCommInitRankConfig, made, size, read_id<UniqueId>(id), rank, &config);
  } catch (...) {  // a non-blocking one exists from the start
    if (*made != nullptr) api().ncclCommAbort(*made);
    throw;
  }
}

void describe(Device* device, void* communicator, std::int32_t* rank, std::int32_t* size) {
  const ContextScope scope(*device);
  int index = device->index;
  if (api().ncclCommCuDevice) must(api().ncclCommCuDevice, communicator, &index);
  if (index != device->index) {
    base::fail(ErrorCode::invalid_argument, "this communicator is on cuda:{}; adopt it there",
               index);
  }
  must(api().ncclCommUserRank, communicator, rank);
  must(api().ncclCommCount, communicator, size);
}

void poll(Device* device, void* communicator, std::int32_t* busy) {
  const ContextScope scope(*device);
  int state = 0;
  must(api().ncclCommGetAsyncError, communicator, &state);
  if (state != 0) raise("ncclCommGetAsyncError", state);
  *busy = state == in_progress ? 1 : 0;
}

void abort(Device* device, void* communicator) {
  const RelaxedScope scope(*device, std::nothrow);
  must(api().ncclCommAbort, communicator);
}

void destroy(Device* device, void* communicator) {
  const RelaxedScope scope(*device, std::nothrow);
  must(api().ncclCommDestroy, communicator);
}

void run(Device* device, Queue* queue, const OarlockBackendCollective* call) {
  const ContextScope scope(*device);
  const Library& nccl = api();
  const void* from = pointer_if_any(call->source);
  void* const to = pointer_if_any(call->destination);
  void* const ranks = call->communicator;
  const std::size_t sent = call->source_count, received = call->destination_count;
  const int type = type_number({f32, f64, f16, bf16, i8, u8, i32, i64}, *call, "NCCL");
  const int how = reduction_numbers.at(call->reduction);
  switch (call->kind) {
    case OARLOCK_ALL_REDUCE:
      return must(nccl.ncclAllReduce, from, to, sent, type, how, ranks, queue->stream);
    case OARLOCK_REDUCE_SCATTER:
      return must(nccl.ncclReduceScatter, from, to, received, type, how, ranks, queue->stream);
    case OARLOCK_ALL_GATHER:
      return must(nccl.ncclAllGather, from, to, sent, type, ranks, queue->stream);
    case OARLOCK_BROADCAST:
      return must(nccl.ncclBroadcast, from, to, sent, type, call->root, ranks, queue->stream);
    default:
      in_group(must, nccl.ncclGroupStart, nccl.ncclGroupEnd, [&] {
        if (sent != 0) must(nccl.ncclSend, from, sent, type, call->to, ranks, queue->stream);
        if (received != 0)
          must(nccl.ncclRecv, to, received, type, call->from, ranks, queue->stream);
      });
  }
}

}  // namespace
}  // namespace nccl

OarlockVersion nccl_version() {
  int code = 0;
  nccl::must(nccl::api().ncclGetVersion, &code);
  return {code / 10000, code / 100 % 100, code % 100};
}

void add_collectives(OarlockBackend& table) {
  table.flags |= OARLOCK_BACKEND_COLLECTIVES_NEVER_BLOCK | OARLOCK_BACKEND_COLLECTIVES_USE_PEERS;
  table.collectives_library = "nccl";
  table.make_communicator_id = entry<&nccl::make_id>;
  table.create_communicator = entry<&nccl::create>;
  table.describe_communicator = entry<&nccl::describe>;
  table.poll_communicator = entry<&nccl::poll>;
  table.abort_communicator = entry<&nccl::abort>;
  table.destroy_communicator = entry<&nccl::destroy>;
  table.collective = entry<&nccl::run>;
}

}  // namespace oarlock::backend::cuda
