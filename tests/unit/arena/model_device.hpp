#pragma once

#include <gtest/gtest.h>

#include <deque>
#include <map>
#include <set>
#include <stdexcept>

#include "arena/heap.hpp"
#include "base/sizes.hpp"

namespace oarlock::arena {

/// A heap on a strict imaginary device, with streams whose progress the test controls. It fails
/// the test if the heap hands out or gives back memory that is absent, in use, or still busy.
class ModelDevice final : Source, Viewpoint {
 public:
  struct Stream : Lane {
    Tick now = 0, completed = 0;
  };
  struct Live {
    Block* block = nullptr;
    Stream* stream = nullptr;
    Request request{};
  };

  explicit ModelDevice(const Shape& shape, std::uint64_t limit = size_bound, int stream_count = 1)
      : streams(stream_count), heap(*this, shape), page_bytes_(shape.page_bytes), limit_(limit) {
    for (Stream& stream : streams) {
      heap.add_lane(stream, Heap::Stop(heap, Heap::Stop::Reach::one, &stream));
      const Heap::Stop brings_it_near(heap, Heap::Stop::Reach::near, &stream);
    }
  }

  /// Its block is null if the request does not fit.
  Live allocate(std::uint64_t size, std::size_t stream_index = 0, std::uint64_t alignment = unit) {
    Stream& stream = streams[stream_index];
    asker_ = &stream;
    const Request request{align_up(size, unit), alignment};
    const Demand demand{live + request.size, std::max(peak_live, live + request.size)};
    Taken taken = heap.allocate(stream, request);
    if (taken.block == nullptr) taken = heap.borrow(stream, request, *this);
    if (taken.block == nullptr) heap.observe(request, demand);
    for (const bool last_resort : {false, true}) {
      if (taken.block != nullptr) break;
      taken = heap.grow(stream, request, *this, Effort::exact, last_resort);
    }
    if (taken.block == nullptr) return {};
    check_fresh(*taken.block, request, stream, taken.fence);
    used_[taken.block->address] = taken.block->end();
    live = demand.live;
    peak_live = demand.peak_live;
    return {taken.block, &stream, request};
  }

  void free(const Live& buffer) {
    Stream& stream = *buffer.stream;
    used_.erase(buffer.block->address);
    live -= buffer.request.size;
    ++stream.now;
    if (lagging) {
      busy_.push_back({buffer.block->range(), &stream, stream.now});
    } else {
      stream.completed = stream.now;
    }
    stream.free(buffer.block, stream.now, stream.completed, crowded ? unbounded : 0);
  }

  void finish(Stream& stream) {
    stream.completed = stream.now;
    std::erase_if(busy_, [&](const Busy& busy) { return busy.stream == &stream; });
  }

  void trim(std::uint64_t keep_bytes = 0) { heap.trim(keep_bytes, *this); }

  std::deque<Stream> streams;
  Heap heap;
  bool crowded = false;  // lanes are told that they have very many blocks
  bool lagging = false;  // frees stay pending until finish()
  int calls_before_failure = -1;
  std::uint64_t live = 0, peak_live = 0, reserved = 0, peak_reserved = 0;
  std::uint64_t driver_allocations = 0, regions = 0;

 private:
  struct Busy {
    Range range;
    const Stream* stream;
    Tick tick;
  };

  void check_unused(Range range, const Stream* user, Tick fence) const {
    const auto next = used_.lower_bound(range.end);
    EXPECT_TRUE(next == used_.begin() || std::prev(next)->second <= range.begin);
    for (const Busy& busy : busy_) {
      if (busy.range.within(range).empty()) continue;
      EXPECT_TRUE(busy.stream == user && busy.tick <= fence);
    }
  }

  void check_fresh(const Block& block, Request request, const Stream& stream, Tick fence) const {
    const Region& region = heap.region_of(block);
    EXPECT_GE(block.size, request.size);
    EXPECT_EQ(block.range().within(region.range), block.range());
    EXPECT_EQ((region.origin.address + region.offset_of(block.address)) % request.alignment, 0U);
    check_unused(block.range(), &stream, fence);
    if (!region.paged) return;
    const Range pages = pages_around(region, block.range(), page_bytes_);
    for (auto page = pages.begin; page < pages.end; page += page_bytes_) {
      EXPECT_TRUE(mapped_.contains(page));
    }
  }

  bool charge(std::uint64_t bytes) {
    if (calls_before_failure >= 0 && calls_before_failure-- == 0) throw std::runtime_error("fault");
    if (reserved + bytes > limit_) return false;
    peak_reserved = std::max(peak_reserved, reserved += bytes);
    ++driver_allocations;
    return true;
  }

  Headroom headroom() override { return {limit_ - reserved, limit_ != size_bound}; }

  std::optional<Origin> take_segment(std::uint64_t bytes) override {
    if (!charge(bytes)) return std::nullopt;
    return Origin{.address = ++regions * 3 * unit};  // aligned no better than it must be
  }

  std::optional<Origin> reserve(std::uint64_t /*bytes*/) override {
    return Origin{.address = ++regions * page_bytes_};
  }

  bool map(const Region& /*region*/, Range pages, std::uint64_t piece_bytes) override {
    if (!charge(pages.size())) return false;
    for (auto at = pages.begin; at < pages.end; at += piece_bytes) {
      pieces_[at] = std::min(at + piece_bytes, pages.end);
    }
    for (auto page = pages.begin; page < pages.end; page += page_bytes_) {
      EXPECT_TRUE(mapped_.insert(page).second);
    }
    return true;
  }

  bool move(const Region& /*to*/, std::uint64_t address, const Region& /*from*/,
            Range piece) override {
    if (calls_before_failure >= 0 && calls_before_failure-- == 0) throw std::runtime_error("fault");
    check_unused(piece, nullptr, 0);
    EXPECT_EQ(pieces_[piece.begin], piece.end);
    pieces_.erase(piece.begin);
    pieces_[address] = address + piece.size();
    for (std::uint64_t offset = 0; offset < piece.size(); offset += page_bytes_) {
      EXPECT_EQ(mapped_.erase(piece.begin + offset), 1U);
      EXPECT_TRUE(mapped_.insert(address + offset).second);
    }
    ++driver_allocations;
    return true;
  }

  bool unmap(const Region& /*region*/, Range pages) noexcept override {
    check_unused(pages, nullptr, 0);
    std::uint64_t end = pages.begin;
    while (end < pages.end && pieces_.contains(end)) end = pieces_.extract(end).mapped();
    EXPECT_EQ(end, pages.end) << "only whole pieces can be given back";
    for (auto page = pages.begin; page < pages.end; page += page_bytes_) {
      EXPECT_EQ(mapped_.erase(page), 1U);
    }
    reserved -= pages.size();
    return true;
  }

  void release(const Region& region) noexcept override {
    check_unused(region.range, nullptr, 0);
    EXPECT_EQ(mapped_.lower_bound(region.range.begin), mapped_.lower_bound(region.range.end));
    if (!region.paged) reserved -= region.range.size();
    --regions;
  }

  Horizon horizon(const Lane& lane) const override {
    return {.completed = static_cast<const Stream&>(lane).completed,
            .followed = &lane == asker_ ? unbounded : 0};
  }

  const Lane* asker_ = nullptr;
  std::uint64_t page_bytes_, limit_;
  std::map<std::uint64_t, std::uint64_t> used_, pieces_;
  std::set<std::uint64_t> mapped_;
  std::vector<Busy> busy_;
};

}  // namespace oarlock::arena
