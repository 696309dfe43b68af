#include "harness/commands/Bench.h"

#include "harness/commands/OpenModel.h"
#include "runtime/Machine.h"
#include "runtime/Profile.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/support/Clock.h"
#include "runtime/support/Files.h"
#include "runtime/support/Json.h"
#include "runtime/support/Random.h"

#include <fmt/core.h>

namespace nc {
namespace {

/// Matrices get a variance of one over their shorter side, and vectors lie near 0.75, so that
/// activations neither vanish nor overflow.
HostTensor randomTensor(const TensorInfo &info, Random &random) {
  HostTensor tensor(info.type, info.shape);
  uint64_t count = elementCount(info.shape);
  if (info.type == ElementType::I32 || info.type == ElementType::Bool) {
    auto [low, high] = info.range.value_or(std::pair<int64_t, int64_t>(0, 2));
    // A negative target is ignored, which would make the work lighter.
    low = std::max<int64_t>(low, high > 0 ? 0 : INT32_MIN);
    high = std::min<int64_t>(high, INT32_MAX);
    for (uint64_t i = 0; i < count && low < high; ++i)
      storeElement(info.type, tensor.bytes.data(), i,
                   static_cast<double>(low + static_cast<int64_t>(random.below(high - low))));
    return tensor;
  }
  double centre = 0;
  double reach = 1;
  if (info.role == Role::Parameter && info.shape.size() >= 2) {
    reach =
        std::sqrt(3.0 / static_cast<double>(std::min(info.shape.end()[-1], info.shape.end()[-2])));
  } else if (info.role != Role::Input) {
    centre = 0.75;
    reach = 0.25;
  }
  for (uint64_t i = 0; i < count; ++i)
    storeElement(info.type, tensor.bytes.data(), i, centre + reach * (2 * random.uniform() - 1));
  return tensor;
}

/// Each kernel's row from its median step, so that a step that was preempted does not count.
std::vector<Profile::Row> medianRows(std::map<std::string, std::vector<Profile::Row>> rowsByName) {
  std::vector<Profile::Row> medians;
  for (auto &[name, rows] : rowsByName) {
    std::ranges::sort(rows, {}, &Profile::Row::seconds);
    medians.push_back(rows[(rows.size() - 1) / 2]);
  }
  std::ranges::sort(medians, std::greater<>(), &Profile::Row::seconds);
  return medians;
}

double perNanosecond(double amount, double seconds) {
  return seconds > 0 ? amount / seconds * 1e-9 : 0;
}

Json profileAsJson(const std::vector<Profile::Row> &rows) {
  Json list = Json::array();
  for (const Profile::Row &row : rows)
    list.push_back({{"name", row.name},
                    {"ms", row.seconds * 1e3},
                    {"wait_ms", row.waitingSeconds * 1e3},
                    {"launches", row.launches},
                    {"gflops", perNanosecond(row.flops, row.seconds)},
                    {"gb_per_s", perNanosecond(row.bytes, row.seconds)},
                    {"phase_s", row.phaseSeconds},
                    {"share_of_peak", row.shareOfPeak},
                    {"schedule", row.schedule}});
  return list;
}

/// Runs one more step, and writes it in the trace event format of Chrome and Perfetto.
void traceStep(Session &session, const Entry &entry, Profile &profile, OutputFile &file) {
  profile.setTracing(true);
  int64_t start = nanoseconds();
  session.run(entry);
  std::string events;
  for (int thread = 0; thread < profile.threads(); ++thread)
    for (const Profile::Span &span : profile.spans(thread))
      events += fmt::format(R"({}{{"name":{},"ph":"X","pid":0,"tid":{},"ts":{:.3f},"dur":{:.3f}}})",
                            events.empty() ? "" : ",\n", printJson(profile.nameOf(span.activity)),
                            thread, static_cast<double>(span.begin - start) / 1e3,
                            static_cast<double>(span.end - span.begin) / 1e3);
  file.write("{\"traceEvents\":[\n" + events + "\n]}\n");
  file.commit();
}

double rounded(double value) { return std::round(value * 1e4) / 1e4; }

} // namespace

void setRandomArguments(Session &session, const Entry &entry) {
  Random random(0);
  for (size_t i = 0; i < entry.arguments.size(); ++i) {
    const TensorInfo &info = entry.arguments[i];
    if (info.role == Role::Parameter || (info.role != Role::State && !info.defaultValue))
      session.set(entry, i, randomTensor(info, random).view());
  }
}

void printProfile(const std::vector<Profile::Row> &rows, const Rates &peak, std::FILE *to) {
  double total = 0;
  for (const Profile::Row &row : rows)
    total += row.seconds;
  auto rate = [](double value) { return value > 0 ? fmt::format("{:.1f}", value) : "-"; };
  constexpr const char *Columns = "{:>9} {:>6} {:>8} {:>8} {:>8} {:>8} {:>7}  {}{}{}\n";
  fmt::print(to, Columns, "ms", "share", "wait ms", "launches", "GFLOP/s", "GB/s", "of peak",
             "kernel", "", " and schedule");
  for (const Profile::Row &row : rows) {
    std::string phases;
    if (row.phaseSeconds.size() > 1)
      for (double seconds : row.phaseSeconds)
        phases += fmt::format("{}{:.2f}", phases.empty() ? "  = " : " + ", seconds * 1e3);
    fmt::print(to, Columns, fmt::format("{:.3f}", row.seconds * 1e3),
               fmt::format("{:.1f}%", row.seconds / total * 100),
               fmt::format("{:.3f}", row.waitingSeconds * 1e3), fmt::format("{}", row.launches),
               rate(perNanosecond(row.flops, row.seconds)),
               rate(perNanosecond(row.bytes, row.seconds)),
               row.shareOfPeak > 0 ? fmt::format("{:.0f}%", row.shareOfPeak * 100) : "-", row.name,
               phases, row.schedule.empty() ? "" : "  " + row.schedule);
  }
  if (peak.name.empty())
    fmt::print(to, "The peak is {:.0f} GFLOP/s in f32, as measured here.\n\n",
               peak.plainFlops * 1e-9);
  else
    fmt::print(to,
               "The peak is the {}'s, as published: {:g} TFLOP/s on tensor cores, else {:g}.\n\n",
               peak.name, peak.tensorFlops * 1e-12, peak.plainFlops * 1e-12);
}

void benchCommand(const ModelLoader &loader, BenchOptions options) {
  std::optional<OutputFile> trace;
  if (!options.trace.empty())
    trace.emplace(options.trace);
  Profile profile;
  options.request.entries = {options.entry};
  OpenModel model(loader, options.request,
                  {.profile = options.profile || trace ? &profile : nullptr});
  const Entry &entry = getEntry(model.artifact(), options.entry);
  Session &session = model.session();
  const Entry *entries[] = {&entry};
  session.prepare(entries);
  setRandomArguments(session, entry);
  model.applyHyperparameters(entry);

  int64_t warmUp = nanoseconds();
  for (int step = 0; step < 3 && secondsSince(warmUp) < 2; ++step) {
    session.run(entry);
    session.wait();
  }
  std::vector<double> times;
  std::map<std::string, std::vector<Profile::Row>> rowsByName;
  for (int64_t step = 0; step < options.steps; ++step) {
    profile.clear();
    int64_t start = nanoseconds();
    session.run(entry);
    session.wait();
    times.push_back(secondsSince(start) * 1e3);
    if (options.profile)
      for (const Profile::Row &row : profile.rows())
        rowsByName[row.name].push_back(row);
  }
  std::ranges::sort(times);
  std::vector<Profile::Row> rows = medianRows(std::move(rowsByName));

  double median = (times[times.size() / 2] + times[(times.size() - 1) / 2]) / 2;
  double gflops = perNanosecond(model.flopsOf(entry), median * 1e-3);
  double peakMegabytes = static_cast<double>(peakResidentMemory()) / (1 << 20);
  if (options.json) {
    Json line = {{"compile_s", rounded(model.compileSeconds())},
                 {"step_ms", rounded(median)},
                 {"gflops", rounded(gflops)},
                 {"peak_rss_mb", rounded(peakMegabytes)},
                 {"fastest_ms", rounded(times.front())},
                 {"threads", options.request.threads}};
    if (model.artifact().ranks > 1)
      line["ranks"] = model.artifact().ranks;
    if (options.profile)
      line["profile"] = profileAsJson(rows);
    fmt::print("{}\n", printJson(line));
  } else {
    if (options.profile)
      printProfile(rows, profile.peak(), stdout);
    fmt::print("compile      {:.2f} s\n"
               "step         {:.3f} ms, the median of {} ({:.3f} to {:.3f})\n"
               "speed        {:.1f} GFLOP/s with --threads {}\n"
               "peak memory  {:.0f} MiB\n",
               model.compileSeconds(), median, options.steps, times.front(), times.back(), gflops,
               options.request.threads, peakMegabytes);
  }
  if (std::optional<size_t> loss = findTensor(entry.results, "loss")) {
    TensorView value = session.result(entry, *loss);
    if (!value.bytes.empty() && !std::isfinite(loadElement(value.type, value.bytes.data(), 0)))
      fmt::print(stderr, "warning: the loss was not finite while being timed\n");
  }
  if (trace)
    traceStep(session, entry, profile, *trace);
}

} // namespace nc
