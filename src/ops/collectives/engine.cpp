#include "ops/collectives/engine.hpp"

#include <cstring>
#include <thread>

#include "ops/transfer.hpp"

namespace oarlock::detail::collectives {

void copy_now(Work& work, Location destination, Location source, std::uint64_t bytes) {
  if (bytes == 0) return;
  const Span to{destination, bytes, 1, bytes}, from{source, bytes, 1, bytes};
  if (overlap(to, from)) return;
  CopyCommand("copy", to, from).run(work);
}

void doze(std::chrono::nanoseconds time) {
  const base::IdleScope idle;
  std::this_thread::sleep_for(time);
}

Communicator make_handle(std::shared_ptr<void> keeper, std::shared_ptr<Engine> engine) {
  auto state = std::make_shared<CommunicatorState>();
  state->keeper = std::move(keeper);
  state->engine = std::move(engine);
  return Internal::wrap<Communicator>(std::move(state));
}

}  // namespace oarlock::detail::collectives
