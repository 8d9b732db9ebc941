#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <utility>

#include "fakes/engine/state.hpp"

namespace fake {
namespace {

constexpr std::string_view known_keys[] = {"abort_after_exit",
                                           "absent_peers",
                                           "async_error",
                                           "chip",
                                           "devices",
                                           "fail",
                                           "idle_fork",
                                           "init_error",
                                           "leaks",
                                           "max_allocations",
                                           "max_queues",
                                           "rdma",
                                           "read_only_pinning",
                                           "refuse_graphs",
                                           "sharing",
                                           "memory",
                                           "mode",
                                           "page",
                                           "peer",
                                           "peer_timeout_ms",
                                           "polls",
                                           "queue_depth",
                                           "rank_processes",
                                           "strict",
                                           "torch_npu",
                                           "virtual_memory",
                                           "other_codes"};

std::vector<std::string> items_of(std::string_view text) {
  std::vector<std::string> items;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find(','), text.size());
    items.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return items;
}

void arm_from_setting(const std::string& value) {
  ArmedFailure& failure = machine().failure;
  failure = {};
  char* rest = nullptr;
  failure.countdown = std::strtoll(value.c_str(), &rest, 10);
  const std::string_view kind = rest;
  if (kind == ":task") {
    machine().tasks_until_fault = std::exchange(failure.countdown, 0);
  } else if (kind == ":oom") {
    failure.kind = OARLOCK_FAKE_OUT_OF_MEMORY;
  } else if (kind == ":sticky") {
    failure.kind = OARLOCK_FAKE_STICKY;
  } else if (kind != ":error") {
    die("fail=" + value + " is not N:oom, N:error, N:sticky or N:task");
  }
}

void check_graph_step(const std::string& step) {
  for (const char* known : {"none", "begin", "work", "end", "instantiate"}) {
    if (step == known) return;
  }
  die("refuse_graphs=" + step + " is not none, begin, work, end or instantiate");
}

// The card that one item of a visible-devices variable names, or -1.
int card_named(const std::string& item, std::string (*uuid)(int)) {
  if (!item.empty() && item.size() < 4 && item.find_first_not_of("0123456789") == item.npos) {
    const int number = std::stoi(item);
    return number < card_count() ? number : -1;
  }
  int found = -1;
  for (int number = 0; uuid != nullptr && item.size() > 4 && number < card_count(); ++number) {
    if (!uuid(number).starts_with(item)) continue;
    if (found >= 0) return -1;
    found = number;
  }
  return found;
}

}  // namespace

void apply_settings(std::string_view text) {
  for (const std::string& item : items_of(text)) {
    const std::size_t equals = item.find('=');
    const std::string key = item.substr(0, equals);
    if (equals == item.npos || std::count(std::begin(known_keys), std::end(known_keys), key) == 0) {
      die("unknown setting \"" + item + "\"");
    }
    machine().settings[key] = item.substr(equals + 1);
    if (key == "refuse_graphs") check_graph_step(item.substr(equals + 1));
    if (key == "fail") arm_from_setting(item.substr(equals + 1));
  }
}

void read_settings() {
  std::string own = std::string("OARLOCK_FAKE_") + machine().vendor;
  for (char& c : own) c = static_cast<char>(std::toupper(c));
  for (const char* variable : {"OARLOCK_FAKE", own.c_str()}) {
    if (const char* text = std::getenv(variable)) apply_settings(text);
  }
}

std::string setting_text(const char* key, const char* otherwise) {
  const auto found = machine().settings.find(key);
  return found == machine().settings.end() ? otherwise : found->second;
}

std::int64_t setting(const char* key, std::int64_t otherwise) {
  const auto found = machine().settings.find(key);
  if (found == machine().settings.end()) return otherwise;
  const char* text = found->second.c_str();
  char* rest = nullptr;
  const std::int64_t number = std::strtoll(text, &rest, 0);
  const std::size_t unit = std::string_view("kmg").find(static_cast<char>(std::tolower(*rest)));
  if (rest == text || (*rest != 0 && unit == std::string_view::npos)) {
    die(print("%s=%s is not a number", key, text));
  }
  return *rest == 0 ? number : number << (10 * (unit + 1));
}

int card_count() {
  return static_cast<int>(std::min<std::int64_t>(setting("devices", 2), max_devices));
}

std::vector<int> visible_cards(const char* variable, std::string (*uuid)(int)) {
  std::vector<int> cards;
  const char* text = variable != nullptr ? std::getenv(variable) : nullptr;
  if (text == nullptr) {
    cards.resize(card_count());
    for (int number = 0; number < card_count(); ++number) cards[number] = number;
    return cards;
  }
  for (const std::string& item : items_of(text)) {
    const int number = card_named(item, uuid);
    if (number < 0) break;
    cards.push_back(number);
  }
  return cards;
}

bool has_repeats(const std::vector<int>& cards) {
  std::uint64_t seen = 0;
  for (const int number : cards) {
    if ((seen & card(number).bit()) != 0) return true;
    seen |= card(number).bit();
  }
  return false;
}

}  // namespace fake
