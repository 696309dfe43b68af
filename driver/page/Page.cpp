#include "driver/page/Page.h"

#include "driver/Roofline.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/Base64.h"
#include "llvm/Support/Compression.h"

using namespace llvm;

namespace nc {
namespace {

constexpr StringLiteral Markup =
#include "driver/page/Page.html.inc"
    ;
constexpr StringLiteral Script =
#include "driver/page/Page.js.inc"
    ;

/// The browser unpacks a text only when it is looked at, so a large model opens quickly.
std::string packed(StringRef text) {
  SmallVector<uint8_t, 0> bytes;
  compression::zlib::compress(arrayRefFromStringRef(text), bytes,
                              compression::zlib::BestSpeedCompression);
  return encodeBase64(bytes);
}

json::Value describe(const BufferRef &buffer) {
  return json::Array{static_cast<int>(buffer.space), buffer.port, buffer.offset, buffer.bytes};
}

json::Value describe(const StepList &list, const Artifact &artifact);

json::Value describe(const Launch &launch, const Artifact &artifact) {
  json::Array reads;
  json::Array writes;
  for (auto [index, buffer] : enumerate(launch.buffers))
    (index < artifact.kernels[launch.kernel].arguments ? reads : writes)
        .push_back(describe(buffer));
  json::Array origins;
  bool backward = false;
  for (const Provenance &origin : launch.provenance) {
    origins.push_back(origin.op + " at\n" + join(origin.locations, "\n"));
    backward |= origin.backward;
  }
  return json::Object{{"kernel", launch.kernel},
                      {"reads", std::move(reads)},
                      {"writes", std::move(writes)},
                      {"origins", std::move(origins)},
                      {"backward", backward}};
}

json::Value describe(const Collective &step, const Artifact &artifact) {
  constexpr std::array Names = {"all_reduce", "reduce_scatter", "all_gather", "wait"};
  json::Array reads;
  json::Array writes;
  for (const Transfer &transfer : step.transfers) {
    if (transfer.from.bytes > 0)
      reads.push_back(describe(transfer.from));
    if (transfer.to.bytes > 0)
      writes.push_back(describe(transfer.to));
  }
  return json::Object{
      {"collective", formatv("{0} {1}", Names.at(static_cast<size_t>(step.kind)), step.number)},
      {"reads", std::move(reads)},
      {"writes", std::move(writes)}};
}

/// Marks the ports that the steps write to.
void findWrittenPorts(const StepList &list, const Artifact &artifact, std::set<uint32_t> &ports) {
  auto mark = [&](const BufferRef &buffer) {
    if (buffer.space == BufferRef::Space::Port)
      ports.insert(buffer.port);
  };
  for (const Step &step : list.steps) {
    if (const auto *launch = std::get_if<Launch>(&step)) {
      for_each(drop_begin(launch->buffers, artifact.kernels[launch->kernel].arguments), mark);
      continue;
    }
    // Only the body of a loop comes here, which holds no collectives.
    const Loop &loop = std::get<Loop>(step);
    std::set<uint32_t> inner;
    findWrittenPorts(loop.body, artifact, inner);
    for (uint32_t port : inner)
      mark(loop.ports[port].buffer);
  }
}

json::Value describe(const Loop &loop, const Artifact &artifact) {
  std::set<uint32_t> written;
  findWrittenPorts(loop.body, artifact, written);
  json::Array reads;
  json::Array writes;
  for (auto [index, port] : enumerate(loop.ports))
    (written.contains(index) ? writes : reads).push_back(describe(port.buffer));
  writes.push_back(
      describe(BufferRef{.offset = loop.areaOffset, .bytes = loop.areaBytes * loop.teams}));
  return json::Object{{"trips", loop.trips},
                      {"teams", loop.teams},
                      {"reads", std::move(reads)},
                      {"writes", std::move(writes)},
                      {"body", describe(loop.body, artifact)}};
}

json::Value describe(const StepList &list, const Artifact &artifact) {
  json::Array steps;
  for (const Step &step : list.steps)
    steps.push_back(std::visit([&](const auto &each) { return describe(each, artifact); }, step));
  return json::Object{{"frameBytes", list.frameBytes}, {"steps", std::move(steps)}};
}

} // namespace

void Page::addPass(StringRef name, StringRef module) {
  passes.push_back(json::Object{{"name", name.str()}, {"text", packed(module)}});
}

void Page::addKernel(StringRef name, StringRef ops, StringRef code) {
  kernelTexts[name.str()] = json::Object{{"ops", packed(ops)}, {"code", packed(code)}};
}

std::string Page::render(const Artifact &artifact, ArrayRef<std::string> remarks) const {
  Rates rates = nominalRates(artifact);
  json::Array kernels;
  for (const Kernel &kernel : artifact.kernels) {
    const json::Value *texts = kernelTexts.get(kernel.name);
    LaunchEstimate estimate(kernel, rates);
    kernels.push_back(json::Object{{"name", kernel.name},
                                   {"flops", kernel.flops},
                                   {"bytes", kernel.bytesMoved},
                                   {"schedule", kernel.schedule},
                                   {"seconds", estimate.seconds()},
                                   {"shareOfPeak", estimate.shareOfPeak()},
                                   {"texts", texts ? *texts : nullptr}});
  }
  json::Array entries;
  for (const Entry &entry : artifact.entries)
    entries.push_back(json::Object{{"name", entry.name}, {"body", describe(entry.body, artifact)}});
  json::Value data = json::Object{{"title", title},
                                  {"arch", artifact.arch},
                                  {"estimatedFor", rates.name},
                                  {"passes", json::Array(passes)},
                                  {"remarks", json::Array(remarks)},
                                  {"kernels", std::move(kernels)},
                                  {"entries", std::move(entries)}};

  std::string page = Markup.str() + "<script id=data type=application/json>";
  // No name in a model may close the script element.
  for (char c : formatv("{0}", data).str())
    page += c == '<' ? StringRef("\\u003c") : StringRef(&c, 1);
  return page + "</script>\n<script>\n" + Script.str() + "</script>\n";
}

} // namespace nc
