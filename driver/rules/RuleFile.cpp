// Reads a .pdll. Debian ships PDLL's parser only as the program mlir-pdll, which this runs.
#include "dialect/Ops.h"
#include "driver/Messages.h"
#include "driver/rules/Natives.h"
#include "driver/rules/OpAttributes.h"
#include "driver/rules/ResultTypes.h"
#include "driver/rules/UserRules.h"
#include "runtime/support/Files.h"
#include "runtime/support/TextFile.h"

#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDL/IR/PDLOps.h"
#include "mlir/Dialect/PDL/IR/PDLTypes.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

using namespace mlir;
namespace fs = std::filesystem;

namespace nc {
namespace {

constexpr uint64_t MaxRuleBytes = 1 << 20;
constexpr unsigned MaxTranslateSeconds = 60;
constexpr size_t MaxMessageLines = 8;

std::string replaceAll(StringRef text, StringRef from, StringRef to) {
  SmallVector<StringRef> parts;
  text.split(parts, from);
  return llvm::join(parts, to);
}

/// What mlir-pdll said from its first error on, in a few lines and without the file that we wrapped
/// around. Its warnings are of result types, which it cannot know that we infer.
std::string errorsIn(StringRef messages) {
  SmallVector<StringRef> lines;
  messages.split(lines, '\n', -1, /*KeepEmpty=*/false);
  llvm::Regex heading("^[^ ].*: (error|warning): ");
  std::string text;
  size_t count = 0;
  bool isError = false;
  for (StringRef line : lines) {
    if (SmallVector<StringRef> parts; heading.match(line, &parts))
      isError = parts[1] == "error";
    if (isError && !line.starts_with("Included from") && count++ < MaxMessageLines)
      text += line.take_front(200).str() + "\n";
  }
  return text;
}

/// Runs mlir-pdll on a copy of the file, after the op definitions and the natives.
class Translator {
public:
  explicit Translator(const std::string &path) : path(path) {
    std::string content = readText(path, MaxRuleBytes);
    SmallString<128> created;
    if (std::error_code error = llvm::sys::fs::createUniqueDirectory("ncc-rules", created))
      throw Error("cannot make a temporary folder: " + error.message());
    folder = created.str();
    writeFile(copy(), replaceAll(content, "\r\n", "\n") + "\n");
  }

  ~Translator() { (void)llvm::sys::fs::remove_directories(folder); }

  /// Gives PDL text.
  std::string translate() {
    std::string errors = run();
    while (giveWay(errors))
      errors = run();
    if (!errors.empty()) {
      llvm::errs() << replaceAll(replaceAll(errors, copy(), path), folder + "/", "");
      if (StringRef(errors).contains("unable to invoke `Constraint`"))
        llvm::errs() << "note: call it with `let` before the rewrite, and use that name here\n";
      throw Error("");
    }
    std::string quoted;
    llvm::raw_string_ostream stream(quoted);
    llvm::printEscapedString(path, stream);
    return replaceAll(readFile(folder + "/output"), copy(), quoted);
  }

private:
  std::string copy() const { return folder + "/ncc-rules.pdll"; }

  /// Returns the errors.
  std::string run() {
    std::string wrapper = folder + "/built-in.pdll";
    std::string output = folder + "/output";
    std::string messages = folder + "/messages";
    writeFile(wrapper, "#include \"dialect/Ops.td\"\n" + declareNatives(withdrawn) +
                           "#include \"ncc-rules.pdll\"\n");
    // A redirection does not truncate.
    writeFile(output, "");
    writeFile(messages, "");
    std::string dialect = share + "/dialect";
    std::string beside = fs::absolute(path).parent_path();
    std::string failure;
    int status = llvm::sys::ExecuteAndWait(
        NC_PDLL_PROGRAM,
        {NC_PDLL_PROGRAM, "-x", "mlir", "-I", folder, "-I", share, "-I", dialect, "-I",
         NC_MLIR_INCLUDE_DIR, "-I", beside, wrapper},
        std::nullopt, {"", output, messages}, MaxTranslateSeconds, 0, &failure);
    if (status == -1)
      throw Error("--rules needs " NC_PDLL_PROGRAM ", from the package mlir-22-tools: " + failure);
    // It goes on after a literal that it cannot read, which would then match anything.
    std::string said = readFile(messages);
    if (SmallVector<StringRef> parts;
        llvm::Regex("^loc\\((.*):[0-9]+:[0-9]+\\): error: (.*)", llvm::Regex::Newline)
            .match(said, &parts))
      throw Error(llvm::formatv("{0}: cannot read {1}: {2}{3}", path, parts[1].take_front(80),
                                parts[2],
                                parts[2] == "expected attribute value"
                                    ? "; an enum's value is written like attr<\"@sum\">"
                                    : ""));
    if (status != 0 && status != 1)
      throw Error(path + ": mlir-pdll gave up on this file: " + failure);
    std::string errors = errorsIn(said);
    if (errors.empty() && status != 0)
      throw Error(path + ": mlir-pdll refused this file: " + said.substr(0, 200));
    return errors;
  }

  /// Withdraws the built-in declaration that the first error is about, if there is one.
  bool giveWay(StringRef errors) {
    SmallVector<StringRef> parts;
    StringRef first = errors.split('\n').first;
    // A file may give a native's name to something of its own.
    if (llvm::Regex("error: `([A-Za-z]+)` has already been defined").match(first, &parts))
      return llvm::any_of(natives(), [&](const Native &each) { return each.name == parts[1]; }) &&
             withdrawn.insert(parts[1]).second;

    // PDLL wants a variadic operand as one group, which it can build but cannot take apart. It
    // counts no operands of an op that it does not know, so such an op is renamed in the
    // definitions.
    if (!llvm::Regex("operand groups for `(nc.(concat|attention|linear_cross_entropy))`")
             .match(first, &parts) ||
        !withdrawn.insert(parts[1]).second)
      return false;
    fs::create_directories(folder + "/dialect/ir");
    for (const char *file :
         {"/dialect/ir/Primitives.td", "/dialect/ir/Attention.td", "/dialect/ir/Loss.td"}) {
      std::string text = readFile(fs::exists(folder + file) ? folder + file : share + file);
      writeFile(folder + file, replaceAll(text, "<\"" + parts[2].str() + "\"",
                                          "<\"hidden_" + parts[2].str() + "\""));
    }
    return true;
  }

  std::string path;
  std::string folder;
  std::string share = fs::canonical("/proc/self/exe").parent_path().parent_path() / "share/ncc";
  llvm::StringSet<> withdrawn;
};

std::string letters(TypeRange types) {
  std::string text;
  for (Type type : types)
    text += isa<pdl::ValueType>(type)       ? 'V'
            : isa<pdl::AttributeType>(type) ? 'A'
            : isa<pdl::OperationType>(type) ? 'O'
                                            : '?';
  return text;
}

LogicalResult checkCall(Operation *call, StringRef name, bool isRewrite) {
  for (const Native &native : natives())
    if (native.name == name && native.isRewrite == isRewrite &&
        native.arguments == letters(call->getOperandTypes()) &&
        native.results == letters(call->getResultTypes()))
      return success();
  std::vector<std::string> known;
  for (const Native &native : natives())
    if (native.isRewrite == isRewrite)
      known.push_back(native.name.str());
  return emitError(call->getLoc())
         << "a rule file cannot bring C++ along: "
         << unknownName(isRewrite ? "native rewrite" : "native constraint", name, known);
}

LogicalResult checkAttributes(pdl::OperationOp op, OperationName name) {
  std::vector<std::string> known;
  for (StringAttr each : name.getAttributeNames())
    known.push_back(each.str());
  if (StringRef forType = attributeForType(name); !forType.empty())
    known.push_back(forType.str());
  for (auto [key, variable] : llvm::zip(op.getAttributeValueNames().getAsValueRange<StringAttr>(),
                                        op.getAttributeValues())) {
    // An op would keep a misspelt `causal`, and ignore it.
    if (isa<pdl::RewriteOp>(op->getParentOp()) && !llvm::is_contained(known, key) &&
        !describesResult(key) && key != AllAttributes && !key.contains('.'))
      return emitError(op.getLoc()) << name << " has an " << unknownName("attribute", key, known);
    auto literal = variable.getDefiningOp<pdl::AttributeOp>();
    try {
      if (literal && literal.getValueAttr())
        storedForm(name, key, literal.getValueAttr(), 0);
    } catch (const Error &error) {
      return emitError(op.getLoc()) << error.what();
    }
  }
  return success();
}

LogicalResult checkOperation(pdl::OperationOp op) {
  std::optional<StringRef> name = op.getOpName();
  if (!name)
    return success();
  std::vector<std::string> known;
  for (OperationName each : op.getContext()->getRegisteredOperationsByDialect("nc"))
    known.push_back(each.getStringRef().str());
  if (!llvm::is_contained(known, *name))
    return emitError(op.getLoc()) << unknownName("op", *name, known);
  if (*name == ConstantOp::getOperationName() && isa<pdl::RewriteOp>(op->getParentOp()))
    return emitError(op.getLoc()) << "build a constant with Splat(like, attr<\"1.0\">)";
  return checkAttributes(op, OperationName(*name, op.getContext()));
}

LogicalResult check(Operation *op) {
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case([](pdl::OperationOp operation) { return checkOperation(operation); })
      .Case(
          [](pdl::ApplyNativeConstraintOp call) { return checkCall(call, call.getName(), false); })
      .Case([](pdl::ApplyNativeRewriteOp call) { return checkCall(call, call.getName(), true); })
      .Default(success());
}

} // namespace

OwningOpRef<ModuleOp> parsePatterns(StringRef pdl, MLIRContext &context) {
  // mlir-pdll has verified them. With our ops loaded, PDL would ask for the types that we infer.
  return parseSourceString<ModuleOp>(pdl, ParserConfig(&context, /*verifyAfterParse=*/false));
}

RuleFile readRuleFile(const std::string &path) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<NcDialect, pdl::PDLDialect>();
  Reporter reporter(context);
  reporter.setSubject(path);
  auto module = parsePatterns(Translator(path).translate(), context);
  reporter.require(
      success(module &&
              !module->walk([](Operation *op) { return WalkResult(check(op)); }).wasInterrupted()),
      "reading the rules");

  RuleFile file;
  for (auto pattern : module->getOps<pdl::PatternOp>()) {
    std::optional<StringRef> name = pattern.getSymName();
    file.names.push_back(
        name ? name->str()
             : llvm::formatv("{0}-{1}", fs::path(path).stem().string(), file.names.size() + 1));
  }
  if (file.names.empty())
    throw Error(path + " holds no Pattern");
  llvm::raw_string_ostream stream(file.pdl);
  module->print(stream, OpPrintingFlags().assumeVerified());
  return file;
}

} // namespace nc
