// Which of a corpus's documents are trained on, and the rows that the others are validated in.
#pragma once

#include "harness/data/Corpus.h"

namespace nc {

/// Where training ends and what is held out begins, as offsets in a corpus. Text and chats are
/// divided apart, so that neither is held out wholly for coming last.
struct Split {
  uint64_t text = 0;
  uint64_t chats = 0;

  /// With nothing held out.
  static Split atEnd(const Corpus &corpus) { return {corpus.size(), corpus.size()}; }
  bool operator==(const Split &) const = default;
};

/// Holds out the last documents, about a twentieth of the text and of the chats. Rows have
/// `length` targets.
Split holdOut(const Corpus &corpus, const Tokenizer &tokenizer, uint64_t length);

/// The chats that cannot be used in rows of some length.
struct LeftOutChats {
  /// Whether the chat can be used. If not, it is counted.
  bool admit(const Document &chat, uint64_t length);
  /// A line for each cause, such as "3 chats fit no row of 64 tokens; ...".
  std::vector<std::string> describe(uint64_t length) const;
  /// `message`, with those lines as its reason.
  std::string explain(std::string message, uint64_t length) const;

  uint64_t tooLong = 0;
  uint64_t shortest = UINT64_MAX;
  uint64_t longest = 0;
  uint64_t withoutTarget = 0;
};

/// Each chat has a row of its own, from its BOS. Text is cut into consecutive windows, in which
/// each token but the first is predicted once.
class ValidationRows {
public:
  ValidationRows() = default;
  /// Of all that lies past `from`.
  ValidationRows(const Corpus &corpus, Split from, uint64_t length);

  /// The number of rows. Each has a target that counts.
  uint64_t size() const { return rows; }
  uint64_t tokens() const { return tokenCount; }
  const LeftOutChats &leftOut() const { return chatsLeftOut; }
  /// At most `length` + 1 ids.
  std::vector<uint32_t> read(uint64_t row) const;
  /// Throws if a token file has changed.
  void verify() const { corpus->verify(); }

private:
  struct Stretch {
    uint64_t start;
    uint64_t end;
    uint64_t firstRow;
  };
  const Corpus *corpus = nullptr;
  uint64_t length = 0;
  std::vector<Stretch> stretches;
  uint64_t rows = 0;
  uint64_t tokenCount = 0;
  LeftOutChats chatsLeftOut;
};

} // namespace nc
