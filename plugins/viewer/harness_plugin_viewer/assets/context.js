// What the model saw at a step, and who put each piece there.

const MESSAGES_AT_FIRST = 30;
const MESSAGES_AT_A_TIME = 500;

function messagesAt(session, step) {
  const messages = [];
  for (let node = step.saw[1]; node >= 0; node = session.nodes[node][0]) {
    const message = session.messages[session.nodes[node][1]];
    // A vendor is never sent another vendor's reasoning or blocks.
    const foreign = message.role === "assistant" && message.source !== (step.vendor ?? 0);
    // Many are not sent their own reasoning either. The adapter has logged where.
    const unsent = foreign || step.leftOut?.some(([first, last]) => first <= message.entry && message.entry <= last);
    const parts = message.parts.filter(([type]) => !(type === "reasoning" && unsent) && !(type === "vendor" && foreign));
    messages.push({ ...message, parts, tokens: message.tokens - (unsent ? (message.reasoningTokens ?? 0) : 0) });
  }
  return messages.reverse();
}

/** A line that opens to show its body, which is made only then. */
function piece(kind, owner, label, summary, tokens, body) {
  const heading = [badge(owner, "owner"), el("span.label", label), el("span.gist", summary), el("span.size", count(tokens))];
  const details = el(`details.${kind}`, el("summary", heading));
  details.addEventListener("toggle", () => details.append(el("div.body", body())), { once: true });
  return details;
}

function shares(tokensByOwner) {
  const ranked = [...tokensByOwner].sort((a, b) => b[1] - a[1]);
  const bars = ranked.map(([owner, tokens]) => {
    const bar = el("i");
    bar.style.width = `${(100 * tokens) / (ranked[0][1] || 1)}%`;
    return el("div", el("span", owner), el("span.track", bar), el("span.size", count(tokens)));
  });
  return el("div.shares", bars);
}

function contextOf(session, step) {
  const { instructions, tools } = session.briefings[step.saw[0]] ?? { instructions: [], tools: [] };
  const messages = messagesAt(session, step);
  const toolOwner = (tool) => text(tool.owner) || "program";
  const owners = new Map(tools.map((tool) => [tool.name, toolOwner(tool)]));

  function ownerOf(message) {
    if (message.role === "assistant") return "model";
    return (message.role === "tool" && owners.get(message.source)) || text(message.source);
  }

  const tokensByOwner = new Map();
  const add = (owner, tokens) => tokensByOwner.set(owner, (tokensByOwner.get(owner) ?? 0) + tokens);
  for (const section of instructions) add(text(section.owner), section.tokens);
  for (const tool of tools) add(toolOwner(tool), tool.tokens);
  for (const message of messages) add(ownerOf(message), message.tokens);

  function messagePiece(message) {
    const owner = ownerOf(message);
    const label = { tool: text(message.source), assistant: "reply", user: owner === "user" ? "prompt" : "notice" }[message.role];
    const summary = [
      message.failed && badge("error", "bad"),
      message.rewriter && message.rewriter !== message.source && badge(`rewritten by ${text(message.rewriter)}`, "warn"),
      gist(message.parts).replace(/^<notice> | <\/notice>$/g, ""),
    ];
    return piece("message", owner, label, summary, message.tokens, () => partsOf(message.parts));
  }

  let from = messages.length;
  const earlier = button("", () => showEarlier(MESSAGES_AT_A_TIME));
  const list = el("div.pieces", earlier);
  function showEarlier(more) {
    const until = from;
    from = Math.max(0, from - more);
    earlier.after(...messages.slice(from, until).map(messagePiece));
    earlier.textContent = `Show ${plural(Math.min(from, MESSAGES_AT_A_TIME), "earlier message")}`;
    earlier.hidden = !from;
  }
  showEarlier(MESSAGES_AT_FIRST);

  const fixed = (kind, owner, item) =>
    piece(kind, owner, text(item.name), oneLine(text(item.text)), item.tokens, () => el("pre", text(item.text)));
  const group = (name, n, open, body) =>
    n > 0 && Object.assign(el("details.group", el("summary", plural(n, name)), body), { open });
  return [
    el("h3", "What the model saw", el("span.muted", "estimated tokens, by who put them there")),
    shares(tokensByOwner),
    group("instruction section", instructions.length, false, el("div.pieces", instructions.map((i) => fixed("section", text(i.owner), i)))),
    group("tool", tools.length, false, el("div.pieces", tools.map((tool) => fixed("tool", toolOwner(tool), tool)))),
    group("message", messages.length, true, list),
  ];
}
