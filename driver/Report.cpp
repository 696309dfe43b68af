#include "driver/Report.h"

#include "driver/Roofline.h"
#include "runtime/Machine.h"
#include "runtime/format/HostTensor.h"

#include "llvm/Support/Format.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MathExtras.h"

namespace nc {
namespace {

constexpr int64_t ReportVersion = 1;

struct Work {
  uint64_t launches = 0;
  uint64_t launchesRun = 0;
  uint64_t flops = 0;
  uint64_t wgmmaFlops = 0;
  uint64_t bytesMoved = 0;
  /// How often each kernel runs, by its index.
  std::map<uint32_t, uint64_t> runs;

  uint64_t exchanges = 0;
  uint64_t bytesSent = 0;

  void add(const Artifact &artifact, const Collective &step) {
    exchanges += step.kind != Collective::Kind::Wait;
    for (const Transfer &transfer : step.transfers)
      bytesSent += step.kind == Collective::Kind::ReduceScatter
                       ? transfer.from.bytes - transfer.to.bytes
                       : transfer.from.bytes * (artifact.ranks - 1);
  }

  void add(const Artifact &artifact, const StepList &list, uint64_t trips) {
    for (const Step &step : list.steps) {
      if (const auto *loop = std::get_if<Loop>(&step)) {
        add(artifact, loop->body, llvm::SaturatingMultiply<uint64_t>(trips, loop->trips));
        continue;
      }
      if (const auto *collective = std::get_if<Collective>(&step)) {
        add(artifact, *collective);
        continue;
      }
      uint32_t index = std::get<Launch>(step).kernel;
      ++launches;
      launchesRun += trips;
      runs[index] += trips;
      flops = llvm::SaturatingMultiplyAdd(trips, artifact.kernels[index].flops, flops);
      if (artifact.kernels[index].wgmma)
        wgmmaFlops = llvm::SaturatingMultiplyAdd(trips, artifact.kernels[index].flops, wgmmaFlops);
      bytesMoved =
          llvm::SaturatingMultiplyAdd(trips, artifact.kernels[index].bytesMoved, bytesMoved);
    }
  }
};

void writeFixed(llvm::json::OStream &json, llvm::StringRef key, double value, int decimals) {
  json.attributeBegin(key);
  json.rawValue([&](llvm::raw_ostream &out) { out << llvm::format("%.*f", decimals, value); });
  json.attributeEnd();
}

void writeGpuFigures(llvm::json::OStream &json, const Artifact &artifact, const Entry &entry,
                     const Work &work) {
  auto milliseconds = [&](llvm::StringRef key, double seconds) {
    writeFixed(json, key, seconds * 1e3, 6);
  };
  json.attribute("wgmma_flops", work.wgmmaFlops);
  json.attributeArray("wgmma_kernels", [&] {
    for (auto [index, count] : work.runs)
      if (artifact.kernels[index].wgmma)
        json.value(artifact.kernels[index].name);
  });
  json.attribute("grids_run", rooflineOf(artifact, entry.body, nominalRates(artifact)).grids);
  json.attributeObject("roofline", [&] {
    for (const Rates &gpu : {gpuRates("sm_80"), gpuRates("sm_90")})
      json.attributeObject(gpu.name, [&] {
        Roofline roofline = rooflineOf(artifact, entry.body, gpu);
        milliseconds("estimated_ms", roofline.computeBound + roofline.memoryBound);
        milliseconds("compute_bound_ms", roofline.computeBound);
        milliseconds("memory_bound_ms", roofline.memoryBound);
      });
  });
}

void writeEntry(llvm::json::OStream &json, const Artifact &artifact, const Entry &entry) {
  Work work;
  work.add(artifact, entry.body, 1);
  uint64_t stateBytes = 0;
  for (const TensorInfo &argument : entry.arguments)
    if (argument.role == Role::Parameter || argument.role == Role::State)
      stateBytes += byteCount(argument);

  json.attribute("launches", work.launches);
  json.attribute("launches_run", work.launchesRun);
  json.attribute("arena_bytes", entry.body.frameBytes);
  json.attribute("state_bytes", stateBytes);
  if (artifact.ranks > 1) {
    uint64_t optimizerBytes = 0;
    for (const TensorInfo &argument : entry.arguments)
      optimizerBytes += argument.role == Role::State ? byteCount(argument) : 0;
    json.attribute("optimizer_bytes", optimizerBytes);
    json.attribute("exchanges", work.exchanges);
    json.attribute("bytes_sent", work.bytesSent);
  }
  json.attribute("flops", work.flops);
  json.attribute("bytes_moved", work.bytesMoved);
  if (isForGpu(artifact))
    writeGpuFigures(json, artifact, entry, work);
  json.attributeObject("kernel_runs", [&] {
    for (auto [index, count] : work.runs)
      json.attribute(artifact.kernels[index].name, count);
  });
}

/// With these, a report is also a file for --schedules.
void writeSchedules(llvm::json::OStream &json, const Artifact &artifact) {
  Rates rates = nominalRates(artifact);
  json.attribute("estimated_for", rates.name);
  json.attributeObject("schedules", [&] {
    for (const Kernel &kernel : artifact.kernels)
      json.attributeObject(kernel.name, [&] {
        LaunchEstimate estimate(kernel, rates);
        json.attribute("key", kernel.key);
        json.attribute("schedule", kernel.schedule);
        writeFixed(json, "estimated_ms", estimate.seconds() * 1e3, 6);
        writeFixed(json, "estimated_share_of_peak", estimate.shareOfPeak(), 3);
      });
  });
}

} // namespace

std::string renderReport(const Artifact &artifact, double compileSeconds) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream json(stream, 2);
  json.object([&] {
    json.attribute("version", ReportVersion);
    json.attribute("target", artifact.target);
    json.attribute("arch", artifact.arch);
    json.attribute("threads", artifact.threads);
    writeFixed(json, "compile_s", compileSeconds, 4);
    json.attribute("kernels", artifact.kernels.size());
    size_t codeBytes = artifact.code.size();
    for (const GpuModule &module : artifact.modules)
      codeBytes += module.ptx.size() + module.cubin.size();
    json.attribute("code_bytes", codeBytes);
    json.attributeObject("entries", [&] {
      for (const Entry &entry : artifact.entries)
        json.attributeObject(entry.name, [&] { writeEntry(json, artifact, entry); });
    });
    writeSchedules(json, artifact);
  });
  return text + "\n";
}

} // namespace nc
