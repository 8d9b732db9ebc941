#include "driver/registry.hpp"

#include <filesystem>
#include <utility>

#include "base/dynamic_library.hpp"
#include "base/log.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "driver/built_in.hpp"
#include "driver/host.hpp"

namespace oarlock::driver {
namespace {

struct Registry {
  std::vector<Backend*> backends;
  std::vector<void*> plugin_entries;
  std::size_t items_read = 0;  // of the setting, so that a call that throws loses no plugin
  bool setting_is_due = true;

  void load(const std::string& path) {
    std::error_code ignored;  // a bare file name means the file here, if there is one
    const bool here = path.find('/') == std::string::npos && std::filesystem::exists(path, ignored);
    if (path.empty()) base::fail(ErrorCode::invalid_argument, "a plugin's path is empty");
    const auto library = base::DynamicLibrary::open_file(here ? "./" + path : path);
    void* entry = library.find("oarlock_backend");
    if (std::ranges::find(plugin_entries, entry) != plugin_entries.end()) return;
    const auto* table =
        entry != nullptr ? reinterpret_cast<decltype(&oarlock_backend)>(entry)(host()) : nullptr;
    if (table == nullptr) {
      base::fail(ErrorCode::invalid_argument,
                 "{} is not a plugin: it must export oarlock_backend, which returns its table",
                 library.path());
    }
    plugin_entries.reserve(plugin_entries.size() + 1);
    try {
      add(std::make_unique<Backend>(*table, library.path()));
    } catch (const Error& error) {
      base::fail(error.code(), "{}: {}", library.path(), error.what());
    }
    plugin_entries.push_back(entry);
  }

  void add(std::unique_ptr<Backend> backend) {
    for (const Backend* other : backends) {
      if (other->table().name == nullptr || !other->answers_to(backend->name())) continue;
      base::fail(ErrorCode::invalid_argument, "the backend name {} is taken; choose another",
                 backend->name());
    }
    backends.push_back(backend.get());
    static_cast<void>(backend.release());
  }

  void load_those_in_setting() {
    const std::string paths = base::setting("OARLOCK_PLUGINS").value_or("");
    for (const auto items = base::split(paths, ",:"); items_read < items.size(); ++items_read) {
      const std::string path(items[items_read]);
      try {
        load(path);
      } catch (const Error& error) {
        const std::string problem = base::format("OARLOCK_PLUGINS: {}", error.what());
        backends.push_back(new Backend(std::filesystem::path(path).filename(), path, problem));
        base::log(LogLevel::warning, "{}", problem);
      }
    }
  }
};

constinit base::PerProcess<std::recursive_mutex> registry_mutex;  // plugins run under it
Registry* the_registry = nullptr;

Registry& registry() {
  if (the_registry == nullptr) {
    base::check_log_setting();
    auto fresh = std::make_unique<Registry>();
    for (const OarlockBackend* table : built_in_backends(host())) {
      fresh->add(std::make_unique<Backend>(*table, ""));
    }
    the_registry = fresh.release();
  }
  try {
    if (std::exchange(the_registry->setting_is_due, false)) the_registry->load_those_in_setting();
  } catch (const std::bad_alloc&) {
    the_registry->setting_is_due = true;
    throw;
  }
  return *the_registry;
}

}  // namespace

std::vector<Backend*> all_backends() {
  const base::HeldLog held_log;
  const std::lock_guard lock(*registry_mutex);
  return registry().backends;
}

Backend* find_backend(std::string_view name) {
  const std::string wanted = base::lower(name);
  Backend* found = nullptr;
  for (Backend* backend : all_backends()) {
    // A plugin that failed to load stands only until a working one has its name.
    const bool open = found == nullptr || found->table().name == nullptr;
    if (open && backend->answers_to(wanted)) found = backend;
  }
  return found;
}

void load_plugin_file(const std::string& path) {
  const base::HeldLog held_log;
  const std::lock_guard lock(*registry_mutex);
  registry().load(path);
}

}  // namespace oarlock::driver
