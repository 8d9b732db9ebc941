// NCCL. Its generation is its version code.
#include "fakes/cuda/common.hpp"
#include "fakes/engine/collectives.hpp"

namespace fake::cuda {

struct NcclId {
  char bytes[128];
};

struct NcclConfig {
  std::size_t size;
  unsigned magic, version;
  int blocking;
};

namespace {

constexpr Library nccl = {"cuda",
                          {.invalid_value = 4,
                           .invalid_handle = 4,
                           .invalid_device = 4,
                           .no_context = 1,
                           .wrong_context = 1,
                           .out_of_memory = 1,
                           .unsupported = 4,
                           .failed = 2,
                           .lost = 1,
                           .forked = 1,
                           .exited = 1},
                          require_cuda_started};
constexpr int remote_error = 6, in_progress = 7;

Type nccl_type(int number) {
  constexpr Type types[] = {Type::i8,  Type::u8,  Type::i32, Type::u32, Type::i64,
                            Type::u64, Type::f16, Type::f32, Type::f64, Type::bf16};
  require(number >= 0 && number < (fake_generation >= 21000 ? 10 : 9), "the type is unknown");
  return types[number];
}

int grouped(const char* name, Body body) {
  return nccl(name, [&] {
    if (!as_group(body)) answer(in_progress);
  });
}

// NCCL binds the communicator's device by itself.
int nccl_transfer(const char* name, Collective collective, const void* input, void* output,
                  std::size_t count, int type, int reduction, int peer, void* handle,
                  void* stream) {
  return grouped(name, [&] {
    require(reduction >= 0 && reduction < (fake_generation >= 21000 ? 5 : 4),
            "the reduction is unknown");
    transfer(find<Communicator>(handle), order_with_legacy_stream(stream_named(stream)),
             {collective, input, output, count, nccl_type(type), static_cast<Reduction>(reduction),
              peer});
  });
}

int nccl_init(const char* name, void** handle, int size, const NcclId& id, int rank,
              const NcclConfig* config) {
  return grouped(name, [&] {
    require(config == nullptr || (config->magic == 0xcafebeef && config->size >= sizeof(*config)),
            "the configuration was not initialised");
    const bool never_blocks = config != nullptr && config->blocking == 0;
    join(handle, clique_with_id(&id, sizeof(id)), rank, size, runtime_context(),
         never_blocks ? Blocking::never : Blocking::first_use, remote_error)
        .defers_every_call = fake_generation >= 22300;
  });
}

Communicator& idle_communicator(void* handle) {
  auto& communicator = find<Communicator>(handle);
  require(!communicator.unfinished_call, "the communicator's last call is still in progress");
  return communicator;
}

}  // namespace

FAKE_API int ncclGetVersion(int* version) {
  return nccl.uncounted(__func__, [&] { out(version) = fake_generation; });
}

FAKE_API const char* ncclGetErrorString(int status) {
  constexpr const char* texts[] = {"no error",       "CUDA error",       "system error",
                                   "internal error", "invalid argument", "invalid usage",
                                   "remote error",   "in progress"};
  return status >= 0 && status < 8 ? texts[status] : "unknown result";
}

FAKE_API const char* ncclGetLastError(void*) { return ""; }

FAKE_API int ncclGetUniqueId(NcclId* id) {
  return Library{"cuda", nccl.codes}(__func__, [&] { make_clique_id(id, sizeof(*id)); });
}

FAKE_API int ncclCommInitRank(void** handle, int size, NcclId id, int rank) {
  return nccl_init(__func__, handle, size, id, rank, nullptr);
}

FAKE_API int ncclCommInitRankConfig(void** handle, int size, NcclId id, int rank,
                                    NcclConfig* config) {
  return nccl_init(__func__, handle, size, id, rank, config);
}

FAKE_API int ncclCommInitAll(void** handles, int size, const int* ordinals) {
  return grouped(__func__, [&] {
    const auto clique = new_clique();
    for (int rank = 0; rank < size; ++rank) {
      join(&out(handles) + rank, clique, rank, size,
           device(ordinals != nullptr ? ordinals[rank] : rank).primary, Blocking::first_use,
           remote_error);
    }
  });
}

FAKE_API int ncclCommFinalize(void* handle) {
  return nccl.finishing(__func__, [&] {
    Communicator& communicator = idle_communicator(handle);
    require(!communicator.finalized, "the communicator is finalised already");
    communicator.finalized = true;
    const Condition flush = [&communicator] {
      if (!advance(communicator.last)) return false;
      disconnect(communicator);
      return true;
    };
    if (communicator.blocking != Blocking::never) {
      const auto kept = object_at(handle);
      wait_until(flush, -1);
      return;
    }
    communicator.unfinished_call = flush;
    answer(in_progress);
  });
}

FAKE_API int ncclCommDestroy(void* handle) {
  return nccl.finishing(__func__, [&] {
    if (handle == nullptr) return;
    const auto kept = object_at(handle);
    Communicator& communicator = idle_communicator(handle);
    const auto timeout_ms = static_cast<double>(setting("peer_timeout_ms", 20000));
    if (!wait_until([&] { return !some_graph_needs(handle); }, timeout_ms)) {
      violation("the call would hang, because a graph that uses the communicator is alive");
    }
    leave(communicator, false);
    wait_for_other_ranks(communicator);
  });
}

FAKE_API int ncclCommAbort(void* handle) {
  return nccl.finishing(__func__, [&] {
    if (handle != nullptr) leave(find<Communicator>(handle), true);
  });
}

FAKE_API int ncclCommGetAsyncError(void* handle, int* status) {
  return nccl(__func__, [&] {
    const bool finished = make_progress(find<Communicator>(handle));
    out(status) = setting("async_error", 0) != 0 ? remote_error : finished ? 0 : in_progress;
  });
}

FAKE_API int ncclCommCount(void* handle, int* size) {
  return nccl(__func__, [&] { out(size) = find<Communicator>(handle).size; });
}

FAKE_API int ncclCommUserRank(void* handle, int* rank) {
  return nccl(__func__, [&] { out(rank) = find<Communicator>(handle).rank; });
}

FAKE_API int ncclCommCuDevice(void* handle, int* ordinal) {
  return nccl(__func__,
              [&] { out(ordinal) = find<Communicator>(handle).context->device->ordinal; });
}

FAKE_API int ncclGroupStart() {
  return nccl(__func__, [] { begin_group(); });
}

FAKE_API int ncclGroupEnd() {
  return nccl.finishing(__func__, [] {
    if (!end_group()) answer(in_progress);
  });
}

FAKE_API int ncclAllReduce(const void* in, void* to, std::size_t n, int type, int op, void* comm,
                           void* stream) {
  return nccl_transfer(__func__, Collective::all_reduce, in, to, n, type, op, 0, comm, stream);
}
FAKE_API int ncclReduce(const void* in, void* to, std::size_t n, int type, int op, int root,
                        void* comm, void* stream) {
  return nccl_transfer(__func__, Collective::reduce, in, to, n, type, op, root, comm, stream);
}
FAKE_API int ncclReduceScatter(const void* in, void* to, std::size_t n, int type, int op,
                               void* comm, void* stream) {
  return nccl_transfer(__func__, Collective::reduce_scatter, in, to, n, type, op, 0, comm, stream);
}
FAKE_API int ncclBroadcast(const void* in, void* to, std::size_t n, int type, int root, void* comm,
                           void* stream) {
  return nccl_transfer(__func__, Collective::broadcast, in, to, n, type, 0, root, comm, stream);
}
FAKE_API int ncclBcast(void* data, std::size_t n, int type, int root, void* comm, void* stream) {
  return nccl_transfer(__func__, Collective::broadcast, data, data, n, type, 0, root, comm, stream);
}
FAKE_API int ncclAllGather(const void* in, void* to, std::size_t n, int type, void* comm,
                           void* stream) {
  return nccl_transfer(__func__, Collective::all_gather, in, to, n, type, 0, 0, comm, stream);
}
FAKE_API int ncclAlltoAll(const void* in, void* to, std::size_t n, int type, void* comm,
                          void* stream) {
  return nccl_transfer(__func__, Collective::all_to_all, in, to, n, type, 0, 0, comm, stream);
}
FAKE_API int ncclSend(const void* in, std::size_t n, int type, int peer, void* comm, void* stream) {
  return nccl_transfer(__func__, Collective::send, in, nullptr, n, type, 0, peer, comm, stream);
}
FAKE_API int ncclRecv(void* to, std::size_t n, int type, int peer, void* comm, void* stream) {
  return nccl_transfer(__func__, Collective::receive, nullptr, to, n, type, 0, peer, comm, stream);
}

}  // namespace fake::cuda
