#include "capi/handles.hpp"

namespace oarlock::capi {
namespace {

std::vector<Stream> streams_from(std::span<OarlockStream* const> handles) {
  std::vector<Stream> streams;
  streams.reserve(handles.size());
  for (OarlockStream* stream : handles) streams.push_back(OARLOCK_OF(stream));
  return streams;
}

}  // namespace
}  // namespace oarlock::capi

using namespace oarlock;
using namespace oarlock::capi;

OarlockStatus oarlock_context_create(OarlockDevice* device, const OarlockContextOptions* options,
                                     OarlockContext** context) {
  return guarded([&] {
    const OarlockContextOptions given = read(options);
    ContextOptions own{.streams = from_c(given.streams)};
    if (given.compute_streams != 0) own.compute_streams = given.compute_streams;
    if (given.transfer_streams != 0) own.transfer_streams = std::max(given.transfer_streams, 0);
    OARLOCK_GIVE(context, Context(OARLOCK_OF(device), own));
  });
}

OarlockStatus oarlock_context_from_streams(OarlockStream* const* compute, size_t compute_count,
                                           OarlockStream* const* transfer, size_t transfer_count,
                                           OarlockContext** context) {
  return guarded([&] {
    OARLOCK_GIVE(context, Context(streams_from(OARLOCK_SPAN(compute, compute_count)),
                                  streams_from(OARLOCK_SPAN(transfer, transfer_count))));
  });
}

OarlockStatus oarlock_context_share(OarlockContext* context, OarlockContext** same) {
  return guarded([&] { OARLOCK_GIVE(same, OARLOCK_OF(context)); });
}

OarlockStatus oarlock_context_identity(OarlockContext* context, size_t* identity) {
  return guarded([&] { *OARLOCK_NEED(identity) = identity_of(OARLOCK_OF(context)); });
}

void oarlock_context_destroy(OarlockContext* context) { delete context; }

OarlockStatus oarlock_context_device(OarlockContext* context, OarlockDevice** device) {
  return guarded([&] { OARLOCK_GIVE(device, OARLOCK_OF(context).device()); });
}

OarlockStatus oarlock_context_stream_counts(OarlockContext* context, int32_t* compute,
                                            int32_t* transfer) {
  return guarded([&] {
    const Context& own = OARLOCK_OF(context);
    std::tie(*OARLOCK_NEED(compute), *OARLOCK_NEED(transfer)) =
        std::pair(static_cast<int32_t>(own.compute_streams().size()),
                  static_cast<int32_t>(own.transfer_streams().size()));
  });
}

OarlockStatus oarlock_context_compute(OarlockContext* context, int32_t index,
                                      OarlockStream** stream) {
  return guarded([&] { OARLOCK_GIVE(stream, OARLOCK_OF(context).compute(index)); });
}

OarlockStatus oarlock_context_transfer(OarlockContext* context, int32_t index,
                                       OarlockStream** stream) {
  return guarded([&] { OARLOCK_GIVE(stream, OARLOCK_OF(context).transfer(index)); });
}

OarlockStatus oarlock_context_wait(OarlockContext* context, OarlockEvent* input) {
  return guarded([&] { OARLOCK_OF(context).wait(OARLOCK_OF(input)); });
}

OarlockStatus oarlock_context_join(OarlockContext* context, OarlockEvent** event) {
  return guarded([&] { OARLOCK_GIVE(event, OARLOCK_OF(context).join()); });
}

OarlockStatus oarlock_context_synchronize(OarlockContext* context, int64_t timeout) {
  return guarded([&] { OARLOCK_OF(context).synchronize(timeout_from(timeout)); });
}

OarlockStatus oarlock_context_communicator(OarlockContext* context,
                                           OarlockCommunicator** communicator) {
  return guarded([&] {
    OarlockCommunicator*& output = *OARLOCK_NEED(communicator);
    const std::optional<Communicator> own = OARLOCK_OF(context).communicator();
    output = own ? new OarlockCommunicator{{*own}} : nullptr;
  });
}

OarlockStatus oarlock_context_set_communicator(OarlockContext* context,
                                               OarlockCommunicator* communicator) {
  return guarded([&] {
    OARLOCK_OF(context).set_communicator(
        communicator != nullptr ? std::optional(communicator->value) : std::nullopt);
  });
}

OarlockStatus oarlock_current_context(OarlockDevice* device, OarlockContext** context) {
  return guarded([&] { OARLOCK_GIVE(context, current_context(OARLOCK_OF(device))); });
}

OarlockStatus oarlock_set_default_context(OarlockContext* context) {
  return guarded([&] { set_default_context(OARLOCK_OF(context)); });
}

OarlockStatus oarlock_context_guard(OarlockContext* context, OarlockGuard** guard) {
  return guarded([&] { give_guard<ContextGuard>(OARLOCK_NEED(guard), OARLOCK_OF(context)); });
}
