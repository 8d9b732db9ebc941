#include <algorithm>
#include <bit>
#include <cstring>
#include <future>

#include "ranks.hpp"

namespace oarlock::test {

Ranks Collectives::make(CommunicatorOptions options) {
  GetParam().meet();  // so that a short timeout is not spent on a rank that is busy elsewhere
  Ranks ranks = ranks_of(GetParam().make(options));
  size = ranks.at(0).communicator.size();
  EXPECT_EQ(ranks[0].communicator.engine(), GetParam().engine);
  return ranks;
}

bool Collectives::through_the_host() const {
  const std::string_view engine = GetParam().engine;
  return engine == "local" || engine == "mpi";
}

void Collectives::TearDown() { expect_vendors_untroubled(); }

namespace {

using Bytes = std::vector<std::uint8_t>;

/// Differs by rank and by position. The sum over the ranks is known without adding them up.
Numbers ramp(std::size_t count, int scale, int shift, std::size_t first = 0) {
  Numbers numbers(count);
  std::int32_t* const data = numbers.data();
  for (std::size_t at = 0; at < count; ++at)
    data[at] = static_cast<int>(first + at) * scale + shift;
  return numbers;
}
Numbers input_of(int rank, std::size_t count) { return ramp(count, rank + 1, rank); }
Numbers total_of(int size, std::size_t count, std::size_t first = 0) {
  return ramp(count, size * (size + 1) / 2, size * (size - 1) / 2, first);
}

/// Without printing millions of numbers.
#define EXPECT_SAME(actual, expected) EXPECT_TRUE((actual) == (expected)) << "rank " << rank.index

template <class T>
void append_bytes(Bytes& bytes, T value) {
  bytes.resize(bytes.size() + sizeof value);
  std::memcpy(&bytes[bytes.size() - sizeof value], &value, sizeof value);
}

/// Whole numbers that every type holds exactly.
Bytes encoded(const Numbers& numbers, DataType type) {
  Bytes bytes;
  for (const std::int32_t number : numbers) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(number));
    const std::uint32_t half = (bits >> 16 & 0x8000) | (((bits & 0x7fffffff) >> 13) - (112 << 10));
    if (type == DataType::f32) append_bytes(bytes, bits);
    if (type == DataType::f64) append_bytes<double>(bytes, number);
    if (type == DataType::f16) append_bytes<std::uint16_t>(bytes, number == 0 ? 0 : half);
    if (type == DataType::bf16) append_bytes<std::uint16_t>(bytes, bits >> 16);
    if (type == DataType::i8 || type == DataType::u8) append_bytes<std::uint8_t>(bytes, number);
    if (type == DataType::i32) append_bytes(bytes, number);
    if (type == DataType::i64) append_bytes<std::int64_t>(bytes, number);
  }
  return bytes;
}

Numbers small_numbers(int rank, DataType type) {
  const Numbers choices = type == DataType::u8 ? Numbers{1, 2, 3, 1, 2} : Numbers{-2, -1, 1, 2, 3};
  Numbers numbers;
  for (int at = 0; at < 60; ++at) numbers.push_back(choices[(at * (rank + 1) + at / 5 * rank) % 5]);
  return numbers;
}

Numbers reduced(int size, DataType type, Reduction reduction) {
  Numbers result = small_numbers(0, type);
  for (int rank = 1; rank < size; ++rank) {
    std::ranges::transform(result, small_numbers(rank, type), result.begin(), [&](int a, int b) {
      return Numbers{a + b, a * b, std::min(a, b), std::max(a, b)}[static_cast<int>(reduction)];
    });
  }
  return result;
}

/// What the vendors' manuals leave out, on the chips that the fakes stand for.
bool is_lacking(std::string_view engine, DataType type, Reduction reduction) {
  if (engine == "hccl") {
    return type == DataType::u8 || type == DataType::f64 ||
           (type == DataType::bf16 && reduction == Reduction::product);
  }
  return (engine == "cncl" && type == DataType::f64) || (engine == "bkcl" && type == DataType::i8);
}

TEST_P(Collectives, ReduceEveryTypeEveryWayOrRefuseAtTheCall) {
  using enum DataType;
  Ranks ranks = make();
  for (const DataType type : {f32, f64, f16, bf16, i8, u8, i32, i64}) {
    for (const auto how : {Reduction::sum, Reduction::product, Reduction::min, Reduction::max}) {
      SCOPED_TRACE(std::string(to_string(how)) + " of " + std::string(to_string(type)));
      const bool lacking = is_lacking(GetParam().engine, type, how);
      const Bytes expected = encoded(reduced(size, type, how), type);
      const std::size_t part = expected.size() / size;
      for (Rank& rank : ranks) {
        rank.buffers.clear();
        const View all = rank.holding(encoded(small_numbers(rank.index, type), type));
        const View own = rank.holding(Bytes(part));
        const auto reduce = [&] {
          rank.communicator.reduce_scatter(rank.stream, own, all, type, how);
          rank.communicator.all_reduce(rank.stream, all, all, type, how);
        };
        if (lacking) {
          EXPECT_THAT(reduce, FailsWith(ErrorCode::unsupported, std::string(to_string(type))));
        } else {
          reduce();
        }
      }
      if (lacking) continue;
      for (const Rank& rank : ranks) {
        const auto own = expected.begin() + static_cast<std::ptrdiff_t>(rank.index * part);
        EXPECT_EQ(rank.contents<std::uint8_t>(rank.buffers[0]), expected);
        EXPECT_EQ(rank.contents<std::uint8_t>(rank.buffers[1]), Bytes(own, own + part));
      }
    }
  }
}

/// Runs `start` on each rank and then checks what it names, for sizes from none to several pieces.
template <class Start>
void for_each_size(Ranks& ranks, std::size_t largest, Start start) {
  for (const std::size_t count : {std::size_t{0}, std::size_t{1}, std::size_t{4099}, largest}) {
    for (const bool in_place : {false, true}) {
      if (count == largest && !in_place) continue;
      SCOPED_TRACE(std::to_string(count) + (in_place ? " in place" : " out of place"));
      std::vector<std::pair<View, Numbers>> results;
      for (Rank& rank : ranks) results.push_back(start(rank, count, in_place));
      for (std::size_t at = 0; at < ranks.size(); ++at) {
        Rank& rank = ranks[at];
        EXPECT_SAME(rank.contents(results[at].first), results[at].second);
        rank.buffers.clear();
      }
    }
  }
}

/// Past two of the largest pieces that an engine stages.
std::size_t large(bool through_the_host) { return through_the_host ? 550'001 : 5001; }

TEST_P(Collectives, AllReduceGivesEveryRankTheTotal) {
  Ranks ranks = make();
  for_each_size(
      ranks, large(through_the_host()) * size, [&](Rank& rank, auto count, bool in_place) {
        const View source = rank.holding(input_of(rank.index, count));
        const View result = in_place ? source : rank.holding(Numbers(count));
        rank.communicator.all_reduce(rank.stream, result, source, DataType::i32, Reduction::sum);
        return std::pair(result, total_of(size, count));
      });
}

TEST_P(Collectives, ReduceScatterGivesEachRankItsPartOfTheTotal) {
  Ranks ranks = make();
  for_each_size(ranks, large(through_the_host()),
                [&](Rank& rank, std::size_t count, bool in_place) {
                  const View source = rank.holding(input_of(rank.index, count * size));
                  const View result = in_place ? source.slice(rank.index * count * 4, count * 4)
                                               : rank.holding(Numbers(count));
                  rank.communicator.reduce_scatter(rank.stream, result, source, DataType::i32,
                                                   Reduction::sum);
                  return std::pair(result, total_of(size, count, rank.index * count));
                });
}

TEST_P(Collectives, AllGatherLaysThePartsOutByRank) {
  Ranks ranks = make();
  for_each_size(
      ranks, large(through_the_host()), [&](Rank& rank, std::size_t count, bool in_place) {
        const Numbers own = ramp(count, 3, 1, rank.index * count);
        const View result = rank.holding(Numbers(count * size));
        const View source =
            in_place ? result.slice(rank.index * count * 4, count * 4) : rank.holding(own);
        rank.stream.upload(source, own);
        rank.communicator.all_gather(rank.stream, result, source);
        return std::pair(result, ramp(count * size, 3, 1));
      });
}

TEST_P(Collectives, BroadcastCopiesTheRootsData) {
  Ranks ranks = make();
  for_each_size(ranks, large(through_the_host()) * size, [&](Rank& rank, auto count, bool last) {
    const int root = last ? size - 1 : 0;
    const View data = rank.holding(input_of(rank.index, count));
    rank.communicator.broadcast(rank.stream, data, root);
    return std::pair(data, input_of(root, count));
  });
}

TEST_P(Collectives, SendAndReceivePassDataDownAChain) {
  Ranks ranks = make();
  for_each_size(ranks, large(through_the_host()), [&](Rank& rank, std::size_t count, bool) {
    const View data = rank.holding(input_of(rank.index, count));
    if (rank.index > 0) rank.communicator.receive(rank.stream, data, rank.index - 1);
    if (rank.index < size - 1) rank.communicator.send(rank.stream, data, rank.index + 1);
    return std::pair(data, input_of(0, count));
  });
}

TEST_P(Collectives, ExchangeTurnsARing) {
  Ranks ranks = make();
  for_each_size(
      ranks, large(through_the_host()), [&](Rank& rank, std::size_t count, bool in_place) {
        const int from = (rank.index + size - 1) % size;
        const View source = rank.holding(input_of(rank.index, count));
        const View result = in_place ? source : rank.holding(Numbers(count));
        rank.communicator.exchange(rank.stream, result, from, source, (rank.index + 1) % size);
        return std::pair(result, input_of(from, count));
      });
}

TEST_P(Collectives, AnExchangeMayBeAnsweredByASendAndAReceiveInEitherOrder) {
  Ranks ranks = make();
  if (size == 1 || !through_the_host()) return;
  for_each_size(ranks, 70'001, [&](Rank& rank, std::size_t count, bool sends_first) {
    const View source = rank.holding(input_of(rank.index, count + rank.index));
    if (rank.index > 1) return std::pair(source, input_of(rank.index, count + rank.index));
    const int peer = 1 - rank.index;
    const View result = rank.holding(Numbers(count + peer));
    if (rank.index == 0) rank.communicator.exchange(rank.stream, result, 1, source, 1);
    if (rank.index == 1 && sends_first) rank.communicator.send(rank.stream, source, 0);
    if (rank.index == 1) rank.communicator.receive(rank.stream, result, 0);
    if (rank.index == 1 && !sends_first) rank.communicator.send(rank.stream, source, 0);
    return std::pair(result, input_of(peer, count + peer));
  });
}

TEST_P(Collectives, ARanksOperationsKeepTheirOrderAcrossStreams) {
  Ranks ranks = make();
  std::promise<void> gate;
  const std::shared_future<void> opened = gate.get_future();
  for (Rank& rank : ranks) {
    const View first = rank.holding(input_of(rank.index, 8)), second = rank.holding(Numbers(8, 1));
    const Stream held(rank.stream.device());
    held.wait(rank.stream);
    if (rank.index == 0) held.call({}, [opened] { opened.wait(); });
    rank.communicator.all_reduce(held, first, first, DataType::i32, Reduction::sum);
    rank.sum(second);
    rank.stream.wait(held);
  }
  gate.set_value();
  for (const Rank& rank : ranks) {
    EXPECT_EQ(rank.contents(rank.buffers[0]), total_of(size, 8));
    EXPECT_EQ(rank.contents(rank.buffers[1]), Numbers(8, size));
  }
}

TEST_P(Collectives, WorkOutlivesItsSourceBufferAndItsCommunicator) {
  constexpr std::size_t count = 20'000;
  std::vector<std::pair<Stream, Buffer>> results;
  for (const Rank& rank : make()) {
    const Stream owner(rank.stream.device());
    Buffer result = rank.stream.allocate(4 * count);
    {
      const Buffer source = owner.allocate(4 * count);
      owner.upload(source, input_of(rank.index, count));
      rank.stream.wait(owner);
      rank.communicator.all_reduce(rank.stream, result, source, DataType::i32, Reduction::sum);
    }
    const Buffer reused = owner.allocate(4 * count);
    owner.zero(reused);
    results.emplace_back(rank.stream, std::move(result));
  }
  for (const auto& [stream, result] : results) {
    Numbers numbers(count);
    stream.download(numbers, result);
    EXPECT_TRUE(numbers == total_of(size, count));
  }
}

TEST_P(Collectives, RanksThatDisagreeAllGetAnErrorThatNamesBothSides) {
  using Call = void (*)(Rank&, View, int size);
  struct Case {
    Call odd, usual;
    const char *odd_text, *usual_text;
  };
  const Call sum = [](Rank& rank, View data, int) { rank.sum(data); };
  const Call from_root_0 = [](Rank& rank, View data, int) {
    rank.communicator.broadcast(rank.stream, data, 0);
  };
  const Call from_last = [](Rank& rank, View data, int size) {
    rank.communicator.broadcast(rank.stream, data, size - 1);
  };
  const Call shorter = [](Rank& rank, View data, int) { rank.sum(data.slice(0, 8)); };
  const Call largest = [](Rank& rank, View data, int) {
    rank.communicator.all_reduce(rank.stream, data, data, DataType::i32, Reduction::max);
  };
  for (const Case& one :
       {Case{shorter, sum, "(sum) of 8 bytes", "(sum) of 400000 bytes"},
        Case{largest, sum, "all_reduce (max)", "all_reduce (sum)"},
        Case{from_root_0, sum, "called broadcast", "called all_reduce"},
        Case{from_root_0, from_last, "rank 0 called broadcast", "from root 0, but rank"}}) {
    Ranks ranks = make();
    if (size == 1) return;
    for (Rank& rank : ranks) {
      (rank.index == 0 ? one.odd : one.usual)(rank, rank.holding(Numbers(100'000)), size);
    }
    for (const Rank& rank : ranks) {
      EXPECT_THAT(rank.finishing(),
                  FailsWith(ErrorCode::invalid_argument, one.odd_text, one.usual_text));
    }
  }
}

TEST_P(Collectives, ASendAndAReceiveOfDifferentSizesBothFail) {
  Ranks ranks = make();
  if (size == 1) return;
  for (Rank& rank : ranks) {
    if (rank.index == 0) rank.communicator.send(rank.stream, rank.holding(Numbers(2)), 1);
    if (rank.index == 1) rank.communicator.receive(rank.stream, rank.holding(Numbers(3)), 0);
  }
  for (const Rank& rank : ranks) {
    if (rank.index > 1) continue;
    EXPECT_THAT(rank.finishing(),
                FailsWith(ErrorCode::invalid_argument, "send of 8 bytes to rank 1",
                          "receive of 12 bytes from rank 0"));
  }
}

TEST_P(Collectives, TwoRanksThatBothSendFirstAreToldSo) {
  Ranks ranks = make();
  if (size == 1) return;
  for (Rank& rank : ranks) {
    if (rank.index < 2)
      rank.communicator.send(rank.stream, rank.holding(Numbers(2)), 1 - rank.index);
  }
  for (const Rank& rank : ranks) {
    if (rank.index > 1) continue;
    EXPECT_THAT(rank.finishing(),
                FailsWith(ErrorCode::invalid_argument, "rank 0 called send", "rank 1 called send"));
  }
}

TEST_P(Collectives, ARingOfRanksThatAllSendFirstIsToldSo) {
  Ranks ranks = make();
  if (size > 2) expect_circle_found(ranks);
}

TEST_P(Collectives, ASendAgainstACollectiveFailsEveryRank) {
  Ranks ranks = make();
  if (size == 1) return;
  for (Rank& rank : ranks) {
    const View data = rank.holding(Numbers(2));
    rank.index == size - 2 ? rank.communicator.send(rank.stream, data, size - 1) : rank.sum(data);
  }
  for (const Rank& rank : ranks) {
    EXPECT_THAT(rank.finishing(),
                FailsWith(ErrorCode::invalid_argument, "called send", "called all_reduce"));
  }
}

/// Every rank but 0 starts a sum. Then rank 0 does `instead`, and the others must fail.
template <class Instead, class Matcher>
void expect_release(Ranks ranks, const Group& group, Instead instead, Matcher failure) {
  for (Rank& rank : ranks) {
    if (rank.index != 0) rank.sum(rank.holding(Numbers(100'000)));
  }
  const bool has_first = ranks[0].index == 0;
  const std::size_t others = ranks.size() - (has_first ? 1 : 0);
  if (has_first) instead(ranks);
  for (const Rank& rank : std::span(ranks).last(others)) {
    const Event after = rank.stream.record();
    EXPECT_THAT(rank.finishing(), failure);
    EXPECT_THAT([&] { after.synchronize(); }, failure);
    rank.stream.clear_error();
    rank.stream.fill(rank.buffers[0], 7);
    EXPECT_SAME(rank.contents(rank.buffers[0]), Numbers(100'000, 7));
    rank.sum(rank.buffers[0]);
    EXPECT_THAT(rank.finishing(), failure);
  }
  group.meet();
}

TEST_P(Collectives, AbortReleasesThePeersWhoseStreamsThenWorkAgain) {
  expect_release(
      make(), GetParam(), [](Ranks& ranks) { ranks[0].communicator.abort(); },
      FailsWith(ErrorCode::vendor, "all_reduce failed", "rank 0 called abort"));
}

TEST_P(Collectives, ASkippedOperationReleasesThePeers) {
  const auto skip = [](Ranks& ranks) {
    Rank& rank = ranks[0];
    const View data = rank.holding(Numbers(100'000));
    rank.stream.call({}, [] { throw std::runtime_error("boom"); });
    rank.sum(data);
    EXPECT_THAT(rank.finishing(), FailsWith(ErrorCode::task_failed, "boom"));
  };
  expect_release(make(), GetParam(), skip,
                 FailsWith(ErrorCode::vendor, "rank 0 skipped all_reduce", "boom"));
}

TEST_P(Collectives, ARankThatNeverComesIsATimeout) {
  // The same limit covers starting up, which other processes may be slow at.
  const auto limit = std::string_view(GetParam().engine) == "local" ? 30ms : 700ms;
  expect_release(
      make({limit}), GetParam(), [](Ranks&) {}, FailsWith(ErrorCode::timeout, "timed out after"));
}

TEST_P(Collectives, ARankThatDropsItsCommunicatorReleasesThePeers) {
  expect_release(
      make(), GetParam(), [](Ranks& all) { all.erase(all.begin()); },
      FailsWith(ErrorCode::vendor, "rank 0 dropped its communicator"));
}

}  // namespace
}  // namespace oarlock::test
