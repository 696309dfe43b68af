#include "harness/data/Batches.h"
#include "harness/data/TokenizerTraining.h"
#include "test/unit/harness/DataFixture.h"

#include <fstream>

namespace nc {
namespace {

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
  EXPECT_REFUSED(read("[\"x\", 3]", "a.json"), "a.json:1: item 2: a record needs");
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

TEST_F(Data, ALongDocumentReadsAlikeBetweenSeparators) {
  std::string text = "first";
  for (int i = 0; i < 30000; ++i)
    text += (i % 3 ? "\r\nline " : "\n \n") + std::to_string(i);
  Corpus whole = corpusOf(text);
  Corpus separated = corpusOf("\n%\n" + text + "\r\n\n%", "a.txt", "%");
  EXPECT_EQ(idsOf(whole), idsOf(separated));
  EXPECT_EQ(whole.summary().checksum, separated.summary().checksum);
}

TEST_F(Data, AllThatPythonWritesIsRead) {
  EXPECT_EQ(read(R"({"a": [NaN, Infinity, -Infinity, -)" + std::string(400, '9') +
                     R"(], "text": "NaN \" Infinity \\ud83d"})",
                 "a.jsonl"),
            R"(^NaN " Infinity \ud83d)");
  EXPECT_EQ(read(R"("\ude00 \ud83d\ud83d\ude00 \ud83d\n \ud837\udf00")", "a.jsonl"),
            "^\uFFFD \uFFFD\U0001F600 \uFFFD\n \U0001DF00");
  EXPECT_EQ(read("{\n  \"text\": \"a\"\n}\n{\n  \"text\": NaN\n}{\"text\": \"b\"}", "63"), "^a^b");
  EXPECT_REFUSED(read("{\n\"text\": \"a\"}\n{\"text\": \"b\n\"}", "a.jsonl"), "a.jsonl:3: invalid");
  EXPECT_REFUSED(read("{\"text\": nan}", "a.jsonl"), "a.jsonl:1: invalid");
}

TEST_F(Data, EscapesMayStraddleTheBlocksThatAreRead) {
  std::string escaped;
  std::string expected = "^";
  for (int i = 0; i < 70000; ++i) {
    escaped += R"(\ud83d\ude00x)";
    expected += "\U0001F600x";
  }
  EXPECT_TRUE(read('"' + escaped + '"', "a.jsonl") == expected);
}

TEST_F(Data, EveryFormOfAChatGivesTheSameTokens) {
  std::string expected = read(R"([{"role": "user", "content": "s\n\nq"},
                                  {"role": "assistant", "content": "ab"}])",
                              "a.jsonl");
  tokenizer = bpeWith({"ab"});
  for (const char *form : {
           R"({"conversations": [{"from": "system", "value": "s"}, {"from": "human", "value": "q"},
               {"from": "gpt", "value": "ab", "weight": 1.0}]})",
           R"({"system": "s", "text": null, "messages": null, "conversations":
               [{"from": "human", "value": "q", "role": null, "content": null, "weight": 0},
                {"from": "gpt", "value": "ab", "weight": NaN, "tool_calls": []}]})",
           R"([{"role": "developer", "content": [{"type": "text", "text": "s"}]},
               {"role": "user", "content": ["q"]}, {"role": "assistant", "content":
                [{"type": "text", "text": "a", "image_url": null}, {"text": "b"}]}])"}) {
    EXPECT_EQ(read(form, "63"), expected) << form;
    EXPECT_EQ(corpusOf(form, "63").size(), 10) << form;
  }
}

TEST_F(Data, NoPartOfAMessageIsDroppedSilently) {
  auto answer = [&](const std::string &keys) {
    return read(R"([{"role": "user", "content": "q"}, {"role": "assistant", )" + keys + "}]",
                "a.jsonl");
  };
  EXPECT_REFUSED(answer(R"("content": null, "tool_calls": [{"id": 1}])"), "has \"tool_calls\"");
  EXPECT_REFUSED(answer(R"("content": "a", "reasoning_content": "b")"), "\"reasoning_content\"");
  EXPECT_REFUSED(answer(R"("content": [{"type": "image_url"}])"), "not \"image_url\"");
  EXPECT_REFUSED(answer(R"("content": "a", "weight": 0.5)"), "must be 0 or 1, not 0.5");
  EXPECT_REFUSED(answer(R"("content": null)"), "\"content\" must be a string");
  EXPECT_REFUSED(read(R"([{"role": "user", "content": [{"type": "python", "text": ""}]}])", "63"),
                 "only the assistant's");
  testing::internal::CaptureStderr();
  answer(R"("content": "a", "name": "Bot", "lang": null)");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("keys of messages: \"name\"\n"));
}

TEST_F(Data, WhatIsNotTextIsRefused) {
  using namespace std::string_view_literals;
  EXPECT_REFUSED(read("t\0e\0x\0t\0"sv), "a.txt is not text");
  EXPECT_REFUSED(read(std::string(200000, 'x') + std::string(4096, '\0')), "a.txt is not text");
  std::string log = "\x1B[1mcaf\xE9\x1B[0m\f\n" + std::string(100, 'x') + '\0';
  EXPECT_EQ(read(log), "^" + log);
}

class ChangingFile : public Data {
protected:
  void overwrite(uint64_t fromEnd) const {
    std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
    file.seekp(-static_cast<int64_t>(fromEnd), std::ios::end).put('y');
  }
  std::string encode(const std::string &text) {
    writeTokenFile(folder / "a.tokens", {{folder.write("a.txt", text)}}, tokenizer, 1);
    return folder / "a.tokens";
  }

  std::string path = encode(std::string(20000, 'x'));
  Corpus corpus{{{path}}, tokenizer, 1};
};

TEST_F(ChangingFile, AChangeInPlaceIsNoticed) {
  overwrite(1000);
  EXPECT_REFUSED(idsOf(corpus), "a.tokens has changed");
  Corpus later({{path}}, tokenizer, 1);
  EXPECT_EQ(later.summary().checksum, corpus.summary().checksum);
  EXPECT_NE(later.contents(), corpus.contents());
}

TEST_F(ChangingFile, ACutIsAnErrorAndNoSignal) {
  std::filesystem::resize_file(path, 100);
  EXPECT_REFUSED(idsOf(corpus), "a.tokens has changed");
  EXPECT_REFUSED(BatchLoader(corpus, Split::atEnd(corpus), {}, {}).next(), "a.tokens has changed");
}

TEST_F(ChangingFile, AReplacementIsNoticedUnlessItIsTheSame) {
  encode(std::string(20000, 'x'));
  EXPECT_NO_THROW(corpus.verify());
  encode(std::string(19999, 'x') + 'y');
  EXPECT_REFUSED(BatchLoader(corpus, Split::atEnd(corpus), {}, {}).next(), "a.tokens has changed");
}

TEST_F(ChangingFile, AnyFingerprintOpensButNoUnknownId) {
  overwrite(1);
  EXPECT_EQ(Corpus({{path}}, tokenizer, 1).contents(), corpus.contents());
  EXPECT_EQ(corpusOf(std::string(20000, 'x')).contents(), corpus.contents());
  overwrite(1001);
  EXPECT_REFUSED(Corpus({{path}}, tokenizer, 1), "which its tokenizer lacks");
}

} // namespace
} // namespace nc
