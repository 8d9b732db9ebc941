#include "plugin.h"

#include <mpi.h>
#include <stdio.h>

/* A pointer in some MPIs and an integer in others. */
typedef union Request {
  MPI_Request theirs;
  OarlockMpiRequest ours;
} Request;

static MPI_Comm ranks;
static MPI_Request copying;
static int copied;
static void (*tell_finalizing)(void);

/* MPI_Finalize deletes the attributes of MPI_COMM_SELF before anything else. */
static int on_finalize(MPI_Comm self, int key, void* value, void* extra) {
  (void)self, (void)key, (void)value, (void)extra;
  tell_finalizing();
  return MPI_SUCCESS;
}

static int was_initialized(void) {
  int initialized = 0;
  MPI_Initialized(&initialized);
  return initialized;
}

static int initialize(void) {
  int level = MPI_THREAD_SINGLE;
  return MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
}

static int start(OarlockMpiWorld* world, void (*finalizing)(void)) {
  int finalized = 0, level = MPI_THREAD_SINGLE, key = 0, has_bound = 0;
  int* bound = NULL;
  MPI_Finalized(&finalized);
  if (finalized) return OARLOCK_MPI_FINALIZED;
  int error = MPI_Query_thread(&level);
  if (error != MPI_SUCCESS) return error;
  world->thread_safe = level == MPI_THREAD_MULTIPLE;
  MPI_Comm_rank(MPI_COMM_WORLD, &world->rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world->size);
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, (void*)&bound, &has_bound);
  world->largest_tag = has_bound ? *bound : 32767;

  tell_finalizing = finalizing;
  error = MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, NULL);
  if (error == MPI_SUCCESS) error = MPI_Comm_set_attr(MPI_COMM_SELF, key, NULL);
  if (error == MPI_SUCCESS) error = MPI_Comm_idup(MPI_COMM_WORLD, &ranks, &copying);
  return error;
}

static int is_ready(int* ready) {
  int error = MPI_SUCCESS;
  if (!copied) {
    error = MPI_Test(&copying, &copied, MPI_STATUS_IGNORE);
    if (error == MPI_SUCCESS && copied) error = MPI_Comm_set_errhandler(ranks, MPI_ERRORS_RETURN);
  }
  *ready = copied;
  return error;
}

static void finalize(void) {
  int finalized = 0;
  MPI_Finalized(&finalized);
  if (!finalized) MPI_Finalize();
}

/* The requests outlive these calls, which the analyser cannot follow. */
/* NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker) */
static int send_bytes(const void* data, int bytes, int rank, int tag, OarlockMpiRequest* request) {
  return MPI_Isend(data, bytes, MPI_BYTE, rank, tag, ranks, &((Request*)request)->theirs);
}

static int receive_bytes(void* data, int capacity, int rank, int tag, OarlockMpiRequest* request) {
  return MPI_Irecv(data, capacity, MPI_BYTE, rank == OARLOCK_MPI_ANY_RANK ? MPI_ANY_SOURCE : rank,
                   tag, ranks, &((Request*)request)->theirs);
}
/* NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker) */

static int test(OarlockMpiRequest* request, int* done) {
  return MPI_Test(&((Request*)request)->theirs, done, MPI_STATUS_IGNORE);
}

static int abandon(OarlockMpiRequest* request, int receiving) {
  MPI_Request* theirs = &((Request*)request)->theirs;
  int done = 0;
  if (*theirs == MPI_REQUEST_NULL) return 1;
  if (receiving) MPI_Cancel(theirs); /* a send cannot be taken back */
  test(request, &done);
  if (*theirs == MPI_REQUEST_NULL) return 1;
  MPI_Request_free(theirs);
  return 0;
}

static void describe(int error, char* text, size_t capacity) {
  char theirs[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(error, theirs, &length);
  snprintf(text, capacity, "%s", theirs);
}

const OarlockMpi* oarlock_mpi_1(void) {
  static const OarlockMpi table = {was_initialized, initialize,    start, is_ready, finalize,
                                   send_bytes,      receive_bytes, test,  abandon,  describe};
  return &table;
}
