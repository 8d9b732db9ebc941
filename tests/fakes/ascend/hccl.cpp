// HCCL.
#include "fakes/ascend/common.hpp"
#include "fakes/engine/collectives.hpp"

namespace fake::ascend {

struct ExchangeItem {
  int receives;
  void* data;
  std::uint64_t count;
  int type;
  std::uint32_t peer;
};

namespace {

constexpr Library hccl = {"ascend",
                          {.invalid_value = 1,
                           .invalid_handle = 2,
                           .invalid_device = 1,
                           .no_context = 15,
                           .wrong_context = 15,
                           .out_of_memory = 3,
                           .unsupported = 5,
                           .failed = 4,
                           .lost = 15,
                           .forked = 4,
                           .exited = 4}};
constexpr std::size_t root_info_bytes = 4108;
constexpr int timed_out = 9;

Type hccl_type(int number) {
  constexpr Type types[] = {Type::i8,  Type::i16, Type::i32, Type::f16, Type::f32, Type::i64,
                            Type::u64, Type::u8,  Type::u16, Type::u32, Type::f64, Type::bf16};
  require(number >= 0 && number < 12, "the type is unknown");
  if (types[number] == Type::bf16 && !is_recent_chip()) decline(codes().unsupported);
  return types[number];
}

bool can_reduce(Type type, Reduction reduction) {
  switch (type) {
    case Type::i8:
    case Type::i32:
    case Type::f16:
    case Type::f32:
      return true;
    case Type::i64:
      return family() != Family::p310;
    case Type::u64:
    case Type::f64:
      return family() == Family::a950;
    case Type::bf16:
      return reduction != Reduction::product;
    case Type::i16:
      return is_recent_chip() ? reduction != Reduction::product
                              : family() == Family::p310 && reduction == Reduction::sum;
    default:
      return false;
  }
}

void issue(Collective collective, const void* input, const void* output, std::uint64_t count,
           int type, int reduction, std::uint32_t peer, void* handle, void* stream) {
  auto& communicator = find_own<Communicator>(handle);
  require(reduction >= 0 && reduction <= 3, "the reduction is unknown");
  const Transfer request = {collective,
                            input,
                            output,
                            count,
                            hccl_type(type),
                            static_cast<Reduction>(reduction),
                            static_cast<int>(peer)};
  const bool pairwise = collective >= Collective::send;
  const bool reduces = collective <= Collective::reduce || collective == Collective::reduce_scatter;
  if ((reduces && !can_reduce(request.type, request.reduction)) ||
      (family() == Family::p310 && (pairwise || collective == Collective::broadcast))) {
    decline(codes().unsupported);
  }
  if (collective == Collective::all_reduce && input == output) {
    refuse(codes().unsupported, "an all-reduce in place is not promised");
  }
  transfer(communicator, stream_for_work(stream), request);
}

int hccl_transfer(const char* name, Collective collective, const void* input, const void* output,
                  std::uint64_t count, int type, int reduction, std::uint32_t peer, void* handle,
                  void* stream) {
  return hccl(name, [&] {
    if (collective >= Collective::send &&
        static_cast<int>(peer) == find<Communicator>(handle).rank) {
      decline(codes().unsupported);
    }
    as_group(
        [&] { issue(collective, input, output, count, type, reduction, peer, handle, stream); });
  });
}

void join_hccl(void** handle, const std::shared_ptr<Clique>& clique, std::uint32_t rank,
               std::uint32_t size, Context& context) {
  if (family() == Family::a910 && (size > 8 || (size & (size - 1)) != 0))
    decline(codes().invalid_value);
  require(context.references > 0, "the device has not been set");
  Communicator& communicator = join(handle, clique, static_cast<int>(rank), static_cast<int>(size),
                                    context, Blocking::first_use, timed_out);
  communicator.times_out = communicator.pairs_captures = true;
}

}  // namespace

FAKE_API int HcclGetRootInfo(void* info) {
  return hccl(__func__, [&] {
    current_context();
    make_clique_id(info, root_info_bytes);
  });
}

FAKE_API int HcclCommInitRootInfo(std::uint32_t size, const void* info, std::uint32_t rank,
                                  void** handle) {
  return hccl(__func__, [&] {
    as_group([&] {
      join_hccl(handle, clique_with_id(info, root_info_bytes), rank, size, current_context());
    });
  });
}

FAKE_API int HcclCommInitAll(std::uint32_t size, const std::int32_t* ordinals, void** handles) {
  return hccl(__func__, [&] {
    as_group([&] {
      const auto clique = new_clique();
      for (std::uint32_t rank = 0; rank < size; ++rank) {
        join_hccl(&out(handles) + rank, clique, rank, size, device((&out(ordinals))[rank]).primary);
      }
    });
  });
}

FAKE_API int HcclCommDestroy(void* handle) {
  return hccl.finishing(__func__, [&] { leave(find<Communicator>(handle), false); });
}

FAKE_API int HcclGetRankSize(void* handle, std::uint32_t* size) {
  return hccl(__func__, [&] { out(size) = find<Communicator>(handle).size; });
}

FAKE_API int HcclGetRankId(void* handle, std::uint32_t* rank) {
  return hccl(__func__, [&] { out(rank) = find<Communicator>(handle).rank; });
}

FAKE_API int HcclGetCommAsyncError(void* handle, int* status) {
  return hccl(__func__, [&] {
    find<Communicator>(handle);
    out(status) = setting("async_error", 0) != 0 ? 21 : 0;
  });
}

FAKE_API const char* HcclGetErrorString(int status) {
  return status == 0 ? "no error" : "fake failure";
}

FAKE_API int HcclGroupStart() {
  return hccl(__func__, [] {
    if (!is_recent_chip()) decline(codes().unsupported);
    begin_group();
  });
}

FAKE_API int HcclGroupEnd() {
  return hccl.finishing(__func__, [] { end_group(); });
}

FAKE_API int HcclAllReduce(void* in, void* to, std::uint64_t n, int type, int op, void* comm,
                           void* stream) {
  return hccl_transfer(__func__, Collective::all_reduce, in, to, n, type, op, 0, comm, stream);
}
FAKE_API int HcclReduce(void* in, void* to, std::uint64_t n, int type, int op, std::uint32_t root,
                        void* comm, void* stream) {
  return hccl_transfer(__func__, Collective::reduce, in, to, n, type, op, root, comm, stream);
}
FAKE_API int HcclReduceScatter(void* in, void* to, std::uint64_t n, int type, int op, void* comm,
                               void* stream) {
  return hccl_transfer(__func__, Collective::reduce_scatter, in, to, n, type, op, 0, comm, stream);
}
FAKE_API int HcclAllGather(void* in, void* to, std::uint64_t n, int type, void* comm,
                           void* stream) {
  return hccl_transfer(__func__, Collective::all_gather, in, to, n, type, 0, 0, comm, stream);
}
FAKE_API int HcclBroadcast(void* data, std::uint64_t n, int type, std::uint32_t root, void* comm,
                           void* stream) {
  return hccl_transfer(__func__, Collective::broadcast, data, data, n, type, 0, root, comm, stream);
}
FAKE_API int HcclSend(void* in, std::uint64_t n, int type, std::uint32_t peer, void* comm,
                      void* stream) {
  return hccl_transfer(__func__, Collective::send, in, nullptr, n, type, 0, peer, comm, stream);
}
FAKE_API int HcclRecv(void* to, std::uint64_t n, int type, std::uint32_t peer, void* comm,
                      void* stream) {
  return hccl_transfer(__func__, Collective::receive, nullptr, to, n, type, 0, peer, comm, stream);
}
FAKE_API int HcclBarrier(void* comm, void* stream) {
  return hccl_transfer(__func__, Collective::all_gather, nullptr, nullptr, 0, 0, 0, 0, comm,
                       stream);
}

FAKE_API int HcclAlltoAll(const void* in, std::uint64_t sent, int sent_type, const void* to,
                          std::uint64_t received, int received_type, void* comm, void* stream) {
  return hccl(__func__, [&] {
    require(sent == received && sent_type == received_type, "both counts and types must agree");
    as_group([&] { issue(Collective::all_to_all, in, to, sent, sent_type, 0, 0, comm, stream); });
  });
}

FAKE_API int HcclBatchSendRecv(const ExchangeItem* items, std::uint32_t count, void* comm,
                               void* stream) {
  return hccl(__func__, [&] {
    as_group([&] {
      for (const ExchangeItem* item = &out(items); item != items + count; ++item) {
        issue(item->receives != 0 ? Collective::receive : Collective::send, item->data, item->data,
              item->count, item->type, 0, item->peer, comm, stream);
      }
    });
  });
}

}  // namespace fake::ascend
