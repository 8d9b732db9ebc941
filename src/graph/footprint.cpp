#include "graph/footprint.hpp"

#include <set>
#include <tuple>

#include "base/format.hpp"
#include "base/text.hpp"

namespace oarlock::detail {
namespace {

using ByteRange = std::pair<std::uint64_t, std::uint64_t>;

ByteRange range_of(View view) noexcept {
  return {Internal::offset(view), Internal::offset(view) + view.size()};
}

// Equal for two claims that the race checker cannot tell apart.
auto bytes_key(const Claim& claim) noexcept {
  const Access& access = claim.access;
  const order::Bytes bytes = claim.bytes();
  return std::tuple(OutsideBuffer::key_of(access.view), range_of(access.view), access.write,
                    reinterpret_cast<std::uintptr_t>(claim.scatter()), bytes.end, bytes.row_bytes,
                    bytes.pitch);
}

void merge(std::vector<ByteRange>& ranges) {
  std::ranges::sort(ranges);
  std::vector<ByteRange> merged;
  for (const auto& [begin, end] : ranges) {
    if (merged.empty() || merged.back().second < begin) merged.emplace_back(begin, end);
    merged.back().second = std::max(merged.back().second, end);
  }
  ranges = std::move(merged);
}

bool covers(const std::vector<ByteRange>& ranges, const Claim& claim) noexcept {
  const std::uint64_t offset = Internal::offset(claim.access.view);
  bool all = true;
  claim.for_each_run([&](std::uint64_t begin, std::uint64_t end) {
    const auto after = std::ranges::upper_bound(ranges, offset + begin, {}, &ByteRange::first);
    all &= after != ranges.begin() && after[-1].second >= offset + end;
  });
  return all;
}

}  // namespace

Narrowing::Narrowing(std::span<const Claim> entries) {
  for (std::size_t index = 0; index < entries.size(); ++index) {
    const View view = entries[index].access.view;
    const auto [begin, end] = range_of(view);
    if (begin != end) sorted_.push_back({OutsideBuffer::key_of(view), begin, end, end, index});
  }
  std::ranges::sort(sorted_, {}, [](const Item& item) { return std::pair(item.key, item.begin); });
  for (std::size_t at = 1; at < sorted_.size(); ++at) {
    if (sorted_[at].key != sorted_[at - 1].key) continue;
    sorted_[at].reach = std::max(sorted_[at].reach, sorted_[at - 1].reach);
  }
}

Footprint::Footprint(const Operations& operations, const OutsideBuffers& buffers) {
  std::map<OutsideBuffer::Key, Used> named;
  std::set<std::pair<decltype(bytes_key(std::declval<Claim>())), bool>> seen;
  for (const Operation& operation : operations) {
    for (const Claim& claim : operation.outside) {
      if (!seen.insert({bytes_key(claim), operation.is_programs_own}).second) continue;
      declared_.push_back({&claim, operation.is_programs_own});
      const auto key = OutsideBuffer::key_of(claim.access.view);
      Used& used = named[key];
      if (used.first == nullptr) used = {buffers.at(key), &operation.origin};
      const std::uint64_t offset = Internal::offset(claim.access.view);
      const auto add = [&](std::uint64_t begin, std::uint64_t end) {
        used.touched.emplace_back(offset + begin, offset + end);
        if (claim.access.write) used.written.push_back(used.touched.back());
      };
      // `only` replaces none of the library's own accesses, so their many rows need no listing.
      operation.is_programs_own ? claim.for_each_run(add) : add(0, claim.size());
    }
  }
  buffers_.reserve(named.size());
  for (auto& [key, used] : named) {
    merge(used.touched);
    merge(used.written);
    buffers_.push_back(std::move(used));
  }
  find_reservations();
}

void Footprint::pin(Claims& claims) const {
  for (const Used& used : buffers_) {
    const View whole = used.buffer.whole;
    try {
      claims.add({whole, !used.written.empty()}, "replay");
    } catch (const Error&) {
      BufferRecord& record = *Internal::record(whole);
      if (record.try_pin(Internal::generation(whole))) {
        record.unpin();
        throw;
      }
      base::fail(ErrorCode::invalid_argument,
                 "replay: {} is gone, but {} ({}) uses it; keep the Buffer for as long as the "
                 "graph is replayed, or record the graph again",
                 used.buffer.description, base::quoted(used.first->operation),
                 used.first->describe());
    }
  }
}

const Footprint::Used* Footprint::find(View view) const noexcept {
  const auto key_of = [](const Used& used) { return OutsideBuffer::key_of(used.buffer.whole); };
  const auto found = std::ranges::lower_bound(buffers_, OutsideBuffer::key_of(view), {}, key_of);
  return found != buffers_.end() && key_of(*found) == OutsideBuffer::key_of(view) ? &*found
                                                                                  : nullptr;
}

void Footprint::claim_only(std::span<const Access> only, Claims& claims) const {
  for (std::size_t index = 0; index < only.size(); ++index) {
    const Access& entry = only[index];
    const Claim& claim = claims.add(entry, "replay's `only`");
    const Used* used = find(entry.view);
    const bool recorded = used != nullptr && covers(used->touched, claim);
    if (recorded && (!entry.write || covers(used->written, claim))) continue;
    base::fail(ErrorCode::invalid_argument,
               "replay: entry {} of `only` {} the {} bytes at offset {} of {}, but the graph {}; "
               "`only` can promise less than was recorded, never more",
               index, entry.write ? "writes" : "reads", entry.view.size(),
               Internal::offset(entry.view), claim.describe(),
               recorded ? "only reads some of them" : "did not declare them all");
  }
}

void Footprint::declare(std::span<const Access> only, Claims& claims) const {
  Claims entries;
  claim_only(only, entries);
  const Narrowing narrowing(entries.items());
  std::vector<const Claim*> replaced(only.size());  // the first that each entry stands for
  for (const auto& [claim, replaceable] : declared_) {
    bool stays = true;
    if (replaceable) {
      narrowing.for_each_over(*claim, [&, claim = claim](std::size_t entry) {
        stays = false;
        const Claim*& first = replaced[entry];
        if (first == nullptr ||
            (only[entry].write && claim->access.write && !first->access.write)) {
          first = claim;
        }
      });
    }
    if (stays) claims.add(claim->access, "replay") = *claim;
  }
  for (std::size_t entry = 0; entry < only.size(); ++entry) {
    if (replaced[entry] == nullptr) continue;
    Claim& claim = claims.add(only[entry], "replay");
    claim.origin = replaced[entry]->origin;
    claim.access.where = replaced[entry]->access.where;
  }
}

}  // namespace oarlock::detail
