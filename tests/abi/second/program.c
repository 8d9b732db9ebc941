/* Built against the second release's headers. It passes each sized struct that this release added
 * or lengthened, at this release's size. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <oarlock/oarlock.h>

#define REQUIRE(condition)                                                       \
  if (!(condition)) {                                                            \
    fprintf(stderr, "%s does not hold: %s\n", #condition, oarlock_last_error()); \
    exit(1);                                                                     \
  }
#define OK(call) REQUIRE((call) == OARLOCK_OK)
#define SIZED(Type, name) Type name = {.struct_size = sizeof(Type)}

static void describe(OarlockDevice* device) {
  SIZED(OarlockDeviceInfo, info);
  SIZED(OarlockCpu, cpu);
  OarlockTopology* topology = NULL;
  cpu.capacity = UINT64_MAX;
  OK(oarlock_device_info(device, &info));
  OK(oarlock_topology_host(&topology));
  OK(oarlock_topology_cpu(topology, 0, &cpu));
  REQUIRE(info.pci_address != NULL && cpu.capacity != UINT64_MAX);
  oarlock_topology_destroy(topology);
}

static void grow_a_cache(OarlockDevice* device, OarlockStream* stream) {
  SIZED(OarlockMemoryInfo, memory);
  SIZED(OarlockPoolOptions, options);
  SIZED(OarlockReserveOptions, reserve);
  SIZED(OarlockAllocateOptions, allocate);
  SIZED(OarlockPoolStats, stats);
  SIZED(OarlockLabelUsage, label);
  OarlockPool* pool = NULL;
  OarlockBuffer *cache = NULL, *refused = NULL;
  OarlockUsage* usage = NULL;
  OarlockView page;
  OK(oarlock_device_memory(device, &memory));
  options.limit_bytes = options.guaranteed_bytes = 16 << 20;
  OK(oarlock_pool_create(device, &options, &pool));
  reserve.label = "cache";
  OK(oarlock_pool_reserve(pool, stream, 64 << 20, &reserve, &cache));
  OK(oarlock_view_slice(oarlock_buffer_view(cache), 0, memory.page_bytes, &page));
  OK(oarlock_stream_commit(stream, page));
  allocate.no_wait = 1;
  REQUIRE(oarlock_pool_allocate(pool, stream, 32 << 20, &allocate, &refused) ==
          OARLOCK_ERROR_OUT_OF_MEMORY);
  OK(oarlock_pool_stats(pool, &stats));
  OK(oarlock_pool_usage(pool, &usage));
  OK(oarlock_usage_at(usage, 0, &label));
  REQUIRE(stats.refusals == 1 && label.bytes == memory.page_bytes);
  REQUIRE(strcmp(label.label, "cache") == 0);
  oarlock_usage_destroy(usage);
  oarlock_buffer_destroy(cache);
  oarlock_pool_destroy(pool);
}

static OarlockStatus add_one(const OarlockHostLaunch* launch, void* data) {
  (void)data;
  REQUIRE(launch->struct_size >= sizeof *launch && launch->argument_count == 1);
  *(float*)launch->arguments[0] += 1;
  return OARLOCK_OK;
}

/* Squares two numbers as a batch, then adds one to the first result. */
static void replay_a_step(OarlockDevice* device, OarlockStream* stream) {
  SIZED(OarlockAdoptOptions, adopt);
  SIZED(OarlockGraphOptions, options);
  SIZED(OarlockGraphInfo, info);
  SIZED(OarlockGemmOptions, gemm);
  SIZED(OarlockMatrix, a);
  const OarlockLaunchShape shape = {
      .struct_size = sizeof shape, .groups = {1, 1, 1}, .group_size = {1, 1, 1}};
  float values[4] = {3, 4, 0, 0};
  OarlockBuffer* buffer = NULL;
  OarlockRecording* recording = NULL;
  OarlockStream* recorded = NULL;
  OarlockKernel* kernel = NULL;
  OarlockGraph* graph = NULL;
  OK(oarlock_buffer_adopt(stream, values, sizeof values, &adopt, &buffer));
  a.rows = a.columns = a.batch_stride = 1;
  a.batch = 2;
  OarlockMatrix c = a;
  OK(oarlock_view_slice(oarlock_buffer_view(buffer), 0, 8, &a.data));
  OK(oarlock_view_slice(oarlock_buffer_view(buffer), 8, 8, &c.data));
  const OarlockPartAccess result = {.access = {.view = c.data, .write = 1}};
  const OarlockPartKernelArgument argument = {.access = &result};
  gemm.label = "squares";
  OK(oarlock_kernel_host("add_one", add_one, NULL, NULL, &kernel));
  OK(oarlock_recording_create(device, &options, &recording));
  OK(oarlock_recording_stream(recording, 0, &recorded));
  OK(oarlock_gemm(recorded, &c, &a, &a, 1, 0, &gemm));
  OK(oarlock_stream_launch_parts(recorded, kernel, &shape, &argument, 1, NULL, 0));
  OK(oarlock_recording_finish(recording, &graph));
  OK(oarlock_graph_info(graph, &info));
  OK(oarlock_stream_replay(stream, graph, NULL, 0));
  OK(oarlock_stream_synchronize(stream, OARLOCK_FOREVER));
  REQUIRE(info.operations == 2 && values[2] == 10 && values[3] == 16);
  oarlock_graph_destroy(graph);
  oarlock_stream_destroy(recorded);
  oarlock_recording_destroy(recording);
  oarlock_kernel_destroy(kernel);
  oarlock_buffer_destroy(buffer);
}

int main(void) {
  OarlockDevice* device = NULL;
  OarlockStream* stream = NULL;
  SIZED(OarlockRaceReport, race);
  int32_t found = 1;
  OK(oarlock_next_race(&race, &found));
  REQUIRE(found == 0);
  OK(oarlock_device_find("cpu", &device));
  OK(oarlock_stream_create(device, NULL, &stream));
  describe(device);
  grow_a_cache(device, stream);
  replay_a_step(device, stream);
  oarlock_stream_destroy(stream);
  OK(oarlock_shutdown());
  return 0;
}
