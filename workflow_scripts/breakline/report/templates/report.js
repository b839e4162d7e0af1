// The table of trials. Text reaches the page through textContent alone, never as markup.
"use strict";
const PAGE = 50;
const NOT_FAILURES = ["pass", "skipped", "infrastructure"];
const byId = (id) => document.getElementById(id);
const studies = JSON.parse(byId("data").textContent);
const trials = studies.flatMap((study) => {
  study.column = new Map(study.columns.map((name, at) => [name, at]));
  study.lowered = study.texts.map((text) => text.toLowerCase());
  return study.trials.map((cells) => ({ study, cells }));
});
const spacedValues = [...new Set(studies.flatMap((study) => {
  const axes = study.worded.map((axis) => study.column.get(`axis:${axis}`));
  return study.trials.flatMap((cells) => axes.map((at) => study.texts[cells[at]])).filter((text) => /^[^"]+ [^"]+$/.test(text));
}))].sort((one, other) => other.length - one.length);
let matching = trials;
let lastLink; // the one that led to the trials, to which Back returns the keyboard
let state = {}; // study, outcome, filter, sort, start and trial; the address holds it

function cell(trial, name) {
  return trial.study.texts[trial.cells[trial.study.column.get(name)]];
}

function element(tag, content, className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...[content].flat());
  return made;
}

function markedLog(trial) {
  const lines = (cell(trial, "log") || "[no output]").split("\n");
  const marked = cell(trial, "marked");
  return lines.map((text, at) => (String(at) === marked ? [element("mark", text), "\n"] : `${text}\n`)).flat();
}

function details(trial) {
  const block = (title, text) => (text ? [element("h3", title), element("pre", text)] : []);
  const facts = [
    ["Trial", cell(trial, "id")],
    ["Time", cell(trial, "time")],
    ["Peak memory", cell(trial, "memory")],
    ...trial.study.columns.filter((name) => name.includes(":")).map((name) => [name.split(":")[1], cell(trial, name)]),
  ].filter(([, text]) => text);
  const file = cell(trial, "logFile");
  const content = element("td", [
    ...block("Cause", cell(trial, "cause")),
    ...block("Command", cell(trial, "command")),
    ...block("Run with", cell(trial, "setting")),
    ...block(`Log: ${trial.study.study}/${file}, from line ${cell(trial, "logLine")}`, file && markedLog(trial)),
    ...block("Stacks", cell(trial, "stacks")),
    element("dl", facts.flatMap(([name, text]) => [element("dt", name), element("dd", text)])),
  ]);
  return element("tr", Object.assign(content, { colSpan: 99 }), "details");
}

// A whole number as the page prints it, such as 32,769 or 2^17 + 1; else any number; else nothing.
function number(text) {
  const plain = text.replace(/(?<=\d)[,_](?=\d{3})|\s/g, "");
  const [, base, power, offset] = plain.match(/^(\d{1,9})(?:\^|\*\*)(\d{1,3})([+-]\d+)?$/) ?? [];
  if (base) return BigInt(base) ** BigInt(power) + BigInt(offset ?? 0);
  return /^-?\d+$/.test(plain) ? BigInt(plain) : plain && !isNaN(plain) ? Number(plain) : undefined;
}

function order(one, other) {
  const [first, second] = [number(one), number(other)];
  if (first === undefined || second === undefined) return one.localeCompare(other, "en", { numeric: true });
  return first < second ? -1 : first > second ? 1 : 0;
}

const COMPARISONS = { "=": [0], "<": [-1], ">": [1], "<=": [-1, 0], ">=": [0, 1] };
const TERM = /(\w+)\s*(<=|>=|[=<>])\s*("[^"]*"?|(?:\d+(?:\^|\*\*)\d+(?:\s*[+-]\s*\d+)?(?![^\s,])|\S+))|"[^"]*"?|\S+/g;

const COLUMNS = new Map(Object.entries({ outcome: "outcome", time: "seconds", seconds: "seconds", memory: "bytes", trial: "id" }));
const TEXTS = ["cause", "log", "command", "stacks"];
const RAISED = "⁰¹²³⁴⁵⁶⁷⁸⁹";
const UNITS = new Map(Object.entries({ ms: 0.001, s: 1, min: 60, h: 3600, b: 1, kib: 2 ** 10, mib: 2 ** 20, gib: 2 ** 30, tib: 2 ** 40 }));

// The page prints `variant=last axis` and `3 s` without quotes, so they are typed so too.
function withQuotes(filter) {
  let text = filter.replace(/[⁰¹²³⁴⁵⁶⁷⁸⁹]+/g, (digits) => `^${[...digits].map((each) => RAISED.indexOf(each)).join("")}`);
  text = text.replaceAll("−", "-").replaceAll("\u00a0", " ").replace(/((?:time|memory)\s*[<>=]+\s*[\d.]+) (ms|s|min|h|[KMGT]?i?B)\b/gi, "$1$2");
  for (const value of spacedValues) text = text.replaceAll(`=${value}`, `="${value}"`);
  return text;
}

function inBaseUnits(text) {
  const [, amount, unit] = text.toLowerCase().match(/^([\d.]+)([a-z]+)$/) ?? [];
  return UNITS.has(unit) ? String(amount * UNITS.get(unit)) : text;
}

// `n=4` asks for exactly that value of an axis, quantity or metric, and not for 40. Any other word may stand anywhere.
function test([typed, name, comparison, value]) {
  const bare = (text) => text.replace(/[,:;]$/, "").replaceAll('"', "");
  const lowered = bare(typed).toLowerCase();
  return (trial) => {
    const { study } = trial;
    const column = [`axis:${name}`, `detail:${name}`, COLUMNS.get(name?.toLowerCase())].find((each) => study.column.has(each));
    if (!column && name?.toLowerCase() === "study") return study.study === bare(value);
    const part = TEXTS.find((each) => each === name?.toLowerCase());
    if (!column && part) return cell(trial, part).toLowerCase().includes(bare(value).toLowerCase());
    if (!column) return study.study.toLowerCase().includes(lowered) || trial.cells.some((at) => study.lowered[at].includes(lowered));
    const [own, wanted] = [cell(trial, column), column.includes(":") ? bare(value) : inBaseUnits(bare(value))];
    const printed = cell(trial, { bytes: "memory", seconds: "time", outcome: "outcome" }[column]);
    if (comparison === "=" && printed?.replace(" ", "").toLowerCase() === bare(value).toLowerCase()) return true;
    if (comparison === "=" && (own === wanted || (/^[\da-f]{40,}$/.test(own) && own.startsWith(wanted)))) return true;
    // As versions, 1.1 and 1.10 differ.
    if (comparison === "=" && trial.study.worded.includes(name)) return false;
    return own !== "" && COMPARISONS[comparison].includes(Math.sign(order(own, wanted)));
  };
}

// Says why a comparison cannot be made. A `name=value` may be mere text in a log, so it counts only if nothing matches.
function misread([typed, name, comparison, value]) {
  if (!name || (comparison === "=" && matching.length)) return "";
  const isOwn = studies.some((study) => study.column.has(`axis:${name}`) || study.column.has(`detail:${name}`));
  if (!isOwn && ![...COLUMNS.keys(), ...TEXTS, "study"].includes(name.toLowerCase())) return `there is no column “${name}”`;
  const isWorded = studies.some((study) => study.worded.includes(name));
  const isNumber = number(inBaseUnits(value.replace(/[,:;]$/, ""))) !== undefined;
  return comparison === "=" || isWorded || isNumber ? "" : `“${typed}” needs a number`;
}

// One study's axes get a column each.
function columns() {
  const chosen = studies.filter((each) => !state.study || each.study === state.study);
  const short = (text) => text.replace(/^([\da-f]{10})[\da-f]{30,}$/, "$1");
  const value = (trial, axis) => cell(trial, `axis:${axis}`);
  const values = (trial) => trial.study.namingAxes.map((axis) => `${axis}=${short(value(trial, axis))}`).join(", ");
  const named = (title, name, sorted = name, className = "") => ({
    title, className, text: (trial) => cell(trial, name), key: (trial) => cell(trial, sorted),
  });
  const axes = chosen.length === 1
    ? chosen[0].namingAxes.map((axis) => ({ ...named(axis, `axis:${axis}`), text: (trial) => short(value(trial, axis)) }))
    : [{ title: "Study", text: (trial) => trial.study.study }, { title: "Values", text: values }];
  return [
    named("Outcome", "outcome"),
    ...axes,
    named("Cause", "cause", "cause", "cause"),
    named("Time", "time", "seconds", "number"),
    named("Memory", "memory", "bytes", "number"),
  ];
}

function line(trial, shown) {
  const outcome = cell(trial, "outcome");
  const opener = element("button", outcome, NOT_FAILURES.includes(outcome) ? "" : "failed");
  const cells = shown.map((column, at) => {
    const made = element("td", at ? column.text(trial) : opener, column.className);
    made.dataset.label = column.title;
    made.classList.toggle("whole", made.textContent.length <= 16);
    return made;
  });
  const made = element("tr", cells, "trial");
  opener.ariaExpanded = "false";
  made.addEventListener("click", () => {
    const opens = opener.ariaExpanded === "false";
    opener.ariaExpanded = String(opens);
    if (opens) made.after(details(trial));
    else made.nextSibling.remove();
  });
  return made;
}

function heading({ title, className }) {
  const button = element("button", title);
  const made = element("th", button, className);
  made.ariaSort = state.sort === title ? "ascending" : state.sort === `-${title}` ? "descending" : "none";
  button.addEventListener("click", () => {
    const place = made.cellIndex;
    change({ sort: state.sort === title ? `-${title}` : title, trial: state.trial });
    byId("list").tHead.rows[0].cells[place].firstChild.focus(); // the headings were made anew
  });
  return made;
}

function show() {
  const shown = columns();
  const terms = [...withQuotes(state.filter ?? "").matchAll(TERM)];
  const tests = terms.map(test);
  const sides = state.trial?.split(",") ?? [];
  const wanted = (outcome) => (state.outcome === "failures" ? !NOT_FAILURES.includes(outcome) : outcome === state.outcome);
  matching = trials.filter(
    (trial) =>
      (!state.study || trial.study.study === state.study) &&
      (!sides.length || sides.includes(cell(trial, "id"))) &&
      (!state.outcome || wanted(cell(trial, "outcome"))) &&
      tests.every((each) => each(trial)),
  );
  matching.sort((one, other) => sides.indexOf(cell(one, "id")) - sides.indexOf(cell(other, "id")));
  const problem = terms.map(misread).find(Boolean);
  if (problem) matching = [];
  const sorted = shown.find(({ title }) => [title, `-${title}`].includes(state.sort));
  if (sorted) {
    const [key, sign] = [sorted.key ?? sorted.text, state.sort === sorted.title ? 1 : -1];
    const ranks = new Map([...new Set(matching.map(key))].sort(order).map((text, rank) => [text, rank]));
    matching.sort((one, other) => sign * (ranks.get(key(one)) - ranks.get(key(other))));
  }
  const start = Number(state.start) || 0;
  const page = matching.slice(start, start + PAGE);
  const count = (each) => each.toLocaleString("en");
  byId("list").tHead.rows[0].replaceChildren(...shown.map(heading));
  byId("list").tBodies[0].replaceChildren(...page.map((trial) => line(trial, shown)));
  byId("count").textContent = page.length
    ? `${count(start + 1)} to ${count(start + page.length)} of ${count(matching.length)}`
    : `No trial matches${problem ? `: ${problem}` : ""}`;
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE >= matching.length;
  for (const id of ["study", "outcome", "filter"]) byId(id).value = state[id] ?? "";
  byId("sides").hidden = !sides.length;
  byId("sides").firstChild.textContent = sides.length > 1 ? "The two sides of a boundary." : "One trial is shown.";
  byId("back").href = `#study-${encodeURIComponent(state.study)}`;
  if (sides.length) for (const each of document.querySelectorAll(".trial")) each.click();
}

function change(changes, base = state) {
  const entries = Object.entries({ ...base, start: 0, trial: "", ...changes }).filter(([, value]) => value);
  state = Object.fromEntries(entries);
  history.replaceState(null, "", `#trials${entries.length ? "?" : ""}${new URLSearchParams(entries)}`);
  show();
}

function readAddress() {
  const [place, query] = location.hash.split(/\?(.*)/);
  state = place === "#trials" ? Object.fromEntries(new URLSearchParams(query)) : {};
  show();
  if (place !== "#trials") {
    lastLink?.focus({ preventScroll: true });
    lastLink = undefined;
    return;
  }
  byId("trials").scrollIntoView();
  document.querySelector(".trial button")?.focus({ preventScroll: true });
}

for (const { study } of studies) byId("study").add(new Option(study, study));
for (const outcome of new Set(trials.map((trial) => cell(trial, "outcome")))) byId("outcome").add(new Option(outcome));
for (const id of ["study", "outcome", "filter"]) byId(id).addEventListener("input", () => change({ [id]: byId(id).value }));
for (const [id, step] of [["previous", -PAGE], ["next", PAGE]]) {
  byId(id).addEventListener("click", () => change({ start: (Number(state.start) || 0) + step }));
}
byId("clear").addEventListener("click", () => change({}, { study: state.study }));
byId("all").addEventListener("click", () => {
  change({});
  byId("filter").focus();
});
addEventListener("hashchange", readAddress);
for (const link of document.querySelectorAll('a[href^="#trials"]')) {
  link.addEventListener("click", () => {
    lastLink = link;
    if (link.hash === location.hash) readAddress(); // no change would be seen
  });
}
addEventListener("pageshow", readAddress); // after the browser has restored the controls its own way

for (const link of document.querySelectorAll("a.image")) link.href = link.closest("figure").querySelector("img").src;
for (const report of document.querySelectorAll(".report")) {
  const [text, button] = [report.querySelector("pre"), report.querySelector(".copy")];
  report.querySelector("a.text").href = `data:text/markdown;charset=utf-8,${encodeURIComponent(text.textContent)}`;
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.textContent = "Copied";
    } catch {
      report.querySelector("details").open = true;
      getSelection().selectAllChildren(text);
      button.textContent = "Selected: press Ctrl+C";
    }
    setTimeout(() => (button.textContent = "Copy"), 2500);
  });
}
readAddress();
