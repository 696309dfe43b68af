// A kernel, decoded once and ready to run.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace ptxsim {

struct Warp;

/// One bit for each lane of a warp.
using Mask = uint32_t;
constexpr Mask AllLanes = ~0u;
using Dim3 = std::array<unsigned, 3>;

/// A place in a warp's register file: 32 lanes of 64 bits, 32 lanes of 32 bits (which also hold
/// narrower values, with any upper bits), or a predicate's one mask. Constants have places too.
struct Reg {
  uint32_t offset = 0;
  uint8_t bits = 0;
  bool negated = false;
  explicit operator bool() const { return bits; }
};

enum class Flow : uint8_t {
  Next,
  /// Nothing happened yet: try again once others have run.
  Stall,
  /// The instruction has changed the warp's paths.
  Moved
};

struct Action {
  virtual ~Action() = default;
  virtual Flow run(Warp &warp, Mask lanes) const = 0;
};

/// What the checks and the counters need to know of an instruction.
enum class Role : uint8_t { Other, Copy, Store, Atomic, Multiply, Matrix, AsyncMatrix };

/// A register that some wgmma uses, directly or through copies.
struct WatchedUse {
  uint32_t id;
  bool written;
};

struct Instruction {
  std::unique_ptr<Action> action;
  Reg guard;
  /// All living lanes of the warp must execute it together.
  bool aligned = false;
  bool watched = false;
  Role role = Role::Other;
  /// Of diverged lanes, those at the lowest rank run first, so that they meet where paths join.
  uint32_t rank = 0;
};

/// What is rarely needed of an instruction.
struct InstructionNotes {
  unsigned line = 0;
  /// That line of the source, from the instruction on.
  std::string_view text;
  std::vector<unsigned> targets;
  bool fallsThrough = true;
  unsigned loopDepth = 0;
  bool inMainLoop = false;
  std::vector<WatchedUse> watched;
};

struct Counts {
  uint64_t executions = 0;
  uint64_t globalRequests = 0, sectors = 0, idealSectors = 0, bytesRead = 0, bytesWritten = 0;
  uint64_t sharedRequests = 0, bankConflicts = 0;
  uint64_t matrixInstructions = 0, matrixFlops = 0;
};

enum class Special : uint8_t { Thread, BlockSize, Block, GridSize, Lane, Warp, LaneMask, Dynamic };

/// Shared addresses start here, as they do behind the kilobyte that the system reserves.
constexpr uint32_t SharedBase = 1024;

struct Kernel {
  struct Parameter {
    uint32_t offset, bytes;
  };
  struct SpecialUse {
    Special which;
    unsigned axis;
    Reg place;
  };

  /// Such as "line 12 `bar.sync 0;`".
  std::string describe(unsigned pc) const;

  std::string name;
  std::shared_ptr<const std::string> source;
  std::vector<Instruction> instructions;
  std::vector<InstructionNotes> notes;
  /// The register file at the start: constants, and NaN elsewhere.
  std::vector<uint32_t> registers;
  std::vector<SpecialUse> specials;
  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0, localBytes = 0;
  /// Includes the padding before the dynamic part.
  uint32_t staticSharedBytes = 0;
  uint32_t watchedRegisters = 0;
  /// Zeros if any block will do.
  Dim3 requiredBlock{};
  unsigned maxThreads = 1024;
  /// What each thread starts with, if the directives fix it.
  unsigned registersPerThread = 0;
  unsigned target = 0;

  uint64_t launches = 0, blocks = 0;
  /// One for each instruction, once a launch has counted.
  std::vector<Counts> counts;
};

/// Sets the ranks, the loop depths and the main loops.
void analyzeControlFlow(Kernel &kernel);

} // namespace ptxsim
