// Optimizers and schedules that the families share.
#pragma once

#include "models/Family.h"

namespace nc::trace {

/// The root of the sum of all squares.
Tensor norm(Tensor x, Here here = {});

/// The tunable keys that `cosineSchedule`, `clipFactor` and `clippedAdamW` read, after `own`.
std::vector<Key> withCosineAdamKeys(double learningRate, int64_t warmupSteps, int64_t totalSteps,
                                    std::vector<Key> own);

/// The learning rate: a linear warm-up from zero, then a cosine down to `min_lr_ratio` of the peak.
/// The step reports it.
Tensor cosineSchedule(Step &step);

/// The joint norm of all gradients. The step reports it.
Tensor gradientNorm(Step &step);

/// What all gradients must be multiplied by for their joint norm to be at most `grad_clip_norm`.
Tensor clipFactor(Step &step);

/// AdamW with one pair of betas. Every tensor here is of rank 0.
class AdamW {
public:
  AdamW(Step &step, Tensor beta1, Tensor beta2, Tensor epsilon);

  /// Replaces the parameter `name` and its state, `first.NAME` and `second.NAME`.
  void update(const std::string &name, Tensor gradient, Tensor rate, Tensor decay,
              Here here = {}) const;

private:
  Step &step;
  Scope settings;
};

/// One quintic Newton-Schulz iteration, `a x + (b G + c G²) x`, with the smaller Gram matrix as G.
Tensor quinticStep(Tensor x, double a, double b, double c);

/// A whole step with clipping on the cosine schedule. The predicates pick parameters by name. Those
/// that `usesMuon` picks get Muon, scaled to the size of AdamW's updates so that one rate serves.
void clippedAdamW(Step &step, llvm::function_ref<bool(llvm::StringRef)> decays,
                  llvm::function_ref<bool(llvm::StringRef)> usesMuon = {});

} // namespace nc::trace
