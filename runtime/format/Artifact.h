// A compiled model, as a .ncx file holds it. Plain data: the compiler fills it without linking the
// runtime.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace nc {

/// A Bool takes one byte. BF16 occurs only inside a step.
enum class ElementType : uint8_t { F32, I32, Bool, BF16 };
enum class Role : uint8_t { Input, Parameter, State, Hyperparameter };

/// How a tensor is divided among the ranks of a job. Rank r has its bytes from bounds[r] up to
/// bounds[r + 1].
struct Shard {
  std::vector<int64_t> wholeShape;
  std::vector<uint64_t> bounds;
};

/// An argument or a result of an entry.
struct TensorInfo {
  std::string name;
  ElementType type = ElementType::F32;
  std::vector<int64_t> shape;
  Role role = Role::Input;
  /// Fills an argument that the caller leaves out.
  std::optional<double> defaultValue;
  /// The values that an i32 argument may hold: [first, second).
  std::optional<std::pair<int64_t, int64_t>> range;
  /// For a result: the argument that it overwrites. Both ports must get the same memory.
  std::optional<uint32_t> replaces;
  /// Set where `shape` is that of one rank's part. An empty part has one unused element.
  std::optional<Shard> shard;
};

/// Memory that a step of a block uses.
struct BufferRef {
  enum class Space : uint8_t { Port, Frame, Constant };
  Space space = Space::Frame;
  /// Which port of the enclosing block, in the Port space.
  uint32_t port = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;
  ElementType type = ElementType::F32;
};

/// Each allocation on a GPU, and so the arena, starts at a multiple of this.
constexpr int64_t GpuAlignment = 256;
/// The addresses that one grid can be given.
constexpr size_t MaxGpuPointers = 512;

constexpr int64_t TensorMapBytes = 128;
constexpr size_t MaxTensorMapAxes = 5;

/// A tensor as Hopper's copy engine reads it, in boxes. Axes count from the contiguous one.
struct TensorMap {
  /// Which address of the launch it lies at, and how many bytes on.
  uint32_t pointer = 0;
  uint64_t offset = 0;
  uint32_t elementBytes = 2;
  std::vector<uint64_t> sizes;
  /// In bytes, from the second axis on.
  std::vector<uint64_t> strides;
  uint32_t boxColumns = 1;
  uint32_t boxRows = 1;
  /// Whether rows are swizzled in runs of 128 bytes.
  bool swizzled = false;
};

struct KernelPhase {
  std::string symbol;
  /// On a GPU, the blocks of the grid.
  int64_t tasks = 1;
  /// On a GPU, what each block has.
  uint32_t threads = 0;
  uint32_t sharedBytes = 0;
  /// If there are any, the last parameter is their address, for one launch of the grid after
  /// another.
  std::vector<TensorMap> maps;
};

struct Kernel {
  std::string name;
  std::vector<KernelPhase> phases;
  /// How many of a launch's buffers are arguments; the others are results.
  uint32_t arguments = 0;
  uint64_t scratchBytes = 0;
  uint64_t workspaceBytes = 0;
  /// The work of one launch: multiplies and adds in matmuls and attention, and bytes in and out.
  uint64_t flops = 0;
  uint64_t bytesMoved = 0;

  // On a GPU. A phase takes the address of each buffer, and then that of the workspace.
  uint32_t module = 0;
  /// The most launches that share a grid, along its y axis. With more than one, a phase takes one
  /// array that holds the addresses of so many launches.
  uint32_t batch = 1;
  bool tensorCores = false;
  bool wgmma = false;

  // A file of version 1 lacks these.
  /// Stands for what it computes, whatever its name.
  std::string key;
  /// The text of its `#nc.schedule`.
  std::string schedule;
  /// Whether a file of schedules gave that, so that a rebuild should keep it.
  bool tuned = false;
};

struct GpuModule {
  std::string ptx;
  /// What ptxas made of it, or nothing.
  std::string cubin;
};

/// Where one result of a launch comes from.
struct Provenance {
  /// The op that gives it, such as "nc.log".
  std::string op;
  /// "file:line:column" of that op, and then of each call or traced line that leads to it.
  std::vector<std::string> locations;
  bool backward = false;
};

struct Launch {
  uint32_t kernel = 0;
  std::vector<BufferRef> buffers;
  /// One for each result.
  std::vector<Provenance> provenance;
  /// On a GPU: whether it shares the grids of the launch before it.
  bool joinsPrevious = false;
};

/// One tensor of a collective. A buffer has no bytes where this rank's part is empty.
struct Transfer {
  BufferRef from;
  BufferRef to;
  /// The ranks' parts, as in `Shard`. An all-reduce has none.
  std::vector<uint64_t> bounds;
};

/// Starts an exchange with the other ranks, or waits for the one of that number. Between the two,
/// the buffers belong to the exchange. Only an entry's own steps can be collectives.
struct Collective {
  enum class Kind : uint8_t { AllReduce, ReduceScatter, AllGather, Wait };
  Kind kind = Kind::Wait;
  uint32_t number = 0;
  std::vector<Transfer> transfers;
};

struct Loop;
using Step = std::variant<Launch, Loop, Collective>;

/// Steps that run in order. They reach outside memory through numbered ports, and keep their own
/// values in a frame.
struct StepList {
  uint64_t frameBytes = 0;
  std::vector<Step> steps;
};

/// What one port of a loop's body is bound to.
struct LoopPort {
  BufferRef buffer;
  /// On trip t the port is the `stride` bytes from t * stride on; with 0, the whole buffer.
  uint64_t stride = 0;
  /// Set for an f32 total: the offset of a team's own copy in its area. The runtime zeroes each
  /// team's copy before its first trip, and at the end adds them in team order into `buffer`,
  /// which is also the copy of team 0.
  std::optional<uint64_t> totalOffset;
};

/// Team g of G runs trips [g * trips / G, (g + 1) * trips / G). Teams run side by side as far as
/// there are threads, so the bits do not depend on the number of threads.
struct Loop {
  int64_t trips = 1;
  int64_t teams = 1;
  /// Team g's area starts at areaOffset + g * areaBytes in the enclosing frame, and begins with the
  /// body's frame. With one team the area has no room for totals.
  uint64_t areaOffset = 0;
  uint64_t areaBytes = 0;
  std::vector<LoopPort> ports;
  StepList body;
  /// Whether a trip may be left out where its first port starts with an i32 of 0.
  bool skippable = false;
};

/// The ports of `body` are the arguments and then the results. Its frame is the arena.
struct Entry {
  std::string name;
  std::vector<TensorInfo> arguments;
  std::vector<TensorInfo> results;
  StepList body;
};

struct Artifact {
  /// "cpu" or "cuda", and the LLVM name of the processor that the code is for.
  std::string target;
  std::string arch;
  std::string triple;
  /// The processor features that the code needs, as LLVM names them.
  std::vector<std::string> features;
  /// The number of threads that the work was divided for. Any number runs it.
  int64_t threads = 1;
  /// Which rank of a job it is for.
  uint32_t rank = 0;
  uint32_t ranks = 1;
  /// The model's config as a JSON object.
  std::string config = "{}";
  /// The text of the module that it was compiled from.
  std::string source;
  std::vector<Kernel> kernels;
  std::vector<Entry> entries;
  std::string constants;
  /// An ELF shared object that exports each phase as an NcKernelPhase.
  std::string code;
  /// The code for a GPU.
  std::vector<GpuModule> modules;
};

} // namespace nc
