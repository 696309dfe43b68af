// Follows a non-finite result of an entry back to the launch where it began.
#pragma once

#include "runtime/format/Artifact.h"
#include "runtime/support/Error.h"

#include <span>

namespace nc {

class NonFiniteError : public Error {
public:
  using Error::Error;
};

/// A mask holds -inf on purpose, and a select may drop a NaN, so the first non-finite value of a
/// run need not matter. The finder notes each one with the argument that passed it on, and at the
/// end walks back from the entry's results. It must see the launches one at a time, in order.
class NanFinder {
public:
  /// In rising order of how surely it is a fault.
  enum class Kind : uint8_t { Finite, NegativeInfinity, Infinity, NotANumber };

  explicit NanFinder(const Artifact &artifact) : artifact(artifact) {}

  void beginRun(const Entry &entry, std::span<void *const> ports);
  void beforeLaunch(const Launch &launch, void *const *buffers);
  void afterLaunch(const Launch &launch, void *const *buffers);
  /// The f32 values at `from` are about to be added to those at `to`.
  void beforeSum(const char *from, const char *to, uint64_t bytes);
  /// Throws NonFiniteError if a result is not finite.
  void endRun(const Entry &entry, std::span<void *const> ports) const;

private:
  struct Sighting {
    const char *begin = nullptr;
    const char *end = nullptr;
    Kind kind = Kind::Finite;
    /// Which element of the buffer was the first of that kind.
    uint64_t element = 0;
    /// Result `index` of this launch, or without one, argument `index` of the entry.
    const Launch *launch = nullptr;
    size_t index = 0;
    /// The worst that the launch's arguments held, and the sighting of that, unless it is a
    /// constant.
    Kind inherited = Kind::Finite;
    std::optional<size_t> cause;
  };

  static Sighting scan(const void *data, uint64_t bytes, ElementType type);
  std::optional<size_t> findWriter(const Sighting &seen, ElementType type) const;
  size_t originOf(size_t sighting) const;
  std::string explain(const Entry &entry, const Sighting &sighting) const;

  const Artifact &artifact;
  std::vector<Sighting> sightings;
  Kind worstArgument = Kind::Finite;
  std::optional<size_t> worstWriter;
};

} // namespace nc
