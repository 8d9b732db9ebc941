#include "server.hpp"

#include <algorithm>

namespace llama {
namespace {

/// A request asks for its next page this many steps early. It can then go on decoding while another
/// request is swapped out to make room.
constexpr int steps_ahead = 4;

}  // namespace

int Server::Active::lacking() const {
  const int wanted = pages_for(static_cast<int>(request->tokens.size()) + steps_ahead);
  return std::min(wanted, request->most_pages()) - static_cast<int>(pages.size());
}

Server::Server(Model& model, Cache& cache, std::span<Request> requests, int batch,
               std::vector<int> ends_of_text)
    : model_(model),
      cache_(cache),
      waiting_(requests),
      batch_(batch),
      ends_of_text_(std::move(ends_of_text)) {}

Server::Step Server::step() {
  end_swaps(/*wait=*/false);
  if (make_room()) let_in();

  Step step;
  Batch batch;
  std::vector<Active*> members;
  for (Active& active : active_) {
    const int length = static_cast<int>(active.request->tokens.size());
    step.beside_a_swap = step.beside_a_swap || active.swap;
    if (!active.running() || pages_for(length) > std::ssize(active.pages)) continue;
    members.push_back(&active);
    batch.rows.push_back(
        {active.request->tokens.back(), length - 1, static_cast<int>(batch.tables.size())});
    batch.tables.insert(batch.tables.end(), active.pages.begin(), active.pages.end());
    if (length == active.request->prompt_length) step.prompt_tokens += length;
  }
  if (members.empty()) {
    end_swaps(/*wait=*/true);
    return {};
  }

  for (const int token : model_.decode(cache_.view(), batch)) {
    const Active& active = *members[step.tokens++];
    Request& request = *active.request;
    const bool ends = std::ranges::count(ends_of_text_, token) != 0;
    if (!ends) request.tokens.push_back(token);
    request.finished = ends || std::ssize(request.tokens) == request.most_length;
    if (request.finished) cache_.release(active.pages);
  }
  active_.remove_if([](const Active& active) { return active.request->finished; });
  return step;
}

void Server::end_swaps(bool wait) {
  for (Active& active : active_) {
    if (active.swap && (wait || active.swap->done.done())) {
      cache_.finish(*std::exchange(active.swap, {}));
    }
  }
}

// The oldest running request is served first and never swapped out, so one always makes progress.
// True if every running request has its pages.
bool Server::make_room() {
  int lacking = 0, coming = 0;
  std::vector<Active*> running;
  for (Active& active : active_) {
    if (active.swap && active.swap->out) coming += static_cast<int>(active.swap->sources.size());
    if (!active.running()) continue;
    cache_.grow(active.pages, std::min(active.lacking(), cache_.free()));
    lacking += active.lacking();
    running.push_back(&active);
  }
  const bool enough = lacking == 0;
  for (; lacking > coming && running.size() > 1; running.pop_back()) {
    Active& youngest = *running.back();
    lacking -= youngest.lacking();
    coming += static_cast<int>(youngest.pages.size());
    pages_swapped_out_ += static_cast<int>(youngest.pages.size());
    youngest.swap = cache_.swap(youngest.pages, /*out=*/true);
    youngest.on_device = false;
  }
  return enough;
}

// Swapped requests come back before new ones start. Each leaves a free page for every request
// ahead of it, or it would soon have to leave again.
void Server::let_in() {
  int ahead = 0, promised = 0;
  const auto fits = [&](const Active& active) {
    return std::ssize(active.pages) + active.lacking() + ahead <= cache_.free();
  };
  for (const Active& active : active_) ahead += active.on_device ? 1 : 0;
  for (Active& active : active_) {
    promised += active.request->most_pages();
    if (active.on_device) continue;
    if (active.swap || !fits(active)) return;
    active.swap = cache_.swap(active.pages, /*out=*/false);
    active.on_device = true;
    ++ahead;
  }
  for (; !waiting_.empty() && active_.size() < batch_; waiting_ = waiting_.subspan(1), ++ahead) {
    Active next{&waiting_.front()};
    promised += next.request->most_pages();
    // While all can reach their full length on the device, none need leave room for the others.
    if (promised > cache_.most_promised() || (promised > cache_.capacity() && !fits(next))) return;
    cache_.grow(next.pages, next.lacking());
    read_prompt(active_.emplace_back(std::move(next)));
  }
}

// A prompt is read by itself, in pieces that depend on its length alone, so its arithmetic is the
// same under any budget. Its last token is left to a decode step, which also chooses the next.
void Server::read_prompt(const Active& active) const {
  const int count = active.request->prompt_length - 1;
  const int pieces = (count + most_prompt_rows - 1) / most_prompt_rows;
  for (int left = pieces, position = 0; left > 0; --left) {
    Batch batch{{}, active.pages};
    for (const int end = position + (count - position) / left; position < end; ++position) {
      batch.rows.push_back({active.request->tokens[position], position, 0});
    }
    model_.read_prompt(cache_.view(), batch);
  }
}

}  // namespace llama
