#include "ops/collectives/call.hpp"

#include <array>

#include "base/format.hpp"

namespace oarlock {

std::string_view to_string(Reduction reduction) noexcept {
  constexpr std::array<std::string_view, 4> names{"sum", "product", "min", "max"};
  const auto index = static_cast<std::size_t>(reduction);
  return index < names.size() ? names[index] : "unknown";
}

namespace detail::collectives {

const char* Call::name() const noexcept {
  constexpr std::array names{"all_reduce", "reduce_scatter", "all_gather", "broadcast",
                             "send",       "receive",        "exchange"};
  const auto index = static_cast<std::size_t>(kind);
  return index < names.size() ? names[index] : "an unknown operation";
}

std::string Call::describe() const {
  if (reduces()) {
    return base::format("{} ({}) of {} bytes of {}", name(), to_string(reduction), source_bytes,
                        to_string(type));
  }
  std::string text = name();
  if (kind != Kind::receive) text += base::format(" of {} bytes", source_bytes);
  if (root != nobody) text += base::format(" from root {}", root);
  if (to != nobody) text += base::format(" to rank {}", to);
  if (from != nobody) {
    text += base::format(" {} {} bytes from rank {}", to != nobody ? "for" : "of",
                         destination_bytes, from);
  }
  return text;
}

Match::Match(int rank, const Call& call, int peer, const Call& theirs) noexcept
    : sends(call.to == peer && theirs.from == rank),
      receives(call.from == peer && theirs.to == rank),
      agreed(call.involves_all()
                 ? call == theirs
                 : (sends || receives) &&
                       (!sends || call.source_bytes == theirs.destination_bytes) &&
                       (!receives || call.destination_bytes == theirs.source_bytes)) {}

std::string side_of(int rank, const Call& call) {
  return base::format("rank {} called {}", rank, call.describe());
}

Error disagreement(int rank, const Call& call, int other_rank, const Call& other_call) {
  std::string first = side_of(rank, call), second = side_of(other_rank, other_call);
  if (other_rank < rank) first.swap(second);
  return {ErrorCode::invalid_argument,
          base::format("{}, but {}; ranks must make matching calls in one order", first, second)};
}

Error circle(std::string_view sides) {
  return {ErrorCode::invalid_argument,
          base::format("ranks wait for each other in a circle, and must make matching calls in one "
                       "order: {}",
                       sides)};
}

Error timed_out(std::string_view who, std::string_view awaited, std::chrono::nanoseconds timeout) {
  return {ErrorCode::timeout,
          base::format("{} timed out after {:g} s waiting for {}; if that is only slow, raise "
                       "CommunicatorOptions::timeout",
                       who, std::chrono::duration<double>(timeout).count(), awaited)};
}

Error timed_out(int rank, int awaited, std::chrono::nanoseconds timeout) noexcept {
  return made_by([&] {
    return timed_out(base::format("rank {}", rank),
                     awaited == nobody ? "a peer" : base::format("rank {}", awaited), timeout);
  });
}

Error interruption(int rank) {
  return {ErrorCode::vendor, base::format("rank {} was interrupted while it waited", rank)};
}

Error departure(int rank) noexcept {
  return made_by([&]() -> Error {
    return {ErrorCode::vendor,
            base::format("rank {} dropped its communicator or exited while it was needed", rank)};
  });
}

Error failure_of(int rank) noexcept {
  return failure_of(rank, driver::current_error(ErrorCode::vendor));
}

Error failure_of(int rank, const Error& error) noexcept {
  return made_by([&]() -> Error {
    // The peers' own devices are not lost.
    return {error.code() == ErrorCode::device_lost ? ErrorCode::vendor : error.code(),
            base::format("rank {} failed: {}", rank, error.what()), error.vendor_code()};
  });
}

Error aborted(const Error& cause) {
  return {cause.code(), base::format("the communicator is aborted: {}", cause.what()),
          cause.vendor_code()};
}

}  // namespace detail::collectives
}  // namespace oarlock
