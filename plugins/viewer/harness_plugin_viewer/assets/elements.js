"use strict";
// What the other scripts share. Text from a session only ever becomes a text node: nothing here parses HTML.

const { sessions, net, texts, images } = JSON.parse(document.getElementById("data").textContent);
const text = (number) => texts[number ?? 0];
const byId = (id) => document.getElementById(id);

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

/** An element from a name such as "span.badge.good". Children that are empty are left out. */
function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  return fill(element, children);
}

const button = (label, onclick) => Object.assign(el("button", label), { onclick });
const link = (label, href) => Object.assign(el("a", label), { href });
const badge = (label, tone = "") => el(`span.badge.${tone}`, label);
const facts = (pairs) => el("dl", pairs.map(([name, value]) => value && el("div", el("dt", name), el("dd", value))));

const count = (n) => (n ?? 0).toLocaleString("en");
const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;
const short = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 }).format;
const dollars = (n) => (n > 0 && n < 0.0001 ? "<$0.0001" : `$${n.toFixed(n < 1 ? 4 : 2)}`);
const oneLine = (string) => string.slice(0, 400).trim().replace(/\s+/g, " ");
const cacheHits = (usage) => `${Math.floor((100 * (usage.cache_read_tokens ?? 0)) / (usage.input_tokens || 1))}%`;

function duration(seconds) {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** A message's or a result's parts, in full. */
function partsOf(parts = [], textAs = "pre") {
  return parts.map(([type, value, name]) => {
    if (type === "call") return el("pre.part.call", el("b", text(name)), " ", text(value));
    if (type !== "image") return el(`${textAs}.part.${type}`, text(value));
    if (!images[value]) return el("p.muted", "An image, which is left out of this page.");
    return Object.assign(el("img.part"), { src: images[value], alt: "An image from the session" });
  });
}

/** The same in a few words. */
function gist(parts = []) {
  const said = parts.filter(([type]) => type === "text").map(([, value]) => oneLine(text(value))).join(" ");
  const others = parts.map(([type, , name]) => (type === "call" ? text(name) : type === "image" ? "an image" : ""));
  return said || others.filter(Boolean).join(", ");
}

/** A unified diff's lines, each with its class. Before the first hunk, + and - start the file names. */
function diffLines(diff) {
  let inHunks = false;
  return diff.replace(/\n$/, "").split("\n").map((line) => {
    inHunks ||= line.startsWith("@@");
    return [inHunks ? ({ "+": "added", "-": "removed", "@": "muted" }[line[0]] ?? "") : "muted", line];
  });
}

const diffOf = (diff) => el("pre.diff", diffLines(diff).map(([tone, line]) => el(`span.${tone}`, `${line}\n`)));
