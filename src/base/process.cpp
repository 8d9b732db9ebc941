#include "base/process.hpp"

#include <pthread.h>

namespace oarlock::base {
namespace {

[[gnu::constructor]] void watch_for_forks() {
  ::pthread_atfork(nullptr, nullptr, [] { ++process_state::fork_generation; });
}

}  // namespace
}  // namespace oarlock::base
