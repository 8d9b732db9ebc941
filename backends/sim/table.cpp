// An accelerator simulated in host memory; see docs/simulator.md.
#include "common/entry.hpp"
#include "common/host_pages.hpp"
#include "device.hpp"
#include "roster.hpp"

namespace oarlock::backend::sim {
namespace {

void start(const char**) { roster::count(false); }

void count_devices(std::int32_t named, std::int32_t* count) {
  *count = roster::count(named != 0);
  if (*count == 0) {
    base::fail(ErrorCode::not_found,
               "none was asked for; name one, as in sim:0, or set OARLOCK_SIM=devices=2");
  }
}

void describe_device(std::int32_t index, OarlockBackendDeviceInfo* info) {
  roster::at(index).describe(info);
}

bool has_feature(std::int32_t index, OarlockFeature feature) {
  return roster::at(index).has(static_cast<Feature>(feature));
}

bool can_access_peer(std::int32_t index, std::int32_t peer_index) {
  return roster::at(index).can_access(roster::at(peer_index));
}

bool describe_gemm(std::int32_t index, OarlockDataType c, OarlockDataType a, OarlockDataType b,
                   OarlockBackendGemmInfo* info) {
  return roster::at(index).describe_gemm(product_types(c, a, b), info);
}

void open_device(std::int32_t index, void** device) {
  roster::at(index).open();
  *device = &roster::at(index);
}

constexpr OarlockBackend make_table() {
  OarlockBackend table{};
  table.struct_size = sizeof table;
  table.name = "sim";
  table.start = entry<&start>;
  table.count_devices = entry<&count_devices>;
  table.describe_device = entry<&describe_device>;
  table.has_feature = entry<&has_feature>;
  table.can_access_peer = entry<&can_access_peer>;

  table.open_device = entry<&open_device>;
  table.close_device = entry<&Device::close>;
  table.enter_device = entry<&Device::enter>;
  table.leave_device = [](void*, std::uintptr_t) {};
  table.enable_peer = entry<&Device::enable_peer>;

  table.query_memory = entry<&Device::query_memory>;
  table.allocate = entry<&Device::allocate>;
  table.deallocate = entry<&Device::deallocate>;
  table.write = entry<&Device::write>;
  table.read = entry<&Device::read>;
  table.allocate_host = entry<&Device::allocate_host>;
  table.deallocate_host = entry<&Device::deallocate_host>;
  table.pin_host = entry<&Device::pin_host>;
  table.unpin_host = entry<&Device::unpin_host>;
  table.adopt_memory = entry<&Device::adopt_memory>;
  table.forget_memory = entry<&Device::forget_memory>;
  table.locate_memory = entry<&Device::locate_memory>;
  table.reserve = entry<&Device::reserve>;
  table.unreserve = entry<&Device::unreserve>;
  table.map = entry<&Device::map>;
  table.unmap = entry<&Device::unmap>;
  table.move = entry<&Device::move>;
  table.shared_granularity = entry<&page_granularity>;
  table.create_shared = entry<&Device::create_shared>;
  table.open_shared = entry<&Device::open_shared>;
  table.close_shared = entry<&Device::close_shared>;
  table.task_address = entry<&Device::task_address>;

  table.create_queue = entry<&Device::create_queue>;
  table.adopt_queue = entry<&Device::adopt_queue>;
  table.destroy_queue = entry<&Device::destroy_queue>;
  table.native_queue = entry<&Device::native_queue>;
  table.synchronize_queue = entry<&Device::synchronize_queue>;
  table.create_event = entry<&Device::create_event>;
  table.destroy_event = entry<&Device::destroy_event>;
  table.record_event = entry<&Device::record_event>;
  table.query_event = entry<&Device::query_event>;
  table.synchronize_event = entry<&Device::synchronize_event>;
  table.wait_event = entry<&Device::wait_event>;
  table.elapsed_time = entry<&Device::elapsed_time>;

  table.copy = entry<&Device::copy>;
  table.copy_pieces = entry<&Device::copy_pieces>;
  table.fill = entry<&Device::fill>;
  table.describe_gemm = entry<&describe_gemm>;
  table.check_gemm = entry<&Device::check_gemm>;
  table.gemm = entry<&Device::gemm>;
  table.create_handle = entry<&Device::create_handle>;
  table.destroy_handle = entry<&Device::destroy_handle>;
  table.prepare_handle = entry<&Device::prepare_handle>;

  table.can_capture = entry<&Device::can_capture>;
  table.begin_capture = entry<&Device::begin_capture>;
  table.mark_capture = entry<&Device::mark_capture>;
  table.wait_in_capture = entry<&Device::wait_in_capture>;
  table.end_capture = entry<&Device::end_capture>;
  table.discard_capture = entry<&Device::discard_capture>;
  table.launch_graph = entry<&Device::launch_graph>;
  table.destroy_graph = entry<&Device::destroy_graph>;
  return table;
}

}  // namespace

const OarlockBackend* table() {
  static constexpr OarlockBackend entries = make_table();
  return &entries;
}

}  // namespace oarlock::backend::sim
