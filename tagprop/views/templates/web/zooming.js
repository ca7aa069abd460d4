// Zooming a large picture by wheel, pinch, button or double click, and dragging it. At its normal size, a swipe steps on.
const MAX_ZOOM = 8, SWIPE = 60, LARGEST_SIDE = 4096;

function startZooming(stage, swiped) {
  const frame = one(".frame", stage), image = one("img", frame), pointers = new Map();
  let scale = 1, x = 0, y = 0, swipeStart;

  function place() {
    const within = (shift, side, room) => Math.sign(shift) * Math.min(Math.abs(shift), Math.max((side * scale - room) / 2, 0));
    [x, y] = [within(x, frame.offsetWidth, stage.clientWidth), within(y, frame.offsetHeight, stage.clientHeight)];
    frame.style.transform = scale > 1 ? `translate(${x}px, ${y}px) scale(${scale})` : "";
    if (scale > 1 && !image.src.includes(`side=${LARGEST_SIDE}`)) image.src = image.src.replace(/side=\d+/, `side=${LARGEST_SIDE}`);
  }

  // The point under the pointer stays where it is.
  function zoom(factor, pointer) {
    const { left, top, width, height } = stage.getBoundingClientRect();
    const [fromX, fromY] = pointer ? [pointer.clientX - left - width / 2, pointer.clientY - top - height / 2] : [0, 0];
    const change = Math.min(Math.max(scale * factor, 1), MAX_ZOOM) / scale;
    [scale, x, y] = [scale * change, fromX + (x - fromX) * change, fromY + (y - fromY) * change];
    place();
  }

  for (const button of all("[data-zoom]", stage)) button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));
  const isFree = event => !event.target.closest("button, video, .drawing");
  stage.addEventListener("dblclick", event => isFree(event) && zoom(scale > 1 ? 0 : 3, event));
  stage.addEventListener("wheel", event => {
    if (!isFree(event)) return;
    event.preventDefault();
    zoom(Math.exp(-event.deltaY / 300), event);
  });
  stage.addEventListener("dragstart", event => event.preventDefault());
  stage.addEventListener("pointerdown", event => {
    if (!isFree(event)) return;
    pointers.set(event.pointerId, event);
    swipeStart = pointers.size === 1 && scale === 1 ? event.clientX : undefined;
  });
  stage.addEventListener("pointermove", event => {
    const before = pointers.get(event.pointerId), other = [...pointers.values()].find(pointer => pointer !== before);
    if (!before) return;
    pointers.set(event.pointerId, event);
    const apart = pointer => Math.hypot(pointer.clientX - other.clientX, pointer.clientY - other.clientY);
    if (other) return zoom(apart(event) / apart(before), other);
    [x, y] = [x + event.clientX - before.clientX, y + event.clientY - before.clientY];
    place();
  });
  for (const kind of ["pointerup", "pointercancel", "pointerleave"]) {
    stage.addEventListener(kind, event => {
      const distance = event.clientX - swipeStart;
      if (pointers.delete(event.pointerId) && kind !== "pointercancel" && Math.abs(distance) > SWIPE) swiped(-Math.sign(distance));
    });
  }
}
