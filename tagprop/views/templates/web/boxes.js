// Boxes on a large picture: where a tag was found, and where the owner says that it is.
const boxOf = element => element.dataset.box.split(",").map(Number);

function showBox(frame, box) {
  const outline = one(".box", frame);
  outline.hidden = !box;
  if (!box) return;
  const [x0, y0, x1, y1] = box.map(side => 100 * side);
  Object.assign(outline.style, { left: `${x0}%`, top: `${y0}%`, width: `${x1 - x0}%`, height: `${y1 - y0}%` });
}

function showWhere(button) {
  const frame = one(".frame", button.closest("article, .dropped")), time = button.dataset.time;
  showBox(frame, button.dataset.box && boxOf(button));
  if (time !== undefined && one("video", frame)) {
    one("video", frame).currentTime = Number(time);
    one("img", frame).src = one("img", frame).src.replace(/&time=.*|$/, `&time=${time}`);
  }
  return frame;
}

addEventListener("click", event => {
  const button = event.target.closest?.(".where");
  if (button) showWhere(button).closest(".stage").scrollIntoView({ block: "nearest" });
});

// A browser cannot play every film. Its frames can still be shown.
function startFilm(video) {
  const showStill = () => {
    [video.hidden, one("img", video.parentElement).hidden, one("#cannot-play").hidden] = [true, false, false];
  };
  video.addEventListener("error", showStill);
  video.addEventListener("loadedmetadata", () => video.videoWidth || showStill());
  video.addEventListener("play", () => showBox(video.parentElement, null));
  video.load(); // It may have loaded before there were listeners, or have come from a document that loads nothing.
}

function startBoxes(article, whenDrawn) {
  all("video", article).forEach(startFilm);
  all(".asked-for .where", article).slice(0, 1).forEach(showWhere);
  return one("#draw-box") ? startDrawing(one("#draw-box"), one(".frame", article), whenDrawn) : () => undefined;
}

// Gives a function that hands over the drawn box, once.
function startDrawing(button, frame, whenDrawn) {
  const MIN_SIDE = 0.01;
  let start, drawn;
  function pointOf(event) {
    const { left, top, width, height } = frame.getBoundingClientRect();
    return [(event.clientX - left) / width, (event.clientY - top) / height].map(side => Math.min(Math.max(side, 0), 1));
  }
  const boxTo = end => [Math.min, Math.max].flatMap(pick => [0, 1].map(axis => Number(pick(start[axis], end[axis]).toFixed(4))));
  function setDrawing(isOn) {
    button.ariaPressed = frame.classList.toggle("drawing", isOn);
    start = undefined;
  }

  button.addEventListener("click", () => {
    setDrawing(button.ariaPressed !== "true");
    showBox(frame, (drawn = undefined));
    if (button.ariaPressed === "true") say("Drag over the part that you mean.");
  });
  frame.addEventListener("pointerdown", event => {
    if (button.ariaPressed !== "true") return;
    event.preventDefault();
    frame.setPointerCapture(event.pointerId);
    start = pointOf(event);
  });
  frame.addEventListener("pointermove", event => start && showBox(frame, boxTo(pointOf(event))));
  frame.addEventListener("pointerup", event => {
    if (!start) return;
    const box = boxTo(pointOf(event));
    start = undefined;
    drawn = box[2] - box[0] > MIN_SIDE && box[3] - box[1] > MIN_SIDE ? box : undefined;
    showBox(frame, drawn);
    if (!drawn) return;
    setDrawing(false);
    say("Now type the tag for this box, and add it.");
    whenDrawn();
  });
  // A click on a face chooses its box, so that the next tag names it.
  button.closest("article").addEventListener("click", ({ target }) => {
    if (!target.closest(".where")) return;
    drawn = target.closest(".face") ? boxOf(target.closest(".face")) : undefined;
    if (!drawn) return;
    say("To name this face, type the name and add it.");
    whenDrawn();
  });
  return () => {
    const box = drawn;
    drawn = undefined;
    return box;
  };
}

// Naming a group of faces
for (const form of all(".face-group")) {
  form.addEventListener("submit", event => {
    event.preventDefault();
    const tag = form.tag.value.trim();
    const choices = all(":checked", form).map(face => ({ image: face.dataset.image, tag, action: "accept", box: boxOf(face) }));
    if (!tag || !choices.length) return warn("Tick at least one face, and type a name.");
    form.inert = true;
    takeStep(choices).saved.then(
      () => {
        form.remove();
        say(`Faces that are now ${tag}: ${choices.length}.`);
      },
      error => {
        form.inert = false;
        complain(error);
      });
  });
}
