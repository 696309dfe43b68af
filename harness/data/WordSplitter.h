// Cuts text into the words that BPE merges within, by nanochat's pattern.
#pragma once

#include "harness/data/Regex.h"

#include <functional>

namespace nc {

/// For one thread.
class WordSplitter {
public:
  WordSplitter();

  /// The words add up to the text. A byte that is not UTF-8 is a word of its own.
  void split(std::string_view text, const std::function<void(std::string_view)> &take);

private:
  Matcher matcher;
};

/// The first place from `start` on where the text can be cut without changing its words, or its
/// end.
size_t nextSafeCut(std::string_view text, size_t start);

} // namespace nc
