/* Between the kunlun backend and the BKCL part of its add-on. BKCL's numbers are known only to the
 * SDK's header, so none crosses this line. The caller has made the device current. */
#ifndef OARLOCK_KUNLUN_BKCL_ADDON_H
#define OARLOCK_KUNLUN_BKCL_ADDON_H

#include <oarlock/backend.h>

/* `call` is null for success. */
typedef struct OarlockBkclResult {
  const char *call, *meaning;
  int status;
} OarlockBkclResult;

typedef struct OarlockBkcl {
  size_t struct_size;
  size_t id_bytes;
  OarlockBkclResult (*make_id)(void* id);
  OarlockBkclResult (*create)(const void* id, int rank, int size, void** communicator);
  OarlockBkclResult (*describe)(void* communicator, int* rank, int* size);
  OarlockBkclResult (*abort)(void* communicator);
  OarlockBkclResult (*destroy)(void* communicator);
  /* BKCL has no signed bytes: OARLOCK_I8 passes as unsigned. */
  OarlockBkclResult (*run)(const OarlockBackendCollective* call, void* to, void* from,
                           void* stream);
} OarlockBkcl;

#endif
