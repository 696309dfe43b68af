// The behaviour of the page that --html writes. Page.cpp gives the data.
"use strict";

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function scaled(value, base, units) {
  let power = 0;
  for (; value >= base && power < units.length - 1; power++) value /= base;
  return `${Number(value.toPrecision(3))} ${units[power]}`;
}
const bytesText = (bytes) => scaled(bytes, 1024, ["B", "KiB", "MiB", "GiB", "TiB"]);
const flopsText = (flops) => scaled(flops, 1000, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP"]);
const secondsText = (seconds) => scaled(seconds * 1e9, 1000, ["ns", "µs", "ms", "s"]);
const estimateText = ({ seconds, flops, shareOfPeak }) =>
  `Roofline estimate for ${data.estimatedFor}: ${secondsText(seconds)} a launch, ` +
  (flops ? `${Math.round(shareOfPeak * 100)}% of peak` : "bound by memory");

async function unpackLines(packed) {
  const bytes = Uint8Array.from(atob(packed), (c) => c.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return (await new Response(stream).text()).trimEnd().split("\n");
}

function markCurrent(list, index) {
  [...list.children].forEach((child, i) => child.setAttribute("aria-current", i === index));
}

// ---- Text ----

/** Shows rows of {text, number, kind}. Only those in sight exist as elements. */
class TextView {
  static LINE_HEIGHT = 18;

  constructor(box) {
    this.box = box;
    this.rows = [];
    this.cursor = -1;
    this.spacer = element("div");
    this.window = element("div", { className: "window" });
    box.append(this.spacer, this.window);
    box.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(box);
  }

  show(rows) {
    this.rows = rows;
    this.cursor = -1;
    this.spacer.style.height = `${rows.length * TextView.LINE_HEIGHT}px`;
    this.box.scrollTo(0, 0);
    this.draw();
  }

  showLines(lines) {
    this.show(lines.map((text, i) => ({ text, number: i + 1 })));
  }

  /** Goes to the next row that passes `test`, round the end, and says whether there is one. */
  seek(test) {
    for (let step = 1; step <= this.rows.length; step++) {
      const index = (this.cursor + step) % this.rows.length;
      if (!test(this.rows[index], this.rows[index - 1])) continue;
      this.cursor = index;
      this.box.scrollTop = (index - 4) * TextView.LINE_HEIGHT;
      this.draw();
      return true;
    }
    return false;
  }

  draw() {
    const first = Math.floor(this.box.scrollTop / TextView.LINE_HEIGHT);
    const count = Math.ceil(this.box.clientHeight / TextView.LINE_HEIGHT) + 1;
    this.window.style.top = `${first * TextView.LINE_HEIGHT}px`;
    this.window.replaceChildren(...this.rows.slice(first, first + count).map((row, i) => {
      const parts = row.text.split(/(\bnc\.\w+|\/\/.*)/).map((part, position) =>
        position % 2 ? element(part.startsWith("//") ? "i" : "b", {}, part) : part);
      const line = element("div", { className: `line ${row.kind ?? ""}` }, ...parts);
      const sign = { added: "+", removed: "−" }[row.kind] ?? " ";
      line.dataset.number = `${row.number ?? ""}${sign}`;
      if (first + i === this.cursor) line.firstElementChild?.classList.add("found");
      return line;
    }));
  }
}

// ---- Passes ----

/** The longest run of pairs, given in the order of their first halves, whose second halves rise. */
function longestRise(pairs) {
  const tails = [];
  for (const pair of pairs) {
    let low = 0;
    for (let high = tails.length; low < high; ) {
      const middle = (low + high) >> 1;
      if (tails[middle].pair[1] < pair[1]) low = middle + 1;
      else high = middle;
    }
    tails[low] = { pair, before: tails[low - 1] };
  }
  const run = [];
  for (let link = tails.at(-1); link; link = link.before) run.push(link.pair);
  return run.reverse();
}

function positionsByLine(lines, start, end) {
  const positions = new Map();
  for (let i = start; i < end; i++) {
    if (!positions.has(lines[i])) positions.set(lines[i], []);
    positions.get(lines[i]).push(i);
  }
  return positions;
}

/**
 * For each line of `b`, the line of `a` that it keeps, or -1. This is patience diff, except that
 * layers leave few lines unique: a line that is equally frequent on both sides anchors too.
 */
function matchLines(a, b) {
  const kept = new Int32Array(b.length).fill(-1);
  const pending = [[0, a.length, 0, b.length]];
  while (pending.length) {
    let [a0, a1, b0, b1] = pending.pop();
    while (a0 < a1 && b0 < b1 && a[a0] === b[b0]) kept[b0++] = a0++;
    while (a0 < a1 && b0 < b1 && a[a1 - 1] === b[b1 - 1]) kept[--b1] = --a1;
    const inA = positionsByLine(a, a0, a1);
    const even = [];
    const uneven = [];
    for (const [line, places] of positionsByLine(b, b0, b1)) {
      const others = inA.get(line) ?? [];
      const pairs = others.length === places.length ? even : uneven;
      others.slice(0, places.length).forEach((i, k) => pairs.push([i, places[k]]));
    }
    const anchors = longestRise((even.length ? even : uneven).sort((x, y) => x[0] - y[0]));
    for (const [i, j] of anchors) {
      pending.push([a0, i, b0, j]);
      kept[j] = i;
      [a0, b0] = [i + 1, j + 1];
    }
    if (anchors.length) pending.push([a0, a1, b0, b1]);
  }
  return kept;
}

function diffRows(before, after) {
  // One new op renumbers all the values after it, which is no change to show.
  const essence = (line) => line.replace(/%[\w.$-]+/g, "%").replace(/ *\/\/.*/, "").trim();
  const rows = [];
  let next = 0;
  const removeUpTo = (end) => {
    for (; next < end; next++) rows.push({ text: before[next], kind: "removed" });
  };
  let added = [];
  const settle = (end) => {
    removeUpTo(end);
    for (const row of added) rows.push(row);
    added = [];
  };
  matchLines(before.map(essence), after.map(essence)).forEach((old, i) => {
    const row = { text: after[i], number: i + 1 };
    if (old < 0) return added.push({ ...row, kind: "added" });
    settle(old);
    next++;
    rows.push(row);
  });
  settle(before.length);
  return rows;
}

function onlyChanges(rows) {
  const near = (i) => rows.slice(Math.max(0, i - 2), i + 3).some((row) => row.kind);
  const shown = [];
  rows.forEach((row, i) => {
    if (near(i)) shown.push(row);
    else if (shown.at(-1)?.kind !== "gap") shown.push({ text: "…", kind: "gap" });
  });
  return shown;
}

const passView = new TextView(byId("pass-text"));
const isChange = (row) => row?.kind === "added" || row?.kind === "removed";
const nextChange = () => passView.seek((row, previous) => isChange(row) && !isChange(previous));
let currentPass = 0;

async function showPass(index) {
  currentPass = index;
  markCurrent(byId("pass-list"), index);
  const after = await unpackLines(data.passes[index].text);
  const before = index ? await unpackLines(data.passes[index - 1].text) : after;
  if (currentPass !== index) return;
  const rows = diffRows(before, after);
  passView.show(index && byId("only-changes").checked ? onlyChanges(rows) : rows);
  const count = (kind) => rows.filter((row) => row.kind === kind).length;
  byId("pass-summary").textContent = `${after.length} lines` +
    (index ? `: ${count("added")} added, ${count("removed")} removed` : "");
  nextChange();
}

// ---- Launches: the graph and the arena ----

const FRAME = 1;
const overlap = (a, b) => a[0] === b[0] && a[1] === b[1] && a[2] < b[2] + b[3] && b[2] < a[2] + a[3];
const covers = (a, b) => a[2] <= b[2] && b[2] + b[3] <= a[2] + a[3];
const stepName = (step) =>
  step.collective ?? (step.body ? `loop of ${step.trips} trips` : data.kernels[step.kernel].name);
const stepClass = (step) => step.body ? "loop" : step.backward ? "backward" : "";

/** Each entry, and each loop's body. */
const scopes = [];
function addScopes(name, body) {
  body.scope = scopes.push({ name, ...body }) - 1;
  body.steps.filter((step) => step.body)
    .forEach((loop, i) => addScopes(`${name} › loop ${i + 1}`, loop.body));
}

/** Finds who wrote what each step reads, and so how long each buffer lives. */
function followBuffers(steps) {
  const buffers = [];
  let current = [];
  const inputs = steps.map((step, index) => {
    const sources = current.filter((buffer) => step.reads.some((read) => overlap(buffer.at, read)));
    for (const buffer of sources) buffer.last = index;
    for (const at of step.writes) {
      current = current.filter((buffer) => !overlap(buffer.at, at) ||
                                           (at[0] !== FRAME && !covers(at, buffer.at)));
      current.push(buffers[buffers.push({ at, first: index, last: index }) - 1]);
    }
    return [...new Set(sources.map((buffer) => buffer.first))];
  });
  return { buffers, inputs };
}

/** Rows of steps, each below all that it reads from, and no higher than its readers need. */
function arrangeRows(inputs, perRow) {
  const ranks = [];
  for (const sources of inputs) ranks.push(Math.max(-1, ...sources.map((i) => ranks[i])) + 1);
  const latest = inputs.map(() => Infinity);
  for (let i = inputs.length - 1; i >= 0; i--) {
    if (latest[i] < Infinity) ranks[i] = latest[i];
    for (const source of inputs[i]) latest[source] = Math.min(latest[source], ranks[i] - 1);
  }
  const rows = [];
  for (const i of [...ranks.keys()].sort((x, y) => ranks[x] - ranks[y] || x - y)) {
    const row = rows.at(-1);
    if (row && ranks[row[0]] === ranks[i] && row.length < perRow) row.push(i);
    else rows.push([i]);
  }
  return rows;
}

function clickable(rectangle, step, index, tip) {
  rectangle.setAttribute("class", stepClass(step));
  rectangle.dataset.steps = index;
  rectangle.append(shape("title", {}, tip));
  rectangle.addEventListener("click", () => chooseStep(step, index));
  return rectangle;
}

function drawGraph({ steps }, width) {
  const [boxWidth, boxHeight, columnWidth, rowHeight, maxLabel] = [190, 24, 204, 50, 28];
  const { inputs } = followBuffers(steps);
  const rows = arrangeRows(inputs, Math.max(1, Math.floor(width / columnWidth)));
  const places = [];
  rows.forEach((row, r) => row.forEach((index, c) => {
    places[index] = { x: width / 2 + (c - (row.length - 1) / 2) * columnWidth, y: 16 + r * rowHeight };
  }));
  const picture = shape("svg", { width, height: rows.length * rowHeight + 16 });
  inputs.forEach((sources, index) => sources.forEach((source) => {
    const [from, to] = [places[source], places[index]];
    const y = from.y + boxHeight;
    // An edge that skips rows bows out, so that it does not hide behind the boxes between.
    const bow = to.y - from.y > rowHeight ? Math.min(width / 2, 120 + (to.y - y) / 6) : 0;
    const side = from.x + to.x < width ? -bow : bow;
    picture.append(shape("path", {
      d: `M${from.x} ${y}C${from.x + side} ${y + 20} ${to.x + side} ${to.y - 20} ${to.x} ${to.y}`,
      "data-steps": `${source} ${index}`,
    }));
  }));
  steps.forEach((step, index) => {
    const { x, y } = places[index];
    const name = stepName(step);
    const box = shape("rect", { x: x - boxWidth / 2, y, width: boxWidth, height: boxHeight, rx: 4 });
    picture.append(clickable(box, step, index, name), shape("text", { x, y: y + 16, "text-anchor": "middle" },
      name.length > maxLabel ? `${name.slice(0, maxLabel - 1)}…` : name));
  });
  return picture;
}

function drawArena({ steps, frameBytes }, width, height) {
  const [left, top, right, bottom] = [76, 16, width - 16, height - 40];
  const x = (index) => left + (right - left) * index / steps.length;
  const y = (offset) => bottom - (bottom - top) * offset / Math.max(1, frameBytes);
  const picture = shape("svg", { width, height });
  for (let quarter = 0; quarter <= 4; quarter++) {
    const offset = frameBytes * quarter / 4;
    const index = Math.round(steps.length * quarter / 4);
    picture.append(
      shape("path", { d: `M${left} ${y(offset)}H${right}` }),
      shape("text", { x: left - 8, y: y(offset) + 4, "text-anchor": "end" }, bytesText(offset)),
      shape("text", { x: x(index) || left, y: bottom + 16, "text-anchor": "middle" }, index));
  }
  picture.append(shape("text", { x: (left + right) / 2, y: bottom + 32, "text-anchor": "middle" },
                       "launches, in order"));
  for (const { at: [space, , offset, bytes], first, last } of followBuffers(steps).buffers) {
    if (space !== FRAME) continue;
    const box = shape("rect", { x: x(first), y: y(offset + bytes), width: x(last + 1) - x(first),
                                height: Math.max(1, y(offset) - y(offset + bytes)) });
    picture.append(clickable(box, steps[first], first,
      `${bytesText(bytes)} from ${stepName(steps[first])}, last read by ${stepName(steps[last])}`));
  }
  return picture;
}

function chooseStep(step, index) {
  for (const node of byId("picture").querySelectorAll("[data-steps]"))
    node.classList.toggle("chosen", node.dataset.steps.split(" ").includes(String(index)));
  const line = (text) => element("p", {}, text);
  const total = (buffers) => bytesText(buffers.reduce((sum, buffer) => sum + buffer[3], 0));
  const kernel = data.kernels[step.kernel];
  const open = step.body
    ? element("button", { onclick: () => showScope(step.body.scope) }, "Show the body")
    : element("button", { onclick: () => showTab("Kernels", step.kernel) }, "Show ops and assembly");
  byId("details").replaceChildren(
    element("h2", {}, `${index}: ${stepName(step)}`),
    line(`Reads ${total(step.reads)}, writes ${total(step.writes)}`),
    line(step.collective ? "An exchange with the other ranks"
      : step.body ? `Dealt to ${step.teams} teams` : flopsText(kernel.flops)),
    ...(kernel ? [kernel.schedule, estimateText(kernel)].map(line) : []),
    step.collective ? "" : open,
    ...[...new Set(step.origins)].map((origin) => line(origin.replace(/:0$/gm, ""))));
}

function showScope(index) {
  byId("scope").selectedIndex = index;
  const scope = scopes[index];
  const box = byId("picture");
  byId("scope-summary").textContent =
    `${scope.steps.length} steps in ${bytesText(scope.frameBytes)} of arena`;
  byId("details").replaceChildren(element("p", { className: "note" }, "Click a box for its details."));
  box.replaceChildren();
  const draw = currentTab === "Graph" ? drawGraph : drawArena;
  box.append(draw(scope, box.clientWidth - 18, box.clientHeight - 4));
}

// ---- Kernels, and the frame around it all ----

const kernelViews = { ops: new TextView(byId("kernel-ops")), code: new TextView(byId("kernel-code")) };
let currentKernel = 0;

async function showKernel(index) {
  currentKernel = index;
  markCurrent(byId("kernel-list"), index);
  byId("kernel-list").children[index]?.scrollIntoView({ block: "nearest" });
  const kernel = data.kernels[index];
  if (!kernel) return;
  byId("kernel-schedule").textContent = kernel.schedule;
  byId("kernel-estimate").textContent = estimateText(kernel);
  for (const [part, packed] of Object.entries(kernel.texts ?? {})) {
    const lines = await unpackLines(packed);
    if (currentKernel !== index) return;
    kernelViews[part].showLines(lines);
    // The code comes after its constants.
    if (part === "code") kernelViews.code.seek((row) => /^"?\w[\w.]*"?:/.test(row.text));
  }
}

const tabs = { Passes: "passes", Graph: "steps", Arena: "steps", Kernels: "kernels", Remarks: "remarks" };
let currentTab;

async function showTab(name, index) {
  currentTab = name;
  markCurrent(byId("tabs"), Object.keys(tabs).indexOf(name));
  for (const section of document.querySelectorAll("main")) section.hidden = section.id !== tabs[name];
  if (name === "Passes") await showPass(index ?? currentPass);
  if (name === "Kernels") await showKernel(index ?? currentKernel);
  if (tabs[name] === "steps") showScope(index ?? byId("scope").selectedIndex);
}

function fill(list, items, show) {
  items.forEach(([label, note], i) => list.append(
    element("button", { onclick: () => show(i) }, label, element("small", {}, note))));
}

/** An address such as page.html#Kernels/3 opens that view. */
function followAddress() {
  const [name, number] = location.hash.slice(1).split("/");
  const count = { Passes: data.passes, Kernels: data.kernels }[name]?.length ?? scopes.length;
  const index = /^\d+$/.test(number) && number < count ? Number(number) : undefined;
  return showTab(Object.hasOwn(tabs, name) ? name : "Passes", index);
}

document.title = `${data.title} · ncc`;
byId("title").textContent = data.title;
byId("summary").textContent = `${data.kernels.length} kernels for ${data.arch}`;
for (const entry of data.entries) addScopes(entry.name, entry.body);
byId("scope").append(...scopes.map((scope) => new Option(scope.name)));
const lengths = scopes.map((scope) => scope.steps.length);
byId("scope").selectedIndex = lengths.indexOf(Math.max(...lengths));
fill(byId("tabs"), Object.keys(tabs).map((name) => [name, ""]), (i) => showTab(Object.keys(tabs)[i]));
fill(byId("pass-list"), data.passes.map((pass, i) => [pass.name, i || ""]), showPass);
fill(byId("kernel-list"),
     data.kernels.map((k) => [k.name, k.flops ? flopsText(k.flops) : bytesText(k.bytes)]), showKernel);
new TextView(byId("remark-text"))
  .showLines(data.remarks.length ? data.remarks : ["Compile with --remarks to see what fused, and why not."]);

byId("next-change").onclick = nextChange;
byId("only-changes").onchange = () => showPass(currentPass);
byId("scope").onchange = () => showScope(byId("scope").selectedIndex);
byId("search").onkeydown = ({ key, target }) => {
  if (key !== "Enter") return;
  const found = passView.seek((row) => row.text.includes(target.value));
  target.setCustomValidity(found ? "" : "Not in this pass");
  target.reportValidity();
};
onresize = () => tabs[currentTab] === "steps" && showScope(byId("scope").selectedIndex);
onhashchange = followAddress;
followAddress();
