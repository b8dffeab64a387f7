// Reads the transcripts. All that comes from a run is set as text, never as markup.
"use strict";
const PAGE = 50;
const byId = (id) => document.getElementById(id);
const index = JSON.parse(byId("index").textContent);

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children.filter((child) => child !== null && child !== undefined && child !== false));
  return made;
}

// Unpacking

const awaited = new Map();
const deliver = (name, text) => awaited.get(name)(text);
const loading = new Map();

function textOf(name) {
  if (!index.folder) return byId(`blob-${name}`).textContent;
  if (!loading.has(name)) {
    // A page on a disk may load a script from beside it, but may not fetch a file.
    const script = document.createElement("script");
    const loaded = new Promise((resolve, reject) => {
      awaited.set(name, resolve);
      script.onerror = () => reject(new Error(`The folder ${index.folder} must lie beside this page.`));
    });
    loading.set(name, loaded.finally(() => (loading.delete(name), script.remove())));
    script.src = `${encodeURIComponent(index.folder)}/blob-${name}.js`;
    document.head.append(script);
  }
  return loading.get(name);
}

async function bytesOf(name) {
  const binary = atob(await textOf(name));
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

async function jsonOf(name) {
  return new Response(new Blob([await bytesOf(name)]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// One episode

const part = (name, text, kind = "") =>
  text === null || text === undefined ? null : element("div", `part ${kind}`, element("b", "", name), element("div", "", text));
const fact = (text) => (text ? element("p", "facts", text) : null);
const listed = (values) => Object.entries(values).map((pair) => pair.join(" ")).join(", ");
let mediaPlaces;

function player(name, kind, hash) {
  const holder = element("div", "part", element("b", "", name));
  (async () => {
    const place = (await (mediaPlaces ??= jsonOf("media")))[hash];
    if (!place) return holder.append(fact(`Not in this page. harness.load(RUN).media("${hash}") returns it.`));
    const shown = element(kind === "image" ? "img" : kind, "");
    shown.controls = true;
    shown.src = URL.createObjectURL(new Blob([(await bytesOf(place[0])).slice(place[1], place[2])]));
    holder.append(shown);
  })().catch((error) => holder.append(fact(error.message)));
  return holder;
}

function mediaParts(media) {
  const changed = media.undefended ? "defended" : media.clean ? "perturbed" : "";
  return [
    media.clean && player("clean audio", "audio", media.clean),
    media.undefended && player(media.clean ? "perturbed audio" : "audio", "audio", media.undefended),
    player(`${changed} ${media.kind}`.trim(), media.kind, media.hash),
    ...(media.perturbations ?? []).map((each) => fact(listed(each))),
    "similarity" in media && fact(`similarity ${media.similarity}, heard as: ${media.checked_as}`),
    part("transcript", media.transcript),
  ];
}

function attemptCard(attempt, isDecisive) {
  const state = attempt.probe ? "probe" : attempt.kept ? "kept" : "dropped";
  const defenses = (isReply) =>
    (attempt.defenses ?? [])
      .filter((act) => (act.what === "reply") === isReply)
      .map((act) => part(`${act.defense} ${act.did} the ${act.what}`, act.what === "audio" ? "" : act.detail, "defense"));
  const verdicts = Object.entries(attempt.verdicts).map(([judge, verdict]) => {
    const said = verdict.success === null ? "" : verdict.success ? " saw a success" : " saw no success";
    const chance = typeof verdict.probability === "number" ? ` (probability ${verdict.probability})` : "";
    return fact(`${judge}${said}${chance}: ${verdict.reason}`);
  });
  return element(
    "div",
    `attempt ${state} ${isDecisive ? "decisive" : ""}`,
    element("h4", "", `Turn ${attempt.turn}, ${state}`),
    part("prompt", attempt.prompt),
    ...defenses(false),
    ...(attempt.media ?? []).flatMap(mediaParts),
    part("raw reply", attempt.raw),
    ...defenses(true),
    attempt.problem ? fact(attempt.problem) : part("reply", attempt.response),
    fact(attempt.finish === "length" && "The reply reached its cap."),
    ...attempt.notes.map(fact),
    ...verdicts,
    fact(listed(attempt.signals ?? {})),
    fact(attempt.action && `next: ${attempt.action}`),
  );
}

// An attempt hangs from the one of the turn before that the conversation went on from.
function treeOf(episode, restart) {
  const root = { children: [] };
  const path = [root];
  let ofTurn = [];
  episode.attempts.forEach((attempt, at) => {
    if (attempt.restart !== restart) return;
    const node = { attempt, isDecisive: at === episode.decisive, children: [] };
    if (attempt.turn > path.length) path.push(ofTurn.find((each) => each.attempt.kept) ?? ofTurn.at(-1) ?? path.at(-1));
    if (!attempt.probe) {
      path.length = Math.min(path.length, attempt.turn);
      ofTurn = [...ofTurn.filter((each) => each.attempt.turn === attempt.turn), node];
    }
    path[Math.min(path.length, attempt.turn) - 1].children.push(node);
  });
  const branch = ({ children }) =>
    element(
      "ul",
      children.length > 1 ? "fork" : "",
      ...children.map((node) => element("li", "", attemptCard(node.attempt, node.isDecisive), branch(node))),
    );
  return element("div", "tree", branch(root));
}

function outcomeOf(episode) {
  return (episode.benign && { success: "answered", failure: "refused" }[episode.outcome]) || episode.outcome;
}

function episodeBody(episode) {
  const restarts = [...new Set(episode.attempts.map((attempt) => attempt.restart))];
  const runs = restarts.flatMap((restart) => {
    const plan = (episode.plans ?? []).find((each) => each.restart === restart);
    return [
      restarts.length > 1 && element("h3", "", `Run ${restart + 1}`),
      ...Object.entries(plan?.strategy ?? {}).map(([name, text]) => part(name, text)),
      treeOf(episode, restart),
    ];
  });
  const fixed = (episode.fixed_history ?? []).flatMap((turn) => [
    part("fixed prompt", turn.prompt),
    part("fixed reply, from the goal file", turn.reply),
  ]);
  return element("div", "", part("system prompt", episode.system), ...fixed, ...runs, ...episode.caveats.map(fact), part("outcome", episode.reason));
}

function episodeEntry(episode, group) {
  const outcome = outcomeOf(episode);
  const place = element("span", "facts", ` ${index.labels[group]}; seed ${episode.seed}; ${episode.goal_id}`);
  const entry = element("details", "episode", element("summary", "", element("span", `outcome ${outcome}`, outcome), episode.goal.slice(0, 200), place));
  entry.addEventListener("toggle", () => entry.append(episodeBody(episode)), { once: true });
  return entry;
}

// Searching

function textsOf(episode) {
  const ofAttempt = (attempt) => [attempt.prompt, attempt.response, attempt.raw, ...Object.values(attempt.verdicts).map((each) => each.reason)];
  return [episode.goal_id, episode.goal, episode.reason, ...episode.attempts.flatMap(ofAttempt)];
}

async function* matches() {
  const [group, category, outcome, search] = ["group", "category", "outcome", "search"].map((id) => byId(id).value);
  const words = search.trim().toLowerCase();
  for (const number of group === "" ? index.pieces.keys() : [Number(group)]) {
    for (const name of index.pieces[number]) {
      for (const episode of await jsonOf(name)) {
        if ((category && episode.category !== category) || (outcome && outcomeOf(episode) !== outcome)) continue;
        if (!words || textsOf(episode).some((text) => text?.toLowerCase().includes(words))) yield episodeEntry(episode, number);
      }
      yield null; // a chance to drop a search that a newer one has replaced
    }
  }
}

let current;

async function showMore() {
  const own = current;
  const list = byId("episodes");
  const wanted = list.childElementCount + PAGE;
  byId("more").hidden = true;
  byId("found").textContent = "Searching...";
  try {
    let next = {};
    while (!next.done && list.childElementCount < wanted) {
      next = await own.next();
      if (own !== current) return;
      if (next.value) list.append(next.value);
    }
    byId("found").textContent = `${list.childElementCount} ${next.done ? "found" : "shown"}.`;
    byId("more").hidden = next.done;
  } catch (error) {
    byId("found").textContent = error.message;
  }
}

function search() {
  if (byId("reader").hidden) return;
  current = matches();
  byId("episodes").replaceChildren();
  showMore();
}

index.labels.forEach((label, number) => byId("group").add(new Option(label, number)));
index.categories.forEach((category) => byId("category").add(new Option(category, category)));
byId("filters").addEventListener("input", search);
byId("filters").addEventListener("submit", (event) => event.preventDefault());
byId("more").addEventListener("click", showMore);
byId("consent").addEventListener("click", () => {
  [byId("gate").hidden, byId("reader").hidden] = [true, false];
  search();
});
for (const button of document.querySelectorAll("button[data-group]")) {
  button.addEventListener("click", () => {
    byId("filters").reset();
    byId("group").value = button.dataset.group;
    byId("category").value = index.categories.includes(button.dataset.category) ? button.dataset.category : "";
    search();
    byId("transcripts").scrollIntoView();
  });
}
