#include "replay/replayer.hpp"
#include "support.hpp"

namespace oarlock::test {
namespace {

using namespace std::string_literals;

replay::Result replay_text(const std::string& text) {
  static const Device device = replay::unbounded_device();
  return replay::run(ScratchFile(text).path, Pool(device));
}

std::string as_utf16(const std::string& text) {
  std::string wide = "\xFF\xFE";
  for (const char c : text) wide += {c, '\0'};
  return wide;
}

// What OARLOCK_POOL=record= wrote in the first release. Every later one must read it.
const std::string first_format =
    "op,id,bytes,stream\nalloc,0,1048576,0\nalloc,1,2500,1\nfree,0,1048576,0\nalloc,2,0,0\n";

TEST(Trace, IsTheSameHoweverItWasSaved) {
  // NOLINTBEGIN(bugprone-suspicious-missing-comma)
  const std::string forms[] = {
      first_format,
      as_utf16(first_format),
      "[run 1]\n" + first_format,
      "\xEF\xBB\xBFop,id,bytes,stream\r\nalloc,0,1048576,0\r\nalloc,1,2500,1\r\n\r\n"
      "free,0,1048576,0\r\nalloc,2,0,0",
      "op,id,bytes\ralloc,0,1048576\ralloc,1,2500\rfree,0,\ralloc,2,0\r",
      "My run, 3 May;;;\n;;;\n Bytes ;STREAM;Id;Op;\n1.048.576;0;0;Alloc;\n2500,0;1;1;ALLOC;\n;;;\n"
      "1 048 576;0;0;Free;\n0;0;2;alloc;\n",
      "# op, id, bytes and stream of one run\nop\tid\tbytes\tstream\nalloc\t0x7f00\t1048576\t0\n"
      "alloc\tb\t2500.0\t0x10\n# a note\nfree\t0x7f00\t\t\nalloc\t0x7f00\t0\t0\n",
      "op     id    bytes  stream\nalloc   0  1048576       0\nalloc   1     2500       1\n"
      "op     id    bytes  stream\nfree    0  1048576       0\nalloc   2        0       0\n",
      ",\"op\",\"id\",\"bytes\",\"stream\",\"note\"\n0,\"alloc\",\"0\",\"1,048,576\",\"0\",\"a "
      "\"\"big\"\",\none\"\n1,alloc,1,2500,1,5\" disk\n2,free,0,1048576,0\n3,alloc,2,0,0,\n",
      "op|id|bytes\nalloc|0|1.048576E+06\nalloc|1|2.50000e3\nfree|0|1048576\nalloc|2|0\n"};
  // NOLINTEND(bugprone-suspicious-missing-comma)
  for (const std::string& text : forms) {
    SCOPED_TRACE(text);
    const replay::Result result = replay_text(text);
    EXPECT_EQ(result.events, 4U);
    EXPECT_EQ(result.stats.allocations, 3U);
    EXPECT_EQ(result.stats.peak_in_use_bytes, 1051076U);
    EXPECT_EQ(result.stats.in_use_bytes, 2500U);
  }
}

TEST(Trace, AMistakeGivesItsLineAndCause) {
  const std::string start = "op,id,bytes,stream\r\n\r\nalloc,1,512,0\r\n";
  const std::pair<std::string, std::string> cases[] = {
      {start + "free,1,512,0\nfree,1,512,0\n",
       "line 5: double free of id \"1\": it was already freed on line 4"},
      {start + "free,2,512,0\n", "line 4: free of unknown id \"2\""},
      {start + "alloc,1,64,0\n", "line 4: id \"1\" is already allocated, on line 3"},
      {start + "free,1,500,0\n", "line 4: the free of id \"1\" has bytes 500"},
      {start + "free,1,512,3\n", "line 4: the free of id \"1\" has stream 3"},
      {start + "resize,1,512,0\n", "line 4: op is \"resize\""},
      {start + "alloc,,512,0\n", "line 4: the alloc has no id"},
      {start + "alloc,2\n", "line 4: the alloc has no bytes"},
      {start + "alloc,2,51", "line 4: the alloc has no stream"},
      {start + "alloc,2,-8,0\n", "line 4: bytes is \"-8\""},
      {start + "alloc,2,1.5,0\n", "line 4: bytes is \"1.5\""},
      {start + "alloc,2,1.07E+09,0\n", "line 4: bytes is \"1.07E+09\""},
      {start + "alloc,2,18446744073709551616,0\n", "line 4: bytes is \"18446744073709551616\""},
      {start + "alloc,2,8,main\n", "line 4: stream is \"main\""},
      {start + "alloc,2,1,024,0\n", "line 4: the row has 5 cells, but the header has 4"},
      {start + "alloc,\"2,8,0\nalloc,3,8,0\n", "line 4: a quote is never closed"},
      {start + std::string(2 * mib, 'x'), "line 4: the row is over 1 MiB"},
      {"op;id;bytes\nalloc;1;4.000\n", "line 2: bytes is \"4.000\""},
      {"op,id,size,stream\nalloc,1,512,0\n", "line 1: the header has no \"bytes\" column"},
      {"op,id,bytes,ID\n", "line 1: the header has two \"id\" columns"},
      {"alloc,1,512,0\n" + start, "line 1: an event comes before any header"},
      {"\x7f"
       "ELF\0\0\1"s,
       "there is no header"},
      {"op,id,bytes,stream\n", "the trace has no events"},
      {"PK\3\4", "zip archive"},
      {"\n\n", "the file is empty"}};
  for (const auto& mistake : cases) {
    EXPECT_THAT([&] { replay_text(mistake.first); },
                FailsWith(ErrorCode::invalid_argument, mistake.second));
  }
}

TEST(Trace, ADamagedGzipFileIsAnErrorAndNotAShorterTrace) {
  std::string whole = contents_of(OARLOCK_EXAMPLE_TRACES "/unet_train.csv.gz");
  EXPECT_THAT([&] { replay_text(whole.substr(0, 2000)); },
              FailsWith(ErrorCode::invalid_argument, "cut short"));
  whole[whole.size() - 6] ^= 1;
  EXPECT_THAT([&] { replay_text(whole); }, FailsWith(ErrorCode::invalid_argument, "damaged"));
}

// Work that grew with the square of a row's length would outlast the test's time limit.
TEST(Trace, RowsOfOddBlanksAndQuotesUpToTheLimitAreRefused) {
  std::string odd_spaces;
  while (odd_spaces.size() < 1'000'000) odd_spaces += "\xC2\xA0";
  const std::string quotes = std::string(500'000, ' ') + "x" + std::string(500'000, '"');
  for (const std::string& row : {odd_spaces + "x", quotes}) {
    EXPECT_THAT([&] { replay_text("op,id,bytes\n" + row); },
                FailsWith(ErrorCode::invalid_argument, "line 2: op is"));
  }
}

}  // namespace
}  // namespace oarlock::test
