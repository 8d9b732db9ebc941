#include "base/format.hpp"
#include "capi/handles.hpp"

namespace oarlock::capi {
namespace {

CommunicatorOptions communicator_options(const OarlockCommunicatorOptions* given) {
  const std::int64_t timeout = read(given).timeout;
  return timeout == 0 ? CommunicatorOptions{}
                      : CommunicatorOptions{.timeout = timeout_from(timeout)};
}

Reduction reduction_from(OarlockReduction reduction) {
  return enum_from(reduction, Reduction::sum, Reduction::max, "OarlockReduction");
}

}  // namespace
}  // namespace oarlock::capi

using namespace oarlock;
using namespace oarlock::capi;

OarlockStatus oarlock_communicator_world(OarlockDevice* device,
                                         const OarlockCommunicatorOptions* options,
                                         OarlockCommunicator** communicator) {
  return guarded([&] {
    OARLOCK_GIVE(communicator,
                 Communicator::world(OARLOCK_OF(device), communicator_options(options)));
  });
}

OarlockStatus oarlock_communicator_local(OarlockDevice* const* devices, size_t count,
                                         const OarlockCommunicatorOptions* options,
                                         OarlockCommunicator** ranks) {
  return guarded([&] {
    const std::span outputs = OARLOCK_SPAN(ranks, count);
    std::vector<Device> members;
    for (OarlockDevice* device : OARLOCK_SPAN(devices, count))
      members.push_back(OARLOCK_OF(device));
    std::vector<std::unique_ptr<OarlockCommunicator>> made;
    for (const Communicator& rank : Communicator::local(members, communicator_options(options))) {
      made.push_back(std::make_unique<OarlockCommunicator>(OarlockCommunicator{{rank}}));
    }
    std::ranges::transform(made, outputs.begin(), [](auto& rank) { return rank.release(); });
  });
}

OarlockStatus oarlock_communicator_make_id(OarlockDevice* device, uint8_t id[OARLOCK_MOST_ID_BYTES],
                                           size_t* bytes) {
  return guarded([&] {
    const std::vector<std::byte> made = Communicator::make_id(OARLOCK_OF(device));
    if (made.size() > OARLOCK_MOST_ID_BYTES) {
      base::fail(ErrorCode::unsupported, "the backend's id has {} bytes, over the most of {}",
                 made.size(), OARLOCK_MOST_ID_BYTES);
    }
    write_list(id, OARLOCK_MOST_ID_BYTES, bytes, made,
               [](std::byte byte) { return static_cast<uint8_t>(byte); });
  });
}

OarlockStatus oarlock_communicator_join(OarlockDevice* device, const uint8_t* id, size_t bytes,
                                        int32_t rank, int32_t size,
                                        const OarlockCommunicatorOptions* options,
                                        OarlockCommunicator** communicator) {
  return guarded([&] {
    OARLOCK_GIVE(communicator,
                 Communicator::join(OARLOCK_OF(device), std::as_bytes(OARLOCK_SPAN(id, bytes)),
                                    rank, size, communicator_options(options)));
  });
}

OarlockStatus oarlock_communicator_adopt(OarlockDevice* device, void* native,
                                         OarlockCommunicator** communicator) {
  return guarded([&] {
    OARLOCK_GIVE(communicator, Communicator::adopt(OARLOCK_OF(device), OARLOCK_NEED(native)));
  });
}

OarlockStatus oarlock_communicator_share(OarlockCommunicator* communicator,
                                         OarlockCommunicator** same) {
  return guarded([&] { OARLOCK_GIVE(same, OARLOCK_OF(communicator)); });
}

OarlockStatus oarlock_communicator_identity(OarlockCommunicator* communicator, size_t* identity) {
  return guarded([&] { *OARLOCK_NEED(identity) = identity_of(OARLOCK_OF(communicator)); });
}

void oarlock_communicator_destroy(OarlockCommunicator* communicator) { delete communicator; }

OarlockStatus oarlock_communicator_info(OarlockCommunicator* communicator,
                                        OarlockCommunicatorInfo* info) {
  return guarded([&] {
    const Communicator& own = OARLOCK_OF(communicator);
    write(OARLOCK_NEED(info),
          {0, to_c(own.device()), lasting(own.engine()), own.native(), own.rank(), own.size()});
  });
}

OarlockStatus oarlock_communicator_all_reduce(OarlockCommunicator* communicator,
                                              OarlockStream* stream, OarlockView destination,
                                              OarlockView source, OarlockDataType type,
                                              OarlockReduction reduction) {
  return guarded([&] {
    OARLOCK_OF(communicator)
        .all_reduce(OARLOCK_OF(stream), from_c(destination), from_c(source), type_from(type),
                    reduction_from(reduction), callers_line());
  });
}

OarlockStatus oarlock_communicator_reduce_scatter(OarlockCommunicator* communicator,
                                                  OarlockStream* stream, OarlockView destination,
                                                  OarlockView source, OarlockDataType type,
                                                  OarlockReduction reduction) {
  return guarded([&] {
    OARLOCK_OF(communicator)
        .reduce_scatter(OARLOCK_OF(stream), from_c(destination), from_c(source), type_from(type),
                        reduction_from(reduction), callers_line());
  });
}

OarlockStatus oarlock_communicator_all_gather(OarlockCommunicator* communicator,
                                              OarlockStream* stream, OarlockView destination,
                                              OarlockView source) {
  return guarded([&] {
    OARLOCK_OF(communicator)
        .all_gather(OARLOCK_OF(stream), from_c(destination), from_c(source), callers_line());
  });
}

OarlockStatus oarlock_communicator_broadcast(OarlockCommunicator* communicator,
                                             OarlockStream* stream, OarlockView data,
                                             int32_t root) {
  return guarded([&] {
    OARLOCK_OF(communicator).broadcast(OARLOCK_OF(stream), from_c(data), root, callers_line());
  });
}

OarlockStatus oarlock_communicator_send(OarlockCommunicator* communicator, OarlockStream* stream,
                                        OarlockView source, int32_t peer) {
  return guarded([&] {
    OARLOCK_OF(communicator).send(OARLOCK_OF(stream), from_c(source), peer, callers_line());
  });
}

OarlockStatus oarlock_communicator_receive(OarlockCommunicator* communicator, OarlockStream* stream,
                                           OarlockView destination, int32_t peer) {
  return guarded([&] {
    OARLOCK_OF(communicator).receive(OARLOCK_OF(stream), from_c(destination), peer, callers_line());
  });
}

OarlockStatus oarlock_communicator_exchange(OarlockCommunicator* communicator,
                                            OarlockStream* stream, OarlockView destination,
                                            int32_t from, OarlockView source, int32_t to) {
  return guarded([&] {
    OARLOCK_OF(communicator)
        .exchange(OARLOCK_OF(stream), from_c(destination), from, from_c(source), to,
                  callers_line());
  });
}

OarlockStatus oarlock_communicator_abort(OarlockCommunicator* communicator) {
  return guarded([&] { OARLOCK_OF(communicator).abort(); });
}
