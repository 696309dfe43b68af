#include "driver/Messages.h"

#include "driver/Cache.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;

namespace nc {
namespace {

constexpr int64_t MaxErrors = 3;
constexpr size_t MaxNotes = 3;
constexpr size_t MaxMessageBytes = 400;
constexpr size_t MaxListedNames = 12;

bool isTraced(FileLineColLoc loc) {
  StringRef extension = loc.getFilename().getValue().rsplit('.').second;
  return llvm::is_contained<StringRef>({"cpp", "cc", "cxx", "h", "hpp", "py"}, extension);
}

/// One line of bounded length, since a message can quote a huge type or a damaged file.
std::string shortText(const Diagnostic &diagnostic) {
  std::string text = diagnostic.str();
  // A remark may hold a whole schedule, and the reason for each of its settings.
  size_t most = (diagnostic.getSeverity() == DiagnosticSeverity::Remark ? 3 : 1) * MaxMessageBytes;
  if (text.size() > most)
    text = text.substr(0, most) + "...";
  llvm::transform(text, text.begin(), [](char c) { return c >= 0 && c < ' ' ? ' ' : c; });
  return text;
}

std::string position(const SourceLines &lines, StringRef fallback) {
  if (lines.text.empty())
    return lines.traced.empty() ? fallback.str() : fileAndLine(lines.traced.front());
  FileLineColLoc loc = lines.text.front();
  if (loc.getLine() == 0)
    return loc.getFilename().str();
  return fileAndLine(loc) + ":" + std::to_string(loc.getColumn());
}

} // namespace

SourceLines::SourceLines(Location loc) {
  loc->walk([&](Location part) {
    if (auto line = dyn_cast<FileLineColLoc>(part)) {
      auto &lines = isTraced(line) ? traced : text;
      if (!llvm::is_contained(lines, line))
        lines.push_back(line);
    }
    return WalkResult::advance();
  });
  // Nobody reads or edits what a frontend keeps in the cache, so its own source speaks for it.
  if (!traced.empty())
    llvm::erase_if(text, [](FileLineColLoc line) { return Cache::isEntry(line.getFilename()); });
}

std::string fileAndLine(FileLineColLoc loc) {
  return loc.getFilename().str() + ":" + std::to_string(loc.getLine());
}

Reporter::Reporter(MLIRContext &context)
    : handler(&context, [this](Diagnostic &diagnostic) { handle(diagnostic); }) {
  context.printOpOnDiagnostic(false);
}

void Reporter::handle(Diagnostic &diagnostic) {
  SourceLines lines(diagnostic.getLocation());
  std::string where = position(lines, subject);
  if (diagnostic.getSeverity() == DiagnosticSeverity::Remark) {
    ++pending[where + ": remark: " + shortText(diagnostic)];
    return;
  }

  bool isError = diagnostic.getSeverity() == DiagnosticSeverity::Error;
  if (isError && ++errors > MaxErrors)
    return;
  flushRemarks();
  std::string text = where + (isError ? ": error: " : ": warning: ") + shortText(diagnostic) + "\n";
  if (!lines.text.empty() && !lines.traced.empty())
    text += fileAndLine(lines.traced.front()) + ": note: traced here\n";
  size_t notes = 0;
  for (Diagnostic &note : diagnostic.getNotes())
    if (++notes <= MaxNotes)
      text +=
          position(SourceLines(note.getLocation()), where) + ": note: " + shortText(note) + "\n";
  if (!isError)
    warnings += text;
  llvm::errs() << text;
}

void Reporter::flushRemarks() {
  for (auto &[line, count] : pending) {
    flushed.push_back(count == 1 ? line : llvm::formatv("{0} ({1} times)", line, count).str());
    llvm::errs() << flushed.back() + "\n";
  }
  pending.clear();
}

void Reporter::require(LogicalResult result, const Twine &activity) {
  flushRemarks();
  bool printed = std::exchange(errors, 0) > 0;
  if (failed(result) || printed)
    throw Error(printed ? "" : (subject + ": " + activity + " failed").str());
}

std::string unknownName(StringRef kind, StringRef name, ArrayRef<std::string> known) {
  name = name.take_front(MaxMessageBytes / 4);
  std::string text = ("unknown " + kind + " '" + name + "'").str();
  StringRef nearest;
  size_t least = std::max<size_t>(2, name.size() / 3) + 1;
  for (StringRef candidate : known) {
    size_t distance = name.edit_distance_insensitive(candidate);
    if (name.size() > 3 && candidate.contains(name))
      distance = std::min<size_t>(distance, 2);
    if (distance < least) {
      least = distance;
      nearest = candidate;
    }
  }
  if (!nearest.empty())
    return text + "; did you mean '" + nearest.str() + "'?";
  if (known.empty() || known.size() > MaxListedNames)
    return text;
  return text + "; the choices are " + llvm::join(known, ", ");
}

} // namespace nc
