#include "fakes/engine/collectives.hpp"

#include <algorithm>
#include <cstring>
#include <set>

#include "fakes/engine/state.hpp"

namespace fake {

/// One collective, or one send with its receive.
struct Round {
  struct Part {
    Transfer transfer;
    bool queued = false;
    Mark before = {};
    std::weak_ptr<Span> input = {};  // owned by the queued operation, so that it dies with it
    std::vector<char> data = {};
  };
  std::size_t expected = 0;
  std::map<int, Part> parts;  // by seat: the rank, or 0 for the sender and 1 for the receiver
  bool gathered = false, mismatched = false;
};

struct Clique {
  /// All ranks, or a sender and a receiver.
  struct Channel {
    std::map<int, std::uint64_t> issued, captured;  // by seat
    std::set<int> linked;
    std::map<std::uint64_t, std::shared_ptr<Round>> open;
  };
  int size = 0;
  std::map<int, const Device*> members;
  std::set<int> disconnected;
  std::map<std::pair<int, int>, Channel> channels;
};

namespace {

// One rank's side of a round.
struct Share {
  std::shared_ptr<Communicator> communicator;
  std::shared_ptr<Queue> queue;
  Transfer transfer;
  std::shared_ptr<Span> input;
  Span output;
  std::shared_ptr<Round> round = nullptr;
  int seat = 0;
  bool first_use = false;
  std::shared_ptr<Recording> recording = nullptr;
  const Clique::Channel* channel = nullptr;
  bool deferred = false;
};

struct Group {
  int depth = 0;
  std::vector<std::shared_ptr<Communicator>> joining;
  std::vector<Share> shares;
};

Group*& thread_group() {
  thread_local Group* groups[6] = {};
  return groups[machine().index];
}

double peer_timeout_ms() { return static_cast<double>(setting("peer_timeout_ms", 20000)); }

std::shared_ptr<Communicator> shared(const Communicator& communicator) {
  return std::static_pointer_cast<Communicator>(object_at(communicator.handle));
}

bool is_pairwise(const Transfer& transfer) { return transfer.collective >= Collective::send; }

bool agree(const Transfer& a, const Transfer& b) {
  if (a.count != b.count || a.type != b.type) return false;
  return is_pairwise(a) ||
         (a.collective == b.collective && a.reduction == b.reduction && a.peer == b.peer);
}

void announce(Share& share) {
  const Communicator& own = *share.communicator;
  const Transfer& transfer = share.transfer;
  std::pair<int, int> route = {-1, -1};
  share.seat = own.rank;
  if (is_pairwise(transfer)) {
    share.seat = transfer.collective == Collective::receive ? 1 : 0;
    route = {own.rank, transfer.peer};
    if (share.seat == 1) std::swap(route.first, route.second);
  }
  Clique::Channel& channel = own.clique->channels[route];
  share.channel = &channel;
  share.first_use = channel.linked.insert(share.seat).second;
  if (share.recording) {  // it takes its turn at each replay
    share.transfer.capture = ++channel.captured[share.seat];
    return wake_all();
  }
  const std::uint64_t turn = channel.issued[share.seat]++;
  if (channel.open.count(turn) == 0) channel.open[turn] = std::make_shared<Round>();
  share.round = channel.open[turn];

  Round& round = *share.round;
  round.expected = is_pairwise(transfer) ? 2 : own.size;
  if (!round.parts.empty() && !agree(round.parts.begin()->second.transfer, transfer)) {
    violation("rank %d disagrees with its peers on the operation, count, type or root", own.rank);
    round.mismatched = true;
  }
  const std::uint64_t theirs =
      round.parts.empty() ? transfer.capture : round.parts.begin()->second.transfer.capture;
  if (own.pairs_captures ? theirs != transfer.capture : (theirs == 0) != (transfer.capture == 0)) {
    violation("rank %d and its peers did not capture the operation together", own.rank);
    round.mismatched = true;
  }
  round.parts.emplace(share.seat, Round::Part{transfer});
  if (round.parts.size() == round.expected) channel.open.erase(turn);
  wake_all();
}

// Takes every rank's input, once all their queues have come to the round.
bool gather(Round& round) {
  if (round.gathered) return true;
  if (round.parts.size() < round.expected) return false;
  for (auto& [seat, part] : round.parts) {
    if (!part.queued || !advance(part.before)) return false;
    if (round.gathered) return true;
    if (part.input.expired() || part.before.queue->device().held) return false;
  }
  for (auto& [seat, part] : round.parts) {
    if (const auto input = part.input.lock()) part.data = input->contents();
    part.before = {};
  }
  round.gathered = true;
  return true;
}

void deliver(const Share& share) {
  const Transfer& transfer = share.transfer;
  const Round& round = *share.round;
  if (!round.gathered || round.mismatched || share.output.size() == 0) return;
  const std::uint64_t bytes = transfer.count * size_of(transfer.type);
  const bool scattered = transfer.collective == Collective::reduce_scatter ||
                         transfer.collective == Collective::all_to_all;
  std::vector<const char*> inputs;
  inputs.reserve(round.parts.size());
  for (const auto& [seat, part] : round.parts) {
    inputs.push_back(part.data.data() + (scattered ? share.seat * bytes : 0));
  }
  switch (transfer.collective) {
    case Collective::receive:
      return share.output.write(0, inputs[0], bytes);
    case Collective::broadcast:
      return share.output.write(0, inputs[transfer.peer], bytes);
    case Collective::all_gather:
    case Collective::all_to_all:
      for (std::size_t i = 0; i < inputs.size(); ++i)
        share.output.write(i * bytes, inputs[i], bytes);
      return;
    default:
      std::vector<char> result(bytes);
      reduce(transfer.type, transfer.reduction, inputs.data(), static_cast<int>(inputs.size()),
             result.data(), transfer.count);
      share.output.write(0, result.data(), bytes);
  }
}

// A group's shares on one queue are one operation, so that they do not block each other.
void submit_together(Queue& queue, const std::vector<Share>& shares) {
  const double deadline = now_ms() + peer_timeout_ms();
  const auto ready = [shares, deadline, &queue] {
    bool all = true;
    for (const Share& share : shares) all &= share.communicator->aborted || gather(*share.round);
    if (all || !shares[0].communicator->times_out || now_ms() < deadline) return all;
    lose(queue.device());
    return true;
  };
  const auto work = [shares] { std::for_each(shares.begin(), shares.end(), deliver); };
  const Mark mark = submit(queue, work, ready);
  if (!mark.queue) return;
  for (const Share& share : shares) {
    Round::Part& part = share.round->parts.at(share.seat);
    part.queued = true;
    part.before = {mark.queue, mark.count - 1};
    part.input = share.input;
    share.communicator->last = mark;
  }
}

void capture_together(Queue& queue, const std::vector<Share>& shares) {
  std::vector<std::pair<Share, Span>> kept;  // each with its input, where freezing finds it
  for (Share share : shares) {
    if (share.deferred) --share.recording->calls_in_progress;
    if (share.recording != queue.recording) {
      return violation("a capture began or ended before a collective was enqueued");
    }
    const Span input = *share.input;
    share.input = nullptr;
    share.queue = nullptr;
    share.recording = nullptr;
    kept.emplace_back(std::move(share), input);
  }
  // A deferred call has nobody to tell, so the end of the capture does.
  if (shares[0].deferred && setting_text("refuse_graphs", "") == "work") {
    queue.recording->status = Capture::invalidated;
  }
  if (shares[0].deferred && capture_of(queue) != Capture::active) return;
  capture_node(queue, NodeKind::collective, [kept](Queue& on) {
    std::vector<Share> replayed;
    for (const auto& [share, input] : kept) {
      replayed.push_back(share);
      replayed.back().input = std::make_shared<Span>(input);
      announce(replayed.back());
    }
    submit_together(on, replayed);
  });
  for (const Share& share : shares) capture_need(queue, share.communicator->handle);
}

bool peers_have_come(const Group& group) {
  for (const auto& joining : group.joining) {
    if (joining->aborted || setting("absent_peers", 0) != 0) continue;
    if (std::ssize(joining->clique->members) < joining->size) return false;
  }
  return std::all_of(group.shares.begin(), group.shares.end(), [](const Share& share) {
    if (share.recording) {
      const int seats = is_pairwise(share.transfer) ? 2 : share.communicator->size;
      return !share.first_use || share.communicator->aborted ||
             std::ssize(share.channel->linked) == seats;
    }
    const bool blocks = share.first_use || share.communicator->blocking == Blocking::always;
    return !blocks || share.communicator->aborted ||
           share.round->parts.size() == share.round->expected;
  });
}

void submit_group(Group& group) {
  std::map<Queue*, std::vector<Share>> by_queue;
  for (Share& share : group.shares) {
    if (!share.communicator->aborted) by_queue[share.queue.get()].push_back(share);
  }
  group = {};
  for (const auto& [queue, shares] : by_queue) {
    const bool captured = queue->recording || shares[0].recording;
    (captured ? capture_together : submit_together)(*queue, shares);
  }
}

// The part of a group that belongs to one communicator, taken out of it.
std::shared_ptr<Group> take_part(Group& group, const std::shared_ptr<Communicator>& own) {
  auto part = std::make_shared<Group>();
  if (std::erase(group.joining, own) != 0) part->joining = {own};
  const auto is_own = [&](const Share& share) { return share.communicator == own; };
  std::copy_if(group.shares.begin(), group.shares.end(), std::back_inserter(part->shares), is_own);
  std::erase_if(group.shares, is_own);
  for (Share& share : part->shares) {
    share.deferred = share.recording != nullptr;
    if (share.deferred) ++share.recording->calls_in_progress;
  }
  return part;
}

bool sets_up_links(const Group& group, const std::shared_ptr<Communicator>& own) {
  return std::count(group.joining.begin(), group.joining.end(), own) != 0 ||
         std::any_of(group.shares.begin(), group.shares.end(), [&](const Share& share) {
           return share.communicator == own && share.first_use;
         });
}

std::vector<std::shared_ptr<Communicator>> communicators_in(const Group& group) {
  auto all = group.joining;
  for (const Share& share : group.shares) {
    if (std::count(all.begin(), all.end(), share.communicator) == 0) {
      all.push_back(share.communicator);
    }
  }
  return all;
}

void require_in_place_or_apart(const Share& share, std::uint64_t bytes) {
  const Span &input = *share.input, &output = share.output;
  if (!input.overlaps(output)) return;
  const Collective collective = share.transfer.collective;
  const std::uint64_t own = share.communicator->rank * bytes;
  require(collective != Collective::all_to_all, "all-to-all cannot work in place");
  require(input.address() + (collective == Collective::reduce_scatter ? own : 0) ==
              output.address() + (collective == Collective::all_gather ? own : 0),
          "the buffers overlap, but not as the in-place form has them");
}

}  // namespace

std::shared_ptr<Clique> new_clique() { return std::make_shared<Clique>(); }

void make_clique_id(void* id, std::size_t bytes) {
  require(id != nullptr, "the id must not be null");
  const std::uint64_t number = machine().cliques.size(), check = ~number;
  machine().cliques.push_back(new_clique());
  std::memset(id, 0, bytes);
  std::memcpy(id, &number, 8);
  std::memcpy(static_cast<char*>(id) + bytes - 8, &check, 8);
}

std::shared_ptr<Clique> clique_with_id(const void* id, std::size_t bytes) {
  require(id != nullptr, "the id must not be null");
  std::uint64_t number = 0, check = 0;
  std::memcpy(&number, id, 8);
  std::memcpy(&check, static_cast<const char*>(id) + bytes - 8, 8);
  if (check == ~number && setting("absent_peers", 0) != 0) return new_clique();
  require(check == ~number && number < machine().cliques.size(),
          "the id is cut short, or was not made by this process");
  return machine().cliques[number];
}

Communicator& join(void** handle, const std::shared_ptr<Clique>& clique, int rank, int size,
                   Context& context, Blocking blocking, int timeout_status) {
  require(rank >= 0 && rank < size, "the rank must be below the number of ranks");
  require(clique->size == 0 || clique->size == size, "the ranks disagree on their number");
  require(clique->members.count(rank) == 0, "the rank has joined with this id already");
  for (const auto& [other, device] : clique->members) {
    require(device != context.device, "two ranks are on one device");
  }
  use(*context.device);
  auto& communicator = create<Communicator>(handle, "communicator", &context);
  communicator.clique = clique;
  communicator.rank = rank;
  communicator.size = clique->size = size;
  communicator.blocking = blocking;
  communicator.timeout_status = timeout_status;
  clique->members[rank] = context.device;
  thread_group()->joining.push_back(shared(communicator));
  wake_all();
  return communicator;
}

void leave(Communicator& communicator, bool abort) {
  const auto kept = shared(communicator);
  remove_object(communicator);
  communicator.aborted = abort;
  communicator.unfinished_call = nullptr;
  wake_all();
  if (abort) advance(communicator.last);
  if (!abort && !wait(communicator.last, peer_timeout_ms())) {
    violation("the communicator is destroyed with work that cannot finish");
  }
  communicator.aborted = true;
  disconnect(communicator);
}

void disconnect(const Communicator& communicator) {
  communicator.clique->disconnected.insert(communicator.rank);
  wake_all();
}

void wait_for_other_ranks(const Communicator& communicator) {
  const auto all_have_left = [&] {
    return setting("rank_processes", 0) == 0 ||
           std::ssize(communicator.clique->disconnected) == communicator.size;
  };
  if (!wait_until(all_have_left, peer_timeout_ms())) {
    violation("rank %d would hang, because the other ranks do not leave", communicator.rank);
  }
}

void transfer(Communicator& communicator, Queue& queue, const Transfer& transfer) {
  require(!communicator.unfinished_call, "the communicator's last call is still in progress");
  require(transfer.peer >= 0 && transfer.peer < communicator.size, "the root or peer is no rank");
  if (queue.context != communicator.context) {
    refuse(codes().wrong_context, "the stream and the communicator are in different contexts");
  }
  const std::uint64_t bytes = transfer.count * size_of(transfer.type);
  const std::uint64_t whole = bytes * communicator.size;
  const bool is_root = transfer.peer == communicator.rank;
  std::uint64_t read = bytes, written = bytes;
  switch (transfer.collective) {
    case Collective::all_reduce:
      break;
    case Collective::reduce:
      written = is_root ? bytes : 0;
      break;
    case Collective::broadcast:
      read = is_root ? bytes : 0;
      break;
    case Collective::all_gather:
      written = whole;
      break;
    case Collective::reduce_scatter:
      read = whole;
      break;
    case Collective::all_to_all:
      read = written = whole;
      break;
    case Collective::send:
      written = 0;
      break;
    case Collective::receive:
      read = 0;
      break;
  }
  require((address_of(transfer.input) | address_of(transfer.output)) % size_of(transfer.type) == 0,
          "buffers must be aligned to their elements");
  const Device& device = use(queue.device());
  Share share = {shared(communicator), queue.shared_from_this(), transfer,
                 std::make_shared<Span>(device_span(device, transfer.input, read)),
                 device_span(device, transfer.output, written)};
  require_in_place_or_apart(share, bytes);
  share.recording = queue.recording;
  thread_group()->shares.push_back(std::move(share));
}

void begin_group() {
  if (!in_group()) thread_group() = new Group;
  ++thread_group()->depth;
}

bool in_group() { return thread_group() != nullptr; }

bool end_group() {
  require(in_group(), "no group was started");
  if (--thread_group()->depth > 0) return true;
  const std::unique_ptr<Group> group(thread_group());
  thread_group() = nullptr;
  std::for_each(group->shares.begin(), group->shares.end(), announce);

  bool finished = true;
  int timeout_status = 0;
  for (const auto& communicator : communicators_in(*group)) {
    timeout_status = communicator->timeout_status;
    if (communicator->blocking != Blocking::never) continue;
    if (!communicator->defers_every_call && !sets_up_links(*group, communicator)) continue;
    finished = false;
    communicator->unfinished_call = [part = take_part(*group, communicator)] {
      if (!peers_have_come(*part)) return false;
      submit_group(*part);
      return true;
    };
  }
  if (!wait_until([&] { return peers_have_come(*group); }, peer_timeout_ms())) {
    for (const auto& joining : group->joining) leave(*joining, true);
    decline(timeout_status);
  }
  submit_group(*group);
  return finished;
}

bool as_group(Body body) {
  begin_group();
  try {
    body();
  } catch (...) {
    if (--thread_group()->depth == 0) {
      const std::unique_ptr<Group> group(thread_group());
      thread_group() = nullptr;
      for (const auto& joining : group->joining) leave(*joining, true);
    }
    throw;
  }
  return end_group();
}

bool make_progress(Communicator& communicator) {
  const Condition rest = communicator.unfinished_call;
  if (rest && (communicator.polls++ < setting("polls", 1) || !rest())) return false;
  communicator.polls = 0;
  communicator.unfinished_call = nullptr;
  return true;
}

}  // namespace fake
