// How each kind of row reads: its line in the timeline, and its details.

const STATUS = {
  error: ["failed", "bad"],
  denied: ["denied", "bad"],
  not_run: ["not run", "warn"],
  unknown: ["outcome unknown", "bad"],
  waiting: ["waiting", "warn"],
  started: ["no result yet", "warn"],
  open: ["not started", "warn"],
};
const SCOPES = { once: "", session: " for the session", always: " always" };
const REQUESTS = { ask: "Approval", confirm: "Confirmation", question: "Question" };

const sessionById = new Map(sessions.map((session) => [session.id, session]));
const stateBadge = (state) => badge(state.replaceAll("_", " "), { done: "good", error: "bad" }[state] ?? "warn");
const statusBadge = (row) => STATUS[row.status] && badge(...STATUS[row.status]);
const linkTo = (session, label, row) => link(label, `#${sessions.indexOf(session)}${row ? `/${row.index}` : ""}`);

const tokensIn = (row) => `${short(row.usage?.input_tokens ?? 0)} tokens`;

/** What a reply says. If it says nothing: what it thought, or how many calls it made. */
function replyGist(parts = []) {
  const of = (wanted) => parts.filter(([type, value]) => type === wanted && text(value).trim());
  if (of("text").length) return gist(parts);
  return el("i.muted", oneLine(text(of("reasoning")[0]?.[1])) || plural(of("call").length, "call"));
}

function answerBadge({ kind, answer }) {
  if (!answer) return badge("not answered", "warn");
  if (!answer.approved) return badge("denied", "bad");
  if (answer.arguments) return badge("approved with changes", "good");
  return badge(kind === "question" ? "answered" : `approved${SCOPES[answer.scope]}`, "good");
}

function usageFacts(usage = {}) {
  const about = usage.estimated ? "about " : "";
  return [
    ["Tokens in", about + count(usage.input_tokens)],
    ["Cache hits", cacheHits(usage)],
    ["Tokens out", about + count(usage.output_tokens)],
    ["Cost", usage.cost != null && dollars(usage.cost)],
  ];
}

function approvalOf(request) {
  const preview = text(request.preview);
  return el(
    "div.approval",
    el("h3", REQUESTS[request.kind], answerBadge(request)),
    request.reason && el("p", text(request.reason)),
    request.choices.length && el("ol", request.choices.map((choice) => el("li", text(choice)))),
    preview && (preview.startsWith("--- ") ? diffOf(preview) : el("pre", preview)),
    request.answer?.text && el("p", el("b", "The user said: "), text(request.answer.text)),
    request.answer?.by && el("p.muted", `Decided by ${text(request.answer.by)}.`),
    request.answer?.arguments && [el("p", el("b", "It was approved with these arguments:")), el("pre", text(request.answer.arguments))],
    SCOPES[request.answer?.scope] && request.answer.grant && el("p.muted", `This allows ${text(request.answer.grant)}`),
  );
}

/** What a call is about: its command or address, or else its files, or else its first argument. */
function subjectOf(row, session) {
  if (row.subject) return text(row.subject) + (row.changes ? `  →  ${namesOf(row.changes, session)}` : "");
  if (row.effect === "write" && row.paths) return row.paths.map((path) => shortPath(text(path), session)).join(", ");
  return row.changes ? namesOf(row.changes, session) : text(row.arguments?.[0][1]);
}

function wholeResult(row) {
  if (!row.whole) return el("p.muted", "The whole of it is left out of this page.");
  const details = el("details.whole", el("summary", "The whole result"), el("pre", text(row.whole)));
  return Object.assign(details, { open: search.finds(row.whole) && !search.finds(...row.parts.map(([, value]) => value)) });
}

function briefingDetails(row, session) {
  const { instructions, tools } = session.briefings[row.entry];
  return [...instructions, ...tools].map((item) => [el("h4", text(item.name) || text(item.owner)), el("pre", text(item.text))]);
}

function callDetails(row, session) {
  const named = (pairs) => pairs.map(([name, value]) => [el("h4", name), el("pre", value)]);
  const given = (row.arguments ?? []).map((pair) => pair.map(text));
  const subject = row.subject && !given.some(([, value]) => value === text(row.subject));
  return [
    facts([
      ["Effect", row.effect && row.effect + (row.sandboxed ? ", sandboxed" : "")],
      ["Took", row.seconds && duration(row.seconds)],
      ["Called by", row.byPlugin && "a script or a plugin, unseen by the model"],
      ["Folder", text(row.directory)],
      ["Paths", row.paths?.map(text).join(", ")],
    ]),
    row.changes && [el("h3", "Changes"), filesOf(row.changes, session)],
    subject && el("pre", text(row.subject)),
    given.length && [el("h3", "Arguments"), named(given)],
    row.approvals?.map(approvalOf),
    row.parts && [el("h3", "Result", row.cut && el("span.muted", "cut, as the model got it")), partsOf(row.parts)],
    row.cut && wholeResult(row),
  ];
}

/** A row that is a label and a text. */
const note = (label, heading) => ({
  line: (row) => [label(row), oneLine(text(row.text) || text(row.data))],
  details: (row) => [el("p.muted", heading(row)), row.text && el("pre", text(row.text)), row.data && dataOf(row), partsOf(row.parts)],
});

function dataOf(row) {
  try {
    return el("pre", JSON.stringify(JSON.parse(text(row.data)), null, 2));
  } catch {
    return el("pre", text(row.data)); // A control character in it was spelled out.
  }
}

/** `line` gives a label, a summary and what stands at the right. */
const KINDS = {
  prompt: {
    line: (row) => [row.turn ? `Turn ${row.turn}` : "Steering", gist(row.parts)],
    details: (row) => partsOf(row.parts, "p"),
  },
  step: {
    line: (row) => [
      `Step ${count(row.step)}`,
      replyGist(row.parts),
      [row.finish && badge(text(row.finish), "warn"), tokensIn(row)],
    ],
    details: (row, session) => [
      facts([["Model", text(row.model)], ...usageFacts(row.usage)]),
      row.missed && el("p.warn", `The cache was missed: ${row.missed}.`),
      partsOf(row.parts, "p"),
      contextOf(session, row),
    ],
  },
  imported: {
    line: (row) => ["Earlier reply", replyGist(row.parts)],
    details: (row) => [el("p.muted", "This came with the history that the session was given."), partsOf(row.parts, "p")],
  },
  call: {
    line: (row) => [
      text(row.tool),
      oneLine(subjectOf(row, row.session)),
      [
        row.changes && changeCounts(row.changes),
        row.approvals?.at(-1).answer?.approved && answerBadge(row.approvals.at(-1)),
        statusBadge(row),
        row.seconds >= 0.1 && duration(row.seconds),
      ],
    ],
    details: callDetails,
  },
  child: {
    line(row) {
      const child = sessionById.get(row.child);
      const figures = child && [plural(child.steps.length, "step"), stateBadge(child.state)];
      return [`↳ ${text(row.label)}`, child?.title ?? text(row.text), figures];
    },
    details(row) {
      const child = sessionById.get(row.child);
      if (!child) return el("p.muted", `The session ${text(row.text)} is not in the store.`);
      return [
        facts([["Steps", count(child.steps.length)], ...usageFacts(child.usage)]),
        el("p", linkTo(child, "Open its timeline")),
        [el("h3", "Task"), partsOf(child.rows.find((found) => found.kind === "prompt")?.parts, "p")],
        [el("h3", "Last reply"), partsOf(child.steps.at(-1)?.parts, "p")],
      ];
    },
  },
  net: {
    line: (row) => ["All changes", namesOf(row.changes, row.session), [plural(row.changes.length, "file"), changeCounts(row.changes)]],
    details: (row, session) => [
      el("p.muted", "From before the first change to after the last, with the children's, and without what was rewound."),
      net.caveats.map((caveat) => el("p.warn", text(caveat))),
      filesOf(row.changes, session),
    ],
  },
  briefed: { line: () => ["Instructions", "The system text and the tools, from here on"], details: briefingDetails },
  attempt: {
    line: (row) => ["Failed request", `It was billed by ${text(row.model)}, and gave no reply that could be used`, tokensIn(row)],
    details: (row) => facts([["Model", text(row.model)], ...usageFacts(row.usage)]),
  },
  side: {
    line: (row) => ["Side call", `${text(row.label)}, by ${text(row.text)}`, tokensIn(row)],
    details: (row) => facts([["Purpose", text(row.label)], ["Model", text(row.text)], ...usageFacts(row.usage)]),
  },
  stopped: {
    line: (row) => ["Stopped", oneLine(text(row.text)), stateBadge(text(row.label))],
    details: (row) => el("p", text(row.text) || "The run ended here."),
  },
  notice: note((row) => `Notice from ${text(row.label)}`, () => "The model was told:"),
  again: note(() => "Not done yet", (row) => `${text(row.label)} sent the model back to work:`),
  compacted: note(() => "Compaction", (row) => `By ${text(row.label)}. The next step shows what the model saw after it.`),
  branched: note(() => "Rewind", () => "What was left behind stays in the timeline, marked as rewound."),
  other: note((row) => text(row.label), (row) => `Entry ${row.entry} of the log.`),
};

function detailsOf(row, shownIn) {
  const { session } = row;
  const [label, , aside] = KINDS[row.kind].line(row);
  const badges = [aside].flat(Infinity).filter((item) => item?.classList?.contains("badge"));
  const when = new Date((session.began + (row.at ?? 0)) * 1000).toLocaleString();
  const heading = el("h2", label, badges, row.rewound && badge("rewound"), el("time", when));
  const place = session !== shownIn && el("p", "In the child ", linkTo(session, session.name || session.id, row));
  return [heading, place, KINDS[row.kind].details(row, session)];
}
