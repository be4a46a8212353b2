// The blind test. A, B and X have tracks of their own, so nothing on the page follows what X is.

const SIDES = ["a", "b"];
const trial = { x: null, heard: false, correct: 0, answers: 0 };

const versionOf = (side) => clip.versions.find((version) => version.name === byId(side).value);
const isTestable = () => SIDES.every(versionOf) && byId("a").value !== byId("b").value;

// The chance of at least `correct` heads in `answers` tosses. Logarithms keep a long test from underflowing.
function chanceByGuessing({ correct, answers }) {
  let [logTerm, sum] = [-answers * Math.LN2, 0];
  for (let wrong = 0; wrong <= answers - correct; wrong++) {
    sum += Math.exp(logTerm);
    logTerm += Math.log((answers - wrong) / (wrong + 1));
  }
  return sum;
}

function newTrial() {
  trial.x = SIDES[crypto.getRandomValues(new Uint8Array(1))[0] & 1];
  trial.heard = false;
  if (isTestable()) {
    for (const key of [...SIDES, "x"]) player.prepare(key, versionOf(key === "x" ? trial.x : key));
  }
  showTrial();
}

function hearBlind(key) {
  if (!isTestable()) return;
  trial.heard ||= key === "x";
  player.go({ key, playing: true });
}

function answer(side) {
  trial.answers += 1;
  trial.correct += side === trial.x;
  newTrial();
}

function restartTest() {
  trial.correct = trial.answers = 0;
  newTrial();
}

function showTrial() {
  for (const key of [...SIDES, "x"]) {
    byId(`hear-${key}`).disabled = !isTestable();
    byId(`hear-${key}`).setAttribute("aria-pressed", key === player.key);
  }
  for (const side of SIDES) byId(`is-${side}`).disabled = !trial.heard;
  const percent = 100 * chanceByGuessing(trial);
  const chance = percent < 0.1 ? "under 0.1" : percent.toFixed(1);
  const count = `${trial.correct} of ${trial.answers} correct. Guessing does as well ${chance}% of the time.`;
  const idle = isTestable() ? "No answers yet. Play X to begin." : "Choose two different versions that this clip has.";
  byId("count").textContent = trial.answers && isTestable() ? count : idle;
}

function offerTest(names) {
  byId("abx").hidden = names.length < 2;
  SIDES.forEach((side, index) => {
    byId(side).append(...names.map((name) => new Option(name, name)));
    byId(side).selectedIndex = index;
    byId(side).addEventListener("change", restartTest);
    byId(`is-${side}`).addEventListener("click", () => answer(side));
  });
  for (const key of [...SIDES, "x"]) byId(`hear-${key}`).addEventListener("click", () => hearBlind(key));
  byId("reset").addEventListener("click", restartTest);
  player.addEventListener("change", showTrial);
}
