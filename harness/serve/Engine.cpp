#include "harness/serve/Engine.h"

#include "harness/serve/TextStream.h"

#include <algorithm>

namespace nc {

struct Engine::Sequence {
  Sequence(Generation given, Calculator calculator)
      : request(std::move(given)), tokens(std::move(request.prompt)), sampler(request.sampling),
        calculator(std::move(calculator)), text(request.stops), list{.scope = request.cacheScope},
        next(request.scoresFrom > 0 ? request.scoresFrom : std::ssize(tokens)) {}

  /// The logits after the token before `next` are needed, so it is left to `decode`.
  int64_t leftToPrefill() const { return next - 1 - cached; }
  int64_t leftToDecode() const { return std::ssize(tokens) - next + (request.maxTokens > 0); }

  /// Starts again from the last tokens.
  void keepLast(int64_t count) {
    tokens.erase(tokens.begin(), tokens.end() - count);
    cached = 0;
    next = count;
  }

  Generation request;
  std::vector<uint32_t> tokens;
  Sampler sampler;
  Calculator calculator;
  TextStream text;
  PageList list;
  /// The position of the next token to score or to draw.
  int64_t next;
  /// Counts of tokens.
  int64_t cached = 0, reused = 0, made = 0;
  /// Those of the cached tokens that do not wait for this step to run.
  int64_t written = 0;
  int64_t reservedPages = 0;
  bool ended = false;
};

Engine::Engine(Decoder &decoder, Tokenizer tokenizer, const EngineOptions &options)
    : limits(decoder.limits()), tokenizer(std::move(tokenizer)),
      endIds(options.endIds.value_or(this->tokenizer.endIds())),
      calculator(options.calculates ? Calculator(this->tokenizer, limits.vocabulary)
                                    : Calculator()),
      isOffline(options.isOffline), decoder(decoder), pool(limits.pages) {}

Engine::~Engine() = default;

void Engine::check(const Generation &generation) const {
  const std::vector<uint32_t> &prompt = generation.prompt;
  if (prompt.empty())
    throw Error("the prompt has no token");
  bool onlyScores = generation.scoresFrom > 0 && generation.maxTokens <= 0;
  if (std::ssize(prompt) - onlyScores > limits.context && !generation.slides)
    throw ContextFull("context full: the prompt has " + std::to_string(prompt.size()) +
                      " tokens, but the model holds " + std::to_string(limits.context));
  if (uint32_t largest = std::ranges::max(prompt); largest >= limits.vocabulary)
    throw Error("the prompt has the token " + std::to_string(largest) +
                ", but the model's vocabulary has " + std::to_string(limits.vocabulary));
}

void Engine::add(Generation generation) {
  check(generation);
  if (generation.scoresFrom >= std::ssize(generation.prompt))
    generation.scoresFrom = 0;
  if (generation.maxTokens <= 0 && generation.scoresFrom == 0)
    return generation.take({.end = Piece::End::Length});
  Sequence &sequence = waiting.emplace_back(std::move(generation), calculator);
  sequence.calculator.readPrompt(sequence.tokens);
  if (sequence.request.slides && std::ssize(sequence.tokens) > limits.context)
    sequence.keepLast(limits.context);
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
  if (!prefill() || !isOffline)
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

bool Engine::shareLastPage(const Sequence &donor, Sequence &sequence) {
  if (sequence.cached % PageTokens != 0 || donor.list.scope != sequence.list.scope)
    return true;
  int64_t most = std::min({sequence.next - 1, donor.next - 1, sequence.cached + PageTokens - 1});
  auto own = sequence.tokens.begin();
  int64_t shared = std::mismatch(own, own + most, donor.tokens.begin()).first - own;
  // One token, such as a BOS, is not worth the wait.
  if (shared <= sequence.cached + 1)
    return true;
  if (donor.written < shared)
    return false;
  pool.grow(sequence.list);
  decoder.copyPage(donor.list.pages[sequence.cached / PageTokens], sequence.list.pages.back());
  sequence.cached = sequence.written = shared;
  return true;
}

bool Engine::prefill() {
  rows.clear();
  const Sequence *previous = nullptr;
  for (Sequence &sequence : running) {
    sequence.written = sequence.cached;
    std::span known = std::span(sequence.tokens).first(sequence.next - 1);
    while (pool.reuse(sequence.list, known)) {
      sequence.cached += PageTokens;
      sequence.reused += sequence.made == 0 ? PageTokens : 0;
    }
    const Sequence *donor = std::exchange(previous, &sequence);
    if (donor && isOffline && limits.copiesPages && !shareLastPage(*donor, sequence))
      continue;
    while (sequence.leftToPrefill() > 0 && std::ssize(rows) < limits.prefillRows)
      addRow(sequence);
  }
  decoder.prefill(rows);
  return std::ranges::any_of(running, &Sequence::leftToPrefill);
}

void Engine::decode() {
  rows.clear();
  // Each sequence gets a row, and those that score their prompts take the rest.
  int64_t spare = limits.decodeRows - std::ranges::count(running, 0, &Sequence::leftToPrefill);
  std::vector<Sequence *> owners;
  for (Sequence &sequence : running) {
    if (sequence.leftToPrefill() > 0)
      continue;
    int64_t more = std::min(spare, sequence.leftToDecode() - 1);
    spare -= more;
    for (int64_t i = 0; i <= more; ++i) {
      addRow(sequence);
      owners.push_back(&sequence);
    }
  }
  std::span<const float> logits = decoder.decode(rows);
  for (size_t i = 0; i < owners.size(); ++i)
    if (!owners[i]->ended)
      advance(*owners[i], logits.subspan(i * limits.logits, limits.logits));
}

void Engine::advance(Sequence &sequence, std::span<const float> logits) {
  const Generation &request = sequence.request;
  Piece piece{.isPrompt = sequence.next < std::ssize(sequence.tokens)};
  piece.id = piece.isPrompt ? sequence.tokens[sequence.next] : sequence.calculator.takeForced();
  piece.isForced = piece.id && !piece.isPrompt;
  if (!piece.id)
    piece.id =
        sequence.sampler.draw(logits.first(std::min(limits.logits, limits.vocabulary)), scratch);
  bool needsScore = request.scores || piece.isPrompt;
  if (piece.id && needsScore)
    piece.score = Sampler::score(logits, *piece.id, request.scores.value_or(0), scratch);
  if (!piece.id || (needsScore && !piece.score))
    return finish(sequence, {.end = Piece::End::NotFinite});
  ++sequence.next;

  uint32_t id = *piece.id;
  if (piece.isPrompt) {
    if (sequence.leftToDecode() > 0)
      return request.take(piece);
    piece.end = Piece::End::Length;
    return finish(sequence, std::move(piece));
  }
  if (request.stopsAtEnd && std::ranges::count(endIds, id) > 0)
    return finish(sequence, {.end = Piece::End::Stopped, .endId = id, .score = piece.score});
  sequence.tokens.push_back(id);
  sequence.calculator.read(id);
  piece.text = sequence.text.add(tokenizer.spellingOf(id, request.opensText && sequence.made == 0));
  emit(sequence, std::move(piece));
}

void Engine::emit(Sequence &sequence, Piece piece) {
  const Generation &request = sequence.request;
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
