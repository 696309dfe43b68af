#include "models/Optimizers.h"

#include <cmath>
#include <numbers>

namespace nc::trace {

Tensor norm(Tensor x, Here here) { return sqrt(sumAll(x * Operand(x, here), here), here); }

std::vector<Key> withCosineAdamKeys(double learningRate, int64_t warmupSteps, int64_t totalSteps,
                                    std::vector<Key> own) {
  for (const Key &key : {
           Key::number("learning_rate", learningRate),
           Key::integer("warmup_steps", warmupSteps, 0, MaxSteps),
           Key::integer("total_steps", totalSteps, 1, MaxSteps),
           Key::number("min_lr_ratio", 0.1, 0, 1),
           Key::number("grad_clip_norm", 1, Tiny),
           Key::number("weight_decay", 0.1),
           Key::number("beta1", 0.9, 0, BelowOne),
           Key::number("beta2", 0.95, 0, BelowOne),
           Key::number("epsilon", 1e-8, Tiny),
       })
    own.push_back(key.tunable());
  return own;
}

Tensor cosineSchedule(Step &step) {
  Tensor peak = step["learning_rate"], warmup = step["warmup_steps"];
  Tensor total = step["total_steps"], least = step["min_lr_ratio"];
  Tensor rising = step.index / max(warmup, 1);
  Tensor elapsed = step.index - warmup;
  Tensor done = min(elapsed / max(total - warmup, 1), 1);
  Tensor wave = (1 + cos(std::numbers::pi * done)) / 2;
  Tensor falling = least + (1 - least) * wave;
  Tensor rate = peak * select(step.index < warmup, rising, falling);
  step.report(RateMetric, rate);
  return rate;
}

static Tensor sumOfSquares(Tensor x) { return sumAll(x * x); }

Tensor gradientNorm(Step &step) {
  std::optional<Tensor> total;
  for (const auto &[name, gradient] : step.gradients) {
    Tensor squares = call("sum_of_squares", sumOfSquares, gradient);
    total = total ? *total + squares : squares;
  }
  Tensor joint = total ? sqrt(*total) : full({}, 0);
  step.report(NormMetric, joint);
  return joint;
}

Tensor clipFactor(Step &step) {
  Tensor joint = gradientNorm(step), limit = step["grad_clip_norm"];
  return limit / max(joint, limit);
}

/// 1 / (1 - beta^count). Written with tanh, the difference keeps its digits when beta is near 1.
static Tensor biasCorrection(Tensor beta, Tensor count) {
  Tensor t = tanh(log(max(beta, Tiny)) * count * -0.5);
  return 0.5 / t + 0.5;
}

AdamW::AdamW(Step &step, Tensor beta1, Tensor beta2, Tensor epsilon) : step(step) {
  Tensor count = step.index + 1;
  settings.add("beta1", beta1);
  settings.add("beta2", beta2);
  settings.add("epsilon", epsilon);
  settings.add("correction1", call("bias_correction", biasCorrection, beta1, count));
  settings.add("correction2", call("bias_correction", biasCorrection, beta2, count));
}

static Tensors adamwBody(Tensor weight, Tensor gradient, Tensor first, Tensor second, Tensor rate,
                         Tensor decay, const Scope &settings) {
  Tensor beta1 = settings["beta1"], beta2 = settings["beta2"];
  first = beta1 * first + (1 - beta1) * gradient;
  second = beta2 * second + (1 - beta2) * gradient * gradient;
  Tensor size = sqrt(second * settings["correction2"]) + settings["epsilon"];
  Tensor direction = first * settings["correction1"] / size;
  return {weight - rate * (direction + decay * weight), first, second};
}

void AdamW::update(const std::string &name, Tensor gradient, Tensor rate, Tensor decay,
                   Here here) const {
  Tensor weight = step.parameters[name];
  Tensor first = step.state("first." + name, weight.shape());
  Tensor second = step.state("second." + name, weight.shape());
  Tensors next =
      call({"adamw", here}, adamwBody, weight, gradient, first, second, rate, decay, settings);
  step.replace(name, next[0]);
  step.replace("first." + name, next[1]);
  step.replace("second." + name, next[2]);
}

Tensor quinticStep(Tensor x, double a, double b, double c) {
  bool isTall = x.dim(0) > x.dim(1);
  Tensor gram = isTall ? matmul(transpose(x), x) : matmul(x, transpose(x));
  Tensor squared = matmul(gram, gram);
  Tensor polynomial = b * gram + c * squared;
  Tensor product = isTall ? matmul(x, polynomial) : matmul(polynomial, x);
  return a * x + product;
}

/// With Nesterov's momentum, and the scale of arXiv:2502.16982, which needs no knowledge of which
/// axis is the input.
static Tensors muonBody(Tensor weight, Tensor gradient, Tensor first, Tensor momentum, Tensor rate,
                        Tensor decay) {
  first = first + (1 - momentum) * (gradient - first);
  Tensor x = gradient + momentum * (first - gradient);
  x = x / max(norm(x), 1e-7);
  for (int i = 0; i < 5; ++i)
    x = call("newton_schulz", quinticStep, x, 3.4445, -4.775, 2.0315);
  Tensor direction = x * (0.2 * std::sqrt(std::max(x.dim(0), x.dim(1))));
  return {weight - rate * (direction + decay * weight), first};
}

static void muon(Step &step, const std::string &name, Tensor gradient, Tensor rate, Tensor decay) {
  Tensor weight = step.parameters[name], first = step.state("first." + name, weight.shape());
  Tensors next =
      call("muon", muonBody, weight, gradient, first, step["muon_momentum"], rate, decay);
  step.replace(name, next[0]);
  step.replace("first." + name, next[1]);
}

void clippedAdamW(Step &step, llvm::function_ref<bool(llvm::StringRef)> decays,
                  llvm::function_ref<bool(llvm::StringRef)> usesMuon) {
  Tensor rate = cosineSchedule(step), clip = clipFactor(step);
  Tensor beta1 = step["beta1"], beta2 = step["beta2"];
  AdamW adam(step, beta1, beta2, step["epsilon"]);
  Tensor decay = step["weight_decay"], none = full({}, 0);
  for (const auto &[name, gradient] : step.gradients) {
    if (usesMuon && usesMuon(name))
      muon(step, name, gradient * clip, rate, decays(name) ? decay : none);
    else
      adam.update(name, gradient * clip, rate, decays(name) ? decay : none);
  }
}

} // namespace nc::trace
