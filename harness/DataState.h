// The data's part of a checkpoint's state.json.
#pragma once

#include "harness/Batches.h"

#include <nlohmann/json_fwd.hpp>

namespace nc {

/// Which data a run trains on, and how far it has got.
struct DataState {
  uint64_t checksum = 0;
  /// The tokens that are trained on, which leaves out what is held out.
  uint64_t tokens = 0;
  bool packed = false;
  DataPosition position;

  /// Such as "random windows".
  std::string describeRows() const;
};

nlohmann::ordered_json toJson(const DataState &state);
/// Throws nlohmann's exceptions for a missing field.
DataState parseDataState(const nlohmann::ordered_json &data, int64_t step);

} // namespace nc
