/* The example plugin, which prints on standard output in every way and at every time. */
#define oarlock_backend example_backend
#include "example_backend.c"
#undef oarlock_backend

#include <stdio.h>
#include <unistd.h>

__attribute__((destructor)) static void say_goodbye(void) { puts("chatter at exit"); }

OARLOCK_API const OarlockBackend* oarlock_backend(const OarlockHost* runtime) {
  puts("buffered chatter");
  if (write(STDOUT_FILENO, "raw chatter\n", 12) != 12) return NULL;
  return example_backend(runtime);
}
