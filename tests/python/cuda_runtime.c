/* As much of the CUDA runtime as PyTorch needs to make empty tensors, streams, events and graphs,
 * over the fake driver. It is preloaded, in place of NVIDIA's, which needs the real driver. */
#include <dlfcn.h>
#include <stddef.h>
#include <string.h>

static void* driver(const char* name) { return dlsym(dlopen("libcuda.so.1", RTLD_NOW), name); }
#define DRIVER(name, ...) ((int (*)(__VA_ARGS__))driver(#name))

static int give(int* out, int value) {
  *out = value;
  return 0;
}

/* That of the thread's context, as in NVIDIA's runtime. */
static int current_device(void) {
  void* context = NULL;
  int device = 0;
  DRIVER(cuInit, unsigned)(0);
  DRIVER(cuCtxGetCurrent, void**)(&context);
  if (context != NULL) DRIVER(cuCtxGetDevice, int*)(&device);
  return device;
}

static int succeed(void) { return 0; }

#pragma GCC visibility push(default)

int cudaSetDevice(int device) {
  void* context = NULL;
  DRIVER(cuDevicePrimaryCtxRetain, void**, int)(&context, device);
  return DRIVER(cuCtxSetCurrent, void*)(context);
}

int cudaGetDeviceCount(int* count) {
  DRIVER(cuInit, unsigned)(0);
  return DRIVER(cuDeviceGetCount, int*)(count);
}

int cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                     unsigned long long flags, int* found) {
  (void)version, (void)flags;
  *function = driver(name) != NULL ? driver(name) : (void*)succeed;
  return found != NULL ? give(found, 0) : 0;
}

int cudaStreamCreateWithPriority(void** stream, unsigned flags) {
  cudaSetDevice(current_device());
  return DRIVER(cuStreamCreate, void**, unsigned)(stream, flags);
}

/* Callers pass more arguments than some of these read. */
int cudaGetDevice(int* device) { return give(device, current_device()); }
int cudaGetLastError(void) { return 0; }
int cudaDriverGetVersion(int* version) { return DRIVER(cuDriverGetVersion, int*)(version); }
int cudaGetDeviceProperties(void* properties) { return memset(properties, 0, 512) == NULL; }
int cudaDeviceGetStreamPriorityRange(int* low, int* high) { return give(low, 0) + give(high, 0); }
int cudaDeviceSynchronize(void) {
  cudaSetDevice(current_device());
  return DRIVER(cuCtxSynchronize, void)();
}
int cudaStreamIsCapturing(void* stream, int* status) {
  if (stream == NULL) return give(status, 0);
  return DRIVER(cuStreamIsCapturing, void*, int*)(stream, status);
}
int cudaStreamGetCaptureInfo(void* stream, int* status, void* id, void** graph) {
  if (graph != NULL) *graph = NULL;
  if (stream == NULL) return give(status, 0);
  return DRIVER(cuStreamGetCaptureInfo, void*, int*, void*)(stream, status, id);
}
int cudaThreadExchangeStreamCaptureMode(int* mode) {
  return DRIVER(cuThreadExchangeStreamCaptureMode, int*)(mode);
}
int cudaStreamBeginCapture(void* stream, int mode) {
  return DRIVER(cuStreamBeginCapture_v2, void*, int)(stream, mode);
}
int cudaStreamEndCapture(void* stream, void** graph) {
  return DRIVER(cuStreamEndCapture, void*, void**)(stream, graph);
}
int cudaGraphGetNodes(void* graph, void** nodes, size_t* count) {
  return DRIVER(cuGraphGetNodes, void*, void**, size_t*)(graph, nodes, count);
}
int cudaGraphInstantiateWithFlags(void** executable, void* graph, unsigned long long flags) {
  return DRIVER(cuGraphInstantiateWithFlags, void**, void*, unsigned long long)(executable, graph,
                                                                                flags);
}
int cudaGraphLaunch(void* executable, void* stream) {
  return DRIVER(cuGraphLaunch, void*, void*)(executable, stream);
}
int cudaGraphDestroy(void* graph) { return DRIVER(cuGraphDestroy, void*)(graph); }
int cudaGraphExecDestroy(void* executable) { return DRIVER(cuGraphExecDestroy, void*)(executable); }
int cudaEventCreateWithFlags(void** event, unsigned flags) {
  return DRIVER(cuEventCreate, void**, unsigned)(event, flags);
}
int cudaEventRecord(void* event, void* stream) {
  return DRIVER(cuEventRecord, void*, void*)(event, stream);
}
int cudaEventRecordWithFlags(void* event, void* stream) { return cudaEventRecord(event, stream); }
int cudaStreamWaitEvent(void* stream, void* event) {
  return DRIVER(cuStreamWaitEvent, void*, void*, unsigned)(stream, event, 0);
}
int cudaEventDestroy(void* event) { return DRIVER(cuEventDestroy_v2, void*)(event); }

#pragma GCC visibility pop
