#include "codegen/ptx/common/SharedTile.h"

using llvm::Value;

namespace nc::ptx {

SharedTile::SharedTile(int64_t rows, int64_t columns, int64_t elementBytes)
    : rows(rows), columns(columns), elementBytes(elementBytes),
      chunks(columns * elementBytes / Chunk),
      swizzled(elementBytes <= 2 && (chunks == 2 || chunks == 4 || chunks % 8 == 0)) {
  stride = (swizzled ? chunks : chunks | 1) * Chunk;
}

SharedTile SharedTile::at(Int address) const {
  SharedTile tile = *this;
  tile.base = address;
  return tile;
}

Int SharedTile::address(Int row, int64_t moreRows, Int chunk, int64_t moreChunks) const {
  if (!swizzled)
    return base + (row * stride + chunk * Chunk) + (moreRows * stride + moreChunks * Chunk);
  // One register serves a thread's whole walk: the rest is an XOR and an offset in the instruction.
  int64_t period = std::min<int64_t>(chunks, 8);
  int64_t low = moreChunks % period;
  Int own = base + (row * stride + (chunk ^ (row / (8 / period) % period)) * Chunk);
  return (own ^ (low * Chunk)) + (moreRows * stride + (moreChunks - low) * Chunk);
}

/// Copies the first `bytes` of a chunk, or all of it, and fills the rest with zeros.
static void copyChunk(GpuCode &code, Int to, Value *from, std::optional<Int> bytes, bool partial,
                      Value *enabled) {
  if (code.target.isAmpereOrLater()) {
    Code::Values inputs{to, from};
    std::string text = "cp.async.cg.shared.global [$0], [$1], 16";
    if (bytes) {
      inputs.push_back(*bytes);
      text += ", $2";
    }
    if (enabled) {
      text = "@$" + std::to_string(inputs.size()) + " " + text;
      inputs.push_back(enabled);
    }
    code.instruction(text + ";", inputs);
    return;
  }
  code.guard(enabled, [&] {
    llvm::Type *word = code.getInt32Ty();
    Code::Values words(4, code.integer(0));
    words = code.changeIf(bytes ? *bytes >= Chunk : nullptr, words, [&] {
      Value *all = code.CreateAlignedLoad(code.vectorOf(word), from, llvm::Align(Chunk));
      return Code::Values(llvm::map_range(
          llvm::seq<uint64_t>(4), [&](uint64_t i) { return code.CreateExtractElement(all, i); }));
    });
    for (int64_t i = 0; partial && i < 3; ++i)
      words[i] = code.changeIf(code.both(*bytes < Chunk, *bytes >= 4 * i + 4), {words[i]}, [&] {
        return Code::Values{code.CreateLoad(word, code.CreateConstGEP1_64(word, from, i))};
      })[0];
    code.storeShared(to, words);
  });
}

void SharedTile::copy(Phase &phase, const GlobalTile &from, Value *enabled) const {
  GpuCode &code = phase.code;
  // Where it can, a thread keeps its column, so that its addresses differ by constants.
  int64_t rowsPerPass = phase.threads / chunks;
  bool regular = phase.threads % chunks == 0 && (!swizzled || rowsPerPass % 8 == 0);
  for (int64_t pass = 0; pass * phase.threads < rows * chunks; ++pass) {
    Int item = regular ? phase.thread : phase.thread + pass * phase.threads;
    Int row = item / chunks;
    Int chunk = item % chunks;
    int64_t moreRows = regular ? pass * rowsPerPass : 0;
    Value *offset =
        code.CreateAdd(code.times(code.CreateZExt(row, code.getInt64Ty()), from.rowBytes),
                       code.CreateZExt(chunk * Chunk, code.getInt64Ty()));
    Value *source = code.CreatePtrAdd(code.CreatePtrAdd(from.corner, offset),
                                      code.number(moreRows * from.rowBytes));
    std::optional<Int> bytes;
    if (from.columns)
      bytes =
          (from.columns->atMost(columns) * elementBytes - chunk * Chunk).atLeast(0).atMost(Chunk);
    if (from.rows)
      bytes = code.pick(row + moreRows < *from.rows, bytes.value_or(code.integer(Chunk)),
                        code.integer(0));
    // Even a copy of nothing gets an address that exists.
    if (bytes)
      source = code.CreateSelect(bytes->equals(0), from.corner, source);
    int64_t left = rows * chunks - pass * phase.threads;
    copyChunk(code, address(row, moreRows, chunk, 0), source, bytes, from.columns.has_value(),
              code.both(enabled, left < phase.threads ? phase.thread < left : nullptr));
  }
}

void commitCopies(GpuCode &code) {
  if (code.target.isAmpereOrLater())
    code.instruction("cp.async.commit_group;");
}

void awaitCopies(GpuCode &code, int64_t groups) {
  if (code.target.isAmpereOrLater())
    code.instruction("cp.async.wait_group " + llvm::Twine(groups) + ";");
  code.syncBlock();
}

} // namespace nc::ptx
