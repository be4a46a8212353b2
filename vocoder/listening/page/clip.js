// The open clip: its versions with their spectrograms, and the transport.

const NUMBER_KEYS = 9;
let clip = null;

function showClip(next) {
  const [heard, playing] = [clip?.versions[player.key]?.name, player.playing];
  clip = next;
  player.clear();
  byId("name").textContent = clip.name;
  byId("seek").max = clip.seconds;
  byId("versions").replaceChildren(...clip.versions.map(versionFigure));
  // A training run has many versions, so the later ones load when they are asked for.
  clip.versions.slice(0, NUMBER_KEYS).forEach((version, index) => player.prepare(index, version));
  hear(Math.max(0, clip.versions.findIndex((version) => version.name === heard)), { playing });
}

function hear(index, changes = {}) {
  if (!clip.versions[index]) return;
  if (!player.has(index)) player.prepare(index, clip.versions[index]);
  player.go({ key: index, ...changes });
}

function togglePlaying() {
  if (player.key === null) hear(0, { playing: true });
  else player.go({ playing: !player.playing });
}

function versionFigure(version, index) {
  const number = index < NUMBER_KEYS ? [element("kbd", {}, String(index + 1)), " "] : [];
  const colours = element("i", { style: `background: linear-gradient(90deg, ${data.colours})` });
  const scale = element("span", { class: "scale faint" }, `${version.top - data.range}`, colours, `${version.top} dBFS`);
  scale.hidden = version.top === clip.versions[index - 1]?.top;
  const caption = element(
    "figcaption",
    { class: "row" },
    element("button", { click: () => hear(index, { playing: true }) }, ...number, version.name),
    element("span", { class: "faint" }, version.caption),
    scale,
  );
  return element("figure", {}, caption, spectrogram(version, index));
}

// All versions share their axes, so a lower sample rate fills less of the frame.
function spectrogram(version, index) {
  const highest = Math.max(...clip.versions.map(({ hz }) => hz));
  const share = (part, whole) => `${(100 * part) / whole}%`;
  const playFromThere = (event) => {
    const { left, width } = event.currentTarget.getBoundingClientRect();
    hear(index, { time: Math.max(0, (clip.seconds * (event.clientX - left)) / width), playing: true });
  };
  return element(
    "div",
    { class: "plot", click: playFromThere },
    element("img", {
      loading: "lazy",
      src: mediaUrl(version, "jpg"),
      alt: `Spectrogram of ${version.name}`,
      style: `height: ${share(version.hz, highest)}`,
    }),
    ...ticks(0, highest, 6).map((hz) =>
      element("span", { class: "hz", style: `bottom: ${share(hz, highest)}` }, hz ? `${hz / 1000} kHz` : "0 Hz"),
    ),
    ...ticks(0, clip.seconds, innerWidth < 600 ? 6 : 12).map((at) =>
      element("span", { class: "seconds", style: `left: ${share(at, clip.seconds)}` }, `${at} s`),
    ),
    element("span", { class: "cursor" }),
  );
}

let nextFrame = 0;

function showPosition() {
  byId("seek").value = player.time;
  byId("time").textContent = `${player.time.toFixed(2)} / ${clip.seconds.toFixed(2)} s`;
  byId("versions").style.setProperty("--played", `${(100 * player.time) / clip.seconds}%`);
  cancelAnimationFrame(nextFrame);
  if (player.playing) nextFrame = requestAnimationFrame(showPosition);
}

player.addEventListener("change", () => {
  byId("play").textContent = player.playing ? "Pause" : "Play";
  byId("versions")
    .querySelectorAll("button")
    .forEach((button, index) => button.setAttribute("aria-pressed", index === player.key));
  showPosition();
});
byId("play").addEventListener("click", togglePlaying);
byId("seek").addEventListener("input", (event) => player.go({ time: event.target.valueAsNumber }));
