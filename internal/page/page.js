// The session's text reaches the document only as textContent.
"use strict";
const $ = (id) => document.getElementById(id);
const film = JSON.parse($("film").textContent);
const frames = film.frames || [];
const events = [...$("events").children];
const times = events.map((li) => Number(li.dataset.at));
const [TIME, WIDTH, COLUMN, ROW, LINES] = [0, 1, 2, 3, 4];
const MAX_IDLE = 1000;
let now = 0, playing = false, ticked = 0, drawn = null, current = -1;

const basic = ["#484f58", "#ff7b72", "#3fb950", "#d29922", "#58a6ff", "#bc8cff", "#39c5cf", "#b1bac4",
  "#6e7681", "#ffa198", "#56d364", "#e3b341", "#79c0ff", "#d2a8ff", "#56d4dd", "#ffffff"];

// A colour has bit 24 and its RGB, or bit 8 and an index.
function colour(c) {
  if (!c) return "";
  if (c >= 1 << 24) return `rgb(${c >> 16 & 255} ${c >> 8 & 255} ${c & 255})`;
  const i = c & 255, level = (n) => n % 6 ? 55 + 40 * (n % 6) : 0;
  if (i < 16) return basic[i];
  if (i < 232) return `rgb(${level(Math.floor((i - 16) / 36))} ${level(Math.floor((i - 16) / 6))} ${level(i - 16)})`;
  return `rgb(${Array(3).fill(8 + 10 * (i - 232)).join(" ")})`;
}

function drawSpan(s) {
  const span = document.createElement("span");
  let [front, back] = [colour(s.f), colour(s.b)];
  if (s.a & 16) [front, back] = [back || "var(--screen)", front || "var(--glow)"];
  Object.assign(span.style, { color: front, backgroundColor: back });
  ["bold", "faint", "italic", "underline", "", "struck"].forEach((name, bit) => name && s.a & 1 << bit && span.classList.add(name));
  span.textContent = s.t;
  // Another font's letters must not move the columns.
  if (s.w) span.style.width = s.w + "ch";
  return span;
}

// lastUpTo returns the index of the last item whose time is no later than t, or -1.
function lastUpTo(items, t, timeOf = (x) => x) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (timeOf(items[middle]) <= t) low = middle + 1; else high = middle;
  }
  return low - 1;
}
const frameAt = (t) => lastUpTo(frames, t, (f) => f[TIME]);

function drawScreen() {
  const index = frameAt(now);
  if (index === drawn || !frames.length) return;
  drawn = index;
  const frame = frames[Math.max(index, 0)];
  $("screen").style.setProperty("--columns", frame[WIDTH]);
  $("screen").replaceChildren(...frame.slice(LINES).map((id, y) => {
    const line = document.createElement("div");
    if (index < 0) return line;
    line.append(...film.lines[id].map(drawSpan));
    if (y === frame[ROW]) {
      const cursor = line.appendChild(document.createElement("u"));
      cursor.style.left = frame[COLUMN] + "ch";
    }
    return line;
  }));
}

function mark(index) {
  if (index === current) return;
  events[current]?.classList.remove("current");
  const li = events[current = index], list = $("events");
  li?.classList.add("current");
  if (li && !li.hidden && (li.offsetTop < list.scrollTop || li.offsetTop + li.offsetHeight > list.scrollTop + list.clientHeight)) {
    list.scrollTop = li.offsetTop - list.clientHeight / 2;
  }
}

function stopwatch(ms) {
  const s = Math.floor(ms / 1000), two = (n) => String(Math.floor(n) % 60).padStart(2, "0");
  return (s >= 3600 ? `${Math.floor(s / 3600)}:${two(s / 60)}` : Math.floor(s / 60)) + ":" + two(s);
}

function seek(t, index) {
  now = Math.min(Math.max(t, 0), film.length);
  $("seek").value = now;
  $("clock").textContent = `${stopwatch(now)} / ${stopwatch(film.length)}`;
  drawScreen();
  mark(index ?? lastUpTo(times, now));
}

function tick(time) {
  if (!playing) return;
  let next = now + Math.min(Math.max(time - ticked, 0), 1000) * Number($("speed").value);
  if ($("idle").checked) {
    const change = Math.min(frames[frameAt(now) + 1]?.[TIME] ?? film.length, times[lastUpTo(times, now) + 1] ?? film.length);
    next = Math.max(next, change - MAX_IDLE);
  }
  ticked = time;
  seek(next);
  if (now < film.length) requestAnimationFrame(tick); else play(false);
}

function play(on) {
  if (on && now >= film.length) seek(0);
  playing = on;
  ticked = performance.now();
  $("play").textContent = on ? "Pause" : "Play";
  if (on) requestAnimationFrame(tick);
}

function jump(index) {
  if (index < 0) return;
  play(false);
  seek(times[index], index);
}

function narrow() {
  const wanted = $("search").value.toLowerCase(), only = $("only").value;
  for (const li of events) li.hidden = Boolean(only) && li.dataset.group !== only || !li.textContent.toLowerCase().includes(wanted);
}

function follow(target) {
  const item = target.closest("[data-seq]");
  if (!item || String(getSelection())) return;
  jump(events.findIndex((li) => li.dataset.seq === item.dataset.seq));
  if (item.closest("#summary")) $("replay").scrollIntoView();
}

for (const [kind, name] of [["file change", "changed"], ["approval", "asked"], ["refusal", "refused"]]) {
  for (const at of film.marks[kind] || []) {
    const tick = $("marks").appendChild(document.createElement("i"));
    tick.className = name;
    tick.style.left = 100 * at / Math.max(film.length, 1) + "%";
  }
}
for (const button of document.querySelectorAll("[data-next]")) {
  const is = (li) => li.dataset.group === button.dataset.next;
  button.disabled = !events.some(is);
  button.addEventListener("click", () => {
    const next = events.findIndex((li, i) => i > current && is(li));
    jump(next < 0 ? events.findIndex(is) : next);
  });
}
$("play").addEventListener("click", () => play(!playing));
$("seek").addEventListener("input", () => seek(Number($("seek").value)));
$("search").addEventListener("input", narrow);
$("only").addEventListener("change", narrow);
document.addEventListener("click", (e) => follow(e.target));
document.addEventListener("keydown", (e) => e.key === "Enter" && follow(e.target));
document.documentElement.classList.add("live");
seek(film.length);
