// PyTorch's exception, made from what its libraries export, so that building needs no PyTorch.
#include "torch_errors.hpp"

#include <cxxabi.h>
#include <dlfcn.h>

#include <cstdint>
#include <string>
#include <typeinfo>

namespace oarlock::hooks {
namespace {

struct SourceLocation {
  const char *function, *file;
  std::uint32_t line;
};

// c10::OutOfMemoryError adds nothing to c10::Error but its name, and a handler goes by the type
// that the throw states. Only the base's constructor is exported by every release.
using Construct = void (*)(void* error, SourceLocation where, std::string message);
constexpr const char* constructor_symbol =
    "_ZN3c105ErrorC1ENS_14SourceLocationENSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
constexpr const char* type_symbol = "_ZTIN3c1016OutOfMemoryErrorE";
constexpr std::size_t room_for_error = 4096;  // it is a few strings and pointers

void destroy(void* error) { static_cast<std::exception*>(error)->~exception(); }

}  // namespace

void throw_out_of_memory(const Error& cause) {
  // Libraries that retry with a smaller batch look for these first words.
  std::string message = std::string("CUDA out of memory. ") + cause.what();
  void* library = ::dlopen("libc10_cuda.so", RTLD_NOW | RTLD_NOLOAD);
  void* constructor = library != nullptr ? ::dlsym(library, constructor_symbol) : nullptr;
  void* type = library != nullptr ? ::dlsym(library, type_symbol) : nullptr;
  if (constructor == nullptr || type == nullptr) {
    throw Error(cause.code(), message, cause.vendor_code());
  }
  void* error = abi::__cxa_allocate_exception(room_for_error);
  try {
    reinterpret_cast<Construct>(constructor)(error, {__func__, "oarlock", 0}, std::move(message));
  } catch (...) {
    abi::__cxa_free_exception(error);
    throw;
  }
  abi::__cxa_throw(error, static_cast<std::type_info*>(type), &destroy);
}

}  // namespace oarlock::hooks
