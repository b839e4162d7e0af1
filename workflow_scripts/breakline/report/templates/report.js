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
let matching = trials;
let start = 0;

function cell(trial, name) {
  return trial.study.texts[trial.cells[trial.study.column.get(name)]];
}

function element(tag, content, className = "") {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...[content].flat());
  return made;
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
  return element("div", [
    ...block("Cause", cell(trial, "cause")),
    ...block("Command", cell(trial, "command")),
    ...block("Run with", cell(trial, "setting")),
    ...block(`Log: ${trial.study.study}/${file}, from line ${cell(trial, "logLine")}`, file && (cell(trial, "log") || "[no output]")),
    ...block("Stacks", cell(trial, "stacks")),
    element("dl", facts.flatMap(([name, text]) => [element("dt", name), element("dd", text)])),
  ]);
}

function line(trial) {
  const outcome = cell(trial, "outcome");
  const fidelity = cell(trial, "detail:Fidelity");
  const values = trial.study.telling.map((axis) => `${axis}=${cell(trial, `axis:${axis}`)}`).join(", ");
  const name = studies.length > 1 || !values ? [element("b", trial.study.study), " "] : [];
  const summary = element("summary", [
    element("span", outcome, NOT_FAILURES.includes(outcome) ? "" : "failed"),
    element("span", [...name, values, " ", fidelity ? element("span", fidelity, "tag") : ""]),
    element("span", cell(trial, "cause"), "cause"),
    element("span", cell(trial, "time"), "number"),
    element("span", cell(trial, "memory"), "number"),
  ]);
  const made = element("details", summary, "trial");
  summary.addEventListener("click", () => made.append(details(trial)), { once: true });
  return made;
}

function show() {
  const page = matching.slice(start, start + PAGE);
  const number = (count) => count.toLocaleString("en");
  byId("list").replaceChildren(...page.map(line));
  byId("count").textContent = page.length
    ? `${number(start + 1)} to ${number(start + page.length)} of ${number(matching.length)}`
    : "No trial matches";
  byId("previous").disabled = start === 0;
  byId("next").disabled = start + PAGE >= matching.length;
}

// `n=4` asks for exactly that value of an axis, and not for 40. Any other word may stand anywhere.
function matches(trial, word) {
  const [, axis, value] = word.match(/^(\w+)=(.+)$/) ?? [];
  if (trial.study.column.has(`axis:${axis}`)) return cell(trial, `axis:${axis}`) === value;
  const lowered = word.toLowerCase();
  return trial.cells.some((at) => trial.study.lowered[at].includes(lowered));
}

function filter() {
  const [study, outcome] = [byId("study").value, byId("outcome").value];
  const typed = byId("filter").value.match(/(?:[^\s"]|"[^"]*"?)+/g) ?? [];
  const words = typed.map((word) => word.replace(/,$/, "").replaceAll('"', ""));
  matching = trials.filter(
    (trial) =>
      (!study || trial.study.study === study) &&
      (!outcome || cell(trial, "outcome") === outcome) &&
      words.every((word) => matches(trial, word)),
  );
  start = 0;
  show();
}

for (const { study } of studies) byId("study").add(new Option(study, study));
for (const outcome of new Set(trials.map((trial) => cell(trial, "outcome")))) byId("outcome").add(new Option(outcome));
for (const id of ["study", "outcome", "filter"]) byId(id).addEventListener("input", filter);
for (const [id, step] of [["previous", -PAGE], ["next", PAGE]]) {
  byId(id).addEventListener("click", () => {
    start += step;
    show();
  });
}
for (const link of document.querySelectorAll("[data-study]")) {
  link.addEventListener("click", () => {
    byId("study").value = link.dataset.study;
    filter();
  });
}
filter();
