#include "common/mappings.hpp"

#include <algorithm>
#include <exception>

#include "base/log.hpp"

namespace oarlock::backend {

void Mappings::open(std::byte* address, Piece& piece) {
  attach(address, piece.bytes, piece.physical);
  piece.attached = true;
  grant_owner(address, piece.bytes);
  for (const int peer : peers_) share_piece(address, piece, peer);
}

void Mappings::move(std::byte* to, std::byte* from) {
  const std::lock_guard lock(mutex_);
  Piece& old = pieces_.at(from);
  const std::uint64_t bytes = old.bytes;
  // Not every vendor lets one piece be at two addresses, even for a moment.
  old.attached = false;
  detach(from, bytes);
  Piece& piece = pieces_.emplace(to, Piece{bytes, old.physical}).first->second;
  try {
    open(to, piece);
  } catch (...) {
    remove(to, bytes);
    throw;
  }
  piece.created = true;
  pieces_.erase(from);
}

void Mappings::map(std::byte* start, std::uint64_t bytes, std::uint64_t piece_bytes) {
  std::unique_lock lock(mutex_);
  try {
    for (std::byte* address = start; address != start + bytes; address += piece_bytes) {
      Piece& piece = pieces_.emplace(address, Piece{piece_bytes}).first->second;
      piece.physical = create(piece_bytes);
      piece.created = true;
      open(address, piece);
    }
  } catch (...) {
    try {
      remove(start, bytes);
    } catch (const Error& error) {
      lock.unlock();
      base::log(LogLevel::debug, "while undoing a mapping: {}", error.what());
    }
    throw;
  }
}

void Mappings::adopt(std::byte* start, std::uint64_t bytes, std::uint64_t physical) {
  const std::lock_guard lock(mutex_);
  try {
    open(start, pieces_.emplace(start, Piece{bytes, physical, /*created=*/true}).first->second);
  } catch (...) {
    if (!pieces_.contains(start)) release(physical);
    remove(start, bytes);
    throw;
  }
}

void Mappings::unmap(std::byte* start, std::uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  remove(start, bytes);
}

void Mappings::remove(std::byte* start, std::uint64_t bytes) {
  std::exception_ptr failure;
  const auto attempt = [&](const auto& step) {
    try {
      step();
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  };
  auto next = pieces_.lower_bound(start);
  while (next != pieces_.end() && next->first < start + bytes) {
    const Piece& piece = next->second;
    if (piece.attached) attempt([&] { detach(next->first, piece.bytes); });
    if (piece.created) attempt([&] { release(piece.physical); });
    next = pieces_.erase(next);
  }
  if (failure) std::rethrow_exception(failure);
}

Mappings::Pieces::const_iterator Mappings::piece_at(const std::byte* address) const {
  auto piece = pieces_.upper_bound(address);
  if (piece == pieces_.begin()) return pieces_.end();
  --piece;
  return address < piece->first + piece->second.bytes ? piece : pieces_.end();
}

bool Mappings::holds(const std::byte* address) const {
  const std::lock_guard lock(mutex_);
  return piece_at(address) != pieces_.end();
}

void Mappings::share_piece(std::byte* address, Piece& piece, int peer) {
  if (!piece.attached || std::count(piece.peers.begin(), piece.peers.end(), peer) != 0) return;
  grant(address, piece.bytes, peer);
  piece.peers.push_back(peer);
}

void Mappings::share(const std::byte* start, std::uint64_t bytes, int peer) {
  const std::lock_guard lock(mutex_);
  const auto first = piece_at(start);
  if (first == pieces_.end()) return;
  for (auto piece = pieces_.find(first->first);
       piece != pieces_.end() && piece->first < start + bytes; ++piece) {
    share_piece(piece->first, piece->second, peer);
  }
}

void Mappings::share_all(int peer) {
  const std::lock_guard lock(mutex_);
  for (auto& [address, piece] : pieces_) share_piece(address, piece, peer);
  if (std::count(peers_.begin(), peers_.end(), peer) == 0) peers_.push_back(peer);
}

}  // namespace oarlock::backend
