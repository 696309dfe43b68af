// Artifacts made by hand, from the kernels in test/kernels.
#pragma once

#include "runtime/Session.h"
#include "runtime/support/Files.h"
#include "test/unit/Support.h"

namespace nc {

constexpr int64_t Width = 64;
constexpr uint64_t RowBytes = Width * sizeof(float);

/// Each works on one row.
enum TestKernel : uint8_t { Add, Multiply, Log, Exp, Ones, Reverse };

inline Artifact testArtifact() {
  Artifact artifact{.target = "cpu", .arch = "generic", .code = readFile(NC_TEST_KERNELS)};
#if defined(__x86_64__)
  artifact.triple = "x86_64-unknown-linux-gnu";
#else
  artifact.triple = "aarch64-unknown-linux-gnu";
#endif
  artifact.kernels = {
      {.name = "add", .phases = {{"add", Width}}, .arguments = 2, .flops = 64, .bytesMoved = 768},
      {.name = "multiply", .phases = {{"multiply", Width}}, .arguments = 2},
      {.name = "log", .phases = {{"logarithm", Width}}, .arguments = 1},
      {.name = "exp", .phases = {{"exponential", Width}}, .arguments = 1},
      {.name = "ones", .phases = {{"ones", Width}}},
      {.name = "reverse",
       .phases = {{"reverseIn", Width}, {"reverseOut", Width}},
       .arguments = 1,
       .scratchBytes = 4,
       .workspaceBytes = RowBytes}};
  return artifact;
}

inline BufferRef port(uint32_t number, uint64_t rows = 1) {
  return {.space = BufferRef::Space::Port, .port = number, .bytes = rows * RowBytes};
}

inline BufferRef frame(uint64_t row) { return {.offset = row * RowBytes, .bytes = RowBytes}; }

inline TensorInfo row(std::string name, Role role = Role::Input) {
  return {.name = std::move(name), .shape = {Width}, .role = role};
}

inline HostTensor filled(float value, std::vector<int64_t> shape = {Width}) {
  HostTensor tensor(ElementType::F32, std::move(shape));
  std::ranges::fill(tensor.as<float>(), value);
  return tensor;
}

/// `sum` reverses each row of `x`, and gives those rows and their total. An outer loop of 6 trips
/// holds an inner loop of 5.
inline Artifact nestedLoops(int64_t outerTeams, int64_t innerTeams) {
  Loop inner{.trips = 5, .teams = innerTeams, .areaOffset = RowBytes, .areaBytes = 2 * RowBytes};
  inner.ports = {{port(0, 5), RowBytes}, {port(1, 5), RowBytes}, {frame(0), 0, RowBytes}};
  inner.body = {RowBytes,
                {Launch{Reverse, {port(0), frame(0)}}, Launch{Reverse, {port(0), port(1)}},
                 Launch{Add, {port(2), frame(0), port(2)}, {{"nc.add", {"m.mlir:9:3"}, true}}}}};
  uint64_t frameBytes = RowBytes + innerTeams * inner.areaBytes;
  Loop outer{.trips = 6, .teams = outerTeams, .areaBytes = frameBytes + RowBytes};
  outer.ports = {
      {port(0, 30), 5 * RowBytes}, {port(1, 30), 5 * RowBytes}, {port(2), 0, frameBytes}};
  outer.body = {frameBytes, {inner, Launch{Add, {port(2), frame(0), port(2)}}}};

  Artifact artifact = testArtifact();
  artifact.entries = {{"sum",
                       {{.name = "x", .shape = {30, Width}}},
                       {{.name = "rows", .shape = {30, Width}}, row("total")},
                       {outerTeams * outer.areaBytes, {outer}}}};
  return artifact;
}

} // namespace nc
