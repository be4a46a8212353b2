// Plays one of a clip's tracks, and keeps the position when another takes over.

class Track {
  constructor(version) {
    this.audio = byId("sounds").appendChild(element("audio", { preload: "auto" }));
    this.ready = this.#load(mediaUrl(version, "wav"));
  }

  // Resolves to whether the sound can be played.
  async #load(url) {
    try {
      // A simple web server cannot send part of a file, and a browser then refuses to seek.
      const served = location.protocol.startsWith("http");
      this.audio.src = served ? URL.createObjectURL(await (await fetch(url)).blob()) : url;
    } catch {
      return false;
    }
    return new Promise((resolve) => {
      this.audio.addEventListener("loadedmetadata", () => resolve(true));
      this.audio.addEventListener("error", () => resolve(false));
    });
  }

  async release() {
    this.audio.remove();
    await this.ready;
    URL.revokeObjectURL(this.audio.src);
    this.audio.removeAttribute("src");
    this.audio.load();
  }
}

class Player extends EventTarget {
  key = null;
  playing = false;
  #tracks = new Map();
  #held = 0; // the position, while no track has taken it over
  #turn = 0;

  get time() {
    return this.#held ?? this.#tracks.get(this.key).audio.currentTime;
  }

  // Loads a version under a key, in place of what was there.
  prepare(key, version) {
    if (key === this.key) this.stop();
    this.#tracks.get(key)?.release();
    const track = new Track(version);
    track.audio.addEventListener("ended", () => {
      if (this.#tracks.get(this.key) === track) this.go({ time: 0, playing: this.playing && byId("loop").checked });
    });
    this.#tracks.set(key, track);
  }

  has(key) {
    return this.#tracks.has(key);
  }

  stop() {
    this.go({ key: null, time: 0, playing: false });
  }

  clear() {
    this.stop();
    for (const track of this.#tracks.values()) track.release();
    this.#tracks.clear();
  }

  // Changes any of the track, the position and whether it plays.
  async go({ key = this.key, time = this.time, playing = this.playing }) {
    this.#tracks.get(this.key)?.audio.pause();
    Object.assign(this, { key, playing });
    this.#held = time;
    this.dispatchEvent(new Event("change"));
    const [track, turn] = [this.#tracks.get(key), ++this.#turn];
    const playable = await track?.ready;
    if (!track || turn !== this.#turn) return;
    byId("problem").textContent = playable ? "" : `This sound cannot be played. Keep ${data.media} beside the page.`;
    if (!playable) {
      if (playing) this.go({ playing: false });
      return;
    }
    track.audio.currentTime = time;
    if (!playing) return;
    this.#held = null;
    // A later call may interrupt this one, which is no failure.
    track.audio.play().catch(() => turn === this.#turn && this.go({ playing: false }));
  }
}

const player = new Player();
