// Which line of the user's Python is running.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <exception>
#include <string>
#include <unordered_map>
#include <vector>

#include <oarlock/diagnostics.hpp>

// Python's headers are often not installed, and these are the same in every release since 3.9.
extern "C" {
int Py_IsInitialized();
int PyGILState_Ensure();
void PyGILState_Release(int state);
int PyGILState_Check();
void* PyEval_SaveThread();
void PyEval_RestoreThread(void* thread);
void* PyEval_GetFrame();
void* PyFrame_GetBack(void* frame);
void* PyFrame_GetCode(void* frame);
int PyFrame_GetLineNumber(void* frame);
void* PyUnicode_InternFromString(const char* text);
void* PyUnicode_EncodeFSDefault(void* text);
char* PyBytes_AsString(void* bytes);
void* PyObject_GetAttr(void* object, void* name);
void PyErr_Fetch(void** type, void** value, void** traceback);
void PyErr_Restore(void* type, void* value, void* traceback);
void Py_IncRef(void* object);
void Py_DecRef(void* object);
}

namespace oarlock::pytorch {

/// Once Python is ending, it unwinds any other thread that asks for its lock, and that aborts the
/// process at the first destructor on the way. So the thread stays here until the process has gone.
template <class Take>
void take_python_lock(Take take) {
  struct Stay {
    bool unwinding = true;
    ~Stay() {
      while (unwinding) ::pause();
    }
  } stay;
  take();
  stay.unwinding = false;
}

/// For a wait. Another thread's task may be ahead in the stream, with a kernel that is Python.
template <class Body>
void without_python_lock(Body body) {
  if (Py_IsInitialized() == 0 || PyGILState_Check() == 0) return body();
  void* thread = PyEval_SaveThread();
  std::exception_ptr failure;
  try {
    body();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  take_python_lock([&] { PyEval_RestoreThread(thread); });
  if (failure) std::rethrow_exception(failure);
}

class Script {
 public:
  /// Both before any work. The main file counts as the user's wherever it is.
  void add_library_folder(std::string folder) { library_folders_.push_back(std::move(folder)); }
  void set_main_file(std::string file) { main_file_ = std::move(file); }

  /// The innermost line outside the libraries; unknown while checking is off. It takes Python's
  /// lock, so hold none of ours.
  SourceLine line() {
    if (!race_checking() || Py_IsInitialized() == 0) return {};
    int state = 0;
    take_python_lock([&] { state = PyGILState_Ensure(); });
    void *type = nullptr, *value = nullptr, *traceback = nullptr;
    PyErr_Fetch(&type, &value, &traceback);  // tensors are also freed while an exception unwinds
    const SourceLine found = walk_frames();
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(state);
    return found;
  }

  /// Whether any Python is running on this thread. It takes Python's lock, as `line` does.
  static bool is_running_here() {
    int state = 0;
    take_python_lock([&] { state = PyGILState_Ensure(); });
    const bool running = PyEval_GetFrame() != nullptr;
    PyGILState_Release(state);
    return running;
  }

  /// Autograd's threads have no frames of the script, so they borrow the line of this call. Both
  /// are called with Python's lock.
  void enter_backward() {
    backward_ = line();
    ++backward_calls_;
  }
  void leave_backward() { --backward_calls_; }

  /// The line that gave this thread its work, for when that is all inside libraries.
  static inline thread_local SourceLine origin;

 private:
  struct File {
    const char* name;
    bool library;
  };

  SourceLine walk_frames() {
    SourceLine innermost;
    void* frame = PyEval_GetFrame();
    Py_IncRef(frame);
    while (frame != nullptr) {
      const File file = file_of(frame);
      if (!file.library || innermost.file == nullptr) {
        innermost = {file.name, PyFrame_GetLineNumber(frame)};
      }
      void* outer = file.library ? PyFrame_GetBack(frame) : nullptr;
      Py_DecRef(frame);
      if (!file.library) return innermost;
      frame = outer;
    }
    if (origin.file != nullptr) return origin;
    return backward_calls_ > 0 ? backward_ : innermost;
  }

  // Reports keep the names for ever, so the first object that holds each is never released.
  File file_of(void* frame) {
    if (attribute_ == nullptr) attribute_ = PyUnicode_InternFromString("co_filename");
    void* code = PyFrame_GetCode(frame);
    void* name = PyObject_GetAttr(code, attribute_);
    Py_DecRef(code);
    if (const auto known = files_.find(name); known != files_.end()) {
      Py_DecRef(name);
      return known->second;
    }
    void* bytes = name != nullptr ? PyUnicode_EncodeFSDefault(name) : nullptr;
    const char* text = bytes != nullptr ? PyBytes_AsString(bytes) : "<unknown>";
    if (const auto known = files_by_text_.find(text); known != files_by_text_.end()) {
      const File file = known->second;  // each call of compile() makes another object
      Py_DecRef(bytes);
      Py_DecRef(name);
      return file;
    }
    return files_[name] = files_by_text_[text] = {text, is_library(text)};
  }

  [[nodiscard]] bool is_library(std::string_view file) const {
    if (file == main_file_) return false;
    const bool made_by_torch_fx = file.starts_with("<eval_with_key>");
    return made_by_torch_fx || file.starts_with("<frozen ") ||
           std::any_of(library_folders_.begin(), library_folders_.end(),
                       [&](const std::string& folder) { return file.starts_with(folder); });
  }

  // Python's lock guards all of these.
  std::vector<std::string> library_folders_;
  std::string main_file_;
  std::unordered_map<void*, File> files_;
  std::unordered_map<std::string_view, File> files_by_text_;
  void* attribute_ = nullptr;
  SourceLine backward_;
  int backward_calls_ = 0;
};

// The extension's state is never destroyed: PyTorch frees tensors until the very end.
inline Script& script = *new Script;

}  // namespace oarlock::pytorch
