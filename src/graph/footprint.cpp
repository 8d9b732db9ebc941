#include "graph/footprint.hpp"

#include <tuple>
#include <unordered_set>

#include "base/format.hpp"
#include "base/text.hpp"

namespace oarlock::detail {
namespace {

std::pair<std::uint64_t, std::uint64_t> range_of(View view) noexcept {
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

void Footprint::list_declared(const Operations& operations, std::size_t expected) {
  const auto hash = [](const Declared& one) noexcept {
    const View view = one.claim->access.view;
    const order::Bytes bytes = one.claim->bytes();
    std::size_t own = reinterpret_cast<std::uintptr_t>(one.claim->scatter());
    for (const std::uint64_t field :
         {std::uint64_t{Internal::offset(view)}, bytes.end, bytes.pitch, bytes.row_bytes}) {
      own = (own + field) * 0x9e3779b97f4a7c15U;
    }
    return OutsideBuffer::Hash()(OutsideBuffer::key_of(view)) + (own >> 16);
  };
  const auto same = [](const Declared& one, const Declared& other) noexcept {
    return one.replaceable == other.replaceable && bytes_key(*one.claim) == bytes_key(*other.claim);
  };
  Slabs slabs;
  std::unordered_set<Declared, decltype(hash), decltype(same), Slabs::Allocator<Declared>> seen(
      expected, hash, same, Slabs::Allocator<Declared>(slabs));
  declared_.reserve(expected);
  for (const Operation& operation : operations) {
    for (const Claim& claim : operation.outside) {
      const Declared declared{&claim, operation.is_programs_own};
      if (seen.insert(declared).second) declared_.push_back(declared);
    }
  }
}

Footprint::Ranges Footprint::keep_merged(std::vector<ByteRange>& ranges) {
  std::ranges::sort(ranges);
  const std::size_t first = ranges_.size();
  for (const auto& [begin, end] : ranges) {
    if (ranges_.size() == first || ranges_.back().second < begin) ranges_.emplace_back(begin, end);
    ranges_.back().second = std::max(ranges_.back().second, end);
  }
  ranges.clear();
  return {first, ranges_.size() - first};
}

bool Footprint::covers(Ranges ranges, const Claim& claim) const noexcept {
  const auto kept = std::span(ranges_).subspan(ranges.first, ranges.count);
  const std::uint64_t offset = Internal::offset(claim.access.view);
  bool all = true;
  claim.for_each_run([&](std::uint64_t begin, std::uint64_t end) {
    const auto after = std::ranges::upper_bound(kept, offset + begin, {}, &ByteRange::first);
    all &= after != kept.begin() && after[-1].second >= offset + end;
  });
  return all;
}

Footprint::Footprint(const Operations& operations, const OutsideBuffers& buffers) {
  list_declared(operations, buffers.size());
  std::vector<std::pair<OutsideBuffer::Key, std::size_t>> by_buffer;
  by_buffer.reserve(declared_.size());
  for (const Declared& declared : declared_) {
    by_buffer.emplace_back(OutsideBuffer::key_of(declared.claim->access.view), by_buffer.size());
  }
  std::sort(by_buffer.begin(), by_buffer.end());
  reserve_long(buffers_, buffers.size());
  ranges_.reserve(buffers.size());
  std::vector<ByteRange> touched, written;
  for (auto next = by_buffer.begin(); next != by_buffer.end();) {
    const OutsideBuffer::Key key = next->first;
    const Origin* first = declared_[next->second].claim->origin;
    for (; next != by_buffer.end() && next->first == key; ++next) {
      const Claim& claim = *declared_[next->second].claim;
      const std::uint64_t offset = Internal::offset(claim.access.view);
      const auto add = [&](std::uint64_t begin, std::uint64_t end) {
        touched.emplace_back(offset + begin, offset + end);
        if (claim.access.write) written.push_back(touched.back());
      };
      // `only` replaces none of the library's own accesses, so their many rows need no listing.
      declared_[next->second].replaceable ? claim.for_each_run(add) : add(0, claim.size());
    }
    const OutsideBuffer& buffer = buffers.at(key);
    buffers_.push_back(
        {{buffer.whole, &buffer.description}, first, keep_merged(touched), keep_merged(written)});
  }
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
                 *used.buffer.description, base::quoted(used.first->operation),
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
