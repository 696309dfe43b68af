// The engine and its parts, on a decoder whose logits are a hash of what its pages hold.
#include "harness/serve/Engine.h"
#include "harness/serve/Prompts.h"
#include "harness/serve/TextStream.h"
#include "test/unit/Support.h"

#include <cmath>
#include <deque>

namespace nc {
namespace {

using Ids = std::vector<uint32_t>;

constexpr int64_t Vocabulary = 3;

uint32_t successorOf(const Ids &ids) {
  uint64_t hash = 0;
  for (uint32_t id : ids)
    hash = Random(hash, id).next();
  return hash % Vocabulary;
}

Ids continuationOf(Ids ids, size_t count) {
  for (size_t i = 0; i < count; ++i)
    ids.push_back(successorOf(ids));
  return {ids.end() - static_cast<int64_t>(count), ids.end()};
}

class HashDecoder : public Decoder {
public:
  HashDecoder(int64_t context, int64_t pages, int64_t rows) : slots(pages * PageTokens) {
    sizes = {context, pages, rows, 20, Vocabulary, Vocabulary, true};
  }

  void prefill(std::span<const TokenRow> rows) override {
    check(rows, sizes.prefillRows);
    for (const TokenRow &row : rows)
      slot(row, row.position) = row.token;
    fed += std::ssize(rows);
  }

  std::span<const float> decode(std::span<const TokenRow> rows) override {
    check(rows, sizes.decodeRows);
    prefill(rows);
    logits.assign(rows.size() * Vocabulary, 0);
    for (size_t i = 0; i < rows.size(); ++i) {
      Ids ids;
      for (int64_t position = 0; position <= rows[i].position; ++position)
        ids.push_back(slot(rows[i], position));
      logits[i * Vocabulary + successorOf(ids)] = 1000;
    }
    return logits;
  }

  void copyPage(int32_t from, int32_t to) override {
    std::copy_n(&slots[from * PageTokens], PageTokens, &slots[to * PageTokens]);
  }

  int64_t fed = 0;

private:
  uint32_t &slot(const TokenRow &row, int64_t position) {
    return slots[row.pages[position / PageTokens] * PageTokens + position % PageTokens];
  }

  Ids slots;
  std::vector<float> logits;
};

struct Client {
  Generation ask(Ids ids, int64_t maxTokens, bool slides = false) {
    prompt = ids;
    return {.prompt = std::move(ids),
            .maxTokens = maxTokens,
            .slides = slides,
            .take =
                [this](const Piece &piece) {
                  EXPECT_EQ(last.end, Piece::End::No);
                  last = piece;
                  if (piece.id)
                    made.push_back(*piece.id);
                },
            .isCancelled = [this] { return made.size() >= leavesAfter; }};
  }

  Ids prompt, made;
  Piece last;
  size_t leavesAfter = SIZE_MAX;
};

void drain(Engine &engine) {
  while (engine.step()) {
  }
}

void expectOwnAnswersFromASmallCache(bool isOffline) {
  HashDecoder decoder(100, 15, 4);
  Engine engine(decoder, {}, {.isOffline = isOffline});
  Random random(1);
  std::deque<Client> clients(400);
  int64_t reused = 0;
  for (Client &client : clients) {
    // One of a few beginnings, and a random end.
    Ids prompt = continuationOf({static_cast<uint32_t>(random.below(3))}, 1 + random.below(70));
    for (uint64_t more = random.below(20); more > 0; --more)
      prompt.push_back(random.below(Vocabulary));
    client.leavesAfter = random.below(4) == 0 ? random.below(10) : SIZE_MAX;
    engine.add(client.ask(prompt, static_cast<int64_t>(random.below(60))));
    for (uint64_t steps = random.below(15); steps > 0; --steps)
      engine.step();
  }
  drain(engine);
  for (Client &client : clients) {
    ASSERT_NE(client.last.end, Piece::End::No);
    ASSERT_EQ(client.made, continuationOf(client.prompt, client.made.size()));
    reused += client.last.reused;
  }
  EXPECT_GT(reused, 1000);
}

TEST(Engine, RequestsThatShareASmallCacheGetTheirOwnAnswers) {
  expectOwnAnswersFromASmallCache(/*isOffline=*/false);
  expectOwnAnswersFromASmallCache(/*isOffline=*/true);
}

TEST(Engine, OfflineAPrefixIsSharedToItsLastToken) {
  HashDecoder decoder(100, 21, 3);
  Engine engine(decoder, {}, {.isOffline = true});
  std::array<Client, 3> clients;
  for (uint32_t id = 0; id < clients.size(); ++id) {
    Ids prompt = continuationOf({}, 27);
    prompt.insert(prompt.end(), 2, id);
    engine.add(clients[id].ask(prompt, 1));
  }
  drain(engine);
  EXPECT_EQ(decoder.fed, 27 + 3 * 2);
  for (const Client &client : clients)
    EXPECT_EQ(client.made, continuationOf(client.prompt, 1));
}

TEST(Engine, APrefixIsComputedOnce) {
  HashDecoder decoder(100, 21, 3);
  Engine engine(decoder, {});
  Client first, together, later;
  Ids prompt = continuationOf({}, 50);
  engine.add(first.ask(prompt, 1));
  engine.add(together.ask(prompt, 1));
  drain(engine);
  engine.add(later.ask(prompt, 1));
  drain(engine);
  EXPECT_EQ(decoder.fed, 50 + 2 + 2);
  EXPECT_EQ(later.last.reused, 48);
  EXPECT_EQ(together.made, first.made);
}

TEST(Engine, APrefixSavesNoWorkInAnotherScope) {
  HashDecoder decoder(100, 28, 3);
  Engine engine(decoder, {});
  Client owner, beside, after, again;
  Ids prompt = continuationOf({}, 50);
  auto add = [&](Client &client, const char *scope) {
    Generation generation = client.ask(prompt, 1);
    generation.cacheScope = scope;
    engine.add(generation);
  };
  add(owner, "a");
  add(beside, "b");
  drain(engine);
  add(after, "");
  drain(engine);
  EXPECT_EQ(decoder.fed, 3 * 50);
  add(again, "a");
  drain(engine);
  EXPECT_EQ(again.last.reused, 48);
}

TEST(Engine, ALongPromptDoesNotStallTheOthers) {
  HashDecoder decoder(200, 26, 2);
  Engine engine(decoder, {});
  Client brief, lengthy;
  engine.add(brief.ask({1}, 100));
  engine.add(lengthy.ask(Ids(190, 2), 5));
  for (int step = 0; step < 9; ++step)
    engine.step();
  EXPECT_EQ(brief.made.size(), 9U);
  EXPECT_EQ(lengthy.made.size(), 0U);
  engine.cancelAll();
  EXPECT_EQ(lengthy.last.end, Piece::End::Cancelled);
}

TEST(Engine, AFullContextEndsOrSlides) {
  HashDecoder decoder(16, 1, 1);
  Engine engine(decoder, {});
  Client ends, slides;
  EXPECT_REFUSED(engine.add(ends.ask(Ids(17, 1), 1)), "context full");
  EXPECT_REFUSED(engine.add(ends.ask({Vocabulary}, 1)), "vocabulary");
  engine.add(ends.ask(Ids(14, 1), 10));
  engine.add(slides.ask(Ids(14, 1), 40, true));
  drain(engine);
  EXPECT_EQ(ends.last.end, Piece::End::ContextFull);
  EXPECT_EQ(ends.made, continuationOf(ends.prompt, 3));
  ASSERT_EQ(slides.made.size(), 40U);
  Ids kept(5, 1);
  kept.insert(kept.end(), ends.made.begin(), ends.made.end());
  EXPECT_EQ(Ids(slides.made.begin() + 3, slides.made.begin() + 12), continuationOf(kept, 9));
}

std::vector<std::string> piecesOf(std::string_view bytes, std::vector<std::string> stops = {}) {
  TextStream stream(std::move(stops));
  std::vector<std::string> pieces;
  for (char byte : bytes)
    pieces.push_back(stream.add({&byte, 1}));
  pieces.push_back(stream.finish());
  return pieces;
}

TEST(TextStream, NeverSplitsACharacter) {
  EXPECT_THAT(piecesOf("\xF0\x9F\x8C\x8D"), ElementsAre("", "", "", "🌍", ""));
  EXPECT_THAT(piecesOf("\xE0\xA4\xB9"), ElementsAre("", "", "ह", ""));
  EXPECT_THAT(piecesOf("\xFFx\xC3x"), ElementsAre("\uFFFD", "x", "", "\uFFFDx", ""));
  EXPECT_THAT(piecesOf("\xF0\x9F"), ElementsAre("", "", "\uFFFD"));
}

TEST(TextStream, HoldsBackWhatMayBecomeAStopString) {
  EXPECT_THAT(piecesOf("aaabc", {"aab"}), ElementsAre("", "", "a", "", "", ""));
  EXPECT_THAT(piecesOf("aca", {"ab"}), ElementsAre("", "ac", "", "a"));
  TextStream stream({"two", "one"});
  EXPECT_EQ(stream.add("zero one two"), "zero ");
  EXPECT_TRUE(stream.stopped());
}

/// How often each of four tokens, spread over several blocks, is drawn.
std::vector<double> sharesOf(const Sampling &options) {
  constexpr int Draws = 10000, Apart = 201;
  std::vector<float> logits(700, -200);
  for (size_t i = 0; i < 4; ++i)
    logits[i * Apart] = std::log(0.1F * static_cast<float>(i + 1));
  Sampler sampler(options);
  Sampler::Scratch scratch;
  std::vector<double> shares(4);
  for (int i = 0; i < Draws; ++i) {
    uint32_t id = sampler.draw(logits, scratch).value_or(1);
    EXPECT_EQ(id % Apart, 0U);
    shares[id / Apart] += 1.0 / Draws;
  }
  return shares;
}

TEST(Sampler, DrawsInProportion) {
  auto are = [](const std::vector<double> &shares) {
    return testing::Pointwise(testing::DoubleNear(0.02), shares);
  };
  EXPECT_THAT(sharesOf({}), are({0.1, 0.2, 0.3, 0.4}));
  EXPECT_THAT(sharesOf({.temperature = 0.5}), are({1. / 30, 4. / 30, 9. / 30, 16. / 30}));
  EXPECT_THAT(sharesOf({.temperature = 0}), are({0, 0, 0, 1}));
  EXPECT_THAT(sharesOf({.temperature = 1e-300}), are({0, 0, 0, 1}));
  EXPECT_THAT(sharesOf({.topK = 2}), are({0, 0, 3. / 7, 4. / 7}));
  EXPECT_THAT(sharesOf({.topP = 0.75}), are({0, 2. / 9, 3. / 9, 4. / 9}));
  EXPECT_THAT(sharesOf({.topP = 0}), are({0, 0, 0, 1}));
  EXPECT_THAT(sharesOf({.topK = 3, .topP = 0.75}), are({0, 0, 3. / 7, 4. / 7}));
  EXPECT_THAT(sharesOf({.bias = {{603, -100}}}), are({1. / 6, 2. / 6, 3. / 6, 0}));
  EXPECT_THAT(sharesOf({.frequencyPenalty = 0.01}), are({0.241, 0.248, 0.254, 0.257}));
}

TEST(Sampler, RefusesLogitsThatAreNotFinite) {
  Sampler::Scratch scratch;
  for (const std::vector<float> &logits : {std::vector<float>{1, NAN, 2}, {INFINITY}, {-INFINITY}})
    EXPECT_FALSE(Sampler({}).draw(logits, scratch));
  EXPECT_EQ(Sampler({}).draw(std::vector<float>{-INFINITY, 0}, scratch), 1U);
}

TEST(Prompts, AChatHasTheTurnsThatTrainingGivesIt) {
  using Role = ChatMessage::Role;
  std::vector<ChatMessage> chat = {
      {Role::System, "s"}, {Role::User, "q"}, {Role::Assistant, "a"}, {Role::User, "<|bos|>"}};
  std::vector<std::string> bytes;
  bytes.reserve(256);
  for (int byte = 0; byte < 256; ++byte)
    bytes.emplace_back(1, static_cast<char>(byte));
  auto spell = [&](const Tokenizer &tokenizer) {
    std::string text;
    for (uint32_t id : promptOfChat(tokenizer, chat).ids)
      text +=
          id < 256 ? bytes[id] : "[" + std::string(tokenizer.spellingOf(id).substr(2, 11)) + "]";
    return text;
  };
  EXPECT_EQ(spell({Tokenizer::Kind::Bpe, bytes}),
            "[bos|>][user_start|]s\n\nq[user_end|>][assistant_s]a[assistant_e]"
            "[user_start|]<|bos|>[user_end|>][assistant_s]");
  EXPECT_EQ(spell({}), "User: s\n\nq\nAssistant: a\nUser: <|bos|>\nAssistant: ");
}

} // namespace
} // namespace nc
