"use strict";
// Users' text only ever goes into textContent, never into markup.
const $ = (id) => document.getElementById(id);
const { scans, decisions } = JSON.parse($("data").textContent);
const applied = new Map(Object.entries(decisions));
const REASONS = ["motion", "wrong outline", "artefact", "cut off", "wrong scan"];
const BINS = 28;
const ITEM_PX = 20;
const words = (name) => name.replaceAll("_", " ");
const byName = new Intl.Collator("en", { numeric: true }).compare;
const distinct = (values) => [...new Set(values)].filter(Boolean).sort(byName);

function element(tag, text = "", className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className });
}

// ---- Decisions: those that the last run read, and over them the edits made in this browser.

const STORE = `adsig-review:${location.pathname}`;
const byFile = new Map(scans.map((scan) => [scan.file, scan]));
let edits = new Map();
let remembering = true;

const spelt = (row) => (row?.decision && !row.lapsed ? `${row.decision}\t${row.reason}` : "");

// An edit holds for the content that was seen. Once saved, it gives way to whatever a run has read since.
function holds([file, edit]) {
  const now = spelt(applied.get(file));
  return byFile.get(file)?.content === edit.content && (!edit.saved || edit.over === now);
}

function loadEdits() {
  try {
    if (remembering) edits = new Map(JSON.parse(localStorage.getItem(STORE) ?? "[]").filter(holds));
  } catch {
    remembering = false;
  }
}

function storeEdits() {
  try {
    localStorage.setItem(STORE, JSON.stringify([...edits]));
  } catch {
    remembering = false;
  }
}

function decisionOf(file) {
  const row = edits.get(file) ?? applied.get(file);
  return spelt(row) ? row : null;
}

const unsaved = () => [...edits.values()].filter((edit) => !edit.saved).length;

function decide(decision, reason = "") {
  const scan = shown[at];
  if (!scan) return;
  const over = spelt(applied.get(scan.file));
  edits.set(scan.file, { decision, reason: reason.replace(/\s+/g, " ").trim(), content: scan.content, over });
  storeEdits();
  show(decision ? at + 1 : at);
}

// A spreadsheet would run text that starts like a formula.
function cell(text) {
  const inert = /^[=+@-]/.test(text) ? `'${text}` : text || "n/a";
  return inert.includes('"') ? `"${inert.replaceAll('"', '""')}"` : inert;
}

function save() {
  const lines = ["file\tdecision\treason\tcontent"];
  for (const file of distinct([...applied.keys(), ...edits.keys()])) {
    const row = decisionOf(file);
    if (row) lines.push([file, row.decision, row.reason, row.content].map(cell).join("\t"));
  }
  const href = URL.createObjectURL(new Blob([lines.join("\n"), "\n"], { type: "text/tab-separated-values" }));
  Object.assign(element("a"), { href, download: "decisions.tsv" }).click();
  for (const [file, edit] of edits) Object.assign(edit, { saved: true, over: spelt(applied.get(file)) });
  storeEdits();
  showProgress();
}

// ---- The cohort: each measure over the scans of one type.

const cohorts = new Map();

function cohort(modality, name) {
  const key = `${modality} ${name}`;
  if (!cohorts.has(key)) {
    const own = scans.filter((scan) => scan.modality === modality && name in scan.measures);
    const values = Float64Array.from(own, (scan) => scan.measures[name]).sort();
    const quantile = (share) => values[Math.round(share * (values.length - 1))];
    const [low, high, reach] = [quantile(0.01), quantile(0.99), 1.5 * (quantile(0.75) - quantile(0.25))];
    const place = (value) => (high > low ? Math.min(Math.max((value - low) / (high - low), 0), 1) : 0.5);
    const counts = new Array(BINS).fill(0);
    for (const value of values) counts[Math.round(place(value) * (BINS - 1))] += 1;
    const isOdd = (value) => values.length >= 8 && (value < quantile(0.25) - reach || value > quantile(0.75) + reach);
    const below = (value) => values.indexOf(value) / values.length;
    cohorts.set(key, { quantile, place, counts, isOdd, below });
  }
  return cohorts.get(key);
}

// ---- Order and filters.

// Flags that differ only in their numbers or file names are of one kind.
const kindOf = (flag) => flag.replace(/sub-\S+/g, "a run").replace(/(?<![A-Za-z])\d+([.,] ?\d+)*/g, "N");
const measureNames = distinct(scans.flatMap((scan) => Object.keys(scan.measures)));
for (const scan of scans) {
  scan.kinds = scan.flags.map(kindOf);
  // Fits are on another scale in each type of scan, so their ranks are compared.
  scan.rank = "fit" in scan.measures ? cohort(scan.modality, "fit").below(scan.measures.fit) : -1;
}

const passed = (scan) => scan.status === "ok" && !scan.overruled;
const ORDERS = {
  "worst first": (a, b) => passed(a) - passed(b) || b.flags.length - a.flags.length || a.rank - b.rank,
  name: (a, b) => byName(a.file, b.file),
  status: (a, b) => byName(a.status, b.status),
  site: (a, b) => byName(a.site, b.site),
  flags: (a, b) => !a.flags.length - !b.flags.length || byName(a.kinds.join(), b.kinds.join()),
};

function order() {
  const [name, sign] = [$("sort").value, $("reverse").checked ? -1 : 1];
  if (name in ORDERS) return (a, b) => sign * (ORDERS[name](a, b) || ORDERS["worst first"](a, b));
  const lacks = (scan) => !(name in scan.measures);
  return (a, b) => lacks(a) - lacks(b) || sign * (a.measures[name] - b.measures[name]) || 0;
}

function stateOf(scan) {
  const decision = decisionOf(scan.file)?.decision;
  return decision ? `${decision}ed` : "undecided";
}

function filter() {
  const wanted = Object.fromEntries([...$("filters").elements].map((input) => [input.id, input.value]));
  const [least, most] = [wanted.least || -Infinity, wanted.most || Infinity].map(Number);
  const tests = {
    status: (scan) => scan.status === wanted.status,
    decision: (scan) => stateOf(scan) === wanted.decision,
    modality: (scan) => scan.modality === wanted.modality,
    site: (scan) => scan.site === wanted.site,
    flag: (scan) => [scan.flags.length ? "any flag" : "no flag", ...scan.kinds].includes(wanted.flag),
    measure: (scan) => scan.measures[wanted.measure] >= least && scan.measures[wanted.measure] <= most,
    search: (scan) => scan.file.toLowerCase().includes(wanted.search.trim().toLowerCase()),
  };
  const active = Object.keys(tests).filter((name) => wanted[name]);
  return (scan) => active.every((name) => tests[name](scan));
}

let shown = [];
let at = 0;

// Only when the order or a filter changes: a scan that was just decided stays in its place, to go back to.
function arrange() {
  shown = scans.filter(filter()).sort(order());
  $("least").disabled = $("most").disabled = !$("measure").value;
}

// ---- Showing one scan.

function listItem(scan, index) {
  const doubt = scan.status !== "ok" ? scan.status : scan.flags.length ? "flagged" : "";
  const item = element("li", scan.file, decisionOf(scan.file)?.decision ?? doubt);
  item.style.top = `${index * ITEM_PX}px`;
  item.onclick = () => show(index);
  if (index === at) item.setAttribute("aria-current", "true");
  return item;
}

// Only the names near the view are in the page: laying out thousands would slow every key.
function showList() {
  const first = Math.max(0, Math.floor($("names").scrollTop / ITEM_PX) - 20);
  $("list").replaceChildren(...shown.slice(first, first + 120).map((scan, offset) => listItem(scan, first + offset)));
}

function showProgress() {
  const count = (state) => scans.filter((scan) => stateOf(scan) === state).length;
  $("progress").textContent = ["accepted", "rejected", "undecided"].map((s) => `${count(s)} ${s}`).join(", ");
  const waiting = [...edits].some(([file, edit]) => spelt(edit) !== spelt(applied.get(file)));
  const lost = remembering ? "" : ", and this browser will not keep them";
  const advice = waiting ? "Put the saved decisions.tsv beside this page, and run the same command again" : "";
  $("saving").textContent = unsaved() ? `${unsaved()} not saved${lost}` : advice;
}

function histogram({ counts, place }, value) {
  const tallest = Math.max(...counts);
  const bars = counts.map((n, bin) => (n ? `M${3 * bin} 14v${-1 - (12 * n) / tallest}h2.4V14z` : "")).join("");
  const holder = element("template");
  holder.innerHTML = `<svg><path class="bars" d="${bars}"/><path class="own" d="M${1.2 + 81 * place(value)} 0v14"/></svg>`;
  return holder.content;
}

function measureRow(scan, name) {
  const [value, others] = [scan.measures[name], cohort(scan.modality, name)];
  const row = element("div", "", others.isOdd(value) ? "flagged" : "");
  const [low, median, high] = [0.25, 0.5, 0.75].map(others.quantile);
  row.title = `${name}: the median is ${median}, and the middle half runs from ${low} to ${high}. Click to sort.`;
  row.dataset.name = name;
  row.append(element("span", words(name)), element("span", value), histogram(others, value));
  row.onclick = () => {
    $("sort").value = name;
    $("reverse").checked = value > median;
    rearrange();
  };
  return row;
}

function factRow([name, text]) {
  const row = element("div");
  row.append(element("span", words(name)), element("span", text));
  return row;
}

function remarks(scan) {
  const said = [];
  if (scan.status !== "ok") {
    const outlook = scan.overrulable ? "Accepting overrules this." : "Accepting cannot overrule this.";
    const lifted = applied.get(scan.file)?.decision === "reject" && !scan.picture;
    said.push(element("span", `${scan.status}: ${scan.reason}. ${lifted ? "" : outlook}`, scan.status));
  }
  if (applied.get(scan.file)?.lapsed && !decisionOf(scan.file)) {
    said.push(element("span", `It was ${applied.get(scan.file).decision}ed, but has changed since.`, "flagged"));
  }
  return [...said, ...scan.flags.map((flag) => element("span", `⚑ ${flag}`, "flagged"))];
}

// The content is part of the address, so that a scan that has changed is never shown from the browser's cache.
const address = (scan, role) => `${scan[role]}?${scan.content.slice(7)}`;

function showPictures(scan) {
  for (const role of ["picture", "outlines"]) {
    // A new element, so that the last scan's picture never stands under this one's name while it loads.
    const image = Object.assign(new Image(), { id: role, alt: $(role).alt, hidden: !scan?.[role] });
    if (scan?.[role]) image.src = address(scan, role);
    image.onerror = () => image.isConnected && ($("nothing").textContent = `${scan[role]} is not in this folder.`);
    $(role).replaceWith(image);
    for (const next of shown.slice(at + 1, at + 3)) if (next[role]) new Image().src = address(next, role);
  }
  $("nothing").textContent = !scan ? "No scan passes these filters." : scan.picture ? "" : "This scan has no picture.";
}

function show(index) {
  at = Math.max(0, Math.min(index, shown.length - 1));
  const scan = shown[at];
  const row = scan && decisionOf(scan.file);
  $("rejecting").hidden = true;
  $("name").textContent = scan?.file ?? "";
  $("verdict").textContent = row ? `${row.decision}ed${row.reason && ": "}${row.reason}` : "";
  $("verdict").className = row?.decision ?? "";
  $("place").textContent = scan ? `${at + 1} of ${shown.length}${index >= shown.length ? ", the last" : ""}` : "";
  $("remarks").replaceChildren(...(scan ? remarks(scan) : []));
  $("list").style.height = `${shown.length * ITEM_PX}px`;
  $("names").scrollTop = (at - 2) * ITEM_PX;
  showList();
  showPictures(scan);
  showProgress();
  if (!scan) return $("measures").replaceChildren();
  $("cohort").textContent = `against ${scans.filter((other) => other.modality === scan.modality).length} ${scan.modality} scans`;
  const facts = Object.entries({ site: scan.site, ...scan.facts }).filter(([, text]) => text);
  $("measures").replaceChildren(...Object.keys(scan.measures).map((name) => measureRow(scan, name)), ...facts.map(factRow));
}

function rearrange() {
  arrange();
  show(0);
}

// ---- Keys and buttons.

function askReason() {
  if (!shown[at]) return;
  $("rejecting").hidden = false;
  $("reason").value = decisionOf(shown[at].file)?.reason ?? "";
  $("reason").focus();
  $("reason").select();
}

const ACTIONS = {
  accept: () => decide("accept"),
  reject: askReason,
  clear: () => decide(""),
  previous: () => show(at - 1),
  next: () => show(at + 1),
  toggle: () => document.body.classList.toggle("bare"),
  zoom: () => document.body.classList.toggle("zoomed"),
  save,
};
const KEYS = {
  a: "accept", r: "reject", u: "clear", o: "toggle", z: "zoom", s: "save",
  arrowleft: "previous", arrowup: "previous", k: "previous", arrowright: "next", arrowdown: "next", j: "next", n: "next",
};

REASONS.forEach((reason, index) => {
  const button = Object.assign(element("button"), { id: `reason-${index + 1}`, title: `Reject for ${reason}` });
  button.append(element("kbd", index + 1), ` ${reason}`);
  $("reasons").append(button);
  ACTIONS[button.id] = () => decide("reject", reason);
  KEYS[index + 1] = button.id;
});
for (const [id, action] of Object.entries(ACTIONS)) $(id).onclick = action;

addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), select");
  if (event.key === "Escape" || (event.key === "Enter" && typing && event.target.form === $("filters"))) {
    event.target.blur();
    $("rejecting").hidden = true;
  }
  const action = KEYS[event.key.toLowerCase()];
  if (!action || typing || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down may page through scans, but must not decide them unseen.
  if (!event.repeat || action === "next" || action === "previous") ACTIONS[action]();
});
$("rejecting").onsubmit = (event) => {
  event.preventDefault();
  $("reason").blur();
  decide("reject", $("reason").value);
};
$("filters").onsubmit = (event) => event.preventDefault();
$("filters").oninput = (event) => {
  if (event.target.matches("select")) event.target.blur(); // Or the next key would choose another option.
  rearrange();
};
$("names").onscroll = showList;
$("sheet").onclick = ACTIONS.zoom;
$("stage").onmousemove = (event) => {
  const { left, top } = $("stage").getBoundingClientRect();
  $("sheet").style.transformOrigin = `${event.clientX - left}px ${event.clientY - top}px`;
};
addEventListener("beforeunload", (event) => !remembering && unsaved() && event.preventDefault());
// Another tab of the same page has decided something.
addEventListener("storage", () => {
  loadEdits();
  showList();
  showProgress();
});

const options = (values) => values.map((value) => new Option(words(value), value));
$("sort").append(...options([...Object.keys(ORDERS), ...measureNames]));
for (const [id, values] of Object.entries({
  status: distinct(scans.map((scan) => scan.status)),
  decision: ["undecided", "accepted", "rejected"],
  modality: distinct(scans.map((scan) => scan.modality)),
  site: distinct(scans.map((scan) => scan.site)),
  flag: ["any flag", "no flag", ...distinct(scans.flatMap((scan) => scan.kinds))],
  measure: measureNames,
})) {
  $(id).append(new Option("all", ""), ...(id === "measure" ? options(values) : values.map((value) => new Option(value, value))));
}
loadEdits();
storeEdits();
arrange();
show(shown.findIndex((scan) => !decisionOf(scan.file)));
