// The header, the timeline and the address. Only the rows that are in sight are elements.

const ROW_HEIGHT = 28;
const ON_A_PHONE = matchMedia("(max-width: 760px)");
const FILTERS = {
  Timeline: (row) => row.kind !== "notice" && row.kind !== "briefed" && !(row.kind === "net" && !row.changes.length) && (row.kind !== "other" || (row.text && text(row.label) !== "configured")),
  Changes: (row) => row.changes || (row.effect === "write" && row.status === "ok"),
  Approvals: (row) => row.approvals,
  Problems: (row) =>
    STATUS[row.status] ||
    ["again", "attempt"].includes(row.kind) ||
    (row.kind === "other" && text(row.label).startsWith("retry.")) ||
    (row.kind === "stopped" && text(row.label) !== "done"),
  Everything: () => true,
};

if (net.files.length || (net.caveats.length && sessions.some((session) => session.rows.some(mayChangeFiles)))) {
  sessions[0].rows.push({ kind: "net", changes: net.files, at: sessions[0].rows.at(-1)?.at });
}
for (const session of sessions) {
  session.steps = [];
  session.rows.forEach((row, index) => {
    Object.assign(row, { session, index, stepsBefore: session.steps.length });
    if (row.kind === "step") session.steps.push(row);
  });
  findCacheMisses(session);
}

function mayChangeFiles(row) {
  return row.effect === "write" || row.effect === "execute";
}

function descendantsOf(session) {
  return sessions.filter((other) => other.parent === session.id).flatMap((child) => [child, ...descendantsOf(child)]);
}

const timeOf = (row) => row.session.began + (row.at ?? 0);
const list = byId("rows");
const state = { session: null, row: null, shown: [], filter: "Timeline", markStep: null };

function drawHeader(session) {
  const parent = sessionById.get(session.parent);
  const children = sessions.filter((other) => other.parent === session.id);
  const models = [...new Set(session.steps.map((step) => text(step.model)))].join(", ");
  document.title = `${session.title || session.id} · harness`;
  const place = el(
    "p.muted",
    parent && [linkTo(parent, `← ${parent.name || parent.id}`, parent.rows.find((row) => row.child === session.id)), " · "],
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
    row.session !== state.session && badge(row.session.name || "child", "owner"),
    el("span.label", label),
    el("span.gist", summary),
    el("span.aside", row.rewound && row.kind === "prompt" && badge("rewound"), aside),
  );
  Object.assign(element, { id: idOf(row), role: "option", ariaSelected: row === state.row });
  element.style.top = `${place * ROW_HEIGHT}px`;
  element.onclick = () => {
    choose(row);
    if (ON_A_PHONE.matches) (byId("details").querySelector("mark") ?? byId("details")).scrollIntoView();
  };
  search.highlight(element);
  return element;
}

const idOf = (row) => `row-${sessions.indexOf(row.session)}-${row.index}`;

function drawRows() {
  const first = Math.max(0, Math.floor(list.scrollTop / ROW_HEIGHT) - 10);
  const rows = state.shown.slice(first, first + Math.ceil(list.clientHeight / ROW_HEIGHT) + 20);
  const sheet = list.firstChild ?? list.appendChild(el("div"));
  sheet.style.height = `${state.shown.length * ROW_HEIGHT}px`;
  fill(sheet, rows.map((row, n) => rowElement(row, first + n)), !state.shown.length && el("p.empty", "Nothing to show."));
}

function applyFilter() {
  search.set(byId("search").value);
  // A search looks everywhere, unless a filter narrows it. Both take in the children, whose rows are merged in by time.
  const isOverview = state.filter === "Timeline" || state.filter === "Everything";
  const passes = FILTERS[isOverview && search.wanted ? "Everything" : state.filter];
  const children = isOverview && !search.wanted ? [] : descendantsOf(state.session);
  const rows = [state.session, ...children].flatMap((session) => session.rows);
  state.shown = rows.filter((row) => passes(row) && (!search.wanted || search.findsRow(row)));
  if (children.length) state.shown.sort((a, b) => (a.kind === "net") - (b.kind === "net") || timeOf(a) - timeOf(b));
  if (state.filter === "Changes") state.shown.sort((a, b) => (b.kind === "net") - (a.kind === "net"));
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
  if (row.session === session) state.markStep(row.kind === "step" ? row : session.steps[Math.max(0, row.stepsBefore - 1)]);
  const back = Object.assign(button("↑ Timeline", () => byId("timeline").scrollIntoView()), { className: "back" });
  const details = fill(byId("details"), back, detailsOf(row, session));
  details.scrollTop = 0;
  const found = search.highlight(details);
  // On a phone the whole page would scroll, away from the search box, so there it waits for a tap.
  if (found && !ON_A_PHONE.matches) found.scrollIntoView({ block: "center" });
  list.setAttribute("aria-activedescendant", idOf(row));
  reveal();
  if (row.session === session) history.replaceState(null, "", `#${sessions.indexOf(session)}/${row.index}`);
}

function chooseInChart(step) {
  choose(step);
  list.focus({ preventScroll: true });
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
    state.markStep = drawChart(byId("chart"), session, chooseInChart);
    applyFilter();
  }
  choose(session.rows[index] ?? session.steps[0] ?? state.shown[0]);
}

for (const name of Object.keys(FILTERS)) {
  byId("filters").append(
    button(name, () => {
      state.filter = name;
      applyFilter();
      if (name === "Changes" && state.shown[0]?.kind === "net") choose(state.shown[0]);
    }),
  );
}
byId("search").oninput = () => {
  applyFilter();
  choose(search.wanted ? state.shown[0] : state.row);
};
byId("search").onkeydown = (event) => {
  if (event.key !== "Enter" && event.key !== "ArrowDown") return;
  event.preventDefault();
  list.focus();
};
list.onscroll = drawRows;
window.onresize = () => {
  drawRows();
  state.markStep = drawChart(byId("chart"), state.session, chooseInChart);
  state.markStep(state.session.steps[Math.max(0, (state.row?.stepsBefore ?? 0) - (state.row?.kind !== "step"))]);
};
list.onkeydown = (event) => {
  const page = Math.floor(list.clientHeight / ROW_HEIGHT);
  const move = { ArrowUp: -1, ArrowDown: 1, PageUp: -page, PageDown: page, Home: -Infinity, End: Infinity }[event.key];
  if (!move) return;
  event.preventDefault();
  choose(state.shown[Math.max(0, Math.min(state.shown.length - 1, state.shown.indexOf(state.row) + move))]);
};
window.onhashchange = () => {
  followAddress();
  list.focus({ preventScroll: true }); // The link that led here is gone, and took the focus with it.
};
followAddress();
