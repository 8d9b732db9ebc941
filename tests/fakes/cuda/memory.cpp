// The driver's allocations, copies and fills.
#include "fakes/cuda/common.hpp"

namespace fake::cuda {

struct Location {
  int type, ordinal;
};

struct AllocationProperties {
  int type, handle_types;
  Location location;
  void* windows_metadata;
  unsigned char flags[8];
};

struct AccessGrant {
  Location location;
  int flags;
};

struct CopyAttributes {
  int source_order;
  Location source_hint, destination_hint;
  unsigned flags;
};

struct CopySide {
  std::size_t x, y;
  int memory_type;
  const void* host;
  Address device;
  void* array;
  std::size_t pitch;
};

struct Copy2d {
  CopySide source, destination;
  std::size_t width, height;
};

namespace {

constexpr int posix_descriptor = 1, rdma_flag = 1;
constexpr unsigned io_memory = 4, pin_read_only = 8;

enum class Side { host = 1, device = 2, unified = 4 };

Span side_span(Side side, Address address, std::uint64_t bytes) {
  if (side == Side::host) return host_span(pointer_to(address), bytes);
  if (side == Side::device) return device_span(current_device(), address, bytes, Reach::any_card);
  require(side == Side::unified, "the memory type is unknown");
  return any_span(current_device(), address, bytes, Reach::any_card);
}

void copy_on_stream(void* stream, const Span& destination, const Span& source, const Rows& rows) {
  Queue& queue = stream_for_work(stream);
  require(rows.count > 1 || !destination.overlaps(source), "the ranges overlap");
  // Pageable memory may make the call wait for the stream, and promises nothing in return.
  if (destination.pageable() || source.pageable()) {
    forbid_while_capturing(queue, capture_unsupported);
    spin_until_reached(queue.tail());
  }
  const Mark copied = submit_copy(queue, destination, source, rows);
  if (!destination.on_device() && !source.on_device()) spin_until_reached(copied);
}

// Only a copy to the host, or from pinned memory, is over when it returns.
void copy_synchronously(const Span& destination, const Span& source, const Rows& rows) {
  unsafe_in_captures();
  Queue& legacy = stream_for_work(nullptr);
  if (destination.on_device() && source.pageable()) {
    spin_until_reached(legacy.tail());
    submit(legacy, [=, staged = source.contents()] {
      copy(destination, Span(address_of(staged.data()), staged.size()), rows);
    });
    return;
  }
  const Mark copied = submit_copy(legacy, destination, source, rows);
  if (!destination.on_device() || !source.on_device()) spin_until_reached(copied);
  use(legacy.device());
}

// `stream` is null for the synchronous form.
void issue_copy(const Span& destination, const Span& source, const Rows& rows,
                void* const* stream) {
  if (stream == nullptr) return copy_synchronously(destination, source, rows);
  copy_on_stream(*stream, destination, source, rows);
}

int copy_1d(const char* name, Side to, Address destination, Side from, Address source,
            std::size_t bytes, void* const* stream) {
  return driver(name, [&] {
    if (bytes == 0) return;
    issue_copy(side_span(to, destination, bytes), side_span(from, source, bytes), {bytes}, stream);
  });
}

int copy_2d(const char* name, const Copy2d* request, void* const* stream) {
  return driver(name, [&] {
    const Copy2d& c = out(request);
    if (c.width == 0 || c.height == 0) return;
    const Rows rows = {c.width, c.height, c.destination.pitch, c.source.pitch};
    const auto span_of = [&](const CopySide& side) {
      require(side.pitch >= side.x + c.width && side.pitch <= 0x7fffffff,
              "a pitch must cover the row, and fit in 31 bits");
      const auto type = static_cast<Side>(side.memory_type);
      const Address base = type == Side::host ? address_of(side.host) : side.device;
      return side_span(type, base + side.y * side.pitch + side.x, rows.extent(side.pitch));
    };
    issue_copy(span_of(c.destination), span_of(c.source), rows, stream);
  });
}

int copy_peer(const char* name, Address destination, void* destination_context, Address source,
              void* source_context, std::size_t bytes, void* const* stream) {
  return driver(name, [&] {
    if (bytes == 0) return;
    const auto span_in = [&](void* context, Address address) {
      const Device& owner = use(*context_named(context).device);
      Span span = device_span(owner, address, bytes);
      require(span.owner() == &owner, "the memory does not belong to the context named for it");
      return span;
    };
    issue_copy(span_in(destination_context, destination), span_in(source_context, source), {bytes},
               stream);
  });
}

struct Batch {
  const Address *destinations, *sources;
  const std::size_t* sizes;
  std::size_t count;
  const CopyAttributes* attributes;
  const std::size_t* firsts;
  std::size_t attribute_count;
};

void check_attributes(const Batch& batch) {
  require(batch.destinations != nullptr && batch.sources != nullptr && batch.sizes != nullptr &&
              batch.attributes != nullptr && batch.firsts != nullptr,
          "an array is null");
  require(batch.attribute_count >= 1 && batch.firsts[0] == 0, "the first copy needs attributes");
  for (std::size_t i = 0; i < batch.attribute_count; ++i) {
    const CopyAttributes& each = batch.attributes[i];
    require(batch.firsts[i] < batch.count && (i == 0 || batch.firsts[i] > batch.firsts[i - 1]),
            "the attributes' indices must rise, and stay below the count");
    require(each.source_order >= 1 && each.source_order <= 3 && each.flags <= 1,
            "the source order must be set, and the flags known");
  }
}

int copy_batch(const char* name, const Batch& batch, std::size_t* failed, void* stream) {
  return driver(name, [&] {
    std::size_t ignored = 0;
    std::size_t& index = failed != nullptr ? *failed : ignored;
    index = SIZE_MAX;
    require(address_of(stream) > 1, "a batch cannot go on the legacy stream");
    Queue& queue = stream_for_work(stream);
    // The capture stays valid, and lacks the copies.
    if (queue.recording) refuse(capture_unsupported, "a batch cannot be captured");
    check_attributes(batch);
    std::vector<Ends> all, in_order, early;
    std::size_t attribute = 0;
    for (index = 0; index < batch.count; ++index) {
      if (attribute + 1 < batch.attribute_count && batch.firsts[attribute + 1] == index)
        ++attribute;
      require(batch.sizes[index] != 0, "a copy of a batch must not be empty");
      all.push_back({side_span(Side::unified, batch.destinations[index], batch.sizes[index]),
                     side_span(Side::unified, batch.sources[index], batch.sizes[index])});
      (batch.attributes[attribute].source_order == 1 ? in_order : early).push_back(all.back());
    }
    index = SIZE_MAX;
    if (!early.empty()) require_independent(all);
    if (!in_order.empty()) submit_copies(queue, in_order);
    // A source that need not be read in the stream's order is read now.
    for (const Ends& each : early) {
      const auto write = [to = each.destination, staged = each.source.contents()] {
        to.write(0, staged.data(), staged.size());
      };
      submit(queue, write, nullptr, Task::copy);
    }
  });
}

// Even the forms without a stream return before the memory is set.
int fill(const char* name, Address address, std::uint32_t pattern, int width, std::size_t count,
         void* stream, std::size_t rows = 1, std::size_t pitch = 0) {
  return driver(name, [&] {
    Queue& queue = stream_for_work(stream);
    require((address | pitch) % width == 0, "the address and pitch must be aligned to the pattern");
    require(rows <= 1 || pitch >= count * width, "the pitch must cover the row");
    if (count == 0 || rows == 0) return;
    const Rows shape = {count * width, rows, pitch};
    const Span span = any_span(queue.device(), address, shape.extent(pitch), Reach::granted);
    require(!span.pageable(), "pageable memory cannot be set");
    if (rows == 1) {
      submit_fill(queue, span, pattern, width);
      return;
    }
    submit(queue, [=] {
      std::vector<char> bytes(shape.width);
      const Span row(address_of(bytes.data()), bytes.size());
      row.fill(&pattern, width);
      copy(span, row, shape);
    });
  });
}

Device& located(const Location& location) {
  require(location.type == 1, "the location must be a device");
  return device(location.ordinal);
}

Device& allocating_device(const AllocationProperties* properties) {
  require(out(properties).type == 1 && properties->windows_metadata == nullptr,
          "the allocation type must be pinned");
  require(properties->handle_types == 0 ||
              (properties->handle_types == posix_descriptor && setting("sharing", 1) != 0),
          "the handle type is not supported");
  if (properties->flags[rdma_flag] != 0 && setting("rdma", 1) == 0) {
    refuse(codes().invalid_device, "the device has no RDMA-capable memory");
  }
  return located(properties->location);
}

Address allocate_here(std::size_t bytes) {
  return allocate(current_device(), bytes, 256, round_up(bytes, 512));
}

int allocate_host(const char* name, void** pointer, std::size_t bytes, unsigned flags) {
  return driver(name, [&] {
    unsafe_in_captures();
    require(flags < 8, "the flags are unknown");
    out(pointer) = allocate_pinned(bytes);
  });
}

// Returns false, having stored the attribute's default, for memory that the driver does not know.
bool pointer_attribute(void* result, int attribute, Address address) {
  const Block* block = block_at(nullptr, address);
  if (block == nullptr) block = pinned_block_at(pointer_to(address));
  const Block unknown;
  const Block& found = block != nullptr ? *block : unknown;
  const Block* reservation = reservation_at(address);
  const Block& range = reservation != nullptr ? *reservation : found;
  const auto give = [&](auto value) { out(static_cast<decltype(value)*>(result)) = value; };
  Device* owner = found.owner;
  switch (attribute) {
    case 1:
      give(owner != nullptr && !found.mapped ? &owner->primary : nullptr);
      break;
    case 2:
      give(block == nullptr ? 0 : found.on_host ? 1 : 2);
      break;
    case 3:
      give(block != nullptr ? address : 0);
      break;
    case 4:
      give(found.on_host ? address : 0);
      break;
    case 7:
    case 19:
      give(found.address);
      break;
    case 8:
      give(0);
      break;
    case 9:
      give(owner != nullptr ? owner->ordinal : -2);
      break;
    case 11:
      give(range.address);
      break;
    case 12:
      give(range.size);
      break;
    case 13:
      give(block != nullptr ? 1 : 0);
      break;
    case 14:
      give(std::uint64_t{traits_of(found).exportable ? 1U : 0U});
      break;
    case 15:
      give((found.mapped ? traits_of(found).rdma : found.storage && setting("rdma", 1) != 0) ? 1
                                                                                             : 0);
      break;
    case 18:
      give(found.size);
      break;
    default:
      decline(codes().unsupported);
  }
  return block != nullptr || (reservation != nullptr && attribute >= 11 && attribute <= 13);
}

const Block& mapping_holding(Address address) {
  const Block* block = block_at(nullptr, address);
  if (block == nullptr || !block->mapped) decline(codes().invalid_value);
  return *block;
}

}  // namespace

FAKE_API int cuMemGetInfo_v2(std::size_t* free, std::size_t* total) {
  return driver(__func__, [&] {
    const Device& own = current_device();
    out(free) = own.capacity - own.used;
    out(total) = own.capacity;
  });
}

FAKE_API int cuMemAlloc_v2(Address* address, std::size_t bytes) {
  return driver(__func__, [&] {
    unsafe_in_captures();
    out(address) = allocate_here(bytes);
  });
}

FAKE_API int cuMemFree_v2(Address address) {
  return driver.finishing(__func__, [&] {
    unsafe_in_any_capture("freeing memory");
    if (address != 0) free_memory(current_device(), address);
  });
}

FAKE_API int cuMemAllocAsync(Address* address, std::size_t bytes, void* stream) {
  return driver(__func__, [&] {
    forbid_while_capturing(stream_for_work(stream), capture_unsupported);
    out(address) = allocate_here(bytes);
  });
}

FAKE_API int cuMemFreeAsync(Address address, void* stream) {
  return driver.finishing(__func__, [&] {
    forbid_while_capturing(stream_named(stream), capture_unsupported);
    wait(stream_for_work(stream).tail());
    free_memory(current_device(), address);
  });
}

FAKE_API int cuMemHostAlloc(void** pointer, std::size_t bytes, unsigned flags) {
  return allocate_host(__func__, pointer, bytes, flags);
}

FAKE_API int cuMemAllocHost_v2(void** pointer, std::size_t bytes) {
  return allocate_host(__func__, pointer, bytes, 0);
}

FAKE_API int cuMemFreeHost(void* pointer) {
  return driver.finishing(__func__, [&] {
    current_context();
    unsafe_in_any_capture("freeing memory");
    free_pinned(pointer);
  });
}

FAKE_API int cuMemHostRegister_v2(void* pointer, std::size_t bytes, unsigned flags) {
  return driver(__func__, [&] {
    require(flags < 16 && (flags & io_memory) == 0, "the flags are unknown, or are for I/O memory");
    unsafe_in_captures();
    const bool read_only = (flags & pin_read_only) != 0;
    if (read_only && setting("read_only_pinning", 1) == 0) decline(codes().unsupported);
    if (!register_host(pointer, bytes, read_only)) decline(712);
  });
}

FAKE_API int cuMemHostUnregister(void* pointer) {
  return driver.finishing(__func__, [&] {
    current_context();
    unsafe_in_captures();
    if (pinned_block_at(pointer) == nullptr) refuse(713, "the memory is not pinned");
    unregister_host(pointer);
  });
}

FAKE_API int cuMemHostGetDevicePointer_v2(Address* address, void* pointer, unsigned) {
  return driver(__func__, [&] {
    current_context();
    if (pinned_block_at(pointer) == nullptr) decline(codes().invalid_value);
    out(address) = address_of(pointer);
  });
}

FAKE_API int cuMemGetAddressRange_v2(Address* base, std::size_t* bytes, Address address) {
  return driver(__func__, [&] {
    const Block* block = block_at(&current_device(), address);
    if (block == nullptr) decline(500);
    if (base != nullptr) *base = block->address;
    if (bytes != nullptr) *bytes = block->size;
  });
}

FAKE_API int cuPointerGetAttribute(void* result, int attribute, Address address) {
  return driver(__func__, [&] {
    if (!pointer_attribute(result, attribute, address)) decline(codes().invalid_value);
  });
}

FAKE_API int cuPointerGetAttributes(unsigned count, const int* attributes, void** results,
                                    Address address) {
  return driver(__func__, [&] {
    for (unsigned i = 0; i < count; ++i) pointer_attribute(results[i], attributes[i], address);
  });
}

FAKE_API int cuMemGetAllocationGranularity(std::size_t* bytes,
                                           const AllocationProperties* properties, int) {
  return driver(__func__, [&] {
    allocating_device(properties);
    out(bytes) = page_size();
  });
}

FAKE_API int cuMemAddressReserve(Address* address, std::size_t bytes, std::size_t alignment,
                                 Address, unsigned long long flags) {
  return driver(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    out(address) = reserve(bytes, alignment);
  });
}

FAKE_API int cuMemAddressFree(Address address, std::size_t bytes) {
  return driver.finishing(__func__, [&] { free_reservation(address, bytes); });
}

FAKE_API int cuMemCreate(void** handle, std::size_t bytes, const AllocationProperties* properties,
                         unsigned long long flags) {
  return driver(__func__, [&] {
    require(flags == 0, "the flags must be 0");
    unsafe_in_captures();
    out(handle) = create_physical(use(allocating_device(properties)), bytes,
                                  {.exportable = out(properties).handle_types != 0,
                                   .rdma = properties->flags[rdma_flag] != 0});
  });
}

FAKE_API int cuMemGetAllocationPropertiesFromHandle(AllocationProperties* properties,
                                                    void* handle) {
  return driver(__func__, [&] {
    const PhysicalTraits traits = traits_of_physical(handle);
    out(properties) = {1,
                       traits.exportable ? posix_descriptor : 0,
                       {1, owner_of_physical(handle).ordinal},
                       nullptr,
                       {}};
    properties->flags[rdma_flag] = traits.rdma ? 1 : 0;
  });
}

FAKE_API int cuMemExportToShareableHandle(int* descriptor, void* handle, int type,
                                          unsigned long long flags) {
  return driver(__func__, [&] {
    require(descriptor != nullptr && type == posix_descriptor && flags == 0,
            "a result, the descriptor type and flags of 0 are needed");
    *descriptor = export_physical(handle);
  });
}

FAKE_API int cuMemImportFromShareableHandle(void** handle, std::intptr_t descriptor, int type) {
  return driver(__func__, [&] {
    require(handle != nullptr && type == posix_descriptor,
            "a result and the descriptor type are needed");
    require(descriptor == static_cast<int>(descriptor), "the descriptor goes by value");
    if (setting("sharing", 1) == 0) decline(codes().unsupported);
    current_context();
    unsafe_in_captures();
    *handle = import_physical(static_cast<int>(descriptor));
  });
}

FAKE_API int cuMemRetainAllocationHandle(void** handle, Address address) {
  return driver(__func__, [&] { out(handle) = retain_physical(mapping_holding(address)); });
}

FAKE_API int cuMemGetAccess(unsigned long long* flags, const Location* location, Address address) {
  return driver(__func__, [&] {
    const Block& mapping = mapping_holding(address);
    const std::uint64_t asker = located(out(location)).bit();
    out(flags) = (mapping.granted & asker) == 0 ? 0 : (mapping.read_only & asker) != 0 ? 1 : 3;
  });
}

FAKE_API int cuMemRelease(void* handle) {
  return driver.finishing(__func__, [&] { release_physical(handle); });
}

FAKE_API int cuMemMap(Address address, std::size_t bytes, std::size_t offset, void* handle,
                      unsigned long long flags) {
  return driver(__func__, [&] {
    require(offset == 0 && flags == 0, "the offset and the flags must be 0");
    unsafe_in_captures();
    map(address, bytes, handle);
  });
}

FAKE_API int cuMemUnmap(Address address, std::size_t bytes) {
  return driver.finishing(__func__, [&] {
    for (const Block* mapping : mappings_in(address, bytes)) unmap(*mapping);
  });
}

FAKE_API int cuMemSetAccess(Address address, std::size_t bytes, const AccessGrant* grants,
                            std::size_t count) {
  return driver(__func__, [&] {
    require(grants != nullptr && count > 0, "at least one grant is needed");
    unsafe_in_captures();
    for (Block* mapping : mappings_in(address, bytes)) {
      for (std::size_t i = 0; i < count; ++i) {
        const int access = grants[i].flags;
        require(access == 0 || access == 1 || access == 3, "the access flags are unknown");
        set_access(*mapping, located(grants[i].location), access != 0, access == 1);
      }
    }
  });
}

#define FAKE_CUDA_COPY(name, async_name, to, from)                                                \
  FAKE_API int name(Address destination, Address source, std::size_t bytes) {                     \
    return copy_1d(__func__, Side::to, destination, Side::from, source, bytes, nullptr);          \
  }                                                                                               \
  FAKE_API int async_name(Address destination, Address source, std::size_t bytes, void* stream) { \
    return copy_1d(__func__, Side::to, destination, Side::from, source, bytes, &stream);          \
  }
FAKE_CUDA_COPY(cuMemcpy, cuMemcpyAsync, unified, unified)
FAKE_CUDA_COPY(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, device, host)
FAKE_CUDA_COPY(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, host, device)
FAKE_CUDA_COPY(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, device, device)

FAKE_API int cuMemcpyBatchAsync(Address* to, Address* from, std::size_t* sizes, std::size_t count,
                                CopyAttributes* attributes, std::size_t* firsts,
                                std::size_t attribute_count, std::size_t* failed, void* stream) {
  return copy_batch(__func__, {to, from, sizes, count, attributes, firsts, attribute_count}, failed,
                    stream);
}
FAKE_API int cuMemcpyBatchAsync_v2(Address* to, Address* from, std::size_t* sizes,
                                   std::size_t count, CopyAttributes* attributes,
                                   std::size_t* firsts, std::size_t attribute_count, void* stream) {
  return copy_batch(__func__, {to, from, sizes, count, attributes, firsts, attribute_count},
                    nullptr, stream);
}

FAKE_API int cuMemcpy2D_v2(const Copy2d* request) { return copy_2d(__func__, request, nullptr); }
FAKE_API int cuMemcpy2DUnaligned_v2(const Copy2d* request) {
  return copy_2d(__func__, request, nullptr);
}
FAKE_API int cuMemcpy2DAsync_v2(const Copy2d* request, void* stream) {
  return copy_2d(__func__, request, &stream);
}

FAKE_API int cuMemcpyPeer(Address to, void* to_context, Address from, void* from_context,
                          std::size_t bytes) {
  return copy_peer(__func__, to, to_context, from, from_context, bytes, nullptr);
}
FAKE_API int cuMemcpyPeerAsync(Address to, void* to_context, Address from, void* from_context,
                               std::size_t bytes, void* stream) {
  return copy_peer(__func__, to, to_context, from, from_context, bytes, &stream);
}

#define FAKE_CUDA_FILL(bits)                                                                     \
  FAKE_API int cuMemsetD##bits##_v2(Address address, std::uint##bits##_t value, std::size_t n) { \
    return fill(__func__, address, value, sizeof(value), n, nullptr);                            \
  }                                                                                              \
  FAKE_API int cuMemsetD##bits##Async(Address address, std::uint##bits##_t value, std::size_t n, \
                                      void* stream) {                                            \
    return fill(__func__, address, value, sizeof(value), n, stream);                             \
  }                                                                                              \
  FAKE_API int cuMemsetD2D##bits##Async(Address address, std::size_t pitch,                      \
                                        std::uint##bits##_t value, std::size_t n,                \
                                        std::size_t rows, void* stream) {                        \
    return fill(__func__, address, value, sizeof(value), n, stream, rows, pitch);                \
  }
FAKE_CUDA_FILL(8)
FAKE_CUDA_FILL(16)
FAKE_CUDA_FILL(32)

}  // namespace fake::cuda
