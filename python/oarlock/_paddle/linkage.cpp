#include "linkage.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstring>
#include <span>
#include <string>

#include <oarlock/error.hpp>

namespace oarlock::plugin {
namespace {

[[noreturn]] void refuse_this_build(const std::string& problem) {
  throw Error(ErrorCode::unsupported,
              "this build of Paddle " + problem + "; install Paddle's own CPU wheel");
}

void* loaded(const char* library) {
  void* const handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
  if (handle == nullptr) refuse_this_build(std::string("has no ") + library);
  return handle;
}

template <class T>
T* at_address(std::uintptr_t address) {
  return reinterpret_cast<T*>(address);  // NOLINT(performance-no-int-to-ptr)
}

std::uintptr_t dynamic_entry(const link_map& library, Elf64_Sxword tag) {
  for (const Elf64_Dyn* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == tag) return entry->d_un.d_val;
  }
  return 0;
}

// Where the library keeps the address that it calls for `name`, or null if it makes no such call.
void** slot_of(void* handle, const char* name) {
  link_map* library = nullptr;
  if (dlinfo(handle, RTLD_DI_LINKMAP, &library) != 0) return nullptr;
  const auto* const symbols = at_address<const Elf64_Sym>(dynamic_entry(*library, DT_SYMTAB));
  const auto* const names = at_address<const char>(dynamic_entry(*library, DT_STRTAB));
  const std::span calls(at_address<const Elf64_Rela>(dynamic_entry(*library, DT_JMPREL)),
                        dynamic_entry(*library, DT_PLTRELSZ) / sizeof(Elf64_Rela));
  for (const Elf64_Rela& call : calls) {
    if (std::strcmp(names + symbols[ELF64_R_SYM(call.r_info)].st_name, name) == 0) {
      return at_address<void*>(library->l_addr + call.r_offset);
    }
  }
  return nullptr;
}

}  // namespace

void* find_in_paddle(const char* name) {
  void* const function = dlsym(loaded("libpaddle.so"), name);
  if (function == nullptr) refuse_this_build(std::string("lacks ") + name);
  return function;
}

void* redirect_in_paddle(const char* name, void* replacement) {
  void* const original = find_in_paddle(name);
  const auto page_bytes = static_cast<std::uintptr_t>(sysconf(_SC_PAGESIZE));
  bool redirected = false;
  for (const char* library : {"libpaddle.so", "libphi_core.so"}) {
    void** const slot = slot_of(loaded(library), name);
    if (slot == nullptr) continue;
    void* const page = at_address<void>(reinterpret_cast<std::uintptr_t>(slot) & -page_bytes);
    if (mprotect(page, page_bytes, PROT_READ | PROT_WRITE) != 0) continue;
    *slot = replacement;
    redirected = true;
  }
  if (!redirected) refuse_this_build(std::string("does not let the plugin replace ") + name);
  return original;
}

}  // namespace oarlock::plugin
