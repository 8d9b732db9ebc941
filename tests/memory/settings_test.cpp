#include "support.hpp"

namespace oarlock::test {
namespace {

/// The settings are read as a device opens, so each test opens a new one.
class MemorySettings : public testing::Test {
 protected:
  ~MemorySettings() override { forget_settings(); }

  Device device_with(const Environment& settings) {
    forget_settings();
    for (const std::string& setting : settings) {
      const std::size_t equals = setting.find('=');
      setenv(variables_.emplace_back(setting, 0, equals).c_str(), &setting[equals + 1], 1);
    }
    return sim::add_device({.memory_bytes = 4 * gib});
  }
  Device device_with(const char* variable, const std::string& value) {
    return device_with(Environment{variable + ("=" + value)});
  }

  /// What the default pool reserves at first, and what it then grows by.
  static std::pair<std::uint64_t, std::uint64_t> first_sizes(Device device) {
    const std::uint64_t initial = device.pool().stats().reserved_bytes;
    const Stream stream(device);
    const Buffer all = stream.allocate(initial), more = stream.allocate(1);
    return {initial / mib, (device.pool().stats().reserved_bytes - initial) / mib};
  }

 private:
  void forget_settings() {
    for (const std::string& variable : std::exchange(variables_, {})) unsetenv(variable.c_str());
  }

  std::vector<std::string> variables_;
};

TEST_F(MemorySettings, TheLimitIsASizeOrAShareOfTheDevice) {
  const std::pair<const char*, std::uint64_t> cases[] = {{"1GiB", gib},
                                                         {" '1.5GB' ", 1'500'000'000},
                                                         {"1TiB", 4 * gib},
                                                         {"25%", gib},
                                                         {"12.5 %", gib / 2},
                                                         {"100%", 4 * gib},
                                                         {"", 4 * gib},
                                                         {"0.5", 2 * gib},
                                                         {"1", 4 * gib},
                                                         {"1B", 1},
                                                         {"2", 2},
                                                         {"0.00001%", 429}};
  for (const auto& [text, bytes] : cases) {
    EXPECT_EQ(device_with("OARLOCK_MEMORY_LIMIT", text).memory().total_bytes, bytes) << text;
  }
}

TEST_F(MemorySettings, AMalformedLimitIsAnErrorThatNamesIt) {
  for (const std::string& text :
       std::vector<std::string>{"16EiB", "-1", "nan", "2GBx", "101%", "-5%", "%", "1.2.3%", "1.5",
                                "0,5", "100.00001%", "0.0000000001", std::string(400, '9')}) {
    const Device device = device_with("OARLOCK_MEMORY_LIMIT", text);
    EXPECT_THAT([&] { Stream{device}; },
                FailsWith(ErrorCode::invalid_argument, "OARLOCK_MEMORY_LIMIT", text.substr(0, 8)));
  }
}

TEST_F(MemorySettings, TheProgramsOwnLimitOverridesTheSetting) {
  const Device device = device_with("OARLOCK_MEMORY_LIMIT", "1GiB");
  device.set_memory_limit(std::nullopt);
  device.reset();
  EXPECT_EQ(device.memory().total_bytes, 4 * gib);
}

TEST_F(MemorySettings, ThePoolSettingShapesTheDefaultPool) {
  const Device device = device_with("OARLOCK_POOL", "Initial=1GiB, growth=256MiB,,reserve=512MiB");
  EXPECT_EQ(device.memory().total_bytes, 4 * gib - 512 * mib);
  EXPECT_EQ(device.pool().stats().reserved_bytes, gib);
  const Stream stream(device);
  const Buffer initial = stream.allocate(gib);
  const Buffer more = stream.allocate(1);
  EXPECT_EQ(device.pool().stats().reserved_bytes, gib + 256 * mib);
}

TEST_F(MemorySettings, ThePoolSettingTakesShares) {
  const Device device = device_with("OARLOCK_POOL", "reserve=0.5,initial=.25,growth=6.25%");
  EXPECT_EQ(device.memory().total_bytes, 2 * gib);
  EXPECT_THAT(first_sizes(device), testing::Pair(1024, 256));
}

TEST_F(MemorySettings, PaddlesLimitHoldsUnlessOursIsGiven) {
  const Device device = device_with("FLAGS_gpu_memory_limit_mb", "64");
  EXPECT_EQ(device.memory().total_bytes, 64 * mib);
  EXPECT_THAT([&] { (void)Stream(device).allocate(65 * mib); },
              FailsWith(ErrorCode::out_of_memory, "FLAGS_gpu_memory_limit_mb"));
  Device("cpu").reset();
  EXPECT_GT(Device("cpu").memory().total_bytes, 64 * mib);
  EXPECT_EQ(device_with("FLAGS_gpu_memory_limit_mb", "0").memory().total_bytes, 4 * gib);
  EXPECT_EQ(device_with({"FLAGS_gpu_memory_limit_mb=64", "OARLOCK_MEMORY_LIMIT=1GiB"})
                .memory()
                .total_bytes,
            gib);
}

TEST_F(MemorySettings, PaddlesFlagsShapeTheDefaultPoolUnlessOursAreGiven) {
  const std::string initial = "FLAGS_initial_gpu_memory_in_mb=100",
                    growth = "FLAGS_reallocate_gpu_memory_in_mb=50",
                    half = "FLAGS_fraction_of_gpu_memory_to_use=0.5",
                    limit = "FLAGS_gpu_memory_limit_mb=800";
  const std::pair<Environment, std::pair<int, int>> cases[] = {
      {{initial, growth, half}, {100, 50}},
      {{half, limit}, {380, 200}},  // 0.5 * 0.95 * 800, then as much of the rest in whole pages
      {{half, limit, growth, "FLAGS_initial_gpu_memory_in_mb=0"}, {380, 50}},
      {{initial, growth, "OARLOCK_POOL=initial=0"}, {0, 50}},
      {{initial, half, "OARLOCK_POOL=growth=8MiB"}, {100, 8}},
      {{initial, growth, half, "FLAGS_allocator_strategy=auto_growth",
        "FLAGS_auto_growth_chunk_size_in_mb=32"},
       {0, 32}}};
  for (const auto& [settings, sizes] : cases) {
    EXPECT_THAT(first_sizes(device_with(settings)), testing::Pair(sizes.first, sizes.second))
        << testing::PrintToString(settings);
  }
}

TEST_F(MemorySettings, PaddlesFractionIsNoLimit) {
  const Device device = device_with("FLAGS_fraction_of_gpu_memory_to_use", "0.1");
  EXPECT_EQ(Stream(device).allocate(3 * gib).size(), 3 * gib);
}

TEST_F(MemorySettings, ABadFlagOfPaddlesIsAnErrorThatNamesIt) {
  const std::pair<const char*, const char*> cases[] = {
      {"FLAGS_gpu_memory_limit_mb", "64MB"},
      {"FLAGS_gpu_memory_limit_mb", "17592186044416"},
      {"FLAGS_initial_gpu_memory_in_mb", "0.5"},
      {"FLAGS_reallocate_gpu_memory_in_mb", "-1"},
      {"FLAGS_fraction_of_gpu_memory_to_use", "1.5"}};
  for (const auto& [flag, text] : cases) {
    const Device device = device_with(flag, text);
    EXPECT_THAT([&] { Stream{device}; }, FailsWith(ErrorCode::invalid_argument, flag, text));
  }
  const Device small = device_with("FLAGS_initial_gpu_memory_in_mb", "5000");
  EXPECT_THAT([&] { (void)small.pool(); },
              FailsWith(ErrorCode::out_of_memory, "FLAGS_initial_gpu_memory_in_mb"));
}

TEST_F(MemorySettings, AMalformedPoolSettingIsAnErrorThatNamesThePart) {
  const std::pair<const char*, const char*> cases[] = {
      {"growth=fast", "fast"},
      {"grow=1M", "grow"},
      {"record=", "record"},
      {"record=/no/such/folder/run.csv", "/no/such/folder"}};
  for (const auto& [text, part] : cases) {
    const Device device = device_with("OARLOCK_POOL", text);
    EXPECT_THAT([&] { (void)Stream(device).allocate(1); },
                FailsWith(ErrorCode::invalid_argument, "OARLOCK_POOL", part));
  }
}

TEST_F(MemorySettings, RecordWritesEachPageOfAReservationAsAnAllocation) {
  const ScratchFile file;
  const Device device = device_with("OARLOCK_POOL", "record=" + file.path);
  const Stream stream(device);
  Buffer cache = device.pool().reserve(stream, 64 * gib);
  stream.commit(cache.slice(0, 3 * mib));
  stream.commit(cache.slice(0, 4 * mib));
  stream.decommit(cache.slice(2 * mib, 8 * mib));
  cache = {};
  EXPECT_EQ(contents_of(file.path),
            "op,id,bytes,stream\nalloc,0,2097152,0\nalloc,1,2097152,0\nfree,1,2097152,0\n"
            "free,0,2097152,0\n");
}

TEST_F(MemorySettings, RecordWritesEachDevicesAllocationsAsTheyHappen) {
  const ScratchFile file;
  const Device device = device_with("OARLOCK_POOL", "record=" + file.path);
  const Stream first(device), second(device);
  const Buffer kept = first.allocate(1000);
  (void)Pool(device).allocate(second, 5 * mib);
  (void)first.allocate_host(77);
  (void)first.allocate(1000);
  EXPECT_EQ(contents_of(file.path),
            "op,id,bytes,stream\nalloc,0,1000,0\nalloc,1,5242880,1\nfree,1,5242880,1\n"
            "alloc,2,1000,0\nfree,2,1000,0\n");

  const Device other = sim::add_device();
  const Buffer elsewhere = Stream(other).allocate(9);
  const std::string other_path =
      file.path.substr(0, file.path.size() - 4) + ".sim-" + std::to_string(other.index()) + ".csv";
  EXPECT_EQ(contents_of(other_path), "op,id,bytes,stream\nalloc,0,9,0\n");
  std::remove(other_path.c_str());
}

}  // namespace
}  // namespace oarlock::test
