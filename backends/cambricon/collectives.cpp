// CNCL.
#include "cambricon/collectives.hpp"

#include <numeric>
#include <vector>

#include "cambricon/cncl_abi.hpp"
#include "cambricon/device.hpp"
#include "cambricon/runtime.hpp"
#include "common/reduction_probe.hpp"
#include "common/vendor_support.hpp"

namespace oarlock::backend::cambricon {
namespace cncl {
namespace {

struct Library {
  OARLOCK_SYMBOLS(OARLOCK_CNCL_FUNCTIONS)
};

const Library& api() {
  static const Library loaded = [] {
    Library functions;
    functions.bind(open_beside(cnrt().folder, {.variable = "OARLOCK_CNCL_LIBRARY",
                                               .names = {"libcncl.so.1", "libcncl.so"},
                                               .remedy = "install Cambricon's CNCL package"}));
    return functions;
  }();
  return loaded;
}

constexpr StatusMeaning statuses[] = {
    {0x01, ErrorCode::vendor, "internal error"},
    {0x02, ErrorCode::vendor, "a system call failed"},
    {0x03, ErrorCode::vendor, "a call into the runtime failed"},
    {0x07, ErrorCode::vendor, "invalid argument"},
    {0x11, ErrorCode::unsupported, "not supported"},
    {0x16, ErrorCode::vendor, "queued work failed; a peer may have died"},
    {0x22, ErrorCode::vendor, "a socket failed"},
    {0x33, ErrorCode::out_of_memory, "out of device memory"},
    {0x51, ErrorCode::vendor, "the communicator could not be made"},
    {0x71, ErrorCode::vendor, "an id serves once in a process; use Communicator::local there"},
};

void raise(const char* call, int status) {
  if (status != in_progress) throw_status(call, status, meaning_of(statuses, status));
}
constexpr Checked<raise> must;

void make_id(Mlu* mlu, void* id, std::size_t* bytes) {
  const Bound bound(mlu);
  write_id<CliqueId>(id, bytes, [](CliqueId* made) { must(api().cnclGetCliqueId, made); });
}

void create(Mlu* mlu, const void* id, std::int32_t rank, std::int32_t size, void** made) {
  const Bound bound(mlu);
  auto clique = read_id<CliqueId>(id);
  const int device = mlu->index();
  must(api().cnclInitComms, made, 1, &device, &rank, size, &clique);
}

void poll(Mlu* mlu, void* communicator, std::int32_t* /*busy*/) {
  const Bound bound(mlu);
  if (api().cnclGetCommAsyncError) must(api().cnclGetCommAsyncError, communicator);
}

void abort(Mlu* mlu, void* communicator) {
  const Bound bound(mlu);
  must(api().cnclAbortComm, communicator);
}

void destroy(Mlu* mlu, void* communicator) {
  const Bound bound(mlu);
  must(api().cnclFreeComm, communicator);
}

int type_of(const Mlu& mlu, const OarlockBackendCollective& call) {
  return type_number({float32_type, lacking, float16_type, mlu.has_bf16() ? bfloat16_type : lacking,
                      int8_type, uint8_type, int32_type, int64_type},
                     call, "CNCL on this chip");
}

void run(Mlu* mlu, VendorQueue* queue, const OarlockBackendCollective* call) {
  const Bound bound(mlu);
  const Library& cncl = api();
  void* const from = pointer_if_any(call->source);
  void* const to = pointer_if_any(call->destination);
  void* const ranks = call->communicator;
  const std::size_t sent = call->source_count, received = call->destination_count;
  const int type = type_of(*mlu, *call), how = reduction_numbers.at(call->reduction);
  const auto send_and_receive = [&] {
    if (sent != 0) must(cncl.cnclSend, from, sent, type, call->to, ranks, queue->native);
    if (received != 0) must(cncl.cnclRecv, to, received, type, call->from, ranks, queue->native);
  };
  switch (call->kind) {
    case OARLOCK_ALL_REDUCE:
      return must(cncl.cnclAllReduce, from, to, sent, type, how, ranks, queue->native);
    case OARLOCK_REDUCE_SCATTER:
      return must(cncl.cnclReduceScatter, from, to, received, type, how, ranks, queue->native);
    case OARLOCK_ALL_GATHER:
      return must(cncl.cnclAllGather, from, to, sent, type, ranks, queue->native);
    case OARLOCK_BROADCAST:
      return must(cncl.cnclBroadcast, from, to, sent, type, call->root, ranks, queue->native);
    case OARLOCK_EXCHANGE:
      return in_group(must, cncl.cnclGroupStart, cncl.cnclGroupEnd, send_and_receive);
    default:
      send_and_receive();
  }
}

using Probe = ReductionProbe<Mlu, make_id, create, run, destroy>;

void join(Mlu* mlu, const void* id, std::int32_t rank, std::int32_t size, void** made) {
  Probe::learn(mlu);
  create(mlu, id, rank, size, made);
}

void create_local(Mlu* first, void* const* mlus, std::int32_t count, void** made) {
  const Bound bound(first);
  std::vector<int> devices(count), ranks(count);
  std::iota(ranks.begin(), ranks.end(), 0);
  for (const int rank : ranks) {
    auto* mlu = static_cast<Mlu*>(mlus[rank]);
    devices[rank] = mlu->index();
    Probe::learn(mlu);
  }
  must(api().cnclInitComms, made, count, devices.data(), ranks.data(), count, nullptr);
}

void describe(Mlu* mlu, void* communicator, std::int32_t* rank, std::int32_t* size) {
  const Bound bound(mlu);
  int index = 0;
  must(api().cnclGetCommDevice, &index, communicator);
  if (index != mlu->index()) {
    base::fail(ErrorCode::invalid_argument, "this communicator is on cambricon:{}; adopt it there",
               index);
  }
  must(api().cnclGetCommRank, rank, communicator);
  must(api().cnclGetCommCount, size, communicator);
  Probe::learn(mlu);
}

void check(Mlu* mlu, const OarlockBackendCollective* call) {
  type_of(*mlu, *call);
  Probe::check(mlu, *call, "CNCL");
  if (call->kind == OARLOCK_EXCHANGE && !(api().cnclGroupStart && api().cnclGroupEnd)) {
    base::fail(
        ErrorCode::unsupported,
        "this CNCL has no groups, so it cannot exchange; use send and receive, or a newer one");
  }
}

}  // namespace
}  // namespace cncl

void require_collectives() { cncl::api(); }

OarlockVersion cncl_version() {
  OarlockVersion version{};
  cncl::must(cncl::api().cnclGetLibVersion, &version.major, &version.minor, &version.patch);
  return version;
}

void add_collectives(OarlockBackend& table) {
  table.collectives_library = "cncl";
  table.make_communicator_id = entry<&cncl::make_id>;
  table.create_communicator = entry<&cncl::join>;
  table.create_local_communicators = entry<&cncl::create_local>;
  table.describe_communicator = entry<&cncl::describe>;
  table.poll_communicator = entry<&cncl::poll>;
  table.abort_communicator = entry<&cncl::abort>;
  table.destroy_communicator = entry<&cncl::destroy>;
  table.check_collective = entry<&cncl::check>;
  table.collective = entry<&cncl::run>;
}

}  // namespace oarlock::backend::cambricon
