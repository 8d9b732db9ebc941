#include "sophgo/device.hpp"

#include <algorithm>

#include "base/settings.hpp"
#include "base/sizes.hpp"
#include "base/text.hpp"
#include "common/pci.hpp"
#include "common/vendor_support.hpp"
#include "sophgo/runtime.hpp"

namespace oarlock::backend::sophgo {
namespace {

constexpr std::uint64_t granule = 4096;
constexpr std::uint64_t longest_narrow = 4 * base::gib - granule;
// Offsets inside bmlib and its driver overflow from 2 GiB.
constexpr std::uint64_t longest_transfer = 256 * base::mib;

/// The simulator reports no sizes, and ends the process when it runs out.
std::uint64_t simulator_bytes() {
  constexpr std::uint64_t reserved = 81 * base::mib;
  const auto text = base::setting("CMODEL_GLOBAL_MEM_SIZE");
  const std::uint64_t all = text ? base::parse_unsigned(*text).value_or(0) : 4 * base::gib;
  if (all <= reserved) {
    base::fail(ErrorCode::unsupported,
               "CMODEL_GLOBAL_MEM_SIZE is {}; give a decimal number of bytes above {}",
               base::quoted(text.value_or("")), reserved);
  }
  return all - reserved;
}

/// Stops at the first chunk for which `transfer(offset, bytes)` is false.
template <class Transfer>
bool in_chunks(std::uint64_t bytes, const Transfer& transfer) {
  for (std::uint64_t done = 0; done < bytes; done += longest_transfer) {
    if (!transfer(done, std::min(bytes - done, longest_transfer))) return false;
  }
  return true;
}

std::string chip_name(std::uint32_t chip) {
  if (chip == bm1684x) return "bm1684x";
  return chip == bm1688 ? "bm1688" : base::format("bm{:x}", chip);
}

void hand_over(std::unique_ptr<Block> block, OarlockAllocation* allocation) {
  allocation->native = &block->descriptor;
  allocation->handle = block.release();
}

}  // namespace

Tpu::Tpu(std::int32_t index) : index_(index), handle_(nullptr, bmlib().bm_dev_free.function) {
  if (bmlib().simulator_build) simulator_bytes();  // a size that it cannot read ends the process
  void* handle = nullptr;
  must(bmlib().bm_dev_request, &handle, index);
  handle_.reset(handle);
  must(bmlib().bm_get_chipid, handle, &chip_);
  char board[64] = {};
  simulated_ =
      bmlib().simulator_build ||
      (bmlib().bm_get_board_name && bmlib().bm_get_board_name(handle, board) == not_supported);
}

void Tpu::describe(OarlockBackendDeviceInfo* info) const {
  const Bmlib& api = bmlib();
  char board[64] = {};
  const bool named = api.bm_get_board_name && api.bm_get_board_name(handle(), board) == 0;
  put_text(info->name, named ? base::format("BM{}", text_in(board))
                             : chip_name(chip_) + (simulated_ ? " simulator" : ""));
  put_text(info->vendor, "Sophgo");
  put_text(info->architecture, chip_name(chip_));
  OarlockBackendMemoryInfo memory{};
  query_memory(&memory);
  info->memory_bytes = memory.total_bytes;
  if (unsigned cores = 0;
      api.bm_get_tpu_scalar_num && api.bm_get_tpu_scalar_num(handle(), &cores) == 0 && cores != 0) {
    info->compute_units = static_cast<std::int32_t>(cores);
  }
  if (int packed = 0;
      api.bm_get_driver_version && api.bm_get_driver_version(handle(), &packed) == 0) {
    info->driver_version = {packed >> 16, packed >> 8 & 0xff, packed & 0xff};
  }
  if (MiscRecord misc{}; api.bm_get_misc_info && api.bm_get_misc_info(handle(), &misc) == 0 &&
                         misc.soc_mode == 0 && misc.pci_address != 0) {
    // The driver shifts the slot by 5, not the usual 3. A card behind a PCIe port is in slot 0.
    const std::uint32_t bits = misc.pci_address;
    put_pci_address(info, bits >> 16, bits >> 8 & 0xff, bits >> 5 & 7, bits & 7);
  }
  info->rank = OARLOCK_RANK_ACCELERATOR;
  info->flags = OARLOCK_DEVICE_HOST_TASKS | (simulated_ ? OARLOCK_DEVICE_SIMULATED : 0);
}

bool Tpu::worked(const char* call, int status) const {
  // A timeout has no status of its own, but it leaves every later wait failing.
  if (status == failure && !simulated_ && bmlib().bm_handle_sync(handle()) != 0) {
    throw_status(call, status,
                 {status, ErrorCode::device_lost, "the chip has hung; reload its driver"});
  }
  if (status != 0 && status != failure && status != not_supported) raise(call, status);
  return status == 0;
}

void Tpu::check(const char* call, int status) const {
  if (!worked(call, status)) raise(call, status);
}

void Tpu::query_memory(OarlockBackendMemoryInfo* info) const {
  unsigned heaps = 0;
  must(bmlib().bm_get_gmem_total_heap_num, handle(), &heaps);
  for (unsigned id = 0; id < heaps; ++id) {
    HeapRecord heap{};
    must(bmlib().bm_get_gmem_heap_stat_byte_by_id, handle(), &heap, id);
    info->total_bytes += heap.total_bytes;
    info->free_bytes += heap.free_bytes;
    info->max_allocation_bytes = std::max(info->max_allocation_bytes, heap.total_bytes);
  }
  info->free_bytes_known = info->total_bytes != 0;
  if (info->total_bytes == 0 && simulated_) {
    info->total_bytes = info->max_allocation_bytes = simulator_bytes();
  }
  if (!bmlib().bm_malloc_device_byte_u64 || !bmlib().bm_free_device_u64) {
    info->max_allocation_bytes = std::min(info->max_allocation_bytes, longest_narrow);
  }
  info->granularity_bytes = granule;
  info->min_segment_bytes = 64 * base::mib;  // each allocation holds a file descriptor
  info->max_transfer_bytes = longest_transfer;
}

void Tpu::allocate(std::uint64_t bytes, OarlockAllocation* allocation) {
  const auto turn = take_turn();
  const Bmlib& api = bmlib();
  const bool wide = bytes > longest_narrow;
  if ((wide && !(api.bm_malloc_device_byte_u64 && api.bm_free_device_u64)) ||
      (simulated_ && held_bytes_ + bytes > simulator_bytes())) {
    base::fail(ErrorCode::out_of_memory, "{} cannot allocate {} more in one piece", api.path,
               format_bytes(bytes));
  }
  auto block = std::make_unique<Block>();
  if (wide) {
    must(api.bm_malloc_device_byte_u64, handle(), &block->wide.emplace(), bytes);
    block->descriptor = view_of(block->wide->address, longest_narrow);
  } else {
    must(api.bm_malloc_device_byte, handle(), &block->descriptor, static_cast<unsigned>(bytes));
  }
  held_bytes_ += base::round_up(bytes, granule);
  hand_over(std::move(block), allocation);
}

void Tpu::deallocate(Block* block, std::uint64_t bytes) {
  const auto turn = take_turn();
  const std::unique_ptr<Block> owned(block);
  if (block->wide) {
    bmlib().bm_free_device_u64(handle(), *block->wide);
  } else {
    bmlib().bm_free_device(handle(), block->descriptor);
  }
  held_bytes_ -= base::round_up(bytes, granule);
}

void Tpu::adopt_memory(Descriptor* descriptor, std::uint64_t bytes,
                       OarlockAllocation* allocation) const {
  const std::uint32_t type = descriptor->flags & memory_type_bits;
  if (type != device_memory || descriptor->bytes < bytes) {
    base::fail(ErrorCode::invalid_argument,
               "the descriptor has type {} and {} bytes; pass the address of a bm_device_mem_t for "
               "at least {} bytes of device memory",
               type, descriptor->bytes, bytes);
  }
  hand_over(std::make_unique<Block>(Block{*descriptor}), allocation);
}

void Tpu::forget_memory(Block* block) const { delete block; }

void Tpu::locate_memory(Block* block, const void** whole, std::uint64_t* offset) const {
  *whole = this;
  *offset = block->descriptor.address;
}

void Tpu::send(std::uint64_t address, const void* source, std::uint64_t bytes) const {
  const auto turn = take_turn();
  in_chunks(bytes, [&](std::uint64_t offset, std::uint64_t length) {
    check("bm_memcpy_s2d", bmlib().bm_memcpy_s2d(handle(), view_of(address + offset, length),
                                                 static_cast<const char*>(source) + offset));
    return true;
  });
}

void Tpu::fetch(void* destination, std::uint64_t address, std::uint64_t bytes) const {
  const auto turn = take_turn();
  in_chunks(bytes, [&](std::uint64_t offset, std::uint64_t length) {
    check("bm_memcpy_d2s", bmlib().bm_memcpy_d2s(handle(), static_cast<char*>(destination) + offset,
                                                 view_of(address + offset, length)));
    return true;
  });
}

// A BM1682 reports success for these two commands and does nothing. A BM1684X fails them when its
// kernel module is not installed.
bool Tpu::move(std::uint64_t to, std::uint64_t from, std::uint64_t bytes) const {
  const auto turn = take_turn();
  return chip_ != bm1682 && in_chunks(bytes, [&](std::uint64_t offset, std::uint64_t length) {
           return worked("bm_memcpy_d2d_byte",
                         bmlib().bm_memcpy_d2d_byte(handle(), view_of(to + offset, length), 0,
                                                    view_of(from + offset, length), 0, length));
         });
}

bool Tpu::set(std::uint64_t address, std::uint64_t bytes, const void* pattern,
              std::uint32_t pattern_bytes) const {
  const auto turn = take_turn();
  const auto width = static_cast<int>(period_of(pattern, pattern_bytes));
  if (chip_ == bm1682 || !bmlib().bm_memset_device_ext || width > 4 || address % width != 0) {
    return false;
  }
  std::uint32_t word = 0;  // bmlib reads four bytes, whatever the width
  std::copy_n(static_cast<const char*>(pattern), width, reinterpret_cast<char*>(&word));
  return in_chunks(bytes, [&](std::uint64_t offset, std::uint64_t length) {
    return worked(
        "bm_memset_device_ext",
        bmlib().bm_memset_device_ext(handle(), &word, width, view_of(address + offset, length)));
  });
}

bool Tpu::copy(const OarlockWork*, const OarlockCopy* copy) const {
  const OarlockMemory *to = copy->destination, *from = copy->source;
  if (copy->rows > 1 || to->host != nullptr || from->host != nullptr) return false;
  const Tpu &receiver = *static_cast<Tpu*>(to->device), &sender = *static_cast<Tpu*>(from->device);
  const std::uint64_t bytes = copy->row_bytes;
  if (&receiver == &sender) return sender.move(address_of(to), address_of(from), bytes);
  // This works between the chips of one card only.
  return bmlib().bm_memcpy_c2c &&
         sender.worked("bm_memcpy_c2c",
                       bmlib().bm_memcpy_c2c(sender.handle(), receiver.handle(),
                                             view_of(address_of(from), bytes),
                                             view_of(address_of(to), bytes), false));
}

}  // namespace oarlock::backend::sophgo
