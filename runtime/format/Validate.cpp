// Checks that replaying an artifact hands its kernels only memory that exists.
#include "runtime/Machine.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/HostTensor.h"
#include "runtime/format/KernelAbi.h"
#include "runtime/support/Error.h"

#include <algorithm>
#include <set>

namespace nc {
namespace {

/// Keeps sums and small multiples of sizes from overflowing.
constexpr uint64_t MaxBytes = uint64_t{1} << 48;
constexpr int64_t MaxCount = int64_t{1} << 31;

void require(bool holds, const char *otherwise) {
  if (!holds)
    throw Error(otherwise);
}

/// Whether `count` pieces of `bytes` each, from `offset` on, end by `limit`.
bool fits(uint64_t offset, uint64_t bytes, uint64_t count, uint64_t limit) {
  return offset <= limit && bytes <= (limit - offset) / count;
}

/// The bytes of this rank's part, once it is clear that the parts make up the whole.
uint64_t ownBytes(const Artifact &artifact, const std::vector<uint64_t> &bounds, uint64_t whole,
                  ElementType type) {
  require(
      artifact.ranks > 1 && bounds.size() == uint64_t{artifact.ranks} + 1 && bounds.front() == 0 &&
          bounds.back() == whole && std::ranges::is_sorted(bounds) &&
          std::ranges::all_of(bounds, [&](uint64_t at) { return at % elementBytes(type) == 0; }),
      "the ranks' parts do not make up their tensor");
  return bounds[artifact.rank + 1] - bounds[artifact.rank];
}

struct Region {
  uint64_t bytes = 0;
  bool writable = true;
};

class BlockValidator {
public:
  BlockValidator(const Artifact &artifact, const StepList &block, std::vector<Region> ports,
                 size_t depth)
      : artifact(artifact), block(block), ports(std::move(ports)), depth(depth) {}

  void run() const {
    require(depth <= MaxNestedLoops, "loops are nested too deeply");
    require(block.frameBytes <= MaxBytes, "a frame is too large");
    for (size_t i = 0; i < block.steps.size(); ++i) {
      try {
        std::visit([this](const auto &step) { check(step); }, block.steps[i]);
        checkBatch(i);
      } catch (const Error &error) {
        throw Error("step " + std::to_string(i) + ": " + error.what());
      }
    }
  }

private:
  Region resolve(const BufferRef &buffer) const {
    Region whole{block.frameBytes};
    if (buffer.space == BufferRef::Space::Constant) {
      whole = {artifact.constants.size(), false};
    } else if (buffer.space == BufferRef::Space::Port) {
      require(buffer.port < ports.size(), "a buffer names a port that does not exist");
      whole = ports[buffer.port];
    }
    require(fits(buffer.offset, buffer.bytes, 1, whole.bytes),
            "a buffer lies outside its frame, port or constants");
    require((buffer.offset | buffer.bytes) % elementBytes(buffer.type) == 0,
            "a buffer is not aligned to its elements");
    return {buffer.bytes, whole.writable};
  }

  void check(const Launch &launch) const {
    require(launch.kernel < artifact.kernels.size(), "a launch names a kernel that does not exist");
    size_t arguments = artifact.kernels[launch.kernel].arguments;
    require(arguments <= launch.buffers.size(), "a launch has too few buffers");
    for (size_t i = 0; i < launch.buffers.size(); ++i)
      require(resolve(launch.buffers[i]).writable || i < arguments, "a launch writes a constant");
  }

  void check(const Collective &step) const {
    using enum Collective::Kind;
    require(depth == 0 && artifact.ranks > 1, "a collective is in a loop, or lacks other ranks");
    for (const auto &[from, to, bounds] : step.transfers) {
      resolve(from);
      require(resolve(to).writable, "a collective writes a constant");
      auto [whole, part] = step.kind == AllGather ? std::pair(to, from) : std::pair(from, to);
      bool sums = step.kind == AllReduce || step.kind == ReduceScatter;
      require(from.type == to.type && (!sums || elementBytes(to.type) == 4) &&
                  part.bytes == (step.kind == AllReduce && bounds.empty()
                                     ? whole.bytes
                                     : ownBytes(artifact, bounds, whole.bytes, to.type)),
              "a collective's buffers do not match");
    }
  }

  void checkBatch(size_t step) const {
    const auto *launch = std::get_if<Launch>(&block.steps[step]);
    for (size_t size = 2; launch && launch->joinsPrevious; ++size) {
      const auto *previous = step > 0 ? std::get_if<Launch>(&block.steps[--step]) : nullptr;
      require(previous && previous->kernel == launch->kernel &&
                  previous->buffers.size() == launch->buffers.size() &&
                  size <= artifact.kernels[launch->kernel].batch,
              "a launch does not fit the batch that it joins");
      launch = previous;
    }
  }

  void check(const Loop &loop) const {
    require(!isForGpu(artifact) || loop.teams == 1, "a loop on a GPU has several teams");
    require(loop.trips >= 0 && loop.trips < MaxCount, "a loop's count of trips is out of range");
    require(loop.teams > 0 && loop.teams < MaxCount, "a loop's count of teams is out of range");
    require(fits(loop.areaOffset, loop.areaBytes, loop.teams, block.frameBytes),
            "a loop's areas lie outside the frame");
    require(loop.body.frameBytes <= loop.areaBytes, "a loop's frame is larger than its area");
    require((loop.areaOffset | (loop.teams > 1 ? loop.areaBytes : 0)) % NC_BUFFER_ALIGNMENT == 0,
            "a loop's areas are not aligned");
    require(!loop.skippable || (!loop.ports.empty() && loop.ports[0].stride != 0 &&
                                loop.ports[0].buffer.type == ElementType::I32),
            "a loop may skip trips, but does not start with slices of i32");
    std::vector<Region> inner;
    for (const LoopPort &port : loop.ports) {
      Region region = resolve(port.buffer);
      if (port.stride != 0) {
        require(fits(0, port.stride, std::max<int64_t>(loop.trips, 1), region.bytes),
                "a loop's slices pass the end of their buffer");
        require(port.stride % elementBytes(port.buffer.type) == 0,
                "a loop's slices split elements");
        region.bytes = port.stride;
      }
      if (port.totalOffset) {
        require(port.stride == 0 && region.writable && port.buffer.type == ElementType::F32,
                "a total is not a whole, writable f32 buffer");
        require(loop.teams == 1 ||
                    (*port.totalOffset >= loop.body.frameBytes && *port.totalOffset % 4 == 0 &&
                     fits(*port.totalOffset, region.bytes, 1, loop.areaBytes)),
                "a team's copy of a total lies outside its place in the area");
      }
      inner.push_back(region);
    }
    BlockValidator(artifact, loop.body, std::move(inner), depth + 1).run();
  }

  const Artifact &artifact;
  const StepList &block;
  std::vector<Region> ports;
  size_t depth;
};

void validateRanks(const Artifact &artifact, const Entry &entry) {
  require(artifact.rank < artifact.ranks, "its rank is not one of the job's");
  for (const auto *ports : {&entry.arguments, &entry.results})
    for (const TensorInfo &port : *ports)
      if (const std::optional<Shard> &shard = port.shard)
        require(ownBytes(artifact, shard->bounds,
                         elementCount(shard->wholeShape) * elementBytes(port.type),
                         port.type) <= byteCount(port),
                "a port is smaller than its rank's part");
  uint32_t started = 0;
  std::set<uint32_t> open;
  for (const Step &step : entry.body.steps)
    if (const auto *each = std::get_if<Collective>(&step))
      require(each->kind == Collective::Kind::Wait
                  ? open.erase(each->number) == 1
                  : each->number == started++ && open.insert(each->number).second,
              "its collectives are out of order");
  require(open.empty(), "a collective lacks its wait");
}

void validateEntry(const Artifact &artifact, const Entry &entry) {
  validateRanks(artifact, entry);
  std::vector<Region> ports;
  for (const TensorInfo &argument : entry.arguments) {
    require(!argument.range || argument.type == ElementType::I32, "only i32 can have a range");
    ports.push_back({byteCount(argument)});
  }
  std::set<uint32_t> replaced;
  for (const TensorInfo &result : entry.results) {
    if (result.replaces) {
      require(*result.replaces < entry.arguments.size() && replaced.insert(*result.replaces).second,
              "a result replaces an argument that does not exist, or is replaced already");
      const TensorInfo &argument = entry.arguments[*result.replaces];
      require(argument.type == result.type && argument.shape == result.shape,
              "a result replaces an argument of another type or shape");
    }
    ports.push_back({byteCount(result)});
  }
  BlockValidator(artifact, entry.body, std::move(ports), 0).run();
}

} // namespace

void validateArtifact(const Artifact &artifact) {
  for (const Kernel &kernel : artifact.kernels) {
    bool valid = kernel.scratchBytes <= MaxBytes && kernel.workspaceBytes <= MaxBytes;
    for (const KernelPhase &phase : kernel.phases)
      valid &= phase.tasks >= 0 && phase.tasks <= int64_t{MaxBytes};
    if (isForGpu(artifact)) {
      valid &= kernel.module < artifact.modules.size() && kernel.batch > 0 &&
               kernel.batch <= MaxGpuPointers;
      for (const KernelPhase &phase : kernel.phases) {
        valid &= phase.tasks < MaxCount;
        for (const TensorMap &map : phase.maps)
          valid &= map.sizes.size() <= MaxTensorMapAxes &&
                   map.strides.size() + 1 == map.sizes.size() &&
                   (map.elementBytes == 1 || map.elementBytes == 2 || map.elementBytes == 4);
      }
    }
    if (!valid)
      throw Error("invalid kernel '" + kernel.name + "': its tasks or memory are out of range");
  }
  std::set<std::string_view> names;
  for (const Entry &entry : artifact.entries) {
    try {
      require(names.insert(entry.name).second, "its name is taken");
      validateEntry(artifact, entry);
    } catch (const Error &error) {
      throw Error("invalid entry '" + entry.name + "': " + error.what());
    }
  }
}

} // namespace nc
