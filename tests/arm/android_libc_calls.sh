#!/usr/bin/env bash
# Fails if a library imports a glibc function that Android's libc lacks at API level 28.
# usage: android_libc_calls.sh NM LIBRARY
set -euo pipefail

# dlinfo and on_exit are missing too, but the one use of each is under __GLIBC__.
lacking=(
  'backtrace.*' dladdr1 dlmopen '(get|set|make|swap)context' getcpu gnu_get_libc_version
  'aio_.*' 'shm_(open|unlink)' secure_getenv get_current_dir_name canonicalize_file_name confstr
  euidaccess malloc_trim mallinfo2 qsort_r wordexp memfd_create mlock2 statx close_range
  'pthread_(cancel|testcancel|setcancel.*|yield|.*join_np|.*affinity_np|.*robust.*|.*consistent.*)'
)

imports=$("$1" --dynamic --undefined-only --format=just-symbols "$2" | sed 's/@.*//')
grep -qx sched_setaffinity <<<"$imports"  # the list was really read
if grep -Ex "$(IFS='|' && echo "${lacking[*]}")" <<<"$imports"; then
  echo "$2 calls the functions above, which Android's libc lacks" >&2
  exit 1
fi
