#include "runtime/NanFinder.h"

#include "runtime/format/HostTensor.h"

#include <cmath>

namespace nc {
namespace {

using Kind = NanFinder::Kind;

std::string nameOf(Kind kind) {
  constexpr const char *Names[] = {"a finite value", "-inf", "inf", "NaN"};
  return Names[static_cast<int>(kind)];
}

/// Vectorizes, since nearly every buffer passes.
template <typename Bits> bool allFinite(const void *data, uint64_t count, Bits exponent) {
  unsigned found = 0;
  for (uint64_t i = 0; i < count; ++i)
    found |= (static_cast<const Bits *>(data)[i] & exponent) == exponent;
  return !found;
}

} // namespace

NanFinder::Sighting NanFinder::scan(const void *data, uint64_t bytes, ElementType type) {
  Sighting seen{.begin = static_cast<const char *>(data)};
  seen.end = seen.begin + bytes;
  uint64_t count = bytes / elementBytes(type);
  if (type == ElementType::F32
          ? allFinite<uint32_t>(data, count, 0x7F800000)
          : type != ElementType::BF16 || allFinite<uint16_t>(data, count, 0x7F80))
    return seen;
  for (uint64_t i = 0; i < count && seen.kind != Kind::NotANumber; ++i) {
    double value = loadElement(type, data, i);
    if (std::isfinite(value))
      continue;
    Kind infinity = value > 0 ? Kind::Infinity : Kind::NegativeInfinity;
    Kind kind = std::isnan(value) ? Kind::NotANumber : infinity;
    if (kind > seen.kind) {
      seen.kind = kind;
      seen.element = i;
    }
  }
  return seen;
}

std::optional<size_t> NanFinder::findWriter(const Sighting &seen, ElementType type) const {
  const char *address = seen.begin + seen.element * elementBytes(type);
  for (size_t i = sightings.size(); i-- > 0;)
    if (sightings[i].begin <= address && address < sightings[i].end)
      return i;
  return std::nullopt;
}

void NanFinder::beginRun(const Entry &entry, std::span<void *const> ports) {
  sightings.clear();
  for (size_t i = 0; i < entry.arguments.size(); ++i) {
    Sighting seen = scan(ports[i], byteCount(entry.arguments[i]), entry.arguments[i].type);
    seen.index = i;
    if (seen.kind != Kind::Finite)
      sightings.push_back(seen);
  }
}

void NanFinder::beforeLaunch(const Launch &launch, void *const *buffers) {
  worstArgument = Kind::Finite;
  worstWriter.reset();
  for (size_t i = 0; i < artifact.kernels[launch.kernel].arguments; ++i) {
    Sighting seen = scan(buffers[i], launch.buffers[i].bytes, launch.buffers[i].type);
    if (seen.kind > worstArgument) {
      worstArgument = seen.kind;
      worstWriter = findWriter(seen, launch.buffers[i].type);
    }
  }
}

void NanFinder::afterLaunch(const Launch &launch, void *const *buffers) {
  size_t arguments = artifact.kernels[launch.kernel].arguments;
  for (size_t i = arguments; i < launch.buffers.size(); ++i) {
    Sighting seen = scan(buffers[i], launch.buffers[i].bytes, launch.buffers[i].type);
    seen.launch = &launch;
    seen.index = i - arguments;
    seen.inherited = worstArgument;
    seen.cause = worstWriter;
    if (seen.kind != Kind::Finite)
      sightings.push_back(seen);
  }
}

void NanFinder::beforeSum(const char *from, const char *to, uint64_t bytes) {
  Sighting seen = scan(from, bytes, ElementType::F32);
  if (seen.kind <= scan(to, bytes, ElementType::F32).kind)
    return;
  if (std::optional<size_t> writer = findWriter(seen, ElementType::F32)) {
    Sighting moved = sightings[*writer];
    moved.begin = to;
    moved.end = to + bytes;
    sightings.push_back(moved);
  }
}

size_t NanFinder::originOf(size_t sighting) const {
  while (true) {
    const Sighting &seen = sightings[sighting];
    // -inf may be a mask, so a launch that turns it into something worse is the origin.
    if (!seen.cause || (seen.inherited == Kind::NegativeInfinity && seen.kind > seen.inherited))
      return sighting;
    sighting = *seen.cause;
  }
}

std::string NanFinder::explain(const Entry &entry, const Sighting &seen) const {
  if (!seen.launch)
    return "argument '" + entry.arguments[seen.index].name + "' already holds " +
           nameOf(seen.kind) + ", at element " + std::to_string(seen.element);
  std::string text =
      nameOf(seen.kind) + " first appears in kernel " + artifact.kernels[seen.launch->kernel].name;
  if (seen.index >= seen.launch->provenance.size())
    return text;
  const Provenance &source = seen.launch->provenance[seen.index];
  text += ", at " + source.op + " in the " + (source.backward ? "backward" : "forward") + " pass";
  for (size_t i = 0; i < source.locations.size(); ++i) {
    // A line of the C++ that was traced has no column.
    const std::string &place = source.locations[i];
    bool traced = place.ends_with(":0");
    const char *relation = traced ? "traced from here" : "called from here";
    text += "\n" + place.substr(0, place.size() - (traced ? 2 : 0)) +
            ": note: " + (i == 0 ? source.op + " is here" : relation);
  }
  return text;
}

void NanFinder::endRun(const Entry &entry, std::span<void *const> ports) const {
  // Of all that reach a result, report the earliest origin, but -inf only if there is nothing else.
  std::optional<std::pair<bool, size_t>> best;
  std::string reached;
  for (size_t i = 0; i < entry.results.size(); ++i) {
    const TensorInfo &result = entry.results[i];
    Sighting seen = scan(ports[entry.arguments.size() + i], byteCount(result), result.type);
    if (seen.kind == Kind::Finite)
      continue;
    std::optional<size_t> writer = findWriter(seen, result.type);
    std::pair rank(seen.kind == Kind::NegativeInfinity, writer ? originOf(*writer) : SIZE_MAX);
    if (!best || rank < *best) {
      best = rank;
      reached = "result '" + result.name + "' of " + entry.name + " holds " + nameOf(seen.kind);
    }
  }
  if (!best)
    return;
  if (best->second == SIZE_MAX)
    throw NonFiniteError(reached + ": finite parts of a loop's total overflow when added");

  const Sighting &origin = sightings[best->second];
  std::string text = explain(entry, origin);
  if (origin.cause)
    text += "\nnote: an argument of that kernel held -inf already; unless that is a mask, " +
            explain(entry, sightings[originOf(*origin.cause)]);
  else if (origin.inherited != Kind::Finite)
    text += "\nnote: a constant that the kernel reads holds " + nameOf(origin.inherited);
  if (origin.launch)
    text += "\nnote: of a fused kernel this is the likeliest op; --disable all fuses none";
  throw NonFiniteError(text + "\nnote: " + reached);
}

} // namespace nc
