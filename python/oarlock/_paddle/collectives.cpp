#include <algorithm>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <oarlock/communicator.hpp>

#include "devices.hpp"
#include "errors.hpp"
#include "group.hpp"
#include "memory.hpp"

struct C_CCLComm_st {
  oarlock::plugin::Group ranks;
  int index;  // of Paddle's device
};

namespace oarlock::plugin {
namespace {

int launched_ranks = 1;

std::size_t size_of(C_DataType type) {
  switch (type) {
    case BOOL:
    case UINT8:
    case INT8:
      return 1;
    case UINT16:
    case INT16:
    case FLOAT16:
    case BFLOAT16:
      return 2;
    case UINT32:
    case INT32:
    case FLOAT32:
      return 4;
    case UINT64:
    case INT64:
    case FLOAT64:
    case COMPLEX64:
      return 8;
    case COMPLEX128:
      return 16;
    default:
      throw Error(ErrorCode::unsupported, "collectives do not take tensors of this dtype");
  }
}

Range range_of(C_CCLComm group, const void* address, std::size_t count, C_DataType type) {
  return find_range(group->index, address, count * size_of(type));
}

/// One of Paddle's reductions, in oarlock's terms.
struct Combination {
  DataType type;
  Reduction reduction;
};

Combination combination_of(C_DataType type, C_CCLReduceOp op) {
  if (op == AVG) throw Error(ErrorCode::unsupported, "this collective cannot average; sum instead");
  const Reduction reduction = op == MAX       ? Reduction::max
                              : op == MIN     ? Reduction::min
                              : op == PRODUCT ? Reduction::product
                                              : Reduction::sum;
  const auto as = [&](DataType ours) { return Combination{ours, reduction}; };
  const bool adds = reduction == Reduction::sum;
  switch (type) {
    case FLOAT32:
      return as(DataType::f32);
    case FLOAT64:
      return as(DataType::f64);
    case FLOAT16:
      return as(DataType::f16);
    case BFLOAT16:
      return as(DataType::bf16);
    case INT8:
      return as(DataType::i8);
    case UINT8:
      return as(DataType::u8);
    case INT32:
      return as(DataType::i32);
    case INT64:
      return as(DataType::i64);
    case BOOL:
      return {DataType::u8, adds ? Reduction::max : reduction};
    case COMPLEX64:
    case COMPLEX128:
      if (adds) return as(type == COMPLEX64 ? DataType::f32 : DataType::f64);
      break;
    default:
      break;
  }
  throw Error(ErrorCode::unsupported,
              "collectives cannot reduce int16 or the wider unsigned dtypes, or do more than sum "
              "complex numbers; cast the tensor first");
}

int rank_in(C_CCLComm group, std::size_t rank) {
  const int size = group->ranks.size();
  if (rank < static_cast<std::size_t>(size)) return static_cast<int>(rank);
  throw Error(ErrorCode::invalid_argument, "there is no rank " +
                                               std::to_string(static_cast<std::int64_t>(rank)) +
                                               " in a group of " + std::to_string(size));
}

thread_local std::optional<Group> announced;

// The launcher knows the ranks, so Paddle's id for the group is not needed.
Group group_for(int rank, int size) {
  const Device device = device_at(current_index());
  if (size == 1) return Group(Communicator::local({device}).front());
  if (announced && announced->size() == size) return *std::exchange(announced, std::nullopt);
  if (launched_ranks > 1 && size < launched_ranks) {
    throw Error(ErrorCode::unsupported,
                "a group of " + std::to_string(size) + " of the " + std::to_string(launched_ranks) +
                    " ranks must be made by paddle.distributed.new_group, in eager mode");
  }
  if (launched_ranks != size) {
    throw Error(ErrorCode::unsupported,
                "Paddle has " + std::to_string(size) + " ranks, but mpirun started " +
                    std::to_string(launched_ranks) + "; start the program with mpirun -n " +
                    std::to_string(size) + ", not with Paddle's launch or spawn");
  }
  const Communicator world = Communicator::world(device);
  if (world.rank() == rank && world.size() == size) return Group(world);
  throw Error(ErrorCode::invalid_argument,
              "this is rank " + std::to_string(rank) + " to Paddle, but rank " +
                  std::to_string(world.rank()) + " of " + std::to_string(world.size()) +
                  " to mpirun; leave PADDLE_TRAINER_ID unset");
}

C_Status all_reduce(void* from, void* to, std::size_t count, C_DataType type, C_CCLReduceOp op,
                    C_CCLComm group, C_Stream handle) {
  return throwing([&] {
    const Combination how = combination_of(type, op);
    if (count == 0) return;
    const Stream stream = stream_of(handle, group->index);
    const Range source = range_of(group, from, count, type);
    const Range result = range_of(group, to, count, type);
    in_order(stream, {result}, {source}, [&] {
      group->ranks.all_reduce(stream, result.view, source.view, how.type, how.reduction);
    });
  });
}

C_Status reduce(void* from, void* to, std::size_t count, C_DataType type, C_CCLReduceOp op,
                std::size_t root, C_CCLComm group, C_Stream handle) {
  if (root == static_cast<std::size_t>(group->ranks.rank())) {
    return all_reduce(from, to, count, type, op, group, handle);
  }
  return throwing([&] {
    rank_in(group, root);
    const Combination how = combination_of(type, op);
    if (count == 0) return;
    const Stream stream = stream_of(handle, group->index);
    const Range source = range_of(group, from, count, type);
    const Buffer unwanted = stream.allocate(source.view.size());
    in_order(stream, {}, {source}, [&] {
      group->ranks.all_reduce(stream, unwanted, source.view, how.type, how.reduction);
    });
  });
}

C_Status reduce_scatter(void* from, void* to, std::size_t count, C_DataType type, C_CCLReduceOp op,
                        C_CCLComm group, C_Stream handle) {
  return throwing([&] {
    const Combination how = combination_of(type, op);
    if (count == 0) return;
    const Group& ranks = group->ranks;
    const Stream stream = stream_of(handle, group->index);
    const Range source = range_of(group, from, count * ranks.size(), type);
    const Range result = range_of(group, to, count, type);
    in_order(stream, {result}, {source}, [&] {
      ranks.reduce_scatter(stream, result.view, source.view, how.type, how.reduction);
    });
  });
}

C_Status all_gather(void* from, void* to, std::size_t count, C_DataType type, C_CCLComm group,
                    C_Stream handle) {
  return throwing([&] {
    if (count == 0) return;
    const Stream stream = stream_of(handle, group->index);
    const Range source = range_of(group, from, count, type);
    const Range result = range_of(group, to, count * group->ranks.size(), type);
    in_order(stream, {result}, {source},
             [&] { group->ranks.all_gather(stream, result.view, source.view); });
  });
}

C_Status broadcast(void* address, std::size_t count, C_DataType type, std::size_t root,
                   C_CCLComm group, C_Stream handle) {
  return throwing([&] {
    if (count == 0) return;
    const Stream stream = stream_of(handle, group->index);
    const Range data = range_of(group, address, count, type);
    in_order(stream, {data}, {},
             [&] { group->ranks.broadcast(stream, data.view, rank_in(group, root)); });
  });
}

/// A send or a receive.
struct Transfer {
  C_CCLComm group;
  Stream stream;
  Range range;
  int peer;
  bool sends;

  /// How many ranks ahead of the sender the receiver is, round the ring.
  [[nodiscard]] int shift() const {
    const int ahead = peer - group->ranks.rank(), size = group->ranks.size();
    return ((sends ? ahead : -ahead) + size) % size;
  }
};

void run_alone(const Transfer& transfer) {
  const auto& [group, stream, range, peer, sends] = transfer;
  const Group& ranks = group->ranks;
  if (sends) {
    in_order(stream, {}, {range},
             [&] { ranks.send(transfer.stream, transfer.range.view, transfer.peer); });
  } else {
    in_order(stream, {range}, {},
             [&] { ranks.receive(transfer.stream, transfer.range.view, transfer.peer); });
  }
}

void run_together(const Transfer& send, const Transfer& receive) {
  in_order(receive.stream, {receive.range}, {send.range}, [&] {
    send.group->ranks.exchange(receive.stream, receive.range.view, receive.peer, send.range.view,
                               send.peer);
  });
  send.stream.wait(receive.stream);
}

// A send holds up its stream until the peer receives. So every rank takes its batch in order of
// shift, and pairs each send with the receive of the same shift: the ring then moves as one.
void run_batch(std::vector<Transfer> batch) {
  std::erase_if(batch, [](const Transfer& transfer) { return !transfer.range.block; });
  std::stable_sort(batch.begin(), batch.end(),
                   [](const Transfer& a, const Transfer& b) { return a.shift() < b.shift(); });
  while (!batch.empty()) {
    const Transfer first = batch.front();
    batch.erase(batch.begin());
    const auto partner = std::find_if(batch.begin(), batch.end(), [&](const Transfer& other) {
      return other.group == first.group && other.sends != first.sends &&
             other.shift() == first.shift();
    });
    if (partner == batch.end()) {
      run_alone(first);
    } else {
      run_together(first.sends ? first : *partner, first.sends ? *partner : first);
      batch.erase(partner);
    }
  }
}

thread_local int open_batches = 0;
thread_local std::vector<Transfer> batched;

template <bool sends>
C_Status transfer(void* address, std::size_t count, C_DataType type, std::size_t peer,
                  C_CCLComm group, C_Stream handle) {
  return throwing([&] {
    batched.push_back({group, stream_of(handle, group->index),
                       range_of(group, address, count, type), rank_in(group, peer), sends});
    if (open_batches == 0) run_batch(std::exchange(batched, {}));
  });
}

C_Status all_to_all(const void** from, const std::size_t* from_counts, const C_DataType* from_types,
                    void** to, const std::size_t* to_counts, const C_DataType* to_types,
                    std::size_t /*rank*/, std::size_t size, C_CCLComm group, C_Stream handle) {
  return throwing([&] {
    const Stream stream = stream_of(handle, group->index);
    std::vector<Transfer> batch;
    for (int peer = 0; peer < static_cast<int>(size); ++peer) {
      const Range source = range_of(group, from[peer], from_counts[peer], from_types[peer]);
      const Range result = range_of(group, to[peer], to_counts[peer], to_types[peer]);
      batch.push_back({group, stream, source, peer, true});
      batch.push_back({group, stream, result, peer, false});
    }
    run_batch(std::move(batch));
  });
}

}  // namespace

void add_collectives(C_DeviceInterface& table, int ranks) {
  launched_ranks = ranks;
  table.xccl_get_unique_id_size = [](std::size_t* bytes) {
    *bytes = 1;
    return C_SUCCESS;
  };
  table.xccl_get_unique_id = [](C_CCLRootId* id) {
    std::memset(id->data, 0, id->sz);
    return C_SUCCESS;
  };
  table.xccl_comm_init_rank = [](std::size_t size, C_CCLRootId*, std::size_t rank,
                                 C_CCLComm* group) {
    return throwing([&] {
      *group = new C_CCLComm_st{group_for(static_cast<int>(rank), static_cast<int>(size)),
                                current_index()};
    });
  };
  table.xccl_destroy_comm = [](C_CCLComm group) { return printing([&] { delete group; }); };
  table.xccl_all_reduce = all_reduce;
  table.xccl_reduce = reduce;
  table.xccl_reduce_scatter = reduce_scatter;
  table.xccl_all_gather = all_gather;
  table.xccl_broadcast = broadcast;
  table.xccl_send = transfer<true>;
  table.xccl_recv = transfer<false>;
  table.xccl_all_to_all = all_to_all;
  table.xccl_group_start = [] { return throwing([] { mark_batch(true); }); };
  table.xccl_group_end = [] { return throwing([] { mark_batch(false); }); };
}

void announce_group(int index, int id, std::vector<int> members) {
  refuse_if_forked();
  announced.reset();
  const Communicator carrier = Communicator::world(device_at(index));
  std::vector<int> mine(carrier.size() + 1), all(mine.size() * carrier.size());
  for (const int member : members) {
    if (member < 0 || member >= carrier.size() || mine[member]++ != 0) {
      throw Error(ErrorCode::invalid_argument,
                  "rank " + std::to_string(member) + " is listed twice, or is not among the " +
                      std::to_string(carrier.size()) + " that mpirun started");
    }
  }
  mine.back() = id;
  const Stream stream(carrier.device());
  const std::size_t bytes = mine.size() * sizeof(int);
  const Buffer claims = stream.allocate(bytes * carrier.size());
  const View claim = claims.slice(bytes * carrier.rank(), bytes);
  stream.upload(claim, std::as_bytes(std::span(mine)));
  carrier.all_gather(stream, claims, claim);
  stream.download(std::as_writable_bytes(std::span(all)), claims);
  for (std::size_t i = 0; i < all.size(); ++i) {
    if (all[i] == mine[i % mine.size()]) continue;
    throw Error(ErrorCode::invalid_argument,
                "rank " + std::to_string(i / mine.size()) + " is making another group than rank " +
                    std::to_string(carrier.rank()) +
                    "; every rank must make every group, in the same order, member or not");
  }
  if (mine[carrier.rank()] != 0) announced.emplace(carrier, std::move(members));
}

void mark_batch(bool opening) {
  if (opening) {
    ++open_batches;
  } else if (open_batches > 0 && --open_batches == 0) {
    run_batch(std::exchange(batched, {}));
  }
}

}  // namespace oarlock::plugin
