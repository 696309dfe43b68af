// Debian has no StableHLO library, so the module is written as text.
#include "codegen/stablehlo/Export.h"

#include "codegen/stablehlo/Prepare.h"
#include "dialect/Attributes.h"
#include "dialect/analysis/Kernels.h"
#include "dialect/ir/Verify.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using llvm::formatv;

namespace nc::stablehlo {
namespace {

/// A value of the new module.
struct Named {
  std::string name;
  RankedTensorType type;
};

template <typename Range> std::string commas(const Range &range) {
  return formatv("{0}", llvm::make_range(range.begin(), range.end()));
}
std::string axesFrom(int64_t first, int64_t end) { return commas(llvm::seq(first, end)); }
std::string namesOf(ArrayRef<Named> values) {
  return commas(llvm::map_to_vector(values, [](const Named &value) { return value.name; }));
}
std::string typesOf(ArrayRef<Named> values) {
  return commas(llvm::map_to_vector(values, [](const Named &value) { return value.type; }));
}

/// StableHLO's name for a pointwise op.
StringRef pointwiseName(Operation *op) {
  StringRef name = op->getName().stripDialect();
  return llvm::StringSwitch<StringRef>(name)
      .Case("neg", "negate")
      .Case("exp", "exponential")
      .Case("sigmoid", "logistic")
      .Case("sin", "sine")
      .Case("cos", "cosine")
      .Case("round", "round_nearest_even")
      .Case("sub", "subtract")
      .Case("mul", "multiply")
      .Case("div", "divide")
      .Case("max", "maximum")
      .Case("min", "minimum")
      .Case("pow", "power")
      .Cases({"abs", "log", "tanh", "sqrt", "rsqrt", "floor", "not", "add", "and", "or", "select",
              "convert"},
             name)
      .Default("");
}

class Writer {
public:
  explicit Writer(func::FuncOp entry) : entry(entry), builder(entry.getContext()) {}

  FailureOr<Exported> run() {
    SmallVector<std::string> arguments, results;
    SmallVector<std::optional<unsigned>> replaced = replacedBy(entry);
    for (auto [index, argument] : llvm::enumerate(entry.getArguments())) {
      const Named &named = values[argument] = {formatv("%arg{0}", index), typeOf(argument)};
      NamedAttrList attributes = describeArgument(index);
      if (auto *result = llvm::find(replaced, index); result != replaced.end())
        attributes.set("tf.aliasing_output",
                       builder.getI32IntegerAttr(static_cast<int32_t>(result - replaced.begin())));
      arguments.push_back(formatv("{0}: {1} {2}", named.name, named.type,
                                  attributes.getDictionary(entry.getContext())));
    }
    for (auto [index, type] : llvm::enumerate(entry.getResultTypes()))
      results.push_back(formatv("{0} {{nc.name = {1}}", type,
                                Attribute(builder.getStringAttr(resultName(entry, index)))));
    line(formatv("module {0} attributes {{nc.export_version = 1 : i32} {{",
                 FlatSymbolRefAttr::get(entry)));
    ++depth;
    line("func.func public @main(\n      " + llvm::join(arguments, ",\n      ") + ") -> (\n      " +
         llvm::join(results, ",\n      ") + ") {");
    ++depth;
    SmallVector<Named> returned = write(entry.front());
    line(returned.empty() ? "return" : "return " + namesOf(returned) + " : " + typesOf(returned));
    close("}");
    close("}");
    if (refused)
      return failure();
    return std::move(exported);
  }

private:
  /// In the kinds of attribute that StableHLO's own serialization can hold.
  NamedAttrList describeArgument(unsigned index) {
    NamedAttrList list;
    list.set(attr::Name, builder.getStringAttr(argumentName(entry, index)));
    Attribute role = entry.getArgAttr(index, attr::Role);
    list.set(attr::Role, role ? role : builder.getStringAttr("input"));
    if (Attribute value = entry.getArgAttr(index, attr::Default))
      list.set(attr::Default, value);
    if (auto range = entry.getArgAttrOfType<DenseI64ArrayAttr>(index, attr::Range))
      list.set(attr::Range, builder.getI64ArrayAttr(range.asArrayRef()));
    return list;
  }

  void line(const std::string &text) { exported.text += std::string(2 * depth, ' ') + text + "\n"; }
  void close(const std::string &text) {
    --depth;
    line(text);
  }
  std::string freshName() { return "%v" + std::to_string(count++); }

  Named define(RankedTensorType type, const std::string &text) {
    Named result{freshName(), type};
    line(result.name + " = " + text);
    return result;
  }

  /// In the syntax that most ops share. `more` follows the operands.
  Named emit(StringRef name, ArrayRef<Named> operands, RankedTensorType type,
             const std::string &more = "") {
    return define(type, formatv("stablehlo.{0} {1}{2} : ({3}) -> {4}", name, namesOf(operands),
                                more, typesOf(operands), type));
  }

  Named constant(DenseElementsAttr value) {
    auto type = cast<RankedTensorType>(value.getType());
    // Releases of MLIR differ in how they pack many truth values.
    if (type.getElementType().isInteger(1) && !value.isSplat())
      return emit("convert",
                  constant(value.mapValues(builder.getI32Type(),
                                           [](const APInt &bit) { return bit.zext(32); })),
                  type);
    return define(type, formatv("stablehlo.constant {0}", value));
  }

  Named splat(RankedTensorType type, double number) {
    Type element = type.getElementType();
    Attribute value = element.isF32()
                          ? Attribute(builder.getFloatAttr(element, number))
                          : builder.getIntegerAttr(element, static_cast<int64_t>(number));
    return constant(DenseElementsAttr::get(type, value));
  }

  static RankedTensorType scalarOf(Type element) { return RankedTensorType::get({}, element); }
  Named integer(int64_t number) {
    return splat(scalarOf(builder.getI32Type()), static_cast<double>(number));
  }
  Named binary(StringRef name, const Named &a, const Named &b) {
    return emit(name, {a, b}, a.type);
  }

  Named compare(StringRef direction, const Named &a, const Named &b) {
    return emit(("compare " + direction + ",").str(), {a, b},
                RankedTensorType::get(a.type.getShape(), builder.getI1Type()));
  }

  /// `operands`, and then one start for each axis of the first.
  SmallVector<Named> withStarts(ArrayRef<Named> operands, int64_t axis, const Named &start) {
    SmallVector<Named> all(operands);
    all.append(operands.front().type.getRank(), integer(0));
    all[operands.size() + axis] = start;
    return all;
  }

  Named dynamicSlice(const Named &x, int64_t axis, const Named &start, RankedTensorType type) {
    return emit("dynamic_slice", withStarts(x, axis, start), type,
                ", sizes = [" + commas(type.getShape()) + "]");
  }

  Named update(const Named &x, const Named &part, int64_t axis, const Named &start) {
    return emit("dynamic_update_slice", withStarts({x, part}, axis, start), x.type);
  }

  Named iota(RankedTensorType type, int64_t axis) {
    return define(type, formatv("stablehlo.iota dim = {0} : {1}", axis, type));
  }

  Named shiftRight(const Named &x, int bits) {
    return binary("shift_right_logical", x, splat(x.type, bits));
  }

  Named mix(Named x) {
    for (auto [bits, factor] : {std::pair(16, 0x7feb352dU), std::pair(15, 0x846ca68bU)}) {
      x = binary("xor", x, shiftRight(x, bits));
      x = binary("multiply", x, splat(x.type, static_cast<int32_t>(factor)));
    }
    return binary("xor", x, shiftRight(x, 16));
  }

  Named keyOf(const Named &seed, const Named &stream) {
    return mix(binary("add", mix(seed), stream));
  }

  Named randomAt(const Named &key, const Named &position) {
    Named hash = mix(binary("xor", mix(binary("add", position, key)), key));
    Named whole = emit("convert", shiftRight(hash, 9),
                       RankedTensorType::get(key.type.getShape(), builder.getF32Type()));
    Named middle = binary("add", whole, splat(whole.type, 0.5));
    return binary("multiply", middle, splat(whole.type, 0x1p-23));
  }

  Named random(const Named &seed, const Named &stream, RankedTensorType type) {
    auto flat = RankedTensorType::get({type.getNumElements()}, builder.getI32Type());
    Named key = emit("broadcast_in_dim", keyOf(seed, stream), flat, ", dims = []");
    return emit("reshape", randomAt(key, iota(flat, 0)), type);
  }

  Named slice(const Named &x, int64_t along, int64_t from, RankedTensorType type) {
    SmallVector<std::string> ranges;
    for (auto [axis, size] : llvm::enumerate(type.getShape())) {
      int64_t start = std::cmp_equal(axis, along) ? from : 0;
      ranges.push_back(formatv("{0}:{1}", start, start + size));
    }
    return emit("slice", x, type, " [" + commas(ranges) + "]");
  }

  Named pad(PadOp op, const Named &x) {
    Shape none(rankOf(op)), low = none, high = none;
    int64_t axis = op.getAxis();
    low[axis] = op.getStart();
    high[axis] = shapeOf(op)[axis] - low[axis] - x.type.getDimSize(axis);
    return emit("pad", {x, splat(scalarOf(x.type.getElementType()), 0)}, typeOf(op),
                formatv(", low = [{0}], high = [{1}], interior = [{2}]", commas(low), commas(high),
                        commas(none)));
  }

  Named gather(const Named &table, const Named &ids, RankedTensorType type) {
    Shape row(table.type.getShape());
    row[0] = 1;
    return define(type,
                  formatv("\"stablehlo.gather\"({0}) <{{dimension_numbers = #stablehlo.gather<"
                          "offset_dims = [{1}], collapsed_slice_dims = [0], start_index_map = [0], "
                          "index_vector_dim = {2}>, slice_sizes = array<i64: {3}>}> : ({4}) -> {5}",
                          namesOf({table, ids}), axesFrom(ids.type.getRank(), type.getRank()),
                          ids.type.getRank(), commas(row), typesOf({table, ids}), type));
  }

  /// Opens a region, and gives its arguments: scalars of these types.
  SmallVector<Named> beginRegion(TypeRange elements) {
    SmallVector<Named> arguments;
    SmallVector<std::string> declared;
    for (Type element : elements) {
      const Named &argument = arguments.emplace_back(Named{freshName(), scalarOf(element)});
      declared.push_back(formatv("{0}: {1}", argument.name, argument.type));
    }
    line("^bb0(" + commas(declared) + "):");
    ++depth;
    return arguments;
  }

  Named scatter(ArrayRef<Named> operands, const std::string &dimensions) {
    Named result = define(operands[0].type,
                          formatv("\"stablehlo.scatter\"({0}) <{{scatter_dimension_numbers = "
                                  "#stablehlo.scatter<{1}>}> ({{",
                                  namesOf(operands), dimensions));
    Type element = result.type.getElementType();
    SmallVector<Named> terms = beginRegion({element, element});
    endRegion(binary("add", terms[0], terms[1]),
              formatv("}) : ({0}) -> {1}", typesOf(operands), result.type));
    return result;
  }

  Named scatterAdd(ArrayRef<Named> operands) {
    int64_t idAxes = operands[1].type.getRank();
    return scatter(operands, formatv("update_window_dims = [{0}], inserted_window_dims = [0], "
                                     "scatter_dims_to_operand_dims = [0], index_vector_dim = {1}",
                                     axesFrom(idAxes, operands[2].type.getRank()), idAxes));
  }

  template <typename Op> static std::string otherAxes(Op op) {
    auto axes = llvm::to_vector(llvm::seq(rankOf(op)));
    llvm::erase(axes, op.getAxis());
    return commas(axes);
  }

  Named scatter(ScatterOp op, ArrayRef<Named> operands) {
    return scatter(operands, formatv("inserted_window_dims = [{0}], input_batching_dims = [{1}], "
                                     "scatter_indices_batching_dims = [{1}], "
                                     "scatter_dims_to_operand_dims = [{0}], index_vector_dim = {2}",
                                     op.getAxis(), otherAxes(op), rankOf(op)));
  }

  Named take(TakeOp op, ArrayRef<Named> operands) {
    return define(typeOf(op),
                  formatv("\"stablehlo.gather\"({0}) <{{dimension_numbers = #stablehlo.gather<"
                          "collapsed_slice_dims = [{1}], operand_batching_dims = [{2}], "
                          "start_indices_batching_dims = [{2}], start_index_map = [{1}], "
                          "index_vector_dim = {3}>, slice_sizes = array<i64: {4}>}> : ({5}) -> {6}",
                          namesOf(operands), op.getAxis(), otherAxes(op), rankOf(op),
                          commas(Shape(rankOf(op), 1)), typesOf(operands), typeOf(op)));
  }

  /// A stable sort of each row together with its positions.
  Named topk(TopkOp op, const Named &x) {
    int64_t axis = rankOf(op) - 1;
    Type number = x.type.getElementType(), position = builder.getI32Type();
    Named given[] = {x, iota(x.type.clone(x.type.getShape(), position), axis)};
    Named sorted[] = {{freshName(), given[0].type}, {freshName(), given[1].type}};
    line(formatv("{0} = \"stablehlo.sort\"({1}) <{{dimension = {2} : i64, is_stable = true}> ({{",
                 namesOf(sorted), namesOf(given), axis));
    SmallVector<Named> pair = beginRegion({number, number, position, position});
    // Whatever is not at most a number is larger, or a NaN.
    Named atMost = compare("LE", pair[0], pair[1]);
    Named exceeds = emit("not", atMost, atMost.type);
    endRegion(binary("and", exceeds, compare("EQ", pair[1], pair[1])),
              formatv("}) : ({0}) -> ({0})", typesOf(given)));
    return slice(sorted[1], axis, 0, typeOf(op));
  }

  void endRegion(ArrayRef<Named> results, const std::string &end) {
    line("stablehlo.return " + namesOf(results) + " : " + typesOf(results));
    close(end);
  }

  Named reduce(ReduceOp op, const Named &x) {
    bool sums = op.getKind() == Reduction::Sum;
    Type element = x.type.getElementType();
    double least = element.isF32() ? -HUGE_VAL : INT32_MIN;
    Named first = splat(scalarOf(element), sums ? 0 : least);
    return define(typeOf(op),
                  formatv("stablehlo.reduce({0} init: {1}) applies stablehlo.{2} across "
                          "dimensions = [{3}] : ({4}) -> {5}",
                          x.name, first.name, sums ? "add" : "maximum", commas(op.getAxes()),
                          typesOf({x, first}), typeOf(op)));
  }

  Named matmul(MatmulOp op, SmallVector<Named> operands) {
    exported.flops += trips * flopsOf(op);
    bool rounds = op.getReads() == Precision::BF16;
    if (rounds)
      for (Named &operand : operands)
        operand = emit("convert", operand, operand.type.clone(builder.getBF16Type()));
    int64_t batch = rankOf(op.getRhs()) - 2;
    std::string more =
        batch > 0 ? formatv(", batching_dims = [{0}] x [{0}]", axesFrom(0, batch)).str() : "";
    // By default a TPU would round f32 to bf16, and a GPU to TF32.
    more += formatv(", contracting_dims = [{0}] x [{1}], precision = [{2}, {2}]",
                    rankOf(op.getLhs()) - 1, batch, rounds ? "DEFAULT" : "HIGHEST");
    return emit("dot_general", operands, typeOf(op), more);
  }

  /// The loop carries the trip, the totals, and the joined results so far.
  void loop(LoopOp op, ArrayRef<Named> inputs) {
    SmallVector<Named> initial{integer(0)}, carried, results;
    for (Value result : op.getResults())
      initial.push_back(splat(typeOf(result), 0));
    SmallVector<std::string> bindings;
    for (const Named &value : initial) {
      carried.push_back({freshName(), value.type});
      results.push_back({freshName(), value.type});
      bindings.push_back(carried.back().name + " = " + value.name);
    }
    line(formatv("{0} = stablehlo.while({1}) : {2} cond {{", namesOf(results), commas(bindings),
                 typesOf(initial)));
    ++depth;
    const Named &trip = carried.front();
    endRegion(compare("LT", trip, integer(op.getTrips())), "} do {");
    ++depth;
    auto startOf = [&](RankedTensorType part) {
      return binary("multiply", trip, integer(part.getDimSize(0)));
    };
    Block &body = op.getBody().front();
    for (auto [input, part] : llvm::zip(inputs, body.getArguments()))
      values[part] = dynamicSlice(input, 0, startOf(typeOf(part)), typeOf(part));
    for (auto [index, total] : llvm::enumerate(body.getArguments().drop_front(inputs.size())))
      values[total] = carried[1 + index];
    trips *= op.getTrips();
    SmallVector<Named> next = write(body);
    trips /= op.getTrips();
    for (size_t index = op.getSums(); index < next.size(); ++index)
      next[index] = update(carried[1 + index], next[index], 0, startOf(next[index].type));
    next.insert(next.begin(), binary("add", trip, integer(1)));
    endRegion(next, "}");
    for (auto [result, named] : llvm::zip(op.getResults(), llvm::drop_begin(results)))
      values[result] = named;
  }

  std::optional<Named> translate(Operation *op, const SmallVector<Named> &in) {
    if (op->getNumResults() != 1)
      return std::nullopt;
    RankedTensorType type = typeOf(op->getResult(0));
    if (StringRef name = pointwiseName(op); !name.empty())
      return emit(name, in, type);
    auto dims = [](ArrayRef<int64_t> axes) { return ", dims = [" + commas(axes) + "]"; };
    return llvm::TypeSwitch<Operation *, std::optional<Named>>(op)
        .Case([&](ConstantOp o) { return constant(cast<DenseElementsAttr>(o.getValue())); })
        .Case([&](IotaOp o) { return iota(type, o.getAxis()); })
        .Case([&](RandomOp) { return random(in[0], in[1], type); })
        .Case([&](RandomAtOp) { return randomAt(keyOf(in[0], in[1]), in[2]); })
        .Case([&](CompareOp o) {
          return compare(stringifyPredicate(o.getPredicate()).upper(), in[0], in[1]);
        })
        .Case([&](BroadcastOp o) { return emit("broadcast_in_dim", in, type, dims(o.getAxes())); })
        .Case([&](ReshapeOp) { return emit("reshape", in, type); })
        .Case([&](TransposeOp o) { return emit("transpose", in, type, dims(o.getOrder())); })
        .Case([&](SliceOp o) { return slice(in[0], o.getAxis(), o.getStart(), type); })
        .Case([&](PadOp o) { return pad(o, in[0]); })
        .Case([&](ConcatOp o) {
          return emit("concatenate", in, type, formatv(", dim = {0}", o.getAxis()));
        })
        .Case([&](DynamicSliceOp o) { return dynamicSlice(in[0], o.getAxis(), in[1], type); })
        .Case([&](UpdateOp o) { return update(in[0], in[1], o.getAxis(), in[2]); })
        .Case([&](GatherOp) { return gather(in[0], in[1], type); })
        .Case([&](ScatterAddOp) { return scatterAdd(in); })
        .Case([&](TakeOp o) { return take(o, in); })
        .Case([&](ScatterOp o) { return scatter(o, in); })
        .Case([&](TopkOp o) { return topk(o, in[0]); })
        .Case([&](ReduceOp o) { return reduce(o, in[0]); })
        .Case([&](MatmulOp o) { return matmul(o, in); })
        .Default(std::nullopt);
  }

  /// Returns the operands of the terminator.
  SmallVector<Named> write(Block &block) {
    auto operandsOf = [&](Operation &op) {
      return llvm::map_to_vector(op.getOperands(), [&](Value value) {
        return values.lookup_or(value, Named{"", typeOf(value)});
      });
    };
    for (Operation &op : block.without_terminator()) {
      if (auto inner = dyn_cast<LoopOp>(op))
        loop(inner, operandsOf(op));
      else if (std::optional<Named> result = translate(&op, operandsOf(op)))
        values[op.getResult(0)] = *result;
      else if (!std::exchange(refused, true))
        emitError(op.getLoc()) << op.getName() << " has no counterpart in StableHLO";
    }
    return operandsOf(block.back());
  }

  func::FuncOp entry;
  Builder builder;
  Exported exported;
  llvm::DenseMap<Value, Named> values;
  size_t depth = 0;
  int64_t count = 0;
  /// How often the ops at hand run.
  uint64_t trips = 1;
  bool refused = false;
};

} // namespace

FailureOr<Exported> exportEntry(func::FuncOp entry) {
  prepare(entry.front());
  return Writer(entry).run();
}

} // namespace nc::stablehlo
