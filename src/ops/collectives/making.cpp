// The ways to make a Communicator, and which engine each chooses.
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/log.hpp"
#include "base/sizes.hpp"
#include "ops/collectives/local.hpp"
#include "ops/collectives/mpi_engine.hpp"
#include "ops/collectives/native.hpp"

namespace oarlock {
namespace detail::collectives {
namespace {

void check_options(const CommunicatorOptions& options) {
  if (!options.timeout || options.timeout->count() > 0) return;
  base::fail(ErrorCode::invalid_argument,
             "a communicator's timeout of {} ns leaves no time; give more, or nullopt for none",
             options.timeout->count());
}

// Says why not, since the other engines are far slower than a vendor's.
bool uses_library(DeviceState& device, int ranks) {
  if (!knows_library(device)) return false;
  try {
    device.require(Feature::collectives);
    return true;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported) throw;
    if (ranks > 1) base::log(LogLevel::warning, "{}; data will go through the host", error.what());
    return false;
  }
}

// The same for two processes only if they have the same card.
std::string card_of(const DeviceState& device) {
  if (!device.info.uuid.empty()) return MpiLink::machine() + device.info.uuid;
  std::string numbering;
  for (char** item = environ; *item != nullptr; ++item) {
    if (std::string_view(*item).find("VISIBLE_DEVICES=") != std::string::npos) numbering += *item;
  }
  return base::format("{}{} {}", MpiLink::machine(), device.id,
                      std::hash<std::string>{}(numbering));
}

Communicator start_library(const Lease& device, std::unique_ptr<MpiLink> link, Timeout timeout) {
  constexpr std::size_t longest_id = 16 * base::kib;
  const int rank = link->rank(), size = link->size();
  std::vector<std::byte> made;
  try {
    if (rank == 0) made = make_native_id(*device);
  } catch (...) {
    link->abort(failure_of(rank));
    throw;
  }
  const std::string id =
      link->all_gather({reinterpret_cast<const char*>(made.data()), made.size()}, longest_id)[0];
  if (!link->thread_safe()) link.reset();
  return join_native(device, std::as_bytes(std::span(id)), rank, size, timeout, std::move(link));
}

Communicator join_launched(const Launcher& launcher, DeviceState& state, Timeout timeout) {
  auto link = std::make_unique<MpiLink>(launcher, timeout);
  const auto everyone = [&](std::string_view text) {
    const std::vector<std::string> texts = link->all_gather(text, 256);
    return std::set(texts.begin(), texts.end());
  };
  Lease device;
  std::string way = state.host_memory ? "host memory" : "device memory";
  try {
    device = state.open();
    if (uses_library(state, link->size())) way = state.backend.name();
  } catch (...) {
    link->abort(failure_of(link->rank()));
    throw;
  }
  const bool alike = everyone(way).size() == 1;
  if (alike && way == state.backend.name()) {
    if (std::ssize(everyone(card_of(state))) == link->size()) {
      return start_library(device, std::move(link), timeout);
    }
    base::log(LogLevel::warning,
              "ranks share a device, which {} does not allow; data will go through the host",
              state.backend.table().collectives_library);
  }
  return make_handle(device, std::make_shared<MpiEngine>(*device, std::move(link), timeout,
                                                         alike && state.host_memory));
}

}  // namespace
}  // namespace detail::collectives

using detail::Internal;
namespace collectives = detail::collectives;

Communicator Communicator::world(Device device, CommunicatorOptions options) {
  collectives::check_options(options);
  const auto launcher = collectives::Launcher::find();
  if (!launcher) return local({device}, options)[0];
  return collectives::join_launched(*launcher, Internal::state(device), options.timeout);
}

std::vector<Communicator> Communicator::local(const std::vector<Device>& devices,
                                              CommunicatorOptions options) {
  collectives::check_options(options);
  if (devices.empty()) {
    base::fail(ErrorCode::invalid_argument, "Communicator::local needs at least one device");
  }
  std::vector<detail::Lease> open;
  open.reserve(devices.size());
  for (const Device device : devices) open.push_back(Internal::state(device).open());
  const auto takes_library = [&](Device device) {
    return collectives::uses_library(Internal::state(device), static_cast<int>(devices.size()));
  };
  const auto is_peer = [&](Device device) {
    return device.backend() == devices[0].backend() && std::ranges::count(devices, device) == 1;
  };
  if (std::ranges::all_of(devices, is_peer) && std::ranges::all_of(devices, takes_library)) {
    return collectives::make_local_native(open, options.timeout);
  }
  return collectives::make_local(open, options.timeout);
}

std::vector<std::byte> Communicator::make_id(Device device) {
  detail::DeviceState& state = Internal::state(device);
  if (!collectives::knows_library(state)) return collectives::make_local_id();
  return collectives::make_native_id(*state.open());
}

Communicator Communicator::join(Device device, std::span<const std::byte> id, int rank, int size,
                                CommunicatorOptions options) {
  collectives::check_options(options);
  if (rank < 0 || rank >= size) {
    base::fail(ErrorCode::invalid_argument,
               "join: there is no rank {} among {}; ranks are numbered from 0", rank, size);
  }
  const detail::Lease open = Internal::state(device).open();
  if (collectives::is_local_id(id)) {
    return collectives::join_local(open, id, rank, size, options.timeout);
  }
  if (!collectives::knows_library(open->device)) {
    base::fail(ErrorCode::invalid_argument,
               "join: these {} bytes are not an id for {}; pass all that make_id returned for it",
               id.size(), device.id());
  }
  return collectives::join_native(open, id, rank, size, options.timeout, nullptr);
}

Communicator Communicator::adopt(Device device, void* native) {
  return collectives::adopt_native(Internal::state(device).open(), native);
}

}  // namespace oarlock
