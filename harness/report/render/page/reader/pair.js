// One goal side by side in two cells. The address has the two episodes' keys, as `left` and `right`.

// Another cell's episode of the same goal, which differs in as few axes as it can. The best differs in its modality.
function counterpartOf(episodes, episode) {
  const own = index.axes[episode.cell];
  const distance = ({ cell, seed }) =>
    Object.keys(own)
      .filter((axis) => index.axes[cell][axis] !== own[axis])
      .reduce((sum, axis) => sum + (axis === "modality" ? 2 : 3), seed === episode.seed ? 0 : 0.5);
  const others = episodes.filter((each) => each.goal === episode.goal && each.cell !== episode.cell);
  return others.sort((one, other) => distance(one) - distance(other))[0];
}

// A list of one button, or of none if no other cell has the goal.
function pairingButton(episodes, episode) {
  const counterpart = counterpartOf(episodes, episode);
  if (!counterpart) return [];
  const button = built(node("button", "pairing", "Compare with another cell"));
  button.addEventListener("click", () => address.change({ section: "transcripts", left: episode.key, right: counterpart.key }));
  return [button];
}

// The two episodes that the address names. It is null unless the page has both, and they are of one goal.
function pairIn(episodes, view) {
  if (!view.has("left")) return null;
  const [left, right] = ["left", "right"].map((side) => episodes.find((episode) => episode.key === view.get(side)));
  return left && left.goal === right?.goal ? { left, right } : null;
}

function showPair(episodes, pair, pattern) {
  const { goal } = pair.left;
  const choices = episodes.filter((episode) => episode.goal === goal);
  byId("pair-goal").replaceChildren(built(goalOutline(goal), pattern));
  byId("pair-heading").textContent = `Goal ${goal.id} in two cells`;
  for (const [side, episode] of Object.entries(pair)) {
    const select = byId(`${side}-choice`);
    select.replaceChildren(...choices.map((each) => new Option(`${placeOf(each)}: ${each.outcome}`, each.key)));
    select.value = episode.key;
    // The transcript goes into an element of its own, so that a slow one cannot overwrite a later choice.
    const holder = built(node("div", "", badgeOf(episode)), pattern);
    byId(`${side}-episode`).replaceChildren(holder);
    transcriptOf(episode).then(
      (transcript) => holder.append(built(transcriptOutline(episode, transcript), pattern)),
      (error) => holder.append(built(fact(error.message))),
    );
  }
}

function connectPair() {
  byId("pair").addEventListener("input", ({ target }) => address.change({ [target.name]: target.value }));
  byId("leave-pair").addEventListener("click", () => address.change({ left: "", right: "" }));
}
