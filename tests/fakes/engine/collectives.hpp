// Collectives among ranks of one process.
#pragma once

#include "fakes/engine/numbers.hpp"
#include "fakes/engine/queue.hpp"

#pragma GCC visibility push(default)
namespace fake {

struct Clique;

/// When a call outside a group waits on the host for the other ranks to make theirs.
enum class Blocking {
  first_use,  // while links are set up
  always,
  never,  // it reports "in progress" instead, and is queued by a later `make_progress`
};

struct Communicator : Object {
  std::shared_ptr<Clique> clique;
  int rank = 0, size = 0;
  Blocking blocking = Blocking::first_use;
  int timeout_status = 0;          // of a call whose peers never come
  bool times_out = false;          // whether queued work does too, losing its device
  bool defers_every_call = false;  // if it never blocks: also those that set up no link
  bool pairs_captures = false;     // ranks must replay graphs from the same round of capture
  bool aborted = false, finalized = false;
  int polls = 0;
  Condition unfinished_call;  // does what is left of it, and says whether that was all
  Mark last;
};

enum class Collective {
  all_reduce,
  reduce,
  broadcast,
  all_gather,
  reduce_scatter,
  all_to_all,
  send,
  receive
};

/// `count` is the elements in one rank's share, and `peer` is the root where there is one.
struct Transfer {
  Collective collective;
  const void* input = nullptr;
  const void* output = nullptr;
  std::uint64_t count = 0;
  Type type = Type::u8;
  Reduction reduction = Reduction::sum;
  int peer = 0;
  std::uint64_t capture = 0;  // if captured: its place among the captured ones, from 1
};

/// Fills an id. Its last bytes matter, so an id that was cut short is refused.
void make_clique_id(void* id, std::size_t bytes);
std::shared_ptr<Clique> clique_with_id(const void* id, std::size_t bytes);
std::shared_ptr<Clique> new_clique();

/// Joins a clique. The wait for the other ranks happens when the enclosing group ends.
Communicator& join(void** handle, const std::shared_ptr<Clique>& clique, int rank, int size,
                   Context& context, Blocking blocking, int timeout_status);
/// Waits for its work unless it is aborted, in which case that work ends without results.
void leave(Communicator& communicator, bool abort);

/// Tells the other ranks that this one needs nothing more from them.
void disconnect(const Communicator& communicator);
/// With `rank_processes`, blocks until every rank has disconnected.
void wait_for_other_ranks(const Communicator& communicator);

/// Issues a transfer when the enclosing group ends.
void transfer(Communicator& communicator, Queue& queue, const Transfer& transfer);
void begin_group();
/// Returns false if a communicator that never blocks has the call in progress.
bool end_group();
bool in_group();
/// Runs `body` as a group of its own, or as part of the caller's.
bool as_group(Body body);
bool make_progress(Communicator& communicator);

}  // namespace fake
#pragma GCC visibility pop
