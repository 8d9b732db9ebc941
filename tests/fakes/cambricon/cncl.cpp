// CNCL. Every call blocks until the other ranks have made theirs.
#include "fakes/cambricon/common.hpp"
#include "fakes/engine/collectives.hpp"

namespace fake::cambricon {
namespace {

constexpr Library cncl = {"cambricon",
                          {.invalid_value = 0x07,
                           .invalid_handle = 0x21,
                           .invalid_device = 0x07,
                           .no_context = 0x03,
                           .wrong_context = 0x03,
                           .out_of_memory = 0x33,
                           .unsupported = 0x11,
                           .failed = 0x01,
                           .lost = 0x03,
                           .forked = 0x61,
                           .exited = 0x61},
                          enter};
constexpr std::size_t clique_id_bytes = 136;
constexpr int socket_error = 0x22;

Type cncl_type(int number) {
  constexpr Type types[3][4] = {{Type::f16, Type::bf16, Type::f32},
                                {Type::i8, Type::i16, Type::i32, Type::i64},
                                {Type::u8, Type::u16, Type::u32, Type::u64}};
  require(number >= 0x10 && number <= 0x33 && number % 16 < 4 && number != 0x13,
          "the type is unknown");
  return types[number / 16 - 1][number % 16];
}

int cncl_transfer(const char* name, Collective collective, const void* input, void* output,
                  std::size_t count, int type, int reduction, int peer, void* handle, void* queue) {
  return cncl(name, [&] {
    require(reduction >= 0 && reduction <= 3, "the reduction is unknown");
    if (reduction != 0 && setting_text("mode", "") == "add_only") decline(codes().unsupported);
    as_group([&] {
      transfer(find<Communicator>(handle), queue_for_work(queue),
               {collective, input, output, count, cncl_type(type),
                static_cast<Reduction>(reduction), peer});
    });
  });
}

}  // namespace

FAKE_API int cnclGetLibVersion(int* major, int* minor, int* patch) {
  return cncl(__func__, [&] {
    out(major) = 1;
    out(minor) = fake_generation >= 600 ? 25 : 1;
    out(patch) = 0;
  });
}

FAKE_API const char* cnclGetErrorStr(int status) {
  return status == 0 ? "success" : "a fake failure";
}

FAKE_API int cnclGetCliqueId(void* id) {
  return cncl(__func__, [&] { make_clique_id(id, clique_id_bytes); });
}

FAKE_API int cnclInitComms(void** handles, int count, const int* ordinals, const int* ranks,
                           int size, const void* id) {
  return cncl(__func__, [&] {
    require(handles != nullptr && ordinals != nullptr && ranks != nullptr, "an array is null");
    require(id != nullptr || count == size, "ranks of other processes need an id");
    const auto clique = id != nullptr ? clique_with_id(id, clique_id_bytes) : new_clique();
    // An id serves one call in a process. Tests stand threads in for processes, unless they say
    // not.
    if (setting_text("mode", "") == "one_process" && count != size) {
      refuse(0x71, "one call must initialise all of a process's ranks");
    }
    as_group([&] {
      for (int i = 0; i < count; ++i) {
        join(handles + i, clique, ranks[i], size, device(ordinals[i]).primary, Blocking::always,
             socket_error);
      }
    });
  });
}

FAKE_API int cnclDestroyComms(void** handles, int count) {
  return cncl.finishing(__func__, [&] {
    for (int i = 0; i < count; ++i) leave(find<Communicator>((&out(handles))[i]), false);
  });
}

FAKE_API int cnclFreeComm(void* handle) {
  return cncl.finishing(__func__, [&] { leave(find<Communicator>(handle), false); });
}

FAKE_API int cnclAbortComm(void* handle) {
  return cncl.finishing(__func__, [&] { leave(find<Communicator>(handle), true); });
}

FAKE_API int cnclGetCommAsyncError(void* handle) {
  return cncl(__func__, [&] {
    find<Communicator>(handle);
    if (setting("async_error", 0) != 0) decline(0x16);
  });
}

FAKE_API int cnclGetCommCount(int* size, void* handle) {
  return cncl(__func__, [&] { out(size) = find<Communicator>(handle).size; });
}
FAKE_API int cnclGetCommRank(int* rank, void* handle) {
  return cncl(__func__, [&] { out(rank) = find<Communicator>(handle).rank; });
}
FAKE_API int cnclGetCommDevice(int* ordinal, void* handle) {
  return cncl(__func__,
              [&] { out(ordinal) = find<Communicator>(handle).context->device->ordinal; });
}

FAKE_API int cnclGroupStart() {
  return cncl(__func__, [] { begin_group(); });
}
FAKE_API int cnclGroupEnd() {
  return cncl.finishing(__func__, [] { end_group(); });
}

FAKE_API int cnclAllReduce(const void* in, void* to, std::size_t n, int type, int op, void* comm,
                           void* queue) {
  return cncl_transfer(__func__, Collective::all_reduce, in, to, n, type, op, 0, comm, queue);
}
FAKE_API int cnclReduce(const void* in, void* to, std::size_t n, int type, int op, int root,
                        void* comm, void* queue) {
  return cncl_transfer(__func__, Collective::reduce, in, to, n, type, op, root, comm, queue);
}
FAKE_API int cnclAllGather(const void* in, void* to, std::size_t n, int type, void* comm,
                           void* queue) {
  return cncl_transfer(__func__, Collective::all_gather, in, to, n, type, 0, 0, comm, queue);
}
FAKE_API int cnclReduceScatter(const void* in, void* to, std::size_t n, int type, int op,
                               void* comm, void* queue) {
  return cncl_transfer(__func__, Collective::reduce_scatter, in, to, n, type, op, 0, comm, queue);
}
FAKE_API int cnclBroadcast(const void* in, void* to, std::size_t n, int type, int root, void* comm,
                           void* queue) {
  return cncl_transfer(__func__, Collective::broadcast, in, to, n, type, 0, root, comm, queue);
}
FAKE_API int cnclBcast(void* data, std::size_t n, int type, int root, void* comm, void* queue) {
  return cncl_transfer(__func__, Collective::broadcast, data, data, n, type, 0, root, comm, queue);
}
FAKE_API int cnclAlltoAll(const void* in, void* to, std::size_t n, int type, void* comm,
                          void* queue) {
  return cncl_transfer(__func__, Collective::all_to_all, in, to, n, type, 0, 0, comm, queue);
}
FAKE_API int cnclSend(void* in, std::size_t n, int type, int peer, void* comm, void* queue) {
  return cncl_transfer(__func__, Collective::send, in, nullptr, n, type, 0, peer, comm, queue);
}
FAKE_API int cnclRecv(void* to, std::size_t n, int type, int peer, void* comm, void* queue) {
  return cncl_transfer(__func__, Collective::receive, nullptr, to, n, type, 0, peer, comm, queue);
}

}  // namespace fake::cambricon
