// Parts with many blocks, which the checker keeps in another form than a few, judged by brute
// force.
#include <bitset>
#include <random>

#include "diagnostics/checking.hpp"

namespace oarlock::test {
namespace {

using RaceParts = WithRaceChecking;

constexpr std::size_t memory_bytes = 1 << 14, most_steps = 900;
using ByteSet = std::bitset<memory_bytes>;
using StepSet = std::bitset<most_steps>;

struct PartTouch {
  ByteSet bytes;
  bool write;
  std::size_t step;
};

// With many streams that nobody waits for, there are more sheets than a history keeps.
void judge_random_program(unsigned seed, std::size_t stream_count, std::array<int, 2>& verdicts) {
  std::mt19937 random(seed);
  const auto pick = [&](std::size_t count) { return random() % count; };
  std::vector<Stream> streams;
  while (streams.size() < stream_count) streams.emplace_back(Device("cpu"));
  const auto memory = std::make_shared<std::vector<char>>(memory_bytes);
  const Buffer buffer = Buffer::adopt(streams[0], memory->data(), memory_bytes,
                                      {.kind = MemoryKind::host, .release = [memory] {}});
  std::vector<StepSet> before(stream_count);
  StepSet awaited;
  std::vector<PartTouch> touches;
  for (std::size_t step = 0; step < most_steps; ++step) {
    const std::size_t own = pick(stream_count), other = pick(stream_count), choice = pick(100);
    if (choice < 25) {
      streams[own].wait(streams[other]);
      before[own] |= before[other];
      continue;
    }
    if (choice == 25) {
      streams[own].synchronize();
      awaited |= before[own];
      continue;
    }
    const std::size_t offset = pick(64), bytes = 1 + pick(3), pitch = bytes + pick(3);
    const std::size_t room = (memory_bytes - offset - bytes) / pitch;
    PartTouch now{{}, pick(stream_count > 10 ? 8 : 2) == 0, step};
    const auto mark = [&](std::size_t begin, std::size_t size) {
      for (std::size_t at = begin; at < begin + size; ++at) now.bytes[offset + at] = true;
    };
    Access access{buffer.slice(offset, memory_bytes - offset), now.write};
    if (choice < 85) {
      std::vector<std::int32_t> indices(pick(4) == 0 ? pick(8) : 16 + pick(60));
      for (std::int32_t& index : indices) {
        index = static_cast<std::int32_t>(pick(room));
        mark(index * pitch, bytes);
      }
      access.part = Blocks(bytes, indices, pitch);
    } else if (choice < 93) {
      const Strided rows{pick(20), bytes, 100 + pick(500)};
      for (std::size_t row = 0; row < rows.count; ++row) mark(row * rows.pitch, bytes);
      access.part = rows;
    } else {
      const std::size_t begin = choice == 99 ? 0 : pick(memory_bytes - 200);
      const std::size_t size = choice == 99 ? access.view.size() : pick(100);
      mark(begin, size);
      access.view = access.view.slice(begin, size);
    }
    const bool races = std::ranges::any_of(touches, [&](const PartTouch& old) {
      return (old.write || now.write) && !before[own][old.step] && !awaited[old.step] &&
             (old.bytes & now.bytes).any();
    });
    bool refused = false;
    try {
      streams[own].call({access}, [] {});
    } catch (const Error& error) {
      ASSERT_EQ(error.code(), ErrorCode::race) << error.what();
      refused = true;
    }
    ASSERT_EQ(refused, races) << "seed " << seed << ", step " << step;
    ++verdicts[races ? 1 : 0];
    if (races) continue;
    touches.push_back(now);
    before[own][step] = true;
  }
}

TEST_F(RaceParts, AgreeWithBruteForce) {
  std::array<int, 2> verdicts{};
  for (unsigned seed = 0; seed < 9 && !HasFailure(); ++seed) {
    judge_random_program(seed, std::array<std::size_t, 3>{2, 5, 300}[seed % 3], verdicts);
  }
  EXPECT_GT(std::min(verdicts[0], verdicts[1]), 500);
}

TEST_F(RaceParts, AReportIsAboutTheFirstSharedBlockInEachSidesOwnNumbers) {
  const Stream first(Device("sim")), second(Device("sim"));
  const Buffer cache = first.allocate(4096);
  const std::int32_t written[] = {6, 4, 5}, read[] = {1, 2};
  first.call({writes(cache, Blocks(256, written))}, [] {});
  EXPECT_THAT([&] { second.call({reads(cache.slice(1024, 2048), Blocks(256, read))}, [] {}); },
              FailsWith(ErrorCode::race, "the 256 bytes from 1280 to 1536"));
  EXPECT_THAT([&] { second.call({reads(cache.slice(1024, 2048), Blocks(256, read))}, [] {}); },
              FailsWith(ErrorCode::race, "reads them in block 1 ("));
  EXPECT_THAT([&] { second.zero(cache); }, FailsWith(ErrorCode::race, "writes them in block 4 ("));
}

}  // namespace
}  // namespace oarlock::test
