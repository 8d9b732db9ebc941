// The XRE runtime.
#include <algorithm>
#include <cstdlib>

#include "fakes/kunlun/common.hpp"

namespace fake::kunlun {
namespace {

constexpr int first_simulator_id = 64;
constexpr int not_ready = -600, kernel_exception = -714, event_failed = -720,
              unknown_request = -807;
constexpr Address main_base = 0x8'3000'0000, l3_base = 0xc000'1000;

thread_local bool on_simulator = false, reports_positive = false;

void choose_sign(int status, const char*) {
  reports_positive = status != not_ready && setting("other_codes", 0) != 0;
}

constexpr Library runtime = {"kunlun",
                             {.invalid_value = -707,
                              .invalid_handle = -707,
                              .invalid_device = -701,
                              .no_context = -703,
                              .wrong_context = -707,
                              .out_of_memory = -705,
                              .unsupported = -712,
                              .failed = -800,
                              .lost = -712,
                              .forked = -702,
                              .exited = -702},
                             enter,
                             choose_sign};

int with_sign(int status) { return reports_positive ? -status : status; }
int xre(const char* name, Body body) { return with_sign(runtime(name, body)); }
int xre_finishing(const char* name, Body body) { return with_sign(runtime.finishing(name, body)); }

struct XpuEvent : Event {
  std::vector<Mark> records;
};

bool is_xpu1() { return model() < 2; }
bool is_xpu3() { return model() >= 300; }

void require_xpu2_driver() {
  current_context();
  if (is_xpu1()) decline(unknown_request);
}

bool simulates_all() {
  const char* mode = std::getenv("XPU_SIMULATOR_MODE");
  return mode != nullptr && *mode == '1';
}

std::uint64_t l3_bytes() {
  return is_xpu3() ? 96 * mib : is_xpu1() ? 16 * mib : 64 * mib - 4 * kib;
}

std::uint64_t attribute_of(const Device& device, int attribute) {
  switch (attribute) {
    case 0:
      return (0x60 + device.card) << 8;
    case 1:
    case 2:
      return device.card;
    case 3:
      return 0;
    case 4:
      return model();
    case 5:
      return device.capacity;
    case 6:
      return l3_bytes();
    case 7:
      return is_xpu3() ? 12 : is_xpu1() ? 4 : 8;
    case 8:
      return is_xpu3() ? 12 : is_xpu1() ? 4 : 6;
    case 9:
    case 10:
      return 8;
    case 11:
    case 12:
    case 13:
      return 0;
    default:
      refuse(codes().invalid_value, "attribute %d is unknown", attribute);
  }
}

Heap heap_of(const Device& device, int kind) {
  if (kind == 1) return {.base = l3_base, .size = l3_bytes(), .page = 4 * kib, .charged = false};
  require(kind == 0 || kind == 16 || (kind == 17 && !is_xpu1() && !is_xpu3()),
          "the kind is unknown");
  return {main_base, device.capacity, 32 * kib, kind == 17 || is_xpu3() ? 0 : 4 * gib};
}

Span side_of(bool on_device, const void* pointer, std::uint64_t bytes) {
  if (on_device) return device_span(current_device(), pointer, bytes);
  require(block_at(&current_device(), address_of(pointer)) == nullptr,
          "the direction contradicts the pointers");
  return host_span(pointer, bytes);
}

std::pair<Span, Span> ends_of(void* destination, const void* source, std::uint64_t bytes,
                              int direction) {
  require(direction >= 0 && direction <= 2 && bytes != 0,
          "a copy needs a direction and some bytes");
  if (fake_generation >= 500 && direction != 2 && bytes > 340'000'000) {
    refuse(-999, "a host copy this large must be split");
  }
  Span to = side_of(direction != 0, destination, bytes),
       from = side_of(direction != 1, source, bytes);
  require(!to.overlaps(from), "the ranges overlap");
  return {std::move(to), std::move(from)};
}

// Shared, since the handle may be destroyed while a call blocks.
std::shared_ptr<XpuEvent> awaited_event(void* handle) {
  const auto& event = find<XpuEvent>(handle);
  forbid_other_contexts(event);
  use_silently(*event.context->device);
  return std::static_pointer_cast<XpuEvent>(object_at(handle));
}

}  // namespace

void enter() {
  handle_faults_with(break_queue);
  start_implicitly([] {
    const char* list = std::getenv("XPU_VISIBLE_DEVICES");
    if (list == nullptr)
      return visible_cards(fake_generation >= 500 ? "CUDA_VISIBLE_DEVICES" : nullptr);
    // What a blank list does is unknown, so it hides nothing.
    const bool blank = std::string_view(list).find_first_not_of(' ') == std::string::npos;
    return visible_cards(blank ? nullptr : "XPU_VISIBLE_DEVICES");
  });
}

FAKE_API int xpu_get_driver_version(std::uint32_t* major, std::uint32_t* minor) {
  return xre(__func__, [&] {
    out(major) = fake_generation / 100;
    out(minor) = 31;
  });
}

FAKE_API int xpu_get_runtime_version(std::uint32_t* major, std::uint32_t* minor) {
  return xre(__func__, [&] {
    out(major) = fake_generation / 100;
    out(minor) = fake_generation % 100;
  });
}

FAKE_API int xpu_device_count(int* count) {
  return xre(__func__, [&] {
    if (setting("init_error", 0) != 0) decline(static_cast<int>(setting("init_error", 0)));
    if (device_count() == 0) decline(-703);
    out(count) = device_count();
  });
}

FAKE_API int xpu_device_list(int* ordinals) {
  return xre(__func__, [&] {
    for (int i = 0; fake_generation < 500 && i < device_count(); ++i) (&out(ordinals))[i] = i;
  });
}

FAKE_API int DEVICE_SIMULATOR(int ordinal) { return first_simulator_id + ordinal; }

FAKE_API int xpu_set_device(int id) {
  return xre(__func__, [&] {
    const bool simulated = id >= first_simulator_id;
    bound_context() = &device(simulated ? id - first_simulator_id : id).primary;
    on_simulator = simulated;
  });
}

FAKE_API int xpu_current_device(int* id) {
  return xre(__func__, [&] {
    if (bound_context() == nullptr) decline(-703);
    out(id) = bound_context()->device->ordinal +
              (on_simulator || simulates_all() ? first_simulator_id : 0);
  });
}

FAKE_API int xpu_device_get_attr(std::uint64_t* value, int attribute, int ordinal) {
  return xre(__func__, [&] { out(value) = attribute_of(device(ordinal), attribute); });
}

FAKE_API int xpu_malloc(void** pointer, std::uint64_t bytes, int kind) {
  return xre(__func__, [&] {
    Device& own = current_device();
    require(bytes != 0, "an allocation must not be empty");
    if (is_xpu1() && bytes > own.capacity) violation("a request above the card's size can hang");
    const Block* block = allocate_in(own, heap_of(own, kind), bytes);
    if (block == nullptr) decline(codes().out_of_memory);
    out(pointer) = pointer_to(block->address);
  });
}

FAKE_API int xpu_free(void* pointer) {
  return xre_finishing(__func__, [&] { free_memory(current_device(), address_of(pointer)); });
}

FAKE_API int xpu_host_alloc(void** pointer, std::uint64_t bytes, unsigned flags) {
  return xre(__func__, [&] {
    require_xpu2_driver();
    require(flags == 0, "the flags must be 0");
    out(pointer) = allocate_pinned(bytes);
  });
}

FAKE_API int xpu_host_free(void* pointer) {
  return xre_finishing(__func__, [&] { free_pinned(pointer); });
}

FAKE_API int xpu_host_register(void* pointer, std::uint64_t bytes, unsigned flags) {
  return xre(__func__, [&] {
    require_xpu2_driver();
    require(flags == 0, "the flags must be 0");
    if (!register_host(pointer, bytes)) decline(-816);
  });
}

FAKE_API int xpu_host_unregister(void* pointer) {
  return xre_finishing(__func__, [&] { unregister_host(pointer); });
}

FAKE_API int xpu_memcpy(void* destination, const void* source, std::uint64_t bytes, int direction) {
  return xre(__func__, [&] {
    const auto [to, from] = ends_of(destination, source, bytes, direction);
    copy(to, from, {bytes});
  });
}

FAKE_API int xpu_memcpy_async(void* destination, const void* source, std::uint64_t bytes,
                              int direction, void* stream) {
  return xre(__func__, [&] {
    Queue& queue = stream_for_work(stream);
    const auto [to, from] = ends_of(destination, source, bytes, direction);
    submit_copy(queue, to, from, {bytes});
  });
}

FAKE_API int xpu_memcpy_peer(int to_device, void* to, int from_device, const void* from,
                             std::uint64_t bytes) {
  return xre(__func__, [&] {
    require_xpu2_driver();
    if (setting("peer", 1) == 0 || to_device > 15 || from_device > 15) decline(unknown_request);
    if (to_device == from_device || &current_device() != &device(from_device)) {
      refuse(-22, "a peer copy goes from the current device to another");
    }
    require(bytes != 0, "a copy must not be empty");
    copy(device_span(use(device(to_device)), to, bytes), device_span(current_device(), from, bytes),
         {bytes});
  });
}

FAKE_API int xpu_stream_create(void** stream) {
  return xre(__func__, [&] {
    if (is_xpu3() && objects_of("stream").size() >= 256U * device_count()) decline(-716);
    create_queue(stream, current_context());
  });
}

FAKE_API int xpu_stream_destroy(void* stream) {
  return xre_finishing(__func__, [&] {
    Queue& queue = find_own<Queue>(stream);
    if (!reached(queue.tail())) violation("a stream must be waited for before it is destroyed");
    destroy_queue(queue);
  });
}

FAKE_API int xpu_wait(void* stream) {
  return xre_finishing(__func__, [&] {
    const Mark end = stream_named(stream).tail();
    wait(end);
    use(end.queue->device(), kernel_exception);
    report_if_broken(*end.queue, kernel_exception);
  });
}

FAKE_API int xpu_event_create(void** event) {
  return xre(__func__, [&] {
    require_xpu2_driver();
    create<XpuEvent>(event, "event", &current_context());
  });
}

FAKE_API int xpu_event_destroy(void* event) {
  return xre_finishing(__func__, [&] { remove_object(find_own<XpuEvent>(event)); });
}

FAKE_API int xpu_event_record(void* handle, void* stream) {
  return xre(__func__, [&] {
    const auto event = awaited_event(handle);
    record(*event, stream_for_work(stream));
    std::erase_if(event->records, reached);
    event->records.push_back(event->mark);
  });
}

// Waits for every record, also those made meanwhile.
FAKE_API int xpu_event_wait(void* handle) {
  return xre_finishing(__func__, [&] {
    const auto event = awaited_event(handle);
    wait_until([&] { return std::all_of(event->records.begin(), event->records.end(), advance); },
               -1);
    // Only the driver of XRE 4 is known to do this.
    if (fake_generation < 500) use(*event->context->device, event_failed);
  });
}

FAKE_API int xpu_event_query(void* handle) {
  return xre_finishing(__func__, [&] {
    if (!poll(awaited_event(handle)->mark)) answer(not_ready);
  });
}

FAKE_API int xpu_stream_wait_event(void* stream, void* handle) {
  return xre(__func__, [&] {
    const auto event = awaited_event(handle);
    require(event->recorded, "the event was never recorded");
    submit_wait(stream_for_work(stream), event->mark);
  });
}

}  // namespace fake::kunlun
