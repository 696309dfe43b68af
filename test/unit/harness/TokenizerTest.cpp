#include "harness/data/Text.h"
#include "harness/data/TokenizerTraining.h"
#include "harness/data/WordSplitter.h"
#include "runtime/support/Random.h"
#include "test/unit/Support.h"

namespace nc {
namespace {

using Kind = Tokenizer::Kind;

std::vector<std::string> wordsOf(std::string_view text) {
  std::vector<std::string> words;
  WordSplitter().split(text, [&](std::string_view word) { words.emplace_back(word); });
  return words;
}

Tokenizer trainedOn(std::string_view text, Kind kind, uint32_t size) {
  TemporaryFolder folder;
  return trainTokenizer(kind, size, {{folder.write("text.txt", text)}});
}

std::string decode(const Tokenizer &tokenizer, const std::vector<uint32_t> &ids) {
  std::string text;
  for (uint32_t id : ids)
    text += tokenizer.spellingOf(id);
  return text;
}

/// Not always UTF-8.
std::string randomText(Random &random, int parts) {
  constexpr std::string_view Parts[] = {"a", "b",  "ab", " ",  "  ", "\n",   "\r",      "7",
                                        "!", "'s", "漢", "🌍", "　", "\xFF", "\xF0\x9F"};
  std::string text;
  while (parts-- > 0)
    text += Parts[random.below(std::size(Parts))];
  return text;
}

TEST(WordSplitter, FollowsThePattern) {
  EXPECT_THAT(wordsOf("We'LL pay  12345!?\n\n  ok"),
              ElementsAre("We", "'LL", " pay", " ", " ", "12", "34", "5", "!?\n\n", " ", " ok"));
  EXPECT_THAT(wordsOf("a\xFFz"), ElementsAre("a", "\xFF", "z"));
}

TEST(WordSplitter, KnowsTheLettersAndDigitsOfUnicode16) {
  EXPECT_THAT(wordsOf("a\U00031350b\U0001CCF012"), ElementsAre("a\U00031350b", "\U0001CCF01", "2"));
}

TEST(WordSplitter, ASafeCutChangesNoWord) {
  Random random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string text = randomText(random, 20);
    size_t cut = nextSafeCut(text, random.below(text.size()));
    std::vector<std::string> words = wordsOf(text.substr(0, cut));
    std::ranges::copy(wordsOf(text.substr(cut)), std::back_inserter(words));
    ASSERT_EQ(words, wordsOf(text));
  }
}

TEST(Tokenizer, BpeMergesTheCommonestPairFirst) {
  Tokenizer tokenizer = trainedOn("aab aab ab ab", Kind::Bpe, 256 + 2 + SpecialCount);
  EXPECT_EQ(tokenizer.bytesOf(256), "ab");
  EXPECT_EQ(tokenizer.bytesOf(257), " ab");
  EXPECT_EQ(tokenizer.idOf(Special::Bos), 258U);
  EXPECT_EQ(tokenizer.spellingOf(266), "<|output_end|>");
  EXPECT_THAT(tokenizer.encode("aab ab"), ElementsAre('a', 256, 257));
}

TEST(Tokenizer, BpeLosesNoByte) {
  Random random(2);
  Tokenizer tokenizer = trainedOn("a" + randomText(random, 5000), Kind::Bpe, 400);
  EXPECT_EQ(tokenizer.size(), 400U);
  for (int round = 0; round < 200; ++round) {
    std::string text = randomText(random, 50);
    ASSERT_EQ(decode(tokenizer, tokenizer.encode(text)), text);
  }
  EXPECT_THAT(tokenizer.encode("<|bos|>"), testing::Each(testing::Lt(400U - SpecialCount)));
}

TEST(Tokenizer, CharactersKeepTheCommonest) {
  Tokenizer tokenizer = trainedOn("漢漢漢aab", Kind::Characters, 3 + SpecialCount);
  EXPECT_EQ(decode(tokenizer, tokenizer.encode("a漢b\xFF")), "a漢\uFFFD\uFFFD");
}

TEST(Tokenizer, ReadsWhatItWrites) {
  for (const Tokenizer &tokenizer : {Tokenizer(), trainedOn("ab ab 漢", Kind::Bpe, 300),
                                     trainedOn("ab ab 漢", Kind::Characters, 300)})
    EXPECT_EQ(Tokenizer::parse("\xEF\xBB\xBF" + tokenizer.serialize(), "t"), tokenizer);
}

TEST(Tokenizer, RefusesBadFiles) {
  EXPECT_REFUSED(Tokenizer::parse(R"({"model": {}})", "t"), "t: not an ncc tokenizer");
  EXPECT_REFUSED(Tokenizer::parse(R"({"format": "ncc-tokenizer", "version": 2})", "t"), "version");
  EXPECT_REFUSED(Tokenizer::parse("YQ== 0\nYg== 2\n", "t"), "rank 1 is missing");
  EXPECT_REFUSED(Tokenizer::parse("YQ== 0\nYQ== 1\n", "t"), "occurs twice");
  EXPECT_REFUSED(Tokenizer::parse("YQ== 0\r\n", "t"), "the byte 0 is not a token");
}

TEST(Text, PrintsNoControlCharacter) {
  EXPECT_EQ(printable("a\x1B[2J\n\xF0\x9F🌍"), "a\uFFFD[2J\n\uFFFD\uFFFD🌍");
  // Overlong forms, a surrogate, and a code point past the last.
  for (const char *invalid : {"\xC1\xBF", "\xE0\x9F\xBF", "\xED\xA0\x80", "\xF4\x90\x80\x80"})
    EXPECT_EQ(characterLength(invalid), 0);
  EXPECT_EQ(validLength("a\uFFFF\U0010FFFF\x80z"), 8);
}

} // namespace
} // namespace nc
