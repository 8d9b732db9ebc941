#include "command/sink.hpp"

#include "base/text.hpp"
#include "cpu/internal.hpp"
#include "memory/pools.hpp"

namespace oarlock::detail {

Sink::Sink(Session& session, StreamOptions options, bool adopted)
    : Progress(session, adopted),
      options_(std::move(options)),
      seeded_(session.device.seed.has_value()) {
  if (options_.priority < Priority::low || options_.priority > Priority::high) {
    base::fail(ErrorCode::invalid_argument, "{} is not a Priority; use low, normal or high",
               static_cast<int>(options_.priority));
  }
}

const cpu::ThreadPool& Sink::threads() const {
  return options_.threads ? *options_.threads : cpu::shared_pool();
}

Buffer Sink::workspace(std::size_t bytes, order::Tick running) {
  return allocate_workspace(*this, bytes, running);
}

void Sink::refuse(std::string_view call) const {
  base::fail(ErrorCode::invalid_argument,
             "{} needs a live stream, but {} only writes its work down; do this on a live stream, "
             "before or after Stream::replay",
             call, describe());
}

EntryPtr Command::relocated(const Relocation& /*moved*/) const {
  base::fail(ErrorCode::unsupported, "{} cannot use a recording's temporary", name());
}

std::string Sink::describe() const {
  if (stand_in() != nullptr) {
    return base::format("recording stream {} of {}", base::quoted(options_.name),
                        session().device.id);
  }
  return base::format("stream {} of {}",
                      options_.name.empty() ? std::to_string(id()) : base::quoted(options_.name),
                      session().device.id);
}

}  // namespace oarlock::detail
