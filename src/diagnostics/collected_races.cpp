#include "diagnostics/collected_races.hpp"

#include <list>

#include <oarlock/error.hpp>

namespace oarlock {
namespace {

constexpr std::size_t most_collected = 4096;

// A thread may still enqueue work after its thread-local objects have been destroyed.
constinit thread_local bool collecting = false, collection_gone = false;

struct Collection {
  ~Collection() { collection_gone = true; }
  std::list<RaceReport> reports;
};

std::list<RaceReport>* collected() {
  if (collection_gone) return nullptr;
  static thread_local Collection collection;
  return &collection.reports;
}

}  // namespace

void detail::collect_or_throw(RaceReport report) {
  std::list<RaceReport>* reports = collecting ? collected() : nullptr;
  if (reports == nullptr || reports->size() >= most_collected) {
    throw Error(ErrorCode::race, report.message);
  }
  reports->push_back(std::move(report));
}

void collect_races(bool on) { collecting = on; }

std::optional<RaceReport> next_race() {
  std::list<RaceReport>* reports = collected();
  if (reports == nullptr || reports->empty()) return std::nullopt;
  std::optional<RaceReport> oldest = std::move(reports->front());
  reports->pop_front();
  return oldest;
}

}  // namespace oarlock
