#include "harness/DataState.h"

#include "runtime/Json.h"

namespace nc {

std::string DataState::describeRows() const {
  return packed ? "packed documents" : "random windows";
}

Json toJson(const DataState &state) {
  return {{"checksum", state.checksum},
          {"tokens", state.tokens},
          {"packed", state.packed},
          {"cursor", state.position.cursor},
          {"waiting", state.position.waiting}};
}

DataState parseDataState(const Json &data, int64_t step) {
  return {data.at("checksum"),
          data.at("tokens"),
          data.at("packed"),
          {static_cast<uint64_t>(step), data.at("cursor"), data.at("waiting")}};
}

} // namespace nc
