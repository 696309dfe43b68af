#include "runtime/format/ArtifactFile.h"

#include "runtime/format/KernelAbi.h"
#include "runtime/support/Error.h"
#include "runtime/support/Files.h"

#include <bit>
#include <cstring>
#include <limits>

namespace nc {
namespace {

static_assert(std::endian::native == std::endian::little, "files are little-endian");

constexpr std::string_view Magic{"\x89NCX\r\n\x1A\n", 8};

struct Header {
  char magic[8];
  uint32_t version;
  uint32_t kernelAbi;
  uint64_t payloadBytes;
  uint64_t checksum;
};

/// Every version starts with the header and these, so that any release can get at the source.
template <typename Stream, typename Record> void lastingFields(Stream &io, Record &r) {
  io.all(r.target, r.arch, r.triple, r.features, r.threads, r.config, r.source);
}

/// The stored fields of each record, in order. Both the writer and the reader go through this list.
template <typename Stream, typename Record> void fields(Stream &io, Record &r) {
  using T = std::remove_const_t<Record>;
  if constexpr (std::is_same_v<T, TensorInfo>)
    io.all(r.name, r.type, r.shape, r.role, r.defaultValue, r.range, r.replaces);
  else if constexpr (std::is_same_v<T, Shard>)
    io.all(r.wholeShape, r.bounds);
  else if constexpr (std::is_same_v<T, Transfer>)
    io.all(r.from, r.to, r.bounds);
  else if constexpr (std::is_same_v<T, Collective>)
    io.all(r.kind, r.number, r.transfers);
  else if constexpr (std::is_same_v<T, std::pair<int64_t, int64_t>>)
    io.all(r.first, r.second);
  else if constexpr (std::is_same_v<T, BufferRef>)
    io.all(r.space, r.port, r.offset, r.bytes, r.type);
  else if constexpr (std::is_same_v<T, KernelPhase>)
    io.all(r.symbol, r.tasks, r.threads, r.sharedBytes, r.maps);
  else if constexpr (std::is_same_v<T, TensorMap>)
    io.all(r.pointer, r.offset, r.elementBytes, r.sizes, r.strides, r.boxColumns, r.boxRows,
           r.swizzled);
  else if constexpr (std::is_same_v<T, GpuModule>)
    io.all(r.ptx, r.cubin);
  else if constexpr (std::is_same_v<T, Kernel>)
    io.all(r.name, r.phases, r.arguments, r.scratchBytes, r.workspaceBytes, r.flops, r.bytesMoved,
           r.module, r.batch, r.tensorCores, r.wgmma);
  else if constexpr (std::is_same_v<T, Provenance>)
    io.all(r.op, r.locations, r.backward);
  else if constexpr (std::is_same_v<T, Launch>)
    io.all(r.kernel, r.buffers, r.provenance, r.joinsPrevious);
  else if constexpr (std::is_same_v<T, StepList>)
    io.all(r.frameBytes, r.steps);
  else if constexpr (std::is_same_v<T, LoopPort>)
    io.all(r.buffer, r.stride, r.totalOffset);
  else if constexpr (std::is_same_v<T, Loop>)
    io.all(r.trips, r.teams, r.areaOffset, r.areaBytes, r.ports, r.body);
  else if constexpr (std::is_same_v<T, Entry>)
    io.all(r.name, r.arguments, r.results, r.body);
  else {
    lastingFields(io, r);
    io.all(r.kernels, r.entries, r.constants, r.code, r.modules);
  }
}

/// These follow the artifact from version 2 on.
template <typename Stream, typename Record> void scheduleFields(Stream &io, Record &artifact) {
  for (auto &kernel : artifact.kernels)
    io.all(kernel.key, kernel.schedule, kernel.tuned);
}

/// These follow for each entry from version 3 on.
template <typename Stream, typename Steps> void loopFields(Stream &io, Steps &steps) {
  for (auto &step : steps)
    if (auto *loop = std::get_if<Loop>(&step)) {
      io.all(loop->skippable);
      loopFields(io, loop->body.steps);
    }
}

/// These come last, and only where the artifact is one rank's part of a job.
template <typename Stream, typename Record> void rankFields(Stream &io, Record &artifact) {
  io.all(artifact.rank, artifact.ranks);
  for (auto &entry : artifact.entries)
    for (auto *ports : {&entry.arguments, &entry.results})
      for (auto &port : *ports)
        io.all(port.shard);
}

template <typename T>
concept Number = std::is_integral_v<T> || std::is_enum_v<T>;

class Writer {
public:
  std::string bytes;

  template <typename... Ts> void all(const Ts &...values) { (put(values), ...); }

private:
  template <typename T> void put(const T &value) {
    if constexpr (Number<T>) {
      auto rest = static_cast<uint64_t>(value);
      for (; rest >= 128; rest >>= 7)
        bytes += static_cast<char>(rest | 128);
      bytes += static_cast<char>(rest);
    } else {
      fields(*this, value);
    }
  }
  void put(double value) { put(std::bit_cast<uint64_t>(value)); }
  void put(const std::string &text) {
    put(text.size());
    bytes += text;
  }
  template <typename T> void put(const std::optional<T> &value) {
    put(value.has_value());
    if (value)
      put(*value);
  }
  template <typename T> void put(const std::vector<T> &values) {
    put(values.size());
    for (const T &value : values)
      put(value);
  }
  void put(const Step &step) {
    put(step.index());
    std::visit([this](const auto &alternative) { this->put(alternative); }, step);
  }
};

class Reader {
public:
  explicit Reader(std::string_view bytes) : rest(bytes) {}

  template <typename... Ts> void all(Ts &...values) { (get(values), ...); }
  bool atEnd() const { return rest.empty(); }

private:
  template <typename T> static constexpr uint64_t largest() {
    if constexpr (std::is_same_v<T, ElementType>)
      return static_cast<uint64_t>(ElementType::BF16);
    else if constexpr (std::is_same_v<T, Role>)
      return static_cast<uint64_t>(Role::Hyperparameter);
    else if constexpr (std::is_same_v<T, BufferRef::Space>)
      return static_cast<uint64_t>(BufferRef::Space::Constant);
    else if constexpr (std::is_same_v<T, Collective::Kind>)
      return static_cast<uint64_t>(Collective::Kind::Wait);
    else
      return sizeof(T) == 8 ? UINT64_MAX : std::numeric_limits<T>::max();
  }

  uint64_t number(uint64_t limit) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64 && !rest.empty(); shift += 7) {
      auto byte = static_cast<uint8_t>(rest.front());
      rest.remove_prefix(1);
      value |= uint64_t{byte & 127U} << shift;
      if (byte < 128 && value <= limit)
        return value;
    }
    throw Error("a number is cut off or out of range");
  }

  /// Every element takes at least a byte.
  size_t count() {
    uint64_t value = number(UINT64_MAX);
    if (value > rest.size())
      throw Error("a list is longer than the file");
    return value;
  }

  template <typename T> void get(T &value) {
    if constexpr (Number<T>)
      value = static_cast<T>(number(largest<T>()));
    else
      fields(*this, value);
  }
  void get(double &value) { value = std::bit_cast<double>(number(UINT64_MAX)); }
  void get(std::string &text) {
    size_t size = count();
    text = rest.substr(0, size);
    rest.remove_prefix(size);
  }
  template <typename T> void get(std::optional<T> &value) {
    if (number(1))
      get(value.emplace());
  }
  template <typename T> void get(std::vector<T> &values) {
    for (size_t left = count(); left > 0; --left)
      get(values.emplace_back());
  }
  void get(Step &step) {
    uint64_t kind = number(2);
    if (kind == 0)
      return get(step.emplace<Launch>());
    if (kind == 2)
      return get(step.emplace<Collective>());
    if (++depth > MaxNestedLoops)
      throw Error("loops are nested too deeply");
    get(step.emplace<Loop>());
    --depth;
  }

  std::string_view rest;
  size_t depth = 0;
};

[[noreturn]] void refuseForeign(const Header &header, std::string_view payload,
                                const std::string &origin) {
  std::string message = origin + ": the file has format " + std::to_string(header.version) + "." +
                        std::to_string(header.kernelAbi) + ", but this program runs " +
                        std::to_string(ArtifactVersion) + "." +
                        std::to_string(NC_KERNEL_ABI_VERSION);
  Artifact start;
  try {
    Reader reader(payload);
    lastingFields(reader, start);
  } catch (const Error &) {
    start.source.clear();
  }
  if (start.source.empty())
    throw Error(message + "; compile the model again");
  throw ForeignArtifact(message + "; rebuild it with: ncc " + origin + " -o NEW.ncx",
                        std::move(start.source));
}

} // namespace

std::string serializeArtifact(const Artifact &artifact) {
  Writer writer{std::string(sizeof(Header), '\0')};
  writer.all(artifact);
  scheduleFields(writer, artifact);
  for (const Entry &entry : artifact.entries)
    loopFields(writer, entry.body.steps);
  if (artifact.ranks > 1)
    rankFields(writer, artifact);
  std::string_view payload = std::string_view(writer.bytes).substr(sizeof(Header));
  Header header{{}, ArtifactVersion, NC_KERNEL_ABI_VERSION, payload.size(), checksum(payload)};
  std::memcpy(header.magic, Magic.data(), Magic.size());
  std::memcpy(writer.bytes.data(), &header, sizeof header);
  return std::move(writer.bytes);
}

Artifact parseArtifact(std::string_view bytes, const std::string &origin) {
  if (!bytes.starts_with(Magic))
    throw Error(origin + ": not a compiled model (.ncx)");
  Header header{};
  if (bytes.size() < sizeof header)
    throw Error(origin + ": the file is cut off");
  std::memcpy(&header, bytes.data(), sizeof header);
  std::string_view payload = bytes.substr(sizeof header);
  if (payload.size() < header.payloadBytes)
    throw Error(origin + ": the file is cut off");
  if (payload.size() != header.payloadBytes || checksum(payload) != header.checksum)
    throw Error(origin + ": the file is damaged: its checksum does not match");
  if (header.version < 1 || header.version > ArtifactVersion ||
      header.kernelAbi != NC_KERNEL_ABI_VERSION)
    refuseForeign(header, payload, origin);

  try {
    Artifact artifact;
    Reader reader(payload);
    reader.all(artifact);
    if (header.version >= 2)
      scheduleFields(reader, artifact);
    if (header.version >= 3)
      for (Entry &entry : artifact.entries)
        loopFields(reader, entry.body.steps);
    bool divided = !reader.atEnd();
    if (divided)
      rankFields(reader, artifact);
    if (!reader.atEnd() || divided != (artifact.ranks > 1))
      throw Error("bytes follow the last record");
    validateArtifact(artifact);
    return artifact;
  } catch (const Error &error) {
    throw Error(origin + ": " + error.what());
  }
}

Artifact readArtifact(const std::string &path) {
  return parseArtifact(MappedFile(path).bytes(), path);
}

void writeArtifact(const std::string &path, const Artifact &artifact) {
  writeFile(path, serializeArtifact(artifact));
}

Work workOf(const Artifact &artifact, const StepList &block) {
  Work total;
  for (const Step &step : block.steps) {
    const auto *loop = std::get_if<Loop>(&step);
    Work once;
    if (loop) {
      once = workOf(artifact, loop->body);
    } else if (const auto *launch = std::get_if<Launch>(&step)) {
      const Kernel &kernel = artifact.kernels[launch->kernel];
      once = {1, static_cast<double>(kernel.flops), static_cast<double>(kernel.bytesMoved)};
    }
    double times = loop ? static_cast<double>(loop->trips) : 1;
    total.launches += times * once.launches;
    total.flops += times * once.flops;
    total.bytesMoved += times * once.bytesMoved;
  }
  return total;
}

const Entry *findEntry(const Artifact &artifact, std::string_view name) {
  for (const Entry &entry : artifact.entries)
    if (entry.name == name)
      return &entry;
  return nullptr;
}

const Entry &getEntry(const Artifact &artifact, std::string_view name) {
  if (const Entry *entry = findEntry(artifact, name))
    return *entry;
  std::string names;
  for (const Entry &entry : artifact.entries)
    names += (names.empty() ? "" : ", ") + entry.name;
  throw Error("the model has no entry '" + std::string(name) + "'; it has " +
              (names.empty() ? "none" : names));
}

} // namespace nc
