#include "dialect/ir/Collectives.h"

#include "dialect/Attributes.h"

using namespace mlir;

namespace nc {

static int64_t integerOr(Attribute attribute, int64_t otherwise) {
  auto integer = dyn_cast_if_present<IntegerAttr>(attribute);
  return integer ? integer.getValue().trySExtValue().value_or(otherwise) : otherwise;
}

RankOfJob rankOfJob(ModuleOp module) {
  return {std::clamp<int64_t>(integerOr(module->getAttr(attr::Rank), 0), 0, MaxRanks),
          std::clamp<int64_t>(integerOr(module->getAttr(attr::Ranks), 1), 1, MaxRanks)};
}

RankedTensorType Layout::partOf(RankedTensorType whole, RankOfJob job) const {
  if (rowsOf(job) == 0)
    return nullptr;
  Shape shape(whole.getShape());
  if (owner == ByRows)
    shape[0] = shape[0] / rows * rowsOf(job);
  return whole.clone(shape);
}

std::optional<PortShard> PortShard::parse(Attribute attribute) {
  auto fields = dyn_cast_if_present<DictionaryAttr>(attribute);
  auto type = fields ? fields.getAs<TypeAttr>("of") : nullptr;
  auto whole = type ? dyn_cast<RankedTensorType>(type.getValue()) : nullptr;
  if (!whole || !whole.hasStaticShape() || fields.size() != 2)
    return std::nullopt;
  if (int64_t owner = integerOr(fields.get("owner"), -1); owner >= 0)
    return PortShard{whole, {owner}};
  int64_t rows = integerOr(fields.get("rows"), 0);
  if (rows < 1 || rows > INT64_MAX / 2 / MaxRanks || whole.getRank() == 0 ||
      whole.getDimSize(0) % rows != 0)
    return std::nullopt;
  return PortShard{whole, {Layout::ByRows, rows}};
}

DictionaryAttr PortShard::toAttribute() const {
  Builder builder(whole.getContext());
  bool byRows = layout.owner == Layout::ByRows;
  return builder.getDictionaryAttr(
      {builder.getNamedAttr("of", TypeAttr::get(whole)),
       builder.getNamedAttr(byRows ? "rows" : "owner",
                            builder.getI64IntegerAttr(byRows ? layout.rows : layout.owner))});
}

RankedTensorType PortShard::portType(RankOfJob job) const {
  RankedTensorType part = layout.partOf(whole, job);
  return part ? part : whole.clone(ArrayRef<int64_t>());
}

WaitOp waitOf(StartOp start) { return cast<WaitOp>(*start->user_begin()); }

SmallVector<Exchanged> tensorsOf(StartOp start) {
  ValueRange inputs = start.getInputs();
  ValueRange outputs = waitOf(start).getOutputs();
  bool gathers = start.getKind() == Exchange::AllGather;
  RankOfJob job = rankOfJob(start->getParentOfType<ModuleOp>());
  ValueRange parts = gathers ? inputs : outputs;
  SmallVector<Exchanged> tensors;
  size_t next = 0;
  for (auto [index, whole] : llvm::enumerate(gathers ? outputs : inputs)) {
    Layout layout{job.rank};
    if (start.getOwners())
      layout = Layout::of((*start.getOwners())[index], typeOf(whole));
    Value part = layout.rowsOf(job) > 0 ? parts[next++] : nullptr;
    tensors.push_back({gathers ? part : whole, gathers ? whole : part, typeOf(whole), layout});
  }
  return tensors;
}

LogicalResult StartOp::verify() {
  auto entry = dyn_cast<func::FuncOp>((*this)->getParentOp());
  auto module = (*this)->getParentOfType<ModuleOp>();
  if (!entry || !entry.isPublic() || !module || !module->hasAttr(attr::Ranks))
    return emitOpError() << "expects to stand directly in an entry of a module with "
                         << attr::Ranks;
  if (!getTicket().hasOneUse() || !isa<WaitOp>(*(*this)->user_begin()) ||
      waitOf(*this)->getBlock() != (*this)->getBlock())
    return emitOpError("expects its ticket to go to one nc.wait in the same block");

  bool gathers = getKind() == Exchange::AllGather;
  TypeRange inputs = getInputs().getTypes(), outputs = waitOf(*this)->getResultTypes();
  TypeRange wholes = gathers ? outputs : inputs;
  size_t owners = getKind() == Exchange::AllReduce ? 0 : wholes.size();
  if (wholes.empty() || getOwners().has_value() != (owners > 0) ||
      (getOwners() && getOwners()->size() != owners))
    return emitOpError("expects at least one tensor, and an owner for each unless it is an "
                       "all_reduce");
  RankOfJob job = rankOfJob(module);
  SmallVector<Type> parts;
  for (auto [index, type] : llvm::enumerate(wholes)) {
    // The wait's own types have not been verified yet.
    auto whole = dyn_cast<RankedTensorType>(type);
    if (!whole || (!gathers && whole.getElementType().isInteger(1)))
      return emitOpError() << "cannot exchange " << type;
    int64_t owner = owners > 0 ? (*getOwners())[index] : job.rank;
    int64_t least = whole.getRank() > 0 ? Layout::ByRows : 0;
    if (owner < least || owner >= job.ranks)
      return emitOpError() << "expects an owner from " << least << " to " << job.ranks - 1
                           << ", but got " << owner;
    if (RankedTensorType part = Layout::of(owner, whole).partOf(whole, job))
      parts.push_back(part);
  }
  if (TypeRange given = gathers ? inputs : outputs; !llvm::equal(given, parts))
    return emitOpError() << "expects rank " << job.rank << " to " << (gathers ? "give" : "get")
                         << " (" << parts << "), but got (" << given << ")";
  return success();
}

LogicalResult WaitOp::verify() {
  return startOf(*this) ? success() : emitOpError("expects the ticket of an nc.start");
}

} // namespace nc
