#include "harness/data/DataState.h"

#include "runtime/support/Json.h"

namespace nc {
namespace {

constexpr const char *ModeNames[] = {"random windows", "packed documents", "cropped documents"};

} // namespace

std::string DataState::describeRows() const { return ModeNames[static_cast<int>(mode)]; }

Json toJson(const DataState &state) {
  Json data = {{"checksum", state.checksum},
               {"contents", state.contents.value()},
               {"tokens", state.tokens},
               {"text_end", state.split.text},
               {"chats_end", state.split.chats},
               {"rows", state.describeRows()},
               {"length", state.length},
               {"epoch", state.position.epoch},
               {"row", state.position.row},
               {"cursor", state.position.cropped.cursor},
               {"waiting", state.position.cropped.waiting}};
  if (state.validation)
    data["validation"] = *state.validation;
  return data;
}

DataState parseDataState(const Json &data, int64_t step) {
  DataState state{.checksum = data.at("checksum"),
                  .tokens = data.at("tokens"),
                  .position = {.batches = static_cast<uint64_t>(step),
                               .cropped = {data.at("cursor"), data.at("waiting")}}};
  // The first release wrote no more than this. It held out a tail, and its packer cropped.
  if (data.contains("packed")) {
    state.split = {state.tokens, state.tokens};
    state.mode = data.at("packed") ? RowMode::Cropped : RowMode::Windows;
    return state;
  }
  state.contents = data.at("contents").get<uint64_t>();
  if (data.contains("validation"))
    state.validation = data.at("validation").get<uint64_t>();
  state.split = {data.at("text_end"), data.at("chats_end")};
  const auto *name = std::ranges::find(ModeNames, data.at("rows").get<std::string>());
  if (name == std::end(ModeNames))
    throw Error("state.json has rows of an unknown kind");
  state.mode = static_cast<RowMode>(name - ModeNames);
  state.length = data.at("length");
  state.position.epoch = data.at("epoch");
  state.position.row = data.at("row");
  return state;
}

} // namespace nc
