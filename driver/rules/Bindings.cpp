#include "driver/rules/Bindings.h"

#include "mlir/Dialect/PDL/IR/PDLOps.h"

using namespace mlir;

namespace nc {

static Entity resultsOf(Operation *op, unsigned index, Type wanted) {
  bool isRange = isa<pdl::RangeType>(wanted);
  if (!op || index + !isRange > op->getNumResults())
    return {};
  if (!isRange)
    return Value(op->getResult(index));
  return Values(op->getResults().drop_front(index));
}

template <typename T> static Entity orNothing(const std::optional<T> &value) {
  return value ? Entity(*value) : Entity();
}

Entity Bindings::get(Value variable) const {
  if (auto found = bound.find(variable); found != bound.end())
    return found->second;
  return TypeSwitch<Operation *, Entity>(variable.getDefiningOp())
      .Case([](pdl::AttributeOp literal) { return orNothing(literal.getValue()); })
      .Case([](pdl::TypeOp literal) { return orNothing(literal.getConstantType()); })
      .Case([](pdl::TypesOp literal) {
        ArrayAttr types = literal.getConstantTypesAttr();
        return types ? Entity(Types(types.getAsValueRange<TypeAttr>())) : Entity();
      })
      .Case([&](pdl::ResultOp result) {
        return resultsOf(op(result.getParent()), result.getIndex(), result.getType());
      })
      .Case([&](pdl::ResultsOp results) {
        return resultsOf(op(results.getParent()), results.getIndex().value_or(0),
                         results.getType());
      })
      .Case([&](pdl::RangeOp range) {
        return isa<pdl::ValueType>(range.getType().getElementType())
                   ? orNothing(flatten<Value>(range.getArguments()))
                   : orNothing(flatten<Type>(range.getArguments()));
      })
      .Default(Entity());
}

Operation *Bindings::op(Value variable) const {
  Entity entity = bound.lookup(variable);
  return exists(entity) ? std::get<Operation *>(entity) : nullptr;
}

} // namespace nc
