#include "dialect/ir/Attention.h"

#include "dialect/ir/Decoding.h"
#include "mlir/IR/IRMapping.h"

#include <cmath>

using namespace mlir;

namespace nc {

GatherOp ScoreFunction::lookupOf(int64_t capture) const {
  Value row = argumentOf(capture);
  return rankOf(row) == 0 || row.use_empty() ? nullptr : cast<GatherOp>(*row.user_begin());
}

Value ScoreFunction::readOf(int64_t capture) const {
  GatherOp lookup = lookupOf(capture);
  return lookup ? Value(lookup.getResult()) : argumentOf(capture);
}

Shape ScoreFunction::gradientShape(int64_t capture, ArrayRef<int64_t> scores) const {
  Shape shape(scores.take_front(QueryAxis));
  llvm::append_range(shape, shapeOf(captures[capture]).drop_front(QueryAxis));
  return shape;
}

SelectOp ScoreFunction::outerMask() const {
  auto select = yielded().front().getDefiningOp<SelectOp>();
  return select && splatValue(select.getOnFalse()) == -INFINITY ? select : nullptr;
}

bool isPlainAttention(Operation *op) {
  auto isPlain = [](auto any) {
    return any.getCaptures().empty() && !any.getUnguarded() && !ScoreFunction(any).isGated();
  };
  if (auto cached = dyn_cast<CachedAttentionOp>(op))
    return isPlain(cached) && !cached.getLse();
  if (auto gradient = dyn_cast<AttentionGradOp>(op))
    return isPlain(gradient) && gradient.countNonTables() == 0;
  return isPlain(cast<AttentionOp>(op)) && cast<AttentionOp>(op).countNonTables() == 0;
}

DenseSet<Value> sourcesOf(Value value) {
  DenseSet<Value> sources{value};
  for (Operation *op = value.getDefiningOp(); op; op = op->getPrevNode())
    if (sources.contains(op->getResult(0)))
      sources.insert_range(op->getOperands());
  return sources;
}

bool scoreReadsCaptures(Region &region) {
  DenseSet<Value> sources = sourcesOf(region.front().back().getOperand(0));
  return llvm::any_of(region.getArguments().drop_front(FirstCapture),
                      [&](Value capture) { return sources.contains(capture); });
}

std::optional<int64_t> distanceOffset(GatherOp lookup) {
  Block &block = *lookup->getBlock();
  Value index = lookup.getIds();
  int64_t offset = 0;
  auto takeConstants = [&](Value x) {
    for (AddOp sum; (sum = x.getDefiningOp<AddOp>()) && splatValue(sum.getRhs()); x = sum.getLhs())
      offset += static_cast<int64_t>(*splatValue(sum.getRhs()));
    return x;
  };
  auto distance = takeConstants(index).getDefiningOp<SubOp>();
  if (!distance || takeConstants(distance.getLhs()) != block.getArgument(QueryAxis) ||
      distance.getRhs() != block.getArgument(KeyAxis))
    return std::nullopt;
  return offset;
}

//===--- On tensors ---===//

ScoreTensors::ScoreTensors(Build &build, const ScoreFunction &function, Value dots,
                           function_ref<Value()> positions)
    : b(build), function(function), shape(shapeOf(dots)) {
  Block &block = function.region.front();
  values[block.getArgument(0)] = dots;
  for (int64_t axis : {HeadAxis, QueryAxis, KeyAxis})
    if (!block.getArgument(axis).use_empty())
      values[block.getArgument(axis)] =
          axis == QueryAxis ? positions() : b.iota(shape, axis, b.builder.getI32Type());
  for (auto [argument, capture] :
       llvm::zip(block.getArguments().drop_front(FirstCapture), function.captures))
    values[argument] = rankOf(argument) == 0 ? b.spread(capture, shape) : capture;

  for (Operation &op : block.without_terminator()) {
    Value scalar = op.getResult(0), tensor;
    RankedTensorType type = typeOf(scalar).clone(shape);
    if (std::optional<double> number = splatValue(scalar)) {
      tensor = b.splat(type, *number);
    } else if (auto lookup = dyn_cast<GatherOp>(op)) {
      Value table = values.at(lookup.getTable());
      Value places = placesIn(shapeOf(table), lookup);
      tensor = b.op<GatherOp>(type, b.reshape(table, {sizeOf(table)}), places);
    } else {
      IRMapping mapping;
      for (Value operand : op.getOperands())
        mapping.map(operand, values.at(operand));
      tensor = b.builder.clone(op, mapping)->getResult(0);
      tensor.setType(type);
    }
    values[scalar] = tensor;
  }
}

Value ScoreTensors::placesIn(ArrayRef<int64_t> table, GatherOp lookup) {
  auto length = static_cast<double>(table.back());
  Value index = values.at(lookup.getIds());
  index = b.op<MaxOp>(index, b.like(index, 0));
  index = b.op<MinOp>(index, b.like(index, length - 1));
  Value starts = b.mul(b.iota({product(table.drop_back())}, 0, b.builder.getI32Type()), length);
  return b.add(b.spread(b.reshape(starts, table.drop_back()), shape), index);
}

Value ScoreTensors::sumInto(int64_t capture, Value terms) {
  Shape result = function.gradientShape(capture, shape);
  if (GatherOp lookup = function.lookupOf(capture)) {
    Value zeros = b.splat(typeOf(terms).clone({product(result)}), 0);
    return b.reshape(b.op<ScatterAddOp>(zeros, placesIn(result, lookup), terms), result);
  }
  Shape summed;
  for (int64_t axis : {QueryAxis, KeyAxis})
    if (result[axis] != shape[axis])
      summed.push_back(axis);
  return b.reshape(b.reduce(Reduction::Sum, terms, summed), result);
}

//===--- Syntax ---===//

static ParseResult parseGroup(OpAsmParser &parser, StringRef name, ParsedOperands &extras) {
  if (failed(parser.parseOptionalKeyword(name)))
    return success();
  return parser.parseCommaSeparatedList(OpAsmParser::Delimiter::Paren,
                                        [&] { return parser.parseOperand(extras.emplace_back()); });
}

static ParseResult parseOne(OpAsmParser &parser, StringRef name, ParsedOperands &extras,
                            UnitAttr &isThere) {
  if (failed(parser.parseOptionalKeyword(name)))
    return success();
  isThere = parser.getBuilder().getUnitAttr();
  return failure(parser.parseLParen() || parser.parseOperand(extras.emplace_back()) ||
                 parser.parseRParen());
}

static ParseResult parseLists(OpAsmParser &parser, ParsedOperands &extras, IntegerAttr &captured) {
  if (parseGroup(parser, "rope", extras))
    return failure();
  int64_t tables = std::ssize(extras);
  if (parseGroup(parser, "captures", extras))
    return failure();
  if (std::ssize(extras) > tables)
    captured = parser.getBuilder().getI64IntegerAttr(std::ssize(extras) - tables);
  return success();
}

ParseResult parseAttentionExtras(OpAsmParser &parser, ParsedOperands &extras, IntegerAttr &captured,
                                 UnitAttr &hasLive) {
  return failure(parseLists(parser, extras, captured) || parseOne(parser, "live", extras, hasLive));
}

ParseResult parseAttentionExtras(OpAsmParser &parser, ParsedOperands &extras, IntegerAttr &captured,
                                 UnitAttr &hasLive, UnitAttr &hasDlse) {
  return failure(parseLists(parser, extras, captured) ||
                 parseOne(parser, "dlse", extras, hasDlse) ||
                 parseOne(parser, "live", extras, hasLive));
}

void printAttentionExtras(OpAsmPrinter &printer, Operation *op, OperandRange extras,
                          IntegerAttr captured, UnitAttr hasLive, UnitAttr hasDlse) {
  int64_t captures = captured ? captured.getInt() : 0;
  int64_t dlse = hasDlse ? 1 : 0, live = hasLive ? 1 : 0;
  auto print = [&](StringRef name, int64_t count) {
    if (count > 0)
      printer << " " << name << "(" << extras.take_front(count) << ")";
    extras = extras.drop_front(count);
  };
  print("rope", std::ssize(extras) - captures - dlse - live);
  print("captures", captures);
  print("dlse", dlse);
  print("live", live);
}

} // namespace nc
