// Every other call takes a device's index among the visible ones. aclrtMemSetAccess, up to CANN 9.1
// at least, takes the card's own number, but no manual says so and a later release may change it.
// The two differ only under ASCEND_RT_VISIBLE_DEVICES, and then some cards' numbers are too large
// to be indices: CANN's answer to one of those shows which it reads.
#include "ascend/access.hpp"

#include <atomic>

#include "ascend/runtime.hpp"

namespace oarlock::backend::ascend {
namespace {

enum class Numbering { unknown, by_card, by_index };
std::atomic<Numbering> numbering{Numbering::unknown};

std::int32_t card_of(std::int32_t index) {
  std::int32_t card = index;
  if (const auto& convert = acl().aclrtGetLogicDevIdByUserDevId) must(convert, index, &card);
  return card;
}

bool is_index(std::int32_t number) {
  std::uint32_t count = 0;
  must(acl().aclrtGetDeviceCount, &count);
  return static_cast<std::uint32_t>(number) < count;
}

bool refuses_the_number(int status) {
  return status == no_such_device || status == bad_argument || status == bad_runtime_argument;
}

}  // namespace

void grant_access(void* mapping, std::uint64_t bytes, std::int32_t peer) {
  const auto& set_access = acl().aclrtMemSetAccess;
  const auto grant = [&](std::int32_t number) {
    AccessDescription access{
        read_and_write, {static_cast<std::uint32_t>(number), device_location}, {}};
    return set_access(mapping, bytes, &access, 1);
  };
  const Numbering known = numbering;
  const std::int32_t card = known == Numbering::by_index ? peer : card_of(peer);
  if (card == peer || known == Numbering::by_card) return must.check(set_access.name, grant(card));

  const bool telling = !is_index(card);
  const int status = grant(card);
  if (status != 0 && !refuses_the_number(status)) raise(set_access.name, status);
  if (!succeeded(status)) {
    must.check(set_access.name, grant(peer));
    if (telling) numbering = Numbering::by_index;
  } else if (telling) {
    numbering = Numbering::by_card;
  } else {  // as under "1,2". One of the two numbers is the peer's, and the other does no harm
    const int other = grant(peer);
    if (other != 0 && !refuses_the_number(other)) raise(set_access.name, other);
    succeeded(other);
  }
}

}  // namespace oarlock::backend::ascend
