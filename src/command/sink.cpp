#include "command/sink.hpp"

#include "base/text.hpp"
#include "cpu/internal.hpp"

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

std::string Sink::describe() const {
  return base::format("stream {} of {}",
                      options_.name.empty() ? std::to_string(id()) : base::quoted(options_.name),
                      session().device.id);
}

}  // namespace oarlock::detail
