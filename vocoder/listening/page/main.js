// The list of clips, the keys, and the start.

const ROWS_AT_ONCE = 100;
let listed = []; // {clip, distance}, worst first
let rows = ROWS_AT_ONCE;

// For one model, or without a name the mean over all. A clip that the model failed on is the worst.
function distance({ versions }, name) {
  const scored = versions.filter((version) => version.distance !== null && (!name || version.name === name));
  return scored.length ? scored.reduce((sum, version) => sum + version.distance, 0) / scored.length : Infinity;
}

function sortClips() {
  const wanted = byId("filter").value.toLowerCase();
  listed = data.clips
    .filter(({ name }) => name.toLowerCase().includes(wanted))
    .map((each) => ({ clip: each, distance: distance(each, byId("order").value) }))
    .sort((first, second) => second.distance - first.distance || 0);
  rows = ROWS_AT_ONCE;
  byId("list").replaceChildren();
  extendList();
}

function extendList() {
  const list = byId("list");
  byId("more")?.remove();
  for (const { clip: each, distance } of listed.slice(list.children.length, rows)) {
    const figure = element("span", { title: "Log-mel distance" }, isFinite(distance) ? distance.toFixed(3) : "failed");
    const attributes = { "aria-pressed": each === clip, click: () => openClip(each) };
    list.append(element("button", attributes, element("span", {}, each.name), figure));
  }
  if (listed.length > rows) {
    list.append(element("button", { id: "more", click: showMore }, `Show more of the ${listed.length} clips`));
  }
}

function showMore() {
  rows += ROWS_AT_ONCE;
  extendList();
}

function openClip(next) {
  showClip(next);
  newTrial();
  [...byId("list").children].slice(0, rows).forEach((row, at) => row.setAttribute("aria-pressed", listed[at].clip === next));
}

function stepClip(by) {
  const index = listed.findIndex((each) => each.clip === clip) + by;
  if (!listed[index]) return;
  if (index >= rows) showMore();
  openClip(listed[index].clip);
  const [list, row] = [byId("list"), byId("list").children[index]];
  if (row) list.scrollTop += row.getBoundingClientRect().top - list.getBoundingClientRect().top - row.offsetHeight;
}

function stepVersion(by) {
  const count = clip.versions.length;
  hear(Number.isInteger(player.key) ? (player.key + by + count) % count : 0);
}

const KEYS = {
  " ": togglePlaying,
  arrowleft: () => stepVersion(-1),
  arrowright: () => stepVersion(1),
  n: () => stepClip(1),
  p: () => stepClip(-1),
  ...Object.fromEntries([..."abx"].map((key) => [key, () => hearBlind(key)])),
  ...Object.fromEntries(Array.from({ length: NUMBER_KEYS }, (_, index) => [index + 1, () => hear(index)])),
};

document.addEventListener("keydown", (event) => {
  const action = KEYS[event.key.toLowerCase()];
  const isTaken = event.target.matches("select, [type=search]") || (event.key === " " && event.target.id === "loop");
  if (!action || isTaken || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  action();
});
// Firefox would also press the button that has the focus, when the space bar comes up.
document.addEventListener("keyup", (event) => event.key === " " && event.target.matches("button") && event.preventDefault());

const names = [...new Set(data.clips.flatMap(({ versions }) => versions.map(({ name }) => name)))];
byId("clips").hidden = data.clips.length < 2;
byId("order").append(new Option("All models", ""), ...names.slice(1).map((name) => new Option(name, name)));
byId("order").addEventListener("change", sortClips);
byId("filter").addEventListener("input", sortClips);
showSummary();
offerTest(names);
sortClips();
openClip(listed[0].clip);
