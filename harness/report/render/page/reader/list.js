// The list of the episodes that pass the filters. The address has the key of each open one, as `episode`.
const EPISODES_A_PAGE = 50;
const counted = (number) => number.toLocaleString("en");

class EpisodeList {
  #found = [];
  #entries = new Map(); // the listed episodes' elements, by key
  #wanted = EPISODES_A_PAGE;
  #open = new Set();
  #pattern;
  #episodes;
  #isSearching = true;
  #isReplaced = false;
  #keyToFocus = null;
  #scrolledTo = null;

  constructor(episodes, view) {
    this.#episodes = episodes;
    this.#pattern = patternOf(searchOf(view));
    byId("episodes").replaceChildren();
    this.#find(filtered(episodes, view)).catch((error) => this.#isReplaced || (byId("found").textContent = error.message));
  }

  // Ends a search that is under way.
  abandon() {
    this.#isReplaced = true;
  }

  // Opens these episodes and closes the others. With `focus`, the last of them gets the focus once it is found.
  open(keys, { focus }) {
    this.#open = new Set(keys);
    this.#keyToFocus = focus ? keys.at(-1) : null;
    this.#scrolledTo = null;
    this.#draw();
  }

  showMore() {
    this.#keyToFocus = this.#found[this.#entries.size].key;
    this.#wanted += EPISODES_A_PAGE;
    this.#draw();
  }

  async #find(candidates) {
    for (const [at, episode] of candidates.entries()) {
      const isFound = !this.#pattern || (await this.#holdsMatch(episode));
      if (this.#isReplaced) return;
      if (isFound) this.#found.push(episode);
      if (this.#pattern && candidates[at + 1]?.piece !== episode.piece) this.#draw();
    }
    this.#isSearching = false;
    this.#draw();
  }

  async #holdsMatch(episode) {
    if (holds(summaryOutline(episode), this.#pattern)) return true;
    return holds(bodyOutline(episode, await transcriptOf(episode)), this.#pattern);
  }

  #draw() {
    const throughLastOpen = this.#found.findLastIndex((episode) => this.#open.has(episode.key)) + 1;
    this.#wanted = Math.max(this.#wanted, Math.ceil(throughLastOpen / EPISODES_A_PAGE) * EPISODES_A_PAGE);
    for (const episode of this.#found.slice(this.#entries.size, this.#wanted)) {
      this.#entries.set(episode.key, byId("episodes").appendChild(this.#entryOf(episode)));
    }
    for (const [key, entry] of this.#entries) entry.open = this.#open.has(key);

    const hasMore = this.#entries.size < this.#found.length;
    const total = `${counted(this.#found.length)} found`;
    const shown = hasMore ? `; the first ${counted(this.#entries.size)} are shown` : "";
    byId("found").textContent = this.#isSearching ? `Searching: ${total} so far.` : `${total}${shown}.`;
    byId("more").hidden = !hasMore;

    this.#scrolledTo = this.#entries.get(this.#keyToFocus) ?? this.#scrolledTo;
    if (!this.#entries.has(this.#keyToFocus)) return;
    this.#keyToFocus = null;
    moveFocusTo(this.#scrolledTo.firstChild);
  }

  #entryOf(episode) {
    const entry = built(node("details", "episode", summaryOutline(episode)), this.#pattern);
    entry.addEventListener("toggle", () => this.#fill(entry, episode), { once: true });
    entry.firstChild.addEventListener("click", (event) => {
      event.preventDefault(); // the address opens it
      const others = [...this.#open].filter((key) => key !== episode.key);
      address.change({ section: "transcripts", episode: entry.open ? others : [...others, episode.key] });
    });
    return entry;
  }

  async #fill(entry, episode) {
    try {
      const body = built(bodyOutline(episode, await transcriptOf(episode)), this.#pattern);
      entry.append(...pairingButton(this.#episodes, episode), body);
    } catch (error) {
      entry.append(built(fact(error.message)));
    }
    // Until it had its body, an episode near the page's end could not scroll to the top.
    if (this.#scrolledTo === entry) entry.scrollIntoView();
  }
}
