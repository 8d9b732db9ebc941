// Cutting a graph into pieces that the vendor captures.
#include "graph/capture.hpp"

#include <list>

#include "base/log.hpp"
#include "base/text.hpp"
#include "command/work.hpp"
#include "graph/inert_sink.hpp"
#include "memory/pools.hpp"

namespace oarlock::detail {

/// A private queue, as the stream that a command is issued to while it is captured.
class VendorGraphs::Branch final : public InertSink<Sink> {
 public:
  Branch(Session& session, const std::string& graph) : InertSink(session, "capture of " + graph) {
    equipment.captured = true;
  }

  void open() {
    driver::OpenDevice& driver = session().driver;
    making_room(session(), [&] {
      driver.call(&OarlockBackend::create_queue, OARLOCK_PRIORITY_NORMAL, &queue_);
    });
    native_queue_ = driver.call_if_possible(&OarlockBackend::native_queue, queue_);
  }
  void close() noexcept {
    driver::OpenDevice& driver = session().driver;
    for (const auto& handle : equipment.handles) {
      if (handle.own == nullptr) continue;
      driver.call_if_possible(&OarlockBackend::destroy_handle, handle.library.c_str(), handle.own);
    }
    if (queue_ != nullptr) driver.call_if_possible(&OarlockBackend::destroy_queue, queue_);
  }

  Buffer workspace(std::size_t bytes, order::Tick /*running*/) override {
    lacked_workspace = true;
    Buffer buffer = allocator->allocate(bytes, 0, "a workspace");
    lacked_workspace = false;
    return buffer;
  }

  Equipment equipment;
  GraphAllocator* allocator = nullptr;  ///< While it captures.
  bool lacked_workspace = false;

 private:
  // No Stream names it.
  order::Tick enqueue(EntryPtr&& /*entry*/, Claims* /*claims*/) override { refuse("enqueueing"); }
  void wait_for(const MarkerPtr& /*marker*/) override { refuse("waiting"); }
  Buffer allocate(MemoryKind /*kind*/, std::size_t /*bytes*/,
                  const AllocateOptions& /*options*/) override {
    refuse("allocating");
  }
};

/// Launches one of the vendor's graphs.
class VendorGraphs::Piece final : public Command {
 public:
  Piece() : Command(Role::work) {}

  std::string_view name() const noexcept override { return first.operation; }
  Step issue(Work& work) const override {
    work.stream.session().driver.call(&OarlockBackend::launch_graph, handle, work.queue());
    return Step::queued;
  }

  void* handle = nullptr;
  Origin first;
};

struct VendorGraphs::Objects {
  std::list<Piece> pieces;
  std::array<std::shared_ptr<Branch>, Precedence::most_branches> branches;
};

class VendorGraphs::Cutter {
 public:
  Cutter(VendorGraphs& owner, const std::vector<ReplayStep>& operations, const Precedence& order,
         GraphMemory& memory, GraphAllocator& allocator)
      : session_(owner.session_),
        objects_(*owner.objects_),
        operations_(operations),
        order_(order),
        allocator_(allocator),
        workspaces_(memory),
        marks_(operations.size()),
        awaited_(operations.size()) {
    for (OperationIndex index = 0; index < operations.size(); ++index) {
      for (const OperationIndex earlier : order.edges(index)) {
        if (order.branch(earlier) != order.branch(index)) awaited_[earlier] = true;
      }
    }
  }

  Cutter(const Cutter&) = delete;
  Cutter& operator=(const Cutter&) = delete;
  ~Cutter() {
    for (std::size_t index = 0; index < objects_.branches.size(); ++index) {
      if (const auto& own = objects_.branches[index]) {
        workspaces_[index].swap(own->equipment.spare_workspaces);
      }
    }
  }

  std::vector<ReplayStep> cut() {
    for (OperationIndex first = 0; first < operations_.size();) {
      OperationIndex end = first;
      in_use_ = {};
      for (; end < operations_.size() && is_worth_offering(end); ++end) {
        in_use_[order_.branch(end)] = true;
      }
      while (first < end) first = take_piece(first, end);
      if (first < operations_.size()) steps_.push_back(operations_[first++]);
    }
    return std::move(steps_);
  }

 private:
  struct Outcome {
    OperationIndex reached;  // the vendor declined this one, unless it is the end
    bool spoiled;            // after it had taken a part
  };

  bool is_worth_offering(OperationIndex index) {
    const auto kind = operations_[index].command->queued_as(session_);
    if (!kind) return false;
    const auto [answer, fresh] = kinds_.try_emplace(*kind);
    if (fresh) answer->second = session_.driver.try_call(&OarlockBackend::can_capture, *kind);
    return answer->second;
  }

  // Adds the steps for some operations from `first` on, and returns the next.
  OperationIndex take_piece(OperationIndex first, OperationIndex end) {
    OperationIndex next = end;
    try {
      Outcome outcome = capture_with_room(first, end);
      next = std::min(outcome.reached + 1, end);
      while (outcome.spoiled && outcome.reached > first) outcome = capture(first, outcome.reached);
      first = outcome.reached;
    } catch (const Error& error) {
      if (ends_finish(error)) throw;
      warn(first, next, error);
    }
    steps_.insert(steps_.end(), operations_.begin() + first, operations_.begin() + next);
    return next;
  }

  // A vendor that has no room for a graph may still run its operations.
  bool ends_finish(const Error& error) const {
    return error.code() == ErrorCode::device_lost || error.code() == ErrorCode::interrupted ||
           lacked_workspace(error);
  }

  bool lacked_workspace(const Error& error) const {
    const auto& issuer = objects_.branches[order_.branch(issuing_)];
    return error.code() == ErrorCode::out_of_memory && issuer && issuer->lacked_workspace;
  }

  void warn(OperationIndex first, OperationIndex end, const Error& error) const {
    const Origin& origin = *operations_[issuing_].origin;
    base::log(LogLevel::warning,
              "{}: operations {} to {} will be replayed one by one, since their capture failed at "
              "{} ({}): {}",
              session_.device.id, first + 1, end, base::quoted(origin.operation), origin.describe(),
              error.what());
  }

  // What the pools gave back to make room may reach the driver only once the capture has ended.
  Outcome capture_with_room(OperationIndex first, OperationIndex end) {
    try {
      return capture(first, end);
    } catch (const Error& error) {
      if (!lacked_workspace(error)) throw;
    }
    return capture(first, end);
  }

  // Adds a step for what the vendor takes, unless that is nothing, or is spoiled.
  Outcome capture(OperationIndex first, OperationIndex end) {
    issuing_ = first;
    std::vector<void*> queues;
    for (std::size_t index = 0; index < in_use_.size(); ++index) {
      if (in_use_[index]) queues.push_back(branch(index).queue());
    }
    std::list<Piece> made(1);
    driver::OpenDevice& driver = session_.driver;
    const auto discard = [&](void* open) {
      driver.call_if_possible(&OarlockBackend::discard_capture, open);
    };
    void* begun = nullptr;
    driver.call(&OarlockBackend::begin_capture, queues.data(),
                static_cast<std::int32_t>(queues.size()), &begun);
    std::unique_ptr<void, decltype(discard)> open(begun, discard);
    Outcome outcome{first, false};
    for (; outcome.reached < end; ++outcome.reached) {
      if (!offer(begun, first, outcome)) break;
    }
    if (outcome.spoiled || outcome.reached == first) return outcome;

    Piece& piece = made.front();
    piece.first = *operations_[first].origin;
    if (const std::size_t others = outcome.reached - first - 1; others != 0) {
      piece.first.operation = base::format("the vendor's graph of {} and {} more operations",
                                           base::quoted(piece.first.operation), others);
    }
    driver.call(&OarlockBackend::end_capture, open.release(), &piece.handle);
    objects_.pieces.splice(objects_.pieces.end(), made);
    steps_.push_back({&piece, &piece.first, 0, first, outcome.reached});
    return outcome;
  }

  bool offer(void* open, OperationIndex first, Outcome& outcome) {
    const OperationIndex index = issuing_ = outcome.reached;
    Branch& own = branch(order_.branch(index));
    driver::OpenDevice& driver = session_.driver;
    for (const OperationIndex earlier : order_.edges(index)) {
      if (earlier < first || order_.branch(earlier) == order_.branch(index)) continue;
      driver.call(&OarlockBackend::wait_in_capture, open, own.queue(), marks_[earlier]);
    }
    const Command& command = *operations_[index].command;
    const bool is_task = command.runs_user_code();
    own.lacked_workspace = false;
    try {
      Run run;
      if (!issue(command, own, run)) {
        outcome.spoiled = run.partly_queued;
        return false;
      }
      // A task may have spoiled the capture without a word, and the vendor then refuses a mark.
      if (awaited_[index] || is_task) {
        driver.call(&OarlockBackend::mark_capture, open, own.queue(), &marks_[index]);
      }
      return true;
    } catch (const Error& error) {
      if (!is_task || ends_finish(error)) throw;
      warn(index, index + 1, error);
      outcome.spoiled = true;
      return false;
    }
  }

  bool issue(const Command& command, Branch& own, Run& run) {
    std::optional<TaskFrame> frame;
    if (command.runs_user_code())
      frame.emplace(allocator_.stream(), 0, TaskFrame::Kind::callback, nullptr);
    std::optional<base::FloatModeScope> float_mode;
    if (command.float_mode) float_mode.emplace(*command.float_mode);
    Work work(own, own.equipment, run);
    try {
      return command.issue(work) == Step::queued;
    } catch (const std::bad_alloc&) {
      throw;
    } catch (...) {
      throw driver::current_error(ErrorCode::task_failed);
    }
  }

  Branch& branch(std::size_t index) {
    std::shared_ptr<Branch>& slot = objects_.branches[index];
    if (!slot) {
      slot = std::make_shared<Branch>(session_, *operations_[0].origin->graph);
      slot->equipment.spare_workspaces.swap(workspaces_[index]);
    }
    if (slot->queue() == nullptr) slot->open();
    slot->allocator = &allocator_;
    return *slot;
  }

  Session& session_;
  Objects& objects_;
  const std::vector<ReplayStep>& operations_;
  const Precedence& order_;
  GraphAllocator& allocator_;
  GraphMemory::LentWorkspaces workspaces_;
  std::vector<void*> marks_;
  std::vector<bool> awaited_;  // by another branch
  std::map<OarlockWorkKind, bool> kinds_;
  std::array<bool, Precedence::most_branches> in_use_{};  // by the run that is being cut
  OperationIndex issuing_ = 0;
  std::vector<ReplayStep> steps_;
};

VendorGraphs::VendorGraphs(Session& session, std::shared_ptr<Turn> turn)
    : session_(session), turn_(std::move(turn)), objects_(std::make_unique<Objects>()) {}

VendorGraphs::~VendorGraphs() {
  if (session_.inherited()) return;
  const order::Point last = turn_->last();
  if (std::ranges::all_of(objects_->branches, std::logical_not())) return;
  if (last.timeline) after_.push_back(last);
  session_.reaper.add(after_, [driver = &session_.driver, objects = std::move(objects_)] {
    for (const Piece& piece : objects->pieces) {
      driver->call_if_possible(&OarlockBackend::destroy_graph, piece.handle);
    }
    for (const auto& branch : objects->branches) {
      if (branch) branch->close();
    }
  });
}

std::vector<ReplayStep> VendorGraphs::capture(const std::vector<ReplayStep>& operations,
                                              const Precedence& order, GraphMemory& memory,
                                              GraphAllocator& allocator) {
  after_.reserve(1);
  return Cutter(*this, operations, order, memory, allocator).cut();
}

std::size_t VendorGraphs::count() const noexcept { return objects_->pieces.size(); }

}  // namespace oarlock::detail
