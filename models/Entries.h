// The five entries, over any network that maps tokens to logits: a family, or a module's @forward.
#pragma once

#include "models/Family.h"

namespace nc::trace {

/// The names under which an entry's arguments hold the weight of each target, and the seed of a
/// network that draws numbers while it trains.
constexpr const char *TokenWeights = "token_weights", *TrainingSeed = "training_seed";

/// An entry's arguments travel in one Scope, by name.
class Network {
public:
  virtual ~Network() = default;

  /// The keys that `update` reads.
  virtual const Config &config() const = 0;
  /// What `init` gives.
  virtual std::vector<Parameter> parameters() const = 0;
  /// Whether an argument gets a gradient.
  virtual bool trains(llvm::StringRef name) const = 0;
  /// Whether `grad` and `train_step` must pass `TrainingSeed`.
  virtual bool needsSeed() const { return false; }

  /// The parameters, `tokens`, and whatever else `logits` reads.
  virtual Scope declareForward(Entry &entry) const = 0;
  virtual Tensor logits(const Scope &arguments) const = 0;
  virtual int64_t classes() const = 0;

  /// By default those of `forward`, then `targets` and `weights`.
  virtual Scope declareLoss(Entry &entry) const;
  /// Whether the default `declareLoss` offers `weights`.
  virtual bool weighsTargets() const { return true; }
  /// The loss, by default the weighted mean cross-entropy; then, if known, each token's.
  virtual Tensors losses(const Scope &arguments) const;

  /// Replaces every parameter that trains, and every state that it declares.
  virtual void update(Step &step) const = 0;
};

/// Lets a network be passed to `call`.
inline std::string settingKey(const Network &network) {
  return settingKey(reinterpret_cast<uintptr_t>(&network));
}

/// Adds those of `entryNames()` that `wanted` picks to the module that is being traced.
void traceEntries(const Network &network, llvm::function_ref<bool(llvm::StringRef)> wanted);

} // namespace nc::trace
