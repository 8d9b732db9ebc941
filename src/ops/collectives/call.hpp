#pragma once

#include <cstdint>
#include <string>

#include <oarlock/communicator.hpp>
#include <oarlock/error.hpp>

#include "driver/host.hpp"
#include "memory/location.hpp"
#include "memory/origin.hpp"

namespace oarlock::detail::collectives {

/// Numbered as OarlockCollectiveKind.
enum class Kind : std::int32_t {
  all_reduce,
  reduce_scatter,
  all_gather,
  broadcast,
  send,
  receive,
  exchange,
};

inline constexpr int nobody = -1;

/// What one rank asked for. It travels between ranks as plain bytes.
struct Call {
  Kind kind = Kind::all_reduce;
  DataType type = DataType::u8;
  Reduction reduction = Reduction::sum;
  std::int32_t root = nobody, from = nobody, to = nobody;
  std::uint64_t destination_bytes = 0, source_bytes = 0;

  bool operator==(const Call&) const = default;
  [[nodiscard]] bool involves_all() const noexcept { return kind < Kind::send; }
  [[nodiscard]] bool reduces() const noexcept { return kind < Kind::all_gather; }
  [[nodiscard]] const char* name() const noexcept;
  /// "all_reduce (sum) of 64 bytes of f32".
  [[nodiscard]] std::string describe() const;
};

/// A call and its memory. A broadcast's two sides are the same.
struct Request : Call {
  Location destination, source;
  std::shared_ptr<const Origin> origin{};  ///< In a replay.
};

/// How a call meets that of a peer which it needs.
struct Match {
  Match(int rank, const Call& call, int peer, const Call& theirs) noexcept;

  bool sends, receives;  ///< Which of the rank's directions the peer serves.
  bool agreed;
};

/// "rank 1 called send of 8 bytes to rank 0".
std::string side_of(int rank, const Call& call);

/// What `make` returns, or if the host has no memory for its message, an error that says that.
template <class Make>
Error made_by(Make make) noexcept try {
  return make();
} catch (const std::bad_alloc&) {
  return driver::current_error(ErrorCode::out_of_memory);
}

// Why a communicator is aborted. Each reads the same on every rank.
Error disagreement(int rank, const Call& call, int other_rank, const Call& other_call);
/// `sides` lists ranks that each wait for the next.
Error circle(std::string_view sides);
/// `awaited` may be `nobody`, where the engine does not say.
Error timed_out(int rank, int awaited, std::chrono::nanoseconds timeout) noexcept;
Error timed_out(std::string_view who, std::string_view awaited, std::chrono::nanoseconds timeout);
Error departure(int rank) noexcept;
Error interruption(int rank);
Error failure_of(int rank, const Error& error) noexcept;
/// The exception being handled.
Error failure_of(int rank) noexcept;

/// What an operation throws once its communicator is aborted.
Error aborted(const Error& cause);
[[noreturn]] inline void throw_aborted(const Error& cause) { throw aborted(cause); }

}  // namespace oarlock::detail::collectives
