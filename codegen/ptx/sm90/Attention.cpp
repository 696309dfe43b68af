#include "codegen/ptx/sm90/Attention.h"

using llvm::formatv;

namespace nc::ptx::sm90 {

static bool isReadable(const AttentionProblem &problem, const Heads &operand, int64_t heads) {
  return HeadTiles(operand, problem.batches, heads, GroupRows).map.has_value();
}

llvm::StringRef whyNot(const AttentionProblem &problem) {
  if (std::max(problem.q.width, problem.v.width) > 128)
    return "its heads are wider than 128";
  if (std::min(problem.q.length, problem.k.length) <= GroupRows)
    return "it has no more than 64 queries or keys";
  bool readable = isReadable(problem, problem.q, problem.heads) &&
                  isReadable(problem, problem.k, problem.keyHeads) &&
                  isReadable(problem, problem.v, problem.keyHeads);
  return readable ? llvm::StringRef() : llvm::StringRef(UnreadableStrides);
}

llvm::StringRef whyNot(const GradientProblem &problem) {
  llvm::StringRef why = whyNot(static_cast<const AttentionProblem &>(problem));
  if (why.empty() && !isReadable(problem, problem.dout, problem.heads))
    return UnreadableStrides;
  return why;
}

Runs::Runs(KernelBuilder &builder, const std::string &prefix, int64_t batches, int64_t heads,
           int64_t length, bool lateFirst)
    : heads(heads), batches(batches), inHead(ceilDiv(length, OwnRows)), lateFirst(lateFirst) {
  Choices &choices = builder.choices;
  int64_t processors = builder.target.multiprocessors;
  int64_t all = batches * heads * inHead;
  bool mirror = choices.flag(
      prefix + "mirror", inHead % 2 == 0,
      [&] {
        if (all > processors)
          choices.because(
              "a block takes a run and its mirror image, which evens out a causal mask");
        return all > processors;
      },
      "a head has an even number of runs of 128 rows, and it has " + llvm::Twine(inHead));
  together = mirror ? 2 : 1;
  units = all / together;
  blocks = choices.number(prefix + "blocks", Domain::between(1, units), [&] {
    choices.because(formatv("{0} runs of {1} {2} share {3} multiprocessors", all, OwnRows,
                            lateFirst ? "queries" : "keys", processors));
    return std::min(units, processors);
  });
}

} // namespace nc::ptx::sm90
