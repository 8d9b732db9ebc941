#include "fakes/engine/memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "fakes/engine/state.hpp"

namespace fake {
namespace {

// Address spaces, besides one for each card.
constexpr int unique_space = -1, host_space = -2, reservation_space = -3;
// Not valid addresses on x86-64 or AArch64.
constexpr Address first_unique_address = 0x00a0'0000'0000'0000;
constexpr Address addresses_per_vendor = Address{1} << 51;
constexpr int junk = 0xfb;  // hugely negative as a float of any width

// What follows the bytes in the file behind a descriptor.
struct Trailer {
  std::uint64_t magic;
  int vendor, card, rdma, padding;
};
constexpr std::uint64_t trailer_magic = 0x6d65'6d20'656b'6166;

enum class SpanCopies { plain, freeze, thaw };
thread_local SpanCopies span_copies = SpanCopies::plain;
thread_local bool span_copies_failed = false;

bool copy_spans(SpanCopies how, Body body) {
  struct Restore {
    ~Restore() { span_copies = SpanCopies::plain; }
  } const restore;
  span_copies = how;
  span_copies_failed = false;
  body();
  return !span_copies_failed;
}

struct HostPages {
  bool mapped = false, writable = true, shared_file = false;
};

HostPages host_pages(Address address, std::uint64_t bytes) {
  HostPages pages;
  const Address end = address + bytes;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; address < end && std::getline(maps, line);) {
    char* rest = nullptr;
    const Address from = std::strtoull(line.c_str(), &rest, 16);
    const Address to = std::strtoull(rest + 1, &rest, 16);
    if (to <= address) continue;
    if (from > address || rest[1] != 'r') break;
    const auto names = [&](const char* path) { return line.find(path) != line.npos; };
    const bool in_memory = names(" /memfd:") || names(" /dev/") || names(" /SYSV");
    pages.writable &= rest[2] == 'w';
    pages.shared_file |= rest[4] == 's' && names(" /") && !in_memory;
    address = to;
  }
  pages.mapped = address >= end;
  return pages;
}

char* map_host(std::uint64_t bytes) {
  void* data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) decline(codes().out_of_memory);
  return static_cast<char*>(data);
}

}  // namespace

/// A device's bytes. They get their junk when first touched, so large blocks cost nothing.
class Storage {
 public:
  Storage(Device& device, std::uint64_t size, std::uint64_t cost)
      : device(device), size(size), cost_(cost) {
    if (size > device.capacity + gib || cost > device.capacity - device.used) {
      decline(codes().out_of_memory);
    }
    data_ = map_host(size);
    touched_.resize(size / chunk + 1);
    device.used += cost;
  }
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  ~Storage() {
    munmap(data_, size);
    if (file_ >= 0) close(file_);
    device.used -= cost_;
  }

  char* at(std::uint64_t offset, std::uint64_t bytes) {
    for (std::uint64_t i = offset / chunk; i * chunk < offset + bytes; ++i) {
      if (touched_[i] == 0) std::memset(data_ + i * chunk, junk, std::min(chunk, size - i * chunk));
      touched_[i] = 1;
    }
    return data_ + offset;
  }

  /// Moves the bytes into a file at the first call.
  int new_descriptor() {
    if (file_ < 0) {
      const int file = memfd_create("fake device memory", MFD_CLOEXEC);
      const Trailer trailer = {trailer_magic, machine().index, device.card, traits.rdma ? 1 : 0, 0};
      if (file < 0) decline(codes().failed);
      if (!write_all(file, at(0, size), size) || !write_all(file, &trailer, sizeof(trailer)) ||
          !share(file)) {
        close(file);
        decline(codes().out_of_memory);
      }
      file_ = file;
    }
    const int descriptor = fcntl(file_, F_DUPFD, 0);
    if (descriptor < 0) decline(codes().failed);
    return descriptor;
  }

  /// Takes the file's bytes for its own.
  bool share(int file) {
    void* shared = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (shared == MAP_FAILED) return false;
    munmap(data_, size);
    data_ = static_cast<char*>(shared);
    std::ranges::fill(touched_, 1);
    return true;
  }

  Device& device;
  const std::uint64_t size;
  PhysicalTraits traits;

 private:
  static bool write_all(int file, const void* data, std::uint64_t bytes) {
    for (std::uint64_t done = 0; done < bytes;) {
      const ssize_t written = write(file, static_cast<const char*>(data) + done, bytes - done);
      if (written <= 0) return false;
      done += written;
    }
    return true;
  }

  static constexpr std::uint64_t chunk = 64 * kib;
  int file_ = -1;
  std::uint64_t cost_;
  char* data_ = nullptr;
  std::vector<char> touched_;
};

namespace {

struct Physical : Object {
  std::shared_ptr<Storage> storage;
};

void* handle_to(std::shared_ptr<Storage> storage) {
  void* handle = nullptr;
  create<Physical>(&handle, "physical").storage = std::move(storage);
  return handle;
}

// The last block that starts at or before `address`.
std::shared_ptr<Block> block_before(int space, Address address) {
  auto after = machine().blocks.upper_bound({space, address});
  if (after == machine().blocks.begin() || (--after)->first.first != space) return nullptr;
  return after->second;
}

std::shared_ptr<Block> block_holding(int space, Address address) {
  auto block = block_before(space, address);
  return block && address - block->address < block->size ? block : nullptr;
}

bool is_occupied(int space, Address address, std::uint64_t bytes) {
  const auto last = block_before(space, address + bytes - 1);
  return last && last->address + last->size > address;
}

int space_of(const Device* device, Address address) {
  return device == nullptr || is_unique_device_address(address) ? unique_space : device->card;
}

Block& add_block(int space, const char* kind, Address address, std::uint64_t bytes) {
  auto& block = machine().blocks[{space, address}] = std::make_shared<Block>();
  block->kind = kind;
  block->address = address;
  block->size = bytes;
  count_live(kind, 1);
  return *block;
}

Block& add_device_block(const char* kind, Address address, std::shared_ptr<Storage> storage) {
  Block& block = add_block(space_of(&storage->device, address), kind, address, storage->size);
  block.owner = &storage->device;
  block.storage = std::move(storage);
  return block;
}

Block& add_pinned_block(const void* pointer, std::uint64_t bytes) {
  Block& block = add_block(host_space, "pinned", address_of(pointer), bytes);
  block.on_host = true;
  block.owner = &current_device();
  return block;
}

Block& block_starting(int space, Address address, std::string_view kind) {
  const auto found = machine().blocks.find({space, address});
  if (found == machine().blocks.end() || found->second->kind != kind) {
    refuse(codes().invalid_value, "no live %s starts at %#" PRIx64, kind.data(), address);
  }
  return *found->second;
}

void remove_block(int space, Address address) {
  const auto found = machine().blocks.find({space, address});
  Block& block = *found->second;
  if (found->second.use_count() > 1) {
    violation("%s at %#" PRIx64 " is released while queued work names it", block.kind, address);
  }
  block.freed = true;
  block.storage.reset();
  count_live(block.kind, -1);
  machine().blocks.erase(found);
}

// Leaves a gap after each range, so that an overrun never lands in a neighbour.
Address fresh_address(std::uint64_t bytes, std::uint64_t alignment) {
  const Address offset = round_up(machine().addresses_made, 2 * alignment) + alignment;
  if (bytes >= addresses_per_vendor - offset) decline(codes().out_of_memory);
  machine().addresses_made = offset + bytes;
  return first_unique_address + machine().index * addresses_per_vendor + offset;
}

bool can_reach(const Device& user, const Block& block, Reach reach) {
  if (block.mapped) return (block.granted & user.bit()) != 0;
  return reach == Reach::any_card || block.owner == &user || (user.peers & block.owner->bit()) != 0;
}

void require_reach(const Device& user, const Block& block, Reach reach) {
  if (can_reach(user, block, reach)) return;
  refuse(codes().invalid_value, "device %d has no access to the %s at %#" PRIx64 " on device %d",
         user.ordinal, block.kind, block.address, block.owner->ordinal);
}

void require_pages(std::uint64_t address, std::uint64_t bytes) {
  require(bytes != 0 && (address | bytes) % page_size() == 0,
          "addresses and sizes must be multiples of the granularity, and sizes not 0");
}

}  // namespace

bool freeze_spans(Body body) { return copy_spans(SpanCopies::freeze, body); }
bool thaw_spans(Body body) { return copy_spans(SpanCopies::thaw, body); }

Span::Span(const Span& other) : Span(other.address_, other.size_, other.user_, other.reach_) {
  if (span_copies == SpanCopies::plain) blocks_ = other.blocks_;
  if (span_copies == SpanCopies::freeze) span_copies_failed |= size_ != 0 && other.pageable();
  if (span_copies == SpanCopies::thaw) span_copies_failed |= !find_blocks();
}

bool Span::find_blocks() {
  const int space = user_ != nullptr ? space_of(user_, address_) : host_space;
  for (Address at = address_; at < address_ + size_;) {
    auto block = block_holding(space, at);
    if (!block || (user_ != nullptr && !can_reach(*user_, *block, reach_))) return false;
    at = block->address + block->size;
    append(std::move(block));
  }
  return true;
}

bool Span::writable() const {
  const std::uint64_t writer = user_ != nullptr ? user_->bit() : ~std::uint64_t{0};
  for (const auto& block : blocks_) {
    if ((block->read_only & writer) != 0) return false;
  }
  return true;
}

void require_independent(const std::vector<Ends>& copies) {
  std::map<Address, Address> written;  // from start to end
  const auto is_written = [&](const Span& span) {
    auto after = written.lower_bound(span.address() + span.size());
    return after != written.begin() && (--after)->second > span.address();
  };
  for (const auto& [destination, source] : copies) {
    require(destination.writable(), "a destination is read-only");
    require(!is_written(destination), "two copies of a batch write the same bytes");
    written[destination.address()] = destination.address() + destination.size();
  }
  for (const Ends& each : copies) {
    require(!is_written(each.source), "a copy of a batch reads what one writes");
  }
}

bool Span::overlaps(const Span& other) const {
  return owner() == other.owner() && address_ < other.address_ + other.size_ &&
         other.address_ < address_ + size_;
}

void Span::transfer(std::uint64_t offset, char* host, std::uint64_t bytes, bool writing) const {
  const auto move = [&](char* own, char* theirs, std::uint64_t count) {
    std::memmove(writing ? own : theirs, writing ? theirs : own, count);
  };
  const Address first = address_ + offset;
  if (bytes == 0) return;
  if (writing && !writable()) return violation("work writes to read-only memory");
  if (pageable()) return move(static_cast<char*>(pointer_to(first)), host, bytes);
  for (const auto& block : blocks_) {
    const Address from = std::max(first, block->address);
    const Address to = std::min(first + bytes, block->address + block->size);
    if (from >= to || block->freed) continue;
    char* own = block->on_host ? static_cast<char*>(pointer_to(from))
                               : block->storage->at(from - block->address, to - from);
    move(own, host + (from - first), to - from);
  }
}

void Span::read(std::uint64_t offset, void* to, std::uint64_t bytes) const {
  transfer(offset, static_cast<char*>(to), bytes, false);
}

void Span::write(std::uint64_t offset, const void* from, std::uint64_t bytes) const {
  transfer(offset, static_cast<char*>(const_cast<void*>(from)), bytes, true);
}

std::vector<char> Span::contents() const {
  std::vector<char> bytes(size_);
  read(0, bytes.data(), size_);
  return bytes;
}

void Span::fill(const void* pattern, std::uint64_t pattern_bytes) const {
  std::string run(static_cast<const char*>(pattern), pattern_bytes);
  while (run.size() < std::min(size_, 64 * kib)) run += run;
  for (std::uint64_t done = 0; done < size_; done += run.size()) {
    write(done, run.data(), std::min<std::uint64_t>(run.size(), size_ - done));
  }
}

void copy(const Span& destination, const Span& source, const Rows& rows) {
  std::string chunk(std::min(rows.width, 64 * kib), '\0');
  for (std::uint64_t row = 0; row < rows.count; ++row) {
    for (std::uint64_t done = 0; done < rows.width; done += chunk.size()) {
      const auto bytes = std::min<std::uint64_t>(chunk.size(), rows.width - done);
      source.read(row * rows.source_pitch + done, chunk.data(), bytes);
      destination.write(row * rows.destination_pitch + done, chunk.data(), bytes);
    }
  }
}

Address allocate(Device& device, std::uint64_t bytes, std::uint64_t alignment, std::uint64_t cost) {
  require(bytes != 0, "an allocation must not be empty");
  auto storage = std::make_shared<Storage>(device, bytes, cost);
  return add_device_block("memory", fresh_address(bytes, alignment), std::move(storage)).address;
}

Block* allocate_in(Device& device, const Heap& heap, std::uint64_t bytes) {
  if (bytes > heap.size || (heap.boundary != 0 && bytes > heap.boundary)) return nullptr;
  const std::uint64_t cost = round_up(bytes, heap.page);
  for (Address at = heap.base; at + cost <= heap.base + heap.size;) {
    if (heap.boundary != 0 && at / heap.boundary != (at + cost - 1) / heap.boundary) {
      at = round_up(at, heap.boundary);
    } else if (is_occupied(device.card, at, cost)) {
      const auto last = block_before(device.card, at + cost - 1);
      at = last->address + round_up(last->size, heap.page);
    } else {
      return &add_device_block("memory", at,
                               std::make_shared<Storage>(device, bytes, heap.charged ? cost : 0));
    }
  }
  return nullptr;
}

std::uint64_t used_in(const Device& device, const Heap& heap) {
  std::uint64_t used = 0;
  for (const auto& [key, block] : machine().blocks) {
    if (key.first == device.card && key.second - heap.base < heap.size) {
      used += round_up(block->size, heap.page);
    }
  }
  return used;
}

void free_memory(Device& device, Address address) {
  const int space = space_of(&device, address);
  const Device* owner = block_starting(space, address, "memory").owner;
  if (owner != &device) {
    refuse(codes().wrong_context, "memory of device %d is freed under device %d", owner->ordinal,
           device.ordinal);
  }
  remove_block(space, address);
}

const Block* block_at(const Device* device, Address address) {
  return block_holding(space_of(device, address), address).get();
}

bool is_unique_device_address(Address address) { return address >= first_unique_address; }

Span device_span(const Device& user, Address address, std::uint64_t bytes, Reach reach) {
  Span span(address, bytes, &user, reach);
  for (std::uint64_t covered = 0; covered < bytes;) {
    auto block = block_holding(space_of(&user, address), address + covered);
    if (!block || (covered != 0 && !block->mapped)) {
      refuse(codes().invalid_value,
             "%" PRIu64 " bytes at %#" PRIx64 " are not inside live memory of device %d", bytes,
             address, user.ordinal);
    }
    require_reach(user, *block, reach);
    covered = block->address + block->size - address;
    span.append(std::move(block));
  }
  return span;
}

Span host_span(const void* pointer, std::uint64_t bytes) {
  const Address address = address_of(pointer);
  require(address != 0, "a host pointer must not be null");
  require(!is_unique_device_address(address), "a device address is passed as host memory");
  Span span(address, bytes);
  if (auto block = block_holding(host_space, address)) {
    require(bytes <= block->address + block->size - address, "the range overruns pinned memory");
    span.append(std::move(block));
  }
  return span;
}

Span any_span(const Device& user, Address address, std::uint64_t bytes, Reach reach) {
  return is_unique_device_address(address) ? device_span(user, address, bytes, reach)
                                           : host_span(pointer_to(address), bytes);
}

void* allocate_pinned(std::uint64_t bytes) {
  require(bytes != 0, "an allocation must not be empty");
  current_context();
  if (bytes > 256 * gib) decline(codes().out_of_memory);
  char* data = map_host(bytes);
  std::memset(data, junk, std::min(bytes, 64 * kib));
  add_pinned_block(data, bytes);
  return data;
}

void free_pinned(void* pointer) {
  const Block& block = block_starting(host_space, address_of(pointer), "pinned");
  require(!block.registered, "registered memory must be unregistered, not freed");
  munmap(pointer, block.size);
  remove_block(host_space, block.address);
}

bool register_host(void* pointer, std::uint64_t bytes, bool read_only) {
  require(pointer != nullptr && bytes != 0, "the range must not be empty");
  current_context();
  if (is_occupied(host_space, address_of(pointer), bytes)) return false;
  const HostPages pages = host_pages(address_of(pointer), bytes);
  // Linux does not pin a file's own pages for writing, since it could not write them back.
  if (!pages.mapped || (!read_only && (!pages.writable || pages.shared_file))) {
    decline(codes().invalid_value);
  }
  Block& block = add_pinned_block(pointer, bytes);
  block.registered = true;
  block.read_only = read_only ? ~std::uint64_t{0} : 0;
  return true;
}

void unregister_host(void* pointer) {
  const Block& block = block_starting(host_space, address_of(pointer), "pinned");
  require(block.registered, "allocated memory must be freed, not unregistered");
  if (!host_pages(block.address, block.size).mapped) violation("pinned memory was unmapped first");
  remove_block(host_space, block.address);
}

const Block* pinned_block_at(const void* pointer) {
  return block_holding(host_space, address_of(pointer)).get();
}

std::uint64_t page_size() {
  if (setting("virtual_memory", 1) == 0) decline(codes().unsupported);
  return setting("page", 2 * mib);
}

Address reserve(std::uint64_t bytes, std::uint64_t alignment) {
  require_pages(0, bytes);
  require((alignment & (alignment - 1)) == 0, "the alignment must be 0 or a power of two");
  const Address address = fresh_address(bytes, std::max(alignment, page_size()));
  return add_block(reservation_space, "reservation", address, bytes).address;
}

const Block* reservation_at(Address address) {
  return block_holding(reservation_space, address).get();
}

Block& reservation_holding(Address address, std::uint64_t bytes) {
  Block* found = block_holding(reservation_space, address).get();
  if (found == nullptr || bytes > found->address + found->size - address) {
    refuse(codes().invalid_value, "%#" PRIx64 " is not inside one reservation", address);
  }
  return *found;
}

void free_reservation(Address address, std::uint64_t bytes) {
  require(block_starting(reservation_space, address, "reservation").size == bytes,
          "a reservation is freed with its exact size");
  require(!is_occupied(unique_space, address, bytes), "the reservation still has mappings");
  remove_block(reservation_space, address);
}

void* create_physical(Device& device, std::uint64_t bytes, PhysicalTraits traits) {
  require_pages(0, bytes);
  auto storage = std::make_shared<Storage>(device, bytes, bytes);
  storage->traits = traits;
  if (traits.rdma) count(Counter::rdma_allocations);
  return handle_to(std::move(storage));
}

PhysicalTraits traits_of(const Block& block) {
  return block.storage ? block.storage->traits : PhysicalTraits{};
}

PhysicalTraits traits_of_physical(const void* handle) {
  return find<Physical>(handle).storage->traits;
}

Device& owner_of_physical(const void* handle) { return find<Physical>(handle).storage->device; }

int export_physical(const void* handle) {
  Storage& storage = *find<Physical>(handle).storage;
  require(storage.traits.exportable, "the memory was not created with this handle type");
  use(storage.device);
  return storage.new_descriptor();
}

void* import_physical(int descriptor) {
  struct stat status = {};
  Trailer trailer = {};
  constexpr auto trailer_bytes = static_cast<off_t>(sizeof(trailer));
  if (fstat(descriptor, &status) != 0 || status.st_size <= trailer_bytes ||
      pread(descriptor, &trailer, sizeof(trailer), status.st_size - trailer_bytes) !=
          trailer_bytes ||
      trailer.magic != trailer_magic || trailer.vendor != machine().index) {
    decline(codes().invalid_value);
  }
  if (trailer.card < 0 || trailer.card >= card_count() || card(trailer.card).ordinal < 0) {
    decline(codes().invalid_device);
  }
  auto storage =
      std::make_shared<Storage>(use(card(trailer.card)), status.st_size - trailer_bytes, 0);
  if (!storage->share(descriptor)) decline(codes().invalid_value);
  storage->traits.rdma = trailer.rdma != 0;
  return handle_to(std::move(storage));
}

void* retain_physical(const Block& mapping) { return handle_to(mapping.storage); }

void release_physical(const void* handle) { remove_object(find<Physical>(handle)); }

Block& map(Address address, std::uint64_t bytes, const void* physical) {
  require_pages(address, bytes);
  const auto& storage = find<Physical>(physical).storage;
  require(bytes == storage->size, "a mapping must have the size of its physical memory");
  reservation_holding(address, bytes);
  require(!is_occupied(unique_space, address, bytes), "the range is mapped already");
  use(storage->device);
  Block& block = add_device_block("mapping", address, storage);
  block.mapped = true;
  return block;
}

std::vector<Block*> mappings_in(Address address, std::uint64_t bytes) {
  require_pages(address, bytes);
  std::vector<Block*> found;
  Address at = address;
  for (; at < address + bytes; at += found.back()->size) {
    found.push_back(&block_starting(unique_space, at, "mapping"));
  }
  require(at == address + bytes, "the range ends inside a mapping");
  return found;
}

void unmap(const Block& mapping) { remove_block(unique_space, mapping.address); }

void set_access(Block& mapping, const Device& device, bool allowed, bool read_only) {
  if (allowed && mapping.owner != &device && setting("peer", 1) == 0) {
    refuse(codes().invalid_device, "device %d cannot be granted memory of device %d",
           device.ordinal, mapping.owner->ordinal);
  }
  mapping.granted = allowed ? mapping.granted | device.bit() : mapping.granted & ~device.bit();
  mapping.read_only =
      read_only ? mapping.read_only | device.bit() : mapping.read_only & ~device.bit();
}

}  // namespace fake
