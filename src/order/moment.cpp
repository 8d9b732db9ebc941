#include "order/moment.hpp"

#include <algorithm>

namespace oarlock::order {

void Actor::wait_for(const Moment& moment) {
  knowledge = joined(knowledge, moment);
  ++steps;
  if (moment.actor && 2 * moment.knowledge.size() >= source.knowledge.size()) source = moment;
}

void Actor::retire() noexcept {
  retired = true;
  knowledge = {};
  source = {};
}

Knowledge joined(const Knowledge& knowledge, const Moment& moment) {
  const Knowledge both = knowledge.joined(moment.knowledge);
  return (moment.actor ? both.with({moment.actor, moment.number}) : both).tidied();
}

void host_waited(const Moment& moment) noexcept {
  if (moment.actor) moment.actor->awaited = std::max(moment.actor->awaited, moment.number);
  moment.knowledge.spend_all([](const Place& place) { place.actor->awaited = place.number; });
}

}  // namespace oarlock::order
