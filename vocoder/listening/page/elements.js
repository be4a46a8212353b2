// What all the scripts use. They are joined into one module, in the order that folder.py gives.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

// A string among the children becomes a text node, so a name can never be markup.
function element(tag, attributes, ...children) {
  const made = tag.startsWith("svg:")
    ? document.createElementNS("http://www.w3.org/2000/svg", tag.slice(4))
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

// Round values from low to high, about `most` of them at most.
function ticks(low, high, most) {
  const least = (high - low) / most;
  const power = 10 ** Math.floor(Math.log10(least));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= least);
  const first = Math.ceil(low / step);
  const count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, index) => Number(((first + index) * step).toPrecision(10)));
}

const mediaUrl = (version, suffix) => `${data.media}/${version.file}.${suffix}`;
