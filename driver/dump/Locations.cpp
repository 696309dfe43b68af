#include "driver/dump/Locations.h"

#include "runtime/support/Json.h"

using namespace mlir;

namespace nc {
namespace {

/// Far above what calls and fusion build, and far below what would exhaust the stack.
constexpr size_t MaxDepth = 1024;

/// Replaces the location of each op and block argument by what `change` gives for it.
void mapLocations(ModuleOp module, llvm::function_ref<Location(Location)> change) {
  module.walk([&](Operation *op) {
    op->setLoc(change(op->getLoc()));
    for (Region &region : op->getRegions())
      for (Block &block : region)
        for (BlockArgument argument : block.getArguments())
          argument.setLoc(change(argument.getLoc()));
  });
}

/// Each distinct location is a row [kind, name, numbers], after the rows that it is made of.
struct Table {
  size_t add(Location location) {
    if (auto found = known.find(location); found != known.end())
      return found->second;
    Json row = describe(location);
    rows.push_back(std::move(row));
    return known[location] = rows.size() - 1;
  }

  Json describe(Location location) {
    auto row = [](const char *kind, StringRef name, const std::vector<size_t> &numbers) {
      return Json::array({kind, name.str(), numbers});
    };
    if (auto line = dyn_cast<FileLineColLoc>(location))
      return row("line", line.getFilename(), {line.getLine(), line.getColumn()});
    if (auto named = dyn_cast<NameLoc>(location))
      return row("name", named.getName(), {add(named.getChildLoc())});
    if (auto call = dyn_cast<CallSiteLoc>(location))
      return row("call", "", {add(call.getCallee()), add(call.getCaller())});
    auto fused = dyn_cast<FusedLoc>(location);
    if (!fused)
      return row("unknown", "", {});
    std::vector<size_t> parts;
    for (Location part : fused.getLocations())
      parts.push_back(add(part));
    return row("fused", "", parts);
  }

  llvm::DenseMap<Location, size_t> known;
  Json rows = Json::array();
};

std::vector<Location> readRows(const Json &rows, MLIRContext *context) {
  std::vector<Location> locations;
  std::vector<size_t> depths;
  for (const Json &row : rows) {
    auto [kind, name, numbers] =
        row.get<std::tuple<std::string, std::string, std::vector<size_t>>>();
    size_t depth = 0;
    std::vector<Location> parts;
    for (size_t index : kind == "line" ? ArrayRef<size_t>() : ArrayRef(numbers)) {
      parts.push_back(locations.at(index));
      depth = std::max(depth, depths[index] + 1);
    }
    if (depth > MaxDepth)
      throw Error("locations nest too deeply");
    depths.push_back(depth);
    if (kind == "line")
      locations.push_back(FileLineColLoc::get(context, name, numbers.at(0), numbers.at(1)));
    else if (kind == "name")
      locations.push_back(NameLoc::get(StringAttr::get(context, name), parts.at(0)));
    else if (kind == "call")
      locations.push_back(CallSiteLoc::get(parts.at(0), parts.at(1)));
    else if (kind == "fused")
      locations.push_back(FusedLoc::get(context, parts, Attribute()));
    else
      locations.push_back(UnknownLoc::get(context));
  }
  return locations;
}

} // namespace

std::string saveLocations(ModuleOp module) {
  Table table;
  std::vector<size_t> uses;
  mapLocations(module, [&](Location location) {
    uses.push_back(table.add(location));
    return location;
  });
  return printJson({{"rows", std::move(table.rows)}, {"uses", uses}});
}

void restoreLocations(ModuleOp module, StringRef saved) {
  Json all = parseJson(saved, "locations");
  std::vector<Location> locations = readRows(all.at("rows"), module.getContext());
  auto uses = all.at("uses").get<std::vector<size_t>>();
  size_t next = 0;
  std::vector<Location> wanted;
  for (size_t row : uses)
    wanted.push_back(locations.at(row));
  // MLIR's frames are not made for exceptions, so none is thrown during the walk.
  mapLocations(module,
               [&](Location own) { return next++ < wanted.size() ? wanted[next - 1] : own; });
  if (next != wanted.size())
    throw Error("the locations are of another module");
}

} // namespace nc
