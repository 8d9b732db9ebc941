#include "driver/open_device.hpp"

#include "base/log.hpp"

namespace oarlock::driver {

OpenDevice::OpenDevice(Backend& backend, int index, std::string_view id, Function<void()> on_lost)
    : backend_(backend), id_(id), on_lost_(std::move(on_lost)) {
  backend.check_callable(id);
  const OarlockStatus status = table().open_device(index, &handle_);
  if (status != OARLOCK_OK) throw take_failure(status, id);
}

OpenDevice::~OpenDevice() {
  close();
  delete lost();
}

void OpenDevice::close() noexcept {
  if (handle_ == nullptr) return;
  call_if_possible(&OarlockBackend::close_device);
  handle_ = nullptr;
}

void OpenDevice::throw_failure(OarlockStatus status) {
  const Error error = take_failure(status, id_);
  if (error.code() == ErrorCode::device_lost) {
    auto fault = std::make_unique<const Error>(error);
    if (const Error* none = nullptr; lost_.compare_exchange_strong(none, fault.get())) {
      static_cast<void>(fault.release());
      on_lost_();
    }
  }
  throw Error(error);
}

void OpenDevice::throw_unsupported() const {
  base::fail(ErrorCode::unsupported, "{}: the {} backend does not offer this", id_,
             backend_.name());
}

}  // namespace oarlock::driver
