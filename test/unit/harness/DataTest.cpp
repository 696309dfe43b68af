#include "harness/LanguageModel.h"
#include "harness/TokenizerTraining.h"
#include "test/unit/Support.h"

#include <cmath>
#include <numbers>
#include <set>

namespace nc {
namespace {

/// The bytes, `merges`, and the special tokens.
Tokenizer bpeWith(const std::vector<std::string> &merges = {}) {
  std::vector<std::string> pieces;
  for (int byte = 0; byte < 256; ++byte)
    pieces.emplace_back(1, static_cast<char>(byte));
  pieces.insert(pieces.end(), merges.begin(), merges.end());
  return {Tokenizer::Kind::Bpe, pieces};
}

std::vector<uint32_t> idsOf(const Corpus &corpus) {
  std::vector<uint32_t> ids(corpus.size());
  corpus.read(0, ids);
  return ids;
}

class Data : public testing::Test {
protected:
  Corpus corpusOf(std::string_view text, const std::string &name = "a.txt",
                  const std::optional<std::string> &separator = {}) {
    return {{{folder.write(name, text)}, separator}, tokenizer, 1};
  }

  /// With ^ for a BOS, and a dot after each token that does not count.
  std::string spell(const std::vector<uint32_t> &ids) const {
    std::string text;
    for (uint32_t id : ids) {
      std::string_view spelling = tokenizer.spellingOf(id & ~Uncounted);
      text += std::string(spelling == "<|bos|>" ? "^" : spelling) + (id & Uncounted ? "." : "");
    }
    return text;
  }

  std::string read(std::string_view text, const std::string &name = "a.txt",
                   const std::optional<std::string> &separator = {}) {
    return spell(idsOf(corpusOf(text, name, separator)));
  }

  TemporaryFolder folder;
  Tokenizer tokenizer = bpeWith();
};

TEST_F(Data, TextFromWindowsReadsLikeAnyOther) {
  using namespace std::string_view_literals;
  EXPECT_EQ(read("\xEF\xBB\xBFx\r\né"), "^x\né");
  EXPECT_EQ(read("\xFF\xFEx\0\r\0\n\0\xE9\0"sv), "^x\né");
  EXPECT_EQ(read("\xFE\xFF\0x\0\r\0\n\0\xE9"sv), "^x\né");
  EXPECT_EQ(read("\xEF\xBB\xBF{\"text\": \"x\"}\r\n\r\n\"y\"", "A.JSONL"), "^x^y");
  EXPECT_EQ(read("\"x\"\n\xEF\xBB\xBF\"y\"", "joined.jsonl"), "^x^y");
  EXPECT_REFUSED(read("\xFF\xFE\0\0x\0\0\0"sv), "a.txt is UTF-32");
}

TEST_F(Data, ASeparatorEndsADocument) {
  EXPECT_EQ(read("a\n\nb\r\n%\r\n%\n\nc %\n", "a.txt", "%"), "^a\n\nb^c %");
  EXPECT_EQ(read("a\nb\n\n\nc", "a.txt", ""), "^a\nb^c");
  EXPECT_EQ(read("a\n% \n \nb\n\t\n", "a.txt", "%"), "^a^b");
  EXPECT_EQ(read("a\n \nb", "a.txt", ""), "^a^b");
}

TEST_F(Data, OneListReadsLikeItsItemsOnLines) {
  std::string chat = R"([{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}])";
  std::string expected = read(chat + "\n{\"text\": \"x\"}\n", "a.jsonl");
  EXPECT_EQ(read("[\n  " + chat + ",\n  {\"text\": \"x\"}\n]\n", "a.json"), expected);
  EXPECT_EQ(read("[{\"messages\": " + chat + "}, \"x\"]", "a.json"), expected);
  EXPECT_REFUSED(read("[\"x\", 3]", "a.json"), "a.json: item 2: a record needs");
}

TEST_F(Data, JsonLinesNeedNotBeNamedSo) {
  EXPECT_EQ(read("{\"text\": \"x\"}\n", "63"), "^x");
  EXPECT_EQ(read("{\"text\": \"x\"}", "a.txt"), "^{\"text\": \"x\"}");
  EXPECT_EQ(read("{ int x; }", "a.c"), "^{ int x; }");
}

TEST_F(Data, OnlyAnAnswerCounts) {
  EXPECT_EQ(read(R"([{"role": "system", "content": "s"}, {"role": "user", "content": "q"},)"
                 R"( {"role": "assistant", "content": "ab"}])",
                 "a.jsonl"),
            "^.<|user_start|>.s.\n.\n.q.<|user_end|>.<|assistant_start|>.ab<|assistant_end|>");
  Batch batch(1, 3);
  batch.setRow(0, std::vector<uint32_t>{1 | Uncounted, 2 | Uncounted, 3});
  EXPECT_THAT(batch.tokens.as<int32_t>(), ElementsAre(1, 2, 0));
  EXPECT_THAT(batch.targets.as<int32_t>(), ElementsAre(-1, 3, -1));
}

TEST_F(Data, RefusalsNameTheFileAndLine) {
  EXPECT_REFUSED(read("\"a\"\n\n{\"text\": ", "a.jsonl"), "a.jsonl:3: invalid JSON");
  EXPECT_REFUSED(read(R"([{"role": "assistant", "content": ""}])", "a.jsonl"), "a.jsonl:1: after");
  EXPECT_REFUSED(read(R"([{"role": "User", "content": ""}])", "a.jsonl"), "a \"role\" must be");
  EXPECT_REFUSED(read(std::string(100000, '['), "a.jsonl"), "nested more than 64");
  EXPECT_REFUSED(read("PAR1\x15\x04"), "a.txt is a Parquet file");
}

TEST_F(Data, LongTextGivesTheSameIdsOnAnyNumberOfThreads) {
  std::string text;
  for (int i = 0; i < 20000; ++i)
    text += "line " + std::to_string(i * i) + (i % 3 ? "  \n" : "\n\n");
  TextFiles files{{folder.write("a.txt", text)}};
  tokenizer = trainTokenizer(Tokenizer::Kind::Bpe, 400, files);
  std::vector<uint32_t> expected = tokenizer.encode(text);
  expected.insert(expected.begin(), tokenizer.idOf(Special::Bos));
  EXPECT_EQ(idsOf(Corpus(files, tokenizer, 3)), expected);
}

TEST_F(Data, TokenFilesOfEachWidthMixWithText) {
  std::vector<std::string> many;
  for (int i = 0; i < 40000; ++i)
    many.push_back("w" + std::to_string(i));
  std::string text = folder.write("a.txt", "text");
  std::string chat = folder.write(
      "a.jsonl", R"([{"role": "user", "content": "q"}, {"role": "assistant", "content": "a"}])");
  for (const Tokenizer &each : {Tokenizer(), bpeWith(), bpeWith(many)}) {
    std::string source = each.hasSpecials() ? chat : text;
    writeTokenFile(folder / "a.tokens", {{source}}, each, 1);
    EXPECT_EQ(tokenizerOfFile(folder / "a.tokens"), each);
    EXPECT_EQ(idsOf(Corpus({{text, folder / "a.tokens", text}}, each, 1)),
              idsOf(Corpus({{text, source, text}}, each, 1)));
  }
  EXPECT_REFUSED(Corpus({{folder / "a.tokens"}}, Tokenizer(), 1), "another tokenizer");
}

TEST_F(Data, EveryCutOfATokenFileIsRefused) {
  writeTokenFile(folder / "a.tokens", {{folder.write("a.txt", "some text")}}, Tokenizer(), 1);
  std::string bytes = readFile(folder / "a.tokens");
  for (size_t size = 4; size < bytes.size(); ++size)
    EXPECT_REFUSED(Corpus({{folder.write("cut", bytes.substr(0, size))}}, Tokenizer(), 1), "cut");
}

TEST_F(Data, WindowsStartAtEveryOffsetThatFits) {
  Corpus corpus = corpusOf("abcdefgh");
  Batch batch = BatchLoader({&corpus, 1, 8}, {.rows = 200, .length = 3}, {}).next();
  std::set<int> firsts;
  for (size_t i = 0; i < 600; ++i) {
    EXPECT_EQ(batch.targets.as<int32_t>()[i], batch.tokens.as<int32_t>()[i] + 1);
    firsts.insert(batch.tokens.as<int32_t>()[i / 3 * 3]);
  }
  EXPECT_THAT(firsts, ElementsAre('a', 'b', 'c', 'd'));
}

TEST_F(Data, PackingTakesTheLongestThatFitsAndThenCutsTheShortest) {
  Corpus corpus = corpusOf("bbb\n\ncccccccccccc\n\naaaaa", "a.txt", "");
  Batch batch =
      BatchLoader({&corpus, 0, corpus.size()}, {.rows = 1, .length = 11, .bos = 256}, {}).next();
  EXPECT_EQ(spell({batch.tokens.as<uint32_t>().begin(), batch.tokens.as<uint32_t>().end()}),
            "^aaaaa^aaaa");
  batch = BatchLoader({&corpus, 0, corpus.size()}, {.rows = 1, .length = 8, .bos = 256}, {}).next();
  EXPECT_EQ(spell({batch.targets.as<uint32_t>().begin(), batch.targets.as<uint32_t>().end()}),
            "aaaaa^bb");
}

TEST_F(Data, APositionGivesTheSameBatches) {
  std::string text;
  for (int i = 0; i < 3000; ++i)
    text += std::string(i % 23, 'x') + std::to_string(i) + "\n\n";
  Corpus corpus = corpusOf(text, "a.txt", "");
  for (std::optional<uint32_t> bos : {std::optional<uint32_t>(), {256}}) {
    BatchOptions options{8, 40, 5, bos};
    BatchLoader loader({&corpus, 0, corpus.size()}, options, {});
    for (int step = 0; step < 40; ++step) {
      DataPosition position = loader.position();
      Batch expected = loader.next();
      if (step % 11 != 0)
        continue;
      BatchLoader resumed({&corpus, 0, corpus.size()}, options, position);
      EXPECT_EQ(resumed.next().tokens.bytes, expected.tokens.bytes);
    }
  }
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
      evaluate(loss, {&corpus, 0, corpus.size()}, tokenizer, UINT64_MAX, [] { return false; });
  double text = 'a' + 'b' + 'c' + 'd' + 256 + 0x8C + 0x8D;
  ASSERT_TRUE(result);
  EXPECT_DOUBLE_EQ(result->loss, (text + 257) / 8);
  EXPECT_DOUBLE_EQ(result->bitsPerByte, text / std::numbers::ln2 / 8);
}

} // namespace
} // namespace nc
