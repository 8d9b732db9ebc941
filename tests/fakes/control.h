/* Steers and inspects the fake vendor libraries. README.md has the folders and the settings.
 *
 * Link `oarlock_fakes`, or find these functions with dlsym on the handle of any fake library.
 * `vendor` is "cuda", "ascend", "cambricon", "kunlun", "sophgo" or "opencl", and covers all of
 * that vendor's libraries. `device` is the card's own number, before any visible-devices variable.
 * Every function is thread-safe, starts no driver, and aborts on a name that it does not know.
 */
#ifndef OARLOCK_TESTS_FAKES_CONTROL_H
#define OARLOCK_TESTS_FAKES_CONTROL_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* Applies "key=value,key=value" over OARLOCK_FAKE and OARLOCK_FAKE_<VENDOR>. */
void oarlock_fake_set(const char* vendor, const char* settings);

/* Live objects of one kind: "context", "stream", "event", "memory", "pinned", "reservation",
 * "physical", "mapping", "module", "handle" (of a library), "descriptor", "communicator" or
 * "graph" (executable or not). Null counts every kind but "context", which a process may keep to
 * its end. */
int64_t oarlock_fake_live(const char* vendor, const char* kind);

/* Device memory that is allocated now. */
uint64_t oarlock_fake_used_bytes(const char* vendor, int device);

/* Bit N is set if device N was ever opened. */
uint64_t oarlock_fake_opened(const char* vendor);

/* How often a rule was broken, and one line on each of the first hundred. The text is empty when
 * there were none, and lasts until this thread asks again. */
int64_t oarlock_fake_violations(const char* vendor);
const char* oarlock_fake_violation_text(const char* vendor);

/* Calls of one function so far, with or without a suffix such as "_v2"; of all, for null. Calls
 * that only fetch a symbol or an error's text are neither counted nor failed. */
int64_t oarlock_fake_calls(const char* vendor, const char* function);

/* "name=count" for each function called so far, one a line. Lasts until this thread asks again. */
const char* oarlock_fake_call_text(const char* vendor);

typedef enum OarlockFakeFailure {
  OARLOCK_FAKE_OUT_OF_MEMORY = 0,
  OARLOCK_FAKE_ERROR = 1,
  /* Strikes at that call or, if it uses no device, at the next that does. The device drops its
   * queued work, releases its waiters and fails from then on. */
  OARLOCK_FAKE_STICKY = 2
} OarlockFakeFailure;

/* Fails the `nth` call from now (1 is the next; 0 disarms) of `function`, or of any for null.
 * A failed call does nothing, except that one which releases, waits or queries takes effect before
 * it reports the failure. So a leak is always the caller's. */
void oarlock_fake_fail(const char* vendor, const char* function, int64_t nth,
                       OarlockFakeFailure failure);

/* The function that the last armed failure struck, or null if it has not struck. */
const char* oarlock_fake_failed_call(const char* vendor);

/* Makes the `nth` task queued from now (1 is the next; 0 disarms) fail when it runs, with no
 * effect. Tasks are kernels, copies, fills and collectives, not records, waits or callbacks.
 * README.md says which calls then report it. OpenCL has no tasks. */
void oarlock_fake_fail_task(const char* vendor, int64_t nth);

/* One of the counters that README.md lists, such as "failed_tasks" or "spinning_threads". */
int64_t oarlock_fake_count(const char* vendor, const char* counter);

/* Gives the whole device a sticky fault now. */
void oarlock_fake_lose(const char* vendor, int device);

/* A gate. While a device is held, its queues run nothing: waits block and queries say not ready. */
void oarlock_fake_hold(const char* vendor, int device);
void oarlock_fake_release(const char* vendor, int device);

/* Threads blocked inside the vendor's calls now. */
int oarlock_fake_waiters(const char* vendor);

/* The device bound to the calling thread, or -1. */
int oarlock_fake_current_device(const char* vendor);

/* Forgets violations, counts and armed failures, opens gates, and heals devices, contexts and
 * queues. Objects, settings, failure modes and the opened devices stay. */
void oarlock_fake_reset(const char* vendor);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
