#include "harness/serve/Engine.h"

#include "harness/serve/TextStream.h"

#include <algorithm>

namespace nc {

struct Engine::Sequence {
  explicit Sequence(Generation given)
      : request(std::move(given)), tokens(std::move(request.prompt)), sampler(request.sampling),
        text(request.stops), list{.scope = request.cacheScope} {}

  /// The last token's logits are needed, so it is left to `decode`.
  int64_t leftToPrefill() const { return std::ssize(tokens) - 1 - cached; }

  /// Starts again from the last tokens.
  void keepLast(int64_t count) {
    tokens.erase(tokens.begin(), tokens.end() - count);
    cached = 0;
  }

  Generation request;
  std::vector<uint32_t> tokens;
  Sampler sampler;
  TextStream text;
  PageList list;
  /// Counts of tokens.
  int64_t cached = 0, reused = 0, made = 0;
  int64_t reservedPages = 0;
  bool ended = false;
};

Engine::Engine(Decoder &decoder, Tokenizer tokenizer)
    : limits(decoder.limits()), tokenizer(std::move(tokenizer)), decoder(decoder),
      pool(limits.pages) {}

Engine::~Engine() = default;

void Engine::check(const Generation &generation) const {
  const std::vector<uint32_t> &prompt = generation.prompt;
  if (prompt.empty())
    throw Error("the prompt has no token");
  if (std::ssize(prompt) > limits.context && !generation.slides)
    throw ContextFull("context full: the prompt has " + std::to_string(prompt.size()) +
                      " tokens, but the model holds " + std::to_string(limits.context));
  if (uint32_t largest = std::ranges::max(prompt); largest >= limits.vocabulary)
    throw Error("the prompt has the token " + std::to_string(largest) +
                ", but the model's vocabulary has " + std::to_string(limits.vocabulary));
}

void Engine::add(Generation generation) {
  check(generation);
  if (generation.maxTokens <= 0)
    return generation.take({.end = Piece::End::Length});
  Sequence &sequence = waiting.emplace_back(std::move(generation));
  sequence.keepLast(std::min(std::ssize(sequence.tokens), limits.context));
}

void Engine::finish(Sequence &sequence, Piece last) {
  pool.release(sequence.list);
  reserved -= sequence.reservedPages;
  sequence.ended = true;
  last.text += sequence.text.finish();
  last.reused = sequence.reused;
  sequence.request.take(last);
}

void Engine::cancelAll() {
  running.splice(running.end(), waiting);
  for (Sequence &sequence : running)
    if (!sequence.ended)
      finish(sequence, {.end = Piece::End::Cancelled});
  running.clear();
}

bool Engine::step() {
  auto hasEnded = [](const Sequence &sequence) { return sequence.ended; };
  for (Sequences *sequences : {&waiting, &running}) {
    for (Sequence &sequence : *sequences)
      if (sequence.request.isCancelled && sequence.request.isCancelled())
        finish(sequence, {.end = Piece::End::Cancelled});
    sequences->remove_if(hasEnded);
  }
  admit();
  prefill();
  decode();
  running.remove_if(hasEnded);
  return !running.empty() || !waiting.empty();
}

void Engine::admit() {
  while (!waiting.empty() && std::ssize(running) < limits.decodeRows) {
    Sequence &next = waiting.front();
    int64_t more = std::min(next.request.maxTokens - 1, limits.context);
    int64_t pages = pagesFor(std::min(std::ssize(next.tokens) + more, limits.context));
    if (reserved + pages > limits.pages)
      return;
    reserved += next.reservedPages = pages;
    // Rows point into the list while it grows.
    next.list.pages.reserve(pages);
    running.splice(running.end(), waiting, waiting.begin());
  }
}

void Engine::addRow(Sequence &sequence) {
  if (sequence.cached % PageTokens == 0)
    pool.grow(sequence.list);
  rows.push_back({sequence.tokens[sequence.cached], sequence.cached, sequence.list.pages});
  ++sequence.cached;
  // Whoever reuses the page reads it in this step at the earliest, after it has been written.
  pool.publish(sequence.list, std::span(sequence.tokens).first(sequence.cached));
}

void Engine::prefill() {
  rows.clear();
  for (Sequence &sequence : running) {
    std::span known = std::span(sequence.tokens).first(sequence.tokens.size() - 1);
    while (pool.reuse(sequence.list, known)) {
      sequence.cached += PageTokens;
      sequence.reused += sequence.made == 0 ? PageTokens : 0;
    }
    while (sequence.leftToPrefill() > 0 && std::ssize(rows) < limits.prefillRows)
      addRow(sequence);
  }
  decoder.prefill(rows);
}

void Engine::decode() {
  rows.clear();
  std::vector<Sequence *> ready;
  for (Sequence &sequence : running)
    if (sequence.leftToPrefill() == 0) {
      addRow(sequence);
      ready.push_back(&sequence);
    }
  std::span<const float> logits = decoder.decode(rows);
  for (size_t i = 0; i < ready.size(); ++i)
    advance(*ready[i],
            logits.subspan(i * limits.logits, std::min(limits.logits, limits.vocabulary)));
}

void Engine::advance(Sequence &sequence, std::span<const float> logits) {
  const Generation &request = sequence.request;
  std::optional<uint32_t> id = sequence.sampler.draw(logits, scratch);
  if (!id)
    return finish(sequence, {.end = Piece::End::NotFinite});
  if (request.stopsAtEnd && std::ranges::count(endIds, *id) > 0)
    return finish(sequence, {.end = Piece::End::Stopped});

  sequence.tokens.push_back(*id);
  Piece piece{
      id, sequence.text.add(tokenizer.spellingOf(*id, request.opensText && sequence.made == 0))};
  bool isFull = std::ssize(sequence.tokens) > limits.context;
  if (sequence.text.stopped())
    piece.end = Piece::End::Stopped;
  else if (++sequence.made == request.maxTokens)
    piece.end = Piece::End::Length;
  else if (isFull && !request.slides)
    piece.end = Piece::End::ContextFull;
  if (piece.end != Piece::End::No)
    return finish(sequence, std::move(piece));
  request.take(piece);
  if (isFull) {
    pool.release(sequence.list);
    sequence.keepLast((limits.context + 1) / 2);
  }
}

} // namespace nc
