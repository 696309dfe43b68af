#include "harness/data/Cropper.h"

#include <algorithm>

namespace nc {
namespace {

constexpr size_t WaitingDocuments = 1000;

} // namespace

Cropper::Cropper(const Corpus &corpus, uint64_t end, const Position &start)
    : corpus(corpus), end(end), cursor(start.cursor) {
  for (uint64_t offset : start.waiting)
    waiting.push_back(documentAt(offset));
}

Cropper::Waiting Cropper::documentAt(uint64_t start) const {
  return {start, std::min(corpus.nextBos(start), end) - start};
}

Cropper::Waiting Cropper::takeFor(uint64_t room) {
  while (waiting.size() < WaitingDocuments) {
    waiting.push_back(documentAt(cursor));
    cursor = (cursor + waiting.back().length) % end;
  }
  auto best = std::ranges::min_element(waiting, {}, [&](const Waiting &document) {
    return document.length <= room ? room - document.length : document.length;
  });
  Waiting taken = *best;
  waiting.erase(best);
  return taken;
}

void Cropper::fill(std::span<uint32_t> row) {
  while (!row.empty()) {
    Waiting document = takeFor(row.size());
    size_t taken = std::min(document.length, row.size());
    corpus.read(document.start, row.first(taken));
    row = row.subspan(taken);
  }
}

Cropper::Position Cropper::position() const {
  Position now{cursor};
  for (const Waiting &document : waiting)
    now.waiting.push_back(document.start);
  return now;
}

double Cropper::keptShare(const Corpus &corpus, uint64_t end, uint64_t size) {
  Cropper cropper(corpus, end, {});
  uint64_t kept = 0;
  uint64_t read = 0;
  uint64_t room = size;
  for (size_t i = 0; i < 20 * WaitingDocuments; ++i) {
    uint64_t length = cropper.takeFor(room).length;
    // At first the short documents go, while the long ones pile up.
    if (i >= 10 * WaitingDocuments) {
      kept += std::min(length, room);
      read += length;
    }
    room = length < room ? room - length : size;
  }
  return static_cast<double>(kept) / static_cast<double>(read);
}

} // namespace nc
