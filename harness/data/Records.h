// The records of JSON data: documents, and chats in OpenAI's, ShareGPT's and nanochat's forms.
#pragma once

#include "harness/data/Documents.h"

namespace nc {

/// Whether the input starts with a record, or a list of them. Nothing is taken from it.
bool startsWithRecord(TextInput &input);

/// Returns notes on what it has left out.
std::vector<std::string> readRecords(TextInput &input, const TakePassage &take);

} // namespace nc
