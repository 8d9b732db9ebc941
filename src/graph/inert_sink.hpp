#pragma once

#include "command/sink.hpp"

namespace oarlock::detail {

/// For a sink where nothing runs. It takes no ticks, so every point of it is complete.
template <class Base>
class InertSink : public Base {
 public:
  bool poll(order::Tick /*tick*/) noexcept final { return true; }
  bool notify(order::Tick /*tick*/, std::shared_ptr<Listener> /*listener*/) final { return false; }
  WaitResult wait(const Goal& /*goal*/) final { return WaitResult::reached; }
  bool may_ask_for_workspace() noexcept final { return false; }
  bool is_captured() noexcept final { return false; }
  void wait_for_reuse(Progress& /*owner*/, order::Tick /*tick*/) final {}
  void lose(const Failure& /*fault*/) noexcept final {}
  void finish_retiring() final {}

 protected:
  InertSink(Session& session, std::string name)
      : Base(session, {.name = std::move(name)}, /*adopted=*/false) {}
  ~InertSink() = default;

 private:
  order::Tick tick_for_foreign_work() noexcept final { return 0; }
};

}  // namespace oarlock::detail
