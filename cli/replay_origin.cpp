#include "replay_origin.hpp"

#include <oarlock/types.hpp>

#include "text.hpp"

namespace oarlock::cli {

std::string origin_text(const replay::Origin& origin) {
  if (origin.format == replay::Origin{}.format) return {};
  Table table;
  table.add({"format", origin.format});
  if (origin.devices.size() > 1) {
    table.add({"device", origin.device + ", of " + join(origin.devices) +
                             "; --recorded-device takes another"});
  } else if (!origin.device.empty()) {
    table.add({"device", origin.device});
  }
  table.add({"live before it began", format_bytes(origin.earlier_bytes) + ", counted above"});
  if (origin.failures != 0) {
    table.add({"failed allocations", std::to_string(origin.failures) + ", of up to " +
                                         format_bytes(origin.largest_failure_bytes) +
                                         ", not replayed: the program wanted more than it got"});
  }
  if (origin.gaps != 0) {
    table.add({"missing events", std::to_string(origin.gaps) + ", which the replay made up"});
  }
  return "The recording\n" + table.text();
}

Json origin_json(const replay::Origin& origin) {
  return Json::object({{"format", origin.format},
                       {"device", origin.device.empty() ? Json() : Json(origin.device)},
                       {"devices", origin.devices},
                       {"earlier_bytes", origin.earlier_bytes},
                       {"peak_reserved_bytes", origin.peak_reserved_bytes},
                       {"failed_allocations", origin.failures},
                       {"largest_failed_bytes", origin.largest_failure_bytes},
                       {"missing_events", origin.gaps}});
}

}  // namespace oarlock::cli
