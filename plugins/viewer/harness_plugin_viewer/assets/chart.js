// Context size, cache hits and cost by step. A column is never too thin to see and to hit, so it may stand for several.

const NARROWEST_COLUMN = 3;
const SCALE_WIDTH = 96;
const SMALLEST_CACHED_PROMPT = 1024;
const CACHE_SECONDS = 300;

/** Gives `missed` to each step that did not get most of the request before it from a cache that was in use. */
function findCacheMisses({ steps, rows }) {
  if (!steps.some((step) => step.usage?.cache_read_tokens)) return;
  steps.slice(1).forEach((step, index) => {
    const last = steps[index];
    const expected = Math.min(last.usage?.input_tokens ?? 0, step.usage?.input_tokens ?? 0);
    if (expected < SMALLEST_CACHED_PROMPT || (step.usage.cache_read_tokens ?? 0) >= expected / 2) return;
    const between = new Set(rows.slice(last.index, step.index).map((row) => row.kind));
    const pause = (step.at ?? 0) - (last.at ?? 0);
    const causes = [
      step.model !== last.model && "the model changed",
      step.saw[0] !== last.saw[0] && "the instructions or the tools changed",
      between.has("compacted") && "the conversation was compacted",
      between.has("branched") && "the session went back",
      pause > CACHE_SECONDS && `${duration(pause)} had passed`,
    ];
    step.missed = causes.filter(Boolean).join(", and ") || "the log shows no cause, so it may be the vendor's";
  });
}

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, children);
}

/** Draws the chart, and returns a function that marks a step in it. */
function drawChart(figure, session, choose) {
  const { steps } = session;
  figure.hidden = !steps.length;
  if (!steps.length) return () => {};
  const columns = Math.max(1, Math.min(steps.length, Math.floor((figure.clientWidth - SCALE_WIDTH) / NARROWEST_COLUMN)));
  const context = (step) => step.usage?.input_tokens ?? 0;
  const cached = (step) => step.usage?.cache_read_tokens ?? 0;
  const cost = (step) => step.spent ?? 0;

  // A column that stands for several steps shows the highest, so that no peak is lost.
  function peaks(measure) {
    const found = [];
    steps.forEach((step, index) => {
      const column = Math.floor((index * columns) / steps.length);
      if (!found[column] || measure(step) > measure(found[column])) found[column] = step;
    });
    return found;
  }

  function plot(name, measure, format, series) {
    const shown = peaks(measure);
    const top = Math.max(...shown.map(measure)) || 1;
    const width = columns < steps.length || columns > 150 ? 1 : 0.84;
    const bar = (x, height) => `M${x + (1 - width) / 2} 100v${-height.toFixed(2)}h${width}V100z`;
    const paths = Object.entries(series).map(([tone, value]) =>
      svg("path", { class: tone, d: shown.map((step, x) => bar(x, (100 * value(step)) / top)).join("") }),
    );
    const picture = svg("svg", { viewBox: `0 0 ${columns} 100`, preserveAspectRatio: "none", "aria-hidden": true }, paths);
    return Object.assign(el(`div.plot.${name}`, el("span.scale", format(top)), picture), { shown });
  }

  function at(stepsBefore, element) {
    element.style.left = `${(100 * stepsBefore) / steps.length}%`;
    return element;
  }

  const marks = new Map();
  for (const row of session.rows) {
    const kind = row.missed ? "missed" : row.kind;
    if (!["compacted", "branched", "missed"].includes(kind)) continue;
    const place = `${kind} ${Math.floor((row.stepsBefore * columns) / steps.length)}`;
    marks.set(place, Object.assign(at(row.stepsBefore + (row.missed ? 0.5 : 0), el(`i.mark.${kind}`)), { step: row }));
  }
  const has = (kind) => session.rows.some((row) => row.kind === kind);
  const priced = steps.some(cost);
  const key = (tone, label) => el("span.key", el(`i.${tone}`), label);
  const [readout, cursor] = [el("span.readout"), el("i.cursor")];
  cursor.style.width = `${100 / steps.length}%`;
  const area = el(
    "div.area",
    cursor,
    plot("tall", context, short, { context, cached }),
    priced && plot("low", cost, dollars, { cost }),
    [...marks.values()],
  );
  const legend = [
    key("context", "Context, not cached"),
    key("cached", "Context, cached"),
    priced ? key("cost", "Cost") : el("span.key", "No cost is recorded"),
    has("compacted") && key("compacted", "Compaction"),
    has("branched") && key("branched", "Rewind"),
    steps.some((step) => step.missed) && key("missed", "Cache missed"),
  ];
  const axis = el("div.axis", el("span", "step 1"), steps.length > 1 && el("span", count(steps.length)));
  fill(figure, el("figcaption", legend, readout), area, axis);

  function mark(step) {
    if (!step) return;
    at(step.step - 1, cursor);
    const figures = [plural(context(step), "token"), `${cacheHits(step.usage ?? {})} cached`, priced && dollars(cost(step))];
    readout.textContent = `Step ${count(step.step)}: ${figures.filter(Boolean).join(", ")}${step.missed ? `. Cache missed: ${step.missed}` : ""}`;
  }

  function under(event) {
    const { left, width } = area.getBoundingClientRect();
    const column = Math.max(0, Math.min(columns - 1, Math.floor(((event.clientX - left) / width) * columns)));
    // The step that is drawn there, which of several is the highest.
    return event.target.step ?? (event.target.closest(".plot") ?? area.querySelector(".plot")).shown[column];
  }

  let chosen = steps[0];
  area.onpointermove = (event) => mark(under(event));
  area.onpointerleave = () => mark(chosen);
  area.onclick = (event) => choose(under(event));
  return (step) => mark((chosen = step));
}
