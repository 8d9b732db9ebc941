#include "bindings.hpp"

namespace oarlock::python {
namespace {

void bind_diagnostics(nb::module_& module) {
  module.def("set_race_checking", set_race_checking, unlocked);
  module.def("race_checking", race_checking);
  module.def("collect_races", collect_races);
  module.def("next_race", []() -> nb::object {
    const std::optional<RaceReport> race = next_race();
    if (!race) return nb::none();
    const auto bytes = [](std::string_view text) { return nb::bytes(text.data(), text.size()); };
    const auto fields = [&](const RacingAccess& side) {
      return nb::make_tuple(bytes(side.operation), side.stream, side.write,
                            bytes(side.where.file != nullptr ? side.where.file : ""),
                            side.where.line);
    };
    return nb::make_tuple(fields(race->earlier), fields(race->now), race->access, race->begin,
                          race->end, bytes(race->message));
  });
  module.def("start_trace", [](nb::handle file) {
    const std::filesystem::path path = nb::cast<nb::bytes>(file).c_str();
    without_lock([&] { start_trace(path); });
  });
  module.def("stop_trace", stop_trace, unlocked);
  module.def(
      "set_log_handler",
      [](int level, std::optional<nb::callable> callable) {
        Function<void(LogLevel, std::string_view)> handler;
        if (callable) {
          handler = [held = Held(*callable)](LogLevel severity, std::string_view text) {
            held.notify([&] {
              return nb::make_tuple(static_cast<int>(severity),
                                    nb::bytes(text.data(), text.size()));
            });
          };
        }
        without_lock([&] { set_log_handler(static_cast<LogLevel>(level), std::move(handler)); });
      },
      nb::arg(), nb::arg().none());
}

}  // namespace
}  // namespace oarlock::python

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  using namespace oarlock::python;
  module.attr("version") = to_string(oarlock::version());
  module.def("parse_bytes", oarlock::parse_bytes);
  module.def("format_bytes", oarlock::format_bytes);
  bind_interpreter(module);
  bind_exit_status(module);
  bind_diagnostics(module);
  bind_packages(module);
  bind_cpu(module);
  bind_devices(module);
  bind_memory(module);
  bind_dlpack(module);
  bind_streams(module);
  bind_sharing(module);
  bind_parts(module);
  bind_operations(module);
  bind_graphs(module);
}
