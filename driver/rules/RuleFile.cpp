// Reads a .pdll. Debian ships PDLL's parser only as the program mlir-pdll, which this runs.
#include "dialect/Ops.h"
#include "driver/Messages.h"
#include "driver/rules/Natives.h"
#include "driver/rules/UserRules.h"
#include "runtime/support/Files.h"
#include "runtime/support/TextFile.h"

#include "mlir/Dialect/PDL/IR/PDL.h"
#include "mlir/Dialect/PDL/IR/PDLOps.h"
#include "mlir/Dialect/PDL/IR/PDLTypes.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/ScopeExit.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Program.h"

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

/// The first lines of what mlir-pdll said, without those about the file that we wrapped around.
std::string shortened(StringRef messages) {
  SmallVector<StringRef> lines;
  messages.split(lines, '\n', -1, /*KeepEmpty=*/false);
  llvm::erase_if(lines, [](StringRef line) { return line.starts_with("Included from"); });
  lines.truncate(std::min(lines.size(), MaxMessageLines));
  std::string text;
  for (StringRef line : lines)
    text += line.take_front(200).str() + "\n";
  return text;
}

/// Gives PDL text. With the op definitions always included, mlir-pdll checks the operands of ops.
std::string translate(const std::string &path) {
  std::string content = readText(path, MaxRuleBytes);
  SmallString<128> created;
  if (std::error_code error = llvm::sys::fs::createUniqueDirectory("ncc-rules", created))
    throw Error("cannot make a temporary folder: " + error.message());
  std::string folder(created);
  llvm::scope_exit remove([&] { (void)llvm::sys::fs::remove_directories(folder); });

  std::string copy = folder + "/ncc-rules.pdll";
  std::string wrapper = folder + "/built-in.pdll";
  std::string output = folder + "/output";
  std::string messages = folder + "/messages";
  writeFile(copy, replaceAll(content, "\r\n", "\n") + "\n");
  writeFile(wrapper,
            "#include \"dialect/Ops.td\"\n" + declareNatives() + "#include \"ncc-rules.pdll\"\n");

  std::string share = fs::canonical("/proc/self/exe").parent_path().parent_path() / "share/ncc";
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
  if (status != 0 && status != 1)
    throw Error(path + ": mlir-pdll gave up on this file: " + failure);
  // Its warnings are of rules that would build an op with no result.
  if (std::string said = readFile(messages); status != 0 || !said.empty()) {
    llvm::errs() << shortened(replaceAll(replaceAll(said, copy, path), folder + "/", ""));
    throw Error(said.empty() ? path + ": mlir-pdll refused this file" : "");
  }
  std::string quoted;
  llvm::raw_string_ostream stream(quoted);
  llvm::printEscapedString(path, stream);
  return replaceAll(readFile(output), copy, quoted);
}

std::string letters(TypeRange types) {
  std::string text;
  for (Type type : types)
    text += isa<pdl::ValueType>(type) ? 'V' : isa<pdl::AttributeType>(type) ? 'A' : '?';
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

LogicalResult checkOperation(pdl::OperationOp op) {
  std::optional<StringRef> name = op.getOpName();
  if (!name)
    return success();
  std::vector<std::string> known;
  for (OperationName each : op.getContext()->getRegisteredOperationsByDialect("nc"))
    known.push_back(each.getStringRef().str());
  if (!llvm::is_contained(known, *name))
    return emitError(op.getLoc()) << unknownName("op", *name, known);
  // PDL goes on with a null op when it cannot infer the type.
  if (*name == ConstantOp::getOperationName() && isa<pdl::RewriteOp>(op->getParentOp()))
    return emitError(op.getLoc()) << "build a constant with Splat(like, attr<\"1.0\">)";
  return success();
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

RuleFile readRuleFile(const std::string &path) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<NcDialect, pdl::PDLDialect>();
  Reporter reporter(context);
  reporter.setSubject(path);
  auto module = parseSourceString<ModuleOp>(translate(path), &context, path);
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
  llvm::raw_string_ostream(file.pdl) << *module;
  return file;
}

} // namespace nc
