#include "graph/footprint.hpp"

#include <set>
#include <tuple>

#include "base/format.hpp"
#include "base/radix_sort.hpp"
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

void Footprint::add_buffer(const OutsideBuffer& buffer, std::span<const Mention> mentions,
                           std::vector<ByteRange>& touched, std::vector<ByteRange>& written) {
  const Origin* first = declared_[mentions[0].second].claim->origin;
  std::set<std::pair<decltype(bytes_key(std::declval<Claim>())), bool>> seen;
  for (const Mention& mention : mentions) {
    Declared& declared = declared_[mention.second];
    const Claim& claim = *declared.claim;
    if (mentions.size() > 1 && !seen.insert({bytes_key(claim), declared.replaceable}).second) {
      declared.claim = nullptr;
      continue;
    }
    const std::uint64_t offset = Internal::offset(claim.access.view);
    const auto add = [&](std::uint64_t begin, std::uint64_t end) {
      touched.emplace_back(offset + begin, offset + end);
      if (claim.access.write) written.push_back(touched.back());
    };
    // `only` replaces none of the library's own accesses, so their many rows need no listing.
    declared.replaceable ? claim.for_each_run(add) : add(0, claim.size());
  }
  buffers_.push_back(
      {{buffer.whole, buffer.description}, first, keep_merged(touched), keep_merged(written)});
}

Footprint::Footprint(const Operations& operations, const OutsideBuffers& buffers) {
  std::vector<Mention> mentions;
  reserve_long(mentions, buffers.size());
  declared_.reserve(buffers.size());
  for (const Operation& operation : operations) {
    for (const Claim& claim : operation.outside) {
      if (!declared_.empty() && declared_.back().replaceable == operation.is_programs_own &&
          bytes_key(*declared_.back().claim) == bytes_key(claim)) {
        continue;
      }
      mentions.emplace_back(OutsideBuffer::key_of(claim.access.view), declared_.size());
      declared_.push_back({&claim, operation.is_programs_own});
    }
  }
  // The first sort leaves the second nothing to do, but for a short list or a reused record.
  base::radix_sort(mentions, [](const Mention& one) -> std::uint64_t { return one.first.first; });
  if (!std::ranges::is_sorted(mentions)) std::sort(mentions.begin(), mentions.end());
  reserve_long(buffers_, buffers.size());
  reserve_long(ranges_, 2 * buffers.size());
  std::vector<ByteRange> touched, written;
  for (auto first = mentions.begin(), end = first; first != mentions.end(); first = end) {
    while (end != mentions.end() && end->first == first->first) ++end;
    add_buffer(buffers.at(first->first), {first, end}, touched, written);
  }
  std::erase_if(declared_, [](const Declared& one) { return one.claim == nullptr; });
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
