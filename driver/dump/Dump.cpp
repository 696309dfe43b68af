#include "driver/dump/Dump.h"

#include "codegen/OrThrow.h"
#include "codegen/Targets.h"
#include "dialect/Attributes.h"
#include "driver/ModuleText.h"
#include "driver/dump/Locations.h"
#include "runtime/Machine.h"
#include "runtime/support/Files.h"
#include "runtime/support/Json.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Base64.h"
#include "llvm/Support/Compression.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
namespace fs = std::filesystem;
namespace zlib = llvm::compression::zlib;

namespace nc {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PipelinePoint, pass, number, passesLeft)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DecodeOptions, rows, prefillRows, context, sequences, cacheBytes,
                                   int8)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(CompileOptions, target, arch, matmulTile, threads,
                                                memoryBudget, rank, ranks, length, disabled,
                                                ruleFiles, pluginFiles, pluginPasses, schedulesFile,
                                                decoding)

namespace {

using Record = nlohmann::json;

constexpr llvm::StringLiteral RecordMark = "// nc.dump ";
constexpr llvm::StringLiteral OriginMark = "// nc.origin ";
constexpr uint64_t MaxOriginBytes = 4 * MaxModuleBytes;

std::string oneLine(const Record &record) {
  return record.dump(-1, ' ', false, Record::error_handler_t::replace);
}

/// The rest of the line that begins with `mark`; empty if there is none.
StringRef lineAfter(StringRef text, StringRef mark) {
  StringRef rest = text.consume_front(mark) ? text : text.split(("\n" + mark).str()).second;
  return rest.split('\n').first.trim();
}

std::string quotedForShell(StringRef path) {
  if (llvm::all_of(path, [](char c) { return llvm::isAlnum(c) || StringRef("/._-+").contains(c); }))
    return (path.starts_with("-") ? "./" : "") + path.str();
  std::string quoted = path.starts_with("-") ? "'./" : "'";
  // A line break would end the comment.
  for (char c : path)
    quoted += c == '\''   ? "'\\''"
              : c == '\n' ? "'$'\\n''"
              : c == '\r' ? "'$'\\r''"
                          : std::string(1, c);
  return quoted + "'";
}

std::string pack(StringRef bytes) {
  SmallVector<uint8_t, 0> compressed;
  zlib::compress(llvm::arrayRefFromStringRef(bytes), compressed);
  return std::to_string(bytes.size()) + " " + llvm::encodeBase64(compressed);
}

std::string unpack(StringRef line) {
  auto [digits, letters] = line.split(' ');
  size_t size = 0;
  if (digits.getAsInteger(10, size) || size > MaxOriginBytes)
    throw Error("its size is out of range");
  std::vector<char> compressed;
  orThrow(llvm::decodeBase64(letters, compressed));
  SmallVector<uint8_t, 0> bytes;
  orThrow(zlib::decompress(llvm::arrayRefFromStringRef({compressed.data(), compressed.size()}),
                           bytes, size));
  return llvm::toStringRef(bytes).str();
}

std::string textOf(ScheduleAttr schedule) {
  return schedule ? llvm::formatv("{0}", Attribute(schedule)).str() : "";
}

/// Of all but the schedules, the locations, and the comments and spacing of the text.
uint64_t checksumOfOps(ModuleOp module) {
  OwningOpRef<ModuleOp> bare = module.clone();
  for (auto kernel : bare->getOps<func::FuncOp>())
    kernel->removeDiscardableAttr(attr::Schedule);
  std::string text;
  llvm::raw_string_ostream stream(text);
  bare->print(stream, OpPrintingFlags().assumeVerified().useLocalScope());
  return checksum(text);
}

/// The record is text that a user can edit, so it gets the checks of the command line.
void checkRanges(const PipelinePoint &point, const CompileOptions &options) {
  auto within = [](int64_t least, int64_t most, ArrayRef<int64_t> numbers) {
    if (llvm::any_of(numbers, [&](int64_t number) { return number < least || number > most; }))
      throw Error("a number is out of range");
  };
  const DecodeOptions &decoding = options.decoding;
  within(0, MaxThreads, options.threads);
  within(0, int64_t{1} << 60, {options.memoryBudget, decoding.cacheBytes});
  within(0, INT32_MAX,
         {point.number, point.passesLeft, options.rank, options.length, decoding.context});
  within(1, INT32_MAX, {options.ranks, decoding.prefillRows, decoding.sequences});
  within(1, INT32_MAX, decoding.rows);
}

} // namespace

bool PipelineSetup::operator==(const PipelineSetup &other) const {
  auto essence = [](PipelineSetup setup) {
    // The identity covers it, however it was named.
    setup.options.arch = setup.device;
    llvm::sort(setup.options.disabled);
    return Record(setup.options);
  };
  return essence(*this) == essence(other);
}

DumpEdits DumpEdits::unknown(ModuleOp module) {
  DumpEdits edits{.changesOps = true};
  for (auto kernel : module.getOps<func::FuncOp>())
    if (ScheduleAttr schedule = scheduleOf(kernel))
      edits.schedules.push_back({kernel.getNameAttr(), kernel.getFunctionType(), schedule});
  return edits;
}

void DumpEdits::carryOver(ModuleOp module) const {
  SymbolTable symbols(module);
  SmallVector<StringRef> gone;
  for (const Schedule &edit : schedules) {
    auto kernel = symbols.lookup<func::FuncOp>(edit.kernel);
    if (kernel && kernel.getFunctionType() == edit.type)
      kernel->setDiscardableAttr(attr::Schedule, edit.schedule);
    else
      gone.push_back(edit.kernel);
  }
  if (gone.empty())
    return;
  if (areKnown)
    throw Error("the schedule of @" + gone.front().str() +
                " is edited, but the other edits or options leave no such kernel; dump again with "
                "those, and edit the schedule there");
  emitWarning(module.getLoc()) << "the kernels were made again, and none takes the schedule of @"
                               << gone.front() << (gone.size() > 1 ? " and others" : "");
}

std::optional<Dump> Dump::read(StringRef text, const std::string &name) {
  StringRef line = lineAfter(text, RecordMark);
  if (!line.starts_with("{"))
    return std::nullopt;
  Dump dump;
  dump.name = name;
  StringRef mark = RecordMark;
  try {
    auto record = parseJson<Record>(line, name);
    record.at("after").get_to(dump.point);
    record.at("options").get_to(dump.setup.options);
    record.at("device").get_to(dump.setup.device);
    record.at("checksum").get_to(dump.opsChecksum);
    checkRanges(dump.point, dump.setup.options);

    mark = OriginMark;
    if (line = lineAfter(text, mark); line.empty())
      return dump;
    std::string origin = unpack(line);
    auto [schedules, rest] = StringRef(origin).split('\n');
    parseJson<Record>(schedules, name).get_to(dump.schedules);
    std::tie(dump.locations, dump.source) = rest.split('\n');
    return dump;
  } catch (const std::exception &) {
    throw Error(name + ": the line '" + mark.str() + "...' is damaged; remove it, or dump again");
  }
}

DumpEdits Dump::restore(ModuleOp module) const {
  DumpEdits edits = DumpEdits::unknown(module);
  edits.changesOps = checksumOfOps(module) != opsChecksum;
  edits.areKnown = !locations.empty();
  llvm::erase_if(edits.schedules, [&](const DumpEdits::Schedule &own) {
    auto written = schedules.find(own.kernel.str());
    return written != schedules.end() && written->second == textOf(own.schedule);
  });
  if (edits.changesOps || locations.empty())
    return edits;
  SmallVector<std::pair<Operation *, Location>> edited;
  for (const DumpEdits::Schedule &edit : edits.schedules) {
    Operation *kernel = module.lookupSymbol(edit.kernel);
    edited.emplace_back(kernel, kernel->getLoc());
  }
  try {
    restoreLocations(module, locations);
  } catch (const std::exception &) {
    throw Error(name + ": the line '" + OriginMark.str() + "...' is of another dump; remove it");
  }
  // An error in a schedule belongs at the line that was edited.
  for (auto [kernel, line] : edited)
    kernel->setLoc(line);
  return edits;
}

CompileOptions Dump::withDevice(CompileOptions given) const {
  const CompileOptions &own = setup.options;
  if (given.target.empty())
    given.target = own.target;
  // An export is for any device.
  const TargetInfo *target = findTarget(given.target);
  if (given.arch.empty() && given.target == own.target && target && target->hasKernels())
    given.arch = own.arch;
  if (given.ranks == 1 && given.rank == 0)
    std::tie(given.ranks, given.rank) = std::tie(own.ranks, own.rank);
  if (given.length == 0)
    given.length = own.length;
  given.decoding = own.decoding;
  return given;
}

CompileOptions Dump::withChoices(CompileOptions given) const {
  auto adopt = [&]<typename T>(T CompileOptions::*option) {
    if (given.*option == T())
      given.*option = setup.options.*option;
  };
  adopt(&CompileOptions::ruleFiles);
  // A file that holds a model must not make ncc run native code.
  if (given.pluginFiles.empty() && !setup.options.pluginFiles.empty())
    throw UsageError(name + " was dumped with a plugin; name it again with --load-pass-plugin");
  adopt(&CompileOptions::disabled);
  if (given.target != setup.options.target)
    return given;
  adopt(&CompileOptions::threads);
  adopt(&CompileOptions::memoryBudget);
  adopt(&CompileOptions::schedulesFile);
  if (given.arch == setup.options.arch)
    adopt(&CompileOptions::matmulTile);
  return given;
}

DumpWriter::DumpWriter(PipelineSetup given, std::string source)
    : setup(std::move(given)), source(std::move(source)) {
  std::error_code failure;
  fs::create_directories(setup.options.dumpDir, failure);
  if (failure)
    throw Error("cannot make the folder " + setup.options.dumpDir + ": " + failure.message());
}

void DumpWriter::write(const PipelinePoint &point, ModuleOp module, StringRef text) {
  // Users' rules and passes run before autodiff, so a later dump does not need their files.
  if (point.pass == "nc-autodiff")
    setup.options.ruleFiles = setup.options.pluginFiles = setup.options.pluginPasses = {};
  Record record{{"after", point},
                {"options", setup.options},
                {"device", setup.device},
                {"checksum", checksumOfOps(module)}};
  Record schedules = Record::object();
  for (auto kernel : module.getOps<func::FuncOp>())
    if (ScheduleAttr schedule = scheduleOf(kernel))
      schedules[kernel.getName().str()] = textOf(schedule);
  std::string origin = pack(oneLine(schedules) + "\n" + saveLocations(module) + "\n" + source);

  fs::path path = fs::path(setup.options.dumpDir) /
                  llvm::formatv("{0,0+2}-{1}.mlir", point.number, point.pass).str();
  std::string arguments = quotedForShell(path.native());
  for (const std::string &plugin : setup.options.pluginFiles)
    arguments += " --load-pass-plugin " + quotedForShell(plugin);
  for (const std::string &pass : setup.options.pluginPasses)
    arguments += " --plugin-pass " + quotedForShell(pass);
  writeFile(path,
            llvm::formatv("// After {0}. To continue: ncc {1}\n{2}{3}\n{4}{5}{6}\n", point.pass,
                          arguments, RecordMark, oneLine(record), text, OriginMark, origin)
                .str());
}

} // namespace nc
