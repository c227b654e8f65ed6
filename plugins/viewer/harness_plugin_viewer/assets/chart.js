// Context size, cache hits and cost by step. However many steps there are, it draws at most COLUMNS of them.

const COLUMNS = 600;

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
  const columns = Math.min(steps.length, COLUMNS);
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
    const width = columns > 150 ? 1 : 0.84;
    const bar = (x, height) => `M${x + (1 - width) / 2} 100v${-height.toFixed(2)}h${width}V100z`;
    const paths = Object.entries(series).map(([tone, value]) =>
      svg("path", { class: tone, d: shown.map((step, x) => bar(x, (100 * value(step)) / top)).join("") }),
    );
    const picture = svg("svg", { viewBox: `0 0 ${columns} 100`, preserveAspectRatio: "none", "aria-hidden": true }, paths);
    return el(`div.plot.${name}`, el("span.scale", format(top)), picture);
  }

  function at(stepsBefore, element) {
    element.style.left = `${(100 * stepsBefore) / steps.length}%`;
    return element;
  }

  const marks = new Map();
  for (const row of session.rows) {
    if (row.kind !== "compacted" && row.kind !== "branched") continue;
    const place = `${row.kind} ${Math.floor((row.stepsBefore * columns) / steps.length)}`;
    marks.set(place, at(row.stepsBefore, el(`i.mark.${row.kind}`)));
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
  ];
  const axis = el("div.axis", el("span", "step 1"), steps.length > 1 && el("span", count(steps.length)));
  fill(figure, el("figcaption", legend, readout), area, axis);

  function mark(step) {
    at(step.step - 1, cursor);
    const figures = [plural(context(step), "token"), `${cacheHits(step.usage ?? {})} cached`, priced && dollars(cost(step))];
    readout.textContent = `Step ${count(step.step)}: ${figures.filter(Boolean).join(", ")}`;
  }

  function under(event) {
    const { left, width } = area.getBoundingClientRect();
    return steps[Math.max(0, Math.min(steps.length - 1, Math.floor(((event.clientX - left) / width) * steps.length)))];
  }

  let chosen = steps[0];
  area.onpointermove = (event) => mark(under(event));
  area.onpointerleave = () => mark(chosen);
  area.onclick = (event) => choose(under(event));
  return (step) => mark((chosen = step));
}
