// The inside algorithm, one split at a time, with weights in place of their logarithms.
// data: { words, favoured }, where a favoured rule is [start, middle, end, orientation, weight]. Others weigh 1.

/** The chart by "start,end", and its steps: one for each split of each span, from narrow spans to wide. */
function insideSteps(length, weightOf) {
  const chart = Object.fromEntries(range(0, length).map((start) => [[start, start + 1], 1]));
  const steps = [];
  for (const width of range(2, length + 1)) {
    for (const start of range(0, length - width + 1)) {
      const end = start + width;
      chart[[start, end]] = 0;
      for (const middle of range(start + 1, end)) {
        const rules = [0, 1].map((orientation) => weightOf(start, middle, end, orientation));
        const [left, right] = [chart[[start, middle]], chart[[middle, end]]];
        const term = sum(rules) * left * right;
        steps.push({ start, middle, end, rules, left, right, term, total: (chart[[start, end]] += term) });
      }
    }
  }
  return steps;
}

function draw({ words, favoured }) {
  const weights = Object.fromEntries(favoured.map((rule) => [rule.slice(0, 4), rule[4]]));
  const counting = make("input", { type: "checkbox", onchange: () => controls.go(controls.now()) });
  const stepsNow = () => insideSteps(words.length, (...rule) => (counting.checked ? 1 : (weights[rule] ?? 1)));
  const phrase = (start, end) => words.slice(start, end).join(" ");

  const [pitch, rise] = [66, 48];
  const base = rise * words.length + 10;
  const placeOf = (start, end) => [(pitch * (start + end)) / 2, base - rise * (end - start) + 8];
  const cells = range(1, words.length + 1).flatMap((width) =>
    range(0, words.length - width + 1).map((start) => {
      const end = start + width;
      const element = set(token("plain", "", ...placeOf(start, end), pitch - 16), { "data-span": [start, end] });
      const lastStep = stepsNow().findLastIndex((step) => step.start === start && step.end === end) + 1;
      if (width > 1) pressable(set(element, { "aria-label": `Fill the cell of ${phrase(start, end)}` }), () => controls.go(lastStep));
      return { start, end, element };
    }),
  );
  const tokens = words.map((word, index) => token("source", word, pitch * (index + 0.5), base, pitch - 4));
  const shadows = make("path", { class: "source solid", opacity: 0.13 });
  const bracket = make("path", { class: "outline" });
  const [work, status] = [make("div"), statusLine()];

  function termLine({ start, middle, end, rules, left, right, term }, state) {
    const style = `margin-top: 5px; opacity: ${state === "now" ? 1 : 0.72}; visibility: ${state === "later" ? "hidden" : "visible"}`;
    return make(
      "div",
      { style },
      make("p", { class: "quiet", style: "font-size: 13px" }, `${phrase(start, middle)} / ${phrase(middle, end)}`),
      make("p", {}, "(", chip("rule", rules[0]), " + ", chip("inverted", rules[1]), ") × ", chip("source", left), " × ", chip("source", right), " = ", make("b", {}, term)),
    );
  }

  function show(count) {
    const steps = stepsNow();
    const [done, now] = [steps.slice(0, count), steps[count - 1]];
    const covers = (start, end) => (part) => part.start === start && part.end === end;
    for (const cell of cells) {
      const total = cell.end - cell.start === 1 ? 1 : done.findLast(covers(cell.start, cell.end))?.total;
      const isChild = now && (covers(now.start, now.middle)(cell) || covers(now.middle, now.end)(cell));
      const kind = now && covers(now.start, now.end)(cell) ? "rule lit" : isChild ? "source lit" : "plain";
      set(cell.element, { class: kind, style: total ? "" : "--strength: 5%" }).lastChild.textContent = total ?? "";
    }
    const children = now ? [[now.start, now.middle], [now.middle, now.end]] : [];
    const shadow = ([start, end], [x, y] = placeOf(start, end)) =>
      `M${x - pitch / 2 + 2} ${y - 18}h${pitch - 4}L${pitch * end - 2} ${base - rise - 10}V${base}H${pitch * start + 2}V${base - rise - 10}Z`;
    set(shadows, { d: children.map((child) => shadow(child)).join("") });
    set(bracket, { d: children.map(([start, end]) => `M${pitch * start + 4} ${base + 17}v5H${pitch * end - 4}v-5`).join("") });

    const key = make("p", { class: "quiet", style: "font-size: 13px" }, "(", chip("rule", "straight"), " + ", chip("inverted", "inverted"), ") × ", chip("source", "left"), " × ", chip("source", "right"));
    const terms = now ? steps.filter(covers(now.start, now.end)) : [];
    fill(work, key, terms.map((step) => termLine(step, step === now ? "now" : step.middle < now.middle ? "earlier" : "later")));
    fill(status, make("b", {}, `Step ${count} of ${steps.length}. `), explanation(now, count === steps.length));
  }

  function explanation(now, finished) {
    if (!now) return "A single word has one tree, which has no rules and so weighs 1.";
    const trees = insideSteps(words.length, () => 1).at(-1).total;
    if (finished && counting.checked) return `The top cell is the number of trees over the whole sentence, ${now.total}.`;
    if (finished) return `The top cell is Z = ${now.total}, the weight of all ${trees} trees together, and none of them was listed.`;
    const added = `The split after “${words[now.middle - 1]}” adds ${now.term} to “${phrase(now.start, now.end)}”`;
    return now.middle === now.end - 1 ? `${added}, which is now complete at ${now.total}.` : `${added}, which has ${now.total} so far.`;
  }

  const controls = stepper(stepsNow().length, show);
  const parts = [shadows, cells.map((cell) => cell.element), tokens, bracket];
  controls.go(0);
  return [
    make("p", { class: "hint" }, "Step through the chart, or click a cell. Each holds the total weight of the trees over the words beneath it."),
    controls.element,
    make(
      "div",
      { class: "panels" },
      panel("The chart", canvas(pitch * words.length, base + 26, "The chart", parts), "wide"),
      panel("One term for each split", work),
    ),
    make("div", { class: "controls" }, make("label", {}, counting, " Give every rule the weight 1, to count the trees")),
    status,
  ];
}
