/* What liboarlock asks of the MPI that the plugin was built against: messages of bytes, on a
 * private copy of MPI_COMM_WORLD. One thread calls at a time. Results are 0 or an MPI error code.
 */
#ifndef OARLOCK_PLUGINS_MPI_PLUGIN_H
#define OARLOCK_PLUGINS_MPI_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#include <oarlock/export.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { OARLOCK_MPI_ANY_RANK = -1, OARLOCK_MPI_FINALIZED = -1 };

typedef uint64_t OarlockMpiRequest;

typedef struct OarlockMpiWorld {
  int rank, size, largest_tag;
  int thread_safe; /* we may call MPI while the program does */
} OarlockMpiWorld;

typedef struct OarlockMpi {
  int (*was_initialized)(void);
  /* Waits for every rank. */
  int (*initialize)(void);
  /* Called once, after that. `finalizing` runs when anyone finalises MPI, while it still works.
   * Gives OARLOCK_MPI_FINALIZED if that has happened already. */
  int (*start)(OarlockMpiWorld* world, void (*finalizing)(void));
  /* No message may be sent or received until every rank has started. */
  int (*is_ready)(int* ready);
  void (*finalize)(void);
  int (*send)(const void* data, int bytes, int rank, int tag, OarlockMpiRequest* request);
  int (*receive)(void* data, int capacity, int rank, int tag, OarlockMpiRequest* request);
  int (*test)(OarlockMpiRequest* request, int* done);
  /* Forgets a request. Returns 1 if MPI has let go of its memory, and 0 if it may yet use it. */
  int (*abandon)(OarlockMpiRequest* request, int receiving);
  void (*describe)(int error, char* text, size_t capacity);
} OarlockMpi;

/* The number rises with any change to this file. */
OARLOCK_API const OarlockMpi* oarlock_mpi_1(void);

#ifdef __cplusplus
}
#endif

#endif
