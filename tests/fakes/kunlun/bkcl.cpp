// The stand-in BKCL. Every call blocks until the other ranks have made theirs.
#include "xpu/bkcl.h"

#include "fakes/engine/collectives.hpp"
#include "fakes/kunlun/common.hpp"

namespace {

using fake::Collective;

constexpr fake::Library bkcl = {"kunlun",
                                {.invalid_value = BKCL_INVALID_ARGUMENT,
                                 .invalid_handle = BKCL_INVALID_ARGUMENT,
                                 .invalid_device = BKCL_INVALID_ARGUMENT,
                                 .no_context = BKCL_RUNTIME_ERROR,
                                 .wrong_context = BKCL_RUNTIME_ERROR,
                                 .out_of_memory = BKCL_RUNTIME_ERROR,
                                 .unsupported = BKCL_INVALID_ARGUMENT,
                                 .failed = BKCL_INTERNAL_ERROR,
                                 .lost = BKCL_RUNTIME_ERROR,
                                 .forked = BKCL_SYSTEM_ERROR,
                                 .exited = BKCL_SYSTEM_ERROR}};

BKCLResult_t result_of(int status) {
  return status == 0 ? BKCL_SUCCESS : static_cast<BKCLResult_t>(status);
}

BKCLResult_t grouped(const char* name, fake::Body body) {
  return result_of(bkcl(name, [&] { as_group(body); }));
}

fake::Communicator& communicator_of(BKCLContext_t context) {
  return fake::find<fake::Communicator>(context);
}

void join_bkcl(BKCLContext_t* handle, const std::shared_ptr<fake::Clique>& clique, int rank,
               int size, fake::Context& context) {
  join(reinterpret_cast<void**>(handle), clique, rank, size, context, fake::Blocking::always,
       BKCL_SYSTEM_ERROR);
}

BKCLResult_t bkcl_transfer(const char* name, Collective collective, BKCLContext_t context,
                           const void* input, void* output, size_t count, int type, int op,
                           int peer, XPUStream stream) {
  using fake::Type;
  static constexpr Type types[] = {Type::f32, Type::f16, Type::bf16, Type::f64,
                                   Type::i32, Type::i64, Type::u8};
  return grouped(name, [&] {
    fake::require(type >= BKCL_FLOAT && type <= BKCL_UINT8 && op >= BKCL_ADD && op <= BKCL_MIN,
                  "the type or the reduction is unknown");
    if (op != BKCL_ADD && fake::setting_text("mode", "") == "add_only")
      fake::decline(BKCL_INVALID_ARGUMENT);
    transfer(communicator_of(context), fake::kunlun::stream_for_work(stream),
             {collective, input, output, count, types[type - BKCL_FLOAT],
              static_cast<fake::Reduction>(op - BKCL_ADD), peer});
  });
}

}  // namespace

BKCLResult_t bkcl_get_unique_id(BKCLUniqueId* id) {
  return result_of(bkcl(__func__, [&] { fake::make_clique_id(id, sizeof(*id)); }));
}

BKCLResult_t bkcl_init_rank(BKCLContext_t* context, int rank, int size, const BKCLUniqueId* id) {
  return grouped(__func__, [&] {
    join_bkcl(context, fake::clique_with_id(id, sizeof(*id)), rank, size, fake::current_context());
  });
}

BKCLResult_t bkcl_comm_init_all(BKCLContext_t* contexts, int size, const int* devices) {
  return grouped(__func__, [&] {
    fake::require(contexts != nullptr && devices != nullptr, "an array is null");
    const auto clique = fake::new_clique();
    for (int rank = 0; rank < size; ++rank) {
      join_bkcl(contexts + rank, clique, rank, size, fake::device(devices[rank]).primary);
    }
  });
}

BKCLResult_t bkcl_destroy_context(BKCLContext_t context) {
  return result_of(bkcl.finishing(__func__, [&] { leave(communicator_of(context), false); }));
}
BKCLResult_t bkcl_comm_abort(BKCLContext_t context) {
  return result_of(bkcl.finishing(__func__, [&] { leave(communicator_of(context), true); }));
}
BKCLResult_t bkcl_comm_count(BKCLContext_t context, int* size) {
  return result_of(bkcl(__func__, [&] { fake::out(size) = communicator_of(context).size; }));
}
BKCLResult_t bkcl_comm_user_rank(BKCLContext_t context, int* rank) {
  return result_of(bkcl(__func__, [&] { fake::out(rank) = communicator_of(context).rank; }));
}
BKCLResult_t bkcl_group_start() {
  return result_of(bkcl(__func__, [] { fake::begin_group(); }));
}
BKCLResult_t bkcl_group_end() {
  return result_of(bkcl.finishing(__func__, [] { fake::end_group(); }));
}

BKCLResult_t bkcl_all_reduce(BKCLContext_t context, const void* in, void* to, size_t n,
                             BKCLDataType type, BKCLOp op, XPUStream stream) {
  return bkcl_transfer(__func__, Collective::all_reduce, context, in, to, n, type, op, 0, stream);
}
BKCLResult_t bkcl_reduce(BKCLContext_t context, const void* in, void* to, size_t n,
                         BKCLDataType type, BKCLOp op, int root, XPUStream stream) {
  return bkcl_transfer(__func__, Collective::reduce, context, in, to, n, type, op, root, stream);
}
BKCLResult_t bkcl_broadcast(BKCLContext_t context, const void* in, void* to, size_t n,
                            BKCLDataType type, int root, XPUStream stream) {
  return bkcl_transfer(__func__, Collective::broadcast, context, in, to, n, type, BKCL_ADD, root,
                       stream);
}
BKCLResult_t bkcl_all_gather(BKCLContext_t context, const void* in, size_t n, void* to,
                             BKCLDataType type, XPUStream stream) {
  return bkcl_transfer(__func__, Collective::all_gather, context, in, to, n, type, BKCL_ADD, 0,
                       stream);
}
BKCLResult_t bkcl_reduce_scatter(BKCLContext_t context, const void* in, void* to, size_t n,
                                 BKCLDataType type, BKCLOp op, XPUStream stream) {
  return bkcl_transfer(__func__, Collective::reduce_scatter, context, in, to, n, type, op, 0,
                       stream);
}
BKCLResult_t bkcl_all_to_all(BKCLContext_t context, const void* in, size_t n, void* to,
                             BKCLDataType type, XPUStream stream) {
  return bkcl_transfer(__func__, Collective::all_to_all, context, in, to, n, type, BKCL_ADD, 0,
                       stream);
}
BKCLResult_t bkcl_send(BKCLContext_t context, const void* in, size_t n, int peer, BKCLDataType type,
                       XPUStream stream) {
  return bkcl_transfer(__func__, Collective::send, context, in, nullptr, n, type, BKCL_ADD, peer,
                       stream);
}
BKCLResult_t bkcl_recv(BKCLContext_t context, void* to, size_t n, int peer, BKCLDataType type,
                       XPUStream stream) {
  return bkcl_transfer(__func__, Collective::receive, context, nullptr, to, n, type, BKCL_ADD, peer,
                       stream);
}
