// BKCL, through the add-on. It has no call that reports a dead peer, so only the timeout does.
#include "kunlun/collectives.hpp"

#include "common/reduction_probe.hpp"
#include "common/vendor_support.hpp"
#include "kunlun/addon.hpp"
#include "kunlun/device.hpp"
#include "kunlun/xdnn/bkcl_addon.h"

namespace oarlock::backend::kunlun {
namespace bkcl {
namespace {

const OarlockBkcl& api() {
  static const auto* const addon =
      load_addon<OarlockBkcl>("oarlock_bkcl", "OARLOCK_BKCL_LIBRARY", "BKCL");
  return *addon;
}

template <class... Params, class... Args>
void must(const Xpu* xpu, OarlockBkclResult (*function)(Params...), Args... args) {
  const Bound bound(xpu);
  const OarlockBkclResult result = function(args...);
  if (result.call == nullptr) return;
  throw_status(result.call, result.status, {result.status, ErrorCode::vendor, result.meaning});
}

void make_id(Xpu* xpu, void* id, std::size_t* bytes) {
  *bytes = api().id_bytes;
  if (id != nullptr) must(xpu, api().make_id, id);
}

void create(Xpu* xpu, const void* id, std::int32_t rank, std::int32_t size, void** made) {
  must(xpu, api().create, id, rank, size, made);
}

void abort(Xpu* xpu, void* communicator) { must(xpu, api().abort, communicator); }
void destroy(Xpu* xpu, void* communicator) { must(xpu, api().destroy, communicator); }

void run(Xpu* xpu, VendorQueue* queue, const OarlockBackendCollective* call) {
  must(xpu, api().run, call, pointer_if_any(call->destination), pointer_if_any(call->source),
       queue->native);
}

using Probe = ReductionProbe<Xpu, make_id, create, run, destroy>;

void join(Xpu* xpu, const void* id, std::int32_t rank, std::int32_t size, void** made) {
  Probe::learn(xpu);
  create(xpu, id, rank, size, made);
}

void describe(Xpu* xpu, void* communicator, std::int32_t* rank, std::int32_t* size) {
  must(xpu, api().describe, communicator, rank, size);
  Probe::learn(xpu);
}

void check(Xpu* xpu, const OarlockBackendCollective* call) {
  if (call->type == OARLOCK_I8) refuse_type(*call, "BKCL");
  Probe::check(xpu, *call, "BKCL");
}

}  // namespace
}  // namespace bkcl

void require_collectives() { bkcl::api(); }

void add_collectives(OarlockBackend& table) {
  table.collectives_library = "bkcl";
  table.make_communicator_id = entry<&bkcl::make_id>;
  table.create_communicator = entry<&bkcl::join>;
  table.describe_communicator = entry<&bkcl::describe>;
  table.abort_communicator = entry<&bkcl::abort>;
  table.destroy_communicator = entry<&bkcl::destroy>;
  table.check_collective = entry<&bkcl::check>;
  table.collective = entry<&bkcl::run>;
}

}  // namespace oarlock::backend::kunlun
