#include "codegen/cpu/Target.h"

#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"

#include <mutex>

using namespace llvm;

namespace nc::cpu {

constexpr StringLiteral X86 = "x86_64-unknown-linux-gnu";
constexpr StringLiteral Arm = "aarch64-unknown-linux-gnu";

/// Code uses only these, so that it runs on every processor that has the same ones.
constexpr std::array<StringLiteral, 11> UsefulFeatures{
    "avx2",     "bmi",      "fma",        "avxvnni",    "avx512f", "avx512vl",
    "avx512bw", "avx512dq", "avx512bf16", "avx512vnni", "neon"};

static void registerBackEnds() {
  static std::once_flag once;
  std::call_once(once, [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
  });
}

static std::unique_ptr<MCSubtargetInfo> describe(StringRef triple, StringRef name) {
  std::string error;
  const llvm::Target *backEnd = TargetRegistry::lookupTarget(Triple(triple), error);
  return std::unique_ptr<MCSubtargetInfo>(backEnd->createMCSubtargetInfo(Triple(triple), name, ""));
}

static Error findByName(Target &target) {
  StringRef nearest;
  for (StringRef triple : {X86, Arm}) {
    std::unique_ptr<MCSubtargetInfo> family = describe(triple, "");
    if (family->isCPUStringValid(target.name)) {
      target.triple = triple;
      for (const SubtargetFeatureKV &feature :
           describe(triple, target.name)->getEnabledProcessorFeatures())
        if (is_contained(UsefulFeatures, feature.Key))
          target.features.emplace_back(feature.Key);
      return Error::success();
    }
    for (const SubtargetSubTypeKV &known : family->getAllProcessorDescriptions())
      if (StringRef(known.Key).edit_distance(target.name) < nearest.edit_distance(target.name))
        nearest = known.Key;
  }
  return createStringError("unknown architecture '" + target.name + "'" +
                           (nearest.empty() ? "" : "; did you mean '" + nearest + "'?"));
}

bool Target::has(StringRef feature) const { return is_contained(features, feature); }

Expected<Target> Target::create(StringRef arch, int64_t threads) {
  registerBackEnds();
  Target target{.name = arch.str(), .threads = threads};
  if (arch.empty() || arch == "native") {
    target.name = sys::getHostCPUName();
    target.triple = Triple(sys::getProcessTriple()).isAArch64() ? Arm : X86;
    StringMap<bool> present = sys::getHostCPUFeatures();
    for (StringRef feature : UsefulFeatures)
      if (present.lookup(feature))
        target.features.emplace_back(feature);
  } else if (Error error = findByName(target)) {
    return error;
  }
  sort(target.features);

  if (target.has("avx512vl") && target.has("avx512bw") && target.has("avx512dq")) {
    target.lanes = 16;
    target.tileRows = 6;
    target.tileVectors = 4;
    target.cacheBytes = 1 << 20;
    // Intel's cores with AMX multiply pairs in vectors at half the rate of f32.
    target.pairsBf16 =
        target.has("avx512bf16") && !describe(X86, target.name)->checkFeatures("+amx-bf16");
  } else if (target.has("avx2") && target.has("fma")) {
    erase_if(target.features, [](StringRef feature) { return feature.starts_with("avx512"); });
    target.lanes = 8;
    target.registers = 16;
    target.tileRows = 6;
    target.tileVectors = 2;
    target.tileSteps = 4;
    target.chunkDepth = 256;
    target.blockBytes = 256 << 10;
    target.sparseVectors = 10;
    target.cacheBytes = 512 << 10;
  } else if (target.has("neon")) {
    target.lanes = 4;
    target.tileRows = 6;
    target.tileVectors = 4;
    target.sparseVectors = 24;
    target.cacheBytes = 1 << 20;
  } else {
    return createStringError("'" + target.name + "' has neither AVX2 with FMA nor NEON");
  }
  target.pairsI16 = target.triple == X86;
  return target;
}

} // namespace nc::cpu
