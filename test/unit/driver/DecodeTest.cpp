// Cached logits against those of the whole forward pass. NCC_TEST_TARGET names another target.
#include "driver/commands/OpenCheckpoint.h"
#include "runtime/support/Random.h"
#include "test/unit/Support.h"

#include <cmath>
#include <numeric>

namespace nc {
namespace {

struct Case {
  std::string golden;
  std::vector<Setting> settings;
  std::string arch;
  bool int8 = false;
  double tolerance = 1e-4;
};

struct Sequence {
  std::vector<uint32_t> tokens;
  std::vector<int32_t> pages;
  std::vector<float> expected;
  int64_t fed = 0;

  TokenRow next() {
    TokenRow row{tokens[fed], fed, pages};
    ++fed;
    return row;
  }
};

class Decoding {
public:
  static constexpr int64_t Sequences = 3, PrefillRows = 13;

  explicit Decoding(const Case &given, int64_t context = 0) : tolerance(given.tolerance) {
    std::string golden = "test/golden/" + given.golden;
    std::filesystem::copy(golden + "/config.json", folder / "config.json");
    std::filesystem::copy(golden + "/inputs.safetensors", folder / "model.safetensors");
    InferOptions options{.request = {.model = folder.path(), .threads = 1}, .uncached = true};
    options.compile.verifyEach = true;
    options.compile.decoding.context = context;
    OpenCheckpoint whole(options, {1 << 10}, 1);

    options.uncached = false;
    options.request.threads = 2;
    options.request.settings = given.settings;
    options.compile.arch = given.arch;
    if (const char *target = std::getenv("NCC_TEST_TARGET"))
      options.compile.target = target;
    options.compile.decoding.prefillRows = PrefillRows;
    options.compile.decoding.int8 = given.int8;
    cached.emplace(options, std::vector<int64_t>{1, 8}, Sequences);
    for (const Entry &entry : cached->artifact().entries)
      for (size_t i = 0; entry.name == "decode" && i < entry.arguments.size(); ++i)
        if (entry.arguments[i].name.starts_with("cache."))
          cached->session().fill(entry, i, NAN);
    makeSequences(whole.decoder());
  }

  Decoder &decoder() { return cached->decoder(); }

  /// Feeds the next token of each of these sequences, and returns their logits.
  std::vector<float> decode(const std::vector<Sequence *> &order) {
    std::vector<TokenRow> rows = rowsOf(order);
    std::span<const float> logits = decoder().decode(rows);
    int64_t width = decoder().limits().logits;
    for (size_t i = 0; i < rows.size(); ++i) {
      std::span expected = std::span(order[i]->expected).subspan(rows[i].position * width, width);
      double error = 0, size = 1;
      for (int64_t j = 0; j < width; ++j) {
        error += std::pow(logits[i * width + j] - expected[j], 2);
        size += std::pow(expected[j], 2);
      }
      EXPECT_LE(std::sqrt(error / size), tolerance) << "at position " << rows[i].position;
    }
    return {logits.begin(), logits.end()};
  }

  void prefill(const std::vector<Sequence *> &order) { decoder().prefill(rowsOf(order)); }

  /// Chunks of any size, from any mix of the sequences.
  void feedAtRandom(bool prefills) {
    for (Sequence &sequence : sequences)
      sequence.fed = 0;
    std::vector<Sequence *> order;
    for (Sequence &sequence : sequences)
      for (size_t i = 0; i < sequence.tokens.size(); ++i)
        order.insert(order.begin() + static_cast<int64_t>(random.below(order.size() + 1)),
                     &sequence);
    for (auto next = order.begin(); next != order.end() && !testing::Test::HasFailure();) {
      bool fills = prefills && random.below(2) == 0;
      auto count = static_cast<int64_t>(1 + random.below(fills ? PrefillRows : 8));
      std::vector<Sequence *> chunk(next, next + std::min(count, order.end() - next));
      next += std::ssize(chunk);
      if (fills)
        prefill(chunk);
      else
        decode(chunk);
    }
  }

  std::vector<Sequence> sequences;
  std::optional<OpenCheckpoint> cached;

private:
  static std::vector<TokenRow> rowsOf(const std::vector<Sequence *> &order) {
    std::vector<TokenRow> rows;
    rows.reserve(order.size());
    for (Sequence *sequence : order)
      rows.push_back(sequence->next());
    return rows;
  }

  /// Their pages are interleaved and run backwards.
  void makeSequences(Decoder &whole) {
    const DecoderLimits &limits = whole.limits();
    sequences.resize(Sequences);
    for (int64_t page = Sequences * pagesFor(limits.context); page-- > 0;)
      sequences[page % Sequences].pages.push_back(static_cast<int32_t>(page));
    for (Sequence &sequence : sequences) {
      for (int64_t i = 0; i < limits.context; ++i)
        sequence.tokens.push_back(random.below(limits.vocabulary));
      std::span<const float> logits =
          whole.decode(rowsOf(std::vector<Sequence *>(limits.context, &sequence)));
      sequence.expected.assign(logits.begin(), logits.end());
      sequence.fed = 0;
    }
  }

  TemporaryFolder folder;
  Random random{1};
  double tolerance;
};

class CachedLogits : public testing::TestWithParam<Case> {};

TEST_P(CachedLogits, EqualTheForwardPassUnderAnyChunking) {
  if (!GetParam().arch.empty() && std::getenv("NCC_TEST_TARGET"))
    GTEST_SKIP() << "a case for the CPU";
  Decoding model(GetParam());
  model.feedAtRandom(true);
  model.feedAtRandom(false);
}

const Case Cases[] = {
    {"nanochat-window"},
    {"odd-nanochat"},
    {"jax-muon"},
    {"jax-window-adamw"},
    {"odd-geglu-adamw"},
    {"odd-gpt2"},
    {.golden = "jax-window-adamw", .settings = {{"dtype", "bf16"}}, .tolerance = 0.05},
    {.golden = "odd-gpt2", .settings = {{"dtype", "bf16"}}, .tolerance = 0.05},
    {.golden = "odd-geglu-adamw", .int8 = true, .tolerance = 0.05},
    {.golden = "odd-nanochat", .int8 = true, .tolerance = 0.05},
#if defined(__x86_64__)
    {.golden = "odd-geglu-adamw", .arch = "haswell"},
    {.golden = "odd-gpt2", .settings = {{"dtype", "bf16"}}, .arch = "haswell", .tolerance = 0.05},
    {.golden = "odd-nanochat", .arch = "haswell", .int8 = true, .tolerance = 0.05},
#endif
};

INSTANTIATE_TEST_SUITE_P(Golden, CachedLogits, testing::ValuesIn(Cases), [](const auto &info) {
  const Case &own = info.param;
  std::string name = own.golden + (own.settings.empty() ? "" : "_bf16") +
                     (own.int8 ? "_int8" : "") + (own.arch.empty() ? "" : "_" + own.arch);
  std::ranges::replace(name, '-', '_');
  return name;
});

const Case SmearAndWindow{"jax-window-adamw"};

TEST(Decode, APromptOfEightInAnyPieces) {
  Decoding model(SmearAndWindow, 16);
  Sequence &only = model.sequences[0];
  for (const std::vector<size_t> &pieces :
       {std::vector<size_t>{8}, {3, 5}, {1, 7}, std::vector<size_t>(8, 1)}) {
    only.fed = 0;
    for (size_t count : pieces)
      model.decode(std::vector(count, &only));
  }
}

TEST(Decode, AFullContextRefusesTheNextTokenAndWritesOnlyItsOwnSlots) {
  Decoding model(SmearAndWindow, 16);
  Sequence &only = model.sequences[1];
  const Entry &entry = model.cached->artifact().entries.back();
  auto expectWritten = [&](int64_t tokens) {
    for (size_t i = 0; i < entry.arguments.size(); ++i) {
      if (!entry.arguments[i].name.starts_with("cache."))
        continue;
      TensorView cache = model.cached->session().argument(entry, i);
      std::span<const float> values = cache.as<float>();
      for (int64_t at = 0; at < std::ssize(values); ++at) {
        int64_t row = at / cache.shape[3], page = row / PageTokens / cache.shape[1];
        ASSERT_EQ(!std::isnan(values[at]), page == only.pages[0] && row % PageTokens < tokens);
      }
    }
  };
  for (int64_t tokens = 1; tokens <= 16; ++tokens) {
    if (tokens % 2 == 0)
      model.prefill({&only});
    else
      model.decode({&only});
    expectWritten(tokens);
  }
  TokenRow past{0, 16, only.pages};
  EXPECT_REFUSED(model.decoder().decode({&past, 1}), "context full");
  EXPECT_REFUSED(model.decoder().prefill({&past, 1}), "context full");
  expectWritten(16);
}

TEST(Decode, ACopyOfAPageServesAsTheOriginal) {
  Decoding model(SmearAndWindow, 16);
  if (!model.decoder().limits().copiesPages)
    GTEST_SKIP() << "only the CPU copies pages";
  Sequence &first = model.sequences[0];
  model.prefill(std::vector(9, &first));
  Sequence second = first;
  second.pages = model.sequences[1].pages;
  model.decoder().copyPage(first.pages[0], second.pages[0]);
  EXPECT_EQ(model.decode({&first}), model.decode({&second}));
}

TEST(Decode, OtherRowsChangeNoBit) {
  if (std::getenv("NCC_TEST_TARGET"))
    GTEST_SKIP() << "only the CPU promises this";
  for (const Case &given : Cases) {
    Decoding model(given);
    Sequence *own = &model.sequences[0], *other = &model.sequences[1];
    std::vector<float> alone, beside;
    while (own->fed < 23)
      alone = model.decode({own});
    own->fed = 0;
    model.prefill(std::vector(13, own));
    while (own->fed < 23)
      beside = model.decode({own, other});
    beside.resize(alone.size());
    EXPECT_EQ(alone, beside) << given.golden << (given.int8 ? " in int8" : "");
  }
}

} // namespace
} // namespace nc
