// AscendCL's allocations, copies and fills.
#include <algorithm>

#include "fakes/ascend/common.hpp"

namespace fake::ascend {

struct Location {
  std::uint32_t ordinal;
  int type;
};

struct PhysicalProperties {
  int handle_type, allocation_type, attribute;
  Location location;
  std::uint64_t reserved;
};

struct AccessGrant {
  int flags;
  Location location;
  char reserved[12];
};

struct BatchAttributes {
  Location destination, source;
  char reserved[16];
};

struct PointerAttributes {
  Location location;
  std::uint32_t page_size, reserved[4];
};

namespace {

constexpr int capture_forbids = 107030, already_pinned = 507910;

int allocate_padded(const char* name, void** pointer, std::size_t bytes, int policy,
                    std::size_t padding) {
  return acl(name, [&] {
    require(policy >= 0 && policy <= 7, "the policy is unknown");
    std::uint64_t cost = round_up(bytes, 32) + padding;
    if (bytes > mib && policy != 2 && policy != 5) cost = round_up(cost, 2 * mib);
    out(pointer) = pointer_to(allocate(current_device(), bytes, 64, cost));
  });
}

void require_fit(std::size_t bytes, std::size_t capacity) {
  if (bytes == 0) refuse(runtime_invalid, "zero bytes are refused");
  if (bytes > capacity)
    refuse(runtime_invalid, "%zu bytes exceed a capacity of %zu", bytes, capacity);
}

// The real call takes the direction from the pointers, but older releases are closed to view.
Ends ends_of(void* destination, const void* source, const Rows& rows, int kind, bool asynchronous) {
  require(kind >= 0 && kind <= (fake_generation >= 850 ? 7 : 3), "the kind is unknown");
  const Device& own = current_device();
  const auto span_of = [&](const void* pointer, std::uint64_t pitch) {
    const Block* block = block_at(&own, address_of(pointer));
    const bool foreign = block != nullptr && block->owner != &own;
    if (foreign && (own.peers & block->owner->bit()) == 0) {
      refuse(codes().failed, "device %d has no peer access to device %d", own.ordinal,
             block->owner->ordinal);
    }
    require(!foreign || !block->mapped || asynchronous,
            "mapped memory crosses devices only by an asynchronous copy");
    return any_span(foreign ? *block->owner : own, address_of(pointer), rows.extent(pitch),
                    Reach::granted);
  };
  Ends ends = {span_of(destination, rows.destination_pitch), span_of(source, rows.source_pitch)};
  const int actual = (ends.destination.on_device() ? 1 : 0) + (ends.source.on_device() ? 2 : 0);
  require(kind == actual || kind == 4 || (kind == 5 && actual == 1) || (kind > 5 && actual == 3),
          "the kind contradicts the pointers");
  require(rows.count > 1 || destination == source || !ends.destination.overlaps(ends.source),
          "the ranges overlap");
  return ends;
}

void copy_at_once(void* destination, const void* source, const Rows& rows, int kind) {
  forbid_during_captures(capture_forbids);
  const Ends ends = ends_of(destination, source, rows, kind, false);
  copy(ends.destination, ends.source, rows);
}

Ends queued_ends(void* destination, const void* source, const Rows& rows, int kind) {
  Ends ends = ends_of(destination, source, rows, kind, true);
  if (!ends.destination.on_device() && !ends.source.on_device()) {
    refuse(not_supported, "there is no asynchronous host-to-host copy");
  }
  if (ends.destination.pageable() || ends.source.pageable()) {
    refuse(runtime_invalid, "an asynchronous copy of pageable memory fails unpredictably");
  }
  const bool strict = fake_generation < 850 || setting_text("mode", "") == "aligned";
  if (strict && (address_of(destination) | address_of(source)) % 64 != 0) {
    refuse(107008, "both addresses of an asynchronous copy must be aligned to 64 bytes");
  }
  return ends;
}

void copy_on_stream(void* destination, const void* source, const Rows& rows, int kind,
                    void* stream) {
  Queue& queue = stream_for_work(stream);
  const Ends ends = queued_ends(destination, source, rows, kind);
  submit_copy(queue, ends.destination, ends.source, rows);
}

struct Batch {
  void** destinations;
  const std::size_t* capacities;
  void** sources;
  const std::size_t* sizes;
  std::size_t count;
  const BatchAttributes* attributes;
  const std::size_t* firsts;
  std::size_t attribute_count;
  std::size_t* failed;
};

// Returns the kind that all the copies have.
int batch_kind(const Batch& batch) {
  if (!is_recent_chip()) decline(not_supported);
  require(batch.destinations != nullptr && batch.capacities != nullptr &&
              batch.sources != nullptr && batch.sizes != nullptr && batch.attributes != nullptr &&
              batch.firsts != nullptr,
          "an array is null");
  out(batch.failed) = SIZE_MAX;
  require(batch.attribute_count >= 1 && batch.firsts[0] == 0, "the first copy needs attributes");
  const bool uploads = batch.attributes[0].destination.type == 1;
  for (std::size_t i = 0; i < batch.attribute_count; ++i) {
    const BatchAttributes& each = batch.attributes[i];
    require(batch.firsts[i] < batch.count && (i == 0 || batch.firsts[i] > batch.firsts[i - 1]),
            "the attributes' indices must rise, and stay below the count");
    require(std::ranges::count(each.reserved, 0) == 16, "the reserved bytes must be 0");
    const Location& there = uploads ? each.destination : each.source;
    require(there.type == 1 && (uploads ? each.source : each.destination).type == 0,
            "all copies of a batch go from the host to the device, or all the other way");
    require(&device(there.ordinal) == &current_device(), "the location is another device");
  }
  return uploads ? 1 : 2;
}

// Stops at a bad entry, with those before it in `copies`.
void gather_batch(const Batch& batch, bool queued, std::vector<Ends>& copies) {
  const int kind = batch_kind(batch);
  for (std::size_t i = 0; i < batch.count; ++i) {
    *batch.failed = i;
    require_fit(batch.sizes[i], batch.capacities[i]);
    const Rows rows = {batch.sizes[i]};
    copies.push_back(queued ? queued_ends(batch.destinations[i], batch.sources[i], rows, kind)
                            : ends_of(batch.destinations[i], batch.sources[i], rows, kind, false));
  }
  *batch.failed = SIZE_MAX;
}

void require_pinnable(const void* pointer) {
  if (!is_recent_chip()) decline(not_supported);
  require(address_of(pointer) % 4096 == 0, "the memory must be aligned to 4 KiB");
}

Rows rows_2d(std::size_t destination_pitch, std::size_t source_pitch, std::size_t width,
             std::size_t height, int kind, bool within_device) {
  require(width != 0 && height != 0, "the copy must not be empty");
  require(width <= destination_pitch && width <= source_pitch, "a pitch is below the width");
  require(width <= 5000000 && height <= 5242880, "the copy has too many rows or columns");
  if (kind == 3 && !within_device) decline(invalid_parameter);
  require(kind >= 1 && kind <= 3, "the kind is not allowed");
  return {width, height, destination_pitch, source_pitch};
}

Span fill_target(void* pointer, std::size_t capacity, std::size_t bytes) {
  require_fit(bytes, capacity);
  Span span = any_span(current_device(), address_of(pointer), bytes, Reach::granted);
  require(!span.pageable(), "filling host memory that is not ACL's is undefined");
  return span;
}

void require_virtual_memory() {
  current_context();
  if (family() == Family::b310) decline(not_supported);
}

Device& allocating_device(const PhysicalProperties* properties) {
  require_virtual_memory();
  require(out(properties).handle_type == 0 && properties->allocation_type == 0 &&
              properties->location.type == 1 && properties->reserved == 0,
          "the properties must ask for pinned memory on a device");
  require(properties->attribute == 4 || properties->attribute == 5 || properties->attribute == 8,
          "the memory attribute must be a kind of HBM page");
  return device(properties->location.ordinal);
}

Block& mapping_at(void* pointer) {
  const Block* block = block_at(nullptr, address_of(pointer));
  require(block != nullptr, "nothing is mapped at the address");
  return *mappings_in(address_of(pointer), block->size)[0];
}

// The number goes to the driver as it is, so it names a card, be that visible or not.
const Device& grantee(std::uint32_t number) {
  const bool renumbered = setting_text("mode", "") == "renumbered_access";
  if (number >= static_cast<std::uint32_t>(renumbered ? device_count() : card_count())) {
    decline(codes().invalid_device);
  }
  return renumbered ? device(number) : card(static_cast<int>(number));
}

}  // namespace

FAKE_API int aclrtGetMemInfo(int attribute, std::size_t* free, std::size_t* total) {
  return acl(__func__, [&] {
    const Device& own = current_device();
    const bool hbm = attribute == 1 || attribute == 4 || attribute == 5;
    out(free) = hbm ? own.capacity - own.used : 0;
    out(total) = hbm ? own.capacity : 0;
  });
}

FAKE_API int aclrtMalloc(void** pointer, std::size_t bytes, int policy) {
  return allocate_padded(__func__, pointer, bytes, policy, 32);
}

FAKE_API int aclrtMallocAlign32(void** pointer, std::size_t bytes, int policy) {
  return allocate_padded(__func__, pointer, bytes, policy, 0);
}

FAKE_API int aclrtFree(void* pointer) {
  return acl.finishing(__func__, [&] { free_memory(current_device(), address_of(pointer)); });
}

FAKE_API int aclrtFreeWithDevSync(void* pointer) {
  return acl.finishing(__func__, [&] {
    wait(current_context());
    free_memory(current_device(), address_of(pointer));
  });
}

FAKE_API int aclrtMallocHost(void** pointer, std::size_t bytes) {
  return acl(__func__, [&] { out(pointer) = allocate_pinned(bytes); });
}

FAKE_API int aclrtFreeHost(void* pointer) {
  return acl.finishing(__func__, [&] { free_pinned(pointer); });
}

FAKE_API int aclrtHostRegister(void* pointer, std::uint64_t bytes, int type, void** mapped) {
  return acl(__func__, [&] {
    require_pinnable(pointer);
    require(type == 0, "the type is unknown");
    out(mapped) = pointer;
    if (!register_host(pointer, bytes)) decline(already_pinned);
  });
}

FAKE_API int aclrtHostRegisterV2(void* pointer, std::uint64_t bytes, std::uint32_t flags) {
  return acl(__func__, [&] {
    constexpr std::uint32_t mapped = 0x2, read_only = 0x8, pinned = 0x1000'0000;
    require_pinnable(pointer);
    require((flags & ~(mapped | read_only | pinned)) == 0 && (flags & (mapped | pinned)) != 0,
            "the flags must ask to map or to pin");
    const bool only_reads = (flags & read_only) != 0;
    if (only_reads && setting("read_only_pinning", fake_generation >= 900 ? 1 : 0) == 0) {
      decline(not_supported);
    }
    if (!register_host(pointer, bytes, only_reads)) decline(already_pinned);
  });
}

FAKE_API int aclrtHostUnregister(void* pointer) {
  return acl.finishing(__func__, [&] { unregister_host(pointer); });
}

FAKE_API int aclrtPointerGetAttributes(const void* pointer, PointerAttributes* attributes) {
  return acl(__func__, [&] {
    const Block* block = block_at(nullptr, address_of(pointer));
    if (block == nullptr) block = pinned_block_at(pointer);
    if (block == nullptr) decline(runtime_invalid);
    const auto ordinal = static_cast<std::uint32_t>(block->owner->ordinal);
    out(attributes) = {{ordinal, block->on_host ? 0 : 1}, 4096, {}};
  });
}

FAKE_API int aclrtMemcpy(void* destination, std::size_t capacity, const void* source,
                         std::size_t bytes, int kind) {
  return acl(__func__, [&] {
    require_fit(bytes, capacity);
    copy_at_once(destination, source, {bytes}, kind);
  });
}

FAKE_API int aclrtMemcpyAsync(void* destination, std::size_t capacity, const void* source,
                              std::size_t bytes, int kind, void* stream) {
  return acl(__func__, [&] {
    require_fit(bytes, capacity);
    copy_on_stream(destination, source, {bytes}, kind, stream);
  });
}

FAKE_API int aclrtMemcpyBatch(void** to, std::size_t* capacities, void** from, std::size_t* sizes,
                              std::size_t count, BatchAttributes* attributes, std::size_t* firsts,
                              std::size_t attribute_count, std::size_t* failed) {
  return acl(__func__, [&] {
    forbid_during_captures(capture_forbids);
    std::vector<Ends> copies;
    gather_batch({to, capacities, from, sizes, count, attributes, firsts, attribute_count, failed},
                 false, copies);
    require_independent(copies);
    for (const Ends& each : copies) copy(each.destination, each.source, {each.source.size()});
  });
}

FAKE_API int aclrtMemcpyBatchAsync(void** to, std::size_t* capacities, void** from,
                                   std::size_t* sizes, std::size_t count,
                                   BatchAttributes* attributes, std::size_t* firsts,
                                   std::size_t attribute_count, std::size_t* failed, void* stream) {
  return acl(__func__, [&] {
    Queue& queue = stream_for_work(stream);
    forbid_while_capturing(queue, stream_captured);
    std::vector<Ends> copies;
    try {
      gather_batch(
          {to, capacities, from, sizes, count, attributes, firsts, attribute_count, failed}, true,
          copies);
    } catch (...) {
      if (!copies.empty()) submit_copies(queue, copies);
      throw;
    }
    submit_copies(queue, copies);
  });
}

FAKE_API int aclrtMemcpy2d(void* to, std::size_t to_pitch, const void* from, std::size_t from_pitch,
                           std::size_t width, std::size_t height, int kind) {
  return acl(__func__, [&] {
    copy_at_once(to, from, rows_2d(to_pitch, from_pitch, width, height, kind, false), kind);
  });
}

FAKE_API int aclrtMemcpy2dAsync(void* to, std::size_t to_pitch, const void* from,
                                std::size_t from_pitch, std::size_t width, std::size_t height,
                                int kind, void* stream) {
  return acl(__func__, [&] {
    const bool within_device = is_recent_chip() && fake_generation >= 900;
    const Rows rows = rows_2d(to_pitch, from_pitch, width, height, kind, within_device);
    if (stream == nullptr && fake_generation < 900) decline(runtime_invalid);
    copy_on_stream(to, from, rows, kind, stream);
  });
}

FAKE_API int aclrtMemset(void* pointer, std::size_t capacity, std::int32_t value,
                         std::size_t bytes) {
  return acl(__func__, [&] {
    forbid_during_captures(capture_forbids);
    fill_target(pointer, capacity, bytes).fill(&value, 1);
  });
}

FAKE_API int aclrtMemsetAsync(void* pointer, std::size_t capacity, std::int32_t value,
                              std::size_t bytes, void* stream) {
  return acl(__func__, [&] {
    Queue& queue = stream_for_work(stream);
    const Span target = fill_target(pointer, capacity, bytes);
    if (!target.on_device()) return target.fill(&value, 1);
    // The runtime fills a block on the host, uploads it, and copies the rest within the device.
    count(Counter::host_filled_bytes,
          static_cast<std::int64_t>(std::min<std::uint64_t>(bytes, 64 * mib)));
    submit_fill(queue, target, value, 1);
  });
}

FAKE_API int aclrtMemGetAllocationGranularity(const PhysicalProperties* properties, int,
                                              std::size_t* bytes) {
  return acl(__func__, [&] {
    allocating_device(properties);
    out(bytes) = page_size();
  });
}

FAKE_API int aclrtReserveMemAddress(void** pointer, std::size_t bytes, std::size_t alignment,
                                    void* wanted, std::uint64_t flags) {
  return acl(__func__, [&] {
    require_virtual_memory();
    require(alignment == 0 && wanted == nullptr && flags <= 1,
            "the alignment and the wanted address must be 0, and the flags 0 or 1");
    out(pointer) = pointer_to(reserve(round_up(bytes, page_size()), 0));
  });
}

FAKE_API int aclrtReleaseMemAddress(void* pointer) {
  return acl.finishing(__func__, [&] {
    free_reservation(address_of(pointer), reservation_holding(address_of(pointer), 1).size);
  });
}

FAKE_API int aclrtMallocPhysical(void** handle, std::size_t bytes,
                                 const PhysicalProperties* properties, std::uint64_t flags) {
  return acl(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    out(handle) = create_physical(use(allocating_device(properties)), bytes);
  });
}

FAKE_API int aclrtFreePhysical(void* handle) {
  return acl.finishing(__func__, [&] { release_physical(handle); });
}

FAKE_API int aclrtMapMem(void* pointer, std::size_t bytes, std::size_t offset, void* handle,
                         std::uint64_t flags) {
  return acl(__func__, [&] {
    require_virtual_memory();
    require(offset == 0 && flags == 0, "the offset and the flags must be 0");
    Block& mapping = map(address_of(pointer), bytes, handle);
    set_access(mapping, *mapping.owner, true);
    Device*& served = reservation_holding(mapping.address, bytes).owner;
    if (served != nullptr && served != mapping.owner) violation("a reservation serves one device");
    served = mapping.owner;
  });
}

FAKE_API int aclrtMemSetAccess(void* pointer, std::size_t bytes, const AccessGrant* grants,
                               std::size_t count) {
  return acl(__func__, [&] {
    Block& mapping = mapping_at(pointer);
    require(mapping.size == bytes && grants != nullptr, "the range must be exactly one mapping");
    for (std::size_t i = 0; i < count; ++i) {
      require(grants[i].location.type == 1, "the location must be a device");
      set_access(mapping, grantee(grants[i].location.ordinal), grants[i].flags != 0,
                 grants[i].flags == 1);
    }
  });
}

FAKE_API int aclrtMemGetAccess(void* pointer, const Location* location, std::uint64_t* flags) {
  return acl(__func__, [&] {
    require(out(location).type == 1, "the location must be a device");
    out(flags) = (mapping_at(pointer).granted & grantee(location->ordinal).bit()) != 0 ? 3 : 0;
  });
}

FAKE_API int aclrtUnmapMem(void* pointer) {
  return acl.finishing(__func__, [&] { unmap(mapping_at(pointer)); });
}

}  // namespace fake::ascend
