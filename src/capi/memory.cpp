#include "capi/handles.hpp"

using namespace oarlock;
using namespace oarlock::capi;

OarlockStatus oarlock_buffer_adopt(OarlockStream* stream, void* data, size_t bytes,
                                   const OarlockAdoptOptions* options, OarlockBuffer** buffer) {
  return guarded([&] {
    const OarlockAdoptOptions given = read(options);
    AdoptOptions adopt{kind_from(given.kind), release_from(given.release, given.release_data),
                       or_empty(given.label), given.pin != 0};
    const void* read_only = data;
    OARLOCK_GIVE(buffer, given.read_only != 0
                             ? Buffer::adopt(OARLOCK_OF(stream), read_only, bytes, std::move(adopt))
                             : Buffer::adopt(OARLOCK_OF(stream), data, bytes, std::move(adopt)));
  });
}

void oarlock_buffer_destroy(OarlockBuffer* buffer) { delete buffer; }

OarlockView oarlock_buffer_view(const OarlockBuffer* buffer) {
  return to_c(buffer != nullptr ? View(buffer->value) : View());
}

OarlockStatus oarlock_blocks_create(size_t bytes, const int32_t* indices, size_t count,
                                    size_t pitch, OarlockBlocks** blocks) {
  return guarded([&] { OARLOCK_GIVE(blocks, Blocks(bytes, OARLOCK_SPAN(indices, count), pitch)); });
}

void oarlock_blocks_destroy(OarlockBlocks* blocks) { delete blocks; }

OarlockStatus oarlock_view_slice(OarlockView view, size_t offset, size_t bytes,
                                 OarlockView* slice) {
  return guarded([&] { *OARLOCK_NEED(slice) = to_c(from_c(view).slice(offset, bytes)); });
}

OarlockStatus oarlock_view_device(OarlockView view, OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, from_c(view).device()); });
}

OarlockStatus oarlock_view_kind(OarlockView view, OarlockMemoryKind* kind) {
  return guarded(
      [&] { *OARLOCK_NEED(kind) = static_cast<OarlockMemoryKind>(from_c(view).kind()); });
}

OarlockStatus oarlock_view_data(OarlockView view, void** address) {
  return guarded([&] { *OARLOCK_NEED(address) = from_c(view).data(); });
}

OarlockStatus oarlock_view_host(OarlockView view, int32_t write, void** address) {
  return guarded([&] {
    *OARLOCK_NEED(address) =
        write != 0 ? from_c(view).host<char>(callers_line()).data()
                   : const_cast<char*>(from_c(view).host<const char>(callers_line()).data());
  });
}

OarlockStatus oarlock_view_native(OarlockView view, void** memory, size_t* offset) {
  return guarded([&] {
    std::tie(*OARLOCK_NEED(memory), *OARLOCK_NEED(offset)) =
        std::pair(from_c(view).native_memory(), from_c(view).native_offset());
  });
}

OarlockStatus oarlock_synchronize_uses(OarlockView view, int64_t timeout) {
  return guarded([&] { synchronize_uses(from_c(view), timeout_from(timeout)); });
}

OarlockStatus oarlock_hand_over(OarlockView view, OarlockStream* producer,
                                OarlockStream* consumer) {
  return guarded([&] { hand_over(from_c(view), OARLOCK_OF(producer), OARLOCK_OF(consumer)); });
}

OarlockStatus oarlock_record_use(OarlockView view, OarlockStream* stream) {
  return guarded([&] { record_use(from_c(view), OARLOCK_OF(stream)); });
}

OarlockStatus oarlock_pool_create(OarlockDevice* device, const OarlockPoolOptions* options,
                                  OarlockPool** pool) {
  return guarded([&] {
    const OarlockPoolOptions given = read(options);
    const PoolOptions own{
        .name = std::string(or_empty(given.name)),
        .kind = kind_from(given.kind),
        .limit_bytes = given.limit_bytes != 0 ? std::optional(given.limit_bytes) : std::nullopt,
        .initial_bytes = given.initial_bytes,
        .growth_bytes = given.growth_bytes,
        .virtual_memory = given.no_virtual_memory == 0,
        .guaranteed_bytes = given.guaranteed_bytes};
    OARLOCK_GIVE(pool, Pool(OARLOCK_OF(device), own));
  });
}

OarlockStatus oarlock_pool_share(OarlockPool* pool, OarlockPool** same) {
  return guarded([&] { OARLOCK_GIVE(same, OARLOCK_OF(pool)); });
}

OarlockStatus oarlock_pool_identity(OarlockPool* pool, size_t* identity) {
  return guarded([&] { *OARLOCK_NEED(identity) = identity_of(OARLOCK_OF(pool)); });
}

void oarlock_pool_destroy(OarlockPool* pool) { delete pool; }

OarlockStatus oarlock_pool_device(OarlockPool* pool, OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, OARLOCK_OF(pool).device()); });
}

OarlockStatus oarlock_pool_options(OarlockPool* pool, OarlockPoolOptions* options) {
  return guarded([&] {
    const PoolOptions& own = OARLOCK_OF(pool).options();
    write(OARLOCK_NEED(options), {0, own.name.c_str(), static_cast<OarlockMemoryKind>(own.kind),
                                  own.virtual_memory ? 0 : 1, own.limit_bytes.value_or(0),
                                  own.initial_bytes, own.growth_bytes, own.guaranteed_bytes});
  });
}

OarlockStatus oarlock_pool_allocate(OarlockPool* pool, OarlockStream* stream, size_t bytes,
                                    const OarlockAllocateOptions* options, OarlockBuffer** buffer) {
  return guarded([&] {
    OARLOCK_GIVE(buffer, OARLOCK_OF(pool).allocate(OARLOCK_OF(stream), bytes, from_c(options)));
  });
}

OarlockStatus oarlock_pool_try_allocate(OarlockPool* pool, OarlockStream* stream, size_t bytes,
                                        const OarlockAllocateOptions* options,
                                        OarlockBuffer** buffer) {
  return guarded([&] {
    OarlockBuffer*& output = *OARLOCK_NEED(buffer);
    auto made = OARLOCK_OF(pool).try_allocate(OARLOCK_OF(stream), bytes, from_c(options));
    output = made ? new OarlockBuffer{{std::move(*made)}} : nullptr;
  });
}

OarlockStatus oarlock_pool_allocate_raw(OarlockPool* pool, OarlockStream* stream, size_t bytes,
                                        const OarlockAllocateOptions* options, void** address) {
  return guarded([&] {
    void*& output = *OARLOCK_NEED(address);
    output = OARLOCK_OF(pool).allocate_raw(OARLOCK_OF(stream), bytes, from_c(options));
  });
}

OarlockStatus oarlock_pool_record_stream(OarlockPool* pool, void* address, OarlockStream* stream) {
  return guarded([&] { OARLOCK_OF(pool).record_stream(address, OARLOCK_OF(stream)); });
}

OarlockStatus oarlock_pool_free_raw(OarlockPool* pool, void* address) {
  return guarded([&] { OARLOCK_OF(pool).free_raw(address); });
}

OarlockStatus oarlock_pool_stats(OarlockPool* pool, OarlockPoolStats* stats) {
  return guarded([&] {
    const PoolStats from = OARLOCK_OF(pool).stats();
    write(OARLOCK_NEED(stats),
          {0, from.in_use_bytes, from.peak_in_use_bytes, from.reserved_bytes,
           from.peak_reserved_bytes, from.largest_free_bytes, from.allocations,
           from.driver_allocations, from.pending_bytes, from.refusals, from.driver_pieces});
  });
}

OarlockStatus oarlock_pool_reset_peaks(OarlockPool* pool) {
  return guarded([&] { OARLOCK_OF(pool).reset_peaks(); });
}

OarlockStatus oarlock_pool_trim(OarlockPool* pool, uint64_t keep_bytes) {
  return guarded([&] { OARLOCK_OF(pool).trim(keep_bytes); });
}
