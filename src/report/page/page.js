// Brings the finished page to life. It never writes HTML, so no text can become markup.

const one = (selector, root = document) => root.querySelector(selector);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];

// Figures

// A share of nothing is undefined, and is not 0.
const ratio = (part, whole) => (whole > 0 ? part / whole : null);

function percent(share, decimals) {
  const unit = 10 ** decimals;
  return `${(Math.round(share * (100 * unit)) / unit).toFixed(decimals)}%`;
}

const valueOf = (element) => ("value" in element.dataset ? Number(element.dataset.value) : null);

function showShare(element, share, decimals) {
  if (share === null) delete element.dataset.value;
  else element.dataset.value = share;
  element.textContent = share === null ? "–" : percent(share, decimals);
}

// Tables

// Sorts by the heading that is marked. Numbers sort by their value, text as people expect, and a
// missing figure comes last.
function sortRows(table) {
  const heading = one("[aria-sort]", table);
  const sign = heading.ariaSort === "ascending" ? 1 : -1;
  const collator = new Intl.Collator(undefined, { numeric: true });
  const rows = [...table.tBodies[0].rows].sort((...pair) => {
    const cells = pair.map((row) => row.cells[heading.cellIndex]);
    const [a, b] = cells.map(valueOf);
    if ((a === null) !== (b === null)) return a === null ? 1 : -1;
    return sign * (a === null ? collator.compare(...cells.map((cell) => cell.textContent)) : a - b);
  });
  table.tBodies[0].append(...rows);
}

function makeSortable(table) {
  const headings = all("thead th", table);
  for (const heading of headings) {
    // A heading is aligned as its column is.
    heading.className = table.tBodies[0].rows[0].cells[heading.cellIndex].className;
    const button = document.createElement("button");
    button.append(...heading.childNodes);
    heading.append(button);
    button.addEventListener("click", () => {
      const order = heading.ariaSort === "ascending" ? "descending" : "ascending";
      headings.forEach((other) => (other.ariaSort = other === heading ? order : null));
      sortRows(table);
    });
  }
}

function makeSearchable(search) {
  const box = search.closest(".sortable");
  const plain = (text) => text.normalize("NFKC").toLowerCase().replace(/[\s_-]+/g, " ").trim();
  search.hidden = false;
  search.addEventListener("input", () => {
    const wanted = plain(search.value);
    const rows = all("tbody tr", box);
    for (const row of rows) {
      row.hidden = !all("th, .text", row).some((cell) => plain(cell.textContent).includes(wanted));
    }
    const isEmpty = rows.every((row) => row.hidden);
    one(".unmatched", box).textContent = isEmpty ? `Nothing matches “${search.value}”.` : "";
  });
}

// The names stay in view as a table scrolls sideways, unless they would hide its figures.
const pinning = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    const names = one("tr > *", target);
    target.classList.toggle("unpinned", names.offsetWidth > 0.6 * target.clientWidth);
  }
});

// Ties the table of labels to their curves. Gives the function that shows the chosen label anew.
function linkCurves(section) {
  const select = one("select", section);
  const marker = one(".marker", section);
  const rows = all("tbody tr", section);
  const curves = all(".curves path", section);
  const show = () => {
    const row = rows.find((row) => row.dataset.label === select.value);
    const curve = curves[select.value];
    all(".chosen", section).forEach((element) => element.classList.remove("chosen"));
    [row, curve].forEach((element) => element.classList.add("chosen"));
    // The last curve is drawn on top of the others.
    curve.parentNode.append(curve);
    const [precision, recall] = [row.cells[1], row.cells[2]].map(valueOf);
    marker.hidden = precision === null || recall === null;
    marker.style.left = percent(recall, 1);
    marker.style.bottom = percent(precision, 1);
  };
  for (const row of rows) {
    row.addEventListener("click", ({ target }) => {
      select.value = row.dataset.label;
      show();
      if (!target.closest(".open")) one(".curve", section).scrollIntoView({ block: "nearest" });
    });
  }
  select.disabled = false;
  select.addEventListener("change", show);
  show();
  return show;
}

// The slider

// A figure that follows the slider has an element, its saved value, and its value at each step.
const following = (element, decimals, at) => ({ element, decimals, at, saved: valueOf(element) });

// A label's precision, recall and F1.
function labelFigures(row) {
  const counts = JSON.parse(row.dataset.counts);
  const support = Number(row.dataset.support);
  const formulas = [
    (hits, alarms) => ratio(hits, hits + alarms),
    (hits) => ratio(hits, support),
    (hits, alarms) => (support > 0 ? ratio(2 * hits, hits + alarms + support) : null),
  ];
  return formulas.map((formula, index) =>
    following(row.cells[index + 1], 1, (step) => formula(...counts[step])),
  );
}

function linkSlider(section, showCurve) {
  const slider = one("#slider");
  const reset = one("#reset");
  const output = one("output", section);
  const cursor = one(".cursor", section);
  const flag = all("#keep code span").findLast((word) => word.textContent === "--thresh");
  const kept = flag.nextElementSibling;
  const savedThreshold = kept.textContent;
  const steps = JSON.parse(slider.dataset.figures);
  const figures = [
    ...all(".figure", section).map((tile, index) => following(tile, 2, (at) => steps[at][index])),
    ...all("#labels tbody tr").flatMap(labelFigures),
  ];
  const show = (isSaved) => {
    const step = Math.round(slider.value / slider.step);
    const threshold = Number(slider.value).toFixed(2);
    for (const { element, decimals, at, saved } of figures) {
      showShare(element, isSaved ? saved : at(step), decimals);
    }
    output.value = isSaved ? output.defaultValue : threshold;
    kept.textContent = isSaved ? savedThreshold : threshold;
    cursor.style.left = percent(slider.value, 0);
    cursor.hidden = isSaved && "perLabel" in slider.dataset;
    reset.disabled = isSaved;
    sortRows(one("#labels table"));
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

// Pictures

const album = one("#album").content;
const subset = one("#subset");
const enlarged = one("#enlarged");
const cards = new Map([...all(".card", album), ...all(".card")].map((it) => [it.dataset.key, it]));
// The cards that the enlarged one is among, and its place there.
const browsed = { cards: [], index: 0 };

function copyOf(card) {
  const copy = document.importNode(card, true);
  // The copy's heat map then shows the picture of the original.
  one("[id]", copy)?.removeAttribute("id");
  return copy;
}

// Rings a point, and tells its name and error under the picture.
function pickOut(point) {
  const card = point.closest(".card");
  one(".picked", card)?.classList.remove("picked");
  point.classList.add("picked");
  const line = one(".told", card) ?? document.createElement("p");
  line.className = "told";
  line.textContent = one("title", point).textContent;
  one("figcaption", card).prepend(line);
}

function fill(dialog, title, content) {
  one("h3", dialog).textContent = title;
  one(".content", dialog).replaceChildren(...content);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

function enlarge(among, index) {
  browsed.cards = among;
  browsed.index = (index + among.length) % among.length;
  const hasOthers = among.length > 1;
  all("#previous, #following").forEach((button) => (button.hidden = !hasOthers));
  const title = hasOthers ? `${browsed.index + 1} of ${among.length}` : "";
  fill(enlarged, title, [copyOf(among[browsed.index])]);
}

const leaf = (step) => enlarge(browsed.cards, browsed.index + step);

function openSubset(number) {
  const list = document.importNode(album.getElementById(`subset-${number}`), true);
  for (const grid of all(".cards", list)) {
    const keys = grid.dataset.keys.split(" ").filter(Boolean);
    grid.append(...keys.map((key) => copyOf(cards.get(key))));
  }
  if ("point" in list.dataset) {
    all(".points", list).forEach((points) => pickOut(points.children[list.dataset.point]));
  }
  fill(subset, list.dataset.title, list.children);
}

function linkPictures() {
  document.addEventListener("click", ({ target }) => {
    const link = target.closest(".open");
    const card = target.closest(".photo")?.closest(".card");
    if (link) {
      openSubset(link.dataset.subset);
    } else if (target.closest(".close")) {
      target.closest("dialog").close();
    } else if (enlarged.contains(target)) {
      if (target.closest(".point")) pickOut(target.closest(".point"));
    } else if (card) {
      const among = all(".card", card.closest("section, dialog"));
      enlarge(among, among.indexOf(card));
    }
  });
  one("#previous").addEventListener("click", () => leaf(-1));
  one("#following").addEventListener("click", () => leaf(1));
  document.addEventListener("keydown", ({ key }) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step && enlarged.open) leaf(step);
  });
}

// Commands

// The file holds no absolute path. But while it lies in its run it knows where that is, and its
// commands can then be pasted in any folder.
function locateRun() {
  const words = all("[data-folder]");
  const parts = location.pathname.split("/").slice(0, -1);
  if (location.protocol !== "file:" || location.host || words.length === 0) return;
  const path = decodeURIComponent(parts.join("/"));
  if (!path.endsWith(`/${words[0].dataset.folder}`)) return;
  const isWindows = /^\/[A-Za-z]:\//.test(path);
  const bare = isWindows ? path.slice(1) : path;
  const quoted = isWindows ? `"${bare}"` : `'${bare.replaceAll("'", "'\\''")}'`;
  words.forEach((word) => (word.textContent = /^[\w/.:-]+$/.test(bare) ? bare : quoted));
  one(".whence").hidden = true;
}

function addCopyButton(command) {
  const code = one("code", command);
  const button = document.createElement("button");
  button.textContent = "Copy";
  button.addEventListener("click", async () => {
    // Where the browser refuses its clipboard, the command is at least selected.
    getSelection().selectAllChildren(code);
    const copying = navigator.clipboard?.writeText(code.textContent);
    const isCopied = await copying?.then(() => true, () => false);
    button.textContent = isCopied ? "Copied" : "Selected";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
  command.append(button);
}

all(".sortable table").forEach(makeSortable);
all(".sortable input").forEach(makeSearchable);
all(".scroll").forEach((box) => pinning.observe(box));
if (one("#labels")) {
  const showCurve = linkCurves(one("#labels"));
  if (one("#threshold")) linkSlider(one("#threshold"), showCurve);
}
linkPictures();
all(".command").forEach(addCopyButton);
locateRun();
document.body.classList.add("live");
