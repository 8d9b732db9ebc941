#include "region.hpp"

#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <vector>

#include "base/format.hpp"
#include "common/shared_pages.hpp"

namespace oarlock::backend::sim {
namespace {

/// Each tile is an entry of the process's memory map, which Linux limits to about 65,000.
constexpr std::uint64_t tile_bytes = 16 * base::mib;

[[noreturn]] void fail_on_host(const char* action, std::uint64_t bytes, int reason) {
  base::fail(ErrorCode::out_of_memory, "the host cannot {} {} for the simulator: {}", action,
             format_bytes(bytes), std::generic_category().message(reason));
}

std::byte* take_addresses(std::uint64_t bytes, std::uint64_t alignment = page_bytes) {
  std::byte* start = take_pages(bytes, PROT_NONE, std::max(alignment, page_bytes));
  if (start == nullptr) fail_on_host("reserve addresses of", bytes, ENOMEM);
  return start;
}

int make_poison_tile() {
  const std::vector<std::uint16_t> chunk(32 * base::kib, poison);
  const auto chunk_bytes = static_cast<ssize_t>(chunk.size() * sizeof poison);
  // Android's libc has no wrapper for this before API level 30.
  const int file = static_cast<int>(::syscall(SYS_memfd_create, "oarlock-sim-poison", MFD_CLOEXEC));
  if (file < 0) fail_on_host("create a file of", tile_bytes, errno);
  for (std::uint64_t written = 0; written < tile_bytes; written += chunk_bytes) {
    if (::write(file, chunk.data(), chunk_bytes) != chunk_bytes) {
      const int reason = errno;
      ::close(file);
      fail_on_host("fill a file of", tile_bytes, reason);
    }
  }
  return file;
}

void lay_poison(std::byte* backing, Region::Range range) {
  static const int tile = make_poison_tile();
  for (std::uint64_t at = range.begin; at < range.end;) {
    const std::uint64_t in_tile = at % tile_bytes;  // so that neighbours merge into one entry
    const std::uint64_t bytes = std::min(range.end - at, tile_bytes - in_tile);
    if (::mmap(backing + at, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED | MAP_NORESERVE,
               tile, static_cast<off_t>(in_tile)) == MAP_FAILED) {
      fail_on_host("map", bytes, errno);
    }
    at += bytes;
  }
}

[[noreturn]] void refuse(Region::Range range, const char* fault) {
  base::fail(ErrorCode::invalid_argument, "bytes {} to {} of an allocation {}", range.begin,
             range.end, fault);
}

}  // namespace

Region::Region(std::uint64_t bytes, bool addressed)
    : bytes_(bytes), device_address_(addressed ? take_addresses(bytes) : nullptr) {}

Region::Region(std::uint64_t bytes, bool addressed, std::uint64_t alignment, int descriptor)
    : Region(bytes, /*addressed=*/false) {
  backing_ = map_shared_pages(descriptor, bytes, alignment);
  if (addressed) device_address_ = take_addresses(bytes, alignment);
  mapped_.emplace(0, Run{bytes, bytes});
  backed_ = mapped_;
}

Region::~Region() {
  give_back_pages(device_address_, bytes_);
  give_back_pages(backing_, bytes_);
}

Region::Runs::iterator Region::run_at(Runs& runs, std::uint64_t offset) {
  const auto after = runs.upper_bound(offset);
  return after != runs.begin() && std::prev(after)->second.end > offset ? std::prev(after)
                                                                        : runs.end();
}

void Region::split(Runs& runs, std::uint64_t offset) {
  const auto run = run_at(runs, offset);
  if (run == runs.end() || run->first == offset) return;
  runs.emplace(offset, run->second);
  run->second.end = offset;
}

void Region::erase(Runs& runs, Range range) {
  runs.erase(runs.lower_bound(range.begin), runs.lower_bound(range.end));
}

void Region::require_inside(Range range) const {
  if (retired_) refuse(range, "were used after it was freed");
  if (range.begin > range.end || range.end > bytes_) refuse(range, "lie beyond its end");
}

bool Region::is_mapped(Range range) {
  for (std::uint64_t at = range.begin; at < range.end;) {
    const auto run = run_at(mapped_, at);
    if (run == mapped_.end()) return false;
    at = run->second.end;
  }
  return true;
}

void Region::require_mapped(Range range) {
  require_inside(range);
  if (!is_mapped(range)) refuse(range, "are not all mapped");
}

void Region::map(Range range, std::uint64_t piece_bytes) {
  const std::lock_guard lock(mutex_);
  require_inside(range);
  const auto after = mapped_.lower_bound(range.end);
  if (after != mapped_.begin() && std::prev(after)->second.end > range.begin) {
    refuse(range, "are already mapped");
  }
  mapped_.emplace(range.begin, Run{range.end, piece_bytes});
  try {
    if (backs_at_once_) back(range);
  } catch (...) {
    mapped_.erase(range.begin);
    throw;
  }
}

void Region::unmap(Range range) {
  const std::lock_guard lock(mutex_);
  require_mapped(range);
  for (const std::uint64_t edge : {range.begin, range.end}) {
    const auto run = run_at(mapped_, edge);
    if (run != mapped_.end() && (edge - run->first) % run->second.piece_bytes != 0) {
      refuse(range, "cannot be unmapped: they are not whole pieces");
    }
  }
  for (const Range& claim : claims_) {
    if (claim.begin < range.end && range.begin < claim.end) {
      refuse(range, "cannot be unmapped: queued work uses them");
    }
  }
  const base::MustNotFail or_the_pages_would_be_lost;
  for (const std::uint64_t edge : {range.begin, range.end}) {
    split(backed_, edge);
    split(mapped_, edge);
  }
  const std::uint64_t bytes = range.end - range.begin;
  if (backing_ != nullptr && ::mmap(backing_ + range.begin, bytes, PROT_NONE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == MAP_FAILED) {
    fail_on_host("unmap", bytes, errno);
  }
  erase(backed_, range);
  erase(mapped_, range);
}

void Region::check_mapped(Range range) {
  const std::lock_guard lock(mutex_);
  require_mapped(range);
}

void Region::check_one_piece(Range range) {
  const std::lock_guard lock(mutex_);
  require_mapped(range);
  const auto run = run_at(mapped_, range.begin);
  const std::uint64_t bytes = range.end - range.begin;
  if (run == mapped_.end() || run->second.piece_bytes != bytes ||
      (range.begin - run->first) % bytes != 0) {
    refuse(range, "cannot be moved: they are not one whole piece");
  }
}

std::byte* Region::back(Range range) {
  require_mapped(range);
  if (backing_ == nullptr) backing_ = take_addresses(bytes_);
  const std::uint64_t end = std::min(base::round_up(range.end, page_bytes), bytes_);
  for (std::uint64_t at = base::round_down(range.begin, page_bytes); at < end;) {
    auto run = run_at(backed_, at);
    if (run == backed_.end()) {
      const auto next = backed_.upper_bound(at);
      const Range gap{at, next == backed_.end() ? end : std::min(end, next->first)};
      lay_poison(backing_, gap);
      run = backed_.emplace(gap.begin, Run{gap.end, page_bytes}).first;
    }
    at = run->second.end;
  }
  return backing_ + range.begin;
}

std::byte* Region::bytes_of(Range range) {
  const std::lock_guard lock(mutex_);
  return back(range);
}

std::byte* Region::bytes_around_holes(Range range) {
  const std::lock_guard lock(mutex_);
  require_inside(range);
  if (!backs_at_once_) {
    if (is_mapped(range)) return back(range);
    if (backing_ == nullptr) backing_ = take_addresses(bytes_);
    for (const auto& [begin, run] : mapped_) back({begin, run.end});
    backs_at_once_ = true;
  }
  return backing_ + range.begin;
}

Region::Remains Region::retire() {
  const std::lock_guard lock(mutex_);
  retired_ = true;
  Remains remains{0, !claims_.empty()};
  for (const auto& [begin, run] : mapped_) remains.mapped_bytes += run.end - begin;
  return remains;
}

Claim::Claim(std::shared_ptr<Region> region, Region::Range range) : region_(std::move(region)) {
  const std::lock_guard lock(region_->mutex_);
  data_ = region_->back(range);
  entry_ = region_->claims_.insert(region_->claims_.end(), range);
}

Claim::~Claim() {
  if (!region_) return;
  const std::lock_guard lock(region_->mutex_);
  region_->claims_.erase(entry_);
}

}  // namespace oarlock::backend::sim
