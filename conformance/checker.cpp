#include "tools.hpp"

namespace oarlock::conformance {
namespace {

/// The end of an adoption of `owner`, which is `owner`'s own bytes.
View same_bytes(const Buffer& adopted, View owner) {
  return adopted.slice(adopted.size() - owner.size(), owner.size());
}

}  // namespace

PROMISE("checker: device memory that is adopted again is the same memory") {
  const Checking checking;
  const Stream first(device), second(device);
  const Buffer owner = first.allocate(kib);
  const Buffer early = adopt_memory_of(second, owner);
  first.zero(owner.slice(0, 512));
  const Buffer late = adopt_memory_of(second, owner);
  CHECK_FAILS(race, second.zero(same_bytes(early, owner))).naming("another buffer");
  CHECK_FAILS(race, second.zero(same_bytes(late, owner).slice(508, 8))).naming("the 4 bytes");
  second.zero(same_bytes(late, owner).slice(512, 512));
  CHECK_FAILS(race, first.zero(same_bytes(early, owner)));
  CHECK_FAILS(race, first.zero(owner));
  first.wait(second);
  first.zero(owner);
}

PROMISE("checker: host memory that is adopted in overlapping parts is the same memory") {
  const Checking checking;
  const Stream first(device), second(stranger_to(device));
  const auto memory = std::make_shared<Bytes>(3 * kib);
  const auto adopt = [&](const Stream& stream, std::size_t offset, std::size_t bytes) {
    return Buffer::adopt(stream, memory->data() + offset, bytes,
                         {.kind = MemoryKind::host, .release = [memory] {}});
  };
  const Buffer low = adopt(first, 0, kib), high = adopt(first, 2 * kib, kib);
  first.call({writes(low), reads(high)}, [] {});
  const Buffer middle = adopt(second, kib - 1, kib + 2);
  CHECK_FAILS(race, second.call({reads(middle)}, [] {})).naming("from 0 to 1:");
  CHECK_FAILS(race, middle.host<const char>());
  CHECK_FAILS(race, second.call({writes(middle.slice(1, kib + 1))}, [] {}));
  second.call({writes(middle.slice(1, kib)), reads(middle.slice(kib + 1, 1))}, [] {});
}

PROMISE("checker: work through an adopted buffer counts for its owner after it has gone") {
  const Checking checking;
  const Stream first(device), second(device);
  const Trail trail;
  const Buffer owner = first.allocate(kib);
  {
    const Buffer adopted = adopt_memory_of(second, owner, {.release = trail.call("released")});
    second.zero(same_bytes(adopted, owner));
  }
  const Stream poller(device);
  poll_until(poller, [&] {
    poller.call({}, [] {});  // a seeded device moves only for a poll of unfinished work
    return !trail.captured();
  });
  CHECK_FAILS(race, first.zero(owner));
}

PROMISE("checker: memory that is freed and used again has no past") {
  const Checking checking;
  const Stream first(device), second(device);
  const Pool pool(device);
  Buffer owner = pool.allocate(first, kib);
  const Place place = place_of(owner);
  const Buffer adopted = adopt_memory_of(first, owner);
  first.zero(owner.slice(0, 512));
  first.zero(same_bytes(adopted, owner).slice(512, 512));
  owner = {};
  owner = pool.allocate(first, kib);
  CHECK(place_of(owner) == place);
  second.zero(owner);
  second.synchronize();
}

PROMISE("checker: a rank's collectives on two streams are ordered, and nothing else is") {
  const Checking checking;
  const Communicator rank = Communicator::local({device}, {patience})[0];
  const Stream first(device), second(device);
  const Buffer data = first.allocate(kib), later = first.allocate(kib);
  first.fill(data, 3.0F);
  rank.all_reduce(first, data, data, DataType::f32, Reduction::sum);
  first.zero(later);
  CHECK_FAILS(race, second.zero(data));
  rank.all_reduce(second, data, data, DataType::f32, Reduction::max);
  CHECK_FAILS(race, second.zero(later));
  std::vector<float> values(kib / sizeof(float));
  second.download(values, data);
  CHECK(values == std::vector<float>(values.size(), 3.0F));
  first.synchronize();
}

}  // namespace oarlock::conformance
