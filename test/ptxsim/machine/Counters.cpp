#include "test/ptxsim/machine/Counters.h"

#include <nlohmann/json.hpp>

namespace ptxsim {
namespace {

/// Leaves the distinct values of address / unit at the front of `units`, and returns their number.
unsigned distinct(Mask lanes, const Lanes<uint64_t> &address, unsigned unit,
                  Lanes<uint64_t> &units) {
  unsigned count = 0;
  forLanes(lanes, [&](unsigned lane) { units[count++] = address[lane] >> std::countr_zero(unit); });
  std::sort(units.begin(), units.begin() + count);
  return std::unique(units.begin(), units.begin() + count) - units.begin();
}

constexpr std::pair<const char *, uint64_t Counts::*> Fields[] = {
    {"instructions", &Counts::executions},
    {"global_requests", &Counts::globalRequests},
    {"sectors", &Counts::sectors},
    {"ideal_sectors", &Counts::idealSectors},
    {"bytes_read", &Counts::bytesRead},
    {"bytes_written", &Counts::bytesWritten},
    {"shared_requests", &Counts::sharedRequests},
    {"bank_conflicts", &Counts::bankConflicts},
    {"matrix_instructions", &Counts::matrixInstructions},
    {"matrix_flops", &Counts::matrixFlops}};

using Json = nlohmann::ordered_json;

Json toJson(const Counts &counts, Json result = {}) {
  for (auto [name, field] : Fields)
    result[name] = counts.*field;
  result["excess_sectors"] = counts.sectors - counts.idealSectors;
  return result;
}

} // namespace

void countGlobal(Counts &counts, Use use, Mask lanes, const Lanes<uint64_t> &address,
                 unsigned bytes) {
  if (!lanes)
    return;
  Lanes<uint64_t> units;
  unsigned moved = distinct(lanes, address, bytes, units) * bytes;
  ++counts.globalRequests;
  counts.sectors += distinct(lanes, address, 32, units);
  counts.idealSectors += (moved + 31) / 32;
  (use < Use::Write ? counts.bytesRead : counts.bytesWritten) += moved;
}

void countShared(Counts &counts, Mask lanes, const Lanes<uint64_t> &address, unsigned bytes) {
  if (!lanes)
    return;
  ++counts.sharedRequests;
  // The 32 banks serve 128 bytes at a time, so wide accesses go by half or quarter warps.
  unsigned unit = std::max(bytes, 4u), width = 128 / unit;
  for (unsigned first = 0; first < 32; first += width) {
    Lanes<uint64_t> units;
    Lanes<unsigned> load{};
    unsigned passes = 1;
    unsigned count = distinct(lanes & (AllLanes >> (32 - width) << first), address, unit, units);
    for (unsigned i = 0; i < count; ++i)
      passes = std::max(passes, ++load[units[i] & (width - 1)]);
    counts.bankConflicts += passes - 1;
  }
}

std::string reportCounters(const std::vector<std::shared_ptr<Kernel>> &kernels) {
  Json list = Json::array();
  for (const std::shared_ptr<Kernel> &kernel : kernels) {
    Counts total, mainLoop;
    Json lines = Json::array();
    for (unsigned pc = 0; pc < kernel->counts.size(); ++pc) {
      const Counts &counts = kernel->counts[pc];
      const InstructionNotes &notes = kernel->notes[pc];
      for (auto [name, field] : Fields) {
        total.*field += counts.*field;
        mainLoop.*field += notes.inMainLoop ? counts.*field : 0;
      }
      if (counts.globalRequests || counts.sharedRequests)
        lines.push_back(toJson(counts, {{"line", notes.line},
                                        {"text", notes.text},
                                        {"loop_depth", notes.loopDepth},
                                        {"in_main_loop", notes.inMainLoop}}));
    }
    list.push_back({{"name", kernel->name},
                    {"launches", kernel->launches},
                    {"blocks", kernel->blocks},
                    {"total", toJson(total)},
                    {"main_loop", toJson(mainLoop)},
                    {"lines", std::move(lines)}});
  }
  return Json{{"version", 1}, {"kernels", std::move(list)}}.dump(1, ' ', false,
                                                                 Json::error_handler_t::replace);
}

} // namespace ptxsim
