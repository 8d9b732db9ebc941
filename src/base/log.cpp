#include "base/log.hpp"

#include <array>
#include <cstdio>
#include <memory>
#include <mutex>

#include "base/locks.hpp"
#include "base/process.hpp"
#include "base/settings.hpp"
#include "base/signals.hpp"
#include "base/text.hpp"

namespace oarlock {
namespace {

using LogHandler = Function<void(LogLevel, std::string_view)>;

constexpr std::array<std::string_view, 4> level_names{"error", "warning", "info", "debug"};
constexpr int level_unread = -1;

std::atomic<int> log_level{level_unread};
constinit base::PerProcess<std::mutex> handler_mutex;
std::shared_ptr<LogHandler>* log_handler = nullptr;  // never destroyed

int parse_level(std::string_view text) {
  const std::string word = base::lower(text);
  for (int level = 0; level < static_cast<int>(level_names.size()); ++level) {
    if (word == level_names[level] || (word == "warn" && level == 1)) return level;
  }
  base::fail(ErrorCode::invalid_argument, "{} is not one of error, warning, info, debug",
             base::quoted(text));
}

}  // namespace

void set_log_handler(LogLevel level, LogHandler handler) {
  auto replacement = handler ? std::make_shared<LogHandler>(std::move(handler)) : nullptr;
  const std::lock_guard lock(*handler_mutex);
  if (log_handler == nullptr) log_handler = new std::shared_ptr<LogHandler>;
  log_handler->swap(replacement);
  log_level = static_cast<int>(level);
}

namespace base {

void check_log_setting() {
  if (log_level != level_unread) return;
  const int level = read_setting("OARLOCK_LOG", parse_level).value_or(1);
  int expected = level_unread;
  log_level.compare_exchange_strong(expected, level);
}

bool log_enabled(LogLevel level) noexcept {
  try {
    check_log_setting();
  } catch (const std::exception&) {
    return level <= LogLevel::warning;
  }
  return static_cast<int>(level) <= log_level;
}

struct HeldLog::Message {
  LogLevel level;
  std::string text;
  Message* next;
};

bool HeldLog::keep(LogLevel level, std::string_view text) {
  if (state.depth == 0) return false;
  state.latest = new Message{level, std::string(text), state.latest};
  return true;
}

void HeldLog::release() noexcept {
  Message* oldest = nullptr;
  while (Message* message = state.latest) {
    state.latest = std::exchange(message->next, std::exchange(oldest, message));
  }
  while (oldest != nullptr) {
    const std::unique_ptr<Message> message(std::exchange(oldest, oldest->next));
    log_text(message->level, message->text);
  }
}

void log_text(LogLevel level, std::string_view message) noexcept {
  thread_local bool in_handler = false;
  std::shared_ptr<LogHandler> handler;
  if (!in_handler && !exit_begun()) {  // at exit, what the handler captured may be gone
    const std::lock_guard lock(*handler_mutex);
    if (log_handler != nullptr) handler = *log_handler;
  }
  try {
    if (handler && HeldLog::keep(level, message)) return;
  } catch (const std::bad_alloc&) {
    handler = nullptr;
  }
  if (!handler) {
    std::fprintf(stderr, "oarlock: %s: %.*s\n", level_names[static_cast<int>(level)].data(),
                 static_cast<int>(message.size()), message.data());
    return;
  }
  OARLOCK_ASSERT(HeldLocks::none());
  adopt_program_signals();
  in_handler = true;
  try {
    (*handler)(level, message);
  } catch (...) {  // there is nowhere left to report it
  }
  in_handler = false;
}

}  // namespace base
}  // namespace oarlock
