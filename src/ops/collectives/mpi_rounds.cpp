#include <algorithm>
#include <cstring>

#include "base/sizes.hpp"
#include "ops/collectives/mpi_engine.hpp"
#include "ops/collectives/reduce.hpp"

namespace oarlock::detail::collectives {
namespace {

bool is_worth_sharing(const Call& call, int ranks) {
  return (call.kind == Kind::all_reduce || call.kind == Kind::broadcast) && ranks > 2 &&
         call.source_bytes * ranks > 32 * base::kib;
}

}  // namespace

MpiRounds::MpiRounds(MpiEngine& engine, const Request& request)
    : engine_(engine),
      link_(*engine.link),
      request_(request),
      rank_(engine.rank),
      size_(engine.size),
      bytes_(std::min(request.destination_bytes, request.source_bytes)),
      in_shares_(is_worth_sharing(request, size_)),
      round_bytes_(engine.piece_bytes * (in_shares_ ? size_ : 1)),
      rounds_(std::max<std::uint64_t>(1, (bytes_ + round_bytes_ - 1) / round_bytes_)) {}

// The part of a round that `owner` makes the result for.
MpiRounds::Range MpiRounds::share(std::uint64_t round, int owner) const {
  const std::uint64_t start = round * round_bytes_;
  const std::uint64_t bytes = std::min(round_bytes_, bytes_ - start);
  if (!in_shares_) return {start, bytes};
  const std::uint64_t each = base::round_up((bytes + size_ - 1) / size_, 64);
  const std::uint64_t first = std::min(bytes, each * owner);
  return {start + first, std::min(each, bytes - first)};
}

// What `sender` has for `receiver`, as a range of its source.
MpiRounds::Range MpiRounds::piece(std::uint64_t round, int sender, int receiver) const {
  if (request_.kind == Kind::broadcast && sender != request_.root) return {};
  Range range = share(round, receiver);
  if (request_.kind == Kind::reduce_scatter) range.offset += receiver * bytes_;
  return range;
}

void MpiRounds::post(Work& work, std::uint64_t round) {
  link_.throw_if_aborted();
  const bool greets = round == 0;
  const auto channel = greets ? MpiLink::Channel::greeting : MpiLink::Channel::data;
  const std::size_t header = greets ? MpiEngine::header_bytes : 0;
  const bool same_for_all = !in_shares_ && request_.kind != Kind::reduce_scatter;
  for (int step = 1; step < size_; ++step) {
    const int peer = (rank_ + step) % size_;  // so that the ranks do not all start on one
    if (engine_.offers[peer].open()) engine_.disagree(request_, peer, engine_.offers[peer].call);
    if (greets || piece(round, peer, rank_).bytes != 0) {
      link_.receive(engine_.message(MpiEngine::incoming, round, peer),
                    engine_.slot(MpiEngine::incoming, round, peer).data.address() - header,
                    header + engine_.piece_bytes, peer, channel);
    }
    const Range range = piece(round, rank_, peer);
    if (!greets && range.bytes == 0) continue;
    const auto slot = engine_.slot(MpiEngine::outgoing, round, same_for_all ? rank_ : peer);
    if (step == 1 || !same_for_all) {
      if (greets) std::memcpy(slot.header(), static_cast<const Call*>(&request_), sizeof(Call));
      stage_for_peer(work, slot.data, request_.source + range.offset, range.bytes);
    }
    link_.send(engine_.message(MpiEngine::outgoing, round, peer), slot.data.address() - header,
               header + range.bytes, peer, channel);
  }
}

bool MpiRounds::poll() {
  for (int peer = 0; peer < size_; ++peer) {
    if (!link_.test(engine_.message(MpiEngine::incoming, 0, peer)) ||
        !link_.test(engine_.message(MpiEngine::outgoing, 0, peer))) {
      return false;
    }
  }
  return true;
}

void MpiRounds::await(std::uint64_t round) {
  for (int peer = 0; peer < size_; ++peer) {
    link_.wait(engine_.message(MpiEngine::incoming, round, peer), &request_);
    if (round != 0 || peer == rank_) continue;
    Call theirs;
    std::memcpy(&theirs, engine_.slot(MpiEngine::incoming, 0, peer).header(), sizeof theirs);
    if (theirs != request_) engine_.disagree(request_, peer, theirs);
  }
}

void MpiRounds::combine(Work& work, std::uint64_t round, Location result) {
  const Range range = piece(round, rank_, rank_);
  Location own = request_.source + range.offset;
  if (!own.on_host()) {
    const bool staged = !in_shares_ && request_.kind == Kind::all_reduce && size_ > 1;
    const Location slot = engine_.slot(MpiEngine::outgoing, round, rank_).data;
    if (!staged) copy_now(work, slot, own, range.bytes);
    own = slot;
  }
  base::SmallVector<const std::byte*, 8> inputs;
  for (int peer = 0; peer < size_; ++peer) {
    inputs.push_back(
        (peer == rank_ ? own : engine_.slot(MpiEngine::incoming, round, peer).data).address());
  }
  std::byte* const output = result.address();
  reduce({&output, 1}, {inputs.data(), inputs.size()}, 0, range.bytes, request_.type,
         request_.reduction);
}

void MpiRounds::take(Work& work, std::uint64_t round) {
  const Range range = share(round, rank_);
  const Location destination = request_.destination + range.offset;
  if (request_.reduces()) {
    const Location result =
        destination.on_host() ? destination : engine_.slot(MpiEngine::shared, round, rank_).data;
    combine(work, round, result);
    return copy_now(work, destination, result, range.bytes);
  }
  for (int peer = 0; peer < size_; ++peer) {
    const Location from = peer == rank_ ? request_.source + range.offset
                                        : engine_.slot(MpiEngine::incoming, round, peer).data;
    if (request_.kind == Kind::all_gather) {
      copy_now(work, destination + peer * bytes_, from, range.bytes);
    } else if (peer == request_.root) {
      copy_now(work, destination, from, range.bytes);
    }
  }
}

void MpiRounds::give_share(Work& work, std::uint64_t round) {
  const Range range = share(round, rank_);
  const Location result = engine_.slot(MpiEngine::shared, round, rank_).data;
  const bool is_root = rank_ == request_.root;
  if (request_.reduces()) {
    combine(work, round, result);
  } else {
    copy_now(work, result,
             is_root ? request_.source + range.offset
                     : engine_.slot(MpiEngine::incoming, round, request_.root).data,
             range.bytes);
  }
  for (int step = 1; step < size_; ++step) {
    const int peer = (rank_ + step) % size_;
    if (!is_root && share(round, peer).bytes != 0) {
      link_.receive(engine_.message(MpiEngine::shared, round, peer),
                    engine_.slot(MpiEngine::shared, round, peer).data.address(),
                    engine_.piece_bytes, peer, MpiLink::Channel::result);
    }
    if (peer != request_.root && range.bytes != 0) {
      link_.send(engine_.sharing(round, peer), result.address(), range.bytes, peer,
                 MpiLink::Channel::result);
    }
  }
}

void MpiRounds::take_shares(Work& work, std::uint64_t round) {
  for (int peer = 0; peer < size_ && rank_ != request_.root; ++peer) {
    link_.wait(engine_.message(MpiEngine::shared, round, peer), &request_);
    const Range range = share(round, peer);
    copy_now(work, request_.destination + range.offset,
             engine_.slot(MpiEngine::shared, round, peer).data, range.bytes);
  }
  for (int peer = 0; peer < size_; ++peer) link_.wait(engine_.sharing(round, peer), &request_);
}

void MpiRounds::finish(Work& work) {
  for (std::uint64_t round = 0; round < rounds_; ++round) {
    if (round + 1 < rounds_) post(work, round + 1);
    await(round);
    in_shares_ ? give_share(work, round) : take(work, round);
    if (in_shares_ && round > 0) take_shares(work, round - 1);
    for (int peer = 0; peer < size_; ++peer) {
      link_.wait(engine_.message(MpiEngine::outgoing, round, peer), &request_);
    }
  }
  if (in_shares_) take_shares(work, rounds_ - 1);
}

}  // namespace oarlock::detail::collectives
