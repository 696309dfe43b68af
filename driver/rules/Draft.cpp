#include "driver/rules/Draft.h"

#include "dialect/ir/Narrow.h"
#include "driver/rules/OpAttributes.h"
#include "driver/rules/ResultTypes.h"
#include "runtime/support/Error.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace nc {
namespace {

constexpr unsigned ScoreArguments = 4;

NamedAttrList storedAttributes(OperationName name, ValueRange operands,
                               ArrayRef<NamedAttribute> written, TypeRange types) {
  int64_t rank = operands.empty() ? 0 : rankOf(operands[0]);
  if (countsResultAxes(name)) {
    if (std::optional<Shape> shape = sizesOf(NamedAttrList(written).get("shape")))
      rank = std::ssize(*shape);
    else if (!types.empty())
      rank = cast<RankedTensorType>(types[0]).getRank();
  }
  NamedAttrList stored;
  if (Attribute all = NamedAttrList(written).get(AllAttributes)) {
    if (!isa<DictionaryAttr>(all))
      throw Error(llvm::formatv("gave {0} the wrong kind of `{1}`: {2}", name, AllAttributes, all));
    stored.append(cast<DictionaryAttr>(all).getValue());
  }
  for (NamedAttribute each : written)
    if (each.getName() != AllAttributes)
      stored.set(each.getName(), storedForm(name, each.getName(), each.getValue(), rank));
  // As in NumPy, a broadcast adds its axes in front unless it is told otherwise.
  if (name.getStringRef() == BroadcastOp::getOperationName() && !stored.get("axes") &&
      operands.size() == 1 && rank >= rankOf(operands[0]))
    stored.set("axes", DenseI64ArrayAttr::get(
                           name.getContext(),
                           llvm::to_vector(llvm::seq(rank - rankOf(operands[0]), rank))));
  return stored;
}

void requireValid(Operation *op) {
  std::string fault;
  {
    ScopedDiagnosticHandler capture(op->getContext(),
                                    [&](Diagnostic &diagnostic) { fault = diagnostic.str(); });
    if (succeeded(verify(op)))
      return;
  }
  throw Error("built an invalid op: " + fault);
}

} // namespace

std::optional<double> constantOf(Value value) {
  while (auto broadcast = value.getDefiningOp<BroadcastOp>())
    value = broadcast.getInput();
  return splatValue(value);
}

Draft::Draft(Location loc) : builder(loc.getContext()), build(builder, loc) {
  builder.setInsertionPointToEnd(&region.emplaceBlock());
  for (unsigned index : llvm::seq(ScoreArguments))
    block().addArgument(
        RankedTensorType::get({}, index == 0 ? Type(builder.getF32Type()) : builder.getI32Type()),
        loc);
}

Operation *Draft::create(OperationName name, ValueRange operands,
                         ArrayRef<NamedAttribute> attributes, TypeRange types,
                         Operation *replaces) {
  if (!llvm::all_of(types, llvm::IsaPred<RankedTensorType>))
    throw Error(llvm::formatv("gave {0} a type that is no tensor", name));
  bool isAttention = name.getStringRef() == AttentionOp::getOperationName();
  bool hasFunction = isAttention || name.getStringRef() == LinearCrossEntropyOp::getOperationName();
  Value function = scoreArgument(0);
  if (hasFunction && operands.size() > 3 && rankOf(operands.back()) == 0) {
    function = operands.back();
    operands = operands.drop_back();
  }

  TypeRange fallback = replaces ? TypeRange(replaces->getResultTypes()) : TypeRange();
  NamedAttrList stored =
      storedAttributes(name, operands, attributes, types.empty() ? fallback : types);
  OperationState state(build.loc, name);
  state.addOperands(operands);
  state.addTypes(types);
  if (state.types.empty())
    state.addTypes(inferResultTypes(name, operands, stored));
  if (state.types.empty())
    state.addTypes(fallback);
  if (StringRef needed = attributeForType(name); state.types.empty())
    throw Error(
        llvm::formatv("built {0} of no known type; give it {1}", name,
                      needed.empty() ? "`-> (TYPE)`" : "the attribute `" + needed.str() + "`"));
  for (NamedAttribute each : stored)
    if (!describesResult(each.getName()))
      state.attributes.push_back(each);
  if (hasFunction)
    outline(*state.addRegion(), isAttention ? ScoreArguments : 1, function);

  Operation *op = builder.create(state);
  // MLIR drops an attribute of the wrong kind.
  for (NamedAttribute each : state.attributes)
    if (op->getAttr(each.getName()) != each.getValue())
      throw Error(llvm::formatv("gave {0} the wrong kind of `{1}`: {2}", name,
                                each.getName().getValue(), each.getValue()));
  requireValid(op);
  for (NamedAttribute each : stored)
    if (describesResult(each.getName()) && !isa<ReshapeOp>(op) &&
        !hasAttribute(op, each.getName(), each.getValue()))
      throw Error(llvm::formatv("asked {0} for the {1} {2}, but it gives a {3}", name,
                                each.getName().getValue(), each.getValue(),
                                op->getResultTypes()[0]));
  return op;
}

Value Draft::splat(Value like, double number) {
  if (isNarrow(typeOf(like).getElementType()))
    throw Error(llvm::formatv("asked for a constant of {0}", like.getType()));
  return build.like(like, number);
}

Value Draft::applyRegion(Operation *op, Value dot) {
  if (!isa<AttentionOp, LinearCrossEntropyOp>(op))
    throw Error(llvm::formatv("asked for the score of {0}, which has none", op->getName()));
  if (dot.getType() != scoreArgument(0).getType())
    throw Error(
        llvm::formatv("asked for the score of a {0}; that of Dot() is meant", dot.getType()));
  Block &body = op->getRegion(0).front();
  IRMapping mapping;
  mapping.map(body.getArguments(), block().getArguments());
  mapping.map(body.getArgument(0), dot);
  for (Operation &inner : body.without_terminator())
    builder.clone(inner, mapping);
  return mapping.lookup(body.getTerminator()->getOperand(0));
}

void Draft::outline(Region &body, unsigned arguments, Value result) {
  OpBuilder inside(builder.getContext());
  inside.setInsertionPointToEnd(&body.emplaceBlock());
  Build scalars(inside, build.loc);
  IRMapping mapping;
  for (BlockArgument argument : block().getArguments().take_front(arguments))
    mapping.map(argument, body.addArgument(argument.getType(), build.loc));

  llvm::SetVector<Value> needed;
  needed.insert(result);
  for (Operation &op : llvm::reverse(block()))
    if (llvm::any_of(op.getResults(), [&](Value value) { return needed.contains(value); }))
      needed.insert_range(op.getOperands());
  for (Value value : needed) {
    if (mapping.contains(value) || (value.getParentBlock() == &block() && isa<OpResult>(value)))
      continue;
    std::optional<double> number = constantOf(value);
    if (!number)
      throw Error("built a score from a value that is neither a constant nor one of its arguments");
    mapping.map(value, scalars.like(value, *number));
  }
  for (Operation &op : block())
    if (llvm::any_of(op.getResults(), [&](Value value) { return needed.contains(value); }))
      inside.clone(op, mapping);
  scalars.op<YieldOp>(mapping.lookup(result));
}

} // namespace nc
