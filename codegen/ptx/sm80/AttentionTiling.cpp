#include "codegen/ptx/sm80/AttentionTiling.h"

using llvm::Twine;

namespace nc::ptx::sm80 {

/// Of a thread's 255 registers.
constexpr int64_t MostSums = 192;
constexpr int64_t MostStages = 4;

AttentionTiling AttentionNeeds::fitted(const Target &target) const {
  AttentionTiling own = preferred;
  while (own.warps > 1 && own.owned() / 2 >= ownLength)
    own.warps /= 2;
  while (own.streamed > 16 && own.streamed / 2 >= streamedLength)
    own.streamed /= 2;
  while (sharedBytes(own) > target.sharedBytes && (own.warps > 1 || own.streamed > 16)) {
    bool shortens = own.streamed > 16 && (own.warps == 1 || 2 * own.streamed >= own.owned());
    (shortens ? own.streamed : own.warps) /= 2;
  }
  return own;
}

AttentionTiling AttentionNeeds::decide(KernelBuilder &builder, const std::string &prefix,
                                       bool hasStages) const {
  Choices &choices = builder.choices;
  AttentionTiling own = fitted(builder.target);
  auto sums = [&] { return own.warpRows * (summed + scoreTiles * own.streamed) / WarpSize; };
  // The widest heads spill whatever the tile, so small tiles are always allowed.
  auto fitsRegisters = [&] {
    return sums() <= MostSums || (own.warpRows == 16 && own.streamed <= 32);
  };
  llvm::StringRef owned = ownsKeys ? "keys" : "queries", streamed = ownsKeys ? "queries" : "keys";
  own.warps =
      choices.number(prefix + "warps", Domain::oneOf({1, 2, 4, 8}), [&] { return own.warps; });
  own.warpRows =
      choices.number(prefix + "warp_rows", Domain::oneOf({16, 32}), [&] { return own.warpRows; });
  std::string tileKey = prefix + "tile_" + streamed.str();
  own.streamed = choices.number(tileKey, Domain::oneOf({16, 32, 64, 128}), [&] {
    while (own.streamed > 16 && (!fitsRegisters() || sharedBytes(own) > builder.target.sharedBytes))
      own.streamed /= 2;
    choices.because(llvm::formatv("a block owns {0} of {1} {2} and walks {3} {4} at a time, which "
                                  "takes {5} sums a thread and "
                                  "{6} of the {7} KiB of shared memory",
                                  std::min(own.owned(), ownLength), ownLength, owned, own.streamed,
                                  streamed, sums(), ceilDiv(sharedBytes(own), 1024),
                                  builder.target.sharedBytes >> 10));
    return own.streamed;
  });
  builder.require(fitsRegisters(), "a thread has registers for " + Twine(MostSums) + " sums, but " +
                                       prefix + "warp_rows and " + tileKey + " give it " +
                                       Twine(sums()));
  if (hasStages)
    own.stages = choices.number(prefix + "stages", Domain::between(2, MostStages),
                                [&] { return own.stages; });
  builder.requireShared(sharedBytes(own), "the tiles of " + Twine(own.owned()) + " " + owned +
                                              " and " + Twine(own.streamed) + " " + streamed);
  return own;
}

} // namespace nc::ptx::sm80
