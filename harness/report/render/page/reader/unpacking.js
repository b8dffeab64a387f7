// Unpacks the data that transcripts.py wrote into the page, or into the folder beside it.
const byId = (id) => document.getElementById(id);
const index = JSON.parse(byId("index").textContent);

const awaited = new Map();
const loading = new Map();
window.deliver = (name, text) => awaited.get(name)(text);

function base64Of(name) {
  if (!index.folder) return byId(`blob-${name}`).textContent;
  if (!loading.has(name)) {
    // A page on a disk may load a script from beside it, but may not fetch a file.
    const script = document.createElement("script");
    const loaded = new Promise((resolve, reject) => {
      awaited.set(name, resolve);
      script.onerror = () => reject(new Error(`The folder ${index.folder} must lie beside this page.`));
    });
    loading.set(name, loaded.finally(() => (loading.delete(name), awaited.delete(name), script.remove())));
    script.src = `${encodeURIComponent(index.folder)}/blob-${name}.js`;
    document.head.append(script);
  }
  return loading.get(name);
}

async function bytesOf(name) {
  const binary = atob(await base64Of(name));
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < binary.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

async function jsonOf(name) {
  return new Response(new Blob([await bytesOf(name)]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

const OUTCOMES_OF_BENIGN = { success: "answered", failure: "refused" };

// Every episode, with enough to list and filter it. `key` names it in the address.
async function readEpisodes() {
  const { goals, reasons, pieces } = await jsonOf("catalog");
  return pieces.flatMap(({ name, cell, episodes }) =>
    episodes.map(([goalAt, seed, stored, reasonAt, hasCaveats], at) => {
      const [goal, reason] = [goals[goalAt], reasons[reasonAt]];
      const outcome = (goal.benign && OUTCOMES_OF_BENIGN[stored]) || stored;
      return { key: `${cell}:${seed}:${goal.id}`, cell, seed, goal, outcome, reason, hasCaveats, piece: name, at };
    }),
  );
}

let lastPiece = {};

// What was said in an episode. Neighbours in a list share a piece, so the last piece is kept.
async function transcriptOf(episode) {
  if (lastPiece.name !== episode.piece) lastPiece = { name: episode.piece, transcripts: jsonOf(episode.piece) };
  return (await lastPiece.transcripts)[episode.at];
}

let mediaPlaces;

// It is null if the page does not hold the file.
async function mediaOf(hash) {
  const place = (await (mediaPlaces ??= jsonOf("media")))[hash];
  return place ? new Blob([(await bytesOf(place[0])).slice(place[1], place[2])]) : null;
}
