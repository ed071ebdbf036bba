// Brings the finished page to life. It never writes HTML, so no text can become markup.

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const ratio = (part, whole) => part / Math.max(whole, 1);

function percent(share, decimals) {
  const unit = 10 ** decimals;
  return `${(Math.round(share * (100 * unit)) / unit).toFixed(decimals)}%`;
}

// Numbers sort by their data-value, text as people expect, and a missing figure comes last.
function sortRows(table, column, sign) {
  const collator = new Intl.Collator(undefined, { numeric: true });
  const body = table.tBodies[0];
  const rows = [...body.rows].sort((first, second) => {
    const [a, b] = [first.cells[column], second.cells[column]];
    const [hasA, hasB] = ["value" in a.dataset, "value" in b.dataset];
    if (hasA !== hasB) return hasB - hasA;
    if (hasA) return sign * (a.dataset.value - b.dataset.value);
    return sign * collator.compare(a.textContent, b.textContent);
  });
  body.append(...rows);
}

function makeSortable(box) {
  const table = one("table", box);
  const headings = all("thead th", table);
  headings.forEach((heading, column) => {
    heading.className = table.tBodies[0].rows[0].cells[column].className; // Aligned as its column.
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const descending = heading.getAttribute("aria-sort") === "ascending";
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      sortRows(table, column, descending ? -1 : 1);
    });
  });

  const search = one("input", box);
  if (!search) return;
  search.hidden = false;
  search.addEventListener("input", () => {
    const wanted = search.value.toLowerCase();
    for (const row of table.tBodies[0].rows) {
      const names = all("th, .text", row).map((cell) => cell.textContent.toLowerCase());
      row.hidden = !names.some((name) => name.includes(wanted));
    }
  });
}

// Ties the table of labels to their curves. Gives the function that shows the chosen label anew.
function linkCurves(section) {
  const [select, marker] = [one("select", section), one(".marker", section)];
  const [rows, curves] = [all("tbody tr", section), all(".curves path", section)];
  const show = () => {
    const row = rows.find((row) => row.dataset.label === select.value);
    const curve = curves[select.value];
    all(".chosen", section).forEach((element) => element.classList.remove("chosen"));
    [row, curve].forEach((element) => element.classList.add("chosen"));
    curve.parentNode.append(curve); // On top of the others.
    const [precision, recall] = [1, 2].map((column) => Number(row.cells[column].dataset.value));
    marker.hidden = recall === 0;
    marker.style.left = percent(recall, 1);
    marker.style.bottom = percent(precision, 1);
  };
  for (const row of rows) {
    row.addEventListener("click", () => {
      select.value = row.dataset.label;
      show();
    });
  }
  select.disabled = false;
  select.addEventListener("change", show);
  show();
  return show;
}

// The cells of a label's precision, recall and F1, and their values at each step of the slider.
function labelFigures(row) {
  const counts = JSON.parse(row.dataset.counts);
  const support = Number(row.dataset.support);
  const formulas = [
    ([hits, alarms]) => ratio(hits, hits + alarms),
    ([hits]) => ratio(hits, support),
    ([hits, alarms]) => ratio(2 * hits, hits + alarms + support),
  ];
  return formulas.map((formula, index) => {
    const cell = row.cells[index + 1];
    const show = (value) => {
      cell.dataset.value = value;
      cell.textContent = percent(value, 1);
    };
    return { saved: cell.dataset.value, at: (step) => formula(counts[step]), show };
  });
}

function overallFigures(section, steps) {
  return all(".tile data", section).map((data, index) => {
    const show = (value) => {
      data.value = value;
      data.textContent = percent(value, 2);
    };
    return { saved: data.value, at: (step) => steps[step][index], show };
  });
}

function linkSlider(section, showCurve) {
  const [slider, reset] = [one("input", section), one("button", section)];
  const [output, cursor] = [one("output", section), one(".cursor", section)];
  const figures = [
    ...overallFigures(section, JSON.parse(slider.dataset.figures)),
    ...all("#labels tbody tr").flatMap(labelFigures),
  ];
  const show = (isSaved) => {
    const step = Math.round(slider.value / slider.step);
    figures.forEach((figure) => figure.show(isSaved ? Number(figure.saved) : figure.at(step)));
    output.value = isSaved ? output.defaultValue : Number(slider.value).toFixed(2);
    cursor.style.left = percent(slider.value, 0);
    cursor.hidden = isSaved && "perLabel" in slider.dataset;
    reset.disabled = isSaved;
    showCurve();
  };
  slider.disabled = false;
  slider.addEventListener("input", () => show(false));
  reset.addEventListener("click", () => {
    slider.value = slider.defaultValue;
    slider.focus();
    show(true);
  });
  show(true);
}

all(".sortable").forEach(makeSortable);
if (one("#labels")) {
  const showCurve = linkCurves(one("#labels"));
  if (one("#threshold")) linkSlider(one("#threshold"), showCurve);
}
