// Makes the ranks of a job look like one executor, on rank 0. That rank alone has the whole tensors
// and sees files; the others do as it says.
#pragma once

#include "runtime/Executor.h"
#include "runtime/ranks/Peers.h"

#include <functional>

namespace nc {

using MakeExecutor = std::function<std::unique_ptr<Executor>()>;

/// One rank's artifact, with the signatures of the whole model. It describes, and cannot run.
Artifact withWholeTensors(Artifact part);

/// Equal for two ranks if they agree on the model, its division and each exchange.
uint64_t planOf(const Artifact &part);

/// On rank 0: takes the entries of `withWholeTensors(part)`. `inStep` is true whenever an exception
/// would leave the other ranks waiting for this one; it and `part` must outlive the executor.
std::unique_ptr<Executor> leadRanks(Peers &peers, const Artifact &part, const MakeExecutor &make,
                                    bool &inStep);

/// On the other ranks: returns once the executor on rank 0 is destroyed.
void followRankZero(Peers &peers, const Artifact &part, const MakeExecutor &make);

} // namespace nc
