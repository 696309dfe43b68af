#include "harness/serve/Decoder.h"

#include "harness/train/LanguageModel.h"
#include "runtime/Machine.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <sys/mman.h>
#include <unistd.h>

namespace nc {

void Decoder::check(std::span<const TokenRow> rows, int64_t most) const {
  if (std::ssize(rows) > most)
    throw Error("a step takes at most " + std::to_string(most) + " tokens");
  for (const TokenRow &row : rows) {
    if (row.position >= sizes.context)
      throw Error("context full: the model holds " + std::to_string(sizes.context) + " tokens");
    auto exists = [&](int32_t page) { return page >= 0 && page < sizes.pages; };
    if (row.position < 0 || std::ssize(row.pages) < pagesFor(row.position + 1) ||
        !std::ranges::all_of(row.pages, exists))
      throw Error("a token has no place in the cache");
  }
}

namespace {

/// Applies `madvise` to the whole pages of memory within a tensor.
void advise(const TensorView &tensor, int advice) {
  auto size = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void *first = const_cast<char *>(tensor.bytes.data());
  size_t bytes = tensor.bytes.size();
  if (std::align(size, size, first, bytes))
    madvise(first, bytes / size * size, advice);
}

/// One entry, and the tensors that its rows are written to.
class StepEntry {
public:
  StepEntry(Session &session, const Entry &entry)
      : entry(entry), session(session), tokens(input("tokens")), positions(input("positions")),
        pages(input("pages")) {
    if (tokens.value.shape != std::vector<int64_t>{1, rows()})
      throw Error("decoding needs tokens of the shape [batch, time]");
  }

  struct Input {
    size_t index;
    const TensorInfo &info;
    HostTensor value;
  };

  int64_t rows() const { return positions.value.shape[0]; }

  /// The rows that are left over stand at position -1, which neither writes nor reads a cache.
  void run(std::span<const TokenRow> given) {
    std::ranges::fill(positions.value.as<int32_t>(), -1);
    std::ranges::fill(tokens.value.as<uint32_t>(), given.front().token);
    for (size_t i = 0; i < given.size(); ++i) {
      tokens.value.as<uint32_t>()[i] = given[i].token;
      positions.value.as<int32_t>()[i] = static_cast<int32_t>(given[i].position);
      std::ranges::copy(given[i].pages.first(pagesFor(given[i].position + 1)),
                        &pages.value.as<int32_t>()[i * pages.value.shape[1]]);
    }
    for (const Input *each : {&tokens, &positions, &pages})
      session.set(entry, each->index, each->value.view());
    session.run(entry);
  }

  const Entry &entry;
  Session &session;
  Input tokens, positions, pages;

private:
  Input input(const std::string &name) const {
    std::optional<size_t> index = findTensor(entry.arguments, name);
    if (!index || entry.arguments[*index].type != ElementType::I32)
      throw Error("decoding needs a forward that takes '" + name + "' in i32");
    const TensorInfo &info = entry.arguments[*index];
    return {*index, info, HostTensor(info.type, info.shape)};
  }
};

class CachedDecoder final : public Decoder {
public:
  CachedDecoder(const Artifact &artifact, Session &session)
      : session(session), prepare(findEntry(artifact, "prepare")), onHost(isForCpu(artifact)) {
    std::vector<const Entry *> entries;
    for (const Entry &entry : artifact.entries) {
      entries.push_back(&entry);
      if (entry.name == "prepare")
        continue;
      StepEntry step(session, entry);
      (entry.name.starts_with("prefill") ? fillers : steps).emplace(step.rows(), std::move(step));
    }
    readLimits(largest());
    session.prepare(entries);
  }

  void load(const ParameterLoader &loader) override {
    loader(largest().entry);
    if (!prepare)
      return;
    loader(*prepare);
    session.run(*prepare);
  }

  void dropUnpacked() override {
    for (size_t i = 0; onHost && prepare && i < prepare->arguments.size(); ++i)
      if (!findTensor(largest().entry.arguments, prepare->arguments[i].name))
        advise(session.argument(*prepare, i), MADV_DONTNEED);
  }

  void prefill(std::span<const TokenRow> rows) override {
    check(rows, sizes.prefillRows);
    while (!fillers.empty() && !rows.empty()) {
      StepEntry &step = fillerFor(std::ssize(rows));
      size_t count = std::min<size_t>(rows.size(), step.rows());
      step.run(rows.first(count));
      rows = rows.subspan(count);
    }
  }

  std::span<const float> decode(std::span<const TokenRow> rows) override {
    check(rows, sizes.decodeRows);
    if (rows.empty())
      return {};
    StepEntry &step = steps.lower_bound(std::ssize(rows))->second;
    step.run(rows);
    return session.result(step.entry, logits).as<float>().first(rows.size() * sizes.logits);
  }

  void copyPage(int32_t from, int32_t to) override {
    forHostCaches([&](const TensorView &cache) {
      size_t bytes = cache.bytes.size() / sizes.pages;
      char *pages = const_cast<char *>(cache.bytes.data());
      std::copy_n(pages + from * bytes, bytes, pages + to * bytes);
    });
  }

  void claimMemory() override {
    forHostCaches([](const TensorView &cache) { advise(cache, MADV_POPULATE_WRITE); });
  }

private:
  void forHostCaches(const std::function<void(const TensorView &)> &visit) {
    const Entry &entry = steps.begin()->second.entry;
    for (const TensorInfo &result : entry.results)
      if (onHost && result.replaces)
        visit(session.argument(entry, *result.replaces));
  }

  const StepEntry &largest() const { return steps.rbegin()->second; }

  /// The entry for the first of so many tokens that leaves the fewest rows idle.
  StepEntry &fillerFor(int64_t count) {
    auto &[fewest, shortest] = *fillers.begin();
    if (auto &[most, longest] = *fillers.rbegin(); most > fewest && most - count < fewest)
      return longest;
    // For a few tokens, logits that nobody reads cost less than the idle rows of a whole chunk.
    auto step = steps.lower_bound(count);
    return step != steps.end() && 4 * step->first <= fewest ? step->second : shortest;
  }

  void readLimits(const StepEntry &step) {
    const std::vector<TensorInfo> &results = step.entry.results;
    logits = findTensor(results, "logits").value_or(results.size());
    if (logits == results.size() || results[logits].type != ElementType::F32 ||
        results[logits].shape != std::vector<int64_t>{1, step.rows(), results[logits].shape.back()})
      throw Error("decoding needs a forward that gives 'logits' in f32 [batch, time, vocabulary]");
    auto limitOf = [](const StepEntry::Input &input) {
      return input.info.range ? input.info.range->second : int64_t{INT32_MAX};
    };
    int64_t width = results[logits].shape.back();
    sizes = {.context = limitOf(step.positions),
             .pages = limitOf(step.pages),
             .decodeRows = step.rows(),
             .prefillRows = fillers.empty() ? limitOf(step.positions) : fillers.rbegin()->first,
             .logits = width,
             .vocabulary = step.tokens.info.range ? limitOf(step.tokens) : width,
             .copiesPages = onHost};
  }

  Session &session;
  /// Null if nothing is packed.
  const Entry *prepare;
  bool onHost;
  /// By their numbers of rows. A model without caches has no fillers.
  std::map<int64_t, StepEntry> fillers, steps;
  size_t logits = 0;
};

/// Its pages hold the tokens themselves.
class UncachedDecoder final : public Decoder {
public:
  UncachedDecoder(const Entry &entry, Session &session, int64_t sequences, int64_t context)
      : entry(entry), forward(session, entry, "logits"), batch(forward.rows(), forward.length()) {
    if (context > forward.length())
      throw Error("a context of " + std::to_string(context) + " is beyond the model's " +
                  std::to_string(forward.length()) + " positions");
    const std::vector<int64_t> &shape =
        entry.results[findTensor(entry.results, "logits").value_or(0)].shape;
    if (shape.size() != 3 || shape[0] != forward.rows() || shape[1] != forward.length())
      throw Error("decoding needs a forward that gives 'logits' in f32 [batch, time, vocabulary]");
    context = context ? context : forward.length();
    sizes = {.context = context,
             .pages = sequences * pagesFor(context),
             .decodeRows = sequences,
             .prefillRows = context,
             .logits = shape[2],
             .vocabulary = forward.vocabulary().value_or(shape[2])};
    tokens.resize(sizes.pages * PageTokens);
  }

  void load(const ParameterLoader &loader) override { loader(entry); }

  void prefill(std::span<const TokenRow> rows) override {
    check(rows, sizes.prefillRows);
    remember(rows);
  }

  std::span<const float> decode(std::span<const TokenRow> rows) override {
    check(rows, sizes.decodeRows);
    remember(rows);
    logits.resize(rows.size() * sizes.logits);
    std::span<const float> all;
    // One run serves a token and those of its sequence that come just before it.
    for (size_t i = rows.size(); i-- > 0;) {
      if (all.empty() || rows[i].pages.data() != rows[i + 1].pages.data() ||
          rows[i].position > rows[i + 1].position)
        all = run(rows[i]);
      std::ranges::copy(all.subspan(rows[i].position * sizes.logits, sizes.logits),
                        &logits[i * sizes.logits]);
    }
    return logits;
  }

private:
  uint32_t &tokenAt(const TokenRow &row, int64_t position) {
    return tokens[row.pages[position / PageTokens] * PageTokens + position % PageTokens];
  }

  void remember(std::span<const TokenRow> rows) {
    for (const TokenRow &row : rows)
      tokenAt(row, row.position) = row.token;
  }

  std::span<const float> run(const TokenRow &last) {
    std::span<uint32_t> line = batch.tokens.as<uint32_t>();
    std::ranges::fill(line, 0);
    for (int64_t position = 0; position <= last.position; ++position)
      line[position] = tokenAt(last, position);
    return forward.run(batch);
  }

  const Entry &entry;
  TokenEntry forward;
  Batch batch;
  std::vector<uint32_t> tokens;
  std::vector<float> logits;
};

} // namespace

std::unique_ptr<Decoder> createDecoder(const Artifact &artifact, Session &session,
                                       int64_t sequences, int64_t context) {
  if (const Entry *forward = findEntry(artifact, "forward"))
    return std::make_unique<UncachedDecoder>(*forward, session, sequences, context);
  return std::make_unique<CachedDecoder>(artifact, session);
}

} // namespace nc
