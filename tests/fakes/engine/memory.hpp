// Device, pinned and virtual memory. Device addresses are numbers that the host cannot follow.
#pragma once

#include "fakes/engine/machine.hpp"

#pragma GCC visibility push(default)
namespace fake {

class Storage;

/// One allocation, mapping or reservation.
struct Block {
  const char* kind = "memory";
  Address address = 0;
  std::uint64_t size = 0;
  Device* owner = nullptr;
  std::uint64_t granted = 0;    // for a mapping: the cards that may touch it, as bits
  std::uint64_t read_only = 0;  // those that may only read it
  std::shared_ptr<Storage> storage;
  bool on_host = false, mapped = false, registered = false, freed = false;
  int tag = 0;  // the vendor's own
};

enum class Reach {
  granted,   // own memory, enabled peers', and mappings granted to the device
  any_card,  // ordinary memory anywhere; mappings still need their grant
};

/// Bytes that an operation names. While one lives, freeing its memory is a violation.
class Span {
 public:
  Span() = default;
  Span(Address address, std::uint64_t size, const Device* user = nullptr,
       Reach reach = Reach::granted)
      : address_(address), size_(size), user_(user), reach_(reach) {}
  /// See `freeze_spans`.
  Span(const Span& other);
  Span(Span&&) = default;
  Span& operator=(const Span&) = default;
  Span& operator=(Span&&) = default;
  ~Span() = default;
  void append(std::shared_ptr<Block> block) { blocks_.push_back(std::move(block)); }

  Address address() const { return address_; }
  std::uint64_t size() const { return size_; }
  bool pageable() const { return blocks_.empty(); }
  bool on_device() const { return !pageable() && !blocks_[0]->on_host; }
  bool mapped() const { return on_device() && blocks_[0]->mapped; }
  Device* owner() const { return on_device() ? blocks_[0]->owner : nullptr; }
  bool overlaps(const Span& other) const;
  bool writable() const;

  void read(std::uint64_t offset, void* to, std::uint64_t bytes) const;
  void write(std::uint64_t offset, const void* from, std::uint64_t bytes) const;
  std::vector<char> contents() const;
  void fill(const void* pattern, std::uint64_t pattern_bytes) const;

 private:
  void transfer(std::uint64_t offset, char* host, std::uint64_t bytes, bool writing) const;
  bool find_blocks();

  Address address_ = 0;
  std::uint64_t size_ = 0;
  const Device* user_ = nullptr;  // null for host memory
  Reach reach_ = Reach::granted;
  std::vector<std::shared_ptr<Block>> blocks_;
};

/// Spans that `body` copies keep only their addresses, as a graph does. False if one is pageable.
bool freeze_spans(Body body);
/// Spans that `body` copies name what is at their addresses now. False if that is nothing.
bool thaw_spans(Body body);

struct Ends {
  Span destination, source;
};
/// Refuses a batch in which a copy touches what another writes.
void require_independent(const std::vector<Ends>& copies);

/// Rows of equal width, `pitch` apart.
struct Rows {
  std::uint64_t width, count = 1, destination_pitch = 0, source_pitch = 0;
  std::uint64_t extent(std::uint64_t pitch) const { return (count - 1) * pitch + width; }
};
void copy(const Span& destination, const Span& source, const Rows& rows);

/// Allocates at an address that no device has had, aligned to `alignment` and no better.
/// `cost` is what the device is charged.
Address allocate(Device& device, std::uint64_t bytes, std::uint64_t alignment, std::uint64_t cost);

/// Physical addresses, which are the same on every device and are reused.
struct Heap {
  Address base;
  std::uint64_t size, page;
  std::uint64_t boundary = 0;  // no block crosses a multiple of this
  bool charged = true;
};
/// Allocates the first fit, or returns null.
Block* allocate_in(Device& device, const Heap& heap, std::uint64_t bytes);
std::uint64_t used_in(const Device& device, const Heap& heap);
void free_memory(Device& device, Address address);

/// The block that holds an address, as `device` sees it, or null.
const Block* block_at(const Device* device, Address address);
bool is_unique_device_address(Address address);

Span device_span(const Device& user, Address address, std::uint64_t bytes,
                 Reach reach = Reach::granted);
inline Span device_span(const Device& user, const void* pointer, std::uint64_t bytes) {
  return device_span(user, address_of(pointer), bytes);
}
Span host_span(const void* pointer, std::uint64_t bytes);
/// Device or host memory, going by the address.
Span any_span(const Device& user, Address address, std::uint64_t bytes, Reach reach);

void* allocate_pinned(std::uint64_t bytes);
void free_pinned(void* pointer);
/// Returns false if part of the range is pinned already. Declines pages that Linux would not pin.
bool register_host(void* pointer, std::uint64_t bytes, bool read_only = false);
void unregister_host(void* pointer);
const Block* pinned_block_at(const void* pointer);

/// The granularity of virtual memory. Declines where the device has none.
std::uint64_t page_size();
Address reserve(std::uint64_t bytes, std::uint64_t alignment);
/// The reservation that holds an address, or null.
const Block* reservation_at(Address address);
Block& reservation_holding(Address address, std::uint64_t bytes);
void free_reservation(Address address, std::uint64_t bytes);
struct PhysicalTraits {
  bool exportable = false, rdma = false;
};
void* create_physical(Device& device, std::uint64_t bytes, PhysicalTraits traits = {});
PhysicalTraits traits_of(const Block& block);
PhysicalTraits traits_of_physical(const void* handle);
Device& owner_of_physical(const void* handle);
/// A new descriptor, which keeps the bytes alive in whichever process holds it.
int export_physical(const void* handle);
/// The descriptor stays the caller's.
void* import_physical(int descriptor);
/// Another handle to the physical memory of a mapping.
void* retain_physical(const Block& mapping);
void release_physical(const void* handle);
/// The new mapping is granted to no device.
Block& map(Address address, std::uint64_t bytes, const void* physical);
/// The whole mappings that make up exactly this range.
std::vector<Block*> mappings_in(Address address, std::uint64_t bytes);
void unmap(const Block& mapping);
void set_access(Block& mapping, const Device& device, bool allowed, bool read_only = false);

}  // namespace fake
#pragma GCC visibility pop
