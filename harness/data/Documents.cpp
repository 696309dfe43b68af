#include "harness/data/Documents.h"

#include "harness/data/Records.h"
#include "harness/data/WordSplitter.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <fmt/core.h>
#include <utility>

namespace nc {
namespace {

/// A checkpoint's fingerprint of the data depends on where passages are cut.
constexpr size_t PassageBytes = 1 << 16;
constexpr size_t MaxPassageBytes = 1 << 30;

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view Blanks = " \t\r\n";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(Blanks)));
  return text.substr(0, text.find_last_not_of(Blanks) + 1);
}

/// Cuts documents into passages as their text arrives.
class PassageCutter {
public:
  PassageCutter(const std::string &path, const TakePassage &take) : path(path), take(take) {}

  void add(std::string_view more) {
    size_t searched = std::max(text.size(), PassageBytes);
    text += more;
    std::string_view rest = text;
    for (size_t cut; (cut = nextSafeCut(rest, searched)) < rest.size(); searched = PassageBytes) {
      emit(rest.substr(0, cut));
      rest.remove_prefix(cut);
    }
    text.erase(0, text.size() - rest.size());
    if (text.size() > MaxPassageBytes)
      throw Error(path + " has over 1 GiB without a break between words");
  }

  bool isInDocument() const { return !text.empty(); }

  void endDocument() {
    if (isInDocument())
      emit(text);
    text.clear();
    first = true;
  }

private:
  void emit(std::string_view part) {
    Passage passage{std::vector<Part>(1), std::exchange(first, false)};
    std::string &kept = passage.parts[0].text;
    for (size_t at; (at = part.find("\r\n")) != std::string_view::npos; part.remove_prefix(at + 1))
      kept += part.substr(0, at);
    kept += part;
    take(std::move(passage));
  }

  const std::string &path;
  const TakePassage &take;
  std::string text;
  bool first = true;
};

void readWhole(TextInput &input, PassageCutter &cutter) {
  for (std::string_view text; !(text = input.peek(1)).empty(); input.skip(text.size()))
    cutter.add(text);
}

/// With its ending. Empty at the end of the input.
std::string_view takeLine(TextInput &input) {
  for (size_t searched = 0;;) {
    std::string_view text = input.peek(searched + 1);
    size_t end = text.find('\n', searched);
    if (end != std::string_view::npos || text.size() == searched) {
      text = text.substr(0, std::min(end, text.size()) + 1);
      input.skip(text.size());
      return text;
    }
    searched = text.size();
  }
}

/// Returns whether any line is the separator.
bool readSeparated(TextInput &input, std::string_view separator, PassageCutter &cutter) {
  bool found = false;
  // A line's ending and blank lines belong to a document only if more of it follows.
  std::string gap;
  for (std::string_view line; !(line = takeLine(input)).empty();) {
    if (trimmed(line) == separator) {
      found = true;
      cutter.endDocument();
      gap.clear();
    } else if (!trimmed(line).empty()) {
      size_t size = line.size() - line.ends_with('\n');
      size -= line[size - 1] == '\r';
      cutter.add(gap.append(line, 0, size));
      gap = line.substr(size);
    } else if (cutter.isInDocument()) {
      gap += line;
    }
  }
  return found;
}

bool isJson(std::string name, TextInput &input) {
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  for (std::string_view suffix : {".gz", ".zst", ".zstd", ".xz", ".bz2"})
    if (name.ends_with(suffix))
      name.resize(name.size() - suffix.size());
  if (name.ends_with(".jsonl") || name.ends_with(".ndjson") || name.ends_with(".json"))
    return true;
  // The name of a pipe says nothing, so the first value decides.
  return !name.ends_with(".txt") && startsWithRecord(input);
}

} // namespace

void Passage::foldSystem() {
  std::string opening;
  for (const std::string &message : std::exchange(system, {}))
    opening += message + "\n\n";
  parts[0].text.insert(0, opening);
}

void readPassages(const std::string &path, const std::optional<std::string> &separator,
                  const TakePassage &take) {
  TextInput input(path);
  for (const std::string &note : parsePassages(input, path, separator, take))
    fmt::print(stderr, "note: {}: {}\n", path, note);
}

std::vector<std::string> parsePassages(TextInput &input, const std::string &name,
                                       const std::optional<std::string> &separator,
                                       const TakePassage &take) {
  bool any = false;
  TakePassage noted = [&](Passage passage) {
    any = true;
    take(std::move(passage));
  };
  std::vector<std::string> notes;
  PassageCutter cutter(input.path, noted);
  if (isJson(name, input))
    notes = readRecords(input, noted);
  else if (!separator)
    readWhole(input, cutter);
  else if (!readSeparated(input, trimmed(*separator), cutter))
    notes.emplace_back("no line is the separator, so the file is one document");
  cutter.endDocument();
  if (!any)
    throw Error(input.path + " is empty: it holds no text");
  return notes;
}

} // namespace nc
