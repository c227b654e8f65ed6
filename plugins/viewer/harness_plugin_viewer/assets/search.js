// What the search box finds, and how that is marked.

const search = {
  wanted: "",
  /** For each text of the page, whether it holds what is wanted. */
  matches: [],

  set(query) {
    this.wanted = query.trim().toLowerCase();
    this.matches = this.wanted ? texts.map((candidate) => candidate.toLowerCase().includes(this.wanted)) : [];
  },

  finds(...numbers) {
    return numbers.some((number) => this.matches[number]);
  },

  findsRow(row) {
    const { session } = row;
    if (textsOf(row, session).some((number) => this.matches[number])) return true;
    const name = { step: `Step ${count(row.step)}`, prompt: row.turn && `Turn ${row.turn}`, child: sessionById.get(row.child)?.title }[row.kind];
    const plain = (words) => words.toLowerCase().replaceAll(",", "");
    return Boolean(name) && plain(name).includes(plain(this.wanted));
  },

  /** Marks each match in an element, and returns the first mark. */
  highlight(element) {
    if (!this.wanted) return null;
    const pattern = new RegExp(`(${this.wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "iu");
    const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    const found = [];
    while (walker.nextNode()) if (pattern.test(walker.currentNode.data)) found.push(walker.currentNode);
    for (const node of found) {
      const pieces = node.data.split(pattern, MOST_MARKS * 2);
      pieces.push(node.data.slice(pieces.join("").length));
      node.replaceWith(el("span", pieces.map((piece, n) => (n % 2 && pattern.test(piece) && n < pieces.length - 1 ? el("mark", piece) : piece))));
    }
    return element.querySelector("mark");
  },
};

const MOST_MARKS = 200;

function textsOf(row, session) {
  const parts = (row.parts ?? []).filter(([type]) => type !== "image").map(([, value]) => value);
  const approvals = (row.approvals ?? []).flatMap((request) => [request.reason, request.answer?.text, request.answer?.by]);
  const changes = (row.changes ?? []).flatMap((change) => [change.path, change.diff]);
  const { instructions = [], tools = [] } = (row.kind === "briefed" && session.briefings[row.entry]) || {};
  const briefed = [...instructions, ...tools].flatMap((item) => [item.name, item.text]);
  const own = [row.label, row.text, row.data, row.tool, row.subject, row.whole];
  return [own, parts, approvals, changes, briefed, (row.arguments ?? []).flat()].flat();
}
