#include "harness/data/DataState.h"
#include "harness/train/LanguageModel.h"
#include "runtime/support/Json.h"
#include "runtime/support/Random.h"
#include "test/unit/harness/DataFixture.h"

#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <set>

namespace nc {
namespace {

TEST_F(Data, WindowsStartAtEveryOffsetThatFits) {
  Corpus corpus = corpusOf("abcdefgh");
  Batch batch = BatchLoader(corpus, {8, 8}, {.rows = 200, .length = 3}, {}).next();
  std::set<int> firsts;
  for (size_t i = 0; i < 600; ++i) {
    int input = batch.tokens.as<int32_t>()[i];
    EXPECT_EQ(batch.targets.as<int32_t>()[i], input == 256 ? 'a' : input + 1);
    firsts.insert(batch.tokens.as<int32_t>()[i / 3 * 3]);
  }
  EXPECT_THAT(firsts, ElementsAre('a', 'b', 'c', 'd', 256));
}

TEST_F(Data, CroppingTakesTheLongestThatFitsAndThenCutsTheShortest) {
  Corpus corpus = corpusOf("bbb\n\ncccccccccccc\n\naaaaa", "a.txt", "");
  Batch batch = BatchLoader(corpus, Split::atEnd(corpus), {1, 11, 0, RowMode::Cropped}, {}).next();
  EXPECT_EQ(spell({batch.tokens.as<uint32_t>().begin(), batch.tokens.as<uint32_t>().end()}),
            "^aaaaa^aaaa");
  batch = BatchLoader(corpus, Split::atEnd(corpus), {1, 8, 0, RowMode::Cropped}, {}).next();
  EXPECT_EQ(spell({batch.targets.as<uint32_t>().begin(), batch.targets.as<uint32_t>().end()}),
            "aaaaa^bb");
}

TEST_F(Data, APositionGivesTheSameBatches) {
  std::string text;
  for (int i = 0; i < 3000; ++i)
    text += std::string(i % 23, 'x') + std::to_string(i) + "\n\n";
  Corpus corpus = corpusOf(text, "a.txt", "");
  for (RowMode mode : {RowMode::Windows, RowMode::Packed, RowMode::Cropped}) {
    BatchOptions options{8, 40, 5, mode};
    BatchLoader loader(corpus, Split::atEnd(corpus), options, {});
    for (int step = 0; step < 40; ++step) {
      DataPosition position = loader.position();
      Batch expected = loader.next();
      if (step % 11 != 0)
        continue;
      BatchLoader resumed(corpus, Split::atEnd(corpus), options, position);
      EXPECT_EQ(resumed.next().tokens.bytes, expected.tokens.bytes);
    }
  }
}

std::string chatOf(size_t question, size_t answer) {
  return R"([{"role": "user", "content": ")" + std::string(question, 'q') +
         R"("}, {"role": "assistant", "content": ")" + std::string(answer, 'a') + "\"}]\n";
}

TEST_F(Data, PackingKeepsTextsWholeWhereTheyFit) {
  Corpus corpus = corpusOf("aaaa\n\nbb\n\nccccc\n\nd", "a.txt", "");
  Batch batch = BatchLoader(corpus, Split::atEnd(corpus), {2, 8, 0, RowMode::Packed}, {}).next();
  std::string rows =
      spell({batch.tokens.as<uint32_t>().begin(), batch.tokens.as<uint32_t>().end()});
  for (const char *text : {"^aaaa", "^bb", "^ccccc", "^d"})
    EXPECT_THAT(rows, HasSubstr(text));
}

TEST_F(Data, TheSeedAndTheEpochDecideTheOrder) {
  std::string chats;
  for (int i = 1; i < 20; ++i)
    chats += chatOf(1, i);
  Corpus corpus = corpusOf(chats, "a.jsonl");
  auto epochs = [&](uint64_t seed) {
    BatchLoader loader(corpus, Split::atEnd(corpus), {20, 40, seed, RowMode::Packed}, {});
    return std::vector{loader.next().targets.bytes, loader.next().targets.bytes};
  };
  EXPECT_EQ(epochs(1), epochs(1));
  EXPECT_NE(epochs(1)[0], epochs(1)[1]);
  EXPECT_NE(epochs(1)[0], epochs(2)[0]);
}

TEST_F(Data, AChatMayHaveOneTokenMoreThanARow) {
  Corpus corpus = corpusOf(chatOf(3, 1) + chatOf(9, 1), "a.jsonl");
  EXPECT_EQ(BatchLoader(corpus, Split::atEnd(corpus), {1, 8, 0, RowMode::Packed}, {}).tokens(), 9);
  EXPECT_REFUSED(BatchLoader(corpus, Split::atEnd(corpus), {1, 7, 0, RowMode::Packed}, {}),
                 "the shortest needs a length of 8, and the longest 14");
}

TEST_F(Data, WholeDocumentsOfEachKindAreHeldOut) {
  std::string chats;
  std::string texts;
  for (int i = 0; i < 40; ++i) {
    chats += chatOf(3, 2);
    texts += std::string(999, 'x') + "\n\n";
  }
  Corpus both({{folder.write("a.txt", texts), folder.write("a.jsonl", chats)}, ""}, tokenizer, 1);
  EXPECT_EQ(holdOut(both, tokenizer, 16), (Split{38'000, 40'380}));
  // Beside chats, a text is not cut. Alone, it has to be.
  Corpus oneText({{folder / "a.jsonl", folder / "a.txt"}}, tokenizer, 1);
  EXPECT_EQ(holdOut(oneText, tokenizer, 16), (Split{oneText.size(), 380}));
  EXPECT_EQ(holdOut(corpusOf(std::string(999, 'x')), tokenizer, 16).text, 950);
  EXPECT_EQ(holdOut(corpusOf(texts.substr(0, 5005), "a.txt", ""), tokenizer, 16).text, 4000);
  tokenizer = Tokenizer();
  EXPECT_EQ(holdOut(corpusOf(texts + "y", "a.txt", ""), tokenizer, 16).text, 39 * 1001);
}

/// A random mix of files. Each character occurs once in it, so that a token shows where it is from.
class Mix : public Data, public testing::WithParamInterface<int> {
protected:
  using Counts = std::map<int32_t, int>;
  static constexpr int32_t Characters = 0xA000 - 0x1000;

  static std::string characterOf(uint32_t id) {
    id += 0x1000;
    return {static_cast<char>(0xE0 | id >> 12), static_cast<char>(0x80 | (id >> 6 & 63)),
            static_cast<char>(0x80 | (id & 63))};
  }

  Mix() {
    std::vector<std::string> pieces;
    pieces.reserve(Characters + 1);
    for (int32_t id = 0; id < Characters; ++id)
      pieces.push_back(characterOf(id));
    pieces.emplace_back("\uFFFD");
    tokenizer = {Tokenizer::Kind::Characters, pieces};
    bos = static_cast<int32_t>(tokenizer.idOf(Special::Bos));
  }

  std::string say(uint64_t size, bool counts, std::vector<int32_t> &counted) {
    std::string text;
    for (; size > 0; --size, ++used) {
      text += characterOf(used);
      if (counts)
        counted.push_back(used);
    }
    return text;
  }

  Json makeText() {
    std::vector<int32_t> counted = {bos};
    Json text = say(1 + random.below(random.below(20) ? length : 20 * length), true, counted);
    for (int32_t id : counted)
      ++expected[id];
    return text;
  }

  Json makeChat() {
    auto idOf = [&](Special token) { return static_cast<int32_t>(tokenizer.idOf(token)); };
    Json chat;
    std::vector<int32_t> counted;
    int32_t first = used;
    int64_t markers = 1;
    for (uint64_t turns = 1 + random.below(2); turns > 0; --turns, markers += 4) {
      bool counts = random.below(5) > 0;
      auto some = [&] { return random.below(length / 4); };
      chat.push_back({{"role", "user"}, {"content", say(1 + some(), false, counted)}});
      Json parts = Json::array({say(some(), counts, counted)});
      if (random.below(4) == 0) {
        parts.push_back({{"type", "python"}, {"text", say(some(), counts, counted)}});
        parts.push_back({{"type", "python_output"}, {"text", say(some(), false, counted)}});
        markers += 4;
        if (counts)
          counted.insert(counted.end(), {idOf(Special::PythonStart), idOf(Special::PythonEnd)});
      }
      if (counts)
        counted.push_back(idOf(Special::AssistantEnd));
      chat.push_back({{"role", "assistant"}, {"content", parts}, {"weight", counts}});
    }
    if (used - first + markers <= length + 1)
      for (int32_t id : counted)
        ++expected[id];
    return chat;
  }

  Corpus makeCorpus(bool withChats) {
    TextFiles files{{folder.write("first.jsonl", printJson(makeText()))}};
    for (uint64_t left = 1 + random.below(4); left > 0; --left) {
      std::string lines;
      uint64_t chatsInFour = withChats ? random.below(5) : 0;
      for (uint64_t count = 1 + random.below(40); count > 0; --count)
        lines += printJson(random.below(4) < chatsInFour ? makeChat() : makeText()) + "\n";
      std::string path = folder.write(std::to_string(left) + ".jsonl", lines);
      if (random.below(2)) {
        writeTokenFile(path + ".tokens", {{path}}, tokenizer, 1);
        path += ".tokens";
      }
      files.paths.insert(files.paths.begin() + random.below(files.paths.size() + 1), path);
    }
    return {files, tokenizer, 1};
  }

  /// Each target must follow in the corpus all that its row has shown since a BOS, or from its
  /// start.
  void checkRow(std::span<const int32_t> inputs, std::span<const int32_t> targets,
                const std::vector<uint32_t> &all, bool mayStartInText) const {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (targets[i] < 0 || targets[i] >= Characters)
        continue;
      size_t at = std::ranges::find(all, targets[i]) - all.begin();
      for (size_t back = i + 1; back-- > 0;) {
        ASSERT_EQ(inputs[back], all[--at] & ~Uncounted);
        if (inputs[back] == bos)
          break;
        ASSERT_TRUE(back > 0 || mayStartInText);
      }
      while ((all[at] & ~Uncounted) != static_cast<uint32_t>(bos))
        --at;
      // Only a chat's BOS does not count.
      ASSERT_TRUE(all[at] < Uncounted || std::ranges::count(inputs.first(i + 1), bos) > 0);
    }
  }

  void count(const Batch &batch, const std::vector<uint32_t> &all, Counts &counts,
             bool mayStartInText = true) const {
    std::span<const int32_t> inputs = batch.tokens.view().as<int32_t>();
    std::span<const int32_t> targets = batch.targets.view().as<int32_t>();
    for (size_t at = 0; at < inputs.size(); at += length)
      checkRow(inputs.subspan(at, length), targets.subspan(at, length), all, mayStartInText);
    for (int32_t target : targets)
      if (target >= 0)
        ++counts[target];
  }

  static DataPosition throughCheckpoint(const DataPosition &position) {
    Json saved = toJson({.contents = 0, .position = position});
    return parseDataState(saved, static_cast<int64_t>(position.batches)).position;
  }

  Random random{static_cast<uint64_t>(GetParam())};
  int64_t length = 8 + static_cast<int64_t>(random.below(30));
  int32_t bos;
  int32_t used = 0;
  Counts expected;
};

TEST_P(Mix, AnEpochHoldsEachCountedTokenOnce) {
  Corpus corpus = makeCorpus(GetParam() % 4 > 0);
  std::vector<uint32_t> all = idsOf(corpus);
  BatchOptions options{1 + GetParam() % 7, length, random.next(), RowMode::Packed};
  std::optional<BatchLoader> loader(std::in_place, corpus, Split::atEnd(corpus), options,
                                    DataPosition());
  for (int epoch = 1; epoch <= 3; ++epoch) {
    Counts counts;
    while (static_cast<double>(loader->position().batches) < loader->batchesForEpochs(epoch)) {
      count(loader->next(), all, counts);
      // A run may be resumed anywhere, and with another batch size.
      if (random.below(8) == 0) {
        options.rows = 1 + static_cast<int64_t>(random.below(9));
        loader.emplace(corpus, Split::atEnd(corpus), options,
                       throughCheckpoint(loader->position()));
      }
    }
    ASSERT_EQ(counts, expected) << "in epoch " << epoch;
  }
}

TEST_P(Mix, EachTokenIsTrainedOnOrValidatedOn) {
  Corpus corpus = makeCorpus(GetParam() % 4 > 0);
  std::vector<uint32_t> all = idsOf(corpus);
  Split split = holdOut(corpus, tokenizer, length);
  Counts counts;
  BatchLoader loader(corpus, split, {4, length, 0, RowMode::Packed}, {});
  while (loader.position().epoch == 0)
    count(loader.next(), all, counts);
  ValidationRows rows(corpus, split, length);
  for (uint64_t row = 0; row < rows.size(); ++row) {
    std::vector<uint32_t> ids = rows.read(row);
    Batch batch(1, length);
    batch.setRow(0, ids);
    count(batch, all, counts);
    // A chat is alone in its row.
    EXPECT_EQ(std::ranges::count(ids, bos | Uncounted), ids[0] == (bos | Uncounted));
  }
  // The end of a stretch of validation text is no target.
  counts.erase(bos);
  expected.erase(bos);
  EXPECT_EQ(counts, expected);
}

/// Cropping drops tokens by its definition, so this is all that it promises.
TEST_P(Mix, CroppedRowsAreFullOfTheStartsOfDocuments) {
  Corpus corpus = makeCorpus(false);
  std::vector<uint32_t> all = idsOf(corpus);
  BatchOptions options{3, length, 0, RowMode::Cropped};
  BatchLoader loader(corpus, Split::atEnd(corpus), options, {});
  Counts counts;
  for (int step = 0; step < 5; ++step)
    count(loader.next(), all, counts, false);
  EXPECT_EQ(std::accumulate(counts.begin(), counts.end(), 0,
                            [](int sum, auto item) { return sum + item.second; }),
            5 * 3 * length);
  BatchLoader resumed(corpus, Split::atEnd(corpus), options, throughCheckpoint(loader.position()));
  EXPECT_EQ(resumed.next().tokens.bytes, loader.next().tokens.bytes);
}

INSTANTIATE_TEST_SUITE_P(Seeds, Mix, testing::Range(0, 12));

TEST_F(Data, AnEpochOfManyPoolsHoldsEachTokenOnce) {
  Random random(1);
  std::string text;
  for (int i = 0; i < 10000; ++i)
    text +=
        std::string(1 + random.below(i % 100 ? 20 : 500), static_cast<char>('a' + i % 26)) + "\n\n";
  Corpus corpus = corpusOf(text, "a.txt", "");
  std::vector<int> expected(257);
  for (uint32_t id : idsOf(corpus))
    ++expected[id];
  BatchLoader loader(corpus, Split::atEnd(corpus), {100, 4, 1, RowMode::Packed}, {});
  // Text leaves next to no room for padding.
  EXPECT_LE(loader.batchesPerEpoch(), corpus.size() / 400 + 2);
  for (int epoch = 0; epoch < 2; ++epoch) {
    std::vector<int> counts(257);
    for (uint64_t step = 0; step < loader.batchesPerEpoch(); ++step)
      for (Batch batch = loader.next(); int32_t target : batch.targets.as<int32_t>())
        if (target >= 0)
          ++counts[target];
    EXPECT_EQ(counts, expected);
  }
}

TEST_F(Data, CroppingKnowsHowMuchItDrops) {
  Corpus corpus = corpusOf(std::string(39, 'x') + "\n\n" + std::string(39, 'y'), "a.txt", "");
  BatchLoader loader(corpus, Split::atEnd(corpus), {1, 9, 0, RowMode::Cropped}, {});
  EXPECT_DOUBLE_EQ(loader.keptShare(), 0.25);
  EXPECT_EQ(loader.batchesForEpochs(3), 6);
}

/// Each token's loss is its target's id.
class IdAsLoss : public Executor {
  void run(const Entry &, std::span<void *const> ports) override {
    for (int i = 0; i < 6; ++i)
      static_cast<float *>(ports[3])[i] = static_cast<float>(static_cast<int32_t *>(ports[1])[i]);
  }
};

TEST_F(Data, AnEvaluationPredictsEachTokenOnceAndCountsRawBytes) {
  Artifact artifact;
  artifact.entries = {
      {"loss",
       {{"tokens", ElementType::I32, {2, 3}}, {"targets", ElementType::I32, {2, 3}}},
       {{"loss"}, {"token_losses", ElementType::F32, {2, 3}}}}};
  Session session(artifact, std::make_unique<IdAsLoss>());
  TokenEntry loss(session, artifact.entries[0], "loss");
  // Token 256 is half of a character, and 257 the BOS.
  tokenizer = bpeWith({"\xF0\x9F"});
  Corpus corpus = corpusOf("abcd\n\n🌍", "a.txt", "");
  std::optional<Evaluation> result =
      evaluate(loss, {corpus, {}, 3}, tokenizer, UINT64_MAX, [] { return false; });
  double text = 'a' + 'b' + 'c' + 'd' + 256 + 0x8C + 0x8D;
  ASSERT_TRUE(result);
  EXPECT_DOUBLE_EQ(result->loss, (text + 257) / 8);
  EXPECT_DOUBLE_EQ(result->bitsPerByte, text / std::numbers::ln2 / 8);
}

} // namespace
} // namespace nc
