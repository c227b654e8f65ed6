// The files that a call, or the whole session, has changed.

const FILES_AT_A_TIME = 200;
const OPEN_FILES = 12;

/** A path from the workspace, if it is in there. */
function shortPath(path, session) {
  const top = `${session.workspace}/`;
  return session.workspace && path.startsWith(top) ? path.slice(top.length) : path;
}

function changeCounts(changes) {
  const tones = changes.flatMap((change) => diffLines(text(change.diff)).map(([tone]) => tone));
  const of = (tone) => count(tones.filter((found) => found === tone).length);
  return [el("span.plus", `+${of("added")}`), el("span.minus", `−${of("removed")}`)];
}

const namesOf = (changes, session) => changes.slice(0, 20).map((change) => shortPath(text(change.path), session)).join(", ");

function fileOf(change, session, open) {
  const heading = [el("span.name", shortPath(text(change.path), session)), change.kind && badge(text(change.kind))];
  const body = () => [change.note && el("p.muted", text(change.note)), change.diff && diffOf(text(change.diff))];
  const details = el("details.file", el("summary", heading, change.diff && changeCounts([change])));
  if (open) return Object.assign(fill(details, details.firstChild, body()), { open });
  details.addEventListener("toggle", () => details.append(el("div", body())), { once: true });
  return details;
}

/** Each file's diff. Past a few, only those that the search has found start open. */
function filesOf(changes, session) {
  const isFound = (change) => search.finds(change.path, change.diff);
  const ordered = [...changes.filter(isFound), ...changes.filter((change) => !isFound(change))];
  let shown = 0;
  const more = button("", showMore);
  const list = el("div.files", more);
  function showMore() {
    const next = ordered.slice(shown, shown + FILES_AT_A_TIME);
    more.before(...next.map((change, n) => fileOf(change, session, shown + n < OPEN_FILES)));
    shown += next.length;
    more.textContent = `Show more of the ${plural(ordered.length, "file")}`;
    more.hidden = shown === ordered.length;
  }
  showMore();
  return list;
}
