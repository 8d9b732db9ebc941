#include "capi/handles.hpp"
#include "diagnostics/trace.hpp"

using namespace oarlock;
using namespace oarlock::capi;

OarlockStatus oarlock_set_race_checking(int32_t on) {
  return guarded([&] { set_race_checking(on != 0); });
}

OarlockStatus oarlock_race_checking(int32_t* on) {
  return guarded([&] { *OARLOCK_NEED(on) = race_checking() ? 1 : 0; });
}

OarlockStatus oarlock_collect_races(int32_t on) {
  return guarded([&] { collect_races(on != 0); });
}

OarlockStatus oarlock_next_race(OarlockRaceReport* report, int32_t* found) {
  return guarded([&] {
    int32_t& any = *OARLOCK_NEED(found);
    check_sized(OARLOCK_NEED(report), first_size<OarlockRaceReport>);
    std::optional<RaceReport> next = next_race();
    any = next ? 1 : 0;
    if (!next) return;
    static thread_local RaceReport kept;
    kept = std::move(*next);
    const RacingAccess &earlier = kept.earlier, &now = kept.now;
    write(report, OarlockRaceReport{sizeof(OarlockRaceReport), earlier.operation.c_str(),
                                    now.operation.c_str(), earlier.stream, now.stream,
                                    earlier.write, now.write, earlier.where.file, now.where.file,
                                    earlier.where.line, now.where.line, kept.access, kept.begin,
                                    kept.end, kept.message.c_str()});
  });
}

OarlockStatus oarlock_start_trace(const char* path) {
  return guarded([&] { start_trace(OARLOCK_NEED(path)); });
}

OarlockStatus oarlock_stop_trace() {
  return guarded([&] { stop_trace(); });
}

OarlockStatus oarlock_trace_range_begin(const char* name, uint64_t* range) {
  return guarded([&] {
    uint64_t& output = *OARLOCK_NEED(range);
    output = detail::Trace::begin_range(OARLOCK_NEED(name));
  });
}

void oarlock_trace_range_end(uint64_t range) { detail::Trace::end_range(range); }

OarlockStatus oarlock_set_log_handler(OarlockLogLevel level, OarlockLogFunction handler, void* data,
                                      OarlockRelease release) {
  UserData owned(data, release);
  return guarded([&] {
    const LogLevel least = enum_from(level, LogLevel::error, LogLevel::debug, "OarlockLogLevel");
    if (handler == nullptr) return set_log_handler(least, nullptr);
    set_log_handler(
        least, [handler, owned = std::move(owned)](LogLevel of, std::string_view message) {
          handler(static_cast<OarlockLogLevel>(of), std::string(message).c_str(), owned.get());
        });
  });
}

OarlockStatus oarlock_sim_add_device(const OarlockSimOptions* options, OarlockDevice** device) {
  return guarded([&] {
    const OarlockSimOptions given = read(options);
    sim::DeviceOptions own;
    if (given.memory_bytes != 0) own.memory_bytes = given.memory_bytes;
    if (given.seeded != 0) own.seed = given.seed;
    for (const OarlockFeature feature : OARLOCK_SPAN(given.without, given.without_count)) {
      own.without.push_back(feature_from(feature));
    }
    OARLOCK_GIVE(device, sim::add_device(own));
  });
}

OarlockStatus oarlock_sim_inject_fault(OarlockDevice* device, OarlockStatus code, uint64_t after) {
  return guarded([&] {
    sim::inject_fault(
        OARLOCK_OF(device),
        enum_from(code, ErrorCode::invalid_argument, ErrorCode::vendor, "error's OarlockStatus"),
        after);
  });
}
