#include "driver/tune/ScheduleFile.h"

#include "codegen/Targets.h"
#include "driver/Messages.h"
#include "runtime/Machine.h"
#include "runtime/support/Json.h"
#include "runtime/support/TextFile.h"

#include "mlir/AsmParser/AsmParser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace nc {
namespace {

constexpr int64_t FileVersion = 1;
constexpr uint64_t MaxFileBytes = 16 << 20;
constexpr size_t MaxScheduleBytes = 1000;
constexpr size_t KeyDigits = 16;

/// Its objects find a key quickly, however many there are.
using Tree = nlohmann::json;

std::string shortened(StringRef text) {
  return text.size() > 60 ? text.take_front(60).str() + "..." : text.str();
}

const std::string &stringAt(const Tree &object, const std::string &key) {
  auto found = object.find(key);
  if (found == object.end() || !found->is_string())
    throw Error("'" + key + (found == object.end() ? "' is missing" : "' must be a string"));
  return found->get_ref<const std::string &>();
}

/// A misspelt field must not pass for one that was left out.
void checkFields(const Tree &object, ArrayRef<std::string> known) {
  for (const auto &field : object.items())
    if (!llvm::is_contained(known, field.key()))
      throw Error(unknownName("field", shortened(field.key()), known));
}

ScheduleAttr parseSchedule(StringRef text, MLIRContext &context) {
  text = text.trim();
  // With this shape, the parser meets no other attribute, and nothing nested.
  StringRef inside = text;
  if (text.size() > MaxScheduleBytes || !inside.consume_front("#nc.schedule<") ||
      !inside.consume_back(">") || inside.find_first_of("<>") != StringRef::npos)
    throw Error("a schedule must look like #nc.schedule<KIND, SETTING = VALUE, ...>, but is '" +
                shortened(text) + "'");
  std::string problem;
  ScopedDiagnosticHandler keepFirst(&context, [&](Diagnostic &diagnostic) {
    if (problem.empty())
      problem = diagnostic.str();
  });
  context.loadDialect<NcDialect>();
  if (Attribute parsed = parseAttribute(text, &context); parsed && problem.empty())
    return cast<ScheduleAttr>(parsed);
  throw Error("cannot read '" + shortened(text) + "': " + problem);
}

ScheduleItem parseItem(const std::string &name, const Tree &tree, MLIRContext &context) {
  if (!tree.is_object())
    throw Error("must be an object with a key and a schedule");
  checkFields(tree, {"key", "schedule", "cost_model", "ms", "cost_model_ms", "estimated_ms",
                     "estimated_share_of_peak"});
  ScheduleItem item{.name = name, .key = stringAt(tree, "key")};
  if (item.key.size() != KeyDigits ||
      item.key.find_first_not_of("0123456789abcdef") != std::string::npos)
    throw Error("'key' must be the 16 hex digits that --report gives");
  if (tree.contains("schedule"))
    item.schedule = parseSchedule(stringAt(tree, "schedule"), context);
  return item;
}

ScheduleDevice parseDevice(const Tree &tree) {
  ScheduleDevice device{.target = stringAt(tree, "target")};
  if (!findTarget(device.target))
    throw Error(unknownName("target", shortened(device.target), targetNames()));
  if (tree.contains("arch"))
    device.arch = shortened(stringAt(tree, "arch"));
  if (auto threads = tree.find("threads"); threads != tree.end()) {
    double count = threads->is_number() ? threads->get<double>() : 0;
    if (count < 1 || count > MaxThreads || count != std::trunc(count))
      throw Error("'threads' must be a whole number from 1 to " + std::to_string(MaxThreads));
    device.threads = static_cast<int64_t>(count);
  }
  return device;
}

ScheduleFile parseFile(const Tree &tree, MLIRContext &context) {
  if (!tree.is_object() || !tree.contains("schedules") || !tree["schedules"].is_object())
    throw Error("has no object 'schedules'; give a file that `ncc tune` or --report wrote");
  if (!tree.contains("version") || !tree["version"].is_number())
    throw Error("'version' must be the number " + std::to_string(FileVersion));
  if (tree["version"] != FileVersion)
    throw Error("has version " + tree["version"].dump() + ", but this ncc reads version " +
                std::to_string(FileVersion));
  // The last five are a report's.
  checkFields(tree, {"version", "target", "arch", "threads", "schedules", "compile_s", "kernels",
                     "code_bytes", "entries", "estimated_for"});
  ScheduleFile file{.device = parseDevice(tree)};
  llvm::StringMap<size_t> setters;
  for (const auto &field : tree["schedules"].items()) {
    std::string name = shortened(field.key());
    try {
      const ScheduleItem &item = file.items.emplace_back(parseItem(name, field.value(), context));
      if (!item.schedule)
        continue;
      const ScheduleItem &first =
          file.items[setters.try_emplace(item.key, file.items.size() - 1).first->second];
      if (first.schedule != item.schedule)
        throw Error("has the key of " + first.name + ", but another schedule");
    } catch (const Error &error) {
      throw Error(name + ": " + error.what());
    }
  }
  return file;
}

bool covers(const ScheduleDevice &own, const ScheduleDevice &wanted) {
  return own.target == wanted.target && (own.arch.empty() || own.arch == wanted.arch) &&
         (own.threads == 0 || own.threads == wanted.threads);
}

std::string optionsFor(const ScheduleDevice &device) {
  std::string text = "--target " + device.target;
  if (!device.arch.empty())
    text += " --arch " + device.arch;
  if (device.threads && findTarget(device.target)->takesThreads)
    text += " --threads " + std::to_string(device.threads);
  return text;
}

std::string textOf(Attribute schedule) { return llvm::formatv("{0}", schedule); }

} // namespace

ScheduleFile ScheduleFile::read(const std::string &path, MLIRContext &context) {
  Tree tree = parseJson<Tree>(readText(path, MaxFileBytes), path);
  try {
    return parseFile(tree, context);
  } catch (const Error &error) {
    throw Error(path + ": " + error.what());
  }
}

ScheduleFile ScheduleFile::keptIn(const Artifact &artifact, MLIRContext &context) {
  ScheduleFile file{.device = ScheduleDevice::of(artifact)};
  for (const Kernel &kernel : artifact.kernels)
    if (kernel.tuned)
      file.items.push_back({kernel.name, kernel.key, parseSchedule(kernel.schedule, context)});
  return file;
}

std::string ScheduleFile::print() const {
  auto milliseconds = [](double seconds) { return std::round(seconds * 1e7) / 1e4; };
  Json list = Json::object();
  for (const ScheduleItem &item : items) {
    Json &fields = list[item.name] = {{"key", item.key}};
    if (item.schedule)
      fields["schedule"] = textOf(item.schedule);
    if (item.schedule && item.seconds > 0)
      fields["ms"] = milliseconds(item.seconds);
    fields["cost_model"] = textOf(item.costModel);
    if (item.costModelSeconds > 0)
      fields["cost_model_ms"] = milliseconds(item.costModelSeconds);
  }
  Json tree = {{"version", FileVersion}, {"target", device.target}, {"arch", device.arch}};
  if (findTarget(device.target)->takesThreads)
    tree["threads"] = device.threads;
  tree["schedules"] = std::move(list);
  return printJson(tree, 2) + "\n";
}

llvm::StringMap<Attribute> ScheduleFile::schedulesFor(const ScheduleDevice &wanted) const {
  llvm::StringMap<Attribute> schedules;
  for (const ScheduleItem &item : items)
    if (item.schedule && covers(device, wanted))
      schedules[item.key] = item.schedule;
  return schedules;
}

std::string ScheduleFile::identity(const ScheduleDevice &wanted) const {
  std::vector<std::string> lines;
  for (const auto &[key, schedule] : schedulesFor(wanted))
    lines.push_back(key.str() + " " + textOf(schedule) + "\n");
  llvm::sort(lines);
  return llvm::join(lines, "");
}

std::optional<std::string> ScheduleFile::whyUnused(const ScheduleDevice &wanted,
                                                   ArrayRef<std::string> keys) const {
  if (!covers(device, wanted))
    return "it is for " + optionsFor(device) + ", not " + optionsFor(wanted);
  llvm::StringSet<> present(llvm::from_range, keys);
  if (llvm::any_of(items, [&](const ScheduleItem &item) { return present.contains(item.key); }))
    return std::nullopt;
  return items.empty() ? "it lists none"
                       : "it was made for another model, entry, batch size or release";
}

} // namespace nc
