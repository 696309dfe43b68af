#include "driver/rules/Rewrite.h"

#include "driver/rules/Draft.h"
#include "driver/rules/Natives.h"
#include "runtime/support/Error.h"

using namespace mlir;

namespace nc {
namespace {

class Rewriter {
public:
  Rewriter(const Match &match, Operation *root)
      : bindings(match.bindings), hasSiblings(match.hasSiblings), root(root),
        draft(root->getLoc()) {}

  void run(Operation *step) {
    TypeSwitch<Operation *>(step)
        .Case([&](pdl::OperationOp op) { create(op); })
        .Case([&](pdl::ReplaceOp op) { replace(op); })
        .Case([&](pdl::EraseOp op) { erased.push_back(bindings.op(op.getOpValue())); })
        .Case([&](pdl::ApplyNativeRewriteOp call) {
          values(llvm::filter_to_vector(call.getArgs(), [](Value argument) {
            return isa<pdl::ValueType>(argument.getType());
          }));
          std::optional<Entity> result = Native::evaluate(call, bindings, &draft);
          if (!result)
            throw Error("gave " + call.getName().str() + " an attribute that is no number");
          bindings.set(call.getResult(0), *result);
        });
  }

  bool commit(std::string &miss) {
    if (replaced.empty() && erased.empty())
      throw Error("replaced nothing");
    // The new ops go before the first op that they replace.
    place = replaced.empty() ? root : replaced.front();
    for (Operation *op : replaced) {
      if (op->getBlock() != root->getBlock()) {
        miss = "the ops to replace are not in one block";
        return false;
      }
      if (op != place && op->isBeforeInBlock(place))
        place = op;
    }
    std::optional<SmallVector<Operation *>> order = orderOfOps();
    if (!order && replaced.size() == 1)
      throw Error("replaced an op with itself, or with what reads it");
    if (!order) {
      miss = "the ops to replace depend on each other";
      return false;
    }
    for (Operation *op : *order)
      op->moveBefore(place);
    for (Operation *op : replaced)
      for (Value result : op->getResults())
        result.replaceAllUsesWith(resolve(result));
    for (Operation *op : erased)
      if (op->hasTrait<OpTrait::IsTerminator>() || !isa<NcDialect>(op->getDialect()) ||
          llvm::any_of(op->getUsers(),
                       [&](Operation *user) {
                         return !replaced.contains(user) && !llvm::is_contained(erased, user);
                       }) ||
          replaced.empty())
        throw Error("erased an op that is still needed");
    return true;
  }

private:
  Values values(ValueRange variables) {
    std::optional<Values> found = bindings.flatten<Value>(variables);
    if (!found)
      throw Error("used a result that its op does not have");
    return *found;
  }

  void create(pdl::OperationOp op) {
    SmallVector<NamedAttribute> attributes;
    for (auto [name, variable] : llvm::zip(op.getAttributeValueNames(), op.getAttributeValues())) {
      Entity value = bindings.get(variable);
      if (!exists(value))
        throw Error("used an attribute that nothing has matched");
      attributes.emplace_back(cast<StringAttr>(name), std::get<Attribute>(value));
    }
    Operation *replaces = nullptr;
    for (Operation *user : op->getUsers())
      if (auto replace = dyn_cast<pdl::ReplaceOp>(user); replace && replace.getOpValue() != op)
        replaces = bindings.op(replace.getOpValue());
    bindings.set(op, draft.create(OperationName(op.getOpName().value_or(""), op.getContext()),
                                  values(op.getOperandValues()), attributes,
                                  bindings.flatten<Type>(op.getTypeValues()).value_or(Types()),
                                  replaces));
  }

  void replace(pdl::ReplaceOp step) {
    Operation *op = bindings.op(step.getOpValue());
    Values given = values(step.getReplValues());
    if (Value variable = step.getReplOperation()) {
      Operation *other = bindings.op(variable);
      given = Values(other->getResults());
      // Most of what an attention can replace has no use for its `lse`.
      if (isa<AttentionOp>(other) && op->getNumResults() == 1)
        given.truncate(1);
    }
    if (given.size() != op->getNumResults())
      throw Error(llvm::formatv("gave {0} values for the {1} results of {2}", given.size(),
                                op->getNumResults(), op->getName()));
    for (auto [result, value] : llvm::zip(op->getResults(), given)) {
      if (result.getType() != value.getType())
        throw Error(llvm::formatv("replaced a {0} with a {1}", result.getType(), value.getType()));
      if (resolve(value) == result)
        throw Error("replaced an op with itself");
      replacements[result] = value;
    }
    if (op->getBlock() != &draft.block())
      replaced.insert(op);
  }

  Value resolve(Value value) const {
    while (Value next = replacements.lookup(value))
      value = next;
    return value;
  }

  /// Whether `op` is new, or stands too late for a new op to read it.
  bool mustMove(Operation *op) {
    if (op->getBlock() == &draft.block())
      return true;
    // What the root reads comes before it. Asking the block would renumber it after each rewrite.
    if (!hasSiblings && place == root)
      return false;
    return op->getBlock() == place->getBlock() && place->isBeforeInBlock(op);
  }

  /// The ops to move, each after those that it reads. Nothing if they form a cycle.
  std::optional<SmallVector<Operation *>> orderOfOps() {
    SmallVector<std::pair<Operation *, bool>> stack;
    auto need = [&](Value value) {
      value = resolve(value);
      if (isa<BlockArgument>(value) && value.getParentBlock() == &draft.block())
        throw Error("used an argument of a score function outside one");
      if (Operation *op = value.getDefiningOp(); op && mustMove(op))
        stack.emplace_back(op, false);
    };
    for (Operation *op : llvm::reverse(replaced))
      llvm::for_each(op->getResults(), need);

    SmallVector<Operation *> order;
    DenseMap<Operation *, bool> isPlaced;
    while (!stack.empty()) {
      auto [op, hasOperands] = stack.pop_back_val();
      if (hasOperands) {
        isPlaced[op] = true;
        order.push_back(op);
      } else if (auto [state, isNew] = isPlaced.try_emplace(op, false); isNew) {
        stack.emplace_back(op, true);
        // The body of a loop may read values from around it.
        Values reads;
        op->walk([&](Operation *inner) { llvm::append_range(reads, inner->getOperands()); });
        llvm::for_each(llvm::reverse(reads), need);
      } else if (!state->second) {
        return std::nullopt;
      }
    }
    return order;
  }

  Bindings bindings;
  bool hasSiblings;
  Operation *root;
  Draft draft;
  llvm::SetVector<Operation *> replaced;
  DenseMap<Value, Value> replacements;
  SmallVector<Operation *> erased;
  Operation *place = nullptr;
};

} // namespace

bool rewrite(pdl::PatternOp pattern, const Match &match, std::string &miss) {
  pdl::RewriteOp steps = pattern.getRewriter();
  Rewriter rewriter(match, match.bindings.op(steps.getRoot()));
  for (Operation &step : steps.getBodyRegion().getOps())
    rewriter.run(&step);
  return rewriter.commit(miss);
}

} // namespace nc
