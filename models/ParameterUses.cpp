#include "models/ParameterUses.h"

using namespace mlir;

namespace nc {
namespace {

/// An op in one call of its function. The first nodes have no op, and are the entry's arguments.
struct Node {
  Operation *op = nullptr;
  SmallVector<unsigned, 2> operands;
  bool readsTokens = false;
};

/// An entry with its calls flattened.
class Graph {
public:
  Graph(func::FuncOp entry, unsigned tokens)
      : nodes(entry.getNumArguments()), symbols(entry->getParentOp()) {
    nodes[tokens].readsTokens = true;
    results = add(entry, llvm::to_vector(llvm::seq(entry.getNumArguments())));
  }

  /// Visits each node once, from `starts` towards the arguments, for as long as `visit` is true.
  void walkBack(SmallVector<unsigned> starts, function_ref<bool(unsigned)> visit) const {
    llvm::BitVector seen(nodes.size());
    while (!starts.empty()) {
      unsigned at = starts.pop_back_val();
      if (seen[at])
        continue;
      seen.set(at);
      if (visit(at))
        llvm::append_range(starts, nodes[at].operands);
    }
  }

  /// Appends the operands of `node` that are the same for all tokens, if it has others too.
  void addWeights(const Node &node, SmallVector<unsigned> &weights) const {
    for (unsigned operand : node.operands)
      if (node.readsTokens && !nodes[operand].readsTokens)
        weights.push_back(operand);
  }

  unsigned stripViews(unsigned at) const {
    while (isView(nodes[at].op))
      at = nodes[at].operands[0];
    return at;
  }

  std::vector<Node> nodes;
  SmallVector<unsigned> results;

private:
  SmallVector<unsigned> add(func::FuncOp function, ArrayRef<unsigned> arguments) {
    DenseMap<Value, unsigned> nodeOf;
    for (auto [argument, at] : llvm::zip(function.getArguments(), arguments))
      nodeOf[argument] = at;
    auto operandsOf = [&](Operation &op) {
      return llvm::map_to_vector<2>(op.getOperands(), [&](Value x) { return nodeOf.at(x); });
    };
    for (Operation &op : function.front().without_terminator()) {
      SmallVector<unsigned, 2> operands = operandsOf(op);
      SmallVector<unsigned> made(op.getNumResults(), nodes.size());
      if (auto call = dyn_cast<func::CallOp>(op))
        made = add(symbols.lookup<func::FuncOp>(call.getCallee()), operands);
      else
        nodes.push_back({&op, operands, llvm::any_of(operands, [&](unsigned at) {
                           return nodes[at].readsTokens;
                         })});
      for (auto [result, at] : llvm::zip(op.getResults(), made))
        nodeOf[result] = at;
    }
    return operandsOf(function.front().back());
  }

  SymbolTable symbols;
};

} // namespace

ParameterUses::ParameterUses(func::FuncOp forward, unsigned tokens)
    : arguments(forward.getNumArguments()) {
  Graph graph(forward, tokens);
  SmallVector<unsigned> tables, multiplied, heads, gains;
  for (const Node &node : graph.nodes) {
    if (auto gather = dyn_cast_if_present<GatherOp>(node.op)) {
      tables.push_back(node.operands[0]);
      if (graph.stripViews(node.operands[1]) == tokens)
        vocabulary = std::min(vocabulary.value_or(INT32_MAX), shapeOf(gather.getTable())[0]);
    } else if (isa_and_present<MatmulOp>(node.op)) {
      graph.addWeights(node, multiplied);
    } else if (isa_and_present<MulOp, DivOp>(node.op)) {
      graph.addWeights(node, gains);
    }
  }
  graph.walkBack(graph.results, [&](unsigned at) {
    const Node &node = graph.nodes[at];
    if (!isa_and_present<MatmulOp>(node.op))
      return node.readsTokens;
    graph.addWeights(node, heads);
    return false;
  });

  // A weight may be computed from parameters, as by a scale or a low-rank product.
  auto mark = [&](const SmallVector<unsigned> &weights, bool ParameterUse::*use, bool onlyViews) {
    graph.walkBack(weights, [&](unsigned at) {
      if (at < arguments.size())
        arguments[at].*use = true;
      return !graph.nodes[at].readsTokens && (!onlyViews || isView(graph.nodes[at].op));
    });
  };
  mark(tables, &ParameterUse::isTable, false);
  mark(heads, &ParameterUse::isHead, false);
  mark(multiplied, &ParameterUse::isMultiplied, false);
  mark(gains, &ParameterUse::isGain, true);
}

} // namespace nc
