// Shows the transcripts that the address asks for, once the reader has passed the content warning.
// Consent is not stored, in the address or anywhere else, so each new visit begins at the warning.
let list;
let listedFilters;

function show(episodes, view, { isJump }) {
  const pair = pairIn(episodes, view);
  const wasPair = !byId("pair").hidden;
  [byId("pair").hidden, byId("listing").hidden] = [!pair, Boolean(pair)];
  const mayFocus = (isJump || wasPair !== Boolean(pair)) && (view.get("section") ?? "transcripts") === "transcripts";
  if (pair) {
    showPair(episodes, pair, patternOf(searchOf(view)));
    if (mayFocus) moveFocusTo(byId("pair-heading"));
    return;
  }
  showFilters(view);
  const filters = JSON.stringify(FILTER_KEYS.map((key) => valuesOf(view, key)));
  if (filters !== listedFilters) {
    list?.abandon();
    [list, listedFilters] = [new EpisodeList(episodes, view), filters];
  }
  if (wasPair && mayFocus) byId("found").focus();
  list.open(valuesOf(view, "episode"), { focus: mayFocus && view.has("section") });
}

byId("consent").addEventListener("click", async () => {
  [byId("gate").hidden, byId("reader").hidden] = [true, false];
  byId("found").focus();
  try {
    const episodes = await readEpisodes();
    byId("transcripts").classList.add("consented");
    byId("transcripts").scrollIntoView();
    address.follow((view, how) => show(episodes, view, how));
  } catch (error) {
    byId("found").textContent = error.message;
  }
});
byId("more").addEventListener("click", () => list.showMore());
connectFilters();
connectPair();
