// The header, the timeline and the address. Only the rows that are in sight are elements.

const ROW_HEIGHT = 28;
const FILTERS = {
  Timeline: (row) => row.kind !== "notice" && (row.kind !== "other" || (row.text && text(row.label) !== "configured")),
  Changes: (row) => row.diff || (row.effect === "write" && row.status === "ok"),
  Approvals: (row) => row.approvals,
  Problems: (row) => STATUS[row.status] || row.kind === "again" || (row.kind === "stopped" && text(row.label) !== "done"),
  Everything: () => true,
};

for (const session of sessions) {
  session.steps = [];
  session.rows.forEach((row, index) => {
    Object.assign(row, { index, stepsBefore: session.steps.length });
    if (row.kind === "step") session.steps.push(row);
  });
}

const list = byId("rows");
const state = { session: null, row: null, shown: [], filter: "Timeline", markStep: null };

function drawHeader(session) {
  const parent = sessionById.get(session.parent);
  const children = sessions.filter((other) => other.parent === session.id);
  const models = [...new Set(session.steps.map((step) => text(step.model)))].join(", ");
  document.title = `${session.title || session.id} · harness`;
  const place = el(
    "p.muted",
    parent && [linkTo(parent, `← ${parent.name || parent.id}`), " · "],
    [session.name, session.id, models, session.workspace].filter(Boolean).join(" · "),
  );
  const totals = facts([
    ["Steps", count(session.steps.length)],
    ["Children", children.length && count(children.length)],
    ["Time", duration(session.rows.at(-1)?.at ?? 0)],
    ...usageFacts(session.usage),
  ]);
  const title = el("h1", el("span", session.title || session.id), stateBadge(session.state));
  fill(document.querySelector("header"), el("div.titles", title, place), totals);
}

function rowElement(row, place) {
  const [label, summary, aside] = KINDS[row.kind].line(row);
  const element = el(
    `div.row.${row.kind}${row.rewound ? ".rewound" : ""}`,
    el("span.label", label),
    el("span.gist", summary),
    el("span.aside", row.rewound && row.kind === "prompt" && badge("rewound"), aside),
  );
  Object.assign(element, { id: `row-${row.index}`, role: "option", ariaSelected: row === state.row });
  element.style.top = `${place * ROW_HEIGHT}px`;
  element.onclick = () => choose(row);
  return element;
}

function drawRows() {
  const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - 10);
  const rows = state.shown.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 20);
  const sheet = list.firstChild ?? list.appendChild(el("div"));
  sheet.style.height = `${state.shown.length * ROW_HEIGHT}px`;
  fill(sheet, rows.map((row, n) => rowElement(row, first + n)), !state.shown.length && el("p.empty", "Nothing to show."));
}

function textsOf(row) {
  const parts = (row.parts ?? []).filter(([type]) => type !== "image").map(([, value]) => value);
  const approvals = (row.approvals ?? []).flatMap((request) => [request.reason, request.answer?.text]);
  return [row.label, row.text, row.data, row.tool, row.subject, row.diff, ...parts, ...approvals, ...(row.arguments ?? []).flat()];
}

function applyFilter() {
  const wanted = byId("search").value.trim().toLowerCase();
  const matches = wanted && texts.map((candidate) => candidate.toLowerCase().includes(wanted));
  const passes = FILTERS[state.filter];
  state.shown = state.session.rows.filter((row) => passes(row) && (!wanted || textsOf(row).some((n) => matches[n])));
  for (const choice of byId("filters").children) choice.ariaPressed = choice.textContent === state.filter;
  list.scrollTop = 0;
  reveal();
}

function reveal() {
  drawRows();
  const top = state.shown.indexOf(state.row) * ROW_HEIGHT;
  if (top < 0) return;
  list.scrollTop = Math.min(top, Math.max(list.scrollTop, top + ROW_HEIGHT - list.clientHeight));
  drawRows();
}

function choose(row) {
  if (!row) return;
  const { session } = state;
  state.row = row;
  state.markStep(row.kind === "step" ? row : session.steps[Math.max(0, row.stepsBefore - 1)]);
  fill(byId("details"), detailsOf(row, session)).scrollTop = 0;
  list.setAttribute("aria-activedescendant", `row-${row.index}`);
  reveal();
  history.replaceState(null, "", `#${sessions.indexOf(session)}/${row.index}`);
}

/** The address ends in #SESSION/ROW, so that reloading and the back button keep the place. */
function followAddress() {
  const [place, index] = location.hash.slice(1).split("/").map(Number);
  const session = sessions[place] ?? sessions[0];
  if (session !== state.session) {
    Object.assign(state, { session, row: null, filter: "Timeline" });
    byId("search").value = "";
    fill(byId("details"));
    list.style.setProperty("--indent", `${Math.max(84, 68 + 8 * count(session.steps.length).length)}px`);
    drawHeader(session);
    state.markStep = drawChart(byId("chart"), session, choose);
    applyFilter();
  }
  choose(session.rows[index] ?? session.steps[0] ?? state.shown[0]);
}

for (const name of Object.keys(FILTERS)) {
  byId("filters").append(
    button(name, () => {
      state.filter = name;
      applyFilter();
    }),
  );
}
byId("search").oninput = applyFilter;
list.onscroll = window.onresize = drawRows;
list.onkeydown = (event) => {
  const page = Math.floor(list.clientHeight / ROW_HEIGHT);
  const move = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[event.key];
  if (!move) return;
  event.preventDefault();
  choose(state.shown[Math.max(0, Math.min(state.shown.length - 1, state.shown.indexOf(state.row) + move))]);
};
window.onhashchange = followAddress;
followAddress();
