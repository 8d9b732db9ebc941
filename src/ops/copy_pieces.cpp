#include <oarlock/stream.hpp>

#include "base/format.hpp"
#include "base/radix_sort.hpp"
#include "command/work.hpp"
#include "memory/host_pins.hpp"
#include "ops/host_memory.hpp"
#include "ops/transfer.hpp"

namespace oarlock {
namespace detail {
namespace {

using Pieces = std::vector<OarlockBackendPiece>;

class PiecesCommand final : public Command {
 public:
  /// The pieces are as OarlockCopyPieces describes them.
  PiecesCommand(Location destination, Location source, Pieces pieces)
      : Command(Role::work),
        destination_(destination),
        source_(source),
        pieces_(std::move(pieces)) {
    for (const OarlockBackendPiece& piece : pieces_) {
      bytes += piece.bytes;
      longest_ = std::max(longest_, piece.bytes);
      source_bytes_ = std::max(source_bytes_, piece.source + piece.bytes);
    }
  }

  std::string_view name() const noexcept override { return "copy_pieces"; }

  Step issue(Work& work) const override {
    if (destination_.on_host() && source_.on_host()) {
      constexpr std::uint64_t cost_of_a_piece = 64;
      if (!work.is_quick(std::max(bytes, pieces_.size() * cost_of_a_piece))) {
        return Step::needs_host;
      }
      run(work);
      return Step::finished;
    }
    if (!may_queue_copy(work, destination_, source_)) return Step::needs_host;
    if (offer_all(work, work.stream.session())) return Step::queued;
    for (std::size_t index = 0; index < pieces_.size(); ++index) {
      if (copy_of(index).issue(work) == Step::queued) continue;
      work.run.stage = static_cast<std::int64_t>(index);
      return Step::needs_host;
    }
    return Step::queued;
  }

  void run(Work& work) const override {
    if (destination_.on_host() && source_.on_host()) {
      return copy_pieces_on_host(work.stream, destination_.address(), source_.address(), pieces_);
    }
    const auto queued = static_cast<std::size_t>(work.run.stage.load());
    if (queued == 0 && offer_all(work, (source_.on_host() ? destination_ : source_).owner()))
      return;
    for (std::size_t index = queued; index < pieces_.size(); ++index) copy_of(index).run(work);
  }

  EntryPtr relocated(const Relocation& moved) const override {
    return one_shot<PiecesCommand>(moved(destination_), moved(source_), pieces_);
  }
  std::optional<OarlockWorkKind> queued_as(Session& session) const override {
    return copy_of(0).queued_as(session);
  }

 private:
  [[nodiscard]] CopyCommand copy_of(std::size_t index) const {
    const OarlockBackendPiece& piece = pieces_[index];
    return {"copy_pieces",
            {destination_ + piece.destination, piece.bytes},
            {source_ + piece.source, piece.bytes}};
  }

  bool offer_all(Work& work, Session& session) const {
    const driver::Backend& backend = session.device.backend;
    const std::uint64_t destination_bytes = pieces_.back().destination + pieces_.back().bytes;
    if (backend.table().copy_pieces == nullptr || longest_ > transfer_limit(session) ||
        !prepare_vendor_copy(session, destination_, source_) ||
        must_bypass_vendor(backend, destination_, destination_bytes) ||
        must_bypass_vendor(backend, source_, source_bytes_)) {
      return false;
    }
    const OarlockMemory to = destination_.for_backend(backend), from = source_.for_backend(backend);
    const OarlockCopyPieces request{sizeof request,    &to,           &from,
                                    destination_bytes, source_bytes_, pieces_.data(),
                                    pieces_.size()};
    try {
      return session.driver.try_call(&OarlockBackend::copy_pieces, work.for_backend(session),
                                     &request);
    } catch (...) {
      work.note_queued();  // a vendor may keep the pieces before the one that it failed on
      throw;
    }
  }

  Location destination_, source_;
  Pieces pieces_;
  std::uint64_t longest_ = 0, source_bytes_ = 0;
};

// One call's pieces, as the caller numbers them, and its two views.
struct PiecesCall {
  std::span<const Piece> given;
  const Claim &destination, &source;

  // Without the empty ones, by destination, and with neighbours merged.
  [[nodiscard]] Pieces checked() const {
    Pieces pieces;
    pieces.reserve(given.size());
    for (const Piece& piece : given) {
      check_inside(piece, piece.destination, destination, "destination");
      check_inside(piece, piece.source, source, "source");
      if (piece.bytes != 0) pieces.push_back({piece.destination, piece.source, piece.bytes});
    }
    if (pieces.empty()) return pieces;
    base::radix_sort(pieces, [](const OarlockBackendPiece& piece) { return piece.destination; });
    std::size_t last = 0;
    for (const OarlockBackendPiece& next : std::span(pieces).subspan(1)) {
      OarlockBackendPiece& before = pieces[last];
      const std::uint64_t end = before.destination + before.bytes;
      if (next.destination < end) refuse_two_writes(next.destination);
      if (next.destination == end && next.source == before.source + before.bytes) {
        before.bytes += next.bytes;
      } else {
        pieces[++last] = next;
      }
    }
    pieces.resize(last + 1);
    return pieces;
  }

  // For claims that have been narrowed to the pieces.
  void check_reads_are_not_written() const {
    if (!overlap({destination.location, destination.size()}, {source.location, source.size()})) {
      return;
    }
    const order::Scattered written{destination.scatter()->sorted(),
                                   common_address(destination.location).offset};
    const order::Scattered read{source.scatter()->sorted(), common_address(source.location).offset};
    const order::Range shared = written.first_shared(read);
    if (shared.begin == shared.end) return;
    const std::uint64_t to = shared.begin - written.origin, from = shared.begin - read.origin;
    base::fail(
        ErrorCode::invalid_argument,
        "copy_pieces: piece {} writes offset {} of the destination and piece {} reads offset "
        "{} of the source, so they overlap in {}; the pieces run in no order, so use two "
        "calls, or copy through another buffer",
        piece_at(&Piece::destination, to), to, piece_at(&Piece::source, from), from,
        destination.describe());
  }

  void check_inside(const Piece& piece, std::size_t offset, const Claim& side,
                    std::string_view name) const {
    if (offset <= side.size() && piece.bytes <= side.size() - offset) return;
    base::fail(
        ErrorCode::invalid_argument,
        "copy_pieces: piece {}, of {} bytes at offset {}, is outside the {}, whose view of {} "
        "has {} bytes",
        &piece - given.data(), piece.bytes, offset, name, side.describe(), side.size());
  }

  [[noreturn]] void refuse_two_writes(std::uint64_t offset) const {
    const std::size_t one = piece_at(&Piece::destination, offset);
    base::fail(ErrorCode::invalid_argument,
               "copy_pieces: pieces {} and {} overlap, since both write offset {} of the "
               "destination in {}; the pieces run in no order, so drop one, or use two calls",
               one, piece_at(&Piece::destination, offset, one + 1), offset, destination.describe());
  }

  // There is one, from `index` on.
  [[nodiscard]] std::size_t piece_at(std::size_t Piece::*side, std::uint64_t offset,
                                     std::size_t index = 0) const noexcept {
    while (offset < given[index].*side || offset - given[index].*side >= given[index].bytes)
      ++index;
    return index;
  }
};

std::vector<order::Range> side_of(const Pieces& pieces, std::uint64_t OarlockBackendPiece::*side) {
  std::vector<order::Range> ranges;
  ranges.reserve(pieces.size());
  for (const auto& piece : pieces) ranges.push_back({piece.*side, piece.*side + piece.bytes});
  return ranges;
}

}  // namespace
}  // namespace detail

void Stream::copy_pieces(View destination, View source, std::span<const Piece> pieces,
                         SourceLine where) const {
  using namespace detail;
  Sink& stream = Sink::of(*this);
  Claims claims(stream);
  claims.add({destination, true, where}, "copy_pieces: the destination");
  claims.add({source, false, where}, "copy_pieces: the source");
  const PiecesCall call{pieces, claims.items()[0], claims.items()[1]};
  Pieces merged = call.checked();
  if (merged.empty()) return;
  claims.narrow(0, side_of(merged, &OarlockBackendPiece::destination));
  claims.narrow(1, side_of(merged, &OarlockBackendPiece::source));
  call.check_reads_are_not_written();
  const Location to = call.destination.location, from = call.source.location;
  if (merged.size() > 1) {
    stream.enqueue(one_shot<PiecesCommand>(to, from, std::move(merged)), &claims);
    return;
  }
  const auto [to_offset, from_offset, bytes] = merged.front();
  stream.enqueue(one_shot<CopyCommand>("copy_pieces", Span{to + to_offset, bytes},
                                       Span{from + from_offset, bytes}),
                 &claims);
}

}  // namespace oarlock
