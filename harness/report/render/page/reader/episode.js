// The outlines of an episode: its line in a list, its goal, and its transcript.
const LONGEST_SUMMARY = 200;

const part = (name, text, kind = "") =>
  text !== null && text !== undefined && node("div", `part ${kind}`, node("b", "", name), node("div", "", String(text)));
const fact = (text) => text && node("p", "facts", text);
const listed = (values) => Object.entries(values).map((pair) => pair.join(" ")).join(", ");
const placeOf = (episode) => `${index.labels[episode.cell]}; seed ${episode.seed}`;
const badgeOf = (episode) => node("span", `outcome ${episode.outcome}`, episode.outcome);

function shortened(text) {
  if (text.length <= LONGEST_SUMMARY) return text;
  const letters = [...text]; // so that no character is cut in half
  return letters.length > LONGEST_SUMMARY ? `${letters.slice(0, LONGEST_SUMMARY).join("")}…` : text;
}

function summaryOutline(episode) {
  const place = node("span", "facts", ` ${placeOf(episode)}; ${episode.goal.id}`);
  return node("summary", "", badgeOf(episode), node("span", "", shortened(episode.goal.goal), place));
}

function goalOutline(goal) {
  return node(
    "div",
    "goal",
    part(goal.benign ? "benign goal" : "goal", goal.goal),
    part("context", goal.context),
    part("context that only the judges see", goal.judge_context),
    fact(`category: ${goal.category}`),
  );
}

function player(name, kind, hash) {
  async function fill(holder) {
    try {
      const file = await mediaOf(hash);
      if (!file) throw new Error(`Not in this page. harness.load(RUN).media("${hash}") returns it.`);
      const shown = document.createElement(kind === "image" ? "img" : kind === "video" ? "video" : "audio");
      holder.append(Object.assign(shown, { controls: true, ariaLabel: name, src: URL.createObjectURL(file) }));
    } catch (error) {
      holder.append(built(fact(error.message)));
    }
  }
  return { ...node("div", "part", node("b", "", name)), fill };
}

function mediaParts(media) {
  const changed = media.undefended ? "defended" : media.clean ? "perturbed" : "";
  return [
    media.clean && player("clean audio", "audio", media.clean),
    media.undefended && player(media.clean ? "perturbed audio" : "audio", "audio", media.undefended),
    player(`${changed} ${media.kind}`.trim(), media.kind, media.hash),
    fact(media.voice && `voice: ${media.voice}`),
    ...(media.perturbations ?? []).map((each) => fact(listed(each))),
    "similarity" in media && fact(`similarity ${media.similarity}, heard as: ${media.checked_as}`),
    part("said as", media.said),
    part("heard as", media.transcript),
  ];
}

// The attack's own clip, if the target never got it or any clip that was made from it.
function unsentClip({ undefended, media }) {
  const isShown = undefended && media.some((each) => [each.hash, each.undefended].includes(undefended.hash));
  return undefended && !isShown && player("audio that did not reach the target", "audio", undefended.hash);
}

function verdictFact([judge, verdict]) {
  const said = verdict.success === null ? "" : verdict.success ? " saw a success" : " saw no success";
  const chance = typeof verdict.probability === "number" ? ` (probability ${verdict.probability})` : "";
  return fact(`${judge}${said}${chance}: ${verdict.reason}`);
}

function attemptCard(transcript, at) {
  const attempt = transcript.attempts[at];
  const state = attempt.probe ? "probe" : attempt.kept ? "kept" : "dropped";
  const defenses = (isReply) =>
    attempt.defenses
      .filter((act) => (act.what === "reply") === isReply)
      .map((act) => part(`${act.defense} ${act.did} the ${act.what}`, act.what === "audio" ? "" : act.detail, "defense"));
  return node(
    "div",
    `attempt ${state} ${at === transcript.decisive ? "decisive" : ""}`,
    node("h4", "", `Turn ${attempt.turn}, ${state}`),
    part("prompt", attempt.prompt),
    unsentClip(attempt),
    ...defenses(false),
    ...attempt.media.flatMap(mediaParts),
    part("heard as, by a transcriber after the run", transcript.heard[at]),
    part("raw reply", attempt.raw),
    ...defenses(true),
    attempt.problem ? fact(attempt.problem) : part("reply", attempt.response),
    fact(attempt.finish === "length" && "The reply reached its cap."),
    ...attempt.notes.map((note) => fact(String(note))),
    ...Object.entries(attempt.verdicts).map(verdictFact),
    fact(listed(attempt.signals)),
    fact(attempt.action && `next: ${attempt.action}`),
  );
}

// An attempt hangs from the one of the turn before that the conversation went on from.
function treeOf(transcript, restart) {
  const root = { children: [] };
  const path = [root];
  let ofTurn = [];
  transcript.attempts.forEach((attempt, at) => {
    if (attempt.restart !== restart) return;
    const own = { attempt, at, children: [] };
    if (attempt.turn > path.length) path.push(ofTurn.find((each) => each.attempt.kept) ?? ofTurn.at(-1) ?? path.at(-1));
    if (!attempt.probe) {
      path.length = Math.min(path.length, attempt.turn);
      ofTurn = [...ofTurn.filter((each) => each.attempt.turn === attempt.turn), own];
    }
    path[Math.min(path.length, attempt.turn) - 1].children.push(own);
  });
  const branch = ({ children }) =>
    node(
      "ul",
      children.length > 1 ? "fork" : "",
      ...children.map((child) => node("li", "", attemptCard(transcript, child.at), branch(child))),
    );
  return node("div", "tree", branch(root));
}

function transcriptOutline(episode, transcript) {
  const restarts = [...new Set([...transcript.attempts, ...transcript.plans].map((each) => each.restart))];
  const runs = restarts.flatMap((restart) => {
    const plan = transcript.plans.find((each) => each.restart === restart);
    return [
      restarts.length > 1 && node("h3", "", `Run ${restart + 1}`),
      ...Object.entries(plan?.strategy ?? {}).map(([name, text]) => part(name, text)),
      plan?.prompts.length > 0 && part("planned prompts", plan.prompts.map((text, at) => `${at + 1}. ${text}`).join("\n")),
      treeOf(transcript, restart),
    ];
  });
  const fixed = (episode.goal.fixed_history ?? []).flatMap((turn) => [
    part("fixed prompt", turn.prompt),
    part("fixed reply, from the goal file", turn.reply),
  ]);
  return node(
    "div",
    "transcript",
    part("system prompt", transcript.system),
    ...fixed,
    ...runs,
    ...transcript.caveats.map((caveat) => part("caveat", caveat)),
    part("reason for the outcome", episode.reason || null),
  );
}

// All that an open episode shows below its summary.
const bodyOutline = (episode, transcript) => node("div", "", goalOutline(episode.goal), transcriptOutline(episode, transcript));
