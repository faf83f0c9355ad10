// Follows the run to its end. Whatever fails to arrive is asked for again, and the words and the
// commands never wait for the plots.
"use strict";

async function main() {
  let draw = null, modelShown = 0;
  const persist = (attempt) => insist(attempt, () => disconnected(view));
  const zoomQuery = () => new URLSearchParams(Object.entries(zoom).filter(([, value]) => value != null));
  const setup = await persist(() => ask("setup")), show = controls(setup);
  $("title").textContent = setup.title;

  // While the run lasts, the next view has the new zoom. After it, the server may have left.
  async function zoomed() {
    if (view) draw(view);
    if (view?.end) draw((view = await ask(`view?${zoomQuery()}`).catch(() => view)));
  }
  plots(setup, zoomed).then((ready) => {
    draw = ready;
    if (view) draw(view);
  });

  // A fault in a listener leaves the others, and the loop below, running.
  views.addEventListener("view", () => describe(setup, view));
  views.addEventListener("view", () => show(view));
  views.addEventListener("view", () => (!document.hidden || view.end) && draw?.(view));
  views.addEventListener("view", async () => {
    if (view.responses == modelShown) return;
    modelShown = view.responses;
    responses(setup, await insist(() => ask("responses")));
  });
  while (!view?.end) {
    view = await persist(() => ask(`view?${view ? "wait&" : ""}${zoomQuery()}`));
    views.dispatchEvent(new Event("view"));
  }
}

main();
