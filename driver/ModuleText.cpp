#include "driver/ModuleText.h"

#include "dialect/Attributes.h"
#include "dialect/Ops.h"
#include "driver/Messages.h"
#include "harness/data/Regex.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/AsmParser/AsmParserState.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/AsmState.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;

namespace nc {
namespace {

constexpr size_t LongLine = 100;

/// Comments, strings and arrows are matched only so that what they hold is not.
constexpr StringLiteral LandmarkPattern = R"re((?x)
    //[^\r\n]*+ | "(?:[^"\\\n]++|\\.)*+"? | ->
  | [][(){}<>,]
  | [#!][\w.$-]++ (?:(?:\s|//[^\r\n]*+)*+=)?
  | (?<![\w.$%^@]) (?:affine_map|affine_set|module|func\.func) (?![\w.$]))re";

/// Visits the brackets, commas, aliases and few words that matter here, until `visit` fails. The
/// definition of an alias comes with its `=`. MLIR installs no header of its lexer.
LogicalResult forEachLandmark(StringRef text, function_ref<LogicalResult(StringRef)> visit) {
  static const Regex Landmarks(LandmarkPattern);
  Matcher matcher(Landmarks);
  for (size_t start = 0; std::optional<std::string_view> found = matcher.find(text, start);) {
    if (failed(visit(*found)))
      return failure();
    start = found->data() + found->size() - text.data();
  }
  return success();
}

/// 1 for an opening bracket, -1 for a closing one, and otherwise 0.
int nestingStep(StringRef token) {
  switch (token.front()) {
  case '(':
  case '[':
  case '{':
  case '<':
    return 1;
  case ')':
  case ']':
  case '}':
  case '>':
    return -1;
  default:
    return 0;
  }
}

Location locationAt(MLIRContext &context, StringRef text, StringRef name, const char *position) {
  StringRef before = text.take_front(position - text.data());
  return FileLineColLoc::get(&context, name, before.count('\n') + 1,
                             before.size() - before.rfind('\n'));
}

/// The locations in a comment that holds nothing but words of the form FILE:LINE.
SmallVector<Location> parseOrigins(MLIRContext &context, StringRef comment) {
  SmallVector<StringRef> words;
  llvm::SplitString(comment, words);
  SmallVector<Location> origins;
  for (StringRef word : words) {
    auto [file, digits] = word.rsplit(':');
    unsigned line = 0;
    if (!file.contains('.') || digits.getAsInteger(10, line))
      return {};
    origins.push_back(FileLineColLoc::get(&context, file, line, 0));
  }
  return origins;
}

void attachCommentedOrigins(Block &block, StringRef text, MLIRContext &context) {
  SmallVector<StringRef, 0> lines;
  text.split(lines, '\n');
  llvm::StringMap<SmallVector<Location>> known;
  block.walk([&](Operation *op) {
    auto own = dyn_cast<FileLineColLoc>(op->getLoc());
    if (!own || own.getLine() == 0 || own.getLine() > lines.size())
      return;
    StringRef comment = lines[own.getLine() - 1].rsplit("//").second;
    auto [entry, isNew] = known.try_emplace(comment);
    if (isNew)
      entry->second = parseOrigins(context, comment);
    if (entry->second.empty())
      return;
    SmallVector<Location> parts{own};
    llvm::append_range(parts, entry->second);
    op->setLoc(FusedLoc::get(&context, parts));
  });
}

/// A `loc(...)` in the text replaces the op's own position, which this puts back in front.
void restoreOwnPositions(AsmParserState &state, llvm::SourceMgr &sources, StringAttr name) {
  for (const AsmParserState::OperationDefinition &definition : state.getOpDefs()) {
    auto [line, column] = sources.getLineAndColumn(definition.loc.Start);
    Location given = definition.op->getLoc();
    auto plain = dyn_cast<FileLineColLoc>(given);
    if (!plain || plain.getFilename() != name || plain.getLine() != line)
      definition.op->setLoc(
          FusedLoc::get(name.getContext(), {FileLineColLoc::get(name, line, column), given}));
  }
}

std::string originComment(Location loc, Origins origins) {
  SourceLines lines(loc);
  std::string words;
  if (origins == Origins::All && !lines.text.empty())
    words += " " + fileAndLine(lines.text.front());
  if (!lines.traced.empty())
    words += " " + fileAndLine(lines.traced.front());
  // A line break in a file's name would end the comment.
  llvm::erase_if(words, [](char c) { return c == '\n' || c == '\r'; });
  return words.empty() ? words : "  //" + words;
}

/// Puts each item of the lists at nesting `level` on a line of its own.
void appendBroken(std::string &out, StringRef line, int level) {
  std::string newline = "\n" + std::string(line.find_first_not_of(' ') + 4, ' ');
  int depth = 0;
  const char *copied = line.begin();
  std::ignore = forEachLandmark(line, [&](StringRef mark) {
    depth += nestingStep(mark);
    StringRef rest(mark.end(), line.end() - mark.end());
    bool opens = (mark == "(" || mark == "{") && !rest.empty() && rest.front() != ')';
    if (depth == level && (opens || (mark == "," && rest.consume_front(" ")))) {
      out.append(copied, mark.end()).append(newline);
      copied = rest.begin();
    }
    return success();
  });
  out.append(copied, line.end());
}

} // namespace

LogicalResult checkModuleLimits(MLIRContext &context, StringRef text, StringRef name) {
  // An alias counts as if it were written out, since a chain of them nests without any bracket.
  struct Extent {
    int64_t depth = 0;
    uint64_t bytes = 0;
  };
  llvm::StringMap<Extent> aliases;
  Extent *defining = nullptr;
  int64_t depth = 0;
  const char *counted = text.begin();
  return forEachLandmark(text, [&](StringRef mark) -> LogicalResult {
    auto refuse = [&] { return emitError(locationAt(context, text, name, mark.data())); };
    if (mark.starts_with("affine_"))
      return refuse() << "a model has no use for " << mark;

    depth = std::max<int64_t>(0, depth + nestingStep(mark));
    Extent extent{depth, static_cast<uint64_t>(mark.end() - std::exchange(counted, mark.end()))};
    if (mark.front() == '#' || mark.front() == '!') {
      Extent &alias = aliases[mark.take_front(mark.find_first_of("/= \t\r\n"))];
      if (depth == 0 && mark.ends_with("=")) {
        defining = &alias;
        return success();
      }
      extent = {depth + alias.depth, extent.bytes + alias.bytes};
    } else if (depth == 0 && (mark == "module" || mark == "func.func")) {
      defining = nullptr;
    }
    if (extent.depth > MaxModuleNesting)
      return refuse() << "nested more than " << MaxModuleNesting << " levels deep";
    if (!defining)
      return success();
    defining->depth = std::max(defining->depth, extent.depth);
    defining->bytes += extent.bytes;
    if (defining->bytes > MaxModuleBytes)
      return refuse() << "this alias stands for more than " << (MaxModuleBytes >> 20) << " MiB";
    return success();
  });
}

OwningOpRef<ModuleOp> parseModule(MLIRContext &context, StringRef text, StringRef name) {
  if (failed(checkModuleLimits(context, text, name)))
    return nullptr;
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(text, name), SMLoc());
  Block block;
  AsmParserState state;
  bool hasLocations = text.contains("loc(");
  // Verification waits until the ops know their origins.
  ParserConfig config(&context, /*verifyAfterParse=*/false);
  if (failed(parseAsmSourceFile(sources, &block, config, hasLocations ? &state : nullptr)))
    return nullptr;
  if (hasLocations)
    restoreOwnPositions(state, sources, StringAttr::get(&context, name));
  attachCommentedOrigins(block, text, context);

  auto module = mlir::detail::constructContainerOpForParserIfNecessary<ModuleOp>(
      &block, &context, FileLineColLoc::get(&context, name, 0, 0));
  if (!module || failed(verify(*module)))
    return nullptr;
  return module;
}

std::string printModule(Operation *root, Origins origins) {
  // The printer takes the names of values from their locations.
  SmallVector<std::pair<BlockArgument, Location>> renamed;
  root->walk<WalkOrder::PreOrder>([&](func::FuncOp function) {
    if (function.isExternal())
      return WalkResult::skip();
    for (BlockArgument argument : function.getArguments()) {
      if (auto name = function.getArgAttrOfType<StringAttr>(argument.getArgNumber(), attr::Name)) {
        renamed.emplace_back(argument, argument.getLoc());
        argument.setLoc(NameLoc::get(name));
      }
    }
    return WalkResult::skip();
  });
  std::string plain;
  llvm::raw_string_ostream stream(plain);
  AsmState::LocationMap positions;
  AsmState state(root, OpPrintingFlags().assumeVerified().useLocalScope().printNameLocAsPrefix(),
                 &positions);
  root->print(stream, state);
  for (auto [argument, loc] : renamed)
    argument.setLoc(loc);

  SmallVector<StringRef, 0> lines;
  StringRef(plain).rtrim().split(lines, '\n');
  std::vector<Operation *> opOfLine(lines.size());
  for (auto [op, position] : positions)
    if (position.first - 1 < lines.size())
      opOfLine[position.first - 1] = op;

  std::string text;
  for (auto [line, op] : llvm::zip(lines, opOfLine)) {
    bool isHeader = isa_and_present<ModuleOp, func::FuncOp>(op);
    if (isHeader && line.size() > LongLine)
      appendBroken(text, line, isa<ModuleOp>(op) ? 2 : 1);
    else
      text += line;
    if (op && !isHeader && !op->hasTrait<OpTrait::IsTerminator>())
      text += originComment(op->getLoc(), origins);
    text += '\n';
  }
  return text;
}

std::string withoutDefaults(ModuleOp module) {
  OwningOpRef<ModuleOp> bare = module.clone();
  (*bare)->removeAttr(attr::Config);
  auto key = StringAttr::get(module.getContext(), attr::Default);
  for (auto function : bare->getOps<func::FuncOp>()) {
    SmallVector<DictionaryAttr> all;
    function.getAllArgAttrs(all);
    for (auto [argument, attributes] : llvm::zip(function.getArguments(), all)) {
      NamedAttrList kept(attributes);
      if (kept.get(key))
        kept.set(key, UnitAttr::get(module.getContext()));
      attributes = kept.getDictionary(module.getContext());
      // Its column moves with the length of a default.
      argument.setLoc(function.getLoc());
    }
    function.setAllArgAttrs(all);
  }
  std::string bytes;
  llvm::raw_string_ostream stream(bytes);
  if (failed(writeBytecodeToFile(*bare, stream)))
    throw Error("internal error: cannot write a module as bytecode");
  return bytes;
}

} // namespace nc
