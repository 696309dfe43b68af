#include "runtime/Machine.h"
#include "runtime/format/ArtifactFile.h"
#include "runtime/format/Safetensors.h"
#include "test/unit/runtime/Support.h"

namespace nc {
namespace {

Artifact smallArtifact() {
  Artifact artifact = nestedLoops(2, 3);
  artifact.code = "code";
  artifact.constants = std::string(RowBytes, '\1');
  artifact.entries[0].arguments[0].defaultValue = -0.5;
  return artifact;
}

TEST(ArtifactFile, RoundTrips) {
  std::string bytes = serializeArtifact(smallArtifact());
  Artifact again = parseArtifact(bytes, "m.ncx");
  EXPECT_EQ(serializeArtifact(again), bytes);
  EXPECT_EQ(again.entries[0].arguments[0].defaultValue, -0.5);
  EXPECT_EQ(std::get<Loop>(again.entries[0].body.steps[0]).teams, 2);
}

TEST(ArtifactFile, RefusesEveryCutAndEveryChangedByte) {
  std::string bytes = serializeArtifact(smallArtifact());
  for (size_t i = 0; i < bytes.size(); ++i) {
    std::string changed = bytes;
    changed[i] ^= 4;
    EXPECT_REFUSED(parseArtifact(changed, "m.ncx"), "m.ncx: ");
    EXPECT_REFUSED(parseArtifact(bytes.substr(0, i), "m.ncx"), "m.ncx: ");
  }
}

TEST(ArtifactFile, GivesTheSourceOfAnotherRelease) {
  Artifact artifact = smallArtifact();
  artifact.source = "module {}";
  for (size_t number : {8, 12}) {
    std::string bytes = serializeArtifact(artifact);
    bytes[number] += 1;
    EXPECT_THAT(
        [&] { parseArtifact(bytes, "m.ncx"); },
        testing::Throws<ForeignArtifact>(testing::Field(&ForeignArtifact::source, "module {}")));
  }
}

std::string errorAfter(void (*change)(Loop &, Launch &)) {
  Artifact artifact = smallArtifact();
  auto &loop = std::get<Loop>(artifact.entries[0].body.steps[0]);
  change(loop, std::get<Launch>(loop.body.steps[1]));
  return errorOf([&] { parseArtifact(serializeArtifact(artifact), "m.ncx"); });
}

#define EXPECT_INVALID(change, text)                                                               \
  EXPECT_THAT(errorAfter([](Loop &loop, Launch &launch) { change; }), HasSubstr(text))

TEST(ArtifactFile, RefusesMemoryThatDoesNotExist) {
  EXPECT_INVALID(launch.kernel = 6, "kernel that does not exist");
  EXPECT_INVALID(launch.buffers.resize(1), "too few buffers");
  EXPECT_INVALID(launch.buffers[0].port = 3, "port that does not exist");
  EXPECT_INVALID(launch.buffers[0].offset = 4, "lies outside");
  EXPECT_INVALID(launch.buffers[1].offset = UINT64_MAX - 3, "lies outside");
  EXPECT_INVALID(launch.buffers[1].offset = 2, "not aligned");
  EXPECT_INVALID(launch.buffers[2].space = BufferRef::Space::Constant, "writes a constant");
  EXPECT_INVALID(loop.trips = 7, "pass the end");
  EXPECT_INVALID(loop.teams = 3, "areas lie outside");
  EXPECT_INVALID(loop.teams = 0, "count of teams");
  EXPECT_INVALID(loop.ports[2].totalOffset = 0, "copy of a total");
}

std::string safetensors(const std::string &header, std::string_view data) {
  uint64_t size = header.size();
  return std::string(reinterpret_cast<const char *>(&size), 8) + header + std::string(data);
}

TEST(Safetensors, RoundTrips) {
  TemporaryFolder folder;
  NamedTensors tensors = {{"a \"quoted\" name", HostTensor(ElementType::Bool, {3})},
                          {"empty", HostTensor(ElementType::I32, {0, 2})},
                          {"scalar", filled(2.5, {})}};
  writeSafetensors(folder / "t", tensors);
  NamedTensors again = readSafetensors(folder / "t");
  for (const auto &[name, tensor] : tensors) {
    EXPECT_EQ(describe(again[name].type, again[name].shape), describe(tensor.type, tensor.shape));
    EXPECT_EQ(again[name].bytes, tensor.bytes);
  }
}

TEST(Safetensors, ConvertsOtherTypes) {
  std::string bytes =
      safetensors(R"({"__metadata__":{"format":"pt"},)"
                  R"("h":{"dtype":"F16","shape":[2],"data_offsets":[0,4]},)"
                  R"("i":{"dtype":"I64","shape":[],"data_offsets":[4,12]},)"
                  R"("big":{"dtype":"U32","shape":[],"data_offsets":[12,16]}})",
                  {"\x00\xC1\x01\x00\xFE\xFF\xFF\xFF\xFF\xFF\xFF\xFF\0\0\0\x80", 16});
  auto tensors = parseSafetensors(bytes, "t");
  HostTensor halves = tensors["h"].convertTo(ElementType::F32);
  EXPECT_EQ(halves.as<float>()[0], -2.5);
  EXPECT_EQ(halves.as<float>()[1], 0x1p-24);
  EXPECT_EQ(tensors["i"].convertTo(ElementType::I32).as<int32_t>()[0], -2);
  EXPECT_REFUSED(tensors["big"].convertTo(ElementType::I32), "does not fit");
  EXPECT_REFUSED(tensors["h"].convertTo(ElementType::I32), "of type F16");
}

TEST(Safetensors, RefusesBadHeaders) {
  auto parse = [](const std::string &fields) {
    parseSafetensors(safetensors(R"({"x":{"dtype":"F32",)" + fields + "}}", "12345678"), "t");
  };
  EXPECT_REFUSED(parse(R"("shape":[3],"data_offsets":[0,12])"),
                 "t: tensor 'x': its data ends past");
  EXPECT_REFUSED(parse(R"("shape":[3],"data_offsets":[0,8])"), "shape does not match");
  EXPECT_REFUSED(parse(R"("shape":[-2],"data_offsets":[0,8])"), "not a list of sizes");
  EXPECT_REFUSED(parse(R"("shape":[4294967296,4294967296],"data_offsets":[0,0])"), "beyond 2^46");
  EXPECT_REFUSED(
      parse(
          R"("shape":[2],"data_offsets":[0,8]},"y":{"dtype":"U8","shape":[],"data_offsets":[7,8])"),
      "overlap");
  EXPECT_REFUSED(parse("\"shape\":" + std::string(100000, '[')), "nested");
  EXPECT_REFUSED(parseSafetensors("Once upon a time", "t"), "not a safetensors file");
}

TEST(Files, AnUnfinishedWriteChangesNothing) {
  TemporaryFolder folder;
  std::string path = folder.write("file", "old");
  OutputFile(path).write("new");
  EXPECT_EQ(readFile(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 1);
  EXPECT_REFUSED(readFile(path, 2), "larger than the limit");
  EXPECT_REFUSED(readFile(folder.path()), "Is a directory");
}

TEST(Files, WritesThroughALink) {
  TemporaryFolder folder;
  std::filesystem::create_symlink(folder.write("file", "old"), folder / "link");
  writeFile(folder / "link", "new", Sync::Yes);
  EXPECT_EQ(readFile(folder / "file"), "new");
}

TEST(Machine, ReadsCgroupsOfVersion2) {
  TemporaryFolder folder;
  folder.write("a/cpu.max", "250000 100000\n");
  folder.write("a/b/cpu.max", "max 100000\n");
  folder.write("a/b/memory.max", "1000\n");
  folder.write("a/b/memory.current", "700\n");
  folder.write("a/b/memory.stat", "anon 400\ninactive_file 200\nactive_file 100\n");
  CgroupLimits limits = readCgroupLimits(folder.write("self", "0::/a/b\n"), folder.path());
  EXPECT_EQ(limits.processors, 2.5);
  EXPECT_EQ(limits.freeMemory, 600U);
}

TEST(Machine, ReadsCgroupsOfVersion1InAContainer) {
  TemporaryFolder folder;
  folder.write("cpu,cpuacct/cpu.cfs_quota_us", "300000\n");
  folder.write("cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  std::string self = folder.write("self", "3:cpuset:/\n2:cpu,cpuacct:/docker/1\n");
  EXPECT_EQ(readCgroupLimits(self, folder.path()).processors, 3);
  folder.write("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(readCgroupLimits(self, folder.path()).processors, std::nullopt);
}

} // namespace
} // namespace nc
