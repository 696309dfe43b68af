// The data's part of a checkpoint's state.json.
#pragma once

#include "harness/data/Batches.h"

#include <nlohmann/json_fwd.hpp>

namespace nc {

/// Which data a run trains on, and how far it has got.
struct DataState {
  /// What the files state, and the checksum of their tokens. A version 1 file may lack the second.
  uint64_t checksum = 0;
  std::optional<uint64_t> contents;
  /// That of the tokens of --val.
  std::optional<uint64_t> validation;
  /// The tokens that are trained on, which leaves out what is held out.
  uint64_t tokens = 0;
  Split split;
  RowMode mode = RowMode::Windows;
  /// Of a row. A packed position holds only for this length.
  int64_t length = 0;
  DataPosition position;

  /// Such as "random windows".
  std::string describeRows() const;
};

nlohmann::ordered_json toJson(const DataState &state);
/// Throws nlohmann's exceptions for a missing field.
DataState parseDataState(const nlohmann::ordered_json &data, int64_t step);

} // namespace nc
