// The table, its notes, and the charts of quality against training step.

const LINE_COLOURS = ["#7a52d6", "#e07b1a", "#1f9d8b", "#d1447a", "#3b82d6", "#8a8a2a"];

function showSummary() {
  document.title = byId("title").textContent = data.title;
  const row = (cells, index) => element("tr", {}, ...cells.map((cell) => element(index ? "td" : "th", {}, cell)));
  byId("table").append(...data.table.map(row));
  byId("notes").append(...data.notes.map((note) => element("p", {}, note)));
  byId("charts").append(...data.charts.map(chart));
}

// From values to coordinates between `from` and `to`, with a margin around the values.
function axis(values, from, to) {
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const margin = 0.06 * (most - least || Math.abs(most) || 1);
  const [low, high] = [least - margin, most + margin];
  return { ticks: ticks(low, high, 5), at: (value) => from + ((to - from) * (value - low)) / (high - low) };
}

function chart({ title, lines }) {
  const [left, right, top, bottom] = [44, 290, 8, 140];
  const all = Object.values(lines).flat();
  const x = axis(all.map(([step]) => step), left, right);
  const y = axis(all.map(([, value]) => value), bottom, top);
  const label = (text, x, y, anchor) => element("svg:text", { x, y, "text-anchor": anchor }, text);
  const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
  const svg = element("svg:svg", { viewBox: "0 0 300 172", role: "img", "aria-label": `${title} against step` });
  for (const value of y.ticks) {
    svg.append(element("svg:line", { x1: left, x2: right, y1: y.at(value), y2: y.at(value) }));
    svg.append(label(String(value), left - 5, y.at(value) + 4, "end"));
  }
  svg.append(...x.ticks.map((step) => label(compact.format(step), x.at(step), bottom + 14, "middle")));
  svg.append(label("training step", (left + right) / 2, bottom + 28, "middle"));

  const legend = element("div", { class: "faint" });
  Object.entries(lines).forEach(([run, checkpoints], index) => {
    const colour = LINE_COLOURS[index % LINE_COLOURS.length];
    const points = checkpoints.map(([step, value]) => [x.at(step), y.at(value)]);
    svg.append(element("svg:polyline", { points: points.join(" "), fill: "none", stroke: colour }));
    checkpoints.forEach(([, value, name], at) => {
      const tip = element("svg:title", {}, `${name}: ${value.toPrecision(4)}`);
      svg.append(element("svg:circle", { cx: points[at][0], cy: points[at][1], r: 3, fill: colour }, tip));
    });
    legend.append(element("span", { style: `color: ${colour}` }, "● "), `${run} `);
  });
  return element("figure", {}, element("figcaption", {}, title), svg, legend);
}
