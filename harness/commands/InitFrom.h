// A new run that starts from a checkpoint's weights: `train CHECKPOINT` and `--init-from`.
#pragma once

#include "harness/commands/OpenModel.h"

namespace nc {

/// Whether a hyperparameter is a learning rate, by its name.
bool isRate(std::string_view key);

/// Makes the checkpoint's own model the one that `request` asks for.
void requestModelOf(const std::string &checkpoint, ModelRequest &request);

/// The settings that fine-tuning starts with, less those that `request` has: lower rates than the
/// checkpoint was trained at, no warm-up and no weight decay.
std::vector<Setting> fineTuningSettings(const ModelLoader &loader, const ModelRequest &request,
                                        const std::string &checkpoint);

/// Throws if the checkpoint's weights were trained for another architecture than `model` has.
void checkInitFrom(const ModelLoader &loader, const ModelOutline &model,
                   const std::string &checkpoint);

/// Sets the parameters from the checkpoint. Only a model file may have others too, which
/// `initialize` sets; which is which is said on standard error.
void loadInitialWeights(OpenModel &model, ModelOutline::Kind kind, const std::string &checkpoint,
                        const std::function<void()> &initialize);

} // namespace nc
