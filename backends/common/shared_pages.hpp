#pragma once

#include <linux/magic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include <algorithm>

#include <oarlock/types.hpp>

#include "base/descriptor.hpp"
#include "common/host_pages.hpp"

// Host memory that processes share, as a file without a name. Touching a page past the end of a
// mapped file kills the process, so the file's size is sealed, and no other file is mapped.
namespace oarlock::backend {

/// Zeroed.
inline base::Descriptor create_shared_pages(std::uint64_t bytes) {
  // Passing this limit would raise SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) == 0 && bytes > limit.rlim_cur) {
    base::fail(ErrorCode::out_of_memory,
               "shareable memory is a file, and files are limited to {}; raise ulimit -f",
               format_bytes(limit.rlim_cur));
  }
  base::Descriptor file(static_cast<int>(
      ::syscall(SYS_memfd_create, "oarlock-shared", MFD_CLOEXEC | MFD_ALLOW_SEALING)));
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      ::fcntl(file.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0) {
    base::fail_in_system("create shareable memory");
  }
  return file;
}

/// For give_back_pages to undo.
inline std::byte* map_shared_pages(int file, std::uint64_t bytes, std::uint64_t alignment) {
  const int seals = ::fcntl(file, F_GET_SEALS);
  struct stat status = {};
  struct statfs system = {};
  // A file of huge pages can be sealed too, but may have no page to give at a touch.
  if (seals < 0 || (seals & F_SEAL_SHRINK) == 0 || ::fstat(file, &status) != 0 ||
      static_cast<std::uint64_t>(status.st_size) != bytes || ::fstatfs(file, &system) != 0 ||
      system.f_type == HUGETLBFS_MAGIC) {
    base::fail(ErrorCode::invalid_argument,
               "the ticket's descriptor is not {} bytes of sealed memory from Buffer::share",
               bytes);
  }
  const std::uint64_t least = bytes < huge_page_bytes ? system_page_bytes() : huge_page_bytes;
  std::byte* start = take_pages(bytes, PROT_NONE, std::max(alignment, least));
  if (start == nullptr) base::fail_in_system("map shared memory", ENOMEM);
  if (::mmap(start, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file, 0) == MAP_FAILED) {
    const int reason = errno;
    give_back_pages(start, bytes);
    base::fail_in_system("map shared memory", reason);
  }
  if (bytes >= huge_page_bytes) ::madvise(start, bytes, MADV_HUGEPAGE);
  return start;
}

}  // namespace oarlock::backend
