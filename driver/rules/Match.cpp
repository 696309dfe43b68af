#include "driver/rules/Match.h"

#include "dialect/ir/Attention.h"
#include "driver/rules/Natives.h"
#include "driver/rules/OpAttributes.h"

using namespace mlir;

namespace nc {
namespace {

/// For one root. A value with n readers offers a pattern of k siblings n^k ways.
constexpr int MaxSiblingsTried = 10'000;

bool same(const Entity &a, const Entity &b) {
  const auto *left = std::get_if<Attribute>(&a), *right = std::get_if<Attribute>(&b);
  return left && right ? sameAttribute(*left, *right) : a == b;
}

bool unify(Bindings &bindings, Value variable, const Entity &entity);

/// A range among the variables takes what the others leave.
template <typename Element>
bool unifyEach(Bindings &bindings, ValueRange variables, ArrayRef<Element> elements) {
  for (auto [index, variable] : llvm::enumerate(variables)) {
    bool isRange = isa<pdl::RangeType>(variable.getType());
    size_t after = llvm::count_if(variables.drop_front(index + 1), [](Value later) {
      return !isa<pdl::RangeType>(later.getType());
    });
    if (elements.size() < after + !isRange)
      return false;
    size_t count = isRange ? elements.size() - after : 1;
    if (!unify(bindings, variable,
               isRange ? Entity(SmallVector<Element, 4>(elements.take_front(count)))
                       : Entity(elements.front())))
      return false;
    elements = elements.drop_front(count);
  }
  return elements.empty();
}

bool unifyOp(Bindings &bindings, pdl::OperationOp pattern, Operation *op) {
  std::optional<StringRef> name = pattern.getOpName();
  if ((name && *name != op->getName().getStringRef()) ||
      !llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>) ||
      !llvm::all_of(op->getResultTypes(), llvm::IsaPred<RankedTensorType>))
    return false;
  // A rule that rebuilt such an op from its tables and its score would lose the rest.
  if (name && isa<AttentionOp>(op) && !isPlainAttention(op))
    return false;
  for (auto [key, variable] :
       llvm::zip(pattern.getAttributeValueNames().getAsValueRange<StringAttr>(),
                 pattern.getAttributeValues())) {
    Attribute actual = attributeOf(op, key);
    auto literal = variable.getDefiningOp<pdl::AttributeOp>();
    if (!actual ||
        !(literal && literal.getValueAttr() ? hasAttribute(op, key, literal.getValueAttr())
                                            : unify(bindings, variable, actual)))
      return false;
  }
  return unifyEach<Value>(bindings, pattern.getOperandValues(), Values(op->getOperands())) &&
         unifyEach<Type>(bindings, pattern.getTypeValues(), Types(op->getResultTypes()));
}

/// Binds the variable and all that it is made of, or compares it with what it stands for already.
bool unify(Bindings &bindings, Value variable, const Entity &entity) {
  if (Entity known = bindings.get(variable); exists(known))
    return same(known, entity);
  Operation *definition = variable.getDefiningOp();
  if (isa<pdl::ResultOp, pdl::ResultsOp>(definition)) {
    const auto *range = std::get_if<Values>(&entity);
    Value first = !range ? std::get<Value>(entity) : range->empty() ? Value() : range->front();
    return first && first.getDefiningOp() &&
           unify(bindings, definition->getOperand(0), first.getDefiningOp()) &&
           bindings.get(variable) == entity;
  }
  bindings.set(variable, entity);
  return TypeSwitch<Operation *, bool>(definition)
      .Case(
          [&](pdl::OperationOp op) { return unifyOp(bindings, op, std::get<Operation *>(entity)); })
      .Case([&](pdl::OperandOp operand) {
        Value type = operand.getValueType();
        return !type || unify(bindings, type, std::get<Value>(entity).getType());
      })
      .Case([&](pdl::OperandsOp operands) {
        Value types = operands.getValueType();
        return !types ||
               unify(bindings, types, Types(ValueRange(std::get<Values>(entity)).getTypes()));
      })
      .Case([&](pdl::AttributeOp attribute) {
        Value type = attribute.getValueType();
        auto typed = dyn_cast<TypedAttr>(std::get<Attribute>(entity));
        return !type || (typed && unify(bindings, type, typed.getType()));
      })
      .Default(true);
}

/// Whether no other op of the pattern reads its results. Two such ops never stand for the same.
bool isOutput(pdl::OperationOp op) {
  return llvm::none_of(op->getUsers(), [&](Operation *result) {
    return isa<pdl::ResultOp, pdl::ResultsOp>(result) &&
           llvm::any_of(result->getUsers(), [&](Operation *reader) {
             return isa<pdl::OperationOp>(reader) && reader->getBlock() == op->getBlock();
           });
  });
}

struct Search {
  /// Binds the ops that the root does not read, each among the readers of a value that is known.
  bool bindSiblings(const Match &match) {
    bool isComplete = true;
    for (auto sibling : pattern.getOps<pdl::OperationOp>()) {
      if (match.bindings.op(sibling))
        continue;
      isComplete = false;
      for (Value operand : sibling.getOperandValues())
        if (std::optional<Values> known = match.bindings.flatten<Value>(operand);
            known && !known->empty())
          return tryReaders(match, sibling, known->front());
    }
    return isComplete && holds(match);
  }

  bool tryReaders(const Match &match, pdl::OperationOp sibling, Value value) {
    // An op without users has been replaced, and only waits for the end of the round.
    auto readers = llvm::filter_to_vector(value.getUsers(), [&](Operation *op) {
      return op->getBlock() == root->getBlock() && !op->use_empty() &&
             sibling.getOpName().value_or(op->getName().getStringRef()) ==
                 op->getName().getStringRef();
    });
    llvm::sort(readers, [](Operation *a, Operation *b) { return a != b && a->isBeforeInBlock(b); });
    for (Operation *reader : readers) {
      if (++tried > MaxSiblingsTried) {
        miss = llvm::formatv("gave up after {0} choices of siblings", MaxSiblingsTried);
        return false;
      }
      Match extended{match.bindings, true};
      if (unify(extended.bindings, sibling, reader) && outputsDiffer(extended.bindings) &&
          bindSiblings(extended))
        return true;
    }
    return false;
  }

  bool outputsDiffer(const Bindings &bindings) {
    SmallPtrSet<Operation *, 4> seen;
    return llvm::all_of(pattern.getOps<pdl::OperationOp>(), [&](pdl::OperationOp op) {
      return !bindings.op(op) || !isOutput(op) || seen.insert(bindings.op(op)).second;
    });
  }

  /// Runs the constraints in the order written.
  bool holds(Match match) {
    for (auto constraint : pattern.getOps<pdl::ApplyNativeConstraintOp>()) {
      std::optional<Entity> result = Native::evaluate(constraint, match.bindings);
      if (result.has_value() == constraint.getIsNegated()) {
        miss = constraint.getName().str() + (result ? " holds" : " does not hold");
        return false;
      }
      if (result && constraint.getNumResults() != 0 &&
          !unify(match.bindings, constraint.getResult(0), *result)) {
        miss = constraint.getName().str() + " gives another value";
        return false;
      }
    }
    return accept(match);
  }

  pdl::PatternOp pattern;
  Operation *root;
  std::string &miss;
  function_ref<bool(const Match &)> accept;
  int tried = 0;
};

} // namespace

bool forEachMatch(pdl::PatternOp pattern, Operation *root, std::string &miss,
                  function_ref<bool(const Match &)> accept) {
  Match match;
  return unify(match.bindings, pattern.getRewriter().getRoot(), root) &&
         Search{pattern, root, miss, accept}.bindSiblings(match);
}

} // namespace nc
