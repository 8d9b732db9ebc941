// Tells the library where this interpreter's packages are, each time that it looks for a wheel.
#include <atomic>

#include <oarlock/packages.hpp>

#include "bindings.hpp"

namespace oarlock::python {
namespace {

/// Never freed, since a thread without the interpreter's lock may be reading it.
struct SeenFolders {
  std::vector<std::string> folders;
  const SeenFolders* earlier;
};
std::atomic<const SeenFolders*> seen_folders{nullptr};
const Held* look_at_folders = nullptr;

// A thread that Python does not know gets the last answer: whoever holds the interpreter's lock may
// be waiting for it.
std::vector<std::string> interpreter_folders() {
  try {
    if (Py_IsInitialized() != 0 && PyGILState_GetThisThreadState() != nullptr) {
      look_at_folders->call();
    }
  } catch (const Error&) {  // Python is exiting, or was interrupted
  }
  return seen_folders.load()->folders;
}

void note_folders(nb::handle list) {
  std::vector<std::string> folders;
  for (const nb::handle folder : list) folders.emplace_back(nb::cast<nb::bytes>(folder).c_str());
  const SeenFolders* last = seen_folders;
  if (last == nullptr || last->folders != folders) {
    seen_folders = new SeenFolders{std::move(folders), last};
  }
}

}  // namespace

void bind_packages(nb::module_& module) {
  module.def("follow_package_folders", [](nb::handle list_folders) {
    note_folders(list_folders());
    look_at_folders =
        new Held(nb::cpp_function([list = nb::borrow(list_folders)] { note_folders(list()); }));
    set_package_folders(&interpreter_folders);
  });
}

}  // namespace oarlock::python
